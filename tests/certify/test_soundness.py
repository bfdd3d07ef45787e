"""Every verdict and every bound, on thousands of small problems, against the exact oracle."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import polygauge as pg
from polygauge.certify import Witness, check
from tests.certify.cases import KINDS, TAMPERINGS, make_case, pick, tampered
from tests.oracle import exact


def assert_sound(certificate, oracle):
    point = np.append(certificate.x, certificate.intercept)
    value = oracle.objective(point)
    assert certificate.lower <= oracle.optimum <= certificate.upper
    assert value - oracle.optimum <= certificate.gap
    if certificate.distance != math.inf:
        assert oracle.has_minimiser_within(point, [certificate.distance] * len(point))
    if certificate.repaired is not None:
        assert oracle.face(certificate.repaired) in oracle.faces
    if certificate.optimal != "undecided":
        is_close = value - oracle.optimum <= Fraction(certificate.tol) * value
        is_optimal = is_close or oracle.has_minimiser_within(point, abs(exact(point)) / 2**50)
        assert bool(certificate.optimal) == is_optimal
    if certificate.pattern_holds != "undecided":
        assert bool(certificate.pattern_holds) == (oracle.face(point) in oracle.faces)
    if certificate.unique != "undecided":
        assert bool(certificate.unique) == oracle.unique


def examine(seed, counts, rounds=1):
    """Put one problem through solve, verify and check, and count the verdicts."""
    case, rng = make_case(seed), np.random.default_rng([seed, 1])
    problem = case.problem()
    solution = pg.solve(problem)
    oracle = case.oracle(hint=solution.x)

    def judge(route, certificate):
        assert_sound(certificate, oracle)
        for claim in ("optimal", "pattern_holds", "unique"):
            counts[route, claim, str(getattr(certificate, claim))] += 1

    def spoil(point):
        return tampered(rng, point, pick(rng, *TAMPERINGS))

    judge("solve", solution.certificate)
    assert solution.certificate.optimal
    assert solution.certificate.pattern_holds
    best = np.append(solution.x, solution.intercept)
    for _ in range(rounds):
        answer, tol = spoil(best), pick(rng, 1e-6, 1e-6, 1e-2, 1e-14, 0.0)
        intercept = pick(rng, None, answer[-1])
        if abs(answer).max() < 1e150:  # verify refuses a vector whose squares overflow
            judge("verify", pg.verify(problem, answer[:-1], tol=tol, intercept=intercept))
        judge("float", check(problem, Witness(best), spoil(best), tol=tol, allowance=0))
        witness = Witness(spoil(best), spoil(best))
        answer = pick(rng, None, best, answer)
        judge("float", check(problem, witness, answer, tol=tol, allowance=0))
        judge("exact", check(problem, witness, answer, tol=tol))


# Among the 400 problems of each kind, each of these must occur at least so often.
FLOORS = {
    ("solve", "unique", "proved"): 340,
    ("solve", "unique", "refuted"): 2,
    ("verify", "optimal", "proved"): 100,
    ("verify", "optimal", "refuted"): 100,
    ("verify", "pattern_holds", "proved"): 130,
    ("verify", "pattern_holds", "refuted"): 130,
    ("float", "optimal", "proved"): 100,
    ("float", "optimal", "refuted"): 100,
    ("float", "optimal", "undecided"): 100,
    ("float", "pattern_holds", "proved"): 100,
    ("float", "pattern_holds", "refuted"): 30,
    ("float", "pattern_holds", "undecided"): 100,
    ("float", "unique", "proved"): 150,
    ("exact", "optimal", "proved"): 200,
    ("exact", "optimal", "refuted"): 20,
    ("exact", "pattern_holds", "proved"): 200,
    ("exact", "pattern_holds", "refuted"): 50,
    ("exact", "unique", "refuted"): 2,
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_false_verdict_or_bound(kind):
    counts = Counter()
    for seed in range(KINDS.index(kind), 400 * len(KINDS), len(KINDS)):
        try:
            examine(seed, counts)
        except Exception as error:
            error.add_note(f"in make_case({seed})")
            raise
    assert {key: counts[key] for key, floor in FLOORS.items() if counts[key] < floor} == {}
    assert counts["solve", "unique", "undecided"] <= 2
    assert counts["verify", "pattern_holds", "undecided"] <= 6
