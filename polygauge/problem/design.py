"""Design matrices, dense or sparse, behind the few operations that solver and checker need."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numba import njit

from polygauge.gauges.groups import Groups
from polygauge.inputs import MAX_SIZE, Floats, Ints, as_floats, read_only, require_in_range

# A contiguous float64 array, or a CSC array with sorted indices and no duplicates.
Design: TypeAlias = Floats | sp.csc_array


def as_design(X: Any, name: str) -> Design:
    """Return X as a design, borrowed if it already has that form."""
    design = X if sp.issparse(X) else as_floats(X, name)
    if design.ndim != 2:
        raise ValueError(
            f"{name} has shape {design.shape}; pass a matrix with a row for each observation "
            f"(for one feature, {name}.reshape(-1, 1))"
        )
    if not 0 < min(design.shape) <= max(design.shape) <= MAX_SIZE:
        raise ValueError(
            f"{name} has shape {design.shape}; it needs between 1 and {MAX_SIZE:,} rows and columns"
        )
    if sp.issparse(design):
        return _as_sparse(design, name)
    require_in_range(design, name)
    # BLAS needs one contiguous layout or the other.
    return design if design.flags.forc and design.flags.aligned else design.copy()


def _as_sparse(X: Any, name: str) -> sp.csc_array:
    # A new object on the same buffers, since SciPy writes flags to the one that it inspects.
    csc = X.tocsc()
    design = sp.csc_array((csc.data, csc.indices, csc.indptr), shape=X.shape)
    try:
        design.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}; rebuild it") from None
    if not design.has_canonical_format:
        design = design.copy() if csc is X else design
        design.sum_duplicates()
    design.data = np.ascontiguousarray(as_floats(design.data, name))
    require_in_range(design.data, f"{name}.data")
    return design


def take_columns(design: Design, columns: Ints) -> Design:
    """Return a block: a copy of some columns, each of them contiguous."""
    if not isinstance(design, np.ndarray):
        return design[:, columns]
    if design.flags.f_contiguous:
        return design.T.take(columns, 0).T
    block = np.empty((len(columns), len(design)))
    _gather(read_only(design), columns, block)
    return block.T


@njit(cache=True, nogil=True)
def _gather(design: Floats, columns: Ints, out: Floats) -> None:
    # A few rows at a time, so that reads and writes both stay in the cache.
    for first in range(0, len(design), 16):
        tile = design[first : first + 16]
        for k in range(len(columns)):
            column, target = np.uint64(columns[k]), out[k, first : first + 16]
            for i in range(len(tile)):
                target[i] = tile[i, column]


def merge_columns(block: Design, groups: Groups) -> Design:
    """Return ``X @ U``, given the block of the groups' members. This uses up the block."""
    if isinstance(block, np.ndarray):
        _merge(block.T, groups.signs, groups.starts)
        return block[:, : groups.dim]
    data = block.data * groups.signs.repeat(np.diff(block.indptr))
    starts = block.indptr[groups.starts]
    merged = sp.csc_array((data, block.indices, starts), (block.shape[0], groups.dim))
    merged.sum_duplicates()
    return merged


@njit(cache=True, nogil=True)
def _merge(columns: Floats, signs: Ints, starts: Ints) -> None:
    total = np.empty(columns.shape[1])
    for group in range(len(starts) - 1):
        total[:] = 0.0
        for member in range(starts[group], starts[group + 1]):
            for i in range(len(total)):
                total[i] += signs[member] * columns[member, i]
        for i in range(len(total)):
            columns[group, i] = total[i]


def gram(block: Design) -> Floats:
    """Return ``block.T @ block`` as a dense array."""
    product = block.T @ block
    return product if isinstance(product, np.ndarray) else product.toarray()


def scale_rows(block: Design, factors: Floats) -> None:
    """Multiply each row of a block by its factor, in place."""
    if isinstance(block, np.ndarray):
        block *= factors[:, None]
    else:
        block.data *= factors[block.indices]
