"""Seeded random DCP models, against Clarabel and ECOS."""

import copy
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
import pytest

import polygauge as pg

LOSSES = [
    "0",
    "v @ x",
    "sum_squares(A @ x - y)",
    "sum_squares(A @ x + t - y) / 3",
    "sum_squares(x - v)",
    "quad_form(x, psd_wrap(A.T @ A)) - v @ x",
    "quad_form(A @ x, np.eye(n) + 1) + sum_squares(x) + v @ x",
    "sum_squares(A @ Z - y[:, None]) + sum_squares(Z[:, 0] - x)",
    "norm1(A @ x - y)",
    "sum(maximum(0.3 * (y - A @ x - t), 0.7 * (A @ x + t - y)))",
]
PENALTIES = [
    "0",
    "pg.sorted_l1(x, w)",
    "pg.sorted_l1(x - v, w)",
    "pg.owa(A @ x, np.arange(n - 1, -n, -2))",
    "norm_inf(x) + tv(x)",
    "sum_largest(abs(x), 2)",
    "max(A @ x - y)",
    "sum(pg.sorted_l1(Z - 1, w, axis=0))",
    "pg.sorted_l1(pos(x - v), w)",
    "sum(huber(x - v))",
]
CONSTRAINTS = [
    "sum(x) == unit",
    "A[:2] @ x == y[:2]",
    "Zero(x[0] - x[1] - t)",
    "x >= 0",
    "NonNeg(2 * (v - x))",
    "A @ x <= y",
    "abs(x - v) / 3 <= unit",
    "norm_inf(x) <= unit",
    "norm1(x - v) <= unit",
    "pg.sorted_l1(x, w) + t <= unit",
    "min(x) >= -unit",
    "maximum(x, -v) + abs(x) <= 3 * unit",
    "sum(Z, axis=1) == x",
    "norm(Z, 1, axis=0) <= unit",
]
CURVED_PENALTIES = [
    "norm(A @ x - y)",
    "log_sum_exp(x)",
    "sum(logistic(A @ x)) + sum_squares(x)",
    "-sum(log(x + 3)) + norm1(x)",
    "pnorm(x - v, 3)",
    "lambda_max(diag(x) + 1)",
    "-geo_mean(x + 2) + sum_squares(x)",
]
CURVED_CONSTRAINTS = [
    "2 * norm(x - v) <= 3",
    "sum_squares(x) <= 2",
    "quad_form(x, np.eye(p) + 1) <= 2",
    "SOC(t + 1, x)",
    "SOC(np.ones(2), Z - 1)",
    "ExpCone(x[:2], np.ones(2), 2 - x[:2])",
    "PowCone3D(x[0] + 2, x[1] + 2, x[2] + 3, 0.3)",
    "diag(x) + 1 >> 0",
]
ATTRIBUTES = [{}, {}, {}, {"nonneg": True}, {"nonpos": True}, {"bounds": [-1, 2]}]


def random_model(seed):
    """A third have small integer data, which makes ties; a sixth are badly scaled."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 7), rng.integers(3, 6)
    is_curved, is_whole, is_scaled = seed % 10 == 9, seed % 3 == 0, seed % 6 == 2

    def data(*shape):
        return rng.integers(-2, 3, shape).astype(float) if is_whole else rng.normal(size=shape)

    unit = 10.0 ** rng.integers(-3, 4) if is_scaled else 1.0
    A = data(n, p) * (10.0 ** rng.integers(-2, 3, p) if is_scaled else 1)
    attributes = copy.deepcopy(ATTRIBUTES[rng.integers(len(ATTRIBUTES))])
    texts = [rng.choice(LOSSES), rng.choice(PENALTIES)]
    limits = list(rng.choice(CONSTRAINTS, rng.integers(0 if texts != ["0", "0"] else 1, 4)))
    if is_curved and rng.integers(2):
        texts.append(rng.choice(CURVED_PENALTIES))
    elif is_curved:
        limits.append(rng.choice(CURVED_CONSTRAINTS))
    elif seed % 50 == 0:
        texts, attributes = ["norm1(A @ x - y - t)", "norm1(x)"], {"integer": True}
    scope = vars(cp) | {"np": np, "pg": pg, "n": n, "p": p, "A": A, "unit": unit}
    scope |= {"y": unit * data(n), "v": unit * data(p), "w": np.sort(abs(data(p)))[::-1]}
    scope |= {"x": cp.Variable(p, **attributes), "t": cp.Variable(), "Z": cp.Variable((p, 2))}
    cost = eval(" + ".join(texts), scope)
    objective = cp.Maximize(-cost) if rng.integers(4) == 0 else cp.Minimize(cost)
    return cp.Problem(objective, [eval(text, scope) for text in limits]), [
        *map(str, texts + limits)
    ]


def duals_of(prob):
    values = [v.value for c in prob.constraints for v in c.dual_variables]
    # cvxpy leaves stray axes of length 1 in some duals, which vary with its version.
    shapes = [np.squeeze(v).shape for v in values]
    return shapes, np.concatenate([[], *map(np.ravel, values)])


def reference(prob, solver, **options):
    """Return the status, the value and the duals, or None if the solver fails."""
    twin = cp.Problem(prob.objective, prob.constraints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            twin.solve(solver, **options)
        except cp.SolverError:
            return None
    has_duals = twin.status == cp.OPTIMAL and not prob.is_mixed_integer()
    return twin.status.removesuffix("_inaccurate"), twin.value, has_duals and duals_of(prob)


def is_dual_optimal(prob, value):
    """Whether the least value of the Lagrangian is the optimum; this needs no uniqueness."""
    sign = -1 if isinstance(prob.objective, cp.Maximize) else 1
    lagrangian = sign * prob.objective.expr
    for constraint in prob.constraints:
        duals = [variable.value for variable in constraint.dual_variables]
        if isinstance(constraint, cp.SOC | cp.ExpCone | cp.PowCone3D | cp.PSD | cp.NonNeg):
            pairs = zip(duals, constraint.args, strict=True)
            lagrangian -= sum(cp.sum(cp.multiply(dual, arg)) for dual, arg in pairs)
        else:
            is_free = isinstance(constraint, cp.Zero | cp.constraints.Equality)
            assert is_free or np.min(duals[0]) >= -1e-9
            dual = duals[0] if is_free else np.maximum(duals[0], 0)
            lagrangian += cp.sum(cp.multiply(dual, constraint.expr))
    # The box keeps rounding in the duals from making it unbounded.
    box = [cp.abs(v - v.value) <= 1 + abs(v.value) for v in prob.variables()]
    least = reference(cp.Problem(cp.Minimize(lagrangian), box), cp.CLARABEL)
    return least is not None and least[1] == pytest.approx(sign * value, rel=1e-4, abs=1e-5)


def compare(seed):
    """Return the route, our status, and how the answer was confirmed."""
    prob, texts = random_model(seed)
    value = prob.solve(method="polygauge")
    status, solution = prob.status, prob.solver_stats.extra_stats
    label, context = (solution.route, solution.status), (seed, texts)
    if status == cp.OPTIMAL:
        points = [(variable, variable.value) for variable in prob.variables()]
        extent = 1 + np.abs(solution.x).max(initial=0)
        assert all(np.max(c.violation()) <= 1e-6 * extent for c in prob.constraints), context
        assert prob.solution.opt_val == pytest.approx(value, rel=1e-6, abs=1e-7 * extent), context
    has_duals = status == cp.OPTIMAL and not prob.is_mixed_integer()
    own = duals_of(prob) if has_duals else None
    stored = [(v, v.value) for c in prob.constraints for v in c.dual_variables]
    for solver in [cp.HIGHS] if prob.is_mixed_integer() else [cp.CLARABEL, cp.ECOS]:
        theirs = reference(prob, solver)
        if theirs and theirs[0] == status and theirs[1] == pytest.approx(value, rel=1e-5, abs=1e-6):
            break
    else:
        assert solution.status in ("optimal", "infeasible", "unbounded"), context
        return *label, "proved against them"
    if own and theirs[2]:
        assert own[0] == theirs[2][0], context
        if own[1] != pytest.approx(theirs[2][1], rel=1e-3, abs=1e-4):
            for variable, entries in points + stored:
                variable.save_value(entries)
            assert is_dual_optimal(prob, value), context
            return *label, "other optimal duals"
    return *label, "agrees"


@pytest.mark.filterwarnings("ignore::UserWarning:cvxpy", "ignore:.*its pattern is not proved")
@pytest.mark.parametrize("first", range(0, 500, 100))
def test_status_value_and_duals_agree_with_conic_solvers(first):
    counts = Counter(compare(seed) for seed in range(first, first + 100))
    print(*sorted(counts.items()), sep="\n")
    labels = list(counts.elements())
    assert sum(route == "conic" for route, _, _ in labels) <= 5
    assert sum(how == "proved against them" for _, _, how in labels) <= 2
    assert {"optimal", "converged", "infeasible"} <= {status for _, status, _ in labels}
