"""A least-squares loss in exact rationals, within a fixed allowance of work."""

from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat

from polygauge.gauges.groups import Groups
from polygauge.inputs import Ints, Numbers
from polygauge.problem.blocks import DenseBlock, take_columns
from polygauge.problem.loss import Loss, Squares
from polygauge.rationals import (
    ZERO,
    from_flint,
    matmul,
    rational,
    rationals,
    to_flint,
    zeros,
)

# Work is counted, not timed, so verdicts do not depend on the machine. A unit is about 1 µs.
ALLOWANCE = 2e7


class TooCostlyError(Exception):
    """Exact arithmetic would exceed its allowance."""


class Step(NamedTuple):
    """The answer to ``H @ c == force``, where H is the Hessian on a space."""

    direction: Numbers  # a solution; if there is none, a c with H @ c == 0 and force @ c > 0
    is_solution: bool
    is_only: bool  # whether H is invertible
    line: Numbers | None = None  # if the solutions form a line, its direction


class RationalLoss:
    """Exact values, slopes and Newton steps. Points have the intercept last."""

    def __init__(self, loss: Loss, allowance: float = ALLOWANCE) -> None:
        self._left, self._size = allowance, loss.size
        self.spend(sum(len(piece.y) for piece in loss._pieces) * 3)
        self._pieces = [_RationalPiece(piece) for piece in loss._pieces]

    def spend(self, work: float) -> None:
        """Charge work that is about to be done."""
        self._left -= work
        if self._left < 0:
            raise TooCostlyError

    def _columns(self, piece: "_RationalPiece", columns: Ints) -> Numbers:
        self.spend((len(piece.y) + 10) * len(columns) * 2)
        return piece.columns(columns)

    def _residuals(self, point: Numbers) -> list[Numbers]:
        support = (point != 0).nonzero()[0]
        return [
            piece.y - point[:-1]
            if piece.is_separable
            else piece.y - matmul(self._columns(piece, support).T, point[support])
            for piece in self._pieces
        ]

    def value(self, point: Numbers) -> fmpq:
        """Return the loss."""
        pairs = zip(self._pieces, self._residuals(point), strict=True)
        return sum((matmul((piece.weights * r)[None], r)[0] for piece, r in pairs), ZERO) / 2

    def slope(self, point: Numbers, columns: Ints) -> Numbers:
        """Return the negative gradient at the given coordinates, and 0 elsewhere."""
        slope = zeros(self._size + 1)
        for piece, residual in zip(self._pieces, self._residuals(point), strict=True):
            if piece.is_separable:
                slope[columns] += np.append(piece.weights * residual, ZERO)[columns]
            else:
                slope[columns] += matmul(self._columns(piece, columns), piece.weights * residual)
        return slope

    def solve(self, space: Groups, force: Numbers) -> Step:
        """Solve ``H @ c == force``. Where there is a choice, the surplus entries of c are 0."""
        dim, diagonal = space.dim, zeros(space.dim)
        for piece in self._pieces:
            if piece.is_separable:
                diagonal += space.totals(np.append(piece.weights, ZERO)[space.members])
        coupled = [piece for piece in self._pieces if not piece.is_separable]
        if not coupled or dim == 0:
            return _solve_diagonal(diagonal, force)
        rows = sum(len(piece.y) for piece in coupled)
        rank = min(dim, rows + int((diagonal != 0).sum()))
        self.spend(dim**2 * (2 + 0.02 * rows) + 0.1 * dim * rank**2)
        system = zeros((dim, dim + 1))
        system[range(dim), range(dim)], system[:, dim] = diagonal, force
        for piece in coupled:
            merged = space.totals(self._columns(piece, space.members) * space.signs[:, None])
            system[:, :dim] += matmul(merged * piece.weights, merged.T)
        # Entries of very different sizes make long numbers, and the elimination slower.
        length = max(entry.height_bits() for entry in system.diagonal()) / 160
        self.spend(0.1 * dim * rank**2 * max(length**2 - 1, 0))
        return _solve_echelon(to_flint(system), force)


def _solve_diagonal(diagonal: Numbers, force: Numbers) -> Step:
    flat, direction = diagonal == 0, zeros(len(force))
    if (force[flat] != 0).any():
        direction[flat] = force[flat]
        return Step(direction, is_solution=False, is_only=False)
    direction[~flat] = force[~flat] / diagonal[~flat]
    line = zeros(len(force)) + flat.astype(int) if flat.sum() == 1 else None
    return Step(direction, is_solution=True, is_only=not flat.any(), line=line)


def _solve_echelon(system: fmpq_mat, force: Numbers) -> Step:
    reduced, rank = system.rref()
    rows, dim = from_flint(reduced)[:rank], len(force)
    pivots, direction = (rows != 0).argmax(axis=1), zeros(dim)
    if dim not in pivots:
        direction[pivots] = rows[:, dim]
        line = None
        if rank == dim - 1:
            line = zeros(dim) + 1
            line[pivots] = -rows[:, np.setdiff1d(np.arange(dim), pivots)[0]]
        return Step(direction, is_solution=True, is_only=rank == dim, line=line)
    # Project the force on a basis of the null space: one vector for each column with no pivot.
    rows, pivots = rows[:-1], pivots[:-1]
    free = np.setdiff1d(np.arange(dim), pivots)
    direction[free] = force[free] - matmul(rows[:, free].T, force[pivots])
    direction[pivots] = -matmul(rows[:, free], direction[free])
    return Step(direction, is_solution=False, is_only=False)


class _RationalPiece:
    """One piece of a loss, whose columns are converted when they are first needed."""

    def __init__(self, piece: Squares) -> None:
        self._X, self.is_separable = piece.X, piece.is_separable
        self.y = rationals(piece.y)
        self.weights = np.full(len(piece.y), rational(piece.scale), dtype=object)
        for factor in piece.row_factors:
            self.weights *= rationals(factor)
        self._known = {piece.X.shape[1]: zeros(len(piece.y)) + int(piece.has_intercept)}

    def columns(self, columns: Ints) -> Numbers:
        """Return the columns as the rows of a matrix."""
        missing = np.array([j for j in columns.tolist() if j not in self._known], np.int64)
        block = take_columns(self._X, missing)
        if isinstance(block, DenseBlock):
            converted = rationals(block.columns)
        else:
            converted = zeros((len(missing), block.rows))
            converted[block.owners, block.indices] = rationals(block.data)
        self._known.update(zip(missing.tolist(), converted, strict=True))
        matrix = np.empty((len(columns), len(self.y)), object)
        for row, j in enumerate(columns.tolist()):
            matrix[row] = self._known[j]
        return matrix
