"""Algorithms that find a point and a witness for the checker."""

from polygauge.solvers.prox import project, prox
from polygauge.solvers.solve import Solution, UnprovedWarning, solve, verify

__all__ = ["Solution", "UnprovedWarning", "project", "prox", "solve", "verify"]
