"""Warm starts, limits, progress, warnings, and results that travel."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import polygauge as pg
from tests.solvers.reference import proved, regression, slope_problem

PROBLEMS = [
    slope_problem(*regression(n, p), 0.05, intercept=True) for n, p in [(30, 40), (80, 900)]
]
each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=["whole", "working set"])


@each_problem
def test_a_warm_start_saves_steps(problem):
    cold = proved(problem)
    for start in cold, cold.x.tolist():
        warm = proved(problem, start=start)
        assert warm.pattern == cold.pattern and warm.iterations < cold.iterations / 2


@each_problem
@pytest.mark.parametrize("size", [1e-300, 1, 1e12, 1e150])
def test_a_bad_start_does_no_harm_and_is_not_changed(problem, size):
    start = size * np.random.default_rng(0).standard_normal(problem.size)
    start.flags.writeable = False
    assert proved(problem, start=start, max_iter=20_000).pattern == proved(problem).pattern


@each_problem
@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 2}, {"time_limit": 0}], ids=str)
def test_a_limit_warns_and_leaves_true_bounds(problem, limit):
    [name] = limit
    with pytest.warns(pg.UnprovedWarning, match=f"{name} was reached; raise it") as caught:
        solution = pg.solve(problem, **limit)
    assert [warning.filename for warning in caught] == [__file__]
    assert solution.status == name and solution.iterations == limit[name]
    assert solution.objective == pytest.approx(problem.objective(solution.x))
    certificate = solution.certificate
    assert not certificate.optimal
    assert certificate.lower <= proved(problem).objective <= certificate.upper


@pytest.mark.filterwarnings("ignore::polygauge.UnprovedWarning")
def test_one_step_claims_optimality_only_if_it_is_there():
    problem = pg.Problem(pg.LeastSquares([[1, 0, 1], [0, 1, 1]], [4, 4]), pg.SortedL1([3, 2, 2]))
    solution = pg.solve(problem, max_iter=1)
    assert solution.status == ("optimal" if np.allclose(solution.x, [0, 0, 2.5]) else "max_iter")


@each_problem
def test_the_tolerance_does_not_change_the_pattern(problem):
    assert len({proved(problem, tol=tol, time_limit=np.inf).pattern for tol in (0.5, 1e-12)}) == 1


@each_problem
def test_only_verbose_prints(problem, capsys):
    proved(problem)
    assert capsys.readouterr() == ("", "")
    proved(problem, verbose=True)
    assert "optimal: proved; pattern: proved" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": -1}, "tol is negative"),
        ({"max_iter": -1}, "max_iter is -1; pass an integer"),
        ({"max_iter": 1.5}, "max_iter must be an integer"),
        ({"time_limit": np.nan}, "time_limit is nan; pass a finite"),
        ({"start": [1]}, "start has 1 entries; pass 40"),
        ({"start": np.full(40, np.inf)}, "start contains infinity"),
        ({"problem": PROBLEMS[0].loss}, r"problem must be a pg\.Problem\(loss, penalty\)"),
    ],
)
def test_errors(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pg.solve(**{"problem": PROBLEMS[0], **options})


def test_verify_needs_an_answer():
    with pytest.raises(TypeError, match="x is missing; pass the coefficients"):
        pg.verify(PROBLEMS[0])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("density", [None, 0.3])
def test_problems_and_results_survive_copying(clone, density):
    problem = slope_problem(*regression(20, 30, density), 0.2, intercept=True)
    solution = proved(problem)
    for other in clone(solution), proved(clone(problem)):
        assert np.array_equal(other.x, solution.x) and other.pattern == solution.pattern
        assert other.certificate.explain() == solution.certificate.explain()


def test_a_spawned_process():
    problem = pg.Problem(pg.LeastSquares(np.eye(3), [9, -5, 2]), pg.SortedL1([3, 2, 1]))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        solution = pool.submit(pg.solve, problem).result()
    assert list(solution.x) == [6, -3, 1] and solution.certificate.unique


def test_threads_can_share_a_problem():
    with ThreadPoolExecutor(3) as pool:
        patterns = {solution.pattern for solution in pool.map(proved, [PROBLEMS[1]] * 6)}
    assert patterns == {proved(PROBLEMS[1]).pattern}
