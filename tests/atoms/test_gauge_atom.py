import ast
import copy
import pickle
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import polygauge as pg
from polygauge.atoms import atom, owl, sorted_l1

W = np.array([3.0, 2, 1])


def prox_problem(y=(9, -5, 2), w=W):
    x = cp.Variable(len(y))
    return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(np.array(y) - x) + sorted_l1(x, w))), x


def test_values():
    matrix = np.array([[1, -3], [2, 2]])
    assert sorted_l1(matrix, [2, 1], axis=-1).value.tolist() == [7, 6]
    assert owl(matrix, [2, 1], axis=0).value.tolist() == [5, 8]
    assert sorted_l1(sp.csr_array(matrix), [2, 1], axis=0).value.tolist() == [5, 8]
    assert atom(pg.L1([1, 10, 100, 1000]) / 2, matrix).value == 2321 / 2
    assert sorted_l1(-2, [3]).value == 6
    assert sorted_l1(cp.Variable(3), W).value is None
    assert np.isnan(sorted_l1([1, np.nan, 0], W).value)


@pytest.mark.filterwarnings("ignore:The problem (has|includes)")
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (-1, 1), (0, 1, 2)])
def test_axes_in_value_gradient_and_linear_form(axis, keepdims):
    rng = np.random.default_rng(0)
    point, x = rng.normal(size=(2, 3, 4)), cp.Variable((2, 3, 4))
    largest, total = (f(abs(point), axis=axis, keepdims=keepdims) for f in (np.max, np.sum))
    w = 1.0 + (np.arange(point.size // total.size) == 0)
    for weights in w, cp.Parameter(len(w), value=w):
        expr = sorted_l1(x, weights, axis=axis, keepdims=keepdims)
        x.value = point
        assert expr.shape == total.shape
        assert expr.value == pytest.approx(largest + total)

        step = 1e-7 * rng.normal(size=x.shape)
        predicted = expr.grad[x].T @ step.ravel(order="F")
        x.value = point + step
        assert np.ravel(expr.value - largest - total, "F") == pytest.approx(predicted, abs=1e-13)

        bound = cp.Variable(expr.shape)
        cp.Problem(cp.Minimize(cp.sum(bound)), [x == point, expr <= bound]).solve(cp.CLARABEL)
        assert bound.value == pytest.approx(largest + total, abs=1e-5)


def test_an_axis_of_a_vector_and_unordered_weights_along_an_axis():
    assert sorted_l1([1, 2, 3], W, axis=-1, keepdims=True).value.tolist() == [14]
    x, point = cp.Variable((2, 3)), np.arange(6.0).reshape(2, 3) - 2
    for axis, g, expected in [(1, pg.L1([1, 0, 5]), 18), (None, pg.L1(np.arange(6)), 24)]:
        prob = cp.Problem(cp.Minimize(cp.sum(atom(g, x, axis=axis))), [x == point])
        assert prob.solve(cp.HIGHS) == pytest.approx(expected)
        assert prob.solution.opt_val == pytest.approx(expected)


def test_the_gradient_of_a_matrix_is_column_major():
    x = cp.Variable((2, 3), value=10 * np.array([[1, -4, 2], [6, 3, 5]]))
    gradient = sorted_l1(x, np.arange(6, 0, -1)).grad[x]
    assert gradient.toarray().ravel().tolist() == [1, 6, -4, 3, 2, 5]
    assert sorted_l1(x, np.ones(6)).grad.keys() == {x}


def test_a_diagonal_variable_has_a_value():
    x = cp.Variable((2, 2), diag=True)
    prob = cp.Problem(cp.Minimize(sorted_l1(x, [4, 2, 1, 0])), [cp.trace(x) == 2])
    assert prob.solve(cp.CLARABEL) == pytest.approx(6)


@pytest.mark.parametrize("g", [pg.SortedL1(W), pg.L1([1, 0, 2]), pg.LInf(3)])
def test_sign_curvature_and_monotonicity(g):
    x = cp.Variable(3)
    assert (atom(g, x).sign, atom(g, x).curvature) == ("NONNEGATIVE", "CONVEX")
    assert atom(g, cp.square(x)).is_convex()
    assert atom(g, -cp.square(x)).is_convex()
    assert not atom(g, cp.square(x) - 1).is_dcp()
    assert not atom(g, cp.sqrt(x)).is_dcp()
    assert atom(g, cp.abs(x)).is_pwl()
    assert not atom(g, cp.square(x)).is_pwl()
    prob = cp.Problem(cp.Minimize(atom(g, -cp.square(x))), [x >= np.array([1, 2, 3])])
    assert prob.solve(cp.CLARABEL) == pytest.approx(g([1, 4, 9]))


def test_in_constraints():
    x = cp.Variable(3)
    ball = sorted_l1(x, W) <= 1
    cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [ball]).solve(cp.CLARABEL)
    assert x.value == pytest.approx(np.full(3, 1 / 6), abs=1e-6)
    assert ball.dual_value == pytest.approx(5 / 6, abs=1e-5)
    with pytest.raises(cp.DCPError, match=r"atom\(SortedL1\(\[3, 2, 1\]\)"):
        cp.Problem(cp.Minimize(0), [sorted_l1(x, W) >= 1]).solve()


def test_the_dual_of_a_budget_has_cvxpys_sign():
    x = cp.Variable(2)
    budget = cp.sum(x) == 1
    cp.Problem(cp.Minimize(cp.sum_squares(x) + sorted_l1(x, [2, 1])), [budget]).solve(cp.CLARABEL)
    assert budget.dual_value == pytest.approx(-2.5)


def test_atoms_on_one_variable_are_not_merged():
    x, point = cp.Variable(3), np.array([1, -2, 4])
    gauges = [pg.SortedL1(W), pg.L1(W), pg.SortedL1([1, 1, 0]), 2 * pg.SortedL1(W)]
    prob = cp.Problem(cp.Minimize(sum(atom(g, x) for g in gauges)), [x == point])
    prob.solve(cp.HIGHS)
    assert prob.solution.opt_val == pytest.approx(17 + 11 + 6 + 34)


@pytest.mark.parametrize("wrap", [np.asarray, cp.Constant])
def test_weights_are_copied(wrap):
    w = W.copy()
    prob, _ = prox_problem(w=wrap(w))
    w[:] = 0
    assert prob.solve(cp.CLARABEL) == pytest.approx(32)


def test_a_parameter_scale_is_dpp():
    x, scale = cp.Variable(3), cp.Parameter(nonneg=True)
    assert not (cp.Parameter() * sorted_l1(x, W)).is_dcp()
    for penalty in scale * sorted_l1(x, W), sorted_l1(scale * x, W), sorted_l1(x, scale * W):
        prob = cp.Problem(cp.Minimize(cp.sum_squares(np.array([9, -5, 2]) - x) / 2 + penalty))
        for scale.value, expected in [(1, [6, -3, 1]), (0.5, [7.5, -4, 1.5])]:
            prob.solve(cp.CLARABEL, enforce_dpp=True)
            assert x.value == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("options", [{"enforce_dpp": True}, {"ignore_dpp": True}])
@pytest.mark.parametrize("size", [3, 130])
def test_parameter_weights_are_read_and_checked_at_each_solve(size, options):
    w, y = cp.Parameter(size), np.linspace(-5, 9, size)
    prob, x = prox_problem(y, w)
    assert [parameter.id for parameter in prob.parameters()] == [w.id]
    for w.value in np.linspace(3, 1, size), np.linspace(2, 0, size):
        prob.solve(cp.CLARABEL, **options)
        assert x.value == pytest.approx(pg.prox(pg.SortedL1(w.value), y), abs=1e-2)
        assert prob.solution.opt_val == pytest.approx(prob.value)
    rising, negative = np.linspace(0, 2, size), np.linspace(1, -1, size)
    for w.value, cause in [(rising, "non-increasing"), (negative, "negative")]:
        with pytest.raises(ValueError, match=cause):
            prob.solve(cp.CLARABEL, **options)


def test_parameters_in_both_arguments_are_dpp():
    x, w = cp.Variable(3), cp.Parameter(3, value=W)
    prob = cp.Problem(cp.Minimize(sorted_l1(cp.multiply(w, x) - w, w)), [x >= 2])
    assert prob.solve(cp.HIGHS, enforce_dpp=True) == pytest.approx(14)
    w.value = [2, 1, 1]
    prob.solve(cp.HIGHS)
    assert prob.solution.opt_val == pytest.approx(6)


@pytest.mark.filterwarnings("ignore:You are solving a parameterized problem")
def test_parameters_outside_dpp_are_never_stale():
    x, w, scale = cp.Variable(3), cp.Parameter(3), cp.Parameter(nonneg=True, value=2)
    limit = cp.sum(x) >= sorted_l1(w, W) - sorted_l1([1, 0, 0], w)
    prob = cp.Problem(cp.Minimize(scale * sorted_l1(x, w)), [limit])
    assert not prob.is_dpp()
    for w.value, expected in [(W, 44), ([1, 1, 1], 10)]:
        prob.solve(cp.HIGHS)
        assert prob.solution.opt_val == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [np.array, lambda w: cp.Parameter(3, value=w), cp.abs])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
)
def test_copies(clone, wrap):
    weights = wrap(W)
    expr = clone(sorted_l1(np.ones((2, 3)), weights, axis=-1, keepdims=True))
    assert expr.value.tolist() == [[6], [6]]
    prob, _ = prox_problem(w=weights)
    assert clone(prob).solve(cp.CLARABEL) == pytest.approx(32)


def test_an_objective_pickles_after_a_plain_solve():
    # The solved Problem itself holds solver objects that do not pickle, whatever its atoms.
    prob, _ = prox_problem(w=cp.Parameter(3, value=W))
    prob.solve(cp.CLARABEL)
    twin = cp.Problem(pickle.loads(pickle.dumps(prob.objective)))
    twin.parameters()[0].value = W / 2
    twin.solve(cp.CLARABEL)
    assert twin.variables()[0].value == pytest.approx([7.5, -4, 1.5], abs=1e-5)


def test_a_pickle_solves_in_a_process_that_never_imported_the_package():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).solve('CLARABEL'))"
    sent = pickle.dumps(prox_problem()[0])
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(32)


def test_cvxpy_transforms():
    x, t, z = cp.Variable(3), cp.Variable(nonneg=True), cp.Variable(3, complex=True)
    norm, budget = sorted_l1(x, W), cp.sum(x) == 3
    scaled = cp.Problem(cp.Minimize(cp.perspective(norm + 1, t)), [budget, t == 2])
    assert scaled.solve(cp.CLARABEL) == pytest.approx(8, abs=1e-5)
    inner = cp.Problem(cp.Minimize(norm), [cp.sum(x) == t])
    partial = cp.transforms.partial_optimize.partial_optimize(inner, opt_vars=[x])
    assert cp.Problem(cp.Minimize(partial), [t == 3]).solve(cp.CLARABEL) == pytest.approx(6)
    ratio = cp.Problem(cp.Minimize(norm / t), [budget, t <= 2])
    assert ratio.solve(cp.HIGHS, qcp=True) == pytest.approx(3, abs=1e-3)
    moduli = cp.Problem(cp.Minimize(sorted_l1(cp.abs(z), W)), [cp.sum(z) == 3 + 4j])
    assert moduli.solve(cp.CLARABEL) == pytest.approx(10)
    with pytest.raises(cp.DGPError):
        cp.Problem(cp.Minimize(sorted_l1(cp.Variable(3, pos=True), W))).solve(gp=True)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: sorted_l1(x, [1, 2, 3]), ValueError, "non-increasing"),
        (lambda x: sorted_l1(x, -cp.Constant(W)), ValueError, "negative"),
        (lambda x: sorted_l1(x, [2, 1]), ValueError, r"2 weights.*\(3,\) has 3 entries"),
        (lambda x: sorted_l1(x, cp.Parameter(2)), ValueError, "2 weights"),
        (lambda x: sorted_l1(np.ones((2, 3)), W, axis=0), ValueError, "2 entries along axis"),
        (lambda x: sorted_l1(x, cp.Parameter((3, 3))), ValueError, "pass a vector"),
        (lambda x: sorted_l1(x, cp.Parameter(3, complex=True)), ValueError, "w is complex"),
        (lambda x: sorted_l1(W, x), ValueError, "depends on a Variable"),
        (lambda x: sorted_l1(1j * x, W), ValueError, r"cp\.abs"),
        (lambda x: sorted_l1(x, W, axis=1), ValueError, "out of bounds"),
        (lambda x: sorted_l1(x, W, axis=0.5), TypeError, "axis must be"),
        (lambda x: sorted_l1([x[0], 1, 2], W), TypeError, "hstack"),
        (lambda x: sorted_l1(x, pg.SortedL1(W)), TypeError, "w is a gauge"),
        (lambda x: atom(x, pg.SortedL1(W)), TypeError, "must be a gauge"),
    ],
)
def test_errors(build, error, message):
    with pytest.raises(error, match=message):
        build(cp.Variable(3))


def test_one_module_imports_from_inside_cvxpy():
    def modules(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module or ""

    paths = Path(pg.__file__).parent.rglob("*.py")
    inside = [p.name for p in paths if any(name.startswith("cvxpy.") for name in modules(p))]
    assert inside == ["internals.py"]
