"""The sorted-L1 prox beside skglm's and one built on SciPy's isotonic regression."""

import numpy as np
from scipy.optimize import isotonic_regression
from skglm.penalties import SLOPE
from skglm.utils.jit_compilation import compiled_clone

import polygauge as pg
from benchmarks.harness import Table, milliseconds, ratio, require, timed


def isotonic_prox(v, w):
    magnitudes = abs(v)
    order = np.argsort(magnitudes)[::-1]
    x = np.empty_like(v)
    x[order] = np.maximum(isotonic_regression(magnitudes[order] - w, increasing=False).x, 0)
    return np.copysign(x, v)


def time_on_fresh_vectors(prox, size):
    """Each call gets a new vector, so that the processor cannot learn the branches."""
    rng = np.random.default_rng(7)

    def draw():
        return rng.standard_normal(size) * np.where(np.arange(size) % 100, 1, 4)

    answer = prox(draw())
    return timed(prox, prepare=draw, budget=1.0, most=200)._replace(result=answer)


def compare(table, size, scale):
    w = scale * pg.weights.bh(size, 0.1)
    gauge, penalty = pg.SortedL1(w), compiled_clone(SLOPE(w))
    methods = (
        lambda v: pg.prox(gauge, v),
        lambda v: isotonic_prox(v, w),
        lambda v: penalty.prox_vec(v, 1.0),
    )
    ours, *peers = (time_on_fresh_vectors(method, size) for method in methods)
    for peer in peers:
        require(np.allclose(ours.result, peer.result, rtol=0, atol=1e-12), "the proxes differ")
    name = f"p = {size:,}, {np.mean(ours.result != 0):.1%} nonzero"
    best = min(peers, key=lambda peer: peer.seconds)
    table.row(name, *map(milliseconds, (ours, *peers)), ratio(best, ours))


def run(folder):
    table = Table("Sorted-L1 prox", ["case", "ours ms", "SciPy ms", "skglm ms", "ratio"])
    for size in 10_000, 1_000_000:
        for scale in 0.1, 0.5, 1.0:
            compare(table, size, scale)
