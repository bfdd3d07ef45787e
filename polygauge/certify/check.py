"""From a problem, an answer and a witness to the three verdicts."""

import math

import numpy as np
from flint import fmpq

from polygauge.certify.certificate import Certificate
from polygauge.certify.evidence import Evidence, Verdict, Witness
from polygauge.certify.exact import by_rationals
from polygauge.certify.floating import by_enclosure
from polygauge.certify.rational_loss import ALLOWANCE, TooCostlyError
from polygauge.certify.rounding import FLOOR, gamma
from polygauge.inputs import Floats, as_floats, read_only
from polygauge.problem import Problem
from polygauge.rationals import nearest, rational, round_down, round_up

# "Up to rounding": every entry is within this much of an exact minimiser's, relative to itself.
ROUNDING = 2.0**-50


def check(
    problem: Problem,
    witness: Witness,
    answer: Floats | None = None,
    *,
    tol: float = 1e-6,
    allowance: float = ALLOWANCE,
) -> Certificate:
    """Judge an answer, with the help of a witness that need not be right.

    Points have the intercept last. With no answer, the witness's point is judged, or the exact
    minimiser that it leads to. ``allowance`` limits the work in exact arithmetic.
    """
    point = _as_point(problem, witness.point, "the witness")
    rival = None if witness.rival is None else _as_point(problem, witness.rival, "the rival")
    claimed = point if answer is None else _as_point(problem, answer, "the answer")
    # An overflow leaves an infinity or a NaN, and each test below is written to fail on those.
    with np.errstate(all="ignore"):
        evidence = by_enclosure(problem, point, claimed)
        certificate = _judge(problem, evidence, tol)
        if certificate._is_decided or not allowance:
            return certificate
        try:
            hints = Witness(point, rival)
            evidence = by_rationals(problem, hints, evidence, answer is None, allowance)
        except OverflowError:
            evidence = evidence._replace(obstacle="a minimiser is too large for float64")
        except TooCostlyError:
            cause = evidence.obstacle or "the gap is within rounding error of the tolerance"
            evidence = evidence._replace(obstacle=f"{cause}, and exact arithmetic is too costly")
        return _judge(problem, evidence, tol)


def _as_point(problem: Problem, point: Floats, name: str) -> Floats:
    # Any finite point will do: a tiny column can make a minimiser too large to square.
    point = as_floats(point, name) + 0.0
    if point.shape != (problem.size + 1,) or not np.isfinite(point).all():
        raise ValueError(f"{name} must be {problem.size + 1} finite numbers, the intercept last")
    if point[-1] and not problem.loss.has_intercept:
        raise ValueError(f"{name} has an intercept, but the loss has none")
    return point


def _judge(problem: Problem, evidence: Evidence, tol: float) -> Certificate:
    answer, value, minimiser = evidence.answer, evidence.value, evidence.minimiser
    lower = evidence.optimum.low
    upper = min((b for b in (evidence.optimum.high, value.high) if b is not None), default=None)
    gap = None if value.high is None else value.high - lower

    distance, is_rounded, unique = math.inf, False, Verdict.UNDECIDED
    pattern_holds = Verdict.REFUTED if evidence.pattern_is_impossible else Verdict.UNDECIDED
    if minimiser is not None:
        unique, errors = minimiser.unique, minimiser.radius
        if answer is not minimiser.point:
            errors = (abs(answer - minimiser.point) + errors) * (1 + gamma(4))
        distance = float(errors.max())
        is_rounded = bool((errors / ROUNDING <= abs(answer)).all())
        if minimiser.pattern == evidence.pattern:
            pattern_holds = Verdict.PROVED
        elif unique:
            pattern_holds = Verdict.REFUTED

    # A convex piecewise-quadratic function that is bounded below always has a minimiser.
    obstacle, optimal = evidence.obstacle, Verdict.UNDECIDED
    if is_rounded or (gap is not None and gap <= rational(tol) * value.low):
        optimal = Verdict.PROVED
    elif upper is not None and _is_clearly_above(evidence, upper, tol):
        optimal = Verdict.REFUTED
    elif minimiser is not None and "too costly" not in obstacle:
        obstacle = "the answer misses the tolerance, but only by what rounding could explain"

    offset = rational(problem._offset)
    return Certificate(
        optimal,
        pattern_holds,
        unique,
        lower=round_down(lower + offset),
        upper=math.inf if upper is None else round_up(upper + offset),
        gap=math.inf if gap is None else round_up(gap),
        distance=distance,
        pattern=evidence.pattern,
        x=read_only(answer[:-1]),
        intercept=float(answer[-1]),
        tol=tol,
        repaired=None if minimiser is None else minimiser.point[:-1].copy(),
        _objective=math.inf if value.high is None else nearest(value.middle + offset),
        _method=evidence.method,
        _obstacle=obstacle,
    )


def _is_clearly_above(evidence: Evidence, upper: fmpq, tol: float) -> bool:
    """Say whether the answer misses the tolerance, by more than a rounded minimiser could.

    Moving a minimiser by d costs at most ``2 * penalty(d) + 0.5 * ||X d||^2``. The margin over
    ROUNDING also covers an intercept that was computed in floating point.
    """
    value, minimiser, margin = evidence.value, evidence.minimiser, 1024 * ROUNDING
    if value.high is None or value.low - upper <= rational(tol) * value.high:
        return False
    if minimiser is not None and minimiser.unique:
        least = abs(evidence.answer - minimiser.point) - 2 * minimiser.radius
        if (least / margin > abs(evidence.answer))[:-1].any():
            return True
    move = margin * float(evidence.norms @ abs(evidence.answer)) + FLOOR
    if not math.isfinite(move):
        return False
    return bool(value.low - upper > rational(margin) * value.high + rational(move) ** 2)
