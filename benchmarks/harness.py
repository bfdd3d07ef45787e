"""Timing and reporting that all suites share."""

import math
import multiprocessing
import statistics
import time
from typing import Any, NamedTuple

CAP_SECONDS = 120.0


class Timing(NamedTuple):
    """How long a call took. If ``capped``, it was stopped then, and has no result."""

    seconds: float
    result: Any
    capped: bool = False


def timed(call, *arguments, budget=0.5, most=25, prepare=None):
    """Return the median time of repeated calls: until ``budget`` seconds are spent, at least one.

    ``prepare``, if given, makes a fresh first argument for each call, outside the timing.
    """
    times = []
    while len(times) < most and sum(times) < budget:
        fresh = () if prepare is None else (prepare(),)
        start = time.perf_counter()
        result = call(*fresh, *arguments)
        times.append(time.perf_counter() - start)
    return Timing(statistics.median(times), result)


def _serve(connection, call, arguments, warm_up, options):
    if warm_up is not None:
        warm_up()
    connection.send("started")
    connection.send(timed(call, *arguments, **options))


def capped(call, *arguments, warm_up=None, cap=CAP_SECONDS, **options):
    """Time a peer as ``timed`` does, in a subprocess that is stopped after ``cap`` seconds.

    A slow peer thus runs once. ``warm_up`` runs first, outside the timing and the cap.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(theirs, call, arguments, warm_up, options))
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(cap) else Timing(cap, None, capped=True)
    finally:
        process.kill()
        process.join()


def ratio(peer, ours):
    """Format how many times faster we are; a lower bound if the peer was capped."""
    value = peer.seconds / ours.seconds
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"
    return f"{'>' * peer.capped}{digits}x"


def milliseconds(timing):
    """Format a time."""
    value = 1e3 * timing.seconds
    return ">" * timing.capped + (f"{value:,.0f}" if value >= 100 else f"{value:.3g}")


def geometric_mean(values):
    """Return the geometric mean."""
    return math.exp(statistics.fmean(map(math.log, values)))


class Table:
    """Prints rows as they come. The first column is text, the others are right-aligned."""

    def __init__(self, title, columns, first_width=34):
        self._widths = [first_width, *(max(len(name), 9) for name in columns[1:])]
        print(f"\n{title}")
        self.row(*columns)

    def row(self, first, *others):
        cells = [f"{cell!s:>{width}}" for cell, width in zip(others, self._widths[1:], strict=True)]
        print(f"{first:<{self._widths[0]}}", *cells, sep="  ", flush=True)


def require(condition, message):
    """Stop the run on a wrong answer: its time would mean nothing."""
    if not condition:
        raise SystemExit(f"wrong answer: {message}")
