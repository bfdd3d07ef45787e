"""Small seeded problems, most of them degenerate, and ways to spoil a point."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import polygauge as pg
from tests.oracle import Oracle, exact

KINDS = ["integer", "kink", "real", "scaled", "tiny", "collinear", "uncentred", "pieces"]
TAMPERINGS = ["last bit", "split tie", "false tie", "flipped sign", "false zero", "nudge", "random"]


class Piece(NamedTuple):
    X: np.ndarray | None
    y: np.ndarray
    intercept: bool = False
    sample_weight: np.ndarray | None = None
    scale: Fraction = Fraction(1)
    sparse: bool = False

    def loss(self):
        X = sp.csc_array(self.X) if self.sparse and self.X is not None else self.X
        options = {"intercept": self.intercept, "sample_weight": self.sample_weight}
        return self.scale * pg.LeastSquares(X, self.y, **options)

    def plain(self):
        W = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        X = np.eye(len(self.y)) if self.X is None else self.X
        return X, self.y, self.intercept, exact(W) * self.scale


class Case(NamedTuple):
    pieces: list[Piece]
    weights: np.ndarray
    ordered: bool
    alpha: Fraction

    def problem(self):
        first, *rest = (piece.loss() for piece in self.pieces)
        gauge = (pg.SortedL1 if self.ordered else pg.L1)(self.weights)
        return pg.Problem(sum(rest, first), self.alpha * gauge)

    def oracle(self, hint=None):
        pieces = [piece.plain() for piece in self.pieces]
        return Oracle(pieces, self.weights, self.ordered, self.alpha, hint)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def _piece(rng, kind, p):
    n = p if rng.random() < 0.15 else int(rng.integers(1, 7))
    X, y = rng.integers(-2, 3, (n, p)).astype(float), rng.integers(-6, 7, n).astype(float)
    if kind in ("real", "collinear") or (kind != "integer" and rng.random() < 0.4):
        X, y = rng.normal(size=(n, p)), 4 * rng.normal(size=n)
    i, j = rng.integers(p, size=2)
    if rng.random() < 0.35:
        X[:, i] = pick(rng, X[:, j], -X[:, j], 2 * X[:, j], X[:, j] + X[:, 0], 0, 1)
    if rng.random() < 0.06:
        y = pick(rng, 0 * y, 0 * y + 3, X @ rng.integers(-2, 3, p))
    intercept, sample_weight = rng.random() < (0.8 if kind == "uncentred" else 0.3), None
    if rng.random() < 0.3:
        sample_weight = rng.integers(0, 4, n) * pick(rng, 1.0, 0.1)
        sample_weight[0] = 1
    if kind == "collinear":
        X = X[:, [j]] + 10.0 ** -rng.integers(1, 17) * X
    if kind == "uncentred":
        X = X + 10.0 ** rng.integers(0, 16, p) * (rng.random(p) < 0.7)
        y = y + pick(rng, 0, 10.0 ** rng.integers(0, 16))
    if kind == "tiny":
        # One entry stays large, since the norm of an input has a lower limit.
        X[0, 0], y[0], sample_weight = 1, 2, pick(rng, None, np.ones(n))
        X[:, 1:] *= pick(rng, 1, _tiny(rng, p - 1))
        for array in (X, y, sample_weight):
            if array is not None and rng.random() < 0.6:
                array.flat[1:] *= _tiny(rng, array.size - 1)
    X = None if n == p and rng.random() < 0.4 else pick(rng, X, np.asfortranarray(X))
    scale = pick(rng, Fraction(1), Fraction(1), Fraction(1, n), Fraction(7, 3))
    return Piece(X, y, intercept, sample_weight, scale, rng.random() < 0.3)


def _tiny(rng, size):
    return rng.choice([1, 1, 1, 1, 1e-20, 1e-45, 1e-90, 1e-155, 1e-162, 1e-300, 5e-324], size)


def _rescaled(rng, case):
    while True:
        a, b, c, d, e = rng.integers(-55, 56, 5) * (rng.random(5) < 0.7)
        a *= case.pieces[0].X is not None
        if abs(total := int(a + b + c + d - e)) <= 55:
            break
    a, b, c, d, e = (pick(rng, 10.0**k, 2.0 ** round(3.32 * k)) for k in (a, b, c, d, e))
    piece = case.pieces[0]
    weights = np.ones(len(piece.y)) if piece.sample_weight is None else piece.sample_weight
    X = None if piece.X is None else piece.X * a
    piece = piece._replace(X=X, y=piece.y * b, sample_weight=weights * c, scale=Fraction(d))
    factor = pick(rng, math.prod(map(Fraction, (a, b, c, d))) / Fraction(e), Fraction(10) ** total)
    return Case([piece], case.weights * e, case.ordered, case.alpha * factor)


def _kink(case, rng):
    """Return an alpha at or near alpha_max, or where a piece of the path would meet a wall."""
    (X, y, intercept, W), p = case.pieces[0].plain(), len(case.weights)
    slope = exact(X).T @ (W * (exact(y) - intercept * (W @ exact(y)) / W.sum()))
    tops, bottoms = abs(slope), exact(case.weights)
    if case.ordered:
        tops, bottoms = np.sort(tops)[::-1].cumsum(), bottoms.cumsum()
    kinks = [max((a / b for a, b in zip(tops, bottoms, strict=True) if b), default=Fraction(1))]
    if rng.random() < 0.7:
        alpha, step = kinks[0] * Fraction(int(rng.integers(1, 10)), 10), kinks[0] / 1000
        near = case._replace(alpha=alpha)
        x = near.oracle(pg.solve(near.problem()).x).points[0][:p]
        rate = case._replace(alpha=alpha + step).oracle(x).points[0][:p] - x
        walls = [(x[i], rate[i]) for i in range(p)]
        for i, j in zip(*np.triu_indices(p, 1), strict=True):
            walls += [(x[i] + s * x[j], rate[i] + s * rate[j]) for s in (1, -1) if case.ordered]
        meetings = [alpha - step * height / speed for height, speed in walls if speed]
        kinks = sorted((a for a in meetings if a > 0), key=lambda a: abs(a - alpha)) or kinks
    near = float(kinks[0])
    if not 1e-30 < near < 1e30:
        return case.alpha
    # Farther out, the floating-point proof starts to succeed.
    edge = near * (1 + pick(rng, -1, 1) * 2.0 ** -rng.integers(40, 52))
    sides = math.nextafter(near, 0), math.nextafter(near, math.inf)
    return Fraction(pick(rng, kinks[0], near, *sides, edge, edge))


def make_case(seed):
    """Return the case with this number."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    p, ordered = pick(rng, 1, 2, 2, 2, 3, 3, 3, 3, 4), rng.random() < 0.7
    pieces = [_piece(rng, kind, p)]
    if kind == "pieces":
        other = _piece(rng, pick(rng, "integer", "real", "uncentred"), p)
        ridge = Piece(None, np.zeros(p), sample_weight=pick(rng, None, np.arange(p)[::-1] + p % 2))
        ridge = ridge._replace(scale=Fraction(pick(rng, 1, 0.1, 1e-4, 1e-18, 0)))
        pieces += pick(rng, [other], [ridge], [ridge], [other, ridge])
    ones = np.ones(p)
    weights = pick(rng, rng.integers(0, 4, p) * ones, ones, ones.cumsum(), 3 * rng.random(p))
    if kind == "tiny":
        weights[0] = 1
        weights[1:] *= pick(rng, 1, _tiny(rng, p - 1))
    weights = np.sort(weights)[::-1] if ordered else weights
    alpha = Fraction(pick(rng, 1, 1, 2, 0.5, 0.1, Fraction(1, 3), 0.01))
    case = Case(pieces, weights, ordered, alpha * bool(rng.random() > 0.02))
    if kind == "kink":
        return case._replace(alpha=_kink(case, rng))
    if kind == "collinear":
        return case._replace(alpha=case.alpha / 10 ** pick(rng, 0, 0, 4, 8, 14))
    return _rescaled(rng, case) if kind == "scaled" else case


def tampered(rng, point, how):
    """Return a spoilt copy of a point, whose intercept is last."""
    point, p = point.copy(), len(point) - 1
    size = abs(point[:-1]).max() or 1.0
    i, j = rng.permutation(p)[[0, -1]]
    if how == "last bit":
        i = pick(rng, i, i, p if point[p] else i)
        point[i] = math.nextafter(point[i], pick(rng, -math.inf, math.inf))
    elif how == "split tie":
        tied = [k for k in range(p) if (abs(point[:-1]) == abs(point[k])).sum() > 1]
        i = pick(rng, *tied) if tied else i
        point[i] += (point[i] or size) * pick(rng, -1, 1) * 10.0 ** -rng.integers(3, 16)
    elif how == "false tie":
        point[i] = math.copysign(point[j], point[i])
    elif how == "flipped sign":
        point[i] = -point[i]
    elif how == "false zero":
        point[i] = 0
    elif how == "nudge":
        point *= 1 + pick(rng, -1, 1) * 10.0 ** -rng.uniform(1, 15)
    else:
        point[:-1] = size * pick(rng, rng.normal(size=p), rng.integers(-2, 3, p))
    return point + 0.0
