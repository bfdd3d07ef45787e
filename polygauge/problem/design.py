"""Design matrices, dense or sparse, behind the few operations that solver and checker need."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from polygauge.inputs import MAX_SIZE, Floats, as_floats, require_in_range

# A float64 array in any layout, or a CSC array with sorted indices and no duplicates.
Design = Floats | sp.csc_array


def as_design(X: Any, name: str) -> Design:
    """Return X as a design: borrowed if it is float64 and dense or canonical CSC, else converted."""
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


def take_columns(design: Design, columns: Any) -> Design:
    """Return a copy of some columns, in the layout of the design."""
    if not isinstance(design, np.ndarray):
        return design[:, columns]
    return design.take(columns, 1) if design.flags.c_contiguous else design.T.take(columns, 0).T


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
