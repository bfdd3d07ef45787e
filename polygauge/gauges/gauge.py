"""What every gauge offers."""

from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any, Self

import numpy as np

from polygauge.gauges.pattern import Pattern
from polygauge.inputs import Floats, Ints, Numbers, as_scale, as_vector, read_only


class Gauge(ABC):
    """A polyhedral gauge ``g(x) = max(s @ x for s in B)``, where the polytope B holds 0.

    Gauges are immutable. ``c * g`` and ``g / c`` keep the factor apart from the weights, as an
    exact rational, so scaling rounds nothing.
    """

    # NumPy scalars then leave ``c * g`` to the gauge.
    __array_ufunc__ = None
    # Whether the weights go by rank, or by coordinate.
    _ordered: bool

    def __init__(self, weights: Floats) -> None:
        self._weights = weights
        self._scale = Fraction(1)

    @property
    def size(self) -> int:
        """The length of the vectors that the gauge takes."""
        return len(self._weights)

    @property
    def weights(self) -> Floats:
        """The weights as given, without ``scale``."""
        return read_only(self._weights)

    @property
    def scale(self) -> Fraction:
        """The exact product of the factors that the gauge was multiplied by."""
        return self._scale

    def __call__(self, x: Any) -> float:
        """Return the value at x."""
        return self._value(as_vector(x, "x", self.size))

    def polar(self, s: Any) -> float:
        """Return the dual gauge ``min{t >= 0 : s in t * B}``, which may be infinite.

        Zero minimises ``0.5 * ||y - X b||^2 + alpha * g(b)`` iff ``alpha >= g.polar(X.T @ y)``.

        Examples
        --------
        >>> import polygauge as pg
        >>> pg.SortedL1([3, 2, 1]).polar([2.5, -3, 0.5])
        1.1
        """
        return self._polar(as_vector(s, "s", self.size))

    def subgradient(self, x: Any) -> Floats:
        """Return the centre of the subdifferential ``{s in B : s @ x == g(x)}``.

        Examples
        --------
        >>> import polygauge as pg
        >>> pg.SortedL1([3, 2, 1]).subgradient([5, -5, 0])
        array([ 2.5, -2.5,  0. ])
        """
        return self.pattern(x).centre

    def pattern(self, x: Any) -> Pattern:
        """Return the pattern of x. Zeros and ties are read bit for bit, with no tolerance.

        Examples
        --------
        >>> import polygauge as pg
        >>> pg.SortedL1([3, 2, 1]).pattern([0.5, -7, 0.5])
        Pattern([ 1, -2,  1], dim=2)
        """
        return self._pattern(as_vector(x, "x", self.size))

    def __mul__(self, factor: Any) -> Self:
        return self._with(self._weights, self._scale * as_scale(factor, "the gauge's factor"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Self:
        return self * reciprocal(divisor, "the gauge's divisor")

    def _with(self, weights: Floats, scale: Fraction) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        if scale is not self._scale:
            other._scale = as_scale(scale, "the product of the gauge's factors")
        other._weights = weights
        return other

    def _active_weights(self) -> Floats:
        """The weights that shape the patterns: none do when the scale is 0."""
        return self._weights if self._scale else np.zeros(self.size)

    def __repr__(self) -> str:
        factor = "" if self._scale == 1 else f"{float(self._scale):g} * "
        return f"{factor}{type(self).__name__}({self._arguments()})"

    def _arguments(self) -> str:
        words = [f"{weight:.4g}" for weight in self._weights[:6]]
        if self.size > 6:
            words[3:] = ["...", f"{self._weights[-1]:.4g}"]
        return f"[{', '.join(words)}]"

    @abstractmethod
    def _value(self, x: Floats) -> float:
        """The value, as the scale times a sum of at most ``count_nonzero(x)`` products."""

    @abstractmethod
    def _polar(self, s: Floats) -> float: ...

    @abstractmethod
    def _prox(self, v: Floats, step: float) -> Floats: ...

    @abstractmethod
    def _pattern(self, x: Numbers) -> Pattern:
        """The pattern of a vector of floats, integers or exact rationals."""

    @abstractmethod
    def _restricted(self, coordinates: Ints) -> Self:
        """The gauge of these coordinates when all others are 0."""

    @abstractmethod
    def _entering(self, s: Floats, support: Ints) -> tuple[Floats, int]:
        """Rank the zeros by how hard s pulls at them, and count those that it would move."""


def reciprocal(divisor: Any, name: str) -> Fraction:
    """Return the exact reciprocal of a positive number."""
    exact = as_scale(divisor, name)
    if not exact:
        raise ZeroDivisionError(f"{name} is 0; divide by a positive number")
    return 1 / exact


def largest_ratio(tops: Floats, bottoms: Floats) -> float:
    """Return the largest ratio of non-negative numbers, where 0 / 0 is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.divide(tops, bottoms, out=np.zeros_like(tops), where=tops > 0).max())


def require_gauge(g: Any, name: str) -> None:
    """Refuse anything but a gauge."""
    if not isinstance(g, Gauge):
        raise TypeError(
            f"{name} must be a gauge, such as pg.SortedL1(w) or pg.L1(w), not {type(g).__name__}"
        )


def prox(g: Gauge, v: Any, step: float = 1.0) -> Floats:
    """Return the proximal point ``argmin_x 0.5 * ||x - v||^2 + step * g(x)``.

    Its zeros are exactly 0 and its ties are equal bit for bit. For a proof that rounding has not
    changed the pattern, solve ``pg.Problem(pg.LeastSquares(None, v), step * g)``.

    Parameters
    ----------
    g : Gauge
    v : array_like of length ``g.size``
    step : float, at least 0

    Examples
    --------
    >>> import polygauge as pg
    >>> pg.prox(pg.SortedL1([4, 3, 2, 1]), [8, -7.5, 3, 0.5])
    array([ 4.25, -4.25,  1.  ,  0.  ])
    """
    require_gauge(g, "g")
    return g._prox(as_vector(v, "v", g.size), float(as_scale(step, "step")))
