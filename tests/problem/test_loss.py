"""The values of losses and problems."""

import numpy as np
import pytest

import polygauge as pg
from tests.solvers.reference import regression


@pytest.mark.parametrize("density", [None, 0.3])
@pytest.mark.parametrize("nonzeros", [0, 2, 40])
def test_values_follow_the_formula(density, nonzeros):
    X, y = regression(15, 40, density)
    x, weights = np.linspace(1, 2, 40) * (np.arange(40) < nonzeros), np.arange(15)
    loss, residual = pg.LeastSquares(X, y, intercept=True, sample_weight=weights), y - X @ x
    mean = np.average(residual, weights=weights)
    assert loss.best_intercept(x) == pytest.approx(mean)
    assert loss(x) == pytest.approx(weights @ (residual - mean) ** 2 / 2)
    total = loss / 15 + np.float64(3) * pg.LeastSquares(None, np.ones(40))
    expected = weights @ (residual - 2) ** 2 / 30 + 1.5 * ((x - 1) ** 2).sum() + x.max()
    assert pg.Problem(total, pg.LInf(40)).objective(x, 2) == pytest.approx(expected)


LOSS = pg.LeastSquares([[1, 2]], [3])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LOSS + pg.LeastSquares(None, [1]), "take 2 and 1 coefficients; add losses"),
        (lambda: -2 * LOSS, "loss's factor is negative"),
        (lambda: LOSS([1, 1], 4), "the loss has none; build it with intercept=True"),
        (lambda: pg.Problem(LOSS, pg.LInf(3)), "penalty takes 3 coord.*each column of X"),
        (lambda: pg.Problem(LOSS, [2, 1]), "penalty must be a gauge, such as"),
        (lambda: pg.Problem(pg.LInf(2), LOSS), "loss must be a loss, such as"),
    ],
)
def test_errors(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
