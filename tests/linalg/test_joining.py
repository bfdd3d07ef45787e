"""Plain rows with a constant: their exact solutions, and the multipliers along a forest."""

import numpy as np
import pytest

from polygauge.linalg.forest import forest_loads
from polygauge.linalg.joining import join
from polygauge.linalg.rows import Rows
from tests.composite_oracle import integers
from tests.oracle import exact, is_feasible, null_space


def plain_rows(rng, size):
    """Return rows of (x, 1) that say x[i] = c or x[i] = ±x[j], times a factor."""
    A = np.zeros((rng.integers(1, size + 3), size + 1))
    for row in A:
        i, j = rng.permutation(size)[:2]
        row[i] = 1
        if rng.random() < 0.7:
            row[j] = rng.choice([-1, -1, 1])
        else:
            row[-1] = rng.choice([0, 1, -1, 0.5, 3])
        row *= rng.choice([1, -1, 4, 3, 0.25])
    return A


def test_join_gives_every_solution_of_the_rows_that_it_calls_plain():
    clashes = 0
    for seed in range(300):
        rng = np.random.default_rng(seed)
        A = plain_rows(rng, size := int(rng.integers(2, 7)))
        space, is_plain, _, anchor = join(Rows.from_dense(A), has_unit=True)
        basis = space.rows(size + 1).dense().T
        assert anchor[-1] == 1 and not basis[:, -1].any()
        assert not (A[is_plain] @ np.vstack([basis, anchor]).T).any()
        assert space.dim + 1 == len(null_space(integers(A[is_plain])[0]))
        # A row is left over only if no solution meets it.
        assert (A[~is_plain] @ anchor).all() and not (A[~is_plain] @ basis.T).any()
        clashes += not is_plain.all()
    assert 40 <= clashes <= 200


@pytest.mark.parametrize("row", [[3, 0, -1], [0.1, 0, -0.3], [1e60, 0, 1e-300], [0, 0, 1]])
def test_join_pins_only_to_a_float(row):
    joined = join(Rows.from_dense(np.array([row], float)), has_unit=True)
    assert not joined.is_plain[0] and joined.space.dim == 2


def test_join_does_not_pin_by_a_rounded_row():
    row = Rows.from_dense(np.ones((1, 2))) @ Rows.from_dense(np.array([[1.0, 1], [0, 1e-30]]))
    assert row.data.tolist() == [1, 1] and not join(row, has_unit=True).is_plain[0]


def test_multipliers_within_the_loads_cancel_all_but_the_roots():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        A = plain_rows(rng, size := int(rng.integers(2, 6)))
        rows, residual = Rows.from_dense(A), rng.integers(-4, 5, size + 1) * 3.0
        used = (rng.random(len(A)) < 0.8).nonzero()[0]
        loads, roots = forest_loads(rows.data, rows.indices, rows.indptr, used, abs(residual))
        assert not np.delete(loads, used).any()
        # There is one root for each component that no row fixes.
        unsigned = abs(A[used, :-1]) * (-1) ** (A[used, :-1] != 0).cumsum(axis=1)
        assert len(roots) == len(null_space(integers(unsigned)[0]))
        # The multipliers are u - loads, for some u and v >= 0 with u + v = 2 * loads.
        B, eye = np.delete(A.T[:-1], roots, axis=0), np.eye(len(A))
        target = np.append(np.delete(residual[:-1], roots) + B @ loads, 2 * loads)
        assert is_feasible(exact(np.block([[B, 0 * B], [eye, eye]])), exact(target))


def test_each_row_of_a_chain_carries_what_lies_beyond_it():
    rows = Rows.from_dense(np.array([[0.0, 4, -4, 0], [2, 0, 0, 7], [1, 1, 0, 0]]))
    residual = np.array([1.0, 2, 8, 1000])
    loads, roots = forest_loads(rows.data, rows.indices, rows.indptr, np.arange(3), residual)
    assert loads.tolist() == [2, 5.5, 10] and not len(roots)
