"""A proved lower bound on the smallest singular value of a matrix, from one Cholesky factor."""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf

from polygauge.certify.rounding import SAFETY, gamma
from polygauge.inputs import Floats


def smallest_singular_value(gram: Floats, scaling: Floats, rows: int) -> float:
    """Bound the smallest singular value of ``Z * scaling`` from below; 0 if nothing is proved.

    ``gram`` is ``Z.T @ Z`` as computed from ``rows`` products an entry, and ``scaling`` is
    ``1 / sqrt(diag(gram))``. If Cholesky's method runs to its end on a matrix with a shifted
    diagonal, the smallest eigenvalue is at least the shift, less the rounding (Rump 2006).
    """
    dim = len(gram)
    # Forming, scaling and shifting the matrix, then factoring it (Higham 2002, Theorem 10.3), each
    # change an entry by at most gamma times a unit diagonal, and the norm by dim times that.
    rounding = SAFETY * dim * (gamma(rows + 4) + gamma(dim + 4))
    shift = 2.0**-10
    scaled = np.empty_like(gram, order="C")
    while shift > rounding:
        np.multiply(gram.T if gram.flags.f_contiguous else gram, scaling, out=scaled)
        scaled *= scaling[:, None]
        scaled.reshape(-1)[:: dim + 1] -= shift
        factor, failure = dpotrf(scaled.T, lower=True, overwrite_a=True, clean=False)
        # Some LAPACKs let NaN pass; it would reach the diagonal.
        if not failure and math.isfinite(factor.trace()):
            return math.sqrt((shift - rounding) / SAFETY)
        shift /= 32
    return 0.0
