"""The standard weight sequences."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm

import polygauge as pg


def test_values_of_the_sortedl1_package():
    bh = [2.326348, 2.053749, 1.880794, 1.750686, 1.644854]
    gaussian = [2.326348, 2.243463, 2.214911, 2.207821, 2.207821]
    assert pg.weights.bh(5, 0.1) == pytest.approx(bh, abs=1e-6)
    assert pg.weights.gaussian(5, 30, 0.1) == pytest.approx(gaussian, abs=1e-6)


@pytest.mark.parametrize(("p", "q"), [(1, 0.5), (50, 1e-20), (100_000, 0.1), (9, 0.999)])
def test_bh_weights_fall_and_have_the_stated_tails(p, q):
    weights = pg.weights.bh(p, q)
    np.testing.assert_allclose(2 * norm.sf(weights), q * np.arange(1, p + 1) / p, rtol=1e-10)
    assert (np.diff(weights) < 0).all() and weights[-1] > 0


@pytest.mark.parametrize("n", [1, 2, 3, 50, 10**9])
def test_gaussian_weights_lie_between_bh_and_the_lasso(n):
    weights, bh = pg.weights.gaussian(40, n, 0.1), pg.weights.bh(40, 0.1)
    assert (np.diff(weights) <= 0).all() and (weights >= bh).all() and weights[0] == bh[0]
    assert (weights == weights[0]).all() == (n <= 50)


def test_oscar_weights_give_the_pairwise_penalty():
    x = np.array([3, -1, 0, 7, -3])
    pairs = sum(max(pair) for pair in itertools.combinations(abs(x), 2))
    assert pg.SortedL1(pg.weights.oscar(5, 2, 0.5))(x) == 2 * abs(x).sum() + 0.5 * pairs


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bh", (5, 0), "q is 0; pass a rate"),
        ("bh", (5, 1), "q is 1; pass a rate"),
        ("bh", (0, 0.1), "p is 0; pass an integer"),
        ("bh", (0.1, 5), "p must be an integer"),
        ("gaussian", (5, 0, 0.1), "n is 0; pass an integer"),
        ("oscar", (5, 1, -1), "pairwise is negative"),
    ],
)
def test_errors(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(pg.weights, name)(*arguments)


@pytest.mark.outside
def test_published_values(published):
    cases = [case for case in published if case["kind"] == "weights"]
    assert len(cases) == 4
    for case in cases:
        given = case["inputs"]
        arguments = [given[key] for key in ("p", "n", "q", "theta1", "theta2") if key in given]
        weights = getattr(pg.weights, given["type"])(*arguments)
        assert weights == pytest.approx(case["expected"]["w"], abs=case["tolerance"]), case["id"]
