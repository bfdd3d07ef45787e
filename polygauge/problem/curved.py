"""Constraints that put ``rows @ (x, 1)`` in a curved cone."""

from typing import Any

import numpy as np

from polygauge.gauges.curved_cones import (
    CurvedCone,
    SecondOrderCone,
    SemidefiniteCone,
    TripleCones,
)
from polygauge.gauges.maps import as_map, exact_number
from polygauge.gauges.term import Term
from polygauge.inputs import Floats, as_vector, require_in_range
from polygauge.linalg.rows import Rows
from polygauge.problem.constraints import Constraint


class Curved(Constraint):
    """Its multiplier m lies in the dual cone, and adds ``-m @ rows @ (x, 1)`` to the Lagrangian."""

    is_limit = False
    is_curved = True

    def __init__(self, cone: CurvedCone, rows: Rows, name: str) -> None:
        if not len(rows) or len(rows) != cone.size or cone.size % cone.width:
            raise ValueError(f"{name} has {len(rows)} rows, but its cone takes {cone.width} each")
        self.name, self.terms = name, (Term(cone, rows),)

    def multiplier(self, duals: list[Floats]) -> Any:
        return 0.0 - duals[0]

    def __repr__(self) -> str:
        return self.name


class SecondOrder(Curved):
    """The first row is at least the Euclidean norm of the others."""

    def __init__(self, rows: Rows, name: str) -> None:
        super().__init__(SecondOrderCone(len(rows), len(rows)), rows, name)


class Exponential(Curved):
    """Each three consecutive rows (x, y, z) lie in the closure of ``y * exp(x / y) <= z``."""

    def __init__(self, rows: Rows, name: str) -> None:
        super().__init__(TripleCones(len(rows)), rows, name)


class Power(Curved):
    """Each three consecutive rows (x, y, z) have ``x**alpha * y**(1 - alpha) >= abs(z)``."""

    def __init__(self, rows: Rows, alphas: Any, name: str) -> None:
        given = np.ravel(alphas).astype(np.float64)
        if len(given) not in (1, len(rows) // 3) or not ((given > 0) & (given < 1)).all():
            raise ValueError(f"{name} needs one exponent between 0 and 1 for each three rows")
        exponents = np.broadcast_to(given, len(rows) // 3).copy()
        super().__init__(TripleCones(len(rows), exponents), rows, name)


class Semidefinite(Curved):
    """The rows list a matrix column by column, whose symmetric part is positive semidefinite."""

    def __init__(self, rows: Rows, order: int, name: str) -> None:
        super().__init__(SemidefiniteCone(order), rows, name)


class NormAtMost(SecondOrder):
    """The constraint ``norm(A @ x + c) <= radius``, in the Euclidean norm.

    Its multiplier is one number, at least 0: the rate at which the optimum falls with the radius.

    Parameters
    ----------
    A : array_like, SciPy sparse matrix or None
        None is the identity.
    c : array_like or None
        None is 0. With no A, it must be given, since it tells the size.
    radius : float

    Examples
    --------
    >>> import polygauge as pg
    >>> ball = pg.NormAtMost(None, [0, 0, 0], 2.5)
    >>> loss = pg.LeastSquares(None, [4, -5, 0.5])
    >>> solution = pg.solve(pg.Problem(loss, pg.L1([1, 1, 1]), constraints=[ball]))
    >>> solution.x, solution.status
    (array([ 1.5, -2. ,  0. ]), 'optimal')
    """

    def __init__(self, A: Any, c: Any, radius: Any) -> None:
        if A is None and c is None:
            raise ValueError("A and c are both None; for a ball around 0, pass c=np.zeros(size)")
        rows = None if A is None else as_map(A, "A")
        count = None if rows is None else len(rows)
        shift = np.zeros(count or 0) if c is None else as_vector(c, "c", count, "row of A")
        require_in_range(shift, "c")
        if not as_vector(radius, "radius", 1, "constraint")[0] >= 0:
            raise ValueError(f"radius is {radius}; pass a number that is at least 0")
        places = np.arange(len(shift))
        rows = Rows.picking(places, len(shift)) if rows is None else rows
        unit = Rows.picking(np.array([rows.width]), rows.width + 1)
        head = Rows.from_dense(np.array([[exact_number(np.ravel(radius)[0])]])) @ unit
        adding = Rows.pairing(places, 1, np.full(len(rows), len(rows)), shift, len(rows) + 1)
        tail = adding @ Rows.stack([rows.widened(), unit])
        name = f"NormAtMost({len(rows)} x {rows.width}, {radius})"
        super().__init__(Rows.stack([head, tail]), name)

    def multiplier(self, duals: list[Floats]) -> float:
        return float(0.0 - duals[0][0])
