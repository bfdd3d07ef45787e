"""Polyhedral penalties for cvxpy, with a fast solver that proves its answers."""

from polygauge.certify import Certificate, Verdict
from polygauge.gauges import L1, OWL, Gauge, LInf, Pattern, SortedL1, prox, weights
from polygauge.problem import LeastSquares, Loss, Problem
from polygauge.solvers import Solution, UnprovedWarning, solve, verify
