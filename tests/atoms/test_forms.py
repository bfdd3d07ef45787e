import itertools
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import polygauge as pg
from polygauge.atoms import atom, forms, sorted_l1
from polygauge.atoms.network import count_comparators, sorting_network

SOLVERS = [cp.CLARABEL, cp.ECOS, cp.SCS, cp.OSQP, cp.HIGHS]


@pytest.fixture(params=["assignment", "network"])
def each_form(request, monkeypatch):
    monkeypatch.setattr(forms, "prefers_network", lambda *_: request.param == "network")
    return request.param


def run_network(inputs):
    first, second, outputs = sorting_network(len(inputs))
    nodes = list(inputs)
    for a, b in zip(first, second, strict=True):
        nodes += [np.maximum(nodes[a], nodes[b]), np.minimum(nodes[a], nodes[b])]
    assert len(first) == count_comparators(len(inputs))
    return np.array([nodes[k] for k in outputs])


def test_the_network_sorts():
    # A network that sorts all vectors of zeros and ones sorts everything.
    batches = [np.array([*itertools.product([0, 1], repeat=size)]).T for size in range(1, 14)]
    batches += [np.random.default_rng(0).normal(size=(size, 50)) for size in (31, 64, 129, 500)]
    for inputs in batches:
        assert np.array_equal(run_network(inputs), np.sort(inputs, axis=0)[::-1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("w", [[6, 5, 4, 3, 2, 1], [3, 3, 1, 1, 0, 0], [1, 0, 0, 0, 0, 0]])
def test_least_squares_agrees_with_dotsort(each_form, solver, w):
    if (each_form, solver, w[1]) == ("network", cp.HIGHS, 0):
        pytest.skip("HiGHS's QP method cycles here; so few distinct weights never get a network")
    rng = np.random.default_rng(1)
    b, w = cp.Variable(6), np.array(w, float)
    loss = cp.sum_squares(rng.normal(size=(9, 6)) @ b - 3 * rng.normal(size=9))
    expected = cp.Problem(cp.Minimize(loss + cp.dotsort(cp.abs(b), w) / 2)).solve(cp.CLARABEL)
    for penalty in atom(pg.SortedL1(w) / 2, b), sorted_l1(b, cp.Parameter(6, value=w / 2)):
        prob = cp.Problem(cp.Minimize(loss + penalty))
        assert prob.solve(solver) == pytest.approx(expected, rel=1e-4)
        assert prob.solution.opt_val == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("solver", [*SOLVERS, cp.SCIPY])
def test_linear_programmes(each_form, solver):
    x = cp.Variable(3)
    prob = cp.Problem(cp.Minimize(sorted_l1(x, [3, 2, 1])), [cp.sum(x) == 3])
    assert prob.is_qp()
    assert prob.solve(solver) == pytest.approx(6, abs=1e-3)
    assert x.value == pytest.approx([1, 1, 1], abs=1e-3)
    unconstrained = cp.Problem(cp.Minimize(sorted_l1(x - 2, [3, 2, 1])))
    assert unconstrained.solve(solver) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("solver", [cp.HIGHS, cp.SCIPY, cp.ECOS_BB])
def test_integer_variables(each_form, solver):
    x, g, target = cp.Variable(3, integer=True), pg.SortedL1([3, 2, 1]), np.array([0.4, 1.7, -0.6])
    points = [z for z in itertools.product(range(-4, 6), repeat=3) if sum(z) == 4]
    prob = cp.Problem(cp.Minimize(atom(g, x - target)), [cp.sum(x) == 4])
    assert prob.solve(solver) == pytest.approx(min(g(z - target) for z in points), abs=1e-4)


@pytest.mark.parametrize("w", [[0, 0, 0], [2, 2, 2], [5, 2, 0], cp.Parameter(3, value=[5, 2, 0])])
def test_each_column_gets_its_own_form(each_form, w):
    point = np.random.default_rng(2).normal(size=(3, 4))
    x, bound = cp.Variable((3, 4)), cp.Variable(4)
    constraints = [x == point, sorted_l1(x, w, axis=0) <= bound]
    cp.Problem(cp.Minimize(cp.sum(bound)), constraints).solve(cp.HIGHS)
    assert bound.value == pytest.approx(getattr(w, "value", w) @ np.sort(abs(point), axis=0)[::-1])


def test_a_single_parameter_weight():
    x = cp.Variable()
    prob = cp.Problem(cp.Minimize(sorted_l1(x, cp.Parameter(value=3))), [x <= -2])
    prob.solve(cp.HIGHS)
    assert prob.solution.opt_val == pytest.approx(6)


def count_rows(w, solver):
    data = cp.Problem(cp.Minimize(sorted_l1(cp.Variable(len(w)), w))).get_problem_data(solver)[0]
    matrices = [data.get(key) for key in "AFG"]
    return sum(matrix.shape[0] for matrix in matrices if getattr(matrix, "ndim", 0) == 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_large_forms_are_far_from_quadratic(solver):
    p = 1500
    assert count_rows(pg.weights.bh(p, 0.1), solver) < 100 * p


def test_few_distinct_weights_need_few_rows():
    p = 600
    assert count_rows(np.ones(p), cp.CLARABEL) == 2 * p
    assert count_rows(np.repeat([2, 1, 0], p // 3), cp.CLARABEL) == 5 * p


def test_parameter_weights_compile_in_little_memory():
    p = 2000
    x, w, y = cp.Variable(p), cp.Parameter(p), np.zeros(p)
    y[:3], w.value = (9, -5, 2), np.concatenate([[3, 2], np.ones(p - 2)])
    prob = cp.Problem(cp.Minimize(0.5 * cp.sum_squares(y - x) + sorted_l1(x, w)))
    tracemalloc.start()
    try:
        data = prob.get_problem_data(cp.CLARABEL, enforce_dpp=True)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert data["A"].shape[0] < 100 * p
    assert peak < 300e6
    prob.solve(method="polygauge")
    assert x.value.tolist() == [6, -3, 1] + [0] * (p - 3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ignore_dpp", [False, True])
def test_parameter_weights_may_gain_ties_and_zeros_between_solves(solver, ignore_dpp):
    x, w, y = cp.Variable(3), cp.Parameter(3), np.array([9, -5, 2])
    prob = cp.Problem(cp.Minimize(0.5 * cp.sum_squares(y - x) + sorted_l1(x, w)))
    for w.value in [3, 2, 1], [1, 1, 1], [2, 0, 0], [0, 0, 0], [3, 2, 1]:
        prob.solve(solver, ignore_dpp=ignore_dpp)
        assert x.value == pytest.approx(y - np.sign(y) * w.value, abs=1e-2)
