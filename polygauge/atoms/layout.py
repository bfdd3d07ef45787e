"""Where the entries of cvxpy expressions lie. Positions count in column-major order."""

import math
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.lib.array_utils import normalize_axis_tuple

from polygauge.inputs import Ints

# The operations whose every entry is an entry of an argument, or 0.
SELECTIONS = frozenset({"broadcast", "reshape", "transpose", "index", "stack", "diagonal"})


def positions(shape: tuple[int, ...]) -> Ints:
    """Return the array whose entries are their own positions."""
    return np.arange(math.prod(shape)).reshape(shape, order="F")


def slices(shape: tuple[int, ...], axis: Any) -> Ints:
    """Return the positions that a reduction reads, with a column for each entry of its result."""
    axes = range(len(shape)) if axis is None else sorted(normalize_axis_tuple(axis, len(shape)))
    length = math.prod(shape[k] for k in axes)
    return np.moveaxis(positions(shape), axes, range(len(axes))).reshape(length, -1, order="F")


def selected(expr: cp.Expression) -> Ints:
    """Return where each entry of a selection lies in its arguments, put end to end; -1 for a 0."""
    labels, first = [], 1.0
    for arg in expr.args:
        labels.append(np.asarray(first + positions(arg.shape)))
        first += arg.size
    result = expr.numeric(labels)
    dense = result.toarray() if sp.issparse(result) else np.asarray(result)
    return dense.ravel(order="F").astype(np.int64) - 1
