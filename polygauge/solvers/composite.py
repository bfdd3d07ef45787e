"""Solve a problem with any gauge, and find a witness that the checker accepts."""

import itertools
from collections.abc import Iterator

import numpy as np

from polygauge.certify import Certificate, Witness, check
from polygauge.gauges.direct import GroupedProx, direct_prox
from polygauge.gauges.generation import Generation
from polygauge.gauges.lagrangian import Candidate, Lagrangian, Quadratic
from polygauge.gauges.term import Term
from polygauge.inputs import Floats
from polygauge.problem import Problem
from polygauge.solvers.budget import Budget
from polygauge.solvers.model import Model, slope_at
from polygauge.solvers.proximal_point import ProximalPoint

# How near a dual must come to an inequality of its ball for that to count as tight.
_MARGINS = 1e-9, 1e-6, 1e-12
_MOST_CANDIDATES = 4
_MOST_ADVICE = 30
# The proximal point method factors a dense matrix with a row for each group.
_MOST_GROUPS = 4_000


def prove_composite(
    problem: Problem, start: Floats, answer: Floats | None, tol: float, budget: Budget
) -> Certificate:
    """Solve from ``start`` and judge the answer; with no answer, judge the minimiser found."""
    search, terms = _Search(problem, budget), problem.penalty._terms
    judge = _Judge(problem, answer, tol, budget)
    if problem.penalty._is_finite:
        for candidate in itertools.islice(search.candidates(terms, start), _MOST_CANDIDATES):
            if judge.accepts(candidate):
                break
        return judge.best
    generation = Generation(terms, slope_at(problem.loss, np.zeros(problem.size)))
    for _ in range(_MOST_ADVICE):
        candidate = generation.solve(
            lambda t, x: next(search.candidates(t, x)), start, budget.is_open
        )
        pools, start = generation.pools, candidate.x
        judge.accepts(candidate, queries={k: tuple(pool.queries) for k, pool in pools.items()})
        if not any([pools[k].add([z]) for k, z in judge.missed.items()]):  # noqa: C419
            break
    return judge.best


class _Search:
    """Chooses among the methods; the most special one that applies goes first."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem, self._budget = problem, budget
        self._known_model: Model | None = None

    @property
    def _model(self) -> Model:
        if self._known_model is None:
            self._known_model = Model(self._problem.loss, np.arange(self._problem.size))
        return self._known_model

    def candidates(self, terms: tuple[Term, ...], start: Floats) -> Iterator[Candidate]:
        """Yield at least one candidate; the last may be rough."""
        loss, proceed = self._problem.loss, self._budget.take_step
        direct, as_prox = direct_prox(terms, loss.size), loss._as_prox()
        if direct is not None and as_prox is not None:
            yield Candidate(*direct.with_duals(*as_prox))
        elif isinstance(direct, GroupedProx) and self._suits_proximal_point(terms):
            yield from itertools.islice(
                ProximalPoint(self._model, direct, start, proceed).candidates(), 2
            )
        model = self._model
        quadratic = Quadratic(model.hessian, model.norms**2, model.slope)
        method = Lagrangian(quadratic, terms, start, proceed)
        yield from method.candidates()
        yield method.current

    def _suits_proximal_point(self, terms: tuple[Term, ...]) -> bool:
        loss = self._problem.loss
        rows = sum(len(piece.y) for piece in loss._pieces if not piece.is_identity)
        is_bounded = all(term.base._is_gauge for term in terms)
        return not terms or (is_bounded and 0 < min(loss.size, 4 * rows) <= _MOST_GROUPS)


class _Judge:
    """Runs the checker on candidates, follows its advice, and keeps the best certificate."""

    def __init__(self, problem: Problem, answer: Floats | None, tol: float, budget: Budget) -> None:
        self._problem, self._answer, self._tol, self._budget = problem, answer, tol, budget
        self._certificates: list[Certificate] = []
        self.missed: dict[int, np.ndarray] = {}

    @property
    def best(self) -> Certificate:
        return max(self._certificates, key=_merit)

    def accepts(
        self, candidate: Candidate, queries: dict[int, tuple[np.ndarray, ...]] | None = None
    ) -> bool:
        """Say whether the search is over."""
        x, duals = (np.nan_to_num(candidate.x), tuple(map(np.nan_to_num, candidate.duals)))
        point = np.append(x, self._problem.loss._intercept_for(x, None))
        for margin in _MARGINS:
            witness = Witness(point, duals=duals, margin=margin, queries=queries or {})
            certificate = self._follow_advice(witness)
            if certificate.repaired is not None or self.missed or self._budget.limit_reached:
                break
        if certificate.repaired is not None and self._answer is not None and not certificate.unique:
            # Among several minimisers, the one nearest the answer may have its pattern.
            self._follow_advice(witness._replace(point=self._answer))
        return certificate.repaired is not None or bool(self._budget.limit_reached)

    def _follow_advice(self, witness: Witness) -> Certificate:
        budget, seen = self._budget, set()
        for attempt in range(_MOST_ADVICE):
            allowance = 0 if budget.limit_reached else budget.exact_allowance / (attempt + 1)
            certificate = check(
                self._problem, witness, self._answer, tol=self._tol, allowance=allowance
            )
            budget.report(certificate._headline())
            self._certificates = [max([*self._certificates, certificate], key=_merit)]
            advice, self.missed = certificate._advice
            if advice is None or budget.limit_reached:
                break
            # Changing all wrong walls at once can cycle; the first one alone cannot (Murty 1974).
            is_repeat = (key := witness.walls.tobytes()) in seen
            seen.add(key)
            changed = advice.min(keepdims=True) if is_repeat or attempt > 8 else advice
            witness = witness._replace(walls=np.setxor1d(witness.walls, changed))
        return certificate


def _merit(certificate: Certificate) -> tuple[int, float]:
    verdicts = certificate.optimal, certificate.pattern_holds, certificate.unique
    return sum(verdict != "undecided" for verdict in verdicts), -certificate.gap
