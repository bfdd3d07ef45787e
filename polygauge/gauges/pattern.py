"""The pattern of a vector: all that its subdifferential says about it."""

import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from polygauge.gauges.clusters import ClusterTable
from polygauge.gauges.face import Face
from polygauge.gauges.groups import Groups
from polygauge.inputs import Floats, Ints, Numbers, as_scale, as_vector, read_only
from polygauge.rationals import rational, rationals, rounded


class Pattern:
    """The set of vectors that share one subdifferential, as returned by ``g.pattern(x)``.

    ``P == Q`` when the sets are equal, whatever the scale of the gauge. ``P <= Q`` when P is
    nested in Q: Q's subdifferential lies inside P's, so P is at least as simple. See Graczyk,
    Schneider, Skalski and Tardivel (2023).

    Examples
    --------
    >>> import polygauge as pg
    >>> g = pg.SortedL1([5, 4, 3, 2, 1])
    >>> P = g.pattern([4, 0, -1.5, 1.5, -4])
    >>> P.labels, P.dim, P.clustered_weights
    (array([ 2,  0, -1,  1, -2]), 2, array([9., 5.]))
    >>> g.pattern([1, 0, -1, 1, -1]) <= P
    True
    """

    def __init__(self, face: Face, ranks: Ints, ordered: bool) -> None:
        # Each of the face's first blocks is a basis vector of the pattern space. Its height is
        # positive and above all heights of a lower rank. Rank 0 has no weight and any sign;
        # it lies below the others in magnitude if the gauge is ordered, and anywhere if not.
        self._face, self._ranks, self._ordered = face, ranks, ordered
        self._space = Groups(face.order[: len(face.signs)], face.signs, face.starts[: face.dim + 1])

    @property
    def size(self) -> int:
        """The length of the vectors."""
        return len(self._face.order)

    @property
    def dim(self) -> int:
        """The dimension of the pattern space, the span of the vectors with this pattern."""
        return self._face.dim

    @property
    def labels(self) -> Ints:
        """Signed ranks: 0 for a zero, ±1 for the smallest magnitude, and so on upwards.

        Magnitudes that equal weights do not tell apart share a rank, and a coordinate that meets
        only zero weights has rank 0. So the labels of L1 are the signs.
        """
        return read_only(self._labels)

    @cached_property
    def _labels(self) -> Ints:
        return self._space.fill(np.zeros(self.size, np.int64), self._ranks)

    @property
    def basis(self) -> sp.csc_array:
        """An exact sparse basis U of the pattern space, highest rank first; entries are 0 or ±1."""
        return self._space.matrix(self.size)

    @property
    def model_matrix(self) -> Floats:
        """``basis`` as a dense array: SLOPE's model matrix, for positive and distinct weights."""
        return self.basis.toarray()

    @property
    def clustered_weights(self) -> Floats:
        """``U.T @ s``, the same for every s in the subdifferential: each cluster's total weight."""
        face = self._face
        return float(face.scale) * self._space.totals(face.weights[: len(face.signs)])

    def _exact_weights(self) -> Numbers:
        face = self._face
        return self._space.totals(rationals(face.weights[: len(face.signs)])) * rational(face.scale)

    @property
    def centre(self) -> Floats:
        """The centre of the subdifferential, which lies in its relative interior."""
        return self._space.fill(np.zeros(self.size), self.clustered_weights / self._space.sizes)

    @property
    def clusters(self) -> ClusterTable:
        """The pattern as a table; ``clusters.named(names)`` puts names in it."""
        space, firsts = self._space, self._rank_starts
        rows = []
        for first, end in zip(firsts, [*firsts[1:], self.dim], strict=False):
            members = space.members[space.starts[first] : space.starts[end]]
            kind = "untied" if end - first > 1 else "tied" if len(members) > 1 else "single"
            rows.append((kind if self._ranks[first] else "unpenalised", members))
        if len(space.members) < self.size:
            rows.append(("zero", self._face.order[len(space.members) :]))
        return ClusterTable(rows, self._labels)

    def contains(self, s: Any, *, tol: float = 1e-9) -> bool:
        """Say whether s lies in the subdifferential.

        Parameters
        ----------
        s : array_like
        tol : float
            The error allowed in each entry of s, relative to the largest weight. The test is made
            in exact rationals when it is 0.

        Examples
        --------
        >>> import polygauge as pg
        >>> P = pg.SortedL1([3, 2, 1]).pattern([1, 1, 0])
        >>> P.contains([2.25, 2.75, -1]), P.contains([3.5, 1.5, 0])
        (True, False)
        """
        s, face = as_vector(s, "s", self.size), self._face
        slack = float(as_scale(tol, "tol") * face.scale) * face.weights.max()
        if slack == 0:
            return self._contains_exactly(rationals(s))
        return self._contains_roughly(s, np.full(self.size, slack))

    def _contains_exactly(self, s: Numbers) -> bool:
        balanced = (self._space.sums(s) == self._exact_weights()).all()
        return bool(balanced) and self._face.exactly(s).all_hold()

    def _contains_roughly(self, s: Floats, slack: Floats) -> bool:
        space = self._space
        imbalance = abs(space.sums(s) - self.clustered_weights)
        balanced = (imbalance <= space.totals(slack[space.members])).all()
        return bool(balanced) and self._face.bound(s, -slack).all_hold()

    @cached_property
    def _rank_starts(self) -> Ints:
        is_first = np.ones(self.dim, bool)
        is_first[1:] = self._ranks[1:] != self._ranks[:-1]
        return is_first.nonzero()[0]

    def _walls(self, low: Numbers, high: Numbers) -> tuple[Numbers, Numbers]:
        """Return (above, below): all heights in [low, high] have this pattern iff above > below."""
        firsts = self._rank_starts
        above = np.minimum.reduceat(low, firsts)
        below = np.zeros_like(above)
        below[:-1] = np.maximum.reduceat(high, firsts)[1:]
        if self.dim == 0 or self._ranks[-1] > 0:
            return above, below
        if len(firsts) > 1:
            below[-2] = max(below[-2], -above[-1]) if self._ordered else 0
        return above[:-1], below[:-1]

    def _round(self, x: Numbers) -> Floats:
        """Round a rational vector with this pattern, parting heights that rounding would join."""
        heights = rounded(self._space.heights(x))
        floor = 0.0
        for rank, level in itertools.groupby(range(self.dim)[::-1], self._ranks.__getitem__):
            blocks = list(level)
            if rank > 0:
                heights[blocks] = np.maximum(heights[blocks], math.nextafter(floor, math.inf))
            if rank > 0 or self._ordered:
                floor = abs(heights[blocks]).max()
        return self._space.fill(np.zeros(self.size), heights)

    @cached_property
    def _identity(self) -> tuple[bytes, ...]:
        # Unpenalised coordinates are bounded by the others only if there are others.
        bounded = self._ordered and self.dim > 0 and self._ranks[-1] == 0 < self._ranks[0]
        space = self._space
        parts = (np.array([self.size, bounded]), *space, self._ranks)
        return tuple(part.astype(np.int64).tobytes() for part in parts)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pattern):
            return NotImplemented
        return self is other or self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __le__(self, other: "Pattern") -> bool:
        if not isinstance(other, Pattern):
            return NotImplemented
        if self.size != other.size:
            raise ValueError(
                f"the patterns have sizes {self.size} and {other.size}; "
                "compare patterns of one gauge"
            )
        # The labels are themselves a vector with this pattern: is it in the other's closure?
        heights = other._space.heights(self._labels)
        if (other._space.fill(np.zeros(self.size, np.int64), heights) != self._labels).any():
            return False
        above, below = other._walls(heights, heights)
        return bool((above >= below).all())

    def __lt__(self, other: "Pattern") -> bool:
        return self <= other and self != other

    def __repr__(self) -> str:
        labels = np.array2string(self._labels, separator=", ", threshold=20)
        return f"Pattern({labels}, dim={self.dim})"
