"""Answers to small problems, against Clarabel and known values."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import polygauge as pg
from benchmarks import datasets
from tests.solvers.reference import clarabel, proved, regression, slope_problem

GAUGES = {
    "bh": lambda p: pg.SortedL1(pg.weights.bh(p, 0.2)),
    "gaussian": lambda p: pg.SortedL1(pg.weights.gaussian(p, 100, 0.2)),
    "trailing zeros": lambda p: pg.SortedL1(np.linspace(3, -2, p).clip(0)),
    "zeros": lambda p: pg.SortedL1(np.zeros(p)),
    "l1": lambda p: pg.L1((1 + np.arange(p)) % 4),
    "linf": lambda p: 3 * pg.LInf(p),
}
DESIGNS = {
    "tall": lambda X, y: (X, y),
    "wide": lambda X, y: (X[:5], y[:5]),
    "one row": lambda X, y: (X[:1], y[:1]),
    "one column": lambda X, y: (X[:, :1], y),
    "duplicate columns": lambda X, y: (np.c_[X[:, :6], X[:, :2], -X[:, 1]], y),
    "zero and constant columns": lambda X, y: (np.c_[X[:, :5], 0 * y, 0 * y + 0.1, 0 * y - 7], y),
    "zero X": lambda X, y: (0 * X, y),
    "constant y": lambda X, y: (X, 0 * y + 0.7),
    "zero y": lambda X, y: (X, 0 * y),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("gauge", GAUGES)
@pytest.mark.parametrize("design", DESIGNS)
def test_designs_and_weights(design, gauge, intercept):
    X, y = DESIGNS[design](*regression(20, 9))
    g = GAUGES[gauge](X.shape[1])
    value, _ = clarabel(lambda b, c: cp.sum_squares(y - X @ b - intercept * c) / 2, g)
    for form in X, sp.csr_array(X):
        solution = proved(pg.Problem(pg.LeastSquares(form, y, intercept=intercept), g))
        residual = y - X @ solution.x - solution.intercept
        assert residual @ residual / 2 + g(solution.x) == pytest.approx(value, abs=1e-7)
        assert solution.objective == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize("gauge", ["bh", "l1"])
@pytest.mark.parametrize("intercepts", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("densities", [(None, None), (None, 0.4), (0.4, 0.4)])
def test_sums_of_weighted_losses_share_the_intercept(densities, intercepts, gauge):
    (A, a), (B, d) = (regression(9, 14, density, seed) for seed, density in enumerate(densities))
    weights, prior, g = np.arange(9) % 4, np.linspace(-1, 1, 14), GAUGES[gauge](14) / 2
    loss = pg.LeastSquares(A, a, intercept=intercepts[0], sample_weight=weights) / 3
    loss += 2 * pg.LeastSquares(B, d, intercept=intercepts[1]) + 0.1 * pg.LeastSquares(None, prior)
    value, x = clarabel(
        lambda b, c: (
            weights @ cp.square(a - A @ b - intercepts[0] * c) / 6
            + cp.sum_squares(d - B @ b - intercepts[1] * c)
            + 0.05 * cp.sum_squares(b - prior)
        ),
        g,
    )
    solution = proved(pg.Problem(loss, g))
    assert solution.objective == pytest.approx(value) and solution.x == pytest.approx(x, abs=1e-4)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weights", [np.full(8, 3), np.arange(8)])
def test_the_identity_design(weights, intercept):
    y, g = regression(8, 8)[1], GAUGES["bh"](8)
    value, _ = clarabel(lambda b, c: weights @ cp.square(y - b - intercept * c) / 2, g)
    loss = pg.LeastSquares(None, y, intercept=intercept, sample_weight=weights)
    assert proved(pg.Problem(loss, g)).objective == pytest.approx(value)


def test_a_loss_times_zero_leaves_the_penalty():
    for X, intercept in itertools.product([None, np.eye(2)], [False, True]):
        loss = 0 * pg.LeastSquares(X, [1, 2], intercept=intercept)
        assert not proved(pg.Problem(loss, pg.LInf(2)), start=[3, 1]).x.any()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(40, 15, None), (100, 400, None), (100, 400, 0.1)])
def test_units_do_not_change_the_pattern(shape, intercept):
    X, y = regression(*shape)
    problem = slope_problem(X, y, 0.1, intercept=intercept)
    expected, weights = proved(problem), float(problem.penalty.scale) * problem.penalty.weights
    for a, c in itertools.product([1e-8, 1e-3, 1, 1e8], repeat=2):
        loss = pg.LeastSquares(a * X, c * y, intercept=intercept)
        solution = proved(pg.Problem(loss, pg.SortedL1(a * c * weights)))
        assert solution.pattern == expected.pattern
        np.testing.assert_allclose(solution.x * a / c, expected.x, rtol=1e-8)


@pytest.mark.parametrize(
    ("X", "y", "weights", "expected"),
    [
        (np.eye(3), [9, -5, 2], [3, 2, 1], [6, -3, 1]),
        ([[1, 0, 1], [0, 1, 1]], [4, 4], [3, 2, 2], [0, 0, 2.5]),
        ([[1, 0], [0, 0]], [3, 1], [2, 1], [1, 0]),
        (np.eye(3), [5, -4.5, 0.5], [3, 2, 1], [2.25, -2.25, 0]),
        (np.diag([1, 2]), [3, 4], [0, 0], [3, 2]),
        (np.eye(2), [3, 2], [2, 0], [1.5, 1.5]),
        (np.eye(2), [4, 2], [1, 0.5], [3, 1.5]),
    ],
)
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_faults_reported_in_other_libraries(X, y, weights, expected, unit):
    g = unit * pg.SortedL1(weights)
    solution = proved(pg.Problem(pg.LeastSquares(X, unit * np.array(y)), g))
    np.testing.assert_allclose(solution.x / unit, expected, rtol=1e-14)
    assert solution.pattern == g.pattern(expected)


def test_a_tiny_coefficient_is_not_cut_off():
    loss = pg.LeastSquares(np.eye(3), [3, 1 + 2**-30, 0.5])
    assert list(proved(pg.Problem(loss, pg.SortedL1([1, 1, 1]))).x) == [2, 2**-30, 0]


def test_the_gap_is_in_the_units_of_the_objective():
    loss, g = pg.LeastSquares(np.eye(2), [4, 2]), pg.SortedL1([2, 1])
    for divisor in 1, 2:
        certificate = pg.verify(pg.Problem(loss / divisor, g / divisor), [0, 0])
        assert certificate.optimal == "refuted" and 2.5 <= divisor * certificate.gap < 2.5001


def test_several_minimisers_are_reported():
    problem = pg.Problem(pg.LeastSquares([[1, 1], [0, 0]], [3, 0]), pg.SortedL1([1, 1]))
    assert proved(problem).certificate.unique == "refuted"
    assert pg.verify(problem, [2, 0]).optimal and pg.verify(problem, [1, 1]).optimal


@pytest.mark.outside
def test_published_fits(published, shared):
    cases = [case for case in published if case["kind"] == "fit"]
    assert len(cases) == 9
    for case in cases:
        given = case["inputs"]
        data = given.get("X"), given.get("y")
        if "dataset" in given:
            data = datasets.real(shared / "data", given["dataset"].removesuffix(".npz"), "std")
        x = proved(pg.Problem(pg.LeastSquares(*data), pg.SortedL1(given["w"]))).x
        assert x == pytest.approx(case["expected"]["b"], abs=case["tolerance"]), case["id"]


@pytest.mark.outside
def test_reference_patterns_of_real_problems(shared):
    with np.load(shared / "cases" / "reference_solutions.npz") as stored:
        references = dict(stored)
    assert len(references) == 46
    for key, expected in references.items():
        name, preparation, level = key.split("__")
        problem = slope_problem(*datasets.real(shared / "data", name, preparation), float(level))
        solution = proved(problem)
        assert solution.pattern == problem.penalty.pattern(expected), key
        assert abs(solution.x - expected).max() <= 1e-6 * abs(expected).max(), key
