"""Every minimiser of a small sum of mapped gauges, exactly. It uses nothing of polygauge.

Each term is written out as the largest of the linear functions that its vertices give. An active
set method in integers finds a minimiser and multipliers. All minimisers share its fit, and are
points where the vertices with positive multipliers attain their maxima.
"""

import functools
import math
from fractions import Fraction

import numpy as np

from tests.oracle import exact, is_feasible, null_space


def integers(values):
    """Return integers and their common denominator."""
    array = np.asarray(values)
    ratios = [v.as_integer_ratio() for v in array.ravel().tolist()]
    unit = math.lcm(*(q for _, q in ratios))
    return np.array([p * (unit // q) for p, q in ratios], object).reshape(array.shape), unit


def has_solution(zero, weak, strict):
    """Say whether some z has zero @ z == 0, weak @ z >= 0 and strict @ z > 0 (Motzkin)."""
    basis = null_space(zero)
    if not basis:
        return False
    basis = np.array(basis).T
    weak, strict = weak @ basis, strict @ basis
    if basis.shape[1] == 1:
        return any((way * weak >= 0).all() and (way * strict > 0).all() for way in (1, -1))
    columns = {(*row, 0) for row in weak} | {(*row, 1) for row in strict}
    target = np.array([0] * basis.shape[1] + [1], object)
    return not is_feasible(np.array(sorted(columns), object).T, target)


def attaining(vertices, z):
    """Return the indices of the vertices that are largest at z."""
    values = vertices @ z
    return frozenset((values == values.max()).nonzero()[0].tolist())


class CompositeOracle:
    """The problem of minimising the pieces plus ``max(vertices @ x)`` for each term's vertices.

    Pieces are as for ``Oracle``, and points end in the intercept. Vertices are integers with a
    denominator. ``hint`` is where the search starts, and has no effect on the result.

    Vertices may have one more column, for a constant. ``form`` adds half a quadratic form of
    (x, 1), and ``walls`` demands ``walls @ (x, 1) <= 0``; both are exact. With no minimiser,
    ``optimum`` is infinite, and ``point`` is None.
    """

    def __init__(self, pieces, terms, hint, form=None, walls=None):
        p, forms = len(hint) - 1, []
        lift = np.delete(np.eye(p + 2, dtype=int), p, axis=0).astype(object)
        if form is not None:
            form, unit = integers(form)
            forms.append((lift.T @ form @ lift, unit))
        for X, y, has_intercept, W in pieces:
            data, data_unit = integers(np.column_stack([X, np.full(len(y), has_intercept), -y]))
            W, unit = integers(W)
            forms.append(((data.T * W) @ data, unit * data_unit**2))
        self._unit = math.lcm(*(unit for _, unit in [*forms, *terms]))
        # Both act on (x, intercept, 1): the loss is half the form, over the unit.
        self._form = sum(form * (self._unit // unit) for form, unit in forms)
        self._terms = [V @ lift[: V.shape[1]] * (self._unit // unit) for V, unit in terms]
        self._eye = np.eye(len(self._form), dtype=int).astype(object)
        # The walls are one more term, whose first vertex, 0, must stay the largest.
        cone = np.zeros((1, p + 1), object)
        if walls is not None:
            cone = np.vstack([cone, *(integers(wall)[0] for wall in walls)])
            excess = CompositeOracle([], [(cone, 1)], hint, form=np.zeros((p + 1, p + 1), int))
            if excess.optimum > 0:
                self.point, self.optimum = None, math.inf
                return
            hint = excess.point
        terms = [*self._terms, cone @ lift]
        z, bearing = self._search(self._lift(hint), terms)
        if z is None:
            self.point, self.optimum = None, -math.inf
            return
        self.point = exact(z[:-1]) / z[-1]
        self.optimum = self.objective(self.point)
        # The minimisers are the z with zero @ z == 0, weak @ z >= 0 and a last entry of 1.
        H = self._form[:-1, :-1]
        zero = [np.column_stack([H * z[-1], -H @ z[:-1]])]
        if not any(piece[2] for piece in pieces):
            zero.append(self._eye[-2:-1])
        pairs = list(zip(terms, bearing, strict=True))
        self._zero = np.vstack([*zero, *(V[own] - V[own[0]] for V, own in pairs)])
        self._weak = np.vstack([V[own[0]] - V for V, own in pairs])
        self._z = z

    @staticmethod
    def _lift(point):
        z, unit = integers(point)
        return np.array([*z, unit], object)

    def objective(self, point):
        """Return loss plus penalty."""
        return sum(self.parts(point))

    def parts(self, point):
        """Return the loss and the penalty."""
        z = self._lift(point)
        loss = Fraction(z @ self._form @ z, 2 * self._unit * z[-1] ** 2)
        return loss, Fraction(sum((V @ z).max() for V in self._terms), self._unit * z[-1])

    def _search(self, z, terms):
        """Return a minimiser, and the vertices with positive multipliers; by Bland's rule."""
        n = len(z) - 1
        active = [[int((V @ z).argmax())] for V in terms]
        for _ in range(2000):
            names = [(k, j) for k, own in enumerate(active) for j in own[1:]]
            system = np.zeros((n + len(names), n + len(names) + 1), object)
            system[:n, :n] = self._form[:n, :n]
            for row, (k, j) in enumerate(names, n):
                system[row, :n] = system[:n, row] = (terms[k][j] - terms[k][active[k][0]])[:n]
            pull = sum(V[own[0]] for V, own in zip(terms, active, strict=True))
            system[:n, -1] = (self._form @ z + pull * z[-1])[:n]
            basis = null_space(system)
            step = next((v for v in basis if v[-1]), None)
            if step is None:  # the objective falls along a line
                step = next(v for v in basis if v[:n] @ system[:n, -1])
                step = -step if step[:n] @ system[:n, -1] > 0 else step
            d = np.array([*step[:n], 0], object)
            stops = [(Fraction(1, step[-1]), -1, -1)] if step[-1] else []
            for k, (V, own) in enumerate(zip(terms, active, strict=True)):
                values, rates = V @ z, V @ d
                rooms, rates = values[own[0]] - values, rates - rates[own[0]]
                stops += [(Fraction(rooms[j], rates[j]), k, j) for j in (rates > 0).nonzero()[0]]
            if not stops:
                return None, None
            length, k, j = min(stops)
            total = step[-1] * z[-1]
            z = z * length.denominator + d * length.numerator
            z //= math.gcd(*z)
            if k >= 0:
                active[k].append(int(j))
                continue
            shares = dict(zip(names, step[n:-1], strict=True))
            for k, own in enumerate(active):
                shares[k, own[0]] = total - sum(shares[k, j] for j in own[1:])
            shares[len(terms) - 1, 0] = 1  # the forces on walls have no limit
            negative = [name for name, share in shares.items() if share < 0]
            if not negative:
                return z, [[j for j in own if shares[k, j]] for k, own in enumerate(active)]
            k, j = min(negative)
            active[k].remove(j)
        raise AssertionError("the search does not end")

    def faces(self, point):
        """Return each term's subdifferential at a point, as a set of indices of vertices."""
        return [attaining(V, self._lift(point)) for V in self._terms]

    @functools.cached_property
    def unique(self):
        """Whether no direction from the minimiser found leads to another."""
        zero, weak = np.vstack([self._zero, self._eye[-1:]]), self._weak[self._weak @ self._z == 0]
        ways = (way * d[None] for d in null_space(zero) for way in (1, -1))
        return not any(has_solution(zero, weak, way) for way in ways)

    def has_minimiser_with(self, faces):
        """Say whether some minimiser has exactly these subdifferentials."""
        if faces == self.faces(self.point):
            return True
        if self.unique or not all(faces):
            return False
        zero, strict = [self._zero], [self._eye[-1:]]
        for V, face in zip(self._terms, faces, strict=True):
            gaps = V[min(face)] - V
            zero.append(gaps[sorted(face)])
            strict.append(np.delete(gaps, sorted(face), axis=0))
        return has_solution(np.vstack(zero), self._weak, np.vstack(strict))

    def has_minimiser_within(self, point, radius):
        """Say whether some minimiser differs from the point by at most ``radius``, entrywise."""
        point, radius = exact(point), exact(radius)
        if (abs(point - self.point) <= radius).all():
            return True
        if self.unique:
            return False
        eye = self._eye[:-1, :-1]
        box = [np.column_stack([way * eye, radius - way * point]) for way in (1, -1)]
        weak = np.vstack([self._weak, integers(np.vstack(box))[0]])
        return has_solution(self._zero, weak, self._eye[-1:])
