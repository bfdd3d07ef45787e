"""The matrices of ``quad_form``, tested once for as long as their values stay the same."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from polygauge.atoms.affine import read_matrix
from polygauge.atoms.refusal import quoted, refusal
from polygauge.inputs import Floats, as_matrix
from polygauge.linalg.cholesky import MAX_DIM
from polygauge.problem.form import Form, as_form

# Up to this share of the largest eigenvalue, a negative one is left to cvxpy's own tolerance.
_NEGLIGIBLE = 1e-8


class Covariances:
    """Reads matrices, and reuses the tests of an earlier reading where the entries are equal."""

    def __init__(self, earlier: tuple[Form, ...] = ()) -> None:
        self._earlier = earlier
        self.forms: list[Form] = []

    def read(self, expr: cp.Expression) -> tuple[Fraction, Form | Floats]:
        """Return the matrix as a number times a semidefinite form, or times a diagonal."""
        factor, given = read_matrix(expr.args[1])
        matrix, scale = as_matrix(given, "the matrix of a quad_form"), factor.scale
        diagonal = matrix.diagonal()
        if diagonal.sum() < 0:
            matrix, diagonal, scale = -matrix, -diagonal, -scale
        if scale * diagonal.sum() and not (
            expr.is_atom_convex() if scale > 0 else expr.is_atom_concave()
        ):
            raise _indefinite(expr)
        entries = np.count_nonzero(matrix.data if sp.issparse(matrix) else matrix)
        if entries == np.count_nonzero(diagonal > 0):
            return scale, diagonal.copy()
        if len(diagonal) > MAX_DIM:
            raise refusal(expr, f"its matrix has more than {MAX_DIM:,} rows")
        dense = sp.csc_array(matrix).toarray() if sp.issparse(matrix) else matrix
        known = (f for f in (*self.forms, *self._earlier) if np.array_equal(f.given, dense))
        self.forms.append(next(known, None) or _tested(dense, expr))
        return scale, self.forms[-1]


def _tested(matrix: Floats, expr: cp.Expression) -> Form:
    try:
        return as_form(matrix, "P")
    except ValueError:
        values = np.linalg.eigvalsh(matrix + matrix.T)
    if values[0] < -_NEGLIGIBLE * values[-1]:
        raise _indefinite(expr)
    raise refusal(expr, "its matrix is symmetric and semidefinite only to a tolerance")


def _indefinite(expr: cp.Expression) -> Exception:
    return cp.DCPError(
        f"Problem does not follow DCP rules. The matrix of {quoted(expr)} is declared "
        "semidefinite, but has an eigenvalue of the wrong sign; clip those eigenvalues at 0"
    )
