"""Proofs for sums of mapped gauges. docs/certificates.md gives the argument.

The witness's duals pick a face of each dual ball, and with it a cone of x. The minimiser over the
closure of that cone is enclosed, and found exactly near any wall that is in doubt. If subgradients
that balance its slope exist strictly inside the faces, it minimises the whole problem.
"""

import math
from typing import NamedTuple

import numpy as np

from polygauge.certify.balls import TINY, enclose_pull
from polygauge.certify.closure import Closure, Settled
from polygauge.certify.evidence import Evidence, Interval, Minimiser, Obstacle, Verdict, Witness
from polygauge.certify.expansion import Expansion, expand
from polygauge.certify.rational_loss import Allowance, RationalLoss, TooCostlyError
from polygauge.certify.reduction import Reduction
from polygauge.certify.rounding import SAFETY, U, gamma
from polygauge.certify.subgradients import Duals, enclose_penalty, group_sums, lower_bound
from polygauge.certify.walls import Walls
from polygauge.gauges.block_pattern import BlockPattern
from polygauge.gauges.term import Term
from polygauge.inputs import Floats, Ints, Numbers
from polygauge.linalg.rows import Rows
from polygauge.problem import Loss, Problem
from polygauge.rationals import ZERO, rational, rationals, round_up, rounded, zeros


class Located(NamedTuple):
    """A minimiser within ``point ± radius``, with the pattern of each term there."""

    point: Floats
    radius: Floats
    parts: list[BlockPattern]
    unique: Verdict
    exact: Numbers | None  # the minimiser itself, if all of it was found exactly
    method: str


class Advice(Obstacle):
    """The witness holds the wrong walls; ``walls`` names those to hold or to let go."""

    def __init__(self, walls: Ints) -> None:
        super().__init__("no exact minimiser was found near the walls of the pattern")
        self.walls = walls


class Attempt:
    """One attempt to prove that a witness leads to a minimiser."""

    def __init__(
        self, loss: Loss, terms: tuple[Term, ...], witness: Witness, allowance: Allowance
    ) -> None:
        self._loss, self._terms, self._witness, self._allowance = loss, terms, witness, allowance
        pairs = zip(terms, witness.duals, strict=True)
        self._patterns = [term.base._pattern_of_dual(s, witness.margin) for term, s in pairs]
        self._duals = Duals.on_faces(self._patterns, list(witness.duals))
        self._reduction = Reduction(terms, self._patterns, loss.size, allowance)
        space = self._space = self._reduction.space
        heights = space.heights(witness.point)
        point = space.fill(np.zeros(loss.size + 1), heights)
        point[-1] = witness.point[-1]
        self.expansion = expand(loss, point, space.members)
        self._pull = enclose_pull(terms, self._duals.values, self._duals.radii, loss.size)
        ties = self._reduction.ties_at(heights)
        enclosure = self.expansion.enclose(space, *group_sums(space, *self._pull), ties)
        self._radius, self._slope_radius = np.zeros(len(point)), None
        self._tied_radius = math.inf if enclosure is None else enclosure.tied_radius
        if enclosure is not None and math.isfinite(enclosure.radius.sum() + enclosure.descent):
            self._radius = abs(space.fill(self._radius, enclosure.radius))
            self._radius[-1], self._slope_radius = (
                enclosure.intercept_radius,
                enclosure.slope_radius,
            )

    def locate(self, *, wholly_exact: bool) -> Located:
        """Return the minimiser, or raise the obstacle."""
        point = self.expansion.point
        if self._slope_radius is not None and not wholly_exact:
            walls = self._walls(point, self._radius)
            if not len(walls):
                self._require_subgradients(self._slope_radius[:-1], tied=self._tied_radius)
                method = "floating point with bounded rounding errors"
                return Located(point, self._radius, self._patterns, Verdict.PROVED, None, method)
        return self._locate_exactly(wholly_exact or self._slope_radius is None)

    def optimum(self, found: Located) -> Interval:
        """Bound the optimum. At the minimiser the penalty equals the linear function of the duals.

        The loss plus that function is convex, so its small slopes at both ends bound the change.
        """
        expansion, (pull, errors), x = self.expansion, self._pull, self.expansion.point[:-1]
        moves = SAFETY * (abs(found.point - expansion.point) + found.radius)
        slopes = abs(expansion.slope - np.append(pull, 0)) + np.append(errors, 0)
        rounding = (errors + gamma(len(x)) * abs(pull)) @ abs(x) + TINY
        fall, rise = (
            SAFETY * float((slopes + expansion.slope_radius(reach)) @ moves + rounding)
            for reach in (0 * moves, moves)
        )
        work = float(pull @ x)
        if not math.isfinite(rise + work + expansion.high):
            return Interval(None, None)
        low = rational(expansion.low) + rational(work) - rational(fall)
        low = max(low, ZERO) if all(term.base._is_gauge for term in self._terms) else low
        return Interval(low, rational(expansion.high) + rational(work) + rational(rise))

    def _walls(self, point: Floats, radius: Floats) -> Walls:
        return Walls(self._terms, self._patterns, point[:-1], radius[:-1], self._allowance)

    def _require_subgradients(
        self, errors: Floats, shares: list[float] | None = None, tied: float = math.inf
    ) -> None:
        pull, pull_errors = self._pull
        moves = self._reduction.absorb(
            abs(self.expansion.slope[:-1] - pull) + pull_errors, errors, tied
        )
        for k, share in enumerate(shares or []):
            # A point of the face moves by at most 2 * share / (1 - share) times its reach.
            moves[k] += 5 * share * self._terms[k].base._reach() if share < 0.25 else math.inf
        if not self._duals.are_strictly_inside(moves):
            raise Obstacle("an inequality of a subdifferential is tight or fails")

    def _locate_exactly(self, is_whole: bool) -> Located:
        point, space, ties = self.expansion.point, self._space, self._reduction.ties
        # Holding some walls moves the point, so the net for walls in doubt is cast wide.
        wide = 64 * self._radius + 1e-10 * abs(point[:-1]).max() * (point != 0)
        if self._slope_radius is None:
            # The rounding of an intercept reaches the coefficients too, however small they are.
            norms = self.expansion.norms
            blur = 1e-12 * abs(point[-1]) * norms[-1] / norms[:-1].max()
            wide = abs(space.fill(wide, np.full(space.dim, 1e-7 * abs(point[:-1]).max() + blur)))
        walls = self._walls(point, wide)
        tops, wall_rows = walls.height_rows(space.rows(self._loss.size)), walls.wall_rows()
        self._allowance.spend(2 * len(tops.data))
        held = np.isin(walls.names, self._witness.walls).nonzero()[0]
        held_rows = wall_rows.take(held) @ tops
        wanted = np.full(space.dim, is_whole)
        wanted[tops.indices] = True
        closure = Closure(self._loss, self._terms, self._patterns, space, point, self._allowance)
        if is_whole or wanted.any():
            try:
                settled = closure.settle(Rows.stack([ties, held_rows]), wanted)
            except Obstacle:
                if len(held) < len(walls):
                    raise Advice(np.delete(walls.names, held)) from None
                raise
        else:
            settled = None
        heights = tops.exact_times(zeros(space.dim) if settled is None else settled.heights)
        rooms = wall_rows.exact_times(heights) if len(tops.data) else np.zeros(len(walls))
        forces = zeros(len(held)) if settled is None else -settled.multipliers[len(ties) :]
        is_wrong = rooms < 0
        is_wrong[held] = forces < 0
        if is_wrong.any():
            raise Advice(walls.names[is_wrong])

        near, radius, exact, errors = self._update(settled)
        if not (abs(near - point) + radius <= wide / SAFETY)[:-1].all():
            raise Obstacle("the minimiser on the pattern space is far from the witness")
        pushes = np.array([round_up(force) for force in forces], np.float64)
        if len(held):
            wall_pushes = wall_rows.take(held).magnitudes.transposed(pushes)
            rows = walls.height_rows(Rows.picking(np.arange(len(errors)), len(errors)))
            errors = errors + SAFETY * rows.magnitudes.transposed(wall_pushes) + TINY
        self._require_subgradients(errors, walls.shares(held, pushes))

        unique = Verdict.PROVED
        if self._slope_radius is None:
            pressed, tight = (
                wall_rows.take(k) @ tops for k in (held[forces > 0], (rooms == 0).nonzero()[0])
            )
            unique = self._uniqueness(closure, ties, pressed, tight)
        method = "floating point with bounded rounding errors, and exact rationals"
        return Located(near, radius, walls.patterns(heights), unique, exact, method)

    def _update(self, settled: Settled | None) -> tuple[Floats, Floats, Numbers | None, Floats]:
        """Return the point and radius with the exact part put in, and the slope's radius."""
        point, space = self.expansion.point, self._space
        near, radius, exact = point.copy(), self._radius.copy(), None
        if settled is None:
            return near, radius, exact, np.asarray(self._slope_radius)[:-1]
        solved = np.append(settled.is_solved, True).nonzero()[0]
        values = rounded(settled.heights[solved])
        if not np.isfinite(values).all():
            raise OverflowError
        errors = (settled.heights[solved] != rationals(values)) * (U * abs(values) + 5e-324)
        groups = space.take(solved[:-1]).plus(len(point) - 1)
        groups.fill(near, values)
        radius = abs(groups.fill(radius, errors))
        if settled.is_solved.all():
            exact = space.plus(len(point) - 1).fill(zeros(len(point)), settled.heights)
        moves = SAFETY * (abs(near - point) + radius)
        return near, radius, exact, self.expansion.slope_radius(moves)[:-1]

    def _uniqueness(self, closure: Closure, ties: Rows, pressed: Rows, tight: Rows) -> Verdict:
        """Every minimiser lies in the closed cone, on the walls that bear a force."""
        everywhere = np.ones(self._space.dim, bool)
        if closure.settle(Rows.stack([ties, pressed]), everywhere).is_only:
            return Verdict.PROVED
        # A short move along a flat direction of its own pattern space keeps the value.
        is_isolated = closure.settle(Rows.stack([ties, tight]), everywhere).is_only
        return Verdict.UNDECIDED if is_isolated else Verdict.REFUTED


def by_duals(
    problem: Problem, witness: Witness, answer: Floats | None, allowance: float, wholly_exact: bool
) -> Evidence:
    """Try to prove a minimiser; else bound the optimum by duality. No answer means that one."""
    loss, gauge, terms, work = (
        problem.loss,
        problem.penalty,
        problem.penalty._terms,
        Allowance(allowance),
    )
    try:
        attempt = Attempt(loss, terms, witness, work)
        found = attempt.locate(wholly_exact=wholly_exact)
        point = found.point if answer is None else answer
        if wholly_exact and found.exact is not None:
            value, size = exact_objective(loss, terms, rationals(point), work)
            optimum = exact_objective(loss, terms, found.exact, work)[0]
        else:
            known = attempt.expansion if np.array_equal(point, attempt.expansion.point) else None
            value, size = enclose_objective(loss, terms, point, known)
            optimum = attempt.optimum(found)
    except (Obstacle, TooCostlyError, OverflowError) as error:
        return _bounds_only(problem, witness, answer, error)
    pattern = gauge._compose(tuple(found.parts))
    minimiser = Minimiser(pattern, found.point, found.radius, found.unique, found.exact)
    pattern = pattern if answer is None else gauge._pattern(answer[:-1])
    obstacle = "the loss is flat along a direction that the tight inequalities allow"
    facts = value, optimum, attempt.expansion.norms, minimiser, found.method
    return Evidence(
        point, pattern, *facts, obstacle=obstacle, size=size, extent=gauge._extent(point[:-1])
    )


def _bounds_only(
    problem: Problem, witness: Witness, answer: Floats | None, error: Exception
) -> Evidence:
    loss, terms, point = problem.loss, problem.penalty._terms, witness.point
    expansion = expand(loss, point, point[:-1].nonzero()[0])
    value, size = enclose_objective(loss, terms, point, expansion)
    advice = error.walls if isinstance(error, Advice) else None
    optimum = Interval(lower_bound(loss, terms, expansion, list(witness.duals)), value.high)
    if answer is not None:
        point, (value, size) = answer, enclose_objective(loss, terms, answer)
    obstacle = str(error) or "a minimiser is too large for float64"
    facts = value, optimum, expansion.norms, None, "floating point with bounded rounding errors"
    pattern = problem.penalty._pattern(point[:-1])
    return Evidence(
        point,
        pattern,
        *facts,
        obstacle=obstacle,
        size=size,
        extent=problem.penalty._extent(point[:-1]),
        advice=advice,
    )


def enclose_objective(
    loss: Loss, terms: tuple[Term, ...], point: Floats, expansion: Expansion | None = None
) -> tuple[Interval, Interval]:
    """Bound the objective at a point, and the sum of its two parts' magnitudes."""
    expansion = expansion or expand(loss, point, point[:-1].nonzero()[0])
    penalty = enclose_penalty(terms, point[:-1], np.zeros(loss.size))
    if penalty.high is None or not math.isfinite(expansion.high):
        return Interval(None, None), Interval(ZERO, None)
    low, high = rational(expansion.low), rational(expansion.high)
    least, most = max(penalty.low, -penalty.high, ZERO), max(penalty.high, -penalty.low)
    return Interval(low + penalty.low, high + penalty.high), Interval(low + least, high + most)


def exact_objective(
    loss: Loss, terms: tuple[Term, ...], point: Numbers, allowance: Allowance
) -> tuple[Interval, Interval]:
    """Return the objective at a rational point, and the sum of its two parts' magnitudes."""
    smooth, penalty = RationalLoss(loss, allowance).value(point), ZERO
    for term in terms:
        rows = term.rows
        allowance.spend(4 * len(rows.data) + 4 * len(rows))
        z = rows.exact_times(point)
        pattern = term.base._pattern(z)
        penalty += sum(pattern._exact_weights() * pattern._space.heights(z), ZERO)
    value, size = smooth + penalty, smooth + abs(penalty)
    return Interval(value, value), Interval(size, size)
