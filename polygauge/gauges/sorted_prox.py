"""The prox of the sorted-L1 norm: sort, subtract the weights, pool (Bogdan et al. 2015)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from polygauge.inputs import Floats, Ints

# Moves per entry that an insertion sort may make before a full sort is the cheaper way.
_INSERTION_BUDGET = 12


def sorted_prox(v: Floats, weights: Floats, step: float) -> Floats:
    """Return the prox of ``step`` times the sorted-L1 norm."""
    # NumPy sorts values several times faster than it sorts indices, so each index travels in the
    # low bits of its value. Values that differ only in those bits are put right afterwards.
    index_mask = (1 << len(v).bit_length()) - 1
    keys = np.empty(len(v), np.int64)
    keys = keys[: _pack(v, step * weights[-1], index_mask, keys)]
    keys.sort()
    values, out = np.empty(len(keys)), np.zeros(len(v))
    _unpack(v, index_mask, keys, values)
    if not sort_if_nearly_sorted(values, keys):
        ranking = np.argsort(-abs(values))
        values, keys = values[ranking], keys[ranking]
    pool(values, keys, weights, step, out)
    return out


@njit(cache=True, nogil=True)
def _pack(v: Floats, floor: float, index_mask: int, keys: Ints) -> int:
    """Write a key for each magnitude above the floor; the others end as zeros in any order."""
    bits = v.view(np.int64)
    magnitude_mask = np.int64(0x7FFFFFFFFFFFFFFF) ^ index_mask
    count = 0
    for i in range(len(v)):
        keys[np.uint64(count)] = (~bits[i] & magnitude_mask) | i
        count += abs(v[i]) > floor
    return count


@njit(cache=True, nogil=True)
def _unpack(v: Floats, index_mask: int, keys: Ints, values: Floats) -> None:
    for k in range(len(keys)):
        keys[k] &= index_mask
        values[k] = v[np.uint64(keys[k])]


@njit(cache=True, nogil=True)
def sort_if_nearly_sorted(values: Floats, indices: Ints) -> bool:
    """Sort both by falling magnitude of the values; give up, with False, if that takes long."""
    budget = _INSERTION_BUDGET * len(values) + 256
    for k in range(1, len(values)):
        value = values[k]
        if abs(values[k - 1]) >= abs(value):
            continue
        index, slot = indices[k], k
        while slot > 0 and abs(values[slot - 1]) < abs(value):
            values[slot], indices[slot] = values[slot - 1], indices[slot - 1]
            slot -= 1
        values[slot], indices[slot] = value, index
        budget -= k - slot
        if budget < 0:
            return False
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def pool(
    values: Floats, indices: NDArray[np.int64], weights: Floats, step: float, out: Floats
) -> None:
    """Write the nonzeros of the prox to ``out[indices]``; ``values`` fall in magnitude."""
    # The nonzeros end where the running sum of magnitude - weight peaks.
    count = 0
    since_peak = 0.0
    for k in range(len(values)):
        since_peak += abs(values[k]) - step * weights[k]
        if since_peak > 0:
            count, since_peak = k + 1, 0.0
    sums, sizes = np.empty(count), np.empty(count)
    depth = k = 0
    while k < count:
        total, size = abs(values[k]) - step * weights[k], 1.0
        k += 1
        # Take in what must join: equal magnitudes, and entries that would rise above the mean.
        while k < count:
            gain = abs(values[k]) - step * weights[k]
            if gain * size < total and abs(values[k]) != abs(values[k - 1]):
                if depth == 0 or sums[depth - 1] * size > total * sizes[depth - 1]:
                    break
                depth -= 1
                total, size = total + sums[depth], size + sizes[depth]
            else:
                total, size = total + gain, size + 1
                k += 1
        while depth > 0 and sums[depth - 1] * size <= total * sizes[depth - 1]:
            depth -= 1
            total, size = total + sums[depth], size + sizes[depth]
        sums[depth], sizes[depth] = total, size
        depth += 1
    k = 0
    for block in range(depth):
        height = max(sums[block] / sizes[block], 0.0)
        for _ in range(int(sizes[block])):
            out[np.uint64(indices[k])] = np.copysign(height, values[k]) + 0.0
            k += 1
