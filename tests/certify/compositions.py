"""Small seeded sums of mapped gauges, each also written out by its vertices."""

import itertools
from fractions import Fraction
from typing import NamedTuple

import ecos
import numpy as np
import scipy.sparse as sp

import polygauge as pg
from polygauge.gauges.maps import as_map
from polygauge.gauges.max_linear import maximum_term
from polygauge.gauges.ordered_sum import OrderedSum
from tests.certify.cases import Piece, pick
from tests.composite_oracle import CompositeOracle, attaining, integers
from tests.oracle import exact, null_space

KINDS = ["integer", "tenths", "real", "oracle", "units", "signed"]


class Part(NamedTuple):
    """A gauge, which is also ``scale * max(vertices @ map @ x)``."""

    gauge: pg.Gauge
    vertices: np.ndarray
    map: np.ndarray
    scale: Fraction = Fraction(1)
    is_oracle: bool = False

    def after(self, D, gauge=None):
        return self._replace(gauge=gauge or self.gauge @ D, map=self.map @ exact(D))

    def times(self, factor):
        return self._replace(gauge=factor * self.gauge, scale=self.scale * Fraction(factor))

    def written_out(self):
        (V, unit), (A, map_unit) = integers(self.vertices), integers(self.map * self.scale)
        return V @ A, unit * map_unit

    def face(self, pattern):
        """Return the vertices that a pattern of polygauge's stands for."""
        if not self.is_oracle:
            return attaining(integers(self.vertices)[0], pattern.labels.astype(object))
        spanning = [[Fraction(int(v.p), int(v.q)) for v in row] + [1] for row in pattern._vertices]
        normals = null_space(integers(np.array(spanning, object))[0])
        lifted = ([*vertex, 1] for vertex in exact(self.vertices))
        return frozenset(j for j, v in enumerate(lifted) if not any(n @ v for n in normals))


class Composition(NamedTuple):
    pieces: list[Piece]
    parts: list[Part]

    def problem(self):
        first, *rest = (piece.loss() for piece in self.pieces)
        return pg.Problem(sum(rest, first), sum(part.gauge for part in self.parts))

    def oracle(self, hint):
        terms = [part.written_out() for part in self.parts]
        return CompositeOracle([piece.plain() for piece in self.pieces], terms, hint)

    def faces(self, pattern):
        patterns = getattr(pattern, "parts", [pattern])
        return [part.face(own) for part, own in zip(self.parts, patterns, strict=True)]

    def by_ecos(self):
        """Return the optimum, over (x, intercept, twice the loss, the value of each term)."""
        p, count = self.parts[0].map.shape[1], len(self.parts)
        eye, rows, limits = np.eye(p + 2 + count), [], []
        for k, part in enumerate(self.parts):
            V, unit = part.written_out()
            rows.append((V / unit).astype(float) @ eye[:p] - eye[p + 2 + k])
        if not any(piece.intercept for piece in self.pieces):
            rows.append(np.array([eye[p], -eye[p]]) - eye[p + 1])
        linear = sum(map(len, rows))
        rows.append(-eye[[p + 1, p + 1]])
        limits += [np.zeros(linear), [1, -1]]
        for X, y, has_intercept, W in (piece.plain() for piece in self.pieces):
            roots = 2 * np.sqrt(W.astype(float))
            rows.append(roots[:, None] * (X @ eye[:p] + has_intercept * eye[p]))
            limits.append(roots * y)
        G, h = sp.csc_matrix(np.vstack(rows)), np.concatenate(limits)
        cost, cones = eye[p + 1] / 2 + eye[p + 2 :].sum(0), {"l": linear, "q": [len(h) - linear]}
        return ecos.solve(cost, G, h, cones, verbose=False)["info"]["pcost"]


def _draw(rng, kind, *shape):
    if kind == "real" or (kind not in ("integer", "tenths") and rng.random() < 0.3):
        return rng.normal(size=shape)
    return rng.integers(-2, 3, shape) * (1.0 if kind == "integer" else pick(rng, 1.0, 1.0, 0.1))


def _matrix(rng, kind, m, p):
    D = _draw(rng, kind, m, p)
    i, j = rng.integers(m, size=2)
    if rng.random() < 0.35:
        D[i] = pick(rng, D[j], -D[j], 2 * D[j], D[j] + D[0], 0)
    return D


def arrangements(w, is_ordered, has_signs):
    orders = set(itertools.permutations(w)) if is_ordered else [tuple(w)]
    if has_signs:
        orders = {v for order in orders for v in itertools.product(*({a, -a} for a in order))}
    return np.array(sorted(orders))


def _base(rng, kind, m, family):
    w, eye = abs(_draw(rng, kind, m)) + pick(rng, 0, 1), exact(np.eye(m))
    falling = np.sort(w)[::-1]
    if family == "L1":
        return Part(pg.L1(w), arrangements(w, False, True), eye)
    if family == "sorted":
        return Part(pg.SortedL1(falling), arrangements(falling, True, True), eye)
    if family == "OWA":
        w = (falling - falling.mean()) * (np.ptp(falling) > 1e-3)
        return Part(pg.OWA(w), arrangements(exact(w) - exact(w).sum() / m, True, False), eye)
    if family == "ordered":
        w = np.sort(rng.integers(-3, 4, m))[::-1] / 4
        return Part(OrderedSum(w), arrangements(w, True, False), eye)
    V = _matrix(rng, kind, int(rng.integers(1, 6)), m)
    if family == "largest":
        V[:, 0] = 1 + abs(V[:, 0])
        return Part(pg.Gauge(m, (maximum_term(as_map(V, "V")),)), np.eye(len(V)), exact(V))
    V = np.vstack([V, -V[0] * pick(rng, 0, 1, 2)])
    full = V if not V.any(axis=1).all() else np.vstack([V, np.zeros(m)])
    if family == "oracle":
        gauge = pg.from_oracle(lambda z: full[(full @ z).argmax()], m)
        return Part(gauge, full, eye, is_oracle=True)
    return Part(pg.MaxLinear(V), np.eye(len(full)), exact(full))


def _part(rng, kind, p, family):
    m = int(rng.integers(1, 4 if family == "sorted" else 5))
    how = pick(rng, "plain", "differences", "edges", "subset", "dense", "dense", "twice")
    if how == "plain":
        return _base(rng, kind, p, family)
    if how == "subset":
        indices = rng.integers(p, size=m)
        part = _base(rng, kind, m, family)
        return part.after(np.eye(p)[indices], part.gauge.on(indices, p))
    if how == "twice":
        inner = _matrix(rng, kind, int(rng.integers(1, 4)), p)
        return _base(rng, kind, m, family).after(_matrix(rng, kind, m, len(inner))).after(inner)
    if how == "edges":
        edges = np.array([rng.permutation(p)[:2] for _ in range(m)])
        D = np.eye(p)[edges[:, 1]] + pick(rng, -1, -1, 1) * np.eye(p)[edges[:, 0]]
        if family == "L1" and not D.sum():
            part = _base(rng, kind, m, family)
            return part.after(D, pg.TotalVariation(edges, p, part.gauge.weights))
    elif how == "differences":
        D = np.diff(np.eye(p), int(rng.integers(1, p)), axis=0)
    else:
        D = _matrix(rng, kind, m, p)
        if kind != "integer" and rng.random() < 0.15:
            D = exact(rng.integers(-2, 3, (m, p))) / 3
    part = _base(rng, kind, len(D), family)
    is_sparse = D.dtype != object and rng.random() < 0.3
    return part.after(D, part.gauge @ sp.csr_array(D) if is_sparse else None)


def _piece(rng, kind, p):
    is_prox = kind == "signed" or rng.random() < 0.35
    n = p if is_prox else int(rng.integers(1, 8))
    X = None if is_prox else _matrix(rng, kind, p, n).T
    weights = None
    if rng.random() < 0.25:
        weights = rng.integers(kind == "signed", 4, n) * pick(rng, 1.0, 0.1)
        weights[0] = 1
    intercept = kind != "signed" and rng.random() < (0.1 if is_prox else 0.35)
    y = 3 * _draw(rng, kind, n) + intercept * pick(rng, 0, 0, 100)
    scale = pick(rng, Fraction(1), Fraction(1), Fraction(1, n))
    return Piece(X, y, intercept, weights, scale, rng.random() < 0.2)


def make_composition(seed):
    """Return the composition with this number."""
    rng, kind = np.random.default_rng([seed, 2]), KINDS[seed % len(KINDS)]
    p = pick(rng, 2, 2, 3, 3, 3, 4)
    families = [pick(rng, "L1", "L1", "sorted", "OWA", "max") for _ in range(pick(rng, 1, 2, 2, 3))]
    if kind in ("oracle", "signed"):
        families[0] = "oracle" if kind == "oracle" else pick(rng, "ordered", "largest")
    scales = (1, 0.5, 0.25) if kind == "integer" else (1, 0.5, 0.1, 0.1, 0.3, Fraction(1, 3))
    parts = [_part(rng, kind, p, family).times(pick(rng, *scales)) for family in families]
    pieces = [_piece(rng, kind, p)]
    if rng.random() < 0.1:
        pieces.append(Piece(None, np.zeros(p), scale=Fraction(pick(rng, 1, 0.1))))
    if kind == "units":
        a, b, c = (pick(rng, 10.0**k, 2.0 ** (3 * k)) for k in rng.integers(-18, 19, 3).tolist())
        pieces = [
            piece._replace(y=a * piece.y, scale=piece.scale * Fraction(b)) for piece in pieces
        ]
        factor = Fraction(a) * Fraction(b) / Fraction(c)
        parts = [part.after(c * np.eye(p)).times(factor) for part in parts]
    return Composition(pieces, parts)
