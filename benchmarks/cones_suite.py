"""SLOPE under curved constraints through the cvxpy method, beside dotsort."""

from functools import partial

import cvxpy as cp
import numpy as np

import polygauge as pg
from benchmarks.conic import beside_conic_solvers, conic_table
from benchmarks.cvxpy_suite import dotsort, simulate


def norm_ball(b):
    return cp.norm(b) <= 3


def semidefinite(b):
    square = cp.reshape(b[:36], (6, 6), order="F")
    return square + square.T >> np.eye(6)


def model(penalty, constraint):
    X, y, w, alpha = simulate(500)
    b = cp.Variable(500)
    objective = 0.5 * cp.sum_squares(y - X @ b) + alpha * penalty(b, w)
    return cp.Problem(cp.Minimize(objective), [constraint(b)])


def run(folder):
    table = conic_table("100 x 500 least squares with a binding cone, beside dotsort")
    for constraint in norm_ball, semidefinite:
        ours, theirs = (partial(model, penalty, constraint) for penalty in (pg.sorted_l1, dotsort))
        beside_conic_solvers(table, constraint.__name__.replace("_", " "), ours, theirs)
