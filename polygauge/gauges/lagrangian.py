"""Minimise a convex quadratic plus any terms: the proximal method of multipliers, by Newton.

See Rockafellar (1976) for the method, and Li, Sun and Toh (2018) for Newton's method inside it.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from polygauge.gauges.interior import InteriorPoint
from polygauge.gauges.term import Term
from polygauge.inputs import Floats
from polygauge.linalg.hessian import Hessian, bend
from polygauge.linalg.line_search import step_length
from polygauge.linalg.normal_equations import NormalEquations, Solve
from polygauge.linalg.rows import Rows

_MOST_ROUNDS = 60
_MOST_STEPS = 60
_MOST_FAILURES = 6
# Past these levels of the penalty, rounding in ``A @ x`` would swamp the multipliers.
_HIGHEST_WITH_TIES, _HIGHEST = 1e7, 1e12
# The relative error up to which a polished point passes for a solution.
_ACCURACY = 1e-10


class Quadratic(NamedTuple):
    """A convex quadratic: its Hessian, that matrix's diagonal, and its negative gradient."""

    hessian: Hessian
    diagonal: Floats
    slope: Callable[[Floats], Floats]


class Candidate(NamedTuple):
    """A point, and a subgradient of each term's base there."""

    x: Floats
    duals: list[Floats]


class UnboundedError(ValueError):
    """The objective falls without end along some direction."""


class Lagrangian:
    """The state of the method. ``proceed`` is asked before each Newton step, and can end it."""

    def __init__(
        self,
        quadratic: Quadratic,
        terms: tuple[Term, ...],
        start: Floats,
        proceed: Callable[[], bool] = lambda: True,
    ) -> None:
        self._quadratic, self._terms, self._proceed = quadratic, terms, proceed
        self._rows = Rows.stack([term.rows for term in terms])
        ends = itertools.accumulate((term.base.size for term in terms), initial=0)
        self._spans = [slice(*pair) for pair in itertools.pairwise(ends)]
        self._equations = NormalEquations(quadratic.hessian)
        diagonal = quadratic.diagonal
        self._metric = np.where(diagonal > 0, diagonal, diagonal.mean() or 1.0)
        # At level 1 each row is about as stiff as the loss is along it.
        softness = self._rows.like(self._rows.data**2).times(1 / self._metric)
        for term, span in zip(terms, self._spans, strict=True):
            if term.base._ordered:
                softness[span] = softness[span].mean()
        self._stiffness = 1 / np.where(softness > 0, softness, softness.max() or 1.0)
        self._reach = np.concatenate([term.base._reach() for term in terms])
        self._highest = _HIGHEST_WITH_TIES if any(t.base._ordered for t in terms) else _HIGHEST
        self._x, self._s = start.copy(), np.zeros(len(self._rows))

    @property
    def current(self) -> Candidate:
        """The last iterate, however rough."""
        return self._candidate(self._x, self._s)

    def _candidate(self, x: Floats, s: Floats) -> Candidate:
        return Candidate(x.copy(), [s[span].copy() for span in self._spans])

    def candidates(self) -> Iterator[Candidate]:
        """Yield solutions that are accurate to rounding; ask for another if one will not do."""
        level, before, failures = 1.0, None, 0
        if not any(term.base._ordered for term in self._terms):
            parts = self._rows, self._reach, self._stiffness, 1e-11 * self._metric
            interior = InteriorPoint(self._quadratic.slope, self._equations, *parts)
            (self._x, self._s), level = interior.solve(self._x, self._proceed), 1e5
        z = self._rows.times(self._x)
        for _ in range(_MOST_ROUNDS):
            anchor, multipliers = self._x.copy(), self._s
            patterns, steps = self._minimise(z, level)
            failures = failures + 1 if steps == _MOST_STEPS else 0
            if not steps or failures == _MOST_FAILURES:
                return
            self._require_bounded(self._x - anchor)
            is_still = (abs(self._s - multipliers) <= 1e-7 * self._reach).all()
            if patterns == before or is_still:
                polished = self._polish(patterns, level)
                if polished is not None:
                    yield polished
            before = patterns
            level = min(level * (10 if steps <= 3 else 4 if steps <= 10 else 1.5), self._highest)

    def _split(self, u: Floats) -> tuple[Floats, list[Floats]]:
        """Split u into its projection on the dual balls, and what is left over for each term."""
        pairs = [t.base._split(u[span]) for t, span in zip(self._terms, self._spans, strict=True)]
        return np.concatenate([s for s, _ in pairs]), [rest for _, rest in pairs]

    def _patterns(self, rests: list[Floats]) -> list[Any]:
        return [term.base._pattern(rest) for term, rest in zip(self._terms, rests, strict=True)]

    def _minimise(self, z: Floats, level: float) -> tuple[list[Any], int]:
        """Minimise the augmented Lagrangian in x, moving z along with it; update the multipliers.

        Adding to z, and not forming it anew, keeps rounding from being multiplied by the penalty.
        """
        x, anchor, rows = self._x, self._x.copy(), self._rows
        penalty, damping = level * self._stiffness, max(1e-3 / level, 1e-11) * self._metric
        s, rests = self._split(self._s + penalty * z)
        patterns, steps = self._patterns(rests), 0
        while steps < _MOST_STEPS and self._proceed():
            steps += 1
            smooth = self._quadratic.slope(x) - damping * (x - anchor)
            force = smooth - rows.transposed(s)
            direction = self._factor(patterns, penalty, damping)(force)
            fall = float(force @ direction)
            progress = (s - self._s) ** 2 @ (1 / penalty) + damping @ (x - anchor) ** 2
            if not fall > 1e-3 * progress:
                break
            shift = rows.times(direction)
            curve = float(
                direction @ (bend(self._quadratic.hessian, direction) + damping * direction)
            )
            base, origin = self._s + penalty * z, s

            def derivative(t: float, line: Any = (base, shift, curve, fall, origin)) -> float:
                nonlocal s, rests
                base, shift, curve, fall, origin = line
                s, rests = self._split(base + t * penalty * shift)
                return float(t * curve - fall + shift @ (s - origin))

            length = step_length(derivative, -fall)
            x += length * direction
            z += length * shift
            previous, patterns = patterns, self._patterns(rests)
            if patterns == previous:
                break
        self._s = s
        return patterns, steps

    def _factor(self, patterns: list[Any], penalty: Floats, damping: Floats) -> Solve:
        """Factor the Newton matrix, in which the penalty acts across each pattern space only."""
        parts, weights = [self._rows], [penalty.copy()]
        for pattern, span in zip(patterns, self._spans, strict=True):
            space = pattern._space
            is_tied = space.sizes > 1
            weights[0][span][space.members[space.starts[:-1][~is_tied]]] = 0
            if is_tied.any():
                tied = space.take(is_tied.nonzero()[0])
                members = tied.members + span.start
                sums = Rows(tied.signs.astype(np.float64), members, tied.starts, len(penalty))
                parts.append(sums @ self._rows)
                weights.append(-penalty[span.start] / tied.sizes)
        return self._equations.factor(damping, Rows.stack(parts), np.concatenate(weights))

    def _across(self, patterns: list[Any], z: Floats) -> Floats:
        pairs = zip(patterns, self._spans, strict=True)
        return np.concatenate([pattern._space.remainder(z[span]) for pattern, span in pairs])

    def _polish(self, patterns: list[Any], level: float) -> Candidate | None:
        """Solve the optimality equations of these patterns, keeping the multipliers nearest."""
        rows, x = self._rows, self._x.copy()
        pairs = list(zip(patterns, self._spans, strict=True))
        s = np.concatenate([pattern._onto_hull(self._s[span]) for pattern, span in pairs])
        penalty = max(level, 1e7) * self._stiffness
        solve, moved = self._factor(patterns, penalty, 1e-10 * self._metric), np.inf
        for _ in range(3):
            # Within a pass the violation is updated, so that its rounding counts only once.
            violation, total = self._across(patterns, rows.times(x)), np.zeros(len(x))
            force = self._quadratic.slope(x) - rows.transposed(s)
            for _ in range(12):
                direction = solve(force - rows.transposed(penalty * violation))
                violation += self._across(patterns, rows.times(direction))
                total, s = total + direction, s + penalty * violation
                force -= bend(self._quadratic.hessian, direction) + rows.transposed(
                    penalty * violation
                )
                if abs(direction).max() <= 1e-6 * abs(total).max():
                    break
            x += total
            moved = float(np.sqrt(self._metric @ total**2))
            if moved <= 1e-15 * np.sqrt(self._metric @ x**2):
                break
        return self._candidate(x, s) if self._is_solution(patterns, x, s) else None

    def _is_solution(self, patterns: list[Any], x: Floats, s: Floats) -> bool:
        rows, roots = self._rows, np.sqrt(self._metric)
        pulls = rows.magnitudes.transposed(abs(s))
        length = np.linalg.norm(roots * x) + np.linalg.norm(pulls / roots)
        imbalance = self._quadratic.slope(x) - rows.transposed(s)
        if not np.linalg.norm(imbalance / roots) <= _ACCURACY * length:
            return False
        z, slack = rows.times(x), _ACCURACY * length * rows.magnitudes.times(1 / roots)
        if not (abs(self._across(patterns, z)) <= slack + slack.mean()).all():
            return False
        for pattern, span in zip(patterns, self._spans, strict=True):
            heights, room = (
                pattern._space.heights(z[span]),
                abs(pattern._space.heights(slack[span])),
            )
            above, below = pattern._walls(heights + room, heights - room)
            if (above < below).any():
                return False
            if not pattern._face.bound(s[span], -_ACCURACY * self._reach[span]).all_hold():
                return False
        return True

    def _require_bounded(self, direction: Floats) -> None:
        if all(term.base._is_gauge for term in self._terms) or not direction.any():
            return
        z = self._rows.times(direction)
        rate = sum(t.base._value(z[span]) for t, span in zip(self._terms, self._spans, strict=True))
        scale = float(self._reach @ self._rows.magnitudes.times(abs(direction)))
        is_flat = direction @ bend(self._quadratic.hessian, direction) <= 1e-15 * (
            self._metric @ direction**2
        )
        if is_flat and rate < -1e-6 * scale:
            raise UnboundedError(
                "the objective falls without end along a flat direction of the loss"
            )
