"""The designs that the benchmarks and the tests on real data share."""

from pathlib import Path

import numpy as np
import scipy.signal
import scipy.sparse as sp

SIGNAL_TO_NOISE = 3.0


def real(folder, name, preparation):
    """Load ``name.npz``, with y centred and the columns "centred" or "std" (standardised).

    A sparse X is never centred: "std" divides its columns by their root mean square.
    """
    with np.load(Path(folder) / f"{name}.npz") as stored:
        y = stored["y"] - stored["y"].mean()
        if "X" in stored:
            X = stored["X"] - stored["X"].mean(axis=0)
            return (X / X.std(axis=0) if preparation == "std" else X), y
        X = sp.csc_array((stored["data"], stored["indices"], stored["indptr"]), stored["shape"])
    if preparation == "std":
        X = sp.csc_array(X / np.sqrt(X.power(2).mean(axis=0)))
    return X, y


def dense(n, p, correlation, signals, seed=0):
    """Draw Gaussian rows whose columns i and j have correlation ``correlation ** |i - j|``."""
    rng = np.random.default_rng(seed)
    X = _autoregressive(rng.standard_normal((n, p)), correlation)
    return X, _response(X, np.arange(p), signals, rng)


def sparse(n, p, density, correlation, signals, seed=0):
    """Draw a sparse design. With correlation, runs of 10 columns share their nonzero rows."""
    rng = np.random.default_rng(seed)
    run = 10 if correlation else 1
    support = sp.random_array((n, p // run), density=density, rng=rng)
    values = _autoregressive(rng.standard_normal((support.nnz, run)), correlation)
    rows = np.repeat(support.row, run)
    columns = (support.col[:, None] * run + np.arange(run, dtype=np.int32)).ravel()
    X = sp.csc_array((values.ravel(), (rows, columns)), shape=(n, p))
    return X, _response(X, np.unique(columns), signals, rng)


def _autoregressive(noise, correlation):
    innovation = np.sqrt(1 - correlation**2)
    noise[:, 0] /= innovation
    return scipy.signal.lfilter([innovation], [1, -correlation], noise, axis=1)


def _response(X, candidates, signals, rng):
    truth = np.zeros(X.shape[1])
    truth[rng.choice(candidates, signals, replace=False)] = rng.standard_normal(signals)
    signal, noise = X @ truth, rng.standard_normal(X.shape[0])
    y = signal + noise * np.linalg.norm(signal) / (SIGNAL_TO_NOISE * np.linalg.norm(noise))
    return y - y.mean()
