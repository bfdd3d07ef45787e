"""Solve on a working set: gradient steps split clusters, Newton steps merge and finish them."""

import numpy as np

from polygauge.certify.expansion import MAX_DIM
from polygauge.gauges import Gauge
from polygauge.inputs import Floats
from polygauge.solvers.budget import Budget
from polygauge.solvers.fista import fista
from polygauge.solvers.model import Model
from polygauge.solvers.newton import Newton

# Newton rounds in a row that may pass without lowering the objective.
_PATIENCE = 12
# Gradient steps between two looks at the clock take about this many nanoseconds at most.
_LONGEST_BURST = 5e7


class Subproblem:
    """The problem on the columns of a model, with the iterate ``x``."""

    def __init__(self, model: Model, gauge: Gauge, x: Floats) -> None:
        self.model, self._gauge = model, gauge
        self._weights = float(gauge.scale) * gauge._weights
        self._state = np.zeros((4, len(x)))
        self.x = self._state[0]
        self.x[:] = x
        self._ranking = np.argsort(-abs(x))
        positive = model.norms[model.norms > 0]
        self._least_curvature = float(positive.min()) ** 2 if len(positive) else 1.0
        self._curvature, self._momentum = self._least_curvature, 0.0
        self._step_cost = 1.3 * (model.multiply_cost + 30 * len(x) + 300)
        self._newton: Newton | None = None

    def solve(self, budget: Budget, effort: float) -> bool:
        """Iterate until ``effort`` nanoseconds are spent; say whether rounding is all that is left."""
        spent = since_newton = 0.0
        best, idle, due = np.inf, 0, 4e4
        while not budget.limit_reached:
            wanted = min(due - since_newton, effort - spent, _LONGEST_BURST) / self._step_cost
            steps, has_stopped = self._descend(min(max(int(wanted), 8), budget.iterations_left))
            budget.iterations += steps
            since_newton += steps * self._step_cost
            spent += steps * self._step_cost
            pattern = self._gauge._pattern(self.x)
            # Give the two methods about equal time, so that neither can waste much.
            cost = 6e4 + self.model.pattern_cost(pattern._space) + pattern.dim**3 / 80
            due = cost if pattern.dim <= MAX_DIM else np.inf
            if since_newton < (0.25 if has_stopped else 0.7) * due and not has_stopped:
                if spent >= effort:
                    return False
                continue
            self._newton = None
            if pattern.dim and due < max(20 * spent, 1e8):
                self._newton = Newton(self.model, pattern)
                for _ in range(2):
                    self._newton.step(self.x, self.model.quick_slope(self.x))
                due += self._newton.merges * 0.4 * pattern.dim**2
                spent += due
                pattern = self._gauge._pattern(self.x) if self._newton.merges else pattern
            slope = self.model.quick_slope(self.x)
            if pattern._contains_roughly(slope, self._noise()):
                return True
            value = self._gauge._value(self.x) - 0.5 * self.x @ (self.model.linear + slope)
            best, idle = min(best, value), 0 if value < best - 1e-15 * abs(value) else idle + 1
            if idle >= _PATIENCE:
                return True
            if spent >= effort:
                return False
            # Only the violated inequalities pull now, and their columns may allow a long step.
            self._curvature, self._momentum, since_newton = self._least_curvature, 0.0, 0.0
        return False

    def _descend(self, most: int) -> tuple[int, bool]:
        steps, self._curvature, self._momentum, has_stopped = fista(
            self.model.hessian,
            self.model.linear,
            self._gauge._ordered,
            self._weights,
            self._state,
            self._ranking,
            self._curvature,
            self._momentum,
            most,
        )
        return steps, has_stopped

    def _noise(self) -> Floats:
        """Estimate the rounding error of each entry of the slope."""
        norms = self.model.norms
        return 2e-15 * (norms * (norms @ abs(self.x)) + abs(self.model.linear))

    def refine(self) -> None:
        """Take a last Newton step from the residual, for the digits that the Hessian loses."""
        if self._newton is not None:
            self._newton.step(self.x, self.model.slope(self.x))
