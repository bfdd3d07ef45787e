"""Bounds on rounding errors, and the products that need better than the usual bound.

The model (Higham 2002, chapters 3 and 4): each operation is off by a factor within 1 ± U, and a
product or quotient that underflows by at most 2**-1074 more. docs/certificates.md has the argument.
"""

from typing import Any

import numpy as np
from numba import njit

from polygauge.gauges.face import UNIT_ROUNDOFF as U
from polygauge.inputs import Floats, Ints, Matrix, read_only
from polygauge.linalg.compensated import two_sum
from polygauge.problem.blocks import Block, DenseBlock

# A bound is itself computed in floats, from non-negative numbers, in chains of far fewer than
# 2**40 operations. This factor covers that rounding, and all products of two rounding errors.
SAFETY = 1.01
# Added to every norm and row weight. Any underflow is then far smaller than a rounding error that
# is already counted, as long as no row weight exceeds HEAVIEST.
FLOOR = 2.0**-300
HEAVIEST = 2.0**200


def gamma(operations: int) -> float:
    """Bound the relative error of a chain of operations, such as a sum in any order."""
    return SAFETY * U * operations


def gamma_compensated(terms: int) -> float:
    """Bound the error of the products below, relative to the sum of their terms' magnitudes.

    One rounding for each product, and Proposition 4.5 of Ogita, Rump and Oishi (2005) for the sum.
    """
    return gamma(2) + gamma(terms) ** 2


def norm_bound(squares: Any) -> Any:
    """Bound a norm, or an array of them, from above, given its computed square."""
    return SAFETY * np.sqrt(squares) + FLOOR


def accurate_product(block: Block, x: Floats) -> tuple[Floats, Floats]:
    """Return ``block @ x`` and ``abs(block) @ abs(x)``."""
    if isinstance(block, DenseBlock):
        return _add_rows(block.columns, x)
    return _scatter(block.data, block.indices, block.indptr, x, block.rows)


def accurate_transposed(block: Block, r: Floats) -> tuple[Floats, Floats]:
    """Return ``block.T @ r`` and ``abs(block).T @ abs(r)``."""
    if isinstance(block, DenseBlock):
        return _dot_rows(block.columns, r)
    terms = block.data * r[block.indices]
    return accurate_totals(terms, block.indptr), accurate_totals(abs(terms), block.indptr)


@njit(cache=True, nogil=True)
def accurate_totals(terms: Floats, starts: Ints) -> Floats:
    """Return the sum of each run ``terms[starts[k]:starts[k + 1]]``."""
    totals = np.empty(len(starts) - 1)
    for k in range(len(totals)):
        total = lost = 0.0
        for term in terms[starts[k] : starts[k + 1]]:
            total, error = two_sum(total, term)
            lost += error
        totals[k] = total + lost
    return totals


@njit(cache=True, nogil=True)
def _dot_rows(rows: Floats, r: Floats) -> tuple[Floats, Floats]:
    totals, magnitudes = np.empty(len(rows)), np.empty(len(rows))
    for k in range(len(rows)):
        total = lost = magnitude = 0.0
        for i in range(len(r)):
            term = rows[k, i] * r[i]
            total, error = two_sum(total, term)
            lost += error
            magnitude += abs(term)
        totals[k], magnitudes[k] = total + lost, magnitude
    return totals, magnitudes


@njit(cache=True, nogil=True)
def _add_rows(rows: Floats, x: Floats) -> tuple[Floats, Floats]:
    size = rows.shape[1]
    totals, lost, magnitudes = np.zeros(size), np.zeros(size), np.zeros(size)
    for k in range(len(x)):
        row, factor = rows[k], x[k]
        for i in range(size):
            term = row[i] * factor
            totals[i], error = two_sum(totals[i], term)
            lost[i] += error
            magnitudes[i] += abs(term)
    for i in range(size):
        totals[i] += lost[i]
    return totals, magnitudes


@njit(cache=True, nogil=True)
def _scatter(
    data: Floats, indices: Ints, indptr: Ints, x: Floats, size: int
) -> tuple[Floats, Floats]:
    totals, lost, magnitudes = np.zeros(size), np.zeros(size), np.zeros(size)
    for k in range(len(x)):
        for entry in range(indptr[k], indptr[k + 1]):
            i, term = indices[entry], data[entry] * x[k]
            totals[i], error = two_sum(totals[i], term)
            lost[i] += error
            magnitudes[i] += abs(term)
    for i in range(size):
        totals[i] += lost[i]
    return totals, magnitudes


def add_correlations(X: Matrix, r: Floats, weights: Floats, dots: Floats, squares: Floats) -> None:
    """Add ``X.T @ r`` to ``dots`` and ``weights @ X**2`` to ``squares``, in one plain pass."""
    if not isinstance(X, np.ndarray):
        _correlate_sparse(X.data, X.indices, X.indptr, r, weights, dots, squares)
    elif X.flags.c_contiguous:
        _correlate_rows(read_only(X), r, weights, dots, squares)
    else:
        _correlate_columns(read_only(X.T), r, weights, dots, squares)


# These two may reorder sums and fuse products, which ``gamma`` allows for. No other flag is safe.
@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _correlate_rows(X: Floats, r: Floats, weights: Floats, dots: Floats, squares: Floats) -> None:
    whole = len(X) - len(X) % 4
    for i in range(0, whole, 4):
        a, b, c, d = X[i], X[i + 1], X[i + 2], X[i + 3]
        ra, rb, rc, rd = r[i], r[i + 1], r[i + 2], r[i + 3]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(a)):
            aj, bj, cj, dj = a[j], b[j], c[j], d[j]
            dots[j] += aj * ra + bj * rb + cj * rc + dj * rd
            squares[j] += aj * aj * wa + bj * bj * wb + cj * cj * wc + dj * dj * wd
    for i in range(whole, len(X)):
        for j in range(X.shape[1]):
            dots[j] += X[i, j] * r[i]
            squares[j] += X[i, j] * X[i, j] * weights[i]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _correlate_columns(
    columns: Floats, r: Floats, weights: Floats, dots: Floats, squares: Floats
) -> None:
    for j in range(len(columns)):
        dot = square = 0.0
        for i in range(len(r)):
            dot += columns[j, i] * r[i]
            square += columns[j, i] * columns[j, i] * weights[i]
        dots[j] += dot
        squares[j] += square


@njit(cache=True, nogil=True)
def _correlate_sparse(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    r: Floats,
    weights: Floats,
    dots: Floats,
    squares: Floats,
) -> None:
    for j in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            value, row = data[entry], np.uint64(indices[entry])
            dots[j] += value * r[row]
            squares[j] += value * value * weights[row]
