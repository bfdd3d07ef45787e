"""Matrices and factorisations that gauges, checker and solvers share."""
