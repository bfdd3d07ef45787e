"""The table of clusters."""

import numpy as np
import pytest
from hypothesis import given

import polygauge as pg
from tests.gauges.vertices import gauges_and_vectors


@given(gauges_and_vectors())
def test_rows_list_each_coordinate_once_with_its_label(case):
    g, x = case
    P = g.pattern(x)
    pairs = [(i, r.rank * s) for r in P.clusters for i, s in zip(r.members, r.signs, strict=True)]
    assert sorted(pairs) == list(enumerate(P.labels))


def test_every_kind_of_row():
    table = pg.SortedL1([5, 4, 3, 1, 1, 0]).pattern([9, -9, 7, 2, -3, 1]).clusters
    assert str(table).splitlines() == [
        "rank  kind         size  members",
        "   3  tied            2  +x[0], -x[1]",
        "   2  single          1  +x[2]",
        "   1  untied          2  +x[3], -x[4]",
        "   0  unpenalised     1  x[5]",
    ]
    assert list(pg.LInf(2).pattern([0, 0]).clusters) == [(0, "zero", (0, 1), (0, 0), ())]


def test_names_replace_indices():
    table = pg.SortedL1([3, 2, 1]).pattern([2, 0, -2]).clusters
    named = table.named(np.array(["a", "b", "c"]))
    assert [row.members for row in named[:]] == [("a", "c"), ("b",)]
    assert table[-1].members == (1,)
    with pytest.raises(ValueError, match="names has 1 entries; pass 3"):
        table.named(["a"])


def test_a_long_table_prints_briefly_but_holds_everything():
    table = pg.SortedL1(range(200, 0, -1)).pattern(np.arange(200).clip(100) - 100).clusters
    lines = str(table).splitlines()
    assert (len(table), len(table[-1].members), len(lines)) == (100, 101, 32)
    assert lines[-2] == "... 70 more" and lines[-1].endswith("x[11], ...")
