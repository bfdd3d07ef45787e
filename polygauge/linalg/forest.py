"""Route a residual along a spanning forest of plain rows."""

import numpy as np
from numba import njit

from polygauge.inputs import Floats, Ints


@njit(cache=True, nogil=True)
def forest_loads(
    data: Floats, indices: Ints, indptr: Ints, plain: Ints, residual: Floats
) -> tuple[Floats, Ints]:
    """Bound multipliers of the plain rows that cancel a residual, all but its share at the roots.

    Each tree grows from a row that fixes one coordinate, or else from a root, and each of its rows
    carries what lies beyond it. The last coordinate is the constant. Returns a bound for each row,
    and the roots.
    """
    unit = len(residual) - 1
    loads, totals = np.zeros(len(indptr) - 1), residual.copy()
    entry_in, row_in = np.full(unit, -1, np.int64), np.full(unit, -1, np.int64)
    # For each coordinate, a linked list of the entries at the far ends of its rows.
    heads, links = np.full(unit, -1, np.int64), np.empty(2 * len(plain), np.int64)
    queue, count = np.empty(unit, np.int64), 0
    for k in range(len(plain) - 1, -1, -1):
        first, end = indptr[plain[k]], indptr[plain[k] + 1]
        if end - first == 2 and indices[first] != unit and indices[first + 1] != unit:
            for side in range(2):
                i = indices[first + side]
                links[2 * k + 1 - side], heads[i] = heads[i], 2 * k + 1 - side
        elif end > first:
            entry = first + (indices[first] == unit)
            if row_in[indices[entry]] < 0:
                entry_in[indices[entry]], row_in[indices[entry]] = entry, plain[k]
                queue[count], count = indices[entry], count + 1

    parents, is_seen, roots = np.full(unit, -1, np.int64), row_in >= 0, 0
    found, done = np.empty(unit, np.int64), 0
    for root in range(-1, unit):
        if root >= 0 and not is_seen[root]:
            is_seen[root], queue[count], found[roots] = True, root, root
            count, roots = count + 1, roots + 1
        while done < count:
            link = heads[queue[done]]
            while link >= 0:
                entry = indptr[plain[link // 2]] + link % 2
                j = indices[entry]
                if not is_seen[j]:
                    is_seen[j], parents[j], queue[count] = True, queue[done], j
                    entry_in[j], row_in[j], count = entry, plain[link // 2], count + 1
                link = links[link]
            done += 1
    for k in range(unit - 1, -1, -1):
        i = queue[k]
        if row_in[i] >= 0:
            loads[row_in[i]] = totals[i] / abs(data[entry_in[i]])
        if parents[i] >= 0:
            totals[parents[i]] += totals[i]
    return loads, found[:roots]
