"""Polyhedral penalties for cvxpy, with a fast solver that proves its answers."""

from polygauge.api import solve, verify
from polygauge.atoms import UnsupportedModelError, atom, owl, sorted_l1
from polygauge.certify import Certificate, Verdict
from polygauge.gauges import (
    L1,
    OWA,
    OWL,
    FusedLasso,
    Gauge,
    LInf,
    MaxLinear,
    Pattern,
    SortedL1,
    TotalVariation,
    differences,
    from_oracle,
    grid_edges,
    weights,
)
from polygauge.problem import LeastSquares, Loss, Problem
from polygauge.solvers import Solution, UnprovedWarning, project, prox

__all__ = [
    "L1",
    "OWA",
    "OWL",
    "Certificate",
    "FusedLasso",
    "Gauge",
    "LInf",
    "LeastSquares",
    "Loss",
    "MaxLinear",
    "Pattern",
    "Problem",
    "Solution",
    "SortedL1",
    "TotalVariation",
    "UnprovedWarning",
    "UnsupportedModelError",
    "Verdict",
    "atom",
    "differences",
    "from_oracle",
    "grid_edges",
    "owl",
    "project",
    "prox",
    "solve",
    "sorted_l1",
    "verify",
    "weights",
]
