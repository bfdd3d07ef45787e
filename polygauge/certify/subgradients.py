"""A witness's duals, enclosed on the faces that they claim, and the bounds that they give."""

import math
from typing import NamedTuple

import numpy as np
from flint import fmpq

from polygauge.certify.balls import TINY, enclose_pull, enclose_times
from polygauge.certify.evidence import Interval, Obstacle
from polygauge.certify.expansion import Expansion
from polygauge.certify.floating import scaled_dual_value
from polygauge.certify.rational_loss import Allowance, TooCostlyError
from polygauge.certify.reduction import Reduction
from polygauge.certify.rounding import SAFETY, U, accurate_totals, gamma, gamma_compensated
from polygauge.gauges.block_pattern import BlockPattern
from polygauge.gauges.term import Term
from polygauge.inputs import Floats
from polygauge.linalg.groups import Groups
from polygauge.problem import Loss
from polygauge.rationals import ZERO, rational


class Duals(NamedTuple):
    """For each term, one within ``values ± radii`` that meets its face's equalities exactly."""

    patterns: list[BlockPattern]
    values: list[Floats]
    radii: list[Floats]

    @classmethod
    def on_faces(cls, patterns: list[BlockPattern], duals: list[Floats]) -> "Duals":
        """Move each dual onto the affine hull of a face."""
        values, radii = [], []
        for pattern, dual in zip(patterns, duals, strict=True):
            face, space, s = pattern._face, pattern._space, pattern._onto_hull(dual)
            weights = float(face.scale) * face.weights[: len(space.members)]
            terms = s[space.members] * space.signs - weights
            errors = gamma(2) * abs(weights) + gamma_compensated(len(terms)) * abs(terms)
            # What a block's sum still lacks is spread evenly over its members.
            lack = abs(accurate_totals(terms, space.starts)) + space.totals(errors)
            share = SAFETY * (lack / space.sizes + abs(float(face.scale * face.offset)))
            is_weighted = space.totals(abs(face.weights[: len(terms)])) > 0
            values.append(s)
            radii.append(abs(space.fill(np.zeros(len(s)), share + TINY * is_weighted)))
        return cls(patterns, values, radii)

    def are_strictly_inside(self, moves: list[Floats], factor: float = 1.0) -> bool:
        """Say whether every inequality is strict, after any such moves and then a scaling."""
        for pattern, s, radius, move in zip(*self, moves, strict=True):
            reach = SAFETY * (radius + move) + U * abs(s) + TINY
            if not math.isfinite(reach.sum()):
                return False
            if not pattern._face.bound(factor * s, factor * reach).all_strict():
                return False
        return True


def group_sums(space: Groups, values: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Enclose ``U.T @ (values ± errors)``."""
    terms = values[space.members] * space.signs
    errors = errors[space.members] + gamma_compensated(len(terms)) * abs(terms)
    return accurate_totals(terms, space.starts), SAFETY * space.totals(errors)


def enclose_penalty(terms: tuple[Term, ...], x: Floats, radius: Floats) -> Interval:
    """Bound the penalty at all points within ``x ± radius``."""
    low = high = ZERO
    for base, rows in terms:
        z, errors = enclose_times(rows, x, radius)
        value = base._value(z)
        slack = SAFETY * base._magnitude(errors + gamma(len(z) + 6) * abs(z)) + TINY
        if not math.isfinite(value + slack):
            return Interval(None, None)
        least = rational(value) - rational(slack)
        low, high = low + (max(least, ZERO) if base._is_gauge else least), high + least
        high += 2 * rational(slack)
    return Interval(low, high)


def lower_bound(
    loss: Loss, terms: tuple[Term, ...], expansion: Expansion, duals: list[Floats]
) -> fmpq | None:
    """Bound the optimum from below by weak duality; None stands for minus infinity."""
    patterns = [term.base._pattern(np.zeros(term.base.size)) for term in terms]
    bounds = [ZERO] if all(term.base._is_gauge for term in terms) else []
    if loss.size <= sum(len(piece.y) for piece in loss._pieces):
        bounds += _by_linear_penalty(terms, patterns, expansion, duals)
    if not any(pattern._exact_weights().any() for pattern in patterns):
        try:
            bounds += _by_scaled_residual(terms, Duals.on_faces(patterns, duals), expansion)
        except (Obstacle, TooCostlyError):
            return max(bounds, default=None)
    return max(bounds, default=None)


def _by_linear_penalty(
    terms: tuple[Term, ...], patterns: list[BlockPattern], expansion: Expansion, duals: list[Floats]
) -> list[fmpq]:
    """Any subgradients give a linear function below the penalty; minimise the loss plus that."""
    x, still = expansion.point[:-1], [np.zeros(len(s)) for s in duals]
    for shrink in 1e-13 * 100.0 ** np.arange(7):
        pairs = zip(patterns, duals, strict=True)
        inner = Duals.on_faces(patterns, [s + shrink * (p.centre - s) for p, s in pairs])
        if inner.are_strictly_inside(still):
            break
    else:
        return []
    pull, errors = enclose_pull(terms, inner.values, inner.radii, len(x))
    enclosure = expansion.enclose(Groups.singletons(len(x)), pull, errors)
    if enclosure is None:
        return []
    work, slack = float(pull @ x), SAFETY * float((errors + gamma(len(x)) * abs(pull)) @ abs(x))
    parts = expansion.low, work, -slack, -enclosure.descent, -TINY
    return [sum(map(rational, parts), ZERO)] if math.isfinite(sum(parts)) else []


def _by_scaled_residual(terms: tuple[Term, ...], duals: Duals, expansion: Expansion) -> list[fmpq]:
    """Minimise the loss over the null space; its slope is then a multiple of a subgradient."""
    size = len(expansion.point) - 1
    reduction = Reduction(terms, duals.patterns, size, Allowance(1e6))
    nothing = np.zeros(reduction.space.dim)
    enclosure = expansion.enclose(reduction.space, nothing, nothing, reduction.ties_at(None))
    if enclosure is None:
        return []
    slope, radius = expansion.slope[:-1], enclosure.slope_radius[:-1]
    pull, errors = enclose_pull(terms, duals.values, duals.radii, size)
    moves = reduction.absorb(abs(slope - pull) + errors, radius, enclosure.tied_radius)
    for excess in 1e-13 * 4.0 ** np.arange(30):
        if duals.are_strictly_inside(moves, factor := 1 / (1 + float(excess))):
            return [
                scaled_dual_value(expansion, slope, radius, enclosure.descent, rational(factor))
            ]
    return []
