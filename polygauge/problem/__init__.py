"""Losses and problems: validated, immutable data."""

from polygauge.problem.loss import LeastSquares, Loss
from polygauge.problem.problem import Problem

__all__ = ["LeastSquares", "Loss", "Problem"]
