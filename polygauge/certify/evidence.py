"""What the checker takes in, and what it has established before it gives verdicts."""

from enum import StrEnum
from typing import NamedTuple

from flint import fmpq

from polygauge.gauges import Pattern
from polygauge.inputs import Floats


class Verdict(StrEnum):
    """The outcome for one claim. Only "proved" is truthy.

    Examples
    --------
    >>> import polygauge as pg
    >>> pg.Verdict.UNDECIDED == "undecided", bool(pg.Verdict.UNDECIDED)
    (True, False)
    """

    PROVED = "proved"
    REFUTED = "refuted"
    UNDECIDED = "undecided"

    def __bool__(self) -> bool:
        return self is Verdict.PROVED


class Witness(NamedTuple):
    """A solver's hints. A wrong one can make a verdict undecided, never false.

    Each point has the coefficients first and the intercept last (0 if the loss has none).
    """

    point: Floats  # near a minimiser, and with its pattern
    rival: Floats | None = None  # near another minimiser


class Interval(NamedTuple):
    """Exact bounds on a number; ``high`` is None where there is none."""

    low: fmpq
    high: fmpq | None

    @property
    def middle(self) -> fmpq:
        """The midpoint."""
        return (self.low + self.high) / 2


class Minimiser(NamedTuple):
    """An exact minimiser, proved to have this pattern and to lie within ``point ± radius``."""

    pattern: Pattern
    point: Floats
    radius: Floats
    unique: Verdict


class Evidence(NamedTuple):
    """Proved facts about a problem and about the answer under test."""

    answer: Floats
    pattern: Pattern  # of the answer
    value: Interval  # of the answer
    optimum: Interval
    norms: Floats  # upper bounds on the columns' weighted norms
    minimiser: Minimiser | None
    method: str
    pattern_is_impossible: bool = False
    obstacle: str = ""  # why more was not proved
