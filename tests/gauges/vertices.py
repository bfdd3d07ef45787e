"""Small gauges, with the vertices of their dual balls listed by brute force."""

import itertools

import numpy as np
from hypothesis import strategies as st

import polygauge as pg


def vertices(g):
    """Return every signed copy of the weights, in every order unless the gauge is L1."""
    weights = tuple(float(g.scale) * g.weights)
    orders = [weights] if isinstance(g, pg.L1) else list(itertools.permutations(weights))
    signs = np.array(list(itertools.product([-1, 1], repeat=g.size)))
    return np.unique((np.array(orders)[:, None] * signs).reshape(-1, g.size) + 0.0, axis=0)


def face(corners, x):
    """Return the vertices of the subdifferential; exact for small dyadic numbers."""
    values = corners @ x
    return corners[values == values.max()]


@st.composite
def gauges_and_vectors(draw, count=1):
    """Draw a gauge and vectors of small integers, so that ties and zeros are common."""
    size = draw(st.integers(1, 4))
    weights = draw(st.lists(st.integers(0, 4), min_size=size, max_size=size))
    falling = pg.SortedL1(sorted(weights, reverse=True))
    g = draw(st.sampled_from([falling, falling, pg.L1(weights), pg.LInf(size)]))
    vectors = st.lists(st.integers(-4, 4), min_size=size, max_size=size).map(np.array)
    return draw(st.sampled_from([1, 0.5, 3, 1, 0])) * g, *(draw(vectors) for _ in range(count))
