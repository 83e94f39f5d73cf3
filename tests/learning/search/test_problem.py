"""The columns, declarations and constraints of `learn_structure`."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbn as fb
from tests.learning.search.examples import sample_rows, split_rows

ROWS = sample_rows("mixed", 400)
FRAME = pd.DataFrame(ROWS | {"n": 2})
TREE = {"method": fb.ChowLiu(), "continuous": [*"cde"]}


def write_file(write, path, **options):
    write(path, **options)
    return path


SOURCES = {
    "pandas": lambda _: FRAME.rename_axis("row"),
    "polars": lambda _: pl.from_pandas(FRAME).lazy(),
    "reader": lambda _: pa.table(FRAME).to_reader(100),
    "generator": lambda _: iter(split_rows(ROWS | {"n": np.full(400, 2)})),
    "list of readers": lambda _: [pa.table(x).to_reader() for x in (FRAME[:200], FRAME[200:])],
    "records": lambda _: FRAME.to_records(index=False),
    "duckdb": lambda _: duckdb.connect().register("t", FRAME).execute("select * from t"),
    "dask": lambda _: dd.from_pandas(FRAME, npartitions=2),
    "csv": lambda x: write_file(FRAME.to_csv, x / "rows.csv", sep=";", decimal=","),
    "parquet": lambda x: write_file(FRAME.to_parquet, x / "rows.parquet", index=True),
    "json": lambda x: write_file(FRAME.to_json, x / "rows.jsonl", orient="records", lines=True),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_default_columns_of_each_source(tmp_path, source):
    structure = fb.learn_structure(SOURCES[source](tmp_path), weights="n", **TREE)
    assert structure.nodes == tuple("abcde")
    assert structure == fb.learn_structure(ROWS, **TREE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.jsonl", '{"a": 1}\n{"a": 0, "b": 1}\n{"a": 1, "b": 0}\n'),
        ("rows.csv", "Title\n\na, b\nx, 1\ny, 0\n"),
    ],
)
def test_a_late_key_and_a_padded_name_are_columns(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert fb.learn_structure(tmp_path / name, method=fb.ChowLiu()).nodes == ("a", "b")


def test_dask_gives_the_local_results():
    frame = dd.from_pandas(FRAME.drop(columns="n"), npartitions=2)
    options = {"method": fb.PC(1e-4), "continuous": [*"cde"]}
    assert fb.learn_structure(frame, **options) == fb.learn_structure(ROWS, **options)
    actual, expected = (fb.check_independence(x, "a", "b") for x in (frame, ROWS))
    assert actual == pytest.approx(expected)
    assert fb.bootstrap_edges(frame, replicates=2, **TREE).strength["d", "e"] == 1


def test_the_columns_of_an_array_are_its_indices_or_the_given_names():
    array = FRAME.to_numpy()[:, :5]
    named = fb.learn_structure(array, columns=[*"abcde"], **TREE)
    assert named == fb.learn_structure(ROWS, **TREE)
    numbered = fb.learn_structure(array, method=fb.ChowLiu(), continuous=[2, 3, 4])
    assert [("abcde"[x], "abcde"[y]) for x, y in numbered.edges] == [*named.edges]
    assert fb.fit(numbered, array)[0].table.tolist() == fb.fit(named, array)["a"].table.tolist()


def test_only_declared_states_are_inherited():
    structure = fb.learn_structure(
        ROWS, method=fb.ChowLiu(), continuous=True, exclude="b", states={"a": [2, 1, 0, 7]}
    )
    assert (structure.states, structure.continuous) == ({"a": (2, 1, 0, 7)}, tuple("cde"))
    structure = fb.learn_structure({"a": [0, 1], "b": [0, 1]}, method=fb.ChowLiu())
    assert fb.fit(structure, {"a": [0, 5], "b": [0, 1]})["a"].states == (0, 5)


def test_fractions_must_be_declared_continuous():
    with pytest.raises(fb.DataError, match=r"continuous=\['c', 'd', 'e'\];"):
        fb.learn_structure(ROWS, method=fb.ChowLiu())


@pytest.mark.parametrize("method", [fb.ChowLiu(), fb.TreeAugmented("a"), fb.PC(1e-4)], ids=repr)
def test_constant_empty_and_identifier_columns_get_no_edges(method):
    rows = ROWS | {"id": np.arange(400), "one": ["x"] * 400, "none": [None] * 400}
    rows["tenth"] = np.full(400, 0.1)
    with pytest.warns(fb.FitWarning) as records:
        structure = fb.learn_structure(rows, method=method, continuous=[*"cde", "tenth"])
    assert [x.message.hints[0].value for x in records] == [["id"], ["none"]]
    assert structure.edges == fb.learn_structure(ROWS, method=method, continuous=[*"cde"]).edges


def test_hundreds_of_numeric_states_are_warned_of():
    with pytest.warns(fb.FitWarning, match="'a' is a discrete node with 300 numeric states"):
        fb.learn_structure({"a": np.arange(900) % 300}, method=fb.ChowLiu())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a' -> 'b', but it is also in"),
        ({"required": [("a", "b"), ("b", "a")]}, "required is not acyclic.*a -> b -> a"),
        ({"required": [("a", "a")]}, "it is a loop"),
        ({"required": [("c", "a")]}, "cannot have a continuous parent"),
        ({"required": [("b", "a")], "tiers": [["a"], ["b"]]}, "from a later tier"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "exceeds max_parents=1"),
        ({"required": [("a", "b")], "start": "[b][a|b]"}, "start, with the required edges, is"),
        ({"forbidden": [("a", "b")], "start": "[a][b|a]"}, "start has the edge 'a' -> 'b'"),
        ({"required": ("a", "b")}, "must be a list of"),
        ({"forbidden": [("a", "z")]}, "forbidden names 'z'"),
        ({"tiers": [["a"], ["a"]]}, "'a' repeated"),
        ({"max_parents": -1}, "max_parents must be"),
        ({"exclude": ["z"]}, "exclude names 'z'"),
        ({"columns": []}, "at least one column"),
    ],
)
def test_contradictions_are_named(options, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.learn_structure(ROWS, **TREE, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "mdl"}, "score must be"),
        ({"score": fb.BDeu(1)}, "needs a prior for every node"),
        ({"score": "loglik", "penalty": 2}, "penalty applies only"),
        ({"penalty": -1}, "penalty must be"),
        ({"seed": None}, "seed must be"),
        ({"weights": np.zeros(400)}, "no rows"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fb.learn_structure(ROWS, **TREE, **options)


def test_an_empty_list_of_edges_is_a_start():
    assert fb.learn_structure(ROWS, start=(), **TREE) == fb.learn_structure(ROWS, **TREE)


@pytest.mark.parametrize("method", [fb.PC(), fb.OrderSearch()], ids=repr)
@pytest.mark.parametrize("learn", [fb.learn_structure, fb.bootstrap_edges])
def test_weights_that_sum_to_1_are_rejected(learn, method):
    with pytest.raises(fb.DataError, match="weights of the 400 rows sum to 1, but"):
        learn(ROWS, continuous=[*"cde"], weights=np.full(400, 1 / 400), method=method)


@pytest.mark.parametrize("learn", [fb.learn_structure, fb.bootstrap_edges])
def test_the_error_for_timestamps_recommends_exclude(learn):
    rows = {"a": ROWS["a"], "time": np.arange(400).astype("M8[s]")}
    with pytest.raises(fb.DataError, match=r"timestamps are not labels.*exclude=\['time'\]"):
        learn(rows)


@pytest.mark.parametrize(("scale", "message"), [(1e200, "too large"), (1e-200, "too small")])
def test_a_column_whose_variance_is_not_a_float_is_rejected(scale, message):
    with pytest.raises(fb.DataError, match=f"{message} for a float64"):
        fb.learn_structure(ROWS | {"c": ROWS["c"] * scale}, **TREE)


def test_an_arrow_column_of_nulls_leaves_the_next_column_intact():
    rows = {"a": pa.nulls(40), "b": pa.array([*"xy"] * 20), "c": pa.array([*"pq"] * 20)}
    with pytest.warns(fb.FitWarning, match="'a' have no values"):
        assert fb.learn_structure(rows).edges == (("b", "c"),)
