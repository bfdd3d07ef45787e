"""The total variation prox on a chain beside the condat-tv package, and the time of its proof."""

from functools import partial

import condat_tv
import numpy as np

import polygauge as pg
from benchmarks.harness import Table, milliseconds, ratio, require, timed


def signals(size):
    rng = np.random.default_rng(7)
    noise = rng.standard_normal(size)
    steps = 3 * rng.standard_normal(size // 1000).repeat(1000) + noise
    for scale in 0.1, 1, 10, 100:
        yield f"noisy steps, {scale}", steps, scale
    for scale in 1, 100:
        yield f"random walk, {scale}", noise.cumsum(), scale
    yield "straight ramp, 1", np.linspace(0, 1, size), 1
    yield "sine of 10 periods, 1", np.sin(np.linspace(0, 20 * np.pi, size)), 1
    yield "noisy ramp, 1", np.linspace(0, 1, size) + 1e-5 * noise, 1
    yield "adversarial ramp, 1", adversarial_ramp(size), 1


def adversarial_ramp(size):
    """A signal on which a scan that restarts after each jump takes quadratic time."""
    slope = 4 / ((size - 2) * (size - 3))
    v = slope * (np.arange(size) - 1)
    v[0], v[-1] = -2, slope * (size - 3) + 2
    return v


def denoising(v, penalty):
    return pg.Problem(pg.LeastSquares(None, v), penalty)


def run(folder):
    columns = ["signal, penalty", "ours ms", "condat-tv ms", "ratio", "with proof ms", "pattern"]
    table, size = Table("Total variation prox at 1,000,000 points", columns), 1_000_000
    gauge = pg.FusedLasso(np.ones(size - 1))
    for name, v, scale in signals(size):
        pg.prox(gauge, v, scale)
        pg.solve(denoising(v, scale * gauge))
        ours, peer = timed(pg.prox, gauge, v, scale), timed(condat_tv.tv_denoise, v, float(scale))
        require(np.allclose(ours.result, peer.result, atol=1e-7), f"{name}: the proxes differ")
        proof = timed(pg.solve, prepare=partial(denoising, v, scale * gauge), budget=2)
        times, verdict = map(milliseconds, (ours, peer)), proof.result.certificate.pattern_holds
        table.row(name, *times, ratio(peer, ours), milliseconds(proof), verdict)
    table = Table("Growth on the adversarial ramp", ["points", "ours ms", "ns a point"])
    for size in 100_000, 1_000_000, 4_000_000:
        gauge, v = pg.FusedLasso(np.ones(size - 1)), adversarial_ramp(size)
        pg.prox(gauge, v)
        ours = timed(pg.prox, gauge, v, budget=1)
        table.row(f"{size:,}", milliseconds(ours), f"{1e9 * ours.seconds / size:.0f}")
