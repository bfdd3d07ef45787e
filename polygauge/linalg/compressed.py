"""Kernels on compressed sparse lines: the columns of a CSC matrix, or the rows of a CSR one.

SciPy's checks cost more than the arithmetic on the small matrices that these serve.
"""

import numpy as np
from numba import njit

from polygauge.inputs import Floats, Ints


def line_entries(indptr: Ints, lines: Ints) -> tuple[Ints, Ints]:
    """Return where the entries of some lines are, and the ``indptr`` of those lines alone."""
    firsts, starts = indptr[lines], np.zeros(len(lines) + 1, np.int64)
    counts = indptr[lines + 1] - firsts
    counts.cumsum(out=starts[1:])
    return (firsts - starts[:-1]).repeat(counts) + np.arange(starts[-1]), starts


def owners(indptr: Ints) -> Ints:
    """Return the line of each entry."""
    return np.arange(len(indptr) - 1).repeat(indptr[1:] - indptr[:-1])


@njit(cache=True, nogil=True)
def add_combination(data: Floats, indices: Ints, indptr: Ints, x: Floats, out: Floats) -> None:
    """Add ``x[j]`` times line j to ``out``, for every j."""
    for j in range(len(x)):
        factor = x[j]
        if factor != 0:
            for entry in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
                out[indices[entry]] += data[entry] * factor


@njit(cache=True, nogil=True)
def add_dots(data: Floats, indices: Ints, indptr: Ints, r: Floats, out: Floats) -> None:
    """Add the inner product of line j and r to ``out[j]``, for every j."""
    for j in range(len(out)):
        total = 0.0
        for entry in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            total += data[entry] * r[indices[entry]]
        out[j] += total


@njit(cache=True, nogil=True)
def add_outers(data: Floats, indices: Ints, indptr: Ints, weights: Floats, out: Floats) -> None:
    """Add ``weights[j]`` times the outer product of line j with itself to ``out``."""
    for j in range(len(weights)):
        if weights[j] != 0:
            first, end = np.uint64(indptr[j]), np.uint64(indptr[j + 1])
            for entry in range(first, end):
                target, factor = out[indices[entry]], weights[j] * data[entry]
                for other in range(first, end):
                    target[indices[other]] += factor * data[other]
