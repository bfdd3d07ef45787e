"""The normal form that solver and checker work on."""

from fractions import Fraction
from typing import Any, cast

from polygauge.gauges.gauge import Gauge, require_gauge
from polygauge.gauges.weighted import AbsoluteGauge
from polygauge.problem.loss import Loss


class Problem:
    """The problem of minimising ``loss(x) + penalty(x)``.

    Parameters
    ----------
    loss : Loss
    penalty : Gauge
        Of the same size as the loss.

    Examples
    --------
    >>> import polygauge as pg
    >>> problem = pg.Problem(pg.LeastSquares(None, [9, -5, 2]), pg.SortedL1([3, 2, 1]))
    >>> problem.objective([6, -3, 1])
    32.0
    """

    def __init__(self, loss: Loss, penalty: Gauge, *, _offset: Fraction = Fraction(0)) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(
                f"loss must be a loss, such as pg.LeastSquares(X, y), not {type(loss).__name__}"
            )
        require_gauge(penalty, "penalty")
        if penalty.size != loss.size:
            raise ValueError(
                f"penalty takes {penalty.size} coordinates but the loss has {loss.size}; pass "
                "one weight, or one column of the gauge's map, for each column of X"
            )
        # The offset is the constant term of a cvxpy objective.
        self._loss, self._penalty, self._offset = loss, penalty, _offset

    @property
    def loss(self) -> Loss:
        """The smooth part."""
        return self._loss

    @property
    def penalty(self) -> Gauge:
        """The gauge, with its scale."""
        return self._penalty

    @property
    def _is_absolute(self) -> bool:
        """Whether the penalty is one sorted or weighted L1 norm, which has methods of its own."""
        return isinstance(self._penalty, AbsoluteGauge)

    @property
    def _absolute(self) -> AbsoluteGauge:
        return cast(AbsoluteGauge, self._penalty)

    @property
    def size(self) -> int:
        """The number of coefficients, without the intercept."""
        return self._penalty.size

    def objective(self, x: Any, intercept: float | None = None) -> float:
        """Return ``loss(x) + penalty(x)`` in floating point, by default at the best intercept."""
        return self._loss(x, intercept) + self._penalty(x) + float(self._offset)

    def __repr__(self) -> str:
        return f"Problem({self._loss!r}, {self._penalty!r})"
