"""Minimise a least-squares loss plus a gauge in floating point, a few columns at a time."""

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
    loss, gauge = problem.loss, problem.penalty
    if all(piece.is_separable for piece in loss._pieces):
        curvatures = sum(piece.row_weights for piece in loss._pieces)
        if 0 < np.min(curvatures) == np.max(curvatures):
            centre = sum(piece.row_weights / curvatures * piece.y for piece in loss._pieces)
            return gauge._prox(np.asarray(centre), 1 / float(np.max(curvatures)))

    x, slope = start.copy(), slope_at(loss, start)
    columns = (x != 0).nonzero()[0]
    is_inside = np.zeros(len(x), bool)
    subproblem, is_solved = None, not len(columns)
    pass_cost = _pass_cost(loss)
    for round_number in range(1, 2**62):
        support = columns[x[columns] != 0]
        pull, wanted = gauge._entering(slope, support)
        room = max(min(2 * wanted, len(support) + len(support) // 2), len(support) // 4)
        candidates = _strongest(pull, max(room, _first_size(len(x))))
        newcomers = np.count_nonzero(~is_inside[candidates[:wanted]])
        if is_solved and not newcomers and wanted > len(candidates):
            candidates = _strongest(pull, wanted)
            newcomers = np.count_nonzero(~is_inside[candidates])
        budget.report(f"{len(support)} nonzeros, {newcomers} columns to add")
        if (is_solved and not newcomers) or budget.limit_reached:
            break
        if newcomers or subproblem is None:
            kept = support if round_number <= _PRUNING_ROUNDS else columns
            is_inside[columns] = False
            columns = np.union1d(kept, candidates)
            is_inside[columns] = True
            subproblem = None  # frees its columns before the next are taken
            subproblem = Subproblem(Model(loss, columns), gauge._restricted(columns), x[columns])
        # While columns are missing, a precise solve is wasted; spend about what a round costs.
        effort = math.inf
        if newcomers and len(columns) < len(x):
            round_cost = pass_cost + 25 * subproblem.model.multiply_cost
            effort = round_cost * 1.3 ** min(round_number, 100)
        is_solved = subproblem.solve(budget, effort)
        if is_solved:
            subproblem.refine()
        x[columns] = subproblem.x
        if len(columns) == len(x):
            break
        slope = subproblem.model.full_slope(subproblem.x, x)
    return x


def _first_size(size: int) -> int:
    """The number of columns that cost about as much to hold as to look for."""
    return min(40 + int(math.sqrt(size)), 200)


def _pass_cost(loss: Loss) -> float:
    entries = sum(piece.X.size * (0.3 if isinstance(piece.X, np.ndarray) else 2) for piece in loss._pieces)
    return 3e5 + entries + 10 * loss.size


def _strongest(pull: Floats, count: int) -> Ints:
    """Return up to ``count`` coordinates that have some pull, the strongest first."""
    pulling = (pull > 0).nonzero()[0]
    if count < len(pulling):
        pulling = pulling[pull[pulling].argpartition(-count)[-count:]]
    return pulling[pull[pulling].argsort()[::-1]]
