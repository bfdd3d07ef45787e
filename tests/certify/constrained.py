"""Small seeded problems with constraints, shifts and forms, each also written out exactly."""

import functools
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

import polygauge as pg
from tests.certify.cases import Piece, pick
from tests.certify.compositions import Part, _base, _draw, _matrix, _piece
from tests.composite_oracle import CompositeOracle
from tests.oracle import exact

KINDS = ["integer", "tenths", "real", "integer", "units"]


def vertices_of(part):
    """Return the affine functions of (x, 1) whose largest is the part."""
    V, unit = part.written_out()
    return exact(V) / unit


class Band(NamedTuple):
    """``lower <= A @ x <= upper``."""

    A: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_box: bool = False

    def constraint(self):
        return Bounds(*self[1:3]) if self.is_box else LinearConstraint(*self[:3])

    def walls(self):
        sides = np.vstack([np.c_[self.A, -self.upper], np.c_[-self.A, self.lower]])
        return exact(sides[np.isfinite(sides[:, -1])])

    def allowances(self, sizes):
        """Return the least and the most that a tolerance of 1 may allow at each wall."""
        return (abs(self.walls()) @ sizes,) * 2


class Ball(NamedTuple):
    """The sum of the parts is at most the bound."""

    parts: list[Part]
    bound: float

    def constraint(self):
        return pg.AtMost(sum(part.gauge for part in self.parts), self.bound)

    def walls(self):
        total = exact([[0] * (self.parts[0].map.shape[1] - 1) + [-self.bound]])
        for part in self.parts:
            total = (total[:, None] + vertices_of(part)).reshape(-1, total.shape[1])
        return total

    def allowances(self, sizes):
        most = sum(
            part.scale * abs(exact(part.vertices)).max(axis=0) @ abs(part.map) @ sizes
            for part in self.parts
        )
        return (abs(self.walls()) @ sizes).max(), 2 * (most + abs(Fraction(self.bound)))


class Program(NamedTuple):
    pieces: list[Piece]
    P: np.ndarray
    q: np.ndarray
    parts: list[Part]
    limits: list[Band | Ball]

    def problem(self):
        loss = sum((piece.loss() for piece in self.pieces), pg.Quadratic(self.P, self.q))
        penalty = sum(part.gauge for part in self.parts) if self.parts else None
        return pg.Problem(loss, penalty, constraints=[c.constraint() for c in self.limits])

    def oracle(self, hint, shift=0):
        """Return the oracle, with ``shift`` times its diagonal added to P."""
        P, q = exact(self.P), exact(self.q)
        P = (P + P.T) / 2 + Fraction(shift) * np.diag(P.diagonal())
        form = np.vstack([np.column_stack([P, q]), np.append(q, 0)])
        walls = [wall for limit in self.limits for wall in limit.walls()]
        pieces = [piece.plain() for piece in self.pieces]
        terms = [part.written_out() for part in self.parts]
        return CompositeOracle(pieces, terms, hint, form, walls)

    def faces(self, pattern):
        patterns = getattr(pattern, "parts", [pattern]) if self.parts else []
        return [part.face(own) for part, own in zip(self.parts, patterns, strict=True)]


def _shifted_part(rng, kind, p, unit, most):
    is_plain = p <= most and rng.random() < 0.5
    m = p if is_plain else int(rng.integers(1, most + 1))
    part = _base(rng, kind, m, pick(rng, "L1", "L1", "sorted", "OWA", "max"))
    D = np.eye(p) if is_plain else _matrix(rng, kind, m, p)
    c = unit * _draw(rng, kind, m) * pick(rng, 0, 1, 1)
    gauge = part.gauge.at(None if is_plain else D, c) if c.any() else part.gauge @ D
    return part.after(np.c_[D, c], gauge).times(pick(rng, 1, 1, 0.5, 0.1, Fraction(1, 3)))


def _limit(rng, kind, inside, unit):
    """Return a constraint that ``inside`` usually meets, often with no room to spare."""
    p, how = len(inside), pick(rng, "equal", "rows", "plain", "box", "box", "ball", "ball")
    miss = unit * (rng.random() < 0.15) * pick(rng, 1, 1, 3, 2.0**-30, 2.0**-52)
    scale = 10.0 ** int(rng.integers(-8, 9)) if kind == "units" else 1.0
    if how == "ball":
        count = pick(rng, 1, 1, 2)
        parts = [_shifted_part(rng, kind, p, unit, 4 - count).times(scale) for _ in range(count)]
        room = unit * pick(rng, 0, 0.5, 1, 2) - miss
        return Ball(parts, sum(part.gauge(inside) for part in parts) + scale * room)
    m, eye = int(rng.integers(1, p + 1 + (how != "equal"))), np.eye(p)
    if how == "plain":
        first, second = (eye[rng.integers(p, size=m)] for _ in range(2))
        A = (first + rng.integers(-1, 2, (m, 1)) * second) * pick(rng, 1, 1, -2, 3, 0.1)
    else:
        A = eye if how == "box" else _matrix(rng, kind, m, p)
    A = A if how == "box" else scale * A
    scale = 1.0 if how == "box" else scale
    middle = A @ inside + scale * miss * rng.integers(-2, 3, len(A))
    rooms = rng.choice([0, 0.5, 1, 2, np.inf, np.inf], (2, len(A)))
    below, above = 0 * np.ones((2, len(A))) if how == "equal" else unit * scale * rooms
    return Band(A, middle - below, middle + above, how == "box")


def make_program(seed):
    """Return the program with this number."""
    rng, kind = np.random.default_rng([seed, 4]), KINDS[seed % len(KINDS)]
    p, draw = pick(rng, 1, 2, 2, 3, 3, 3, 4), functools.partial(_draw, rng, kind)
    unit, weight = (
        pick(rng, 10.0**k, 2.0 ** (3 * k)) if kind == "units" else 1.0
        for k in rng.integers(-9, 10, 2).tolist()
    )
    smooth = pick(rng, "linear", "linear", "form", "form", "squares", "squares", "both", "none")
    pieces, P = [], np.zeros((p, p))
    if smooth in ("squares", "both"):
        piece = _piece(rng, kind, p)
        pieces = [piece._replace(y=unit * piece.y, scale=piece.scale * Fraction(weight))]
    if smooth in ("form", "both"):
        root = _matrix(rng, kind, int(rng.integers(1, p + 3)), p)
        P = weight * (root.T @ root)
        P[0, -1] *= 1 + (rng.random() < 0.1) * 2.0**-52
    has_tilt = smooth == "linear" or (smooth != "none" and rng.random() < 0.6)
    q = weight * unit * pick(rng, 1, 3) * draw(p) * has_tilt
    parts = [
        _shifted_part(rng, kind, p, unit, 3).times(weight * unit)
        for _ in range(pick(rng, smooth == "none", 1, 1, 2))
    ]
    inside = unit * draw(p) / 2
    limits = [_limit(rng, kind, inside, unit) for _ in range(pick(rng, 0, 1, 1, 2, 2, 3))]
    return Program(pieces, P, q, parts, limits)
