"""The proof that a quadratic form is convex, against elimination in fractions."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import polygauge as pg
from polygauge.problem.form import as_form
from tests.certify.cases import pick
from tests.oracle import exact


def is_semidefinite(P, shift=0):
    S = exact(P) + exact(P).T
    S += Fraction(shift) * np.diag(S.diagonal())
    while len(S):
        if S[0, 0] < 0 or (S[0, 0] == 0 and S[0].any()):
            return False
        S = S[1:, 1:] - np.outer(S[0, 1:], S[0, 1:]) / (S[0, 0] or 1)
    return True


def test_a_form_is_convex_with_its_shift_and_refused_only_if_indefinite():
    counts = Counter()
    for seed in range(500):
        rng = np.random.default_rng(seed)
        shape = rng.integers(1, 8), (p := int(rng.integers(2, 7)))
        root = pick(rng, rng.normal(size=shape), 1.0 * rng.integers(-2, 3, shape))
        root *= pick(rng, 1, 2.0 ** rng.integers(-60, 60, p))
        P = root.T @ root
        dent = pick(rng, 0, 10.0 ** -rng.uniform(9, 17))
        P -= dent * np.diag(P.diagonal())
        P[0, 1] *= pick(rng, 1, 1, 1 + 2.0**-52)
        try:
            shift = as_form(P, "P").shift
        except ValueError as error:
            assert "not positive semidefinite" in str(error) and not is_semidefinite(P, 1e-14)
            counts["refused"] += 1
            continue
        assert is_semidefinite(P, shift) and shift < 1e-12
        assert bool(shift) != is_semidefinite(P)
        counts["shifted" if shift else "convex"] += 1
    assert min(counts["refused"], counts["shifted"], counts["convex"]) >= 40


def test_a_singular_form_too_large_for_the_exact_test_is_shifted():
    root = np.random.default_rng(0).integers(-2, 3, (5, 41))
    assert 0 < as_form(root.T @ root, "P").shift < 1e-11


@pytest.mark.parametrize(
    ("P", "message"),
    [
        ([[0, 1e-300], [1e-300, 1]], "not positive semidefinite"),
        ([[-1e-300, 0], [0, 1]], "not positive semidefinite"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, 0, 0], [0, 1, 0]], "square matrix"),
    ],
)
def test_a_matrix_that_is_no_convex_form_is_refused(P, message):
    with pytest.raises(ValueError, match=message):
        pg.Quadratic(P)


def test_the_shift_supplies_neither_uniqueness_nor_boundedness():
    P = np.array([[1, 1], [1, 1 - 2.0**-53]])
    for q in [1, 1], [1, 0]:
        with pytest.warns(pg.UnprovedWarning):
            certificate = pg.solve(pg.Problem(pg.Quadratic(P, q)), max_iter=200).certificate
        assert certificate.unique == certificate.unbounded == "undecided"
        assert len(certificate.assumptions) == 1
