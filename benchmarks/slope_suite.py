"""SLOPE least squares beside sortedl1, from arrays to answer, our certificate included."""

import warnings

import numpy as np
import scipy.sparse as sp
from sortedl1 import Slope

import polygauge as pg
from benchmarks import datasets
from benchmarks.harness import Table, capped, geometric_mean, milliseconds, ratio, require, timed

LEVELS = 0.5, 0.1, 0.02
TALL_SETS = "bodyfat", "winequality_red", "heart", "breast_cancer"
WIDE_SETS = "eyedata", "gasoline", "colon", "we8there"


def real_cases(folder, names):
    for name in names:
        for preparation in "std", "centred":
            yield f"{name} {preparation}", *datasets.real(folder, name, preparation)


def simulated_cases():
    for correlation in 0, 0.8:
        for n, p, signals in (200, 20_000, 20), (20_000, 1_000, 40), (1_000, 5_000, 50):
            yield f"{n}x{p} r={correlation}", *datasets.dense(n, p, correlation, signals, seed=7)
        design = datasets.sparse(200, 2_000_000, 0.001, correlation, 20, seed=7)
        yield f"sparse 200x2000000 r={correlation}", *design


def ours(X, y, w, alpha):
    return pg.solve(pg.Problem(pg.LeastSquares(X, y), alpha * pg.SortedL1(w)))


def peer(X, y, w, alpha, options):
    with warnings.catch_warnings(action="ignore"):
        model = Slope(lam=w, alpha=alpha / len(y), fit_intercept=False, **options).fit(X, y)
    return np.atleast_1d(model.coef_)


def warm_up():
    X, y = datasets.dense(20, 10, 0, 2)
    for design in X, sp.csc_array(X):
        peer(design, y, np.ones(10), 1.0, {})


def compare(title, cases):
    """Print one row a case; return (ratio, capped) at the tight and at the default tolerance."""
    columns = ["case, level", "clusters", "ours ms", "tol 1e-8 ms", "ratio", "default ms", "ratio"]
    table, ratios = Table(title, [*columns, "its patterns"], first_width=36), []
    for name, X, y in cases:
        # Both get the layout that sortedl1 works in, so that it is not charged for a copy.
        X = X if sp.issparse(X) else np.asfortranarray(X)
        w = pg.weights.bh(X.shape[1], 0.1)
        for level in LEVELS:
            data = X, y, w, level * pg.SortedL1(w).polar(X.T @ y)
            ours(*data)
            mine = timed(ours, *data)
            certificate = mine.result.certificate
            require(certificate.optimal and certificate.pattern_holds, f"{name} is not proved")
            runs = [capped(peer, *data, o, warm_up=warm_up) for o in ({"tol": 1e-8}, {})]
            marks = [judge(name, data, mine.result, run) for run in runs]
            cells = [cell for run in runs for cell in (milliseconds(run), ratio(run, mine))]
            dim = mine.result.pattern.dim
            table.row(f"{name}, {level}", dim, milliseconds(mine), *cells, " ".join(marks))
            ratios.append([(run.seconds / mine.seconds, run.capped) for run in runs])
    return ratios


def judge(name, data, solution, run):
    """Check the peer's answer against ours, and say whether it has the proved pattern."""
    if run.capped:
        return "-"
    X, y, w, alpha = data
    value = 0.5 * np.sum((y - X @ run.result) ** 2) + alpha * w @ np.sort(abs(run.result))[::-1]
    excess = value / solution.objective - 1
    require(-1e-10 < excess < 1e-2, f"{name}: the objectives differ by {excess:.1e}")
    return "right" if pg.SortedL1(w).pattern(run.result) == solution.pattern else "wrong"


def summarise(name, ratios):
    for setting, column in zip(("tol 1e-8", "its default"), zip(*ratios, strict=True), strict=True):
        whole = geometric_mean(value for value, _ in column)
        finished = geometric_mean(value for value, is_capped in column if not is_capped)
        print(f"{name}, at {setting}: geometric mean {whole:.1f}x, uncapped alone {finished:.1f}x")


def run(folder):
    compare("Small real sets, beside sortedl1", real_cases(folder, TALL_SETS))
    real = compare("Wide and sparse real sets, beside sortedl1", real_cases(folder, WIDE_SETS))
    simulated = compare("Simulated sets, beside sortedl1", simulated_cases())
    print()
    summarise("Wide and sparse real sets", real)
    summarise("Simulated sets", simulated)
    summarise("Both", real + simulated)
