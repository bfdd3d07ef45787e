"""An exact basis whose vectors are signed indicators of disjoint groups of coordinates."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from polygauge.inputs import Floats, Ints, Numbers
from polygauge.linalg.compressed import line_entries
from polygauge.linalg.rows import Rows


class Groups(NamedTuple):
    """The matrix U whose column k holds ``signs`` at ``members[starts[k]:starts[k + 1]]``.

    Sums, heights and ``fill`` take floats and exact rationals alike.
    """

    members: Ints
    signs: Ints
    starts: Ints

    @classmethod
    def singletons(cls, size: int) -> "Groups":
        """Return all unit vectors."""
        return cls(np.arange(size), np.ones(size, np.int64), np.arange(size + 1))

    @property
    def dim(self) -> int:
        """The number of groups."""
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ints:
        """The number of members of each group."""
        return self.starts[1:] - self.starts[:-1]

    def totals(self, by_member: Numbers) -> Numbers:
        """Add up, group by group, values that are listed in the order of ``members``."""
        return np.add.reduceat(by_member, self.starts[:-1])

    def sums(self, vector: Numbers) -> Numbers:
        """Return ``U.T @ vector``."""
        return self.totals(vector[self.members] * self.signs)

    def heights(self, vector: Numbers) -> Numbers:
        """Return the c with ``U @ c == vector``, as read from the first member of each group."""
        first = self.starts[:-1]
        return vector[self.members[first]] * self.signs[first]

    def fill(self, vector: Numbers, heights: Numbers) -> Numbers:
        """Overwrite the members of ``vector`` with ``U @ heights``, and return it."""
        vector[self.members] = heights.repeat(self.sizes) * self.signs + 0  # no -0.0
        return vector

    def remainder(self, vector: Floats) -> Floats:
        """Return what is left of a vector after its projection on the space."""
        # Taking out the first member's height first loses no digits of small differences.
        rest = vector - self.fill(np.zeros(len(vector)), self.heights(vector))
        return rest - self.fill(np.zeros(len(vector)), self.sums(rest) / self.sizes)

    def take(self, groups: Ints) -> "Groups":
        """Return some of the groups."""
        entries, starts = line_entries(self.starts, groups)
        return Groups(self.members[entries], self.signs[entries], starts)

    def rows(self, size: int) -> Rows:
        """Return U, with ``size`` rows, as a map."""
        places = self.fill(np.zeros(size, np.int64), np.arange(1, self.dim + 1))
        indptr = np.zeros(size + 1, np.int64)
        (places != 0).cumsum(out=indptr[1:])
        places = places[places != 0]
        return Rows(np.sign(places).astype(np.float64), abs(places) - 1, indptr, self.dim)

    def plus(self, member: int) -> "Groups":
        """Return the basis with one more unit vector."""
        end = len(self.members) + 1
        return Groups(
            np.append(self.members, member), np.append(self.signs, 1), np.append(self.starts, end)
        )

    def matrix(self, size: int) -> sp.csc_array:
        """Return U, with ``size`` rows."""
        entries: Floats = self.signs.astype(np.float64)
        return sp.csc_array((entries, self.members, self.starts), (size, self.dim), copy=True)
