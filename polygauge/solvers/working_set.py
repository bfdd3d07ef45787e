"""Minimise a least-squares loss plus a gauge in floating point, a few columns at a time."""

import itertools
import math

import numpy as np

from polygauge.inputs import Floats, Ints
from polygauge.problem import Loss, Problem
from polygauge.solvers.budget import Budget
from polygauge.solvers.model import Model, slope_at
from polygauge.solvers.subproblem import Subproblem

# After this many rounds the working set only grows, so the search must end.
_PRUNING_ROUNDS = 20


def minimise(problem: Problem, start: Floats, budget: Budget) -> Floats:
    """Return a minimiser up to rounding, or the last iterate if the budget ran out."""
    loss, gauge = problem.loss, problem._absolute
    as_prox = loss._as_prox()
    if as_prox is not None:
        return gauge._prox(*as_prox)
    x, first_size, pass_cost = start.copy(), _first_size(loss), _pass_cost(loss)
    if first_size >= len(x):
        return _minimise_whole(problem, x, budget)
    slope, columns = slope_at(loss, start), (x != 0).nonzero()[0]
    is_inside = np.zeros(len(x), bool)
    is_inside[columns] = True
    subproblem, is_solved = None, not len(columns)
    for round_number in itertools.count(1):
        support = columns[x[columns] != 0]
        pull, wanted = gauge._entering(slope, support)
        room = min(2 * wanted, 2 * len(support)) + len(support) // 8
        candidates = _strongest(pull, max(room, first_size - len(support), first_size // 4))
        newcomers = len(candidates[:wanted]) - np.count_nonzero(is_inside[candidates[:wanted]])
        if is_solved and not newcomers and wanted > len(candidates):
            candidates = _strongest(pull, wanted)
            newcomers = len(candidates) - np.count_nonzero(is_inside[candidates])
        budget.report(f"{len(support)} nonzeros, {newcomers} columns to add")
        if (is_solved and not newcomers) or budget.limit_reached:
            break
        is_bloated = len(columns) > 2 * (len(support) + len(candidates))
        if newcomers or subproblem is None or (is_bloated and round_number <= _PRUNING_ROUNDS):
            kept = support if round_number <= _PRUNING_ROUNDS else columns
            is_inside[columns] = False
            is_inside[kept] = is_inside[candidates] = True
            columns = is_inside.nonzero()[0]
            known = None if subproblem is None else subproblem.model.known_gram
            subproblem = None  # frees its columns before the next are taken
            subproblem = Subproblem(
                Model(loss, columns, known), gauge._restricted(columns), x[columns]
            )
        # While many columns are missing, a precise solve is wasted: spend what a round costs.
        effort = (pass_cost + 20 * subproblem.model.multiply_cost) * 1.2 ** min(round_number, 200)
        effort *= 1 if 20 * newcomers > len(support) else 4
        is_solved = subproblem.solve(budget, effort)
        x[columns] = subproblem.x
        if is_solved and len(columns) == len(x):
            break
        slope = subproblem.model.full_slope(x)
    return x


def _minimise_whole(problem: Problem, x: Floats, budget: Budget) -> Floats:
    subproblem = Subproblem(Model(problem.loss, np.arange(len(x))), problem._absolute, x)
    subproblem.solve(budget, math.inf)
    return subproblem.x.copy()


def _first_size(loss: Loss) -> int:
    """The number of columns that cost about as much to hold as to look for."""
    rows = sum(len(piece.y) for piece in loss._pieces if not piece.is_separable)
    return max(min(30 + int(math.sqrt(loss.size)), 200), min(26_000 // max(rows, 1), 450))


def _pass_cost(loss: Loss) -> float:
    """The nanoseconds that it takes to look for new columns."""
    matrices = (piece.X for piece in loss._pieces)
    entries = sum(X.size * (0.3 if isinstance(X, np.ndarray) else 2) for X in matrices)
    return 2e5 + entries + 10 * loss.size


def _strongest(pull: Floats, count: int) -> Ints:
    """Return up to ``count`` coordinates that have some pull, the strongest first."""
    # The weakest of the best in a sample is a floor that most coordinates fail.
    sample = pull[:: max(1, int(math.sqrt(len(pull) / count)))]
    floor = np.partition(sample, -count)[-count] if len(sample) > 4 * count else 0.0
    pulling = (pull >= floor if floor else pull > 0).nonzero()[0]
    if count < len(pulling):
        pulling = pulling[pull[pulling].argpartition(-count)[-count:]]
    return pulling[pull[pulling].argsort()[::-1]]
