"""Particular problems: kinks of medium size, overflow, and verdicts that are hard to reach."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import polygauge as pg
from polygauge.certify import Witness, check
from tests.oracle import exact, null_space


def verdicts(certificate):
    return certificate.optimal, certificate.pattern_holds, certificate.unique


@pytest.fixture(scope="module", params=["sorted", "lasso"])
def medium(request):
    """A real-valued problem, and its exact slope at 0."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 200))
    y = X[:, :5] @ [3, -3, 2, 2, 1] + rng.normal(size=50)
    gauge = pg.SortedL1(pg.weights.bh(200, 0.1)) if request.param == "sorted" else pg.L1([1] * 200)
    return X, y, gauge, exact(y) @ exact(X)


def solved(X, y, gauge):
    problem = pg.Problem(pg.LeastSquares(X, y), gauge)
    solution = pg.solve(problem)
    assert verdicts(solution.certificate) == ("proved",) * 3
    return problem, solution


def around(kink):
    return math.nextafter(float(kink), 0), kink, math.nextafter(float(kink), math.inf)


def test_at_alpha_max(medium):
    X, y, gauge, slope = medium
    alpha_max = max(np.sort(abs(slope))[::-1].cumsum() / exact(gauge.weights).cumsum())
    for alpha in around(alpha_max):
        problem, solution = solved(X, y, alpha * gauge)
        is_zero = alpha >= alpha_max
        assert solution.x.any() != is_zero
        expected = "proved" if is_zero else "refuted"
        assert verdicts(pg.verify(problem, np.zeros(200))) == ("proved", expected, "proved")
        alone = check(problem, Witness(np.zeros(201)), allowance=0)
        assert alone.optimal
        assert alone.pattern_holds in (expected, "undecided")


def test_at_a_kink_where_a_cluster_vanishes_or_two_merge(medium):
    X, y, gauge, _ = medium
    alpha = 0.3 * gauge.polar(X.T @ y)
    # Follow the piece of the path at alpha upwards, exactly, to where its heights meet a wall.
    for _ in range(20):
        pattern = solved(X, y, alpha * gauge)[1].pattern
        U = pattern.model_matrix.astype(int)
        used, sizes = U.any(axis=1), abs(U).sum(axis=0)
        Z = exact(X[:, used]) @ U[used].astype(object)
        pull = np.add.reduceat(exact(gauge.weights[: sizes.sum()]), sizes.cumsum() - sizes)
        system = np.column_stack([Z.T @ Z, -exact(y) @ Z, pull])
        unit = math.lcm(*(entry.denominator for entry in system.flat))
        first, second = null_space(np.frompyfunc(int, 1, 1)(system * unit))
        start, rate = exact(first[:-2]) / first[-2], exact(second[:-2]) / second[-1]
        if isinstance(gauge, pg.SortedL1):
            start, rate = -np.diff(np.append(start, 0)), -np.diff(np.append(rate, 0))
        kink = min(-a / b for a, b in zip(start, rate, strict=True) if b < 0)
        below, at, above = (solved(X, y, a * gauge) for a in around(kink))
        if below[1].pattern == pattern:
            break
        alpha = float(kink) * (1 - 1e-9)  # a cluster split first
    assert below[1].pattern == pattern
    assert at[1].pattern.dim == above[1].pattern.dim == pattern.dim - 1
    for (problem, _), (_, other) in (below, above), (at, below), (above, below):
        assert verdicts(pg.verify(problem, other.x)) == ("proved", "refuted", "proved")
        assert not check(problem, Witness(np.append(other.x, 0)), allowance=0).pattern_holds


@pytest.mark.parametrize(("sign", "unique"), [(1, "refuted"), (-1, "proved")])
def test_uniqueness_along_a_line(sign, unique):
    # All slopes are tight at (1, 0, 0). The first column lies between the others if sign is 1.
    X = [[1, 1, 1], [0, 1, -sign * 2]]
    problem = pg.Problem(pg.LeastSquares(X, [2, 0]), pg.L1([1, 1, 1]))
    certificate = check(problem, Witness(np.array([1.0, 0, 0, 0])))
    assert verdicts(certificate) == ("proved", "proved", unique)


def test_a_pattern_is_refuted_among_several_minimisers():
    # The stationary points on the answer's space form a line, and pull too hard at the last zero.
    problem = pg.Problem(pg.LeastSquares([[1, 1, 2, 2]], [5]), pg.L1([1] * 4))
    assert verdicts(pg.verify(problem, [1, 9, 0, 0])) == ("refuted",) * 3


def test_a_wrong_answer_is_refuted_though_its_columns_are_far_from_centred():
    X = np.array([[0.0], [1], [2]]) + 1e15
    problem = pg.Problem(pg.LeastSquares(X, [0, 2, 4], intercept=True), pg.L1([2]))
    assert pg.verify(problem, [1]).optimal
    assert pg.verify(problem, [2]).optimal == "refuted"


def test_sparse_columns_far_from_centred():
    X = np.array([[-1, 0, 2], [2, 0, -1], [1, 0, 0], [1, 0, 0], [0, 0, 1], [2, 0, -1]])
    y, gauge = [1, 5, 5, -5, 3, 4], 2 * pg.SortedL1([0.3, 0.2, 0.1])
    near, far = (
        pg.solve(pg.Problem(pg.LeastSquares(A, y, intercept=True), gauge))
        for A in (X, sp.csc_array(X + np.array([1e6, 1e15, 0])))
    )
    assert far.certificate.pattern_holds
    assert far.pattern == near.pattern
    assert far.x == pytest.approx(near.x, rel=1e-6)


def test_a_minimiser_too_large_to_square():
    solution = solved([[1, 2.0**-600]], [2], pg.L1([1, 0]))[1]
    assert list(solution.x) == [0, 2.0**601]


def test_a_minimiser_too_large_for_a_float():
    problem = pg.Problem(pg.LeastSquares([[1, 5e-324]], [2]), pg.L1([1, 0]))
    with pytest.warns(pg.UnprovedWarning):
        certificate = pg.solve(problem).certificate
    assert not certificate.optimal
    assert certificate.lower <= 0 <= certificate.upper


@pytest.mark.parametrize("size", [1e150, 1e200, 1.7e308])
@pytest.mark.parametrize("X", [None, np.array([[1e50, 0], [-1e50, 1]])])
def test_a_witness_that_overflows_proves_nothing(size, X):
    problem = pg.Problem(1e55 * pg.LeastSquares(X, [1, 2]), Fraction(1, 3) * pg.SortedL1([2, 1]))
    certificate = check(problem, Witness(np.array([size, -size, 0])), allowance=0)
    assert verdicts(certificate) == ("undecided",) * 3
    assert (certificate.lower, certificate.upper, certificate.gap) == (0, math.inf, math.inf)


@pytest.mark.parametrize("point", [[math.nan, 0], [math.inf, 0], [1], [1, 1]])
def test_a_malformed_witness_is_an_error(point):
    problem = pg.Problem(pg.LeastSquares(None, [3]), pg.L1([1]))
    with pytest.raises(ValueError, match="the witness"):
        check(problem, Witness(np.array(point, float)))


def test_a_small_allowance_gives_undecided_and_says_why():
    problem = pg.Problem(pg.LeastSquares([[1, 1]], [3]), pg.L1([1, 1]))
    certificate = check(problem, Witness(np.array([2.0, 0, 0])), allowance=50)
    assert verdicts(certificate) == ("proved", "undecided", "undecided")
    assert "too costly" in certificate.explain()


@pytest.mark.parametrize("layout", [np.array, sp.csc_array])
def test_a_loss_that_underflows_is_not_taken_for_zero(layout):
    problem = pg.Problem(1e55 * pg.LeastSquares(layout([[1.0], [0]]), [1, 1e-170]), pg.L1([0]))
    certificate = check(problem, Witness(np.array([1.0, 0])), allowance=0)
    assert certificate.lower <= Fraction(1e55) * Fraction(1e-170) ** 2 / 2 <= certificate.upper
