"""The alternating direction method of multipliers: cheap steps that come near the pattern."""

from collections.abc import Callable

import numpy as np

from polygauge.gauges.splitting import Splitting
from polygauge.inputs import Floats

_STAGES, _STEPS = 6, 15
_RELAXATION = 1.7
# The relative residual from which Newton's method does better.
_NEAR = 2e-4


def alternate(
    problem: Splitting, x: Floats, s: Floats, proceed: Callable[[], bool]
) -> tuple[Floats, Floats, float]:
    """Return a point, duals, and the level of the penalty at which their residuals balance."""
    rows, level, factored = problem.rows, 1.0, 0.0
    stiffness = problem.stiffness * np.where(problem.is_equality, 100, 1)
    slope, z = problem.quadratic.slope(x), problem.arguments(x)
    target = z
    for _ in range(_STAGES):
        if not 0.3 * level < factored < 3 * level:
            factored, penalty = level, level * stiffness
            solve = problem.equations.factor(1e-6 * level * problem.metric, rows, penalty)
        if not proceed():
            break
        for _ in range(_STEPS):
            move = solve(slope - rows.transposed(s + penalty * (z - target)))
            x, slope = x + move, slope - problem.bend(move)
            z = problem.arguments(x)
            s, rest = problem.split(s + penalty * (target + _RELAXATION * (z - target)))
            target = rest / penalty
        primal = problem.dual_norm(problem.stiffness * (z - target)) / (problem.point_norm(x) or 1)
        dual = problem.force_norm(slope - rows.transposed(s)) / (problem.dual_norm(s) or 1)
        if not max(primal, dual) > _NEAR:
            break
        level = factored * float(np.clip(np.sqrt((primal + 1e-12) / (dual + 1e-12)), 0.03, 30))
        level = float(np.clip(level, 1e-4, 1e4))
    return x, s, factored
