"""Algorithms that find a point and a witness for the checker."""

from polygauge.solvers.solve import Solution, UnprovedWarning, solve, verify

__all__ = ["Solution", "UnprovedWarning", "solve", "verify"]
