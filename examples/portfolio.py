"""A SLOPE portfolio (Kremer, Lee, Bogdan and Paterlini 2020) under four kinds of constraint."""

import cvxpy as cp
import numpy as np

import polygauge as pg

# Twelve assets in three sectors, whose returns follow three factors.
sectors = np.repeat(np.eye(3), 4, axis=1)
names = [f"{sector} {k}" for sector in ("energy", "banks", "health") for k in (1, 2, 3, 4)]
exposures = np.array([[0.8, 0.6, 0], [0.9, 0, 0.4], [0, 0.3, 0.6]])
loadings = sectors.T @ exposures * np.tile([0.85, 0.95, 1.05, 1.15], 3)[:, None]
covariance = loadings @ loadings.T + 0.05 * np.eye(12)
held = np.array([9, 8, 10, 6, 9, 12, 7, 5, 10, 7, 9, 8]) / 100

x = cp.Variable(12)
risk = cp.quad_form(x, covariance)
limits = {
    "budget": cp.sum(x) == 1,
    "long only": x >= 0,
    "largest holding": x <= 0.16,
    "sectors": sectors @ x <= 0.5,
    "turnover": cp.norm1(x - held) <= 0.4,
}
penalty = 0.3 * pg.sorted_l1(x, pg.weights.bh(12, 0.1))
problem = cp.Problem(cp.Minimize(risk + penalty), list(limits.values()))
problem.solve(method="polygauge")
solution = problem.solver_stats.extra_stats

print(solution.clusters.named(names), end="\n\n")
for name, constraint in limits.items():
    print(f"{name:>16}: largest multiplier {np.abs(constraint.dual_value).max():.4f}")
print(f"\n{solution.certificate.explain()}")
