"""Statistics under a changed schema, against fits to the rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

DISCRETE, CONTINUOUS = "abcd", "xyz"


def draw_structure(generator):
    nodes = [x for x in DISCRETE + CONTINUOUS if generator.random() < 0.85]
    nodes = sorted(map(str, generator.permutation(nodes)), key=CONTINUOUS.__contains__)
    parents = {
        node: [str(x) for x in generator.permutation(nodes[:index]) if generator.random() < 0.6]
        for index, node in enumerate(nodes)
    }
    return fb.Structure(parents, continuous=[x for x in nodes if x in CONTINUOUS])


def draw_rows(generator, row_count=400):
    rows = {name: generator.integers(2, size=row_count) for name in DISCRETE}
    return rows | {name: generator.normal(50, 2, row_count) for name in CONTINUOUS}


@pytest.mark.parametrize("seed", range(25))
def test_each_family_equals_a_fit_to_the_rows_that_it_can_keep(seed):
    generator = np.random.default_rng(seed)
    old, new = draw_structure(generator), draw_structure(generator)
    old_rows, new_rows = draw_rows(generator), draw_rows(generator)
    fb.save(fb.summarize(old, old_rows).align_families(new), "aligned.fbn")
    actual = fb.estimate(fb.load("aligned.fbn") + fb.summarize(new, new_rows))
    all_rows_fit, new_rows_fit = fb.fit(new, [old_rows, new_rows]), fb.fit(new, new_rows)
    for node in new.nodes:
        is_retained = any({node, *new.parents[node]} <= {x, *old.parents[x]} for x in old.nodes)
        expected = (all_rows_fit if is_retained else new_rows_fit)[node]
        names = ["intercept", "coefficients", "variance"] if node in CONTINUOUS else []
        for name in ["counts", *names]:
            assert_allclose(getattr(actual[node], name), getattr(expected, name), atol=1e-7)


def test_sparse_family_is_summed_out():
    names = [f"p{index}" for index in range(24)]
    columns = np.random.default_rng(0).integers(2, size=(25, 50))
    rows = dict(zip([*names, "x"], columns, strict=True))
    for parents in (names[:0:-1], names[:2]):
        aligned = fb.summarize({"x": names}, rows).align_families({"x": parents})
        assert (
            fb.estimate(aligned)["x"]
            .to_frame()
            .equals(fb.fit({"x": parents}, rows)["x"].to_frame())
        )


def test_root_keeps_the_rows_in_which_its_old_parent_was_missing():
    summary = fb.summarize("[a][b|a]", {"a": [0, None], "b": [0, 1]})
    assert fb.estimate(summary.align_families("[b]"))["b"].counts.tolist() == [1, 1]


def test_intervened_rows_never_move_to_the_family_of_the_intervened_node():
    rows = {"a": [0, 1, 1], "b": [0, 1, 1], "forced": [None, None, "a"]}
    summary = fb.summarize("[a][b|a]", rows, interventions="forced")
    network = fb.estimate(summary.align_families("[b][a|b]"), prior=fb.BDeu(1))
    assert network.report.rows == {"b": 3, "a": 0}
    updated = fb.fit("[a][b|a]", rows).update(rows, interventions="forced").update(rows)
    assert fb.estimate(updated.statistics.align_families("[a]")).report.rows == {"a": 8}


def test_lagged_family_is_kept_only_at_the_same_depth():
    rows = draw_rows(np.random.default_rng(0))
    summary = fb.summarize({"a": [], "b": ["a", fb.Lag("b")]}, rows)
    actual = fb.estimate(summary.align_families({"b": [fb.Lag("b")]}))
    expected = fb.fit({"b": [fb.Lag("b")]}, rows)
    assert_allclose(actual["b"].counts, expected["b"].counts)
    assert_allclose(actual.initial["b"].counts, expected.initial["b"].counts)
    deeper = summary.align_families({"a": [], "b": [fb.Lag("b", 2)]})
    assert fb.estimate(deeper, prior=fb.BDeu(1)).report.rows == {"a": 400, "b": 0}


@pytest.mark.parametrize("parents", [[], [fb.Lag("a")]])
def test_new_declared_state(parents):
    short, long = (fb.Structure({"a": parents}, states={"a": [*x]}) for x in ("yx", "yzx"))
    old, new = {"a": ["x", "x", "y"]}, {"a": ["z", "y"]}
    left, right = fb.summarize(short, old), fb.summarize(long, new)
    expected = fb.estimate(fb.summarize(long, old) + right)["a"]
    for total in (left + right, right + left):
        fb.save(total, "total.fbn")
        actual = fb.estimate(fb.load("total.fbn"))["a"]
        assert (actual.states, actual.counts.tolist()) == (
            ("y", "z", "x"),
            expected.counts.tolist(),
        )


def test_states_that_omit_a_counted_label_are_rejected():
    summary = fb.summarize(fb.Structure("[a]", states={"a": ["x", "y"]}), {"a": ["x"]})
    renamed = fb.Structure("[a]", states={"a": ["X", "y"]})
    with pytest.raises(fb.StructureError, match="declared states"):
        summary + fb.summarize(renamed, {"a": ["X"]})
    with pytest.raises(fb.StructureError, match="'a' is 'x'"):
        summary.align_families(renamed)


def test_update_drops_the_prior_of_a_removed_node():
    rows = {"a": [0, 1], "b": [0, 1]}
    network = fb.fit("[a][b|a]", rows, prior={"a": fb.BDeu(2), "b": fb.BDeu(2)})
    updated = network.update({"b": [1, 1]}, align="[b]")
    assert_allclose(updated["b"].table, [2 / 6, 4 / 6])


@pytest.mark.parametrize("method", [None, fb.EM()])
def test_absent_columns_are_missing_values(method):
    structure = fb.Structure("[a][b|a][x|a]", continuous="x")
    Path("old.csv").write_text("a,other\n0,5\n1,5\n")
    pq.write_table(pa.table({"a": [1], "b": [1]}), "old.parquet")
    new = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 1, 1, 0, 1], "x": [1.0, 2, 4, 3, 6, 7]}
    data = ["old.csv", "old.parquet", new]
    with pytest.raises(fb.DataError, match="no column 'b'"):
        fb.fit(structure, data, method=method)
    padded = {"a": [0, 1, 1], "b": [None, None, 1], "x": [np.nan] * 3}
    expected = fb.fit(structure, [padded, new], method=method)
    actual = fb.fit(structure, data, method=method, absent_columns="missing")
    assert actual.report.rows == pytest.approx(expected.report.rows)
    assert_allclose(actual["b"].table, expected["b"].table)
    with pytest.raises(fb.DataError, match="no column"):
        fb.fit(structure, {"other": [1]}, absent_columns="missing")
