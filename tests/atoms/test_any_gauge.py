import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import polygauge as pg
from polygauge.atoms import atom, forms, max_linear, owa

RNG = np.random.default_rng(0)
D, V = RNG.normal(size=(3, 4)), RNG.normal(size=(6, 4))
CENTRED, GINI = V - V.mean(axis=0), np.array([3.0, 1, -1, -3])


def of(gauge):
    return lambda x, **options: atom(gauge, x, **options)


def signed(w):
    return lambda x, **options: owa(x, w, **options)


def largest(rows):
    return lambda x, **options: max_linear(x, rows, **options)


# Each atom, and the same function of a vector in plain cvxpy.
ATOMS = {
    "sum": (
        of(pg.SortedL1([3, 2, 1]) @ D + pg.L1([1, 2]).on([3, 0], 4) / 3),
        lambda x: cp.dotsort(cp.abs(D @ x), [3, 2, 1]) + (cp.abs(x[3]) + 2 * cp.abs(x[0])) / 3,
    ),
    "fused": (of(pg.FusedLasso([1, 1, 1], 0.5)), lambda x: cp.tv(x) + cp.norm1(x) / 2),
    "graph": (of(pg.TotalVariation([[0, 2], [1, 3]], 4)), lambda x: cp.norm1(x[2:] - x[:2])),
    "OWA": (of(2 * pg.OWA(GINI)), lambda x: 2 * cp.dotsort(x, GINI)),
    "MaxLinear": (of(pg.MaxLinear(CENTRED) / 2), lambda x: cp.max(CENTRED @ x) / 2),
    "zero": (of(0 * pg.FusedLasso([1, 1, 1])), lambda x: 0 * cp.sum(x)),
    "owa": (signed([2, 0, -1, -4]), lambda x: cp.dotsort(x, [2, -1, -4])),
    "flat": (signed([-1] * 4), lambda x: -cp.sum(x)),
    "top": (signed([2, 0, 0, 0]), lambda x: 2 * cp.max(x)),
    "parameter": (signed(cp.Parameter(4, value=GINI - 1)), lambda x: cp.dotsort(x, GINI - 1)),
    "positive": (signed([2, 1, 1, 0]), lambda x: cp.dotsort(x, [2, 1, 1])),
    "max_linear": (largest(sp.csr_array(abs(V))), lambda x: cp.max(abs(V) @ x)),
    "falling": (largest(-abs(V)), lambda x: cp.max(-abs(V) @ x)),
    "mixed": (
        of(pg.L1([1, 2]) @ [[1, 2, 0, 0], [0, 0, -1, -1]]),
        lambda x: cp.abs(x[0] + 2 * x[1]) + 2 * cp.abs(x[2] + x[3]),
    ),
}


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("name", ATOMS)
def test_forms_values_and_gradients_agree_with_plain_cvxpy(name, network, monkeypatch):
    monkeypatch.setattr(forms, "prefers_network", lambda *_: network)
    ours, plain = ATOMS[name]
    U, Y = cp.Variable((2, 4)), 5 * V[:2]
    loss, penalty = cp.sum_squares(U - Y), ours(U, axis=-1, keepdims=True)
    expected = cp.Problem(cp.Minimize(loss + plain(U[0]) + plain(U[1]))).solve(cp.CLARABEL)
    prob = cp.Problem(cp.Minimize(loss + cp.sum(penalty)))
    assert penalty.shape == (2, 1)
    assert prob.solve(cp.CLARABEL) == pytest.approx(expected, abs=1e-5)
    assert prob.solution.opt_val == pytest.approx(expected, abs=1e-5)

    U.value = Y
    before, slopes = penalty.value.ravel(), penalty.grad[U]
    U.value = Y + 1e-6 * V[2:4]
    rates = (penalty.value.ravel() - before) / 1e-6
    assert slopes.T @ V[2:4].ravel(order="F") == pytest.approx(rates, abs=1e-5)


@pytest.mark.parametrize(("name", "sign"), [*itertools.product(ATOMS, ["nonneg", "nonpos", None])])
def test_declared_signs_and_monotonicity_are_true(name, sign):
    build = ATOMS[name][0]
    expr = build(cp.Variable(4, **({sign: True} if sign else {})))
    points = np.random.default_rng(1).normal(size=(2, 4, 40)) ** 3
    points = {"nonneg": abs(points), "nonpos": -abs(points), None: points}[sign]
    low, high = (build(x, axis=0).value for x in np.sort(points, axis=0))
    assert not expr.is_nonneg() or low.min() >= 0
    assert not expr.is_nonpos() or low.max() <= 0
    assert not expr.is_incr(0) or (high >= low).all()
    assert not expr.is_decr(0) or (high <= low).all()


def test_what_is_known_is_declared():
    x, positive = cp.Variable(4), cp.Variable(2, nonneg=True)
    assert owa(np.array([1, 3]), [-1, -2]).value == -5
    assert owa(positive, [-1, -2]).is_nonpos()
    assert owa(x[:2], [-1, -2]).sign == "UNKNOWN"
    assert owa(positive, [2, -1]).is_nonneg()
    assert owa(x, GINI).is_nonneg()
    assert max_linear(x, CENTRED).is_nonneg()
    assert owa(cp.square(x), [2, 1, 0, 0]).is_convex()
    assert owa(cp.exp(x), cp.Parameter(4, nonneg=True)).is_convex()
    assert max_linear(cp.sqrt(x), -abs(V)).is_convex()
    assert ATOMS["mixed"][0](cp.square(x)).is_convex()
    assert not owa(cp.square(x), GINI).is_convex()
    assert not atom(pg.FusedLasso([1, 1, 1]), cp.square(x)).is_convex()


@pytest.mark.parametrize("solver", [cp.CLARABEL, cp.ECOS, cp.HIGHS])
def test_a_portfolio_without_gini_risk(solver):
    x, R = cp.Variable(2), np.array([[2, 0], [0, 1], [4, -1]])
    prob = cp.Problem(cp.Minimize(owa(R @ x, [2, 0, -2])), [cp.sum(x) == 1])
    assert prob.solve(solver) == pytest.approx(0, abs=1e-6)
    assert x.value == pytest.approx([1 / 3, 2 / 3], abs=1e-6)


@pytest.mark.parametrize("network", [False, True])
def test_parameters_in_the_weights_and_the_argument(network, monkeypatch):
    monkeypatch.setattr(forms, "prefers_network", lambda *_: network)
    x, shift, w = cp.Variable(2), cp.Parameter(2, value=[1, 0]), cp.Parameter(2)
    prob = cp.Problem(cp.Minimize(cp.sum_squares(x) + owa(x - shift, w)))
    for w.value, point, value in ([2, 1], [-0.5, -1], -2.25), ([-2, -2], [1, 1], 0):
        assert prob.solve(cp.CLARABEL, enforce_dpp=True) == pytest.approx(value, abs=1e-6)
        assert x.value == pytest.approx(point, abs=1e-5)
    w.value = [1, 2]
    with pytest.raises(ValueError, match="non-increasing"):
        prob.solve(cp.CLARABEL)


def test_large_forms_stay_small():
    def matrix(expr):
        return cp.Problem(cp.Minimize(expr)).get_problem_data(cp.CLARABEL)[0]["A"]

    assert matrix(owa(cp.Variable(1000), np.arange(999, -1000, -2))).shape[0] < 80_000
    x = cp.Variable(20_000)
    assert matrix(max_linear(x, sp.eye_array(x.size))).shape[0] == x.size
    assert matrix(atom(pg.FusedLasso(np.ones(x.size - 1)), x)).nnz < 6 * x.size


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: owa(x, [1, 2, 3, 4]), ValueError, "non-increasing"),
        (lambda x: owa(x, cp.Variable(4)), ValueError, "depends on a Variable"),
        (lambda x: owa(x, pg.OWA(GINI)), TypeError, "is a gauge"),
        (lambda x: max_linear(x, D.T), ValueError, "takes 3 coordinates"),
        (lambda x: max_linear(x, np.zeros((0, 4))), ValueError, "V has shape"),
        (lambda x: max_linear(x, cp.Parameter((2, 4))), TypeError, r"cp.max\(V @ x\)"),
    ],
)
def test_bad_input(build, error, message):
    with pytest.raises(error, match=message):
        build(cp.Variable(4))
