"""cvxpy: the atom, its linear forms, reading a cvxpy problem, and the solve method."""

from polygauge.atoms.gauge_atom import atom, owl, sorted_l1

__all__ = ["atom", "owl", "sorted_l1"]
