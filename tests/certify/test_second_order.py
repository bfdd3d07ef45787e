"""Every claim about a problem with a second-order cone, against its minimiser to 50 digits."""

from collections import Counter
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint

import polygauge as pg
from polygauge.certify import Witness, check
from polygauge.certify.binding import _Model
from polygauge.certify.rays import proves_infeasible
from polygauge.linalg.rows import Rows
from polygauge.problem.curved import Exponential, SecondOrder

mp = mpmath.mp.clone()
mp.dps = 70
precise = np.vectorize(lambda v: mp.mpf(float(v)), otypes=[object])
NOISE = 1e-50


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    cone: np.ndarray  # rows of (x, 1)
    budget: np.ndarray  # no rows, or one that must give 0

    @property
    def problem(self):
        constraints = [SecondOrder(Rows.from_dense(self.cone), "cone")]
        constraints += [LinearConstraint(row[:-1], -row[-1], -row[-1]) for row in self.budget]
        loss = pg.LeastSquares(self.X, self.y)
        return pg.Problem(loss, pg.SortedL1(self.weights), constraints=constraints)

    def value(self, x):
        residual = precise(self.X) @ x - precise(self.y)
        return residual @ residual / 2 + np.sort(abs(x))[::-1] @ precise(self.weights)


def planted(seed):
    """Plant a minimiser. In every other case, one strict inequality has almost no room."""
    rng = np.random.default_rng(seed)
    room = np.full(4, 0.3)
    if seed % 2:
        room[rng.integers(4)] = 10.0 ** -rng.uniform(5, 17) * rng.choice([-1, 1])
    weights, signs = np.array([3, 2.5, 1.5, 1, 0.5]), rng.choice([-1, 1], 5)
    x = signs * [1 + room[0], 1, 1, 0.4, 0]
    s = signs * [3, 2.5 - room[1], 1.5 + room[1], 1, 0.5 - room[2]]
    cone = rng.normal(size=(rng.integers(2, 6), 6))
    cone[0] *= seed % 3 > 0  # a constant head makes a ball
    z = cone[1:] @ np.append(x, 1)
    is_slack = seed % 5 == 4
    cone[0, -1] = np.linalg.norm(z) - cone[0, :-1] @ x + is_slack * room[3]
    normal = (z / np.linalg.norm(z) @ cone[1:] - cone[0])[:-1]
    budget = np.array([[1, 1, 1, 1, 1, -x.sum()]])[: int(seed % 7 < 2)]
    pull = s + (not is_slack) * 10 * room[3] * normal + budget[:, :-1].sum(axis=0)
    X = rng.normal(size=(7, 5))
    y = X @ (x + np.linalg.solve(X.T @ X, pull))
    return Case(X, y, weights, cone * 10.0 ** rng.integers(-3, 4), budget)


def stationary(case, labels, start, binds):
    """Solve the optimality equations of a pattern; return x only if it is the minimiser."""
    X, y, weights, cone, budget = (precise(a) if a.size else a for a in case)
    ranks = range(abs(labels).max(), 0, -1)
    U = np.array([np.sign(labels) * (abs(labels) == k) for k in ranks]).T.astype(object)
    order, vertex = np.argsort(-abs(labels), kind="stable"), precise(np.zeros(5))
    vertex[order] = weights * np.sign(labels[order])
    dim, count = U.shape[1], binds + len(budget)
    unknowns = precise(np.append(np.linalg.lstsq(U.astype(float), start)[0], np.zeros(count)))
    for _ in range(12):
        x, multipliers = U @ unknowns[:dim], unknowns[dim:]
        z = cone @ np.append(x, 1)
        length, A = mp.sqrt(z[1:] @ z[1:]), cone[1:, :-1]
        along = z[1:] @ A / length
        normals = np.vstack([along - cone[0, :-1], budget[:, :-1]])[1 - binds :]
        values = np.append(length - z[0], budget @ np.append(x, 1))[1 - binds :]
        s = (y - X @ x) @ X - multipliers @ normals
        errors = np.append((s - vertex) @ U, -values)
        if abs(errors).max() < NOISE / 1e5:
            break
        bend = (A.T @ A - np.outer(along, along)) * (multipliers[0] / length if binds else 0)
        top = np.hstack([U.T @ (X.T @ X + bend) @ U, (normals @ U).T])
        matrix = np.vstack([top, np.hstack([normals @ U, np.zeros((count, count))])])
        unknowns = unknowns + list(mp.lu_solve(matrix.tolist(), errors.tolist()))
    else:
        return None
    is_ordered = (np.diff(np.append(unknowns[:dim], 0)) < 0).all()
    is_subgradient = (np.cumsum(np.sort(abs(s))[::-1] - weights) < NOISE).all()
    is_complementary = multipliers[0] > 0 if binds else length < z[0]
    return x if is_ordered and is_subgradient and is_complementary else None


def minimiser(case, certificate):
    """Return the minimiser, which must have the certificate's pattern."""
    for binds in 1, 0:
        x = stationary(case, certificate.pattern.labels, certificate.repaired, binds)
        if x is not None:
            return x
    pytest.fail("the proved pattern is not the minimiser's")


def assert_sound(case, certificate, best, labels):
    x, optimum = precise(certificate.x), case.value(best)
    assert certificate.lower <= optimum <= certificate.upper
    assert case.value(x) - optimum <= certificate.gap
    assert abs(x - best).max() <= certificate.distance
    assert certificate.unique != "refuted"
    has_pattern = np.array_equal(certificate.pattern.labels, labels)
    assert certificate.pattern_holds != ("refuted" if has_pattern else "proved")
    sizes = np.append(np.full(5, abs(certificate.x).max()), 1)
    z, reach = precise(case.cone) @ np.append(x, 1), abs(case.cone) @ sizes
    is_feasible = mp.sqrt(z[1:] @ z[1:]) - z[0] <= 1e-6 * (reach[0] + np.linalg.norm(reach[1:]))
    is_feasible &= (abs(case.budget @ np.append(x, 1)) <= 1e-6 * abs(case.budget) @ sizes).all()
    assert certificate.feasible != ("refuted" if is_feasible else "proved")
    is_optimal = is_feasible and abs(case.value(x) - optimum) <= 1e-6 * case.value(x)
    assert certificate.optimal != ("refuted" if is_optimal else "proved")


def test_verdicts_hold_against_precise_minimisers():
    counts = Counter()
    for seed in range(240):
        case, rng = planted(seed), np.random.default_rng(seed)
        problem = case.problem
        solution = pg.solve(problem)
        counts["near" if seed % 2 else "clear", solution.status] += 1
        if not solution.certificate.pattern_holds:
            continue
        best, labels = minimiser(case, solution.certificate), solution.pattern.labels
        assert_sound(case, solution.certificate, best, labels)
        assert solution.certificate.unique

        # Spoilt witnesses make the box large, so that the remainders matter.
        error, point = 10.0 ** -rng.uniform(1, 9), np.append(solution.x, 0)
        moved = point * (1 + error * rng.normal(size=6)[np.append(abs(labels), 0)])
        duals = [*solution._duals]
        duals[1] = duals[1] * rng.choice([0, 1, 1, 1 + error, 1 + error, -1, 30])
        certificate = check(problem, Witness(moved, duals=tuple(duals)))
        assert_sound(case, certificate, best, labels)
        counts["witness", certificate.pattern_holds] += 1

        answer = moved + (seed % 4 == 0) * error * np.append(rng.normal(size=5), 0)
        certificate = check(problem, Witness(point, duals=tuple(solution._duals)), answer)
        assert_sound(case, certificate, best, labels)
        counts["answer", certificate.optimal] += 1
    assert counts["clear", "optimal"] >= 117
    assert counts["near", "optimal"] >= 50
    assert counts["witness", "proved"] >= 40
    assert counts["witness", "undecided"] >= 80
    assert counts["answer", "proved"] >= 75
    assert counts["answer", "refuted"] >= 60


def test_the_intervals_hold_the_cone_and_its_gradient_throughout_the_box():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        cone, x = rng.normal(size=(rng.integers(2, 4), 3)), np.append(rng.normal(size=2), 1)
        cone[0, -1] += np.linalg.norm(cone[1:] @ x) - cone[0] @ x
        t, rows, multiplier = cone[0] @ x, Rows.from_dense(cone), rng.uniform(0.1, 9, 1)
        box = np.array([1, 1, 0]) * t * 0.4 / abs(cone[0]).sum() * 10.0 ** -rng.choice([0, 3, 17])
        leeway = multiplier * rng.choice([0, 1e-3, 0.5])
        loss, tangent = _Model([rows], x, multiplier).over(box, leeway)
        row, piece = tangent.terms[0].rows, loss._pieces[0]
        centre, spread = row.dense()[0], row.like(row.errors).dense()[0]
        for signs in rng.choice([-1, 1], (4, 4)):
            y = precise(x) + precise(box * signs[:3])
            z, mu = precise(cone) @ y, mp.mpf(multiplier[0]) + leeway[0] * signs[3]
            ratio = z[1:] / z[0]
            assert abs(z[0] * (ratio @ ratio - 1) / 2 - centre @ y) <= spread @ abs(y)
            gradient = mu * np.append(-(ratio @ ratio + 1) / 2, ratio) @ cone[:, :-1]
            modelled = piece.row_weights * (piece.X @ y[:-1] - piece.y) @ piece.X + mu * centre[:-1]
            assert (abs(gradient - modelled) <= loss._tilt.errors + mu * spread[:-1]).all()


def test_verify_refutes_the_minimiser_without_the_ball():
    ball = pg.NormAtMost(None, [0, 0, 0], 2.5)
    problem = pg.Problem(pg.LeastSquares(None, [4, -5, 0.5]), pg.L1([1, 1, 1]), constraints=ball)
    outside = pg.verify(problem, [3, -4, 0])
    assert (outside.feasible, outside.optimal) == ("refuted", "refuted")
    assert outside.lower <= 11.25 <= outside.upper < 11.25 + 1e-9
    assert pg.verify(problem, [1.5 + 1e-8, -2, 0]).optimal
    assert pg.verify(problem, [1.4, -2, 0]).optimal == "refuted"


def test_a_flat_edge_of_the_cone_is_not_unique():
    # The objective t - x is 0 all along the ray (t, x, y) = (s, s, 0).
    cone = SecondOrder(Rows.picking(np.arange(3), 4), "cone")
    problem = pg.Problem(pg.Quadratic(None, [1, -1, 0]), constraints=[cone])
    certificate = check(problem, Witness(np.array([1.0, 1, 0, 0]), duals=(np.array([-1.0, 1, 0]),)))
    assert certificate.unique == "undecided"


def test_an_infimum_that_is_not_attained_is_not_optimal():
    # 1 + y**2 / 2 over y >= sqrt(1 + x**2) - x comes near its bound of 1, and never reaches it.
    cone = SecondOrder(Rows.from_dense(np.array([[1.0, 1, 0], [1, 0, 0], [0, 0, 1]])), "cone")
    problem = pg.Problem(pg.LeastSquares([[0, 1], [0, 1]], [1, -1]), constraints=[cone])
    witness = Witness(np.zeros(3), duals=(np.zeros(3),))
    certificate = check(problem, witness, np.array([1e5, 1e-4, 0]))
    assert certificate.feasible
    assert certificate.lower <= 1 <= certificate.upper
    assert certificate.optimal == "undecided"


def test_other_cones_give_no_upper_bound_and_no_ray():
    cone = Exponential(Rows.picking(np.arange(3), 4), "cone")
    problem = pg.Problem(pg.LeastSquares(None, [3, 2, 1]), constraints=[cone, Bounds(-9, 9)])
    certificate = pg.verify(problem, [3, 2, 1])
    assert (certificate.feasible, certificate.optimal) == ("undecided", "undecided")
    assert certificate.upper == np.inf
    assert not proves_infeasible(problem, (np.ones(3), np.ones(6)), 1e-9, 1e6)
