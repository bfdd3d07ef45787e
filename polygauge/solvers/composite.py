"""Solve a problem with any gauge, and find a witness that the checker accepts."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polygauge.certify import Certificate, Witness, check
from polygauge.gauges.direct import GroupedProx, direct_prox
from polygauge.gauges.generation import Generation
from polygauge.gauges.lagrangian import Lagrangian
from polygauge.gauges.splitting import Candidate, Group, Quadratic, Splitting
from polygauge.gauges.term import Term
from polygauge.inputs import Floats
from polygauge.linalg.rows import Rows
from polygauge.problem import Problem
from polygauge.rationals import rationals, rounded
from polygauge.solvers.budget import Budget
from polygauge.solvers.impossible import as_infeasible, as_unbounded, constraint_groups
from polygauge.solvers.model import Model, slope_at
from polygauge.solvers.proximal_point import ProximalPoint

# How near a dual must come to an inequality of its ball for that to count as tight.
# A direct prox is accurate to rounding, and among its many duals some come near by chance.
_MARGINS, _DIRECT_MARGINS = (1e-9, 1e-6, 1e-12), (1e-12, 1e-9, 1e-6)
_MOST_CANDIDATES = 4
_MOST_ADVICE = 30
_MOST_EXACT_ENTRIES = 2_000_000
# The proximal point method factors a dense matrix with a row for each group.
_MOST_GROUPS = 4_000


class Proof(NamedTuple):
    """A certificate, and the duals that it was made from."""

    certificate: Certificate
    duals: list[Floats]


def prove_composite(
    problem: Problem,
    start: Floats,
    answer: Floats | None,
    tol: float,
    budget: Budget,
    duals: list[Floats] | None = None,
) -> Proof:
    """Solve from ``start`` and judge the answer; with no answer, judge the minimiser found."""
    search, judge = _Search(problem, budget), _Judge(problem, answer, tol, budget)
    if problem._is_finite:
        candidates = search.candidates(problem._terms, start, duals)
        for candidate in itertools.islice(candidates, _MOST_CANDIDATES):
            if judge.accepts(candidate, is_rough=bool(search.runaway), margins=search.margins):
                break
    else:
        generation = Generation(problem._terms, slope_at(problem.loss, np.zeros(problem.size)))
        for _ in range(_MOST_ADVICE):
            candidate = generation.solve(
                lambda t, x: next(search.candidates(t, x)), start, budget.is_open
            )
            pools, start = generation.pools, candidate.x
            judge.accepts(candidate, {k: tuple(pool.queries) for k, pool in pools.items()})
            if not any([pools[k].add([z]) for k, z in judge.missed.items()]):  # noqa: C419
                break
    certificate = judge.best.certificate
    if certificate.repaired is not None or budget.limit_reached:
        return judge.best
    impossible = None
    if not math.isfinite(certificate.upper):
        impossible = as_infeasible(problem, certificate, budget)
    if impossible is None and certificate.lower == -math.inf:

        def prove(other: Problem) -> Certificate:
            return prove_composite(other, np.zeros(other.size), None, tol, budget).certificate

        impossible = as_unbounded(problem, certificate, prove)
    if impossible is None and search.runaway:
        cause = f"the problem seems to be {search.runaway}, though no ray could be proved"
        impossible = dataclasses.replace(certificate, _obstacle=cause)
    return judge.best if impossible is None else judge.best._replace(certificate=impossible)


class _Search:
    """Chooses among the methods; the most special one that applies goes first."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem, self._budget, self.runaway = problem, budget, ""
        self.margins = _MARGINS

    @functools.cached_property
    def _model(self) -> Model:
        return Model(self._problem.loss, np.arange(self._problem.size))

    def candidates(
        self, terms: tuple[Term, ...], start: Floats, duals: list[Floats] | None = None
    ) -> Iterator[Candidate]:
        """Yield at least one candidate; the last may be rough."""
        problem, loss, proceed = self._problem, self._problem.loss, self._budget.take_step
        if problem._is_unconstrained:
            direct = direct_prox(tuple(Term(t.base, t.rows.narrowed()) for t in terms), loss.size)
            as_prox = loss._as_prox()
            if direct is not None and as_prox is not None:
                self.margins = _DIRECT_MARGINS
                yield Candidate(*direct.with_duals(*as_prox))
                self.margins = _MARGINS
            elif isinstance(direct, GroupedProx) and self._suits_proximal_point(terms):
                yield from itertools.islice(
                    ProximalPoint(self._model, direct, start, proceed).candidates(), 2
                )
        quadratic = Quadratic(self._model.hessian, self._model.norms**2, self._model.slope)
        groups = [Group(terms), *constraint_groups(problem.constraints)]
        method = Lagrangian(Splitting(quadratic, groups), start, proceed, duals)
        solutions = method.candidates()
        for first in itertools.islice(solutions, 1):
            yield first
            rows = Rows.stack([t.rows for group in groups for t in group.terms] or [Rows.empty(1)])
            if len(rows.data) <= _MOST_EXACT_ENTRIES:
                exact = rounded(rows.exact_times(rationals(np.append(first.x, 1))))
                other = Lagrangian(Splitting(quadratic, groups), first.x, proceed, first.duals)
                yield from other.magnified(first.x, exact)
        yield from solutions
        self.runaway = method.runaway
        yield method.current

    def _suits_proximal_point(self, terms: tuple[Term, ...]) -> bool:
        loss = self._problem.loss
        rows = sum(len(p.y) for p in loss._pieces if not p.is_identity) + loss.size * len(
            loss._forms
        )
        is_bounded = loss._tilt is None and all(term.base._is_gauge for term in terms)
        # Newton's method cannot see how the many small kinks of sorted weights add up.
        is_sorted = any(term.base._ordered for term in terms)
        is_small = not terms or 0 < min(loss.size, 4 * rows) <= _MOST_GROUPS
        return is_bounded and is_small and not is_sorted


class _Judge:
    """Runs the checker on candidates, follows its advice, and keeps the best certificate."""

    def __init__(self, problem: Problem, answer: Floats | None, tol: float, budget: Budget) -> None:
        self._problem, self._answer, self._tol, self._budget = problem, answer, tol, budget
        self._proofs: list[Proof] = []
        self.missed: dict[int, np.ndarray] = {}

    @property
    def best(self) -> Proof:
        return self._proofs[0]

    def accepts(
        self,
        candidate: Candidate,
        queries: dict[int, tuple[np.ndarray, ...]] | None = None,
        is_rough: bool = False,
        margins: tuple[float, ...] = _MARGINS,
    ) -> bool:
        """Say whether the search is over. A rough candidate is not worth exact arithmetic."""
        self._is_rough = is_rough
        x, *rest = (
            v if math.isfinite(v @ v) else np.zeros(len(v)) for v in (candidate.x, *candidate.duals)
        )
        duals = tuple(rest)
        point = np.append(x, self._problem.loss._intercept_for(x, None))
        for margin in margins:
            witness = Witness(point, duals=duals, margin=margin, queries=queries or {})
            certificate = self._follow_advice(witness)
            if (
                certificate.repaired is not None
                or self.missed
                or is_rough
                or self._budget.limit_reached
            ):
                break
        if certificate.repaired is not None and self._answer is not None and not certificate.unique:
            # Among several minimisers, the one nearest the answer may have its pattern.
            self._follow_advice(witness._replace(point=self._answer))
        return certificate.repaired is not None or bool(self._budget.limit_reached)

    def _follow_advice(self, witness: Witness) -> Certificate:
        budget, seen = self._budget, set()
        for attempt in range(_MOST_ADVICE):
            allowance = (
                0
                if budget.limit_reached or self._is_rough
                else budget.exact_allowance / (attempt + 1)
            )
            certificate = check(
                self._problem, witness, self._answer, tol=self._tol, allowance=allowance
            )
            budget.report(certificate._headline())
            self._proofs = [
                max([*self._proofs, Proof(certificate, list(witness.duals))], key=_merit)
            ]
            advice, self.missed = certificate._advice
            if advice is None or budget.limit_reached:
                break
            # Changing all wrong walls at once can cycle; the first one alone cannot (Murty 1974).
            is_repeat = (key := witness.walls.tobytes()) in seen
            seen.add(key)
            changed = advice.min(keepdims=True) if is_repeat or attempt > 8 else advice
            witness = witness._replace(walls=np.setxor1d(witness.walls, changed))
        return certificate


def _merit(proof: Proof) -> tuple[int, float]:
    certificate = proof.certificate
    verdicts = certificate.optimal, certificate.pattern_holds, certificate.unique
    return sum(verdict != "undecided" for verdict in verdicts), -certificate.gap
