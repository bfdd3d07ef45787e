from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import polygauge as pg
from polygauge.testing import planted
from tests.gauges.zoo import ZOO, minimiser, top_two

POINT = np.array([2, 2, 0, 0, -2, 0.5])
exactly = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("spare", [0, 10])
@pytest.mark.parametrize("name", ZOO)
def test_minimiser_is_x(name, spare):
    g, formula = ZOO[name]
    problem, b = planted(g, POINT, g.pattern(POINT).dim + spare), cp.Variable(6)
    found, _ = minimiser(cp.sum_squares(problem.X @ b - problem.y) / 2 + formula(b), b)
    assert found == pytest.approx(POINT, abs=1e-5)
    certificate = pg.verify(problem, POINT)
    assert certificate.optimal and certificate.pattern_holds and certificate.unique


@pytest.mark.parametrize(
    "g",
    [
        pg.SortedL1([4, 2, 1, 0.5]),
        pg.OWA([3, 1, 0, -4]),
        pg.SortedL1([2, 1, 1]) @ pg.differences(4) + pg.L1([1, 1, 0, 2]) / 4,
        pg.MaxLinear(np.vstack([np.eye(4), np.zeros(4)])),
        pg.from_oracle(top_two, 4),
    ],
    ids=repr,
)
@pytest.mark.parametrize("x", [[3, 3, 3, -1], [0, 0, 0, 0], [1, 1, 1, 1], [-1, -2, -3, -4]])
def test_short_numbers_are_planted_exactly(g, x):
    problem = planted(g, x, 5)
    X, y = exactly(problem.X), exactly(problem.y)
    s, corners = X.T @ (y - X @ x), exactly(np.array(pg.dual_vertices(g), float))
    assert s @ x == max(corners @ x)
    assert g.pattern(x).contains(s.astype(float), tol=0)
    assert pg.verify(problem, x).unique


def test_rounded_data_keep_the_pattern():
    g, x = pg.SortedL1(pg.weights.bh(200, 0.1)), np.repeat([np.pi, -np.e, 0], [5, 7, 188])
    solution = pg.solve(planted(g, x, 20, rng=3))
    assert solution.pattern == g.pattern(x) and solution.certificate.unique
    assert solution.x == pytest.approx(x, abs=1e-10)


def test_too_few_rows():
    with pytest.raises(ValueError, match=r"n is 2.*pass n >= 3"):
        planted(pg.L1([1, 1, 1]), [1, 2, 3], 2)
    hinge = pg.MaxLinear([[1, 0], [0, 0]])
    with pytest.raises(ValueError, match="pass n >= 2"):
        planted(hinge, [0, 1], 1)
    assert pg.verify(planted(hinge, [0, 1], 2), [0, 1]).unique
    assert pg.verify(planted(pg.FusedLasso([1]), [2, 2], 1), [2, 2]).unique
