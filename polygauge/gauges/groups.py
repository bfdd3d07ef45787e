"""An exact basis whose vectors are signed indicators of disjoint groups of coordinates."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from polygauge.inputs import Floats, Ints, Numbers


class Groups(NamedTuple):
    """The matrix U whose column k holds ``signs`` at ``members[starts[k]:starts[k + 1]]``.

    Every method but ``matrix`` takes floats and exact rationals alike.
    """

    members: Ints
    signs: Ints
    starts: Ints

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
