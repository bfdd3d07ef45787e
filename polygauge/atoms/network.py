"""Batcher's merge-exchange sorting network, for any number of wires."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from polygauge.inputs import Ints, read_only


class Network(NamedTuple):
    """Comparators between numbered nodes, of which the first ``size`` are the inputs.

    Comparator k reads ``first[k]`` and ``second[k]`` and writes the larger value to node
    ``size + 2 * k``, the smaller to the next node. ``outputs`` lists the results, largest first.
    """

    first: Ints
    second: Ints
    outputs: Ints


@lru_cache(maxsize=4)
def sorting_network(size: int) -> Network:
    """Return a network that sorts ``size`` values with about size * log2(size)**2 / 4 steps."""
    node_on = np.arange(size)
    first, second = [node_on[:0]], [node_on[:0]]
    nodes = size
    for upper, lower in _layers(size):
        first.append(node_on[upper])
        second.append(node_on[lower])
        node_on[upper] = nodes + 2 * np.arange(len(upper))
        node_on[lower] = node_on[upper] + 1
        nodes += 2 * len(upper)
    return Network(*map(read_only, (np.concatenate(first), np.concatenate(second), node_on)))


def count_comparators(size: int) -> int:
    """Return the length of the network without building it."""
    return sum(len(upper) for upper, _ in _layers(size))


def _layers(size: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield disjoint pairs of wires. Each round sorts the wires that lie one stride apart."""
    wires = np.arange(size)
    strides = [1 << bit for bit in reversed(range((size - 1).bit_length()))]
    for round_, stride in enumerate(strides):
        odd = wires & stride > 0
        steps = [(stride, wires[~odd])] + [(far - stride, wires[odd]) for far in strides[:round_]]
        for distance, candidates in steps:
            upper = candidates[candidates + distance < size]
            yield upper, upper + distance
