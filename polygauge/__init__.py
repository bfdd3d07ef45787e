"""Polyhedral penalties for cvxpy, with a fast solver that proves its answers."""

from polygauge.api import solve, verify
from polygauge.atoms import UnsupportedModelError, atom, owl, sorted_l1
from polygauge.certify import Certificate, Verdict
from polygauge.gauges import L1, OWL, Gauge, LInf, Pattern, SortedL1, prox, weights
from polygauge.problem import LeastSquares, Loss, Problem
from polygauge.solvers import Solution, UnprovedWarning

__all__ = [
    "L1",
    "OWL",
    "Certificate",
    "Gauge",
    "LInf",
    "LeastSquares",
    "Loss",
    "Pattern",
    "Problem",
    "Solution",
    "SortedL1",
    "UnprovedWarning",
    "UnsupportedModelError",
    "Verdict",
    "atom",
    "owl",
    "prox",
    "solve",
    "sorted_l1",
    "verify",
    "weights",
]
