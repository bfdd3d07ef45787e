"""A proved lower bound on the smallest singular value of a matrix, from one Cholesky factor."""

import math

from numba import njit

from polygauge.certify.rounding import SAFETY, gamma
from polygauge.inputs import Floats
from polygauge.problem.cholesky import cholesky


def smallest_singular_value(gram: Floats, scaling: Floats, rows: int) -> float:
    """Bound the smallest singular value of ``Z * scaling`` from below; 0 if nothing is proved.

    ``gram`` is ``Z.T @ Z`` as computed from ``rows`` products an entry, and ``scaling`` is
    ``1 / sqrt(diag(gram))``. If Cholesky's method runs to its end on a matrix with a shifted
    diagonal, the smallest eigenvalue is at least the shift, less the rounding (Rump 2006).
    The upper triangle of ``gram`` is overwritten.
    """
    dim = len(gram)
    # Forming, scaling and shifting the matrix, then factoring it (Higham 2002, Theorem 10.3), each
    # change an entry by at most gamma times a unit diagonal, and the norm by dim times that.
    rounding = SAFETY * dim * (gamma(rows + 4) + gamma(dim + 4))
    shift = 2.0**-10
    diagonal = gram.diagonal().copy()
    while shift > rounding:
        _scale_and_shift(gram, diagonal, scaling, shift)
        if cholesky(gram):
            return math.sqrt((shift - rounding) / SAFETY)
        shift /= 32
    return 0.0


@njit(cache=True, nogil=True)
def _scale_and_shift(gram: Floats, diagonal: Floats, scaling: Floats, shift: float) -> None:
    """Fill the upper triangle from the lower one, which stays as it is for the next attempt."""
    dim = len(gram)
    for first in range(0, dim, 16):
        for j in range(first, dim):
            for i in range(first, min(first + 16, j)):
                gram[i, j] = gram[j, i] * scaling[i] * scaling[j]
    for i in range(dim):
        gram[i, i] = diagonal[i] * scaling[i] * scaling[i] - shift
