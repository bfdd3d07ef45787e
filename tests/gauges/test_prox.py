"""The prox, against pooling in exact rationals, its optimality condition and SciPy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import isotonic_regression

import polygauge as pg
from tests.gauges.vertices import gauges_and_vectors, vertices


def exact_prox(v, weights):
    order, pools = np.argsort(-abs(v), kind="stable"), []
    for index, weight in zip(order, weights, strict=True):
        total, size = Fraction(abs(v[index])) - Fraction(weight), 1
        while pools and pools[-1][0] / pools[-1][1] <= total / size:
            last = pools.pop()
            total, size = total + last[0], size + last[1]
        pools.append((total, size))
    x = np.empty(len(v))
    x[order] = [float(max(total / size, 0)) for total, size in pools for _ in range(size)]
    return x * np.sign(v)


def assert_keeps_order(v, x):
    order = np.argsort(abs(v))
    before, after = np.diff(abs(v[order])), np.diff(abs(x[order]))
    assert (after >= 0).all() and (after[before == 0] == 0).all()
    assert (x * v >= 0).all() and not np.signbit(x[x == 0]).any()


@given(gauges_and_vectors())
def test_the_move_is_a_subgradient(case):
    g, v = case
    x, corners = pg.prox(g, v, step=0.5), vertices(g)
    # s is a subgradient at x iff no direction gains more from s than the gauge charges.
    s = 2 * (v - x)
    directions = np.indices((3,) * g.size).reshape(g.size, -1) - 1
    assert (s @ directions <= (corners @ directions).max(axis=0) + 1e-12).all()
    assert s @ x == pytest.approx((corners @ x).max())


def test_small_integers_give_the_rounded_exact_answer():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 40, 300):
        v, weights = rng.integers(-9, 10, size) * 1.0, np.sort(rng.integers(0, 7, size))[::-1] * 1.0
        assert np.array_equal(pg.prox(pg.SortedL1(weights), v), exact_prox(v, weights))


@pytest.mark.parametrize("size", [2, 7, 8, 9, 64, 1000])
def test_magnitudes_that_differ_only_in_the_low_bits(size):
    rng = np.random.default_rng(size)
    v = (1 + rng.permutation(size) * 2.0**-52) * rng.choice([-1, 1], size)
    # These weights fall by half as much as the magnitudes, so one misplaced entry shows.
    weights = 0.5 + np.arange(size)[::-1] * 2.0**-53
    assert np.array_equal(pg.prox(pg.SortedL1(weights), v), exact_prox(v, weights))


def test_rounding_never_parts_equal_magnitudes_or_swaps_unequal_ones():
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 60, 2000):
        v = (rng.uniform(1, 2) + rng.integers(0, 6, size) * 2.0**-52) * rng.choice([-1, 1], size)
        weights = rng.uniform(0, 1) + np.sort(rng.integers(0, 9, size))[::-1] * 2.0**-53
        assert_keeps_order(v, pg.prox(pg.SortedL1(weights), v))


@pytest.mark.parametrize("step", [0.01, 1.0, 30.0])
@pytest.mark.parametrize("digits", [1, 15])
@pytest.mark.parametrize("shape", ["bh", "steps", "largest"])
def test_long_vectors_match_isotonic_regression(shape, digits, step):
    size = 2**16 + 1
    v, bh = np.random.default_rng(0).standard_normal(size).round(digits), pg.weights.bh(size, 0.1)
    weights = {"bh": bh / 1.3, "steps": np.floor(bh - 1), "largest": pg.LInf(size).weights}[shape]
    order, expected = np.argsort(-abs(v)), np.empty(size)
    expected[order] = isotonic_regression(abs(v[order]) - step * weights, increasing=False).x
    x = pg.prox(pg.SortedL1(weights), v, step)
    np.testing.assert_allclose(x, np.sign(v) * expected.clip(0), atol=1e-11)
    assert_keeps_order(v, x)


@pytest.mark.parametrize(
    ("g", "v", "expected"),
    [
        (pg.SortedL1([1, 1, 1, 1]), [-0.5, 3, -2, 0.25], [0, 2, -1, 0]),
        (pg.SortedL1([3, 2, 1]), [2, -7, 4], [1, -4, 2]),
        (pg.SortedL1([1.5, 0.5, 0.25]), np.array([5, 3, 1]), [3.5, 2.5, 0.75]),
        (pg.SortedL1([1, 1, 1]), [3, 1 + 2**-30, 0.5], [2, 2**-30, 0]),
        (pg.SortedL1([1, 0, 0]), [3, 5e-324, -1e-320], [2, 5e-324, -1e-320]),
        (pg.SortedL1([2, 1]), [1e150, -1e150], [1e150, -1e150]),
        (pg.L1([1, 3]), [2, -1], [1, 0]),
    ],
)
def test_known_answers(g, v, expected):
    assert list(pg.prox(g, v)) == expected


@pytest.mark.parametrize("g", [pg.SortedL1([3, 2, 1]), pg.L1([1, 1, 1])], ids=repr)
@pytest.mark.parametrize("step", [0, 1])
def test_views_are_read_and_never_written(g, step):
    table = np.array([[9.0, 1], [-5, 1], [2, 1]])
    frozen = table[:, 0].copy()
    frozen.flags.writeable = False
    for v in table[:, 0], table[:, :1], frozen, frozen.astype(">f8"), frozen.copy():
        x = pg.prox(g, v, step)
        assert list(x) == list([9, -5, 2] - step * g.weights * [1, -1, 1])
        assert list(v.ravel()) == [9, -5, 2] and not np.shares_memory(x, v)


@pytest.mark.outside
def test_published_values(published):
    cases = [case for case in published if case["kind"] == "prox"]
    assert len(cases) == 6
    for case in cases:
        x = pg.prox(pg.SortedL1(case["inputs"]["w"]), case["inputs"]["v"])
        assert x == pytest.approx(case["expected"]["b"], abs=case["tolerance"]), case["id"]
