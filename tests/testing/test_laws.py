import pickle

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import polygauge as pg
from polygauge.testing import BrokenLawError, check_gauge, check_prox
from tests.gauges.zoo import ZOO, top_two

W = np.array([1.5, 0.5, 0.25])
SLOPE, CHAIN = pg.SortedL1(W), pg.FusedLasso([1, 1])
OURS = {name: g for name, (g, _) in ZOO.items()} | {
    "sorted": pg.SortedL1([3, 2, 2, 0]),
    "l1": pg.L1([2, 0, 1]),
    "linf": pg.LInf(3),
    "zero": 0 * SLOPE,
    "tiny": 1e-20 * SLOPE,
    "huge": 1e20 * CHAIN,
}


@pytest.mark.parametrize("name", OURS)
def test_our_gauges_obey_the_laws(name):
    g = OURS[name]
    trials = 2 if name == "oracle in a sum" else 4
    check_gauge(g, trials=trials)
    check_prox(lambda v, step: pg.prox(g, v, step), g, exact=True, trials=trials - 1)


def broken(check, *arguments, **options):
    with pytest.raises(BrokenLawError) as caught:
        check(*arguments, **options)
    return caught.value


def slope_prox(v, step, w=W, unsort=np.argsort):
    order = np.argsort(-abs(v))
    fitted = isotonic_regression(abs(v)[order] - step * w, increasing=False).x.clip(min=0)
    return np.sign(v) * fitted[unsort(order)]


def overwrites(v, step):
    v[:] = slope_prox(v, step)
    return v


def clears_out_first(v, step, out=None):
    out = np.empty(3) if out is None else out
    out[:] = 0
    out += slope_prox(v, step)
    return out


def ignores_strides(v, step):
    return pg.prox(CHAIN, np.lib.stride_tricks.as_strided(v, strides=[v.itemsize]), step)


def reuses_buffer(v, step, buffer=np.empty(3)):  # noqa: B008
    buffer[:] = slope_prox(v, step)
    return buffer


SORTED_JUMPS, ONES = pg.SortedL1([2, 1]) @ pg.differences(3), pg.L1([1, 1, 1])
FAULTS = {
    "no clipping": (lambda v, step: v - step * np.sign(v), pg.SortedL1([1] * 4), "optimality"),
    "wrong unsort": (lambda v, step: slope_prox(v, step, unsort=np.array), SLOPE, "optimality"),
    "reordered weights": (slope_prox, pg.L1(W[::-1]), "optimality"),
    "strides": (ignores_strides, CHAIN, "memory layout"),
    "overwrites": (overwrites, SLOPE, "input not modified"),
    "out": (clears_out_first, SLOPE, "aliasing"),
    "buffer": (reuses_buffer, SLOPE, "result not reused"),
    "false shortcut": (
        lambda v, step: pg.prox(ONES, pg.prox(SORTED_JUMPS, v, step), step),
        SORTED_JUMPS + ONES,
        "optimality",
    ),
    "truncates": (lambda v, step: slope_prox(v, step).astype(v.dtype), SLOPE, "dtype"),
    "squared step": (lambda v, step: slope_prox(v, step**2), SLOPE, "step"),
    "threshold": (lambda v, step: slope_prox(v, step).round(12), SLOPE, "units"),
    "blurred": (lambda v, step: slope_prox(v, step) + 1e-12 * v, SLOPE, "exact zeros and ties"),
    "nan": (lambda v, step: slope_prox(v, step) + np.where(v, 0, np.nan), SLOPE, "optimality"),
    "shape": (lambda v: v[:2], SLOPE, "optimality"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faulty_prox_is_caught(name):
    my_prox, g, law = FAULTS[name]
    error = broken(check_prox, my_prox, g, exact=True)
    assert error.law == law and law in str(error)
    assert abs(error.example["v"]).max() <= 12 and len(str(error)) < 300


def test_right_proxes_pass():
    check_prox(slope_prox, SLOPE, exact=True)
    check_prox(lambda v: slope_prox(v, 1), SLOPE)
    check_prox(lambda v, *, step: slope_prox(v, step), SLOPE)
    check_prox(FAULTS["blurred"][0], SLOPE)
    check_prox(lambda v, t: pg.prox(ONES, pg.prox(CHAIN, v, t), t), CHAIN + ONES, exact=True)


def test_counterexample_is_small_true_and_repeatable():
    g = pg.L1(np.ones(60))
    error = broken(check_prox, lambda v: np.maximum(v - 1, 0), g)
    assert error.example["v"][error.example["v"] != 0].tolist() == [-2]
    assert str(broken(check_prox, lambda v: np.maximum(v - 1, 0), g)) == str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("oracle", "law"),
    [
        (lambda x: np.sign(x) * (abs(x) >= np.sort(abs(x))[-2]), "oracle maximises"),
        (lambda x: np.sign(x) * (abs(x) > np.sort(abs(x))[-3]), "oracle maximises"),
        (lambda x: np.sign(x) * (abs(x) > 1e-9), "oracle ignores units"),
        (lambda x: np.sign(x) * (x.dtype != object or x.all()), "oracle on Fractions"),
        (lambda x: np.array([v / abs(v) for v in x.tolist()]), "oracle maximises"),
    ],
)
def test_wrong_oracle_is_caught(oracle, law):
    error = broken(check_gauge, pg.from_oracle(oracle, 4) @ pg.differences(5))
    assert error.law == law
    assert abs(np.array(list(error.example.values()))).max() <= 4


def test_oracle_of_another_gauge_is_caught_by_its_formula():
    error = broken(check_gauge, pg.from_oracle(top_two, 4), formula=lambda x: abs(x).sum())
    assert error.law == "formula" and np.count_nonzero(error.example["x"]) == 3


@pytest.mark.parametrize(
    ("method", "spoil", "law"),
    [
        ("_value", lambda right, x: right(x) + 2 * x[0], "non-negativity"),
        ("_value", lambda right, x: right(x) ** 2, "homogeneity"),
        ("_value", lambda right, x: np.sqrt(abs(x)).sum() ** 2, "subadditivity"),
        ("subgradient", lambda right, x: right(x) + 3 * (x == 0), "subgradient inequality"),
        ("directional_derivative", lambda right, x, d: -right(x, -d), "directional derivative"),
        ("_polar", lambda right, s: abs(s).sum(), "polar"),
        ("_prox", lambda right, v, step: right(v, step / 2), "Moreau decomposition"),
    ],
)
def test_each_law_can_fail(method, spoil, law):
    g = pg.SortedL1(W)
    right = getattr(g, method)
    setattr(g, method, lambda *arguments: spoil(right, *arguments))
    assert broken(check_gauge, g).law == law


def test_wrong_nesting_and_projection_are_caught(monkeypatch):
    monkeypatch.setattr("polygauge.testing.gauge_laws.project", lambda g, v, radius: v / 2)
    assert broken(check_gauge, SLOPE).law == "projection"
    monkeypatch.setattr(type(SLOPE.pattern(W)), "_is_nested_in", lambda self, other: True)
    assert broken(check_gauge, SLOPE).law == "pattern consistency"


def test_bad_arguments():
    with pytest.raises(TypeError, match="g must be a gauge"):
        check_prox(slope_prox, W)
    with pytest.raises(TypeError, match="my_prox must be a function"):
        check_prox(W, SLOPE)
    with pytest.raises(ValueError, match="trials is 0"):
        check_gauge(SLOPE, trials=0)
    with pytest.raises(ValueError, match="rng is"):
        check_gauge(SLOPE, rng="seed")
