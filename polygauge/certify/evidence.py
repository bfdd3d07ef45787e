"""What the checker takes in, and what it has established before it gives verdicts."""

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from flint import fmpq

from polygauge.gauges import Pattern
from polygauge.inputs import Floats, Ints, Numbers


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
    # The rest is for sums and maps of gauges.
    duals: tuple[Floats, ...] = ()  # a subgradient of each term's base
    margin: float = 1e-9  # how near to an inequality of its ball a dual counts as on it
    walls: Ints = np.zeros(0, np.int64)  # those that hold the minimiser back
    queries: Mapping[int, tuple[Numbers, ...]] = MappingProxyType({})  # for each oracle's term


class Obstacle(Exception):
    """Why a proof cannot go on."""


class Interval(NamedTuple):
    """Exact bounds on a number; None where there is none."""

    low: fmpq
    high: fmpq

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
    exact: Numbers | None = None  # the minimiser itself, where it is known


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
    size: Interval | None = None  # of |loss| + |penalty| at the answer, if that is not its value
    extent: float = 0.0  # bounds the penalty's change when each entry moves by its own size
    is_rough: bool = False  # whether the answer hides part of its pattern
    assumptions: tuple[str, ...] = ()
    # What a better witness would have: other walls, or more queries.
    advice: Ints | None = None
    missed: Mapping[int, Numbers] = MappingProxyType({})
