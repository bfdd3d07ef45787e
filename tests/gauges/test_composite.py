import pickle
import tracemalloc
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import polygauge as pg
from tests.gauges.zoo import DEPENDENT, SIZE, ZOO, minimiser, top_two

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
each_gauge = pytest.mark.parametrize(("g", "formula"), ZOO.values(), ids=ZOO)
small_vectors = st.lists(st.integers(-2, 2), min_size=SIZE, max_size=SIZE).map(np.array)
VECTORS = np.random.default_rng(0).standard_normal((3, SIZE)) * [[1], [4], [20]]


@each_gauge
@settings(max_examples=8)
@given(x=small_vectors, direction=small_vectors)
def test_value_subgradient_and_derivative(g, formula, x, direction):
    def value(z):
        return formula(cp.Constant(z)).value

    s, t = g.subgradient(x), 2.0**-16
    assert g(x) == pytest.approx(value(x), abs=1e-12)
    assert s @ x == pytest.approx(value(x), abs=1e-12)
    assert s @ direction <= value(direction) + 1e-12
    slope = (value(x + t * direction) - value(x)) / t
    assert g.directional_derivative(x, direction) == pytest.approx(slope, abs=1e-8)


@each_gauge
def test_prox_and_its_subgradient(g, formula):
    for v in VECTORS:
        z = cp.Variable(SIZE)
        expected, _ = minimiser(0.5 * cp.sum_squares(z - v) + 0.7 * formula(z), z)
        x = pg.prox(g, v, 0.7)
        np.testing.assert_allclose(x, expected, atol=2e-5)
        pattern = g.pattern(x)
        assert pattern.contains((v - x) / 0.7)
        assert not pattern.contains((v - x) / 0.7 + 100 * v)
        basis = pattern.model_matrix
        np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, x)[0], x, atol=1e-9)


@each_gauge
def test_polar(g, formula):
    inside = VECTORS[2] - pg.prox(g, VECTORS[2])
    for s in VECTORS[0], 3 * inside, inside + 0.3 * g.subgradient(VECTORS[1]):
        z = cp.Variable(SIZE)
        expected = cp.Problem(cp.Maximize(s @ z), [formula(z) <= 1]).solve(cp.CLARABEL)
        assert g.polar(s) == pytest.approx(expected, rel=1e-6)
    assert g.polar(np.zeros(SIZE)) == 0


@each_gauge
@pytest.mark.parametrize("share", [0, 0.3, 2])
def test_projection(g, formula, share):
    v, z = VECTORS[1], cp.Variable(SIZE)
    radius = share * g(v)
    x = pg.project(g, v, radius)
    expected, _ = minimiser(cp.sum_squares(z - v), z, [formula(z) <= radius])
    np.testing.assert_allclose(x, expected, atol=1e-4)
    assert g(x) <= (radius or 1e-12)


@each_gauge
@pytest.mark.parametrize(("rows", "sparse"), [(3, False), (20, False), (9, True)])
def test_regression_is_solved_and_proved(g, formula, rows, sparse):
    rng = np.random.default_rng(rows)
    X, y = rng.standard_normal((rows, SIZE)), 5 * rng.standard_normal(rows)
    z, shift = cp.Variable(SIZE), cp.Variable()
    _, optimum = minimiser(0.5 * cp.sum_squares(y - X @ z - shift) + formula(z), z)
    problem = pg.Problem(pg.LeastSquares(sp.csr_array(X) if sparse else X, y, intercept=True), g)
    if optimum < 1e-8:  # the null space fits the data, and every point near there is as good
        problem = pg.Problem(problem.loss + pg.LeastSquares(None, np.zeros(SIZE)), g)
        ridge = 0.5 * cp.sum_squares(z)
        _, optimum = minimiser(0.5 * cp.sum_squares(y - X @ z - shift) + ridge + formula(z), z)
    solution = pg.solve(problem)
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert solution.status == "optimal" and solution.certificate.pattern_holds
    assert pg.verify(problem, solution.x).pattern_holds
    assert pg.verify(problem, solution.x + VECTORS[0]).optimal == "refuted"


@each_gauge
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_units_do_not_matter(g, formula, unit):
    plain = pg.solve(pg.Problem(pg.LeastSquares(None, VECTORS[1]), g))
    scaled = pg.solve(pg.Problem(pg.LeastSquares(None, unit * VECTORS[1]), unit * g))
    assert scaled.pattern == plain.pattern and scaled.certificate.pattern_holds
    np.testing.assert_allclose(scaled.x / unit, plain.x, atol=1e-12)


@each_gauge
def test_pickle(g, formula):
    x = pg.prox(g, VECTORS[1])
    copy, pattern = pickle.loads(pickle.dumps((g, g.pattern(x))))
    assert copy(x) == g(x) and pattern == g.pattern(x) and hash(pattern) == hash(g.pattern(x))


@given(small_vectors, small_vectors)
def test_equality_and_nesting_follow_the_subdifferential(x, z):
    g = pg.SortedL1([3, 2, 2, 1, 1, 1, 1, 0, 0]) @ DEPENDENT + pg.FusedLasso(np.ones(5))

    def is_nested(a, b):
        # A central subgradient at b is one at a just when all of them are.
        return g.subgradient(b) @ a == pytest.approx(g(a), abs=1e-9)

    for a, b in (x, z), (x, 50 * x + z), (x, 2 * x):
        assert (g.pattern(a) <= g.pattern(b)) == is_nested(a, b)
        assert (g.pattern(a) == g.pattern(b)) == (is_nested(a, b) and is_nested(b, a))


@given(small_vectors, small_vectors)
@settings(max_examples=25)
def test_an_oracle_has_the_patterns_of_its_gauge(x, z):
    oracle, known = ZOO["oracle"][0], pg.SortedL1([1, 1, 0, 0, 0, 0])
    assert oracle.pattern(x).dim == known.pattern(x).dim
    assert (oracle.pattern(x) <= oracle.pattern(z)) == (known.pattern(x) <= known.pattern(z))
    assert (oracle.pattern(x) == oracle.pattern(z)) == (known.pattern(x) == known.pattern(z))


def test_an_oracle_is_listed_as_an_assumption_and_floats_prove_no_pattern():
    loss = pg.LeastSquares(None, [5, -3, 2.5])
    exact = pg.solve(pg.Problem(loss, pg.from_oracle(top_two, 3))).certificate
    assert exact.pattern_holds and "assuming that the oracle `top_two`" in exact.explain()
    floats = pg.from_oracle(lambda x: top_two(np.asarray(x, dtype=float)), 3)
    solution = pg.solve(pg.Problem(loss, floats))
    np.testing.assert_allclose(solution.x, [4, -2.25, 2.25])
    assert solution.status == "optimal" and solution.certificate.pattern_holds == "undecided"
    assert "Fractions" in solution.certificate.explain()


def test_sorted_differences_are_not_thresholded_afterwards():
    g = pg.SortedL1([2, 1]) @ pg.differences(3) + pg.L1([1, 1, 1])
    np.testing.assert_allclose(pg.prox(g, [-3, 2, 6]), [-2 / 3, 4 / 3, 10 / 3], rtol=1e-14)
    assert list(pg.prox(g, [-3, 0, 2])) == [0, 0, 0]


def test_a_strided_column_is_read_and_left_alone():
    image = np.array([[0.0, 9], [4, 9], [0, 9]])
    assert list(pg.prox(pg.FusedLasso([1, 1]), image[:, 0])) == [1, 2, 1]
    assert image[1, 0] == 4


def test_a_badly_conditioned_design():
    loss = pg.LeastSquares(np.diag([1, 1e-6]), [1, 3])
    solution = pg.solve(pg.Problem(loss, pg.FusedLasso([1e-7])))
    np.testing.assert_allclose(solution.x, [1 + 1e-7, 2.9e6], rtol=1e-12)


def test_a_projected_point_is_a_member():
    g = pg.SortedL1([3, 2, 1])
    x = pg.project(g, [1, 1, 1])
    assert g(x) <= 1 and x[0] == x[1] == x[2] == pytest.approx(1 / 6, rel=1e-15)


def test_a_projection_leaves_unpenalised_coordinates_alone():
    assert pg.project(pg.L1([2, 0, 1]), [-2, -0.38, 0.51], 2.255)[1] == -0.38


def test_fractions_in_a_map_stay_exact():
    thirds = pg.L1([3]) @ [[Fraction(1, 3), -1]]
    rounded = pg.L1([3]) @ [[1 / 3, -1]]
    loss = pg.LeastSquares(None, [3, 1])
    exact, inexact = (pg.verify(pg.Problem(loss, g), [3, 1], tol=0) for g in (thirds, rounded))
    assert exact.upper == 0 < inexact.lower


def test_zero_scales_drop_out():
    g = 0 * pg.MaxLinear(np.zeros((1, 2))) + 0 * pg.FusedLasso([1])
    solution = pg.solve(pg.Problem(pg.LeastSquares([[1, 0], [0, 2]], [3, 4]), g))
    assert list(solution.x) == [3, 2] and solution.pattern.parts == () and g.polar([1, 0]) == np.inf


def test_clusters_of_a_fused_pattern():
    table = pg.FusedLasso(np.ones(4), 1).pattern([2, 2, 0, -1, 2]).clusters.named("abcde")
    rows = [(row.kind, row.members) for row in table]
    assert rows == [("tied", ("a", "b")), ("single", ("d",)), ("single", ("e",)), ("zero", ("c",))]


def test_a_long_chain_is_proved_in_linear_memory():
    size = 300_000
    v = np.random.default_rng(0).standard_normal(size).cumsum()
    problem = pg.Problem(
        pg.LeastSquares(None, v), 5 * pg.L1(np.ones(size - 1)) @ pg.differences(size)
    )
    pg.solve(pg.Problem(pg.LeastSquares(None, v[:9]), pg.FusedLasso(np.ones(8))))
    tracemalloc.start()
    solution = pg.solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate.pattern_holds and peak < 100 * 8 * size


@pytest.mark.parametrize(
    ("name", "size", "rows"), [("trend", 2_000, None), ("trend", 500, 40), ("sorted", 500, None)]
)
def test_larger_problems_reach_the_sparse_factorisations(name, size, rows):
    rng = np.random.default_rng(1)
    X = None if rows is None else rng.standard_normal((rows, size))
    truth = rng.standard_normal(size).cumsum()
    y, z = truth if X is None else X @ truth, cp.Variable(size)
    if name == "trend":
        g, formula = (
            30 * pg.L1(np.ones(size - 2)) @ pg.differences(size, 2),
            30 * cp.norm1(cp.diff(z, 2)),
        )
    else:
        order, w = rng.permutation(size), np.where(np.arange(size - 1) < 60, 3.0, 1.0)
        D = pg.differences(size)[:, order]
        g, formula = pg.SortedL1(w) @ D, cp.norm1(D @ z) + 2 * cp.sum_largest(cp.abs(D @ z), 60)
    _, optimum = minimiser(0.5 * cp.sum_squares(y - (z if X is None else X @ z)) + formula, z)
    solution = pg.solve(pg.Problem(pg.LeastSquares(X, y), g))
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert solution.certificate.pattern_holds


def test_a_wide_fused_lasso_never_factors_all_its_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 6_000))
    y = X[:, 100:110].sum(axis=1) + rng.standard_normal(30)
    problem = pg.Problem(pg.LeastSquares(X, y), pg.FusedLasso(np.ones(5_999), 2))
    tracemalloc.start()
    solution = pg.solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate.pattern_holds and peak < 8 * 6_000**2 / 4


def test_an_early_stop_says_so_and_keeps_its_bounds():
    g = 3 * pg.SortedL1(pg.weights.bh(78, 0.1)) @ pg.differences(80, 2)
    problem = pg.Problem(
        pg.LeastSquares(None, np.random.default_rng(0).normal(size=80).cumsum()), g
    )
    with pytest.warns(pg.UnprovedWarning, match="max_iter"):
        early = pg.solve(problem, max_iter=3)
    assert early.status == "max_iter"
    assert 0 < early.certificate.lower <= pg.solve(problem).objective < early.objective


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pg.LInf(2) + pg.LInf(3), "take 2 and 3 coordinates"),
        (lambda: pg.LInf(2) @ np.eye(3), "D has 3 rows but the gauge takes 2"),
        (lambda: pg.LInf(1) @ [1, 2], r"D has shape \(2,\); pass a matrix"),
        (lambda: pg.LInf(1) @ [[np.nan]], "D contains NaN"),
        (lambda: pg.LInf(2).on([0, 3], 3), "indices holds 3, but size is 3"),
        (lambda: pg.LInf(2).on([0], 3), "indices picks 1 coordinates"),
        (lambda: pg.MaxLinear(np.zeros((0, 2))), r"V has shape \(0, 2\)"),
        (lambda: pg.MaxLinear([]), r"V has shape \(0,\)"),
        (lambda: pg.MaxLinear([[1, 0], [0, 1]]), "add a zero row"),
        (lambda: pg.MaxLinear([[1, 1e-30], [-1, 1e-30]]), "add a zero row"),
        (lambda: pg.OWA([2, 1]), "w sums to 3"),
        (lambda: pg.OWA([-1, 1]), "w must be non-increasing"),
        (lambda: pg.FusedLasso([1, -1]), r"edge_weights\[1\] = -1 is negative"),
        (lambda: pg.FusedLasso([1], sparsity=-1), "sparsity is negative"),
        (lambda: pg.TotalVariation([[0, 1, 2]], 3), r"edges has shape \(1, 3\)"),
        (lambda: pg.TotalVariation([[0, 1], [2]], 3), "edges has rows of different lengths"),
        (lambda: pg.TotalVariation([[0, -1]], 3), "edges holds -1"),
        (lambda: pg.TotalVariation([[0, 0.5]], 3), "edges must hold whole numbers"),
        (lambda: pg.TotalVariation([[1, 1]], 3), "joins coordinate 1 to itself"),
        (lambda: pg.TotalVariation([[0, 1]], 3, [1, 2]), "weights has 2 entries"),
        (lambda: pg.grid_edges((10**6, 10**6)), "pass a grid of"),
        (lambda: pg.from_oracle([1], 1), "f must be a function"),
        (lambda: pg.from_oracle(lambda x: x[:1], 2), "the oracle's answer has 1 entries"),
        (lambda: pg.from_oracle(lambda x: x * np.nan, 2), "the oracle's answer contains NaN"),
        (lambda: pg.from_oracle(lambda x: -np.sign(x), 2), "the oracle is inconsistent"),
        (lambda: pg.from_oracle(lambda x: np.ones(2), 2), "negative value"),
    ],
)
def test_errors(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
