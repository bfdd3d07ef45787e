"""Fit SLOPE to scikit-learn's diabetes data through cvxpy, and prove the result."""

import cvxpy as cp
from sklearn.datasets import load_diabetes

import polygauge as pg

data = load_diabetes()  # Efron, Hastie, Johnstone and Tibshirani (2004)
X, y, names = data.data, data.target, data.feature_names
n, p = X.shape

w = pg.weights.bh(p, 0.1)
alpha = 0.5 * pg.SortedL1(w).polar(X.T @ (y - y.mean()))  # half of what would zero everything

b, intercept = cp.Variable(p), cp.Variable()
loss = 0.5 * cp.sum_squares(y - X @ b - intercept)
problem = cp.Problem(cp.Minimize(loss + alpha * pg.sorted_l1(b, w)))
problem.solve(method="polygauge")
certificate = pg.verify(problem)

print(f"SLOPE on {n} patients and {p} features, alpha = {alpha:.1f}\n")
for name, value in zip([*names, "intercept"], [*b.value, intercept.value], strict=True):
    print(f"{name:>10} {value:10.4f}")
print(f"\n{certificate.pattern.clusters.named(names)}\n")
print(certificate.explain())
