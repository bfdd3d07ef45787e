"""Accept a design matrix, dense or sparse."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from polygauge.inputs import MAX_SIZE, Floats, as_floats, require_in_range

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
    try:
        require_in_range(design.data, name)
    except ValueError as error:
        # Point to the row and column, not to the place among the stored entries.
        entry = int(np.isfinite(design.data).argmin())
        where = f"[{design.indices[entry]}, {design.indptr.searchsorted(entry, 'right') - 1}]"
        raise ValueError(str(error).replace(f"[{entry}]", where)) from None
    return design
