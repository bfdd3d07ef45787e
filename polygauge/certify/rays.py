"""The proof that no point meets the constraints."""

import numpy as np

from polygauge.certify.balls import enclose_pull
from polygauge.certify.evidence import Obstacle
from polygauge.certify.rational_loss import Allowance, TooCostlyError
from polygauge.certify.system import System
from polygauge.inputs import Floats
from polygauge.problem import Problem


def proves_infeasible(
    problem: Problem, duals: tuple[Floats, ...], margin: float, allowance: float
) -> bool:
    """Say whether exact multipliers near the duals combine the constraints into ``1 <= 0``.

    At a feasible x, the duals times the constraints' arguments add up to at most 0. That is absurd
    if x cancels from the sum and its constant is positive (Farkas's lemma).
    """
    try:
        with np.errstate(all="ignore"):
            system = System(problem, duals, with_penalty=False)
            system.choose_faces(margin, Allowance(allowance), homogeneous=True)
            moves = system.require_inside(abs(system.pull[0]), system.pull[1])
            radii = [radius + move for radius, move in zip(system.duals.radii, moves, strict=True)]
            total, errors = enclose_pull(system.terms, system.duals.values, radii, problem.size + 1)
    except (Obstacle, TooCostlyError):
        return False
    return bool(total[-1] > errors[-1])
