"""Portfolios beside cvxpy's dotsort, from arrays to answer, our certificate included."""

from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy.optimize import Bounds, LinearConstraint

import polygauge as pg
from benchmarks.conic import beside_conic_solvers, conic_table
from benchmarks.harness import Table, geometric_mean, milliseconds, timed

# Multiples of the scale at which all holdings become equal.
SWEEP = np.geomspace(1e-3, 0.9, 20)
SECTORS = 10


class Portfolio:
    """Minimum variance plus SLOPE, with a budget, and perhaps box, sector and turnover limits."""

    def __init__(self, loss, risk, size, is_limited):
        self.loss, self.risk, self.size, self.is_limited = loss, risk, size, is_limited
        rng = np.random.default_rng(7)
        self.w = pg.weights.bh(size, 0.1)
        self.previous = rng.dirichlet(np.full(size, 5.0))
        self.sectors = np.eye(SECTORS)[:, rng.integers(SECTORS, size=size)]
        self.box, self.caps = (-0.5 / size, 6 / size), 1.15 * self.sectors.mean(axis=1)
        self.turnover = 0.5

    def equalising_scale(self, gradient):
        """The scale from which equal holdings are optimal under the budget alone."""
        pulls = np.sort(gradient.mean() - gradient)[::-1].cumsum()[:-1]
        return (pulls / (self.w - self.w.mean()).cumsum()[:-1]).max()

    def problem(self, scale):
        constraints = [LinearConstraint(np.ones((1, self.size)), 1, 1)]
        if self.is_limited:
            traded = pg.L1(np.ones(self.size)).at(None, -self.previous)
            constraints += [
                Bounds(*self.box),
                LinearConstraint(self.sectors, ub=self.caps),
                pg.AtMost(traded, self.turnover),
            ]
        return pg.Problem(self.loss(), scale * pg.SortedL1(self.w), constraints=constraints)

    def model(self, scale):
        x = cp.Variable(self.size)
        constraints = [cp.sum(x) == 1]
        if self.is_limited:
            constraints += [x >= self.box[0], x <= self.box[1], self.sectors @ x <= self.caps]
            constraints.append(cp.norm1(x - self.previous) <= self.turnover)
        objective = self.risk(x) + scale * cp.dotsort(cp.abs(x), self.w)
        return cp.Problem(cp.Minimize(objective), constraints)


def returns(folder, name):
    """Returns in per cent, a unit in which the conic solvers' absolute tolerances suit."""
    return 100 * np.load(Path(folder) / f"{name}.npz")["R"]


def sweeps(folder):
    """Yield a name, a portfolio and its equalising scale."""
    for name, periods in ("nikkei225_weekly", 100), ("sp500_daily", 250):
        for rows, suffix in (slice(None), ""), (slice(-periods, None), f", last {periods}"):
            S = np.cov(returns(folder, name)[rows], rowvar=False)
            for is_limited in False, True:
                portfolio = Portfolio(
                    lambda S=S: pg.Quadratic(2 * S),
                    lambda x, S=S: cp.quad_form(x, cp.psd_wrap(S)),
                    len(S),
                    is_limited,
                )
                kinds = "all limits" if is_limited else "budget"
                top = portfolio.equalising_scale(2 * S.mean(axis=1))
                yield f"{name.split('_')[0]}{suffix}, {kinds}", portfolio, top


def factor_portfolio(size=2_000, factors=20):
    rng = np.random.default_rng(7)
    loadings = 0.3 * rng.standard_normal((factors, size))
    loadings[0] += 1
    specific = rng.uniform(0.5, 4, size)

    def loss():
        own = pg.LeastSquares(None, np.zeros(size), sample_weight=specific)
        return 2 * (pg.LeastSquares(loadings, np.zeros(factors)) + own)

    portfolio = Portfolio(loss, None, size, is_limited=True)
    gradient = 2 * (loadings.T @ loadings.mean(axis=1) + specific / size)
    return portfolio, portfolio.equalising_scale(gradient)


def gini(R):
    """Minimise Gini's mean difference of a long-only portfolio's returns."""
    periods, size = R.shape
    w = 2 * np.arange(periods - 1, -periods, -2) / (periods * (periods - 1))

    def problem():
        constraints = [LinearConstraint(np.ones((1, size)), 1, 1), Bounds(0, np.inf)]
        return pg.Problem(None, pg.OWA(w) @ R, constraints=constraints)

    def model():
        # A variable for the returns keeps R out of each of dotsort's rows.
        x, z = cp.Variable(size), cp.Variable(periods)
        return cp.Problem(cp.Minimize(cp.dotsort(z, w)), [z == R @ x, cp.sum(x) == 1, x >= 0])

    return problem, model
