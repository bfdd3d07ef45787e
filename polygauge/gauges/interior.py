"""An interior-point method (Mehrotra 1992) for a quadratic plus terms whose dual balls are boxes.

Its count of steps hardly depends on the data, so it finds the kinks of a trend filter far sooner
than a method that tries one pattern after another.
"""

from collections.abc import Callable

import numpy as np

from polygauge.inputs import Floats
from polygauge.linalg.normal_equations import NormalEquations, Solve
from polygauge.linalg.rows import Rows

_MOST_STEPS = 60
# The duality gap, relative to where it began, at which the pattern is usually plain to see.
_GAP = 1e-11


class InteriorPoint:
    """Solves ``slope(x) = A.T @ s`` with ``A @ x = pushes[0] - pushes[1]``.

    Row 0 of ``rooms`` and ``pushes`` is for the bound ``s <= limits``, and row 1 for ``-limits``.
    """

    def __init__(
        self,
        slope: Callable[[Floats], Floats],
        equations: NormalEquations,
        rows: Rows,
        limits: Floats,
        stiffness: Floats,
        damping: Floats,
    ) -> None:
        self._used, self._count = (limits > 0).nonzero()[0], len(limits)
        self._slope, self._equations, self._damping = slope, equations, damping
        self._rows, self._limits = rows.take(self._used), limits[self._used]
        self._stiffness = stiffness[self._used]

    def solve(self, x: Floats, proceed: Callable[[], bool]) -> tuple[Floats, Floats]:
        """Return a point and multipliers near a solution."""
        rows, limits, duals = self._rows, self._limits, np.zeros(self._count)
        if not len(limits):
            return x, duals
        x = x + self._equations.factor(1e8 * self._damping, rows, self._stiffness)(self._slope(x))
        z = rows.times(x)
        # Equal products of room and push keep the start away from every bound.
        mean = float(limits @ abs(z)) / len(z) or float(limits @ (limits / self._stiffness)) / len(
            z
        )
        rooms, pushes = np.array([limits, limits]), np.maximum([z, -z], 0) + mean / limits
        first_gap = np.vdot(rooms, pushes)
        for _ in range(_MOST_STEPS):
            gap = np.vdot(rooms, pushes)
            if not (gap > _GAP * first_gap and proceed()):
                break
            s, weights = (rooms[1] - rooms[0]) / 2, 1 / (pushes / rooms).sum(axis=0)
            weights = np.minimum(weights, 1e13 * self._stiffness)
            solve = self._equations.factor(self._damping, rows, weights)
            state = (
                solve,
                weights,
                self._slope(x) - rows.transposed(s),
                rows.times(x),
                rooms,
                pushes,
            )
            _, to_rooms, to_pushes, length = self._direction(*state, np.zeros((2, 1)))
            hoped = np.vdot(rooms + length * to_rooms, pushes + length * to_pushes)
            targets = (hoped / gap) ** 3 * gap / rooms.size - to_rooms * to_pushes
            move, to_rooms, to_pushes, length = self._direction(*state, targets)
            if not np.isfinite(length * move.sum()):
                break
            length *= 0.995
            x, rooms, pushes = (
                x + length * move,
                rooms + length * to_rooms,
                pushes + length * to_pushes,
            )
        duals[self._used] = (rooms[1] - rooms[0]) / 2
        return x, duals

    def _direction(
        self,
        solve: Solve,
        weights: Floats,
        force: Floats,
        z: Floats,
        rooms: Floats,
        pushes: Floats,
        targets: Floats,
    ) -> tuple[Floats, Floats, Floats, float]:
        """Return Newton's step towards ``rooms * pushes == targets``, and how far it may go."""
        aims = targets / rooms
        excess = z - aims[0] + aims[1]
        move = solve(force - self._rows.transposed(weights * excess))
        change = weights * (excess + self._rows.times(move))
        to_rooms = np.array([-change, change])
        shrinking = to_rooms / rooms
        to_pushes = aims - pushes * (1 + shrinking)
        return move, to_rooms, to_pushes, -1 / min(shrinking.min(), (to_pushes / pushes).min(), -1)
