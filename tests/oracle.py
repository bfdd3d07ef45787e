"""Every minimiser of a small problem, by brute force in Fractions. It uses nothing of polygauge.

Both penalties are linear on each *cell*: the cone of a chain of sign vectors, each of which agrees
with the next wherever it is nonzero. Some minimiser is the only stationary point on the span of
its cell, so trying all cells finds one. All minimisers share its slope, and are the combinations
of the sign vectors that are tight for this slope which have the same fit.
"""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np


def exact(values):
    """Return an array of Fractions."""
    array = np.asarray(values)
    return np.array([Fraction(v) for v in array.ravel().tolist()], object).reshape(array.shape)


def _integers(values):
    """Return integers and their common denominator, for speed."""
    array = np.asarray(values)
    ratios = [v.as_integer_ratio() for v in array.ravel().tolist()]
    unit = math.lcm(*(q for _, q in ratios))
    return np.array([p * (unit // q) for p, q in ratios], object).reshape(array.shape), unit


def null_space(matrix):
    """Return a basis of the null space of an integer matrix, in integers."""
    rows, pivots, last = [list(row) for row in matrix], [], 1
    for column in range(matrix.shape[1]):
        k = len(pivots)
        found = next((i for i in range(k, len(rows)) if rows[i][column]), None)
        if found is None:
            continue
        rows[k], rows[found] = rows[found], rows[k]
        top = rows[k]
        # Bareiss's elimination: each division is exact.
        for i, row in enumerate(rows):
            if i != k:
                pairs = zip(row, top, strict=True)
                rows[i] = [(a * top[column] - row[column] * b) // last for a, b in pairs]
        pivots, last = [*pivots, column], top[column]
    basis = []
    for column in sorted(set(range(matrix.shape[1])) - set(pivots)):
        vector = np.zeros(matrix.shape[1], object)
        vector[column], vector[pivots] = last, [-row[column] for row in rows[: len(pivots)]]
        basis.append(vector if last > 0 else -vector)
    return basis


def is_feasible(A, b):
    """Say whether A @ c == b for some c >= 0: the simplex method's phase one, by Bland's rule."""
    table = exact(np.column_stack([A, b]))
    table[table[:, -1] < 0] *= -1
    costs, basis = table.sum(axis=0), list(range(A.shape[1], A.shape[1] + len(A)))
    while costs[-1] and (costs[:-1] > 0).any():
        j = int((costs[:-1] > 0).argmax())
        *_, i = min((row[-1] / row[j], basis[i], i) for i, row in enumerate(table) if row[j] > 0)
        top = table[i] / table[i, j]
        for k in table[:, j].nonzero()[0]:
            table[k] -= table[k, j] * top
        table[i], costs, basis[i] = top, costs - costs[j] * top, j
    return costs[-1] == 0


def _cell(x):
    heights = sorted({abs(v) for v in x if v}, reverse=True)
    return tuple(tuple((1 if v > 0 else -1) if abs(v) >= h else 0 for v in x) for h in heights)


@functools.cache
def _cells(size):
    points = itertools.product(range(-size, size + 1), repeat=size)
    return sorted({_cell(x) for x in points}, key=lambda cell: (len(cell), cell))


@functools.cache
def _sign_vectors(size):
    vectors = [g for g in itertools.product((-1, 0, 1), repeat=size) if any(g)]
    return np.array(sorted(vectors, key=np.count_nonzero, reverse=True), object)


def _likeliest_first(size, hint):
    own = _cell(hint)
    yield own
    signs = np.sign(np.array(hint, float))
    misfit = {
        tuple(g): (tuple(g) not in own) + 4 * bool((g * (g - signs)).any())
        for g in _sign_vectors(size)
    }
    yield from sorted(_cells(size), key=lambda cell: sum(map(misfit.get, cell)))


def _without_redundant(rays):
    """Drop, one by one, each ray that is a positive multiple of the sum of two that remain."""
    rays = list(rays)
    for g in rays.copy():
        others = set(rays) - {g}
        if any(
            tuple(k * a - b for a, b in zip(g, h, strict=True)) in others
            for h in others
            for k in (1, 2)
        ):
            rays.remove(g)
    return rays


class Oracle:
    """The problem of minimising ``sum of pieces + scale * penalty``; points end in the intercept.

    A piece ``(X, y, has_intercept, W)`` is ``0.5 * sum(W * (y - X @ x - intercept)**2)``. The
    weights go by rank if ``ordered``, and else by coordinate. ``hint`` orders the search, and has
    no effect on the result. The minimisers are the hull of ``points`` plus the cone of ``rays``.
    """

    def __init__(self, pieces, weights, ordered, scale=1, hint=None):
        self.size, self._ordered = len(weights), ordered
        self._has_intercept = any(piece[2] for piece in pieces)
        self._weights, unit = _integers(exact(weights) * Fraction(scale))
        self._weight_unit = unit
        # Twice the loss is the quadratic form of (x, intercept, -1) in moments / moment_unit.
        moments, moment_unit = 0, 1
        for X, y, has_intercept, W in pieces:
            data, data_unit = _integers(np.column_stack([X, np.full(len(y), has_intercept), y]))
            W, unit = _integers(W)
            unit *= data_unit**2
            moments = moments * unit + (data.T * W) @ data * moment_unit
            moment_unit *= unit
        self._moments, self._moment_unit = moments, moment_unit
        self._solve([0] * self.size if hint is None else list(hint))
        self.optimum = self.objective(self.points[0])
        self.unique = not self.rays and len({tuple(point) for point in self.points}) == 1

    def _penalty(self, x):
        return self._weights @ (np.sort(abs(x), axis=0)[::-1] if self._ordered else abs(x))

    def objective(self, point):
        """Return loss plus penalty."""
        z, unit = _integers(np.append(point, -1))
        loss = Fraction(z @ self._moments @ z, 2 * self._moment_unit * unit**2)
        return loss + Fraction(self._penalty(z[: self.size]), self._weight_unit * unit)

    def _solve(self, hint):
        p, moments, unit = self.size, self._moments, self._moment_unit
        mass = moments[p, p]
        if mass:  # take the best intercept for each x
            moments, unit = moments * mass - np.outer(moments[p], moments[p]), unit * mass
        # The objective, times a positive number, is x'Hx / 2 - q'x + unit * penalty + a constant.
        H, q = moments[:p, :p] * self._weight_unit, moments[:p, -1] * self._weight_unit
        signs = _sign_vectors(p)
        limits = unit * self._penalty(signs.T)
        for cell in _likeliest_first(p, hint):
            G = np.array(cell, object).reshape(-1, p)
            force = G @ q - unit * self._penalty(G.T)
            basis = null_space(np.column_stack([G @ H @ G.T, -force]))
            if len(basis) == 1 and (basis[0] > 0).all():
                x, t = basis[0][:-1] @ G, basis[0][-1]
                excess = signs @ (q * t - H @ x) - limits * t
                if (excess <= 0).all():
                    break
        else:
            raise AssertionError("no cell holds a minimiser")
        generators = [(x, t)]
        if flat := len(null_space(H)):
            tight = _without_redundant(map(tuple, signs[excess == 0]))
            columns = np.array([*([*g, 0] for g in tight), [0] * p + [1]], object)
            system = np.column_stack([H * t, -H @ x]) @ columns.T
            system //= math.gcd(*system.ravel()) or 1
            generators = []
            # The extreme rays of {c >= 0 : system @ c == 0} are its positive circuits.
            for count in range(1, p - flat + 2):
                for subset in map(list, itertools.combinations(range(len(columns)), count)):
                    basis = null_space(system[:, subset])
                    if len(basis) == 1 and (basis[0] > 0).all():
                        z = basis[0] @ columns[subset]
                        generators.append((z[:-1], z[-1]))
        self.points, self.rays, row = [], [], self._moments[p]
        for x, t in generators:
            z = exact([*map(Fraction, x), Fraction(row[-1] * t - row[:p] @ x, mass or 1)])
            if t:
                self.points.append(z / t)
            elif z.any():
                self.rays.append(z)
        if self._has_intercept and not mass:
            self.rays += [exact([0] * p + [sign]) for sign in (1, -1)]

    @functools.cached_property
    def vertices(self):
        """The vertices of the dual ball, times a positive number."""
        orders = itertools.permutations(self._weights) if self._ordered else [self._weights]
        signed = (itertools.product(*({w, -w} for w in order)) for order in set(map(tuple, orders)))
        return np.array(sorted(set(itertools.chain(*signed))), object)

    def face(self, x):
        """Return the subdifferential at x, as the set of its vertices' indices."""
        values = self.vertices @ _integers(x[: self.size])[0]
        return frozenset((values == values.max()).nonzero()[0].tolist())

    @functools.cached_property
    def faces(self):
        """The subdifferentials of all minimisers."""
        # The penalty is linear on the minimisers, so a mixture has the common part of the faces.
        faces = {self.face(point) for point in self.points}
        for face in {*faces, *map(self.face, self.rays)}:
            faces |= {face & other for other in faces}
        return faces

    def has_minimiser_within(self, point, radius):
        """Say whether some minimiser differs from the point by at most ``radius``, entrywise."""
        point, radius = exact(point), exact(radius)
        if any((abs(point - z) <= radius).all() for z in self.points):
            return True
        if self.unique:
            return False
        if self.objective(point) == self.optimum:
            return True
        Z, count = np.array(self.points + self.rays).T, 2 * len(point)
        total = [1] * len(self.points) + [0] * (len(self.rays) + count)
        A = np.vstack([np.hstack([np.vstack([Z, -Z]), np.eye(count, dtype=int)]), total])
        return is_feasible(A, np.array([*(point + radius), *(radius - point), 1], object))
