from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import polygauge as pg
from polygauge.atoms import UnsupportedModelError, atom, read_problem, sorted_l1

N, P = 7, 4
exact = np.vectorize(Fraction, otypes=[object])


def names(n=N, p=P, seed=0):
    """Data and variables for the models below, whose text then names the tests."""
    rng = np.random.default_rng(seed)
    X, y, w = rng.normal(size=(n, p)), rng.normal(size=n) + 1, pg.weights.bh(p, 0.3) / 3
    b, B, c = cp.Variable(p, name="b"), cp.Variable((p, 1), name="B"), cp.Variable(name="c")
    return {
        **vars(cp),
        "np": np,
        "sp": sp,
        "pg": pg,
        "atom": atom,
        "sorted_l1": sorted_l1,
        "n": n,
        "p": p,
        "X": X,
        "y": y,
        "w": w,
        "d": rng.normal(size=n),
        "s": rng.uniform(size=n),
        "v": rng.normal(size=p),
        "b": b,
        "B": B,
        "c": c,
        "r": y - X @ b,
        "R": y[:, None] - X @ B,
        "J": sorted_l1(b, w),
        "a": cp.Parameter(nonneg=True, value=0.3),
        "Xp": cp.Parameter((n, p), value=X),
        "yp": cp.Parameter(n, value=y),
        "wp": cp.Parameter(p, value=w),
    }


def model(text, scope=None):
    built = eval(text, scope or names())
    if isinstance(built, cp.Problem):
        return built
    return cp.Problem(built if isinstance(built, cp.Maximize) else cp.Minimize(built))


def rational_value(expr):
    """Evaluate a cvxpy tree without rounding. A 2-norm appears only under a square."""
    kind = type(expr).__name__.removesuffix("Approx")
    if not expr.args:
        value = expr.value.toarray() if sp.issparse(expr.value) else expr.value
        return exact(np.asarray(value, float))
    if kind == "Power" and type(expr.args[0]).__name__.startswith("Pnorm"):
        return np.asarray((rational_value(expr.args[0].args[0]) ** 2).sum())
    first, *rest = values = [rational_value(arg) for arg in expr.args]
    rules = {
        "AddExpression": lambda: sum(values),
        "NegExpression": lambda: -first,
        "multiply": lambda: first * rest[0],
        "DivExpression": lambda: first / rest[0],
        "MulExpression": lambda: first @ rest[0],
        "Promote": lambda: np.broadcast_to(first.item(), expr.shape),
        "broadcast_to": lambda: np.broadcast_to(first, expr.shape),
        "transpose": lambda: first.T,
        "reshape": lambda: first.reshape(expr.shape, order="F"),
        "Sum": lambda: first.sum(),
        "Power": lambda: first**2,
        "quad_over_lin": lambda: (first**2).sum() / rest[0],
        "norm1": lambda: np.abs(first.ravel()).sum(),
        "norm_inf": lambda: np.abs(first.ravel()).max(),
        "GaugeAtom": lambda: (
            np.sort(abs(first.ravel()))[::-1] @ rest[0].ravel()
            if rest
            else rational_gauge(expr.gauge, first.ravel())
        ),
    }
    return np.asarray(rules[kind](), object).reshape(expr.shape)


def rational_gauge(gauge, x):
    magnitudes = abs(x) if isinstance(gauge, pg.L1) else np.sort(abs(x))[::-1]
    return gauge.scale * (exact(gauge.weights) @ magnitudes)


def rational_objective(problem, x, intercept):
    x, total = exact(x), problem._offset
    for piece in problem.loss._pieces:
        X = piece.X.toarray() if sp.issparse(piece.X) else piece.X
        residual = exact(piece.y) - exact(X) @ x - Fraction(intercept or 0) * piece.has_intercept
        squares = residual**2
        for factor in piece.row_factors:
            squares = squares * exact(factor)
        total += piece.scale * squares.sum() / 2
    return total + rational_gauge(problem.penalty, x)


def set_random_values(prob, seed=1):
    rng = np.random.default_rng(seed)
    for variable in prob.variables():
        variable.value = rng.normal(size=variable.shape)


SPELLINGS = [
    "0.5 * sum_squares(r) + 0.7 * J",
    "J + sum_squares(X @ b - y) / (2 * n)",
    "quad_over_lin(r, 3) + J / 3",
    "quad_over_lin(r, a) + a * J",
    "norm(r) ** 2 + J * a * a",
    "square(norm(r, 2)) + (1 - a) ** 2 * J",
    "square(3 * norm(r / 7)) + sorted_l1(-0.3 * b, w)",
    "power(pnorm(r, 2), 2) + sorted_l1(b / a, w)",
    "sum(square(r)) + sorted_l1(b, a * w)",
    "sum(r**2) + sorted_l1(b, wp / 3)",
    "sum(abs(r) ** 2) + sorted_l1(b, w[0] * Constant(w))",
    "mean(square(r)) + atom(pg.L1(w[::-1]) / 3, b)",
    "s @ square(r) + atom(pg.LInf(p), b)",
    "square(r) @ s + norm1(b)",
    "vdot(s, square(r)) + norm_inf(b)",
    "sum(multiply(s, square(r)) / 3 + 1) + norm(b, 1)",
    "sum_squares(multiply(d, r)) + norm(b, 'inf')",
    "s @ square(multiply(r, d)) + w @ abs(b)",
    "sum_squares(r) + norm1(multiply(v, b))",
    "sum_squares(r) + sum(abs(b))",
    "sum_squares(r) + max(abs(b))",
    "sum_squares(r / 2.0 ** np.arange(n)) + J",
    "sum_squares(y - b @ X.T) + J",
    "sum_squares(y - sp.csr_array(X) @ b) + J",
    "sum_squares(y - b @ sp.coo_matrix(X.T)) + J",
    "sum_squares(yp - Xp @ b) + sorted_l1(b, wp)",
    "sum_squares(a * yp - (a * Xp) @ b) + J",
    "sum_squares(yp[:5] - Xp[:5] @ b) + J",
    "sum_squares(y[::-2] - Constant(sp.csr_array(X))[::-2] @ b) + J",
    "sum_squares(yp[y > 0] - Xp[y > 0] @ b) + square(Xp[0] @ b) + J",
    "sum_squares(y + b @ (-Xp.T / 2)) + J",
    "sum_squares(y - X @ (4 * b)) + J",
    "sum_squares(v - b) + J",
    "sum_squares(v - 0.3 * b) + J",
    "sum_squares(v - multiply(w, b)) + J",
    "sum_squares(v - b - c) + J",
    "sum_squares(X @ b) + sum_squares(b - 1) + J",
    "sum_squares(r - c) + J",
    "sum_squares(r + c) + square(c) + J",
    "sum_squares((X @ b + c * np.ones(n) - y) * 0.1) + J",
    "sum_squares(r - np.ones((n, 1)) @ Variable(1)) + J",
    "sum_squares(r - c) + square(c - 3) + J",
    "sum_squares(r + c - c) + J",
    "sum_squares(r - c) + a * sum_squares(b) + J",
    "sum_squares(r) + 0 * sum_squares(b) + 0 * J",
    "sum_squares(r) + square(v @ b - 1) + sum_squares(y[:3] - X[:3] @ b - c) + J",
    "2 * (sum_squares(r) + 0.1 + J) - a - sum_squares(yp) / 3",
    "Maximize(1 - sum_squares(r) - J)",
    "Maximize(-(sum_squares(r - c) + J) / 3)",
    "sum_squares(R) + sorted_l1(B, w)",
    "norm(R - c, 'fro') ** 2 + norm(B, 1)",
    "s[None] @ square(R) + norm(B, 'inf')",
    "sum_squares(y[None] - B.T @ X.T) + sorted_l1(B, w, axis=0)",
    "sum_squares(y - X @ B[:, 0]) + sorted_l1(B.T, w)",
    "sum_squares(r - c)",
    "sum_squares(y - Variable() - c * d)",
    "sum_squares(y - c * d) + abs(c)",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_the_method_agrees_with_clarabel(text):
    prob = model(text)
    set_random_values(prob)
    reading = read_problem(prob)
    sign = -1 if isinstance(prob.objective, cp.Maximize) else 1
    value = reading.problem.objective(*reading.values())
    assert sign * value == pytest.approx(prob.objective.value, rel=1e-12)

    reference = prob.solve(cp.CLARABEL, ignore_dpp=True)
    assert prob.solve(method="polygauge", warm_start=False) == pytest.approx(reference, rel=1e-6)
    assert prob.status == cp.OPTIMAL
    assert prob.solution.opt_val == pytest.approx(prob.value, rel=1e-12)


FACTORS = st.sampled_from(["{}", "0.1 * ({})", "({}) / 3", "a * ({})", "({}) / a", "({}) * 7 * a"])
FITS = ["X @ b", "b @ X.T", "Xp @ b", "sp.csr_array(X) @ b", "(X @ B).flatten(order='F')"]
RESIDUALS = ["y - {}", "{} - yp", "{}", "y - {} - c", "{} + c - y", "-c + (yp - {})", "2 * y - {}"]
SQUARES = [
    "sum_squares({})",
    "quad_over_lin({}, 0.7)",
    "norm({}) ** 2",
    "sum(square({}))",
    "mean(({}) ** 2)",
    "s @ square({})",
    "sum(multiply(s, square({})))",
    "sum_squares(multiply(d, {}))",
    "square(multiply({}, d)) @ s",
]
PENALTIES = [
    "sorted_l1({}, w)",
    "sorted_l1({}, a * wp / 7)",
    "atom(pg.L1(abs_v) / 3, {})",
    "norm1({})",
    "norm_inf({})",
    "0",
]


@st.composite
def spellings(draw):
    def pick(templates, inner):
        return draw(FACTORS).format(draw(st.sampled_from(templates)).format(inner))

    fit = draw(st.sampled_from(FITS))
    variable = "B" if "B" in fit else "b"
    terms = [pick(SQUARES, pick(RESIDUALS, fit)) for _ in range(draw(st.integers(1, 2)))]
    terms.append(pick(PENALTIES, pick(["{}", "-{}"], variable)))
    terms += draw(
        st.lists(st.sampled_from([f"a * sum_squares({variable})", "0.1", "a / 3"]), max_size=2)
    )
    total = draw(FACTORS).format(" + ".join(draw(st.permutations(terms))))
    return f"Maximize(-({total}))" if draw(st.booleans()) else total


@settings(max_examples=300)
@given(spellings(), st.integers(1, 4), st.integers(1, 3), st.integers(0, 99))
def test_a_random_spelling_is_read_without_any_rounding(text, n, p, seed):
    scope = names(n, p, seed)
    prob = model(text, scope | {"abs_v": abs(scope["v"])})
    set_random_values(prob, seed)
    reading = read_problem(prob)
    sign = -1 if isinstance(prob.objective, cp.Maximize) else 1
    written = sign * rational_value(prob.objective.expr).item()
    assert rational_objective(reading.problem, *reading.values()) == written


REFUSED = {
    "Problem(Minimize(sum_squares(r) + J), [b >= 0])": "constraints",
    "sum_squares(y - X @ Variable(p, nonneg=True))": "attribute nonneg",
    "sum_squares(y - X @ Variable(p, integer=True))": "attribute integer",
    "sum_squares(y - X @ Variable(p, bounds=[0, 1]))": "attribute bounds",
    "sum_squares(r - Variable(nonpos=True)) + J": "attribute nonpos",
    "sum_squares(X - Variable((n, p)))": "only vectors",
    "sum_squares(y - X @ B) + sorted_l1(B, w)": r"shape \(7, 7\).*broadcast",
    "sum_squares(multiply(d, R))": r"shape \(7, 7\)",
    "sum(multiply(s, square(R)))": r"shape \(7, 7\)",
    "sum_squares(r) + J + norm1(b)": "second penalty",
    "sum_squares(r) + sum(b)": "linear term",
    "sum_squares(r) + c": "linear term",
    "sum_squares(r) + sum(huber(b))": "[Hh]uber",
    "norm(r) + J": "Pnorm",
    "norm(r, 1) ** 2 + J": "inside a square",
    "norm(r, 3) ** 2 + J": "inside a square",
    "norm(r, 2.0000001) ** 2 + J": "inside a square",
    "sum(power(r, 2.0000001)) + J": "Power",
    "sum_squares(pos(r)) + J": "inside a square",
    "quad_over_lin(r, c) + J": "divisor",
    "J": "no least-squares term",
    "sum_squares(r) + sorted_l1(b - 1, w)": "one whole variable",
    "sum_squares(r) + sorted_l1(X[:p] @ b, w)": "one whole variable",
    "sum_squares(r) + sorted_l1(c * np.ones(p), w)": "one whole variable",
    "sum_squares(r) + sorted_l1(b[1:], w[1:])": "whole variables",
    "sum_squares(y - X @ b[::-1]) + J": "whole variables",
    "sum_squares(r) + sorted_l1(multiply(v, b), w)": "factor for each coordinate",
    "sum_squares(R) + sum(sorted_l1(B, [1], axis=1))": "GaugeAtom",
    "sum_squares(r - Variable(n)) + J": "one scalar intercept",
    "sum_squares(r - c - Variable()) + J": "one scalar intercept",
    "sum_squares(r - c * d) + J": "all rows alike",
    "sum_squares(r - 3 * c) + J": "same factor",
    "sum_squares(r - c) + sum_squares(r + c) + J": "same factor",
    "sum_squares(y - 3 * (X @ b)) + J": "unrounded",
    "sum_squares(r + 0.1) + J": "unrounded",
    "sum_squares(r - X[::-1] @ b) + J": "keeps X",
    "sum_squares(y - multiply(d, X @ b)) + J": "keeps X",
    "sum_squares(y - v @ b) + J": "keeps X",
    "sum_squares(y - X @ (b - v)) + J": "bare variable",
    "sum_squares(np.diag(d) @ r) + J": "bare variable",
    "sum_squares(y - (Xp + 0.1) @ b) + J": "could round",
    "sum_squares(r / s) + J": "reciprocals",
    "sum_squares(r) + sqrt(a) * J": "could round",
    "sum_squares(r) + sorted_l1(b, a + wp)": "exactly",
    "sum_squares(r) + w @ abs(multiply(v, b))": "exactly",
    "sum_squares(multiply(s, multiply(d, r))) + J": "more than 3",
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.items())
def test_what_cannot_be_stated_exactly_is_refused(text, cause):
    with pytest.raises(UnsupportedModelError, match=f"cannot read `.+`: .*{cause}") as caught:
        read_problem(model(text))
    assert "prob.solve()" in str(caught.value)
    assert len(str(caught.value)) < 350


def test_constants_are_folded_where_that_is_exact():
    scope = names() | {"y": 3.0 * np.arange(N)}
    problem = read_problem(model("sum_squares(y - 3 * (X @ b) + 6)", scope)).problem
    (piece,) = problem.loss._pieces
    assert piece.y.tolist() == list(range(2, N + 2))
    assert piece.scale == 18


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("fit", ["K @ b", "b @ K.T", "(2 * K) @ b", "-K @ b"])
def test_the_design_is_borrowed(fit, sparse):
    scope = names()
    K = cp.Constant(sp.csc_array(scope["X"]) if sparse else scope["X"])
    X = read_problem(model(f"sum_squares(y - {fit})", scope | {"K": K})).problem.loss._pieces[0].X
    assert sp.issparse(X) == sparse
    assert np.shares_memory(X.data, K.value.data) if sparse else np.shares_memory(X, K.value)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("sum_squares(r) - J", cp.DCPError, "DCP rules"),
        ("sum_squares(r) + Parameter(value=1) * J", cp.DCPError, "DCP rules"),
        ("sum_squares(r - Parameter(name='k'))", cp.error.ParameterError, "k has no value"),
        ("sum_squares(r) + sorted_l1(b, wp[::-1])", ValueError, "non-increasing"),
        ("sum_squares(r) + sorted_l1(b, -a * wp)", ValueError, "negative"),
        ("sum_squares(y * np.nan - X @ b)", ValueError, "NaN"),
        ("sum_squares(y - (X * np.inf) @ b)", ValueError, "infinity"),
        ("sum_squares(y - (X * 1j) @ b)", ValueError, "complex"),
        ("sum_squares(multiply(1e-70 * d, r))", ValueError, "too small"),
        ("sum_squares(r) / Parameter(nonneg=True, value=0)", ZeroDivisionError, "divides by"),
        ("quad_over_lin(r, Parameter(value=-1))", ValueError, "must be positive"),
    ],
)
def test_an_invalid_model_gets_its_own_error(text, error, message):
    with pytest.raises(error, match=message) as caught:
        read_problem(model(text))
    assert not isinstance(caught.value, UnsupportedModelError)


def test_values_must_be_set():
    scope = names()
    reading = read_problem(model("sum_squares(r - c) + J", scope))
    with pytest.raises(ValueError, match="variable b has no value"):
        reading.values()
    scope["b"].value = np.ones(P)
    with pytest.raises(ValueError, match="variable c has no value"):
        reading.values()
    with pytest.raises(TypeError, match="cvxpy Problem"):
        read_problem(reading.problem)
