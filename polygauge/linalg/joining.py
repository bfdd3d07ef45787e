"""Solve the equations x[i] = ±x[j] and x[i] = 0 exactly, by joining coordinates into groups."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from polygauge.inputs import Floats, Ints
from polygauge.linalg.groups import Groups
from polygauge.linalg.rows import Rows


class Joined(NamedTuple):
    """The solutions of the plain rows of ``A @ x = 0``: those with the two forms above."""

    space: Groups
    is_plain: NDArray[np.bool_]  # by row; an empty row is plain
    roots: Ints  # by coordinate: one member of the component that the rows connect it to


def join(rows: Rows) -> Joined:
    """Return a basis of the vectors that the plain rows map to 0."""
    members, signs, starts, is_plain, roots = _join(
        rows.data, rows.error, rows.indices, rows.indptr, rows.width
    )
    return Joined(Groups(members, signs, starts), is_plain, roots)


@njit(cache=True, nogil=True, inline="always")
def is_plain_row(data: Floats, error: Floats, first: int, end: int) -> bool:
    """Say whether a row is exactly a multiple of x[i], or of x[i] ± x[j], or empty."""
    if end - first > 2 or (end - first == 2 and abs(data[first]) != abs(data[first + 1])):
        return False
    return end == first or len(error) == 0 or error[first] == error[end - 1] == 0


@njit(cache=True, nogil=True)
def _find(parents: Ints, flips: Ints, i: int) -> tuple[int, int]:
    """Return the root of i and the sign with x[i] = sign * x[root], halving the path."""
    sign = 1
    while parents[i] != i:
        flips[i] *= flips[parents[i]]
        parents[i] = parents[parents[i]]
        sign *= flips[i]
        i = parents[i]
    return i, sign


@njit(cache=True, nogil=True)
def _join(
    data: Floats, error: Floats, indices: Ints, indptr: Ints, size: int
) -> tuple[Ints, Ints, Ints, NDArray[np.bool_], Ints]:
    parents, flips = np.arange(size), np.ones(size, np.int8)
    is_zero, is_plain = np.zeros(size, np.bool_), np.empty(len(indptr) - 1, np.bool_)
    for row in range(len(is_plain)):
        first, end = indptr[row], indptr[row + 1]
        is_plain[row] = is_plain_row(data, error, first, end)
        if not is_plain[row] or end == first:
            continue
        i, sign = _find(parents, flips, np.int64(indices[first]))
        if end - first == 1:
            is_zero[i] = True
            continue
        j, other = _find(parents, flips, np.int64(indices[first + 1]))
        sign *= other if data[first] != data[first + 1] else -other
        if i == j:
            is_zero[i] |= sign < 0
        else:
            i, j = min(i, j), max(i, j)
            parents[j], flips[j] = i, sign
            is_zero[i] |= is_zero[j]

    # A parent comes before its children, so one pass in order finds all roots.
    slots = np.zeros(size, np.int64)
    for i in range(size):
        flips[i] *= flips[parents[i]]
        parents[i] = parents[parents[i]]
        slots[parents[i]] += 1
    starts, dim = np.zeros(size + 1, np.int64), 0
    for i in range(size):
        if parents[i] == i and not is_zero[i]:
            starts[dim + 1], slots[i] = starts[dim] + slots[i], starts[dim]
            dim += 1
    members, signs = np.empty(starts[dim], np.int64), np.empty(starts[dim], np.int64)
    for i in range(size):
        if not is_zero[parents[i]]:
            slot = slots[parents[i]]
            members[slot], signs[slot], slots[parents[i]] = i, flips[i], slot + 1
    return members, signs, starts[: dim + 1], is_plain, parents
