"""Factor ``H + diag(shift) + R.T @ diag(weights) @ R`` in the form that suits its sparsity."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrs
from scipy.sparse.linalg import splu

from polygauge.inputs import Floats
from polygauge.linalg.cholesky import MAX_DIM, cholesky
from polygauge.linalg.compressed import add_outers
from polygauge.linalg.hessian import Hessian
from polygauge.linalg.rows import Rows

Solve = Callable[[Floats], Floats]

# Up to this size a dense factor is quicker than SciPy's sparse bookkeeping.
_ALWAYS_DENSE = 320
# Rows with more entries than this would fill a sparse matrix, so they border it instead.
_LONG_ROW = 24


class NormalEquations:
    """Systems with one Hessian and changing rows. Some weights may be negative."""

    def __init__(self, hessian: Hessian) -> None:
        self._hessian, self._size = hessian, len(hessian.ridge)
        loss_rows = [Rows.from_dense(hessian.centre[None])]
        if hessian.sparse_rows:
            parts = hessian.data, hessian.indices.astype(np.int64), hessian.indptr
            by_row = sp.csc_array(parts, shape=(hessian.sparse_rows, self._size)).tocsr()
            indptr = by_row.indptr.astype(np.int64)
            loss_rows.append(Rows(by_row.data, by_row.indices, indptr, self._size))
        self._loss_rows = Rows.stack(loss_rows)
        self._loss_weights = np.append(-1.0, np.ones(hessian.sparse_rows))

    def factor(self, shift: Floats, rows: Rows, weights: Floats) -> Solve:
        """Return a solver for the system, damped as little as rounding allows."""
        used = weights.nonzero()[0]
        rows, weights = rows.take(used), weights[used]
        diagonal = shift + self._hessian.ridge
        diagonal += 1e-15 * (diagonal + rows.like(rows.data**2).transposed(abs(weights)))
        long_rows = sum(np.count_nonzero(r.counts > _LONG_ROW) for r in (rows, self._loss_rows))
        border = long_rows + self._hessian.dense.shape[1]
        is_dense = self._size <= _ALWAYS_DENSE or 3 * border > self._size
        if len(self._hessian.gram) or (is_dense and self._size <= MAX_DIM):
            return self._factor_dense(diagonal, rows, weights)
        return self._factor_sparse(diagonal, rows, weights)

    @cached_property
    def _dense_loss(self) -> Floats:
        hessian, size = self._hessian, self._size
        matrix = hessian.gram.copy() if len(hessian.gram) else np.zeros((size, size))
        if len(hessian.dense):
            matrix += hessian.dense @ hessian.dense.T
        _add_weighted_gram(self._loss_rows, self._loss_weights, matrix)
        return matrix

    def _factor_dense(self, diagonal: Floats, rows: Rows, weights: Floats) -> Solve:
        for damping in 0, *100.0 ** np.arange(-7, 1):
            matrix = self._dense_loss.copy()
            _add_weighted_gram(rows, weights, matrix)
            matrix.flat[:: self._size + 1] += diagonal + damping * abs(matrix.diagonal())
            if cholesky(matrix):
                break
        return lambda b: dpotrs(matrix.T, b, lower=True)[0]

    def _factor_sparse(self, diagonal: Floats, rows: Rows, weights: Floats) -> Solve:
        rows = Rows.stack([rows, self._loss_rows])
        weights, size = np.append(weights, self._loss_weights), self._size
        is_long = rows.counts > _LONG_ROW
        short, long = (rows.take(mask.nonzero()[0]) for mask in (~is_long, is_long))
        weighted = short.like(short.data * weights[~is_long][short.owners])
        matrix = short.sparse().T @ weighted.sparse() + sp.diags_array(diagonal)
        if len(long):
            border, corner = long.sparse(), sp.diags_array(-1 / weights[is_long])
            matrix = sp.block_array([[matrix, border.T], [border, corner]])
        options = {"SymmetricMode": True}
        threshold = 1e-3 if len(long) else 0.0
        factor = splu(sp.csc_array(matrix), "MMD_AT_PLUS_A", threshold, options=options)

        def solve(b: Floats) -> Floats:
            padding = np.zeros((len(long), *b.shape[1:]))
            return factor.solve(np.concatenate([b, padding]))[:size]

        columns = self._hessian.dense
        if not len(columns):
            return solve
        # Woodbury's identity adds the dense rows of a wide design.
        solved = solve(columns)
        inverse = np.linalg.inv(columns.T @ solved + np.eye(columns.shape[1]))

        def solve_all(b: Floats) -> Floats:
            plain = solve(b)
            return plain - solved @ (inverse @ (plain @ columns))

        return solve_all


def _add_weighted_gram(rows: Rows, weights: Floats, out: Floats) -> None:
    if float(np.square(rows.counts, dtype=float).sum()) > 0.03 * len(rows) * rows.width**2 > 1e4:
        dense = rows.dense()
        out += (dense.T * weights) @ dense
    else:
        add_outers(rows.data, rows.indices, rows.indptr, weights, out)
