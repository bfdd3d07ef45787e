"""Every verdict and bound under constraints, shifts and forms, against the exact oracle."""

import math
import warnings
from collections import Counter
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, nnls

import polygauge as pg
from polygauge.certify import Witness, check
from polygauge.certify.rays import proves_infeasible
from tests.certify.cases import TAMPERINGS, pick, tampered
from tests.certify.constrained import KINDS, Ball, make_program, vertices_of
from tests.certify.test_compositions import spoilt_witness
from tests.oracle import exact

CLAIMS = "optimal", "pattern_holds", "unique", "feasible", "infeasible", "unbounded"


def feasible_to(case, x, tol):
    """Return the answers that the definition of the tolerance leaves possible."""
    z, sizes = exact(np.append(x, 1)), exact([abs(x).max()] * len(x) + [1])
    surely = possibly = True
    for limit in case.limits:
        excess, (least, most) = limit.walls() @ z, limit.allowances(sizes)
        surely &= bool((excess <= Fraction(tol) * least).all())
        possibly &= bool((excess <= Fraction(tol) * most).all())
    return {surely, possibly}


def assert_sound(certificate, case, oracle):
    def agrees(claim, *truths):
        verdict = getattr(certificate, claim)
        assert verdict == "undecided" or bool(verdict) in truths, f"{claim} is {verdict}"

    assert certificate.lower <= oracle.optimum <= certificate.upper
    agrees("infeasible", oracle.optimum == math.inf)
    agrees("unbounded", oracle.optimum == -math.inf)
    feasible = feasible_to(case, certificate.x, certificate.tol)
    agrees("feasible", *feasible)
    if oracle.point is None:
        agrees("optimal", False)
        agrees("pattern_holds", False)
        assert certificate.unique == "undecided" and certificate.distance == math.inf
        assert oracle.optimum > 0 or certificate.gap == math.inf
        return
    point = np.append(certificate.x, certificate.intercept)
    loss, penalty = oracle.parts(point)
    excess = loss + penalty - oracle.optimum
    assert excess <= certificate.gap
    if certificate.distance != math.inf:
        assert oracle.has_minimiser_within(point, [certificate.distance] * len(point))
    is_close = abs(excess) <= Fraction(certificate.tol) * (abs(loss) + abs(penalty))
    is_close = is_close or oracle.has_minimiser_within(point, abs(exact(point)) / 2**50)
    agrees("optimal", *(is_close and holds for holds in feasible))
    if certificate.pattern_holds != "undecided":
        agrees("pattern_holds", oracle.has_minimiser_with(case.faces(certificate.pattern)))
    if certificate.unique != "undecided":
        agrees("unique", oracle.unique)


def assert_stationary(case, solution):
    """Some mixture of each term's largest vertices must balance the slope and the multipliers."""
    x, z = solution.x, np.append(solution.x, 1)
    forces = [case.P @ x, case.q]
    for X, y, has_intercept, W in (piece.plain() for piece in case.pieces):
        forces.append(X.T @ (W.astype(float) * (X @ x + has_intercept * solution.intercept - y)))
    mixtures = [vertices_of(part).astype(float) for part in case.parts]
    for limit, multiplier in zip(case.limits, solution.multipliers, strict=True):
        if isinstance(limit, Ball):
            walls = limit.walls().astype(float)
            assert multiplier >= 0 and multiplier * (walls @ z).max() > -1e-6
            mixtures.append(multiplier * walls)
            continue
        bounds = np.where(multiplier > 0, limit.upper, limit.lower)
        assert (abs(limit.A @ x - bounds)[abs(multiplier) > 1e-6] < 1e-6).all()
        forces.append(limit.A.T @ multiplier)
    size = 1 + max(abs(array).max() for array in forces + mixtures)
    eye = np.eye(len(mixtures))
    columns = [np.zeros(len(x) + len(eye))]
    for V, own in zip(mixtures, eye, strict=True):
        is_largest = V @ z >= (V @ z).max() - 1e-9 * size * abs(z).max()
        columns += [np.append(v[:-1] / size, own) for v in V[is_largest]]
    assert nnls(np.array(columns).T, np.append(-sum(forces) / size, eye.sum(axis=0)))[1] < 1e-6


def spoilt_ray(rng, duals):
    how = pick(rng, "same", "noise", "noise", "scale", "drop", "random", "ones")
    size = max(abs(s).max() for s in duals) or 1.0
    factor = pick(rng, -1.0, 1e-200, 1e-20, 1e20, 1e100)
    spoil = {
        "same": lambda s: s,
        "noise": lambda s: s + size * rng.normal(size=len(s)) * 10.0 ** -rng.uniform(0, 16),
        "scale": lambda s: factor * s,
        "drop": lambda s: s * rng.integers(2, size=len(s)),
        "random": lambda s: rng.integers(-1, 3, len(s)) * 1.0,
        "ones": lambda s: np.ones(len(s)),
    }
    return tuple(map(spoil[how], duals))


def examine_rays(rng, problem, oracle, duals, counts):
    """Offer spoilt multipliers to the checker; only an infeasible problem may accept any."""
    alone = pg.Problem(problem.loss, constraints=problem.constraints)
    for _ in range(3):
        margin = pick(rng, 1e-9, 1e-9, 0.0, 0.3)
        is_proved = proves_infeasible(alone, spoilt_ray(rng, duals), margin, 1e6)
        assert not is_proved or oracle.optimum == math.inf
        counts["ray", "infeasible" if oracle.optimum == math.inf else "feasible", is_proved] += 1


def assert_ray_holds(case, certificate):
    if certificate.infeasible:
        clash = case._replace(limits=[case.limits[k] for k in certificate.clashing])
        assert clash.oracle(np.zeros(len(case.q) + 1)).optimum == math.inf
    if certificate.unbounded:
        d = np.append(certificate.ray, 0)
        assert case.q @ d[:-1] + sum((vertices_of(part) @ d).max() for part in case.parts) < 0
        for walls in (limit.walls()[:, :-1] for limit in case.limits):
            assert (walls @ d[:-1] <= 1e-9 * abs(walls).sum(axis=1) * abs(d).max()).all()


def examine(seed, counts, rounds=1):
    """Put one program through solve, verify and the two checkers, and count the verdicts."""
    case, rng = make_program(seed), np.random.default_rng([seed, 5])
    problem = case.problem()
    with (
        mock.patch("polygauge.solvers.judge.check", wraps=check) as spy,
        warnings.catch_warnings(action="ignore"),
    ):
        solution = pg.solve(problem, max_iter=400)
    witnesses = [call.args[1] for call in spy.call_args_list if call.args[0] is problem]
    certificate = solution.certificate
    best = np.append(certificate.x, certificate.intercept)
    shift = max((form.shift for form in problem.loss._forms), default=0)
    assert bool(shift) == bool(certificate.assumptions)
    oracle = case.oracle(best, shift)

    def judge(route, certificate):
        assert_sound(certificate, case, oracle)
        for claim in CLAIMS:
            counts[route, claim, str(getattr(certificate, claim))] += 1

    judge("solve", certificate)
    assert_ray_holds(case, certificate)
    counts["solve", "shifted", bool(shift and certificate.optimal)] += 1
    if certificate.pattern_holds:
        for box in (limit for limit in case.limits if getattr(limit, "is_box", False)):
            assert (box.lower <= solution.x).all() and (solution.x <= box.upper).all()
        if case.limits and KINDS[seed % len(KINDS)] != "units" and abs(best).max() < 1e6:
            assert_stationary(case, solution)
    if not witnesses:  # one sorted or weighted L1 norm has a proof of its own
        return
    witness = witnesses[-1]
    if duals := witness.duals[len(problem._terms) :]:
        examine_rays(rng, problem, oracle, duals, counts)
    for turn in range(rounds):
        answer = tampered(rng, best, pick(rng, "nudge", *TAMPERINGS))
        tol = pick(rng, 1e-6, 1e-6, 1e-2, 1e-14, 0.0)
        if (seed // len(KINDS) + turn) % 3 == 0 and solution.status != "max_iter":
            judge("verify", pg.verify(problem, answer[:-1], tol=tol, intercept=answer[-1]))
        options = {"tol": tol, **pick(rng, {}, {}, {"allowance": 0})}
        spoilt = pick(rng, witness, *[spoilt_witness(rng, witness)] * 3)
        judge("check", check(problem, spoilt, pick(rng, None, best, answer, answer), **options))


# Among the 600 programs, each of these must occur at least so often.
FLOORS = {
    ("solve", "optimal", "proved"): 470,
    ("solve", "pattern_holds", "proved"): 470,
    ("solve", "unique", "proved"): 410,
    ("solve", "unique", "refuted"): 45,
    ("solve", "infeasible", "proved"): 30,
    ("solve", "unbounded", "proved"): 45,
    ("solve", "shifted", True): 12,
    ("verify", "optimal", "proved"): 55,
    ("verify", "optimal", "refuted"): 95,
    ("verify", "pattern_holds", "proved"): 100,
    ("verify", "pattern_holds", "refuted"): 45,
    ("verify", "feasible", "proved"): 110,
    ("verify", "feasible", "refuted"): 50,
    ("check", "optimal", "proved"): 190,
    ("check", "optimal", "refuted"): 150,
    ("check", "optimal", "undecided"): 120,
    ("check", "pattern_holds", "proved"): 260,
    ("check", "pattern_holds", "refuted"): 30,
    ("check", "pattern_holds", "undecided"): 170,
    ("check", "unique", "proved"): 280,
    ("check", "unique", "refuted"): 15,
    ("ray", "infeasible", True): 15,
    ("ray", "feasible", False): 1200,
}


def test_no_false_verdict_or_bound():
    counts = Counter()
    for seed in range(600):
        try:
            examine(seed, counts)
        except Exception as error:
            error.add_note(f"in make_program({seed})")
            raise
    assert {key: counts[key] for key, floor in FLOORS.items() if counts[key] < floor} == {}


@pytest.mark.parametrize("with_ball", [False, True])
def test_a_ray_fails_once_the_constraints_just_touch(with_ball):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        A, x = rng.integers(-3, 4, (2, 3)) * 1.0, rng.integers(1, 9, 3) / 8
        share, factor = rng.integers(1, 4), rng.random()
        # The first row times the share, plus the second, cancels the gradient of sum(x).
        A[1] = -1 - share * A[0]
        duals = [[share, 1], [1, 1, 1], [1]] if with_ball else [[share, 1], [1]]
        noise = pick(rng, 0, 1e-16, 1e-12)
        duals = tuple(factor * np.array(s) * (1 + noise * rng.normal(size=len(s))) for s in duals)
        for gap in 0, 2.0**-20:
            bound = x.sum() - gap
            last = LinearConstraint(np.ones((1, 3)), ub=bound)
            last = pg.AtMost(pg.L1(np.ones(3)), bound) if with_ball else last
            problem = pg.Problem(
                pg.LeastSquares(None, x), constraints=[LinearConstraint(A, ub=A @ x), last]
            )
            assert proves_infeasible(problem, duals, 1e-9, 1e6) == (gap > 0)


@pytest.mark.parametrize(("bound", "verdict"), [(3, "proved"), (3 - 2.0**-51, "undecided")])
def test_a_limit_without_a_multiplier_must_hold_exactly(bound, verdict):
    ball = pg.AtMost(pg.L1([1, 1]), bound)
    problem = pg.Problem(pg.LeastSquares(None, [1, 2]), constraints=ball)
    witness = Witness(np.array([1.0, 2, 0]), duals=(np.zeros(2), np.zeros(1)))
    assert check(problem, witness).pattern_holds == verdict


def test_a_flat_direction_that_a_limit_blocks_does_not_refute_uniqueness():
    ball = pg.AtMost(pg.SortedL1([1, 0]), 1)
    problem = pg.Problem(pg.LeastSquares([[1, 1]], [2]), constraints=ball)
    certificate = check(problem, Witness(np.array([1.0, 1, 0]), duals=(np.zeros(2), np.zeros(1))))
    assert certificate.pattern_holds and certificate.unique != "refuted"


def test_a_point_that_is_feasible_to_the_tolerance_can_be_too_low():
    problem = pg.Problem(pg.Quadratic(None, [1, 0]), constraints=Bounds([1, 1e6], [2, 1e6]))
    certificate = pg.verify(problem, [0.5, 1e6])
    assert certificate.feasible and certificate.optimal == "refuted" and certificate.upper >= 1
