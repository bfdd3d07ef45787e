"""A least-squares loss on a working set of columns, with its intercept eliminated."""

import numpy as np
import scipy.sparse as sp
from numba import njit

from polygauge.gauges.groups import Groups
from polygauge.inputs import Floats, Ints
from polygauge.problem import Loss
from polygauge.problem.design import Design, gram, merge_columns, scale_rows, take_columns
from polygauge.problem.loss import Squares
from polygauge.solvers.hessian import Hessian, multiply

_NO_MATRIX = np.zeros((0, 0))
_NO_SPARSE = np.zeros(0), np.zeros(0, np.uint32), np.zeros(0, np.int64), 0


class Model:
    """The quadratic ``0.5 * x @ H @ x - linear @ x`` that the loss is on some columns.

    Costs are rough times in nanoseconds. They steer the search, never the answer.
    """

    def __init__(self, loss: Loss, columns: Ints) -> None:
        self._loss, self.columns = loss, columns
        size = len(columns)
        self._pieces = [piece for piece in loss._pieces if not piece.is_separable]
        self._blocks = [take_columns(piece.X, columns) for piece in self._pieces]
        self._total = sum(p.row_weights.sum() for p in self._pieces if p.has_intercept)
        is_centred = self._total > 0 and self._centre_dense_blocks()
        self._roots = [np.sqrt(piece.row_weights) for piece in self._pieces]
        ridge, centre, squares = np.zeros((3, size))
        for piece in loss._pieces:
            if piece.is_separable:
                ridge += piece.row_weights[columns]
        for piece, block, roots in zip(self._pieces, self._blocks, self._roots, strict=True):
            if (roots != 1).any():
                scale_rows(block, roots)
            if piece.has_intercept and self._total and not is_centred:
                centre += block.T @ roots / np.sqrt(self._total)
            squares += _column_squares(block)
        self.norms = np.sqrt(squares + ridge)
        self.hessian, self.multiply_cost = self._assemble(ridge, centre)
        self.linear = self.slope(np.zeros(size))

    def _centre_dense_blocks(self) -> bool:
        """Centre the blocks that have an intercept, unless one of them is sparse."""
        shifted = [k for k, piece in enumerate(self._pieces) if piece.has_intercept]
        if not all(isinstance(self._blocks[k], np.ndarray) for k in shifted):
            return False
        weights = [self._pieces[k].row_weights for k in shifted]
        blocks = [self._blocks[k] for k in shifted]
        # Subtracting one row first makes a constant column exactly 0.
        origin = blocks[0][weights[0].argmax()].copy()
        for block in blocks:
            block -= origin
        means = sum(w @ block for w, block in zip(weights, blocks, strict=True)) / self._total
        for block in blocks:
            block -= means
        return True

    def _assemble(self, ridge: Floats, centre: Floats) -> tuple[Hessian, float]:
        size = len(ridge)
        dense = [block for block in self._blocks if isinstance(block, np.ndarray)]
        sparse = [block for block in self._blocks if not isinstance(block, np.ndarray)]
        by_factors = sum(0.3 * block.size for block in dense)
        by_factors += sum(1.5 * block.nnz + 0.3 * block.shape[0] + 15 * size for block in sparse)
        by_gram = 0.12 * size**2
        if by_gram < by_factors * (0.3 if sparse else 1):
            matrix = sum((gram(block) for block in self._blocks[1:]), gram(self._blocks[0]))
            matrix = matrix if matrix.flags.c_contiguous else matrix.T
            return Hessian(matrix, _NO_MATRIX, *_NO_SPARSE, ridge, centre), by_gram
        rows, parts = _NO_MATRIX, _NO_SPARSE
        if dense:
            rows = dense[0].T if len(dense) == 1 else np.hstack([block.T for block in dense])
        if sparse:
            stack = sparse[0] if len(sparse) == 1 else sp.vstack(sparse, format="csc")
            indices, indptr = stack.indices.astype(np.uint32), stack.indptr.astype(np.int64)
            parts = stack.data, indices, indptr, stack.shape[0]
        return Hessian(_NO_MATRIX, rows, *parts, ridge, centre), by_factors

    def quick_slope(self, x: Floats) -> Floats:
        """Return the negative gradient, from the Hessian."""
        product = np.empty(len(x))
        multiply(self.hessian, x, product)
        return self.linear - product

    def slope(self, x: Floats) -> Floats:
        """Return the negative gradient from the residual, which loses fewer digits."""
        slope = np.zeros(len(x))
        for piece in self._loss._pieces:
            if piece.is_separable:
                slope += piece.row_weights[self.columns] * (piece.y[self.columns] - x)
        for block, residual in zip(self._blocks, self._residuals(x), strict=True):
            slope += block.T @ residual
        return slope

    def full_slope(self, x: Floats, everywhere: Floats) -> Floats:
        """Return the negative gradient in all columns, at x, which is ``everywhere`` in full."""
        return total_slope(self._loss, self._residuals(x), everywhere)

    def _residuals(self, x: Floats) -> list[Floats]:
        """Return the residuals at the best intercept, times the roots of the row weights."""
        triples = zip(self._pieces, self._blocks, self._roots, strict=True)
        residuals = [roots * piece.y - block @ x for piece, block, roots in triples]
        return _less_intercept(self._pieces, self._roots, residuals)

    def pattern_cost(self, space: Groups) -> float:
        """Estimate the cost of ``on_space``."""
        if len(self.hessian.gram):
            return len(space.members) * len(self.columns) * 0.3 + space.dim**2
        sparse_cost = 3e5 + 8 * space.dim**2 + 60 * len(self.hessian.data)
        dense_cost = self.hessian.dense.shape[1] * (len(space.members) + space.dim**2 / 40)
        return dense_cost + sparse_cost * (self.hessian.sparse_rows > 0) + space.dim**2

    def on_space(self, space: Groups) -> Floats:
        """Return ``U.T @ H @ U``."""
        hessian = self.hessian
        if len(hessian.gram):
            matrix = _merge_gram(hessian.gram, *space)
        else:
            merged = [merge_columns(take_columns(b, space.members), space) for b in self._blocks]
            matrix = gram(merged[0]) if merged else np.zeros((space.dim, space.dim))
            for block in merged[1:]:
                matrix += gram(block)
            matrix = matrix if matrix.flags.c_contiguous else matrix.T
        matrix.reshape(-1)[:: space.dim + 1] += space.totals(hessian.ridge[space.members])
        if hessian.centre.any():
            centre = space.sums(hessian.centre)
            matrix -= np.outer(centre, centre)
        return matrix


def slope_at(loss: Loss, x: Floats) -> Floats:
    """Return the negative gradient of a loss, at the best intercept."""
    pieces = [piece for piece in loss._pieces if not piece.is_separable]
    roots = [np.sqrt(piece.row_weights) for piece in pieces]
    residuals = [root * piece.residual(x) for piece, root in zip(pieces, roots, strict=True)]
    return total_slope(loss, _less_intercept(pieces, roots, residuals), x)


def total_slope(loss: Loss, residuals: list[Floats], x: Floats) -> Floats:
    """Return the negative gradient, given the scaled residuals of the pieces with a matrix."""
    remaining = iter(residuals)
    parts = [
        piece.row_weights * (piece.y - x)
        if piece.is_separable
        else piece.X.T @ (np.sqrt(piece.row_weights) * next(remaining))
        for piece in loss._pieces
    ]
    return sum(parts[1:], parts[0])


def _less_intercept(
    pieces: list[Squares], roots: list[Floats], residuals: list[Floats]
) -> list[Floats]:
    pairs = [pair for p, *pair in zip(pieces, roots, residuals, strict=True) if p.has_intercept]
    total = sum(root @ root for root, _ in pairs)
    # The second pass removes the rounding of the first.
    for _ in range(2 if total else 0):
        mean = sum(root @ residual for root, residual in pairs) / total
        for root, residual in pairs:
            residual -= mean * root
    return residuals


def _column_squares(block: Design) -> Floats:
    if isinstance(block, np.ndarray):
        return np.einsum("ij,ij->j", block, block)
    owners = np.arange(block.shape[1]).repeat(np.diff(block.indptr))
    return np.bincount(owners, block.data**2, block.shape[1])


@njit(cache=True, nogil=True)
def _merge_gram(matrix: Floats, members: Ints, signs: Ints, starts: Ints) -> Floats:
    dim = len(starts) - 1
    merged, row = np.empty((dim, dim)), np.empty(len(matrix))
    for k in range(dim):
        row[:] = 0.0
        for a in range(starts[k], starts[k + 1]):
            source, sign = matrix[members[a]], float(signs[a])
            for j in range(len(row)):
                row[j] += sign * source[j]
        for other in range(dim):
            total = 0.0
            for b in range(starts[other], starts[other + 1]):
                total += signs[b] * row[members[b]]
            merged[k, other] = total
    return merged
