"""Anderson's (1965) acceleration of a fixed-point iteration."""

import numpy as np
from numba import njit

from polygauge.inputs import Floats
from polygauge.linalg.hessian import add_rows, dot

_MEMORY = 10
_RELAXATION = 1.6


class Anderson:
    """Mixes the last steps of ``u += gap(u)`` so as to make the weighted gap small."""

    def __init__(self, weights: Floats) -> None:
        self._weights, self._count, self._norm = weights, -1, np.inf
        # The last row of each holds the latest value; the others hold differences.
        self._gaps, self._images = np.zeros((2, _MEMORY + 1, len(weights)))
        self._gram = np.zeros((_MEMORY, _MEMORY))

    def next(self, u: Floats, gap: Floats) -> Floats:
        """Return the point to go on from."""
        u, self._count, self._norm = _mix(
            u, gap, self._weights, self._gaps, self._images, self._gram, self._count, self._norm
        )
        return u


@njit(cache=True, nogil=True, error_model="numpy")
def _mix(
    u: Floats,
    gap: Floats,
    weights: Floats,
    gaps: Floats,
    images: Floats,
    gram: Floats,
    count: int,
    last_norm: float,
) -> tuple[Floats, int, float]:
    size, memory = len(u), len(gram)
    out, norm = np.empty(size), 0.0
    for i in range(size):
        norm += (gap[i] * weights[i]) ** 2
    if count > 0 and not norm <= 1.5 * last_norm:
        # The mix overshot: take the plain step that it replaced, and start afresh.
        for i in range(size):
            out[i] = images[memory, i]
        return out, -1, last_norm
    slot = max(count, 0) % memory
    for i in range(size):
        scaled, out[i] = gap[i] * weights[i], u[i] + _RELAXATION * gap[i]
        gaps[slot, i], images[slot, i] = scaled - gaps[memory, i], out[i] - images[memory, i]
        gaps[memory, i], images[memory, i] = scaled, out[i]
    used = min(count + 1, memory)
    system = np.empty((used, used + 1))
    for j in range(used):
        gram[slot, j] = gram[j, slot] = dot(gaps[slot], gaps[j])
    for j in range(used):
        for k in range(used):
            system[j, k] = gram[j, k]
        system[j, j] += 1e-8 * (gram[j, j] + norm) + 1e-300
        system[j, used] = -dot(gaps[j], gaps[memory])
    for j in range(used):
        for k in range(used):
            ratio = system[k, j] / system[j, j] * (k != j)
            for column in range(j, used + 1):
                system[k, column] -= ratio * system[j, column]
    mix = np.empty(used)
    for j in range(used):
        mix[j] = system[j, used] / system[j, j]
    add_rows(images[:used], mix, out)
    return out, count + 1, norm
