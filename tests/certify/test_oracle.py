"""The oracle itself, on problems whose answers are known."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from tests.certify.cases import make_case
from tests.oracle import Oracle, exact


def oracle(X, y, weights, ordered=True, alpha=1, intercept=False):
    return Oracle([(np.array(X), y, intercept, [1] * len(y))], weights, ordered, alpha)


def test_the_path_of_dupuis_and_tardivel():
    path = {
        7: [0, 0, 0],
        5: [Fraction(5, 9), Fraction(5, 9), 0],
        4: [Fraction(19, 9), Fraction(1, 9), 0],
        Fraction(1, 4): [Fraction(71, 10), Fraction(-2, 5), Fraction(-2, 5)],
    }
    for alpha, x in path.items():
        found = oracle([[2, 1, 0], [1, 2, 1]], [15, 5], [6, 4, 2], alpha=alpha)
        assert found.unique
        assert list(found.points[0]) == [*x, 0]


@pytest.mark.parametrize(
    ("weights", "count"), [([3, 2, 1], 147), ([2, 1, 1], 99), ([1, 1, 0], 51), ([2, 0, 0], 27)]
)
def test_the_number_of_patterns(weights, count):
    found = oracle(np.eye(3), [0, 0, 0], weights)
    assert len({found.face(x) for x in itertools.product(range(-3, 4), repeat=3)}) == count


def test_a_segment_of_minimisers():
    found = oracle([[1, 1]], [3], [1, 1], ordered=False)
    assert (found.unique, found.optimum) == (False, 2.5)
    assert found.faces == {found.face(x) for x in ([2, 0], [1, 1], [0, 2])}
    assert found.has_minimiser_within([1.5, 1.5, 0], [0.5, 0.5, 0])
    assert not found.has_minimiser_within([1.5, 1.5, 0], [0.5, 0.49, 0])
    assert not found.has_minimiser_within([3, -1, 0], [0.9, 5, 0])


def test_a_line_of_minimisers():
    found = oracle([[1, 1], [1, -1]], [5, 1], [0, 2], ordered=False, intercept=True)
    assert (found.unique, found.optimum) == (False, 3)
    assert found.has_minimiser_within([103, 1, -100], [0.5, 0, 0])
    assert found.has_minimiser_within([-97.25, 1, 100], [0.5, 0, 0])
    assert not found.has_minimiser_within([104, 1, -100], [0.5, 0, 0])


def test_it_agrees_with_the_definition_whatever_the_hint():
    rng, several = np.random.default_rng(0), 0
    for case in (make_case(seed) for seed in range(0, 1600, 8)):
        if (p := len(case.weights)) == 4:
            continue
        found, other = case.oracle(), case.oracle(rng.integers(-2, 3, p).tolist())
        assert (found.optimum, found.faces) == (other.optimum, other.faces)
        X, y, intercept, W = case.pieces[0].plain()
        for z in found.points + [found.points[0] + ray for ray in found.rays]:
            sizes = np.sort(abs(z[:p]))[::-1] if case.ordered else abs(z[:p])
            loss = W @ (exact(y) - exact(X) @ z[:p] - z[p]) ** 2 / 2
            assert loss + case.alpha * (exact(case.weights) @ sizes) == found.optimum
        for move in exact(rng.integers(-1, 2, (10, p + 1)) * [*[1] * p, intercept]) / 1000:
            value = found.objective(z + move)
            assert value >= found.optimum
            if value == found.optimum and move.any():
                assert not found.unique
                assert found.face(z + move) in found.faces
        several += not found.unique
    assert several >= 5
