"""Every verdict and every bound for sums and maps of gauges, against the exact oracle."""

import math
import warnings
from collections import Counter
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

import polygauge as pg
from polygauge.certify import Witness, check
from tests.certify.cases import TAMPERINGS, Case, Piece, make_case, pick, tampered
from tests.certify.compositions import KINDS, arrangements, make_composition
from tests.certify.test_soundness import assert_sound as assert_sound_alone
from tests.composite_oracle import CompositeOracle, integers
from tests.oracle import exact


def assert_sound(certificate, case, oracle):
    point = np.append(certificate.x, certificate.intercept)
    loss, penalty = oracle.parts(point)
    excess = loss + penalty - oracle.optimum
    assert certificate.lower <= oracle.optimum <= certificate.upper
    assert excess <= certificate.gap
    if certificate.distance != math.inf:
        assert oracle.has_minimiser_within(point, [certificate.distance] * len(point))
    if certificate.optimal != "undecided":
        is_close = excess <= Fraction(certificate.tol) * (loss + abs(penalty))
        is_optimal = is_close or oracle.has_minimiser_within(point, abs(exact(point)) / 2**50)
        assert bool(certificate.optimal) == is_optimal
    if certificate.pattern_holds != "undecided":
        holds = oracle.has_minimiser_with(case.faces(certificate.pattern))
        assert bool(certificate.pattern_holds) == holds
    if certificate.unique != "undecided":
        assert bool(certificate.unique) == oracle.unique


def solve_with_witness(problem):
    """Return the solution, and the last witness that the solver offered."""
    with mock.patch("polygauge.solvers.judge.check", wraps=check) as spy:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pg.UnprovedWarning)  # these are counted instead
            solution = pg.solve(problem)
        if spy.called:
            return solution, spy.call_args.args[1]
    return solution, Witness(np.append(solution.x, solution.intercept))


def spoilt_witness(rng, witness):
    how = pick(rng, "point", "duals", "duals", "margin", "walls", "queries")
    if how == "point" or not witness.duals:
        return witness._replace(point=tampered(rng, witness.point, pick(rng, *TAMPERINGS)))
    if how == "margin":
        return witness._replace(margin=pick(rng, 0.0, -1.0, 1e-16, 0.01, 0.3, 2.0, math.nan))
    if how == "walls":
        walls = (rng.random(400) < pick(rng, 0, 0.5, 1)).nonzero()[0]
        return witness._replace(walls=walls, margin=pick(rng, witness.margin, 0.3))
    if how == "queries" and witness.queries:
        queries = {
            k: tuple(pick(rng, q, rng.normal(size=len(q))) for q in own)
            for k, own in witness.queries.items()
        }
        return witness._replace(queries=queries)
    duals = list(witness.duals)
    s = duals[k := rng.integers(len(duals))]
    noise = abs(s).max() * rng.normal(size=len(s)) * 10.0 ** -rng.uniform(0, 14)
    huge = 1e300 * np.sign(s)
    duals[k] = pick(
        rng, s + noise, s + noise, -s, 0 * s, 1.5 * s, 0.9 * s, rng.permutation(s), huge
    )
    return witness._replace(duals=tuple(duals))


def examine(seed, counts, rounds=1):
    """Put one composition through solve, verify and check, and count the verdicts."""
    case, rng = make_composition(seed), np.random.default_rng([seed, 3])
    problem = case.problem()
    solution, witness = solve_with_witness(problem)
    best = np.append(solution.x, solution.intercept)
    oracle = case.oracle(hint=best)

    def judge(route, certificate):
        assert_sound(certificate, case, oracle)
        for claim in ("optimal", "pattern_holds", "unique"):
            counts[route, claim, str(getattr(certificate, claim))] += 1

    judge("solve", solution.certificate)
    # Rounding a minimiser must lose none of its zeros and ties.
    read = case.faces(problem.penalty.pattern(oracle.point[:-1].astype(float)))
    assert all(map(frozenset.issubset, oracle.faces(oracle.point), read))
    if KINDS[seed % len(KINDS)] != "units":
        assert solution.objective == pytest.approx(case.by_ecos(), rel=1e-5, abs=1e-5)
    for turn in range(rounds):
        answer = tampered(rng, best, pick(rng, *TAMPERINGS))
        tol = pick(rng, 1e-6, 1e-6, 1e-2, 1e-14, 0.0)
        if (seed // len(KINDS) + turn) % 3 == 0:
            intercept = pick(rng, None, answer[-1])
            judge("verify", pg.verify(problem, answer[:-1], tol=tol, intercept=intercept))
        else:
            options = {"tol": tol, **pick(rng, {}, {}, {"allowance": 0})}
            answer = pick(rng, None, best, answer, answer)
            judge("check", check(problem, spoilt_witness(rng, witness), answer, **options))


# Among the 1,020 compositions, each of these must occur at least so often.
FLOORS = {
    ("solve", "optimal", "proved"): 1010,
    ("solve", "pattern_holds", "proved"): 1010,
    ("solve", "unique", "proved"): 920,
    ("solve", "unique", "refuted"): 30,
    ("verify", "optimal", "proved"): 110,
    ("verify", "optimal", "refuted"): 150,
    ("verify", "pattern_holds", "proved"): 140,
    ("verify", "pattern_holds", "refuted"): 120,
    ("check", "optimal", "proved"): 220,
    ("check", "optimal", "refuted"): 130,
    ("check", "optimal", "undecided"): 150,
    ("check", "pattern_holds", "proved"): 220,
    ("check", "pattern_holds", "refuted"): 65,
    ("check", "pattern_holds", "undecided"): 200,
    ("check", "unique", "proved"): 280,
    ("check", "unique", "refuted"): 8,
}


def test_no_false_verdict_or_bound():
    counts = Counter()
    for seed in range(1020):
        try:
            examine(seed, counts)
        except Exception as error:
            error.add_note(f"in make_composition({seed})")
            raise
    assert {key: counts[key] for key, floor in FLOORS.items() if counts[key] < floor} == {}


def test_the_two_oracles_agree():
    several = 0
    for seed in range(0, 800, 8):
        case = make_case(seed)
        cells, p = case.oracle(), len(case.weights)
        V, unit = integers(arrangements(exact(case.weights) * case.alpha, case.ordered, True))
        pieces = [piece.plain() for piece in case.pieces]
        oracle = CompositeOracle(pieces, [(V, unit)], np.zeros(p + 1))
        assert (oracle.optimum, oracle.unique) == (cells.optimum, cells.unique)
        several += not cells.unique
        for point in [*cells.points, cells.points[0] + 1, sum(cells.points) / len(cells.points)]:
            holds = cells.face(point) in cells.faces
            assert oracle.has_minimiser_with(oracle.faces(point)) == holds
            radius = [0.5] * (p + 1)
            is_near = cells.has_minimiser_within(point, radius)
            assert oracle.has_minimiser_within(point, radius) == is_near
    assert several >= 5


def test_a_row_that_cancels_exactly_is_zero():
    # In floats, 0.1 + 0.2 - 0.1 - 0.2 is 3e-17.
    gauge = pg.L1([1]) @ [[1, 1, -1, -1]] @ [[0.1], [0.2], [0.1], [0.2]]
    assert gauge.pattern([2]).labels.tolist() == [0]
    certificate = pg.verify(pg.Problem(pg.LeastSquares(None, [2]), gauge), [2])
    assert certificate.optimal and certificate.pattern_holds and certificate.unique


def test_rows_that_round_differently_still_tie():
    inner = [[0.1], [0.2], [0.3]], [[0.3], [0.2], [0.1]]
    gauge = pg.SortedL1([2, 1]) @ np.kron(np.eye(2), np.ones(3)) @ np.vstack(inner)
    assert gauge.pattern([1]).labels.tolist() == [1, 1]
    assert pg.verify(pg.Problem(pg.LeastSquares(None, [9]), gauge), [7.2]).pattern_holds


def test_an_oracle_reads_a_map_that_cancels_to_rounding():
    x, D = [0.1, 0.2, 0.3], [[1, 1, -1]]
    assert (pg.from_oracle(np.sign, 1) @ D).pattern(x).dim == (pg.L1([1]) @ D).pattern(x).dim == 2


@pytest.mark.parametrize(("y", "verdict"), [(1 - 2.0**-53, "proved"), (-1.001, "undecided")])
def test_a_wall_bears_only_a_force_that_the_dual_ball_allows(y, verdict):
    problem = pg.Problem(pg.LeastSquares(None, [y]), pg.L1([1]) @ [[1]])
    witness = Witness(np.zeros(2), duals=(np.ones(1),), walls=np.arange(9))
    assert check(problem, witness).pattern_holds == verdict


def test_a_minimiser_for_too_few_vertices_is_not_proved():
    problem = pg.Problem(pg.LeastSquares(None, [3, -2]), pg.from_oracle(np.sign, 2))
    point, duals = np.array([2.5, -2.5, 0]), (np.full(2, 0.5),)
    certificate = check(problem, Witness(point, duals=duals, queries={0: (np.ones(2),)}))
    assert certificate.optimal == certificate.pattern_holds == "undecided"
    assert certificate.lower == 0.25 and certificate.upper >= 4


def test_a_large_intercept_does_not_hide_a_minimiser_near_zero():
    assert pg.solve(make_composition(1854).problem()).certificate.pattern_holds


def test_a_witness_of_the_wrong_shape_is_refused():
    loss = pg.LeastSquares(None, [3, 1, 2])
    with pytest.raises(ValueError, match=r"duals of shapes \[\(2,\)\]"):
        check(pg.Problem(loss, pg.FusedLasso([1, 1])), Witness(np.zeros(4), duals=(np.ones(1),)))
    with pytest.raises(ValueError, match="queries of 3 numbers"):
        check(pg.Problem(loss, pg.from_oracle(np.sign, 3)), Witness(np.zeros(4)))


@pytest.mark.parametrize("ordered", [False, True])
def test_twins_are_proved_without_exact_arithmetic(ordered):
    refuted = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(6, 3)), np.array([pick(rng, 1, 2), 1, pick(rng, 1, 1, 0.5)])
        X[:, 2] = pick(rng, 1, -1) * X[:, 1]
        X[0, 2] = pick(rng, X[0, 2], X[0, 2], np.nextafter(X[0, 2], 9))
        piece = Piece(X, X @ [9, 2, 0] + rng.normal(size=6), seed % 2 == 0, sparse=seed % 3 == 0)
        case = Case([piece], weights, ordered, Fraction(1, 2))
        oracle = case.oracle()
        # Whether or not the columns are twins, the witness shares their coefficient between them.
        point = oracle.points[0].astype(float)
        sign = np.sign(X[1, 1] * X[1, 2])
        point[1:3] = (point[1] + sign * point[2]) * np.array([0.75, 0.25 * sign])
        certificate = check(case.problem(), Witness(point), allowance=0)
        assert_sound_alone(certificate, oracle)
        refuted += certificate.unique == "refuted"
    assert refuted >= 15
