"""Counts of columns with more than 127 labels, and of tables with many chunks."""

import pickle
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import fastbn as fb
from fastbn.data.sources.files.csv import reader as csv_reader

LABELS = [f"item {index}" * (1 + index % 3) for index in range(3000)]


def create_file_writer(write, name):
    def save_table(table, directory):
        write(table, directory / name)
        return directory / name

    return save_table


def dictionary_encode(table):
    return pa.table({name: table[name].dictionary_encode() for name in table.schema.names})


def split_into_chunks(table):
    return pa.Table.from_batches(table.to_batches(100))


FORMS = {
    "strings": lambda table, _: table,
    "dictionary": lambda table, _: dictionary_encode(table),
    "chunks": lambda table, _: split_into_chunks(table),
    "chunks of one dictionary": lambda table, _: split_into_chunks(dictionary_encode(table)),
    "separate dictionaries": lambda table, _: pa.concat_tables(
        map(dictionary_encode, table.to_batches(900))
    ),
    "objects": lambda table, _: {x: table[x].to_numpy() for x in table.schema.names},
    "pandas": lambda table, _: table.to_pandas().astype("string"),
    "polars": lambda table, _: pl.from_arrow(table).select("kind", "item"),
    "parquet": create_file_writer(
        lambda x, path: pa.parquet.write_table(x, path, 7000), "rows.parquet"
    ),
    "csv": create_file_writer(pa.csv.write_csv, "rows.csv"),
}


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    items, is_missing = (
        generator.integers(len(LABELS) - 1, size=20_000),
        generator.random(20_000) < 0.05,
    )
    kinds = np.take(["a", "b", "c"], (items + generator.integers(2, size=len(items))) % 3)
    return pa.table({"item": pa.array(np.take(LABELS, items), mask=is_missing), "kind": kinds})


def get_counts(distribution):
    items = distribution.parent_states["item"]
    return {
        (items[i], distribution.states[k]): n
        for (i, k), n in np.ndenumerate(distribution.counts)
        if n
    }


@pytest.mark.parametrize("declared", [None, LABELS, LABELS[5:]], ids=["none", "all", "most"])
@pytest.mark.parametrize("form", FORMS)
def test_counts(table, form, declared, tmp_path):
    structure = fb.Structure("[item][kind|item]", states=declared and {"item": declared})
    network = fb.fit(structure, FORMS[form](table, tmp_path), unknown="missing")
    valid_labels = {*(declared or LABELS)}
    pairs = [x for x in zip(*table.to_pydict().values(), strict=True) if x[0] in valid_labels]
    assert get_counts(network["kind"]) == Counter(pairs)
    assert [*network["item"].states] == (declared or sorted({item for item, _ in pairs}))
    assert network["kind"].counts.sum() == network["item"].counts.sum() == len(pairs)


@pytest.mark.parametrize("form", ["strings", "chunks", "chunks of one dictionary"])
def test_an_unknown_label_is_named_with_its_row(table, form):
    structure = fb.Structure("[item]", states={"item": LABELS[1:]})
    row = table["item"].index(LABELS[0]).as_py()
    with pytest.raises(fb.DataError, match=f"'item 0' in row {row},"):
        fb.fit(structure, FORMS[form](table, None))


@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_a_csv_column_is_of_numbers_only_if_every_label_is_one(tmp_path):
    (path := tmp_path / "rows.csv").write_text("\n".join(map(str, ["item", *range(3000)])))
    assert fb.fit("[item]", path)["item"].states == (*range(3000),)
    path.write_text(path.read_text() + "\nother")
    assert fb.fit("[item]", path)["item"].states == (*sorted(map(str, range(3000))), "other")


def test_rows_of_many_chunks_are_scored_in_their_order(table):
    network = fb.fit("[item][kind|item]", table)
    assert np.array_equal(
        network.log_likelihood(split_into_chunks(table)), network.log_likelihood(table)
    )


def test_a_table_of_many_empty_chunks_keeps_its_types(table):
    grades = pa.DictionaryArray.from_arrays(pa.array([], pa.int8()), ["low", "high"], ordered=True)
    empty = pa.concat_tables([pa.table({"grade": grades, "kind": table["kind"][:0]})] * 40)
    network = fb.fit("[grade]", empty, prior=fb.BDeu(1))
    assert [*network["grade"].states] == ["low", "high"]
    assert network.impute(empty, keep="kind")["kind"].type == pa.string()


def test_a_dictionary_whose_entries_are_in_a_dictionary():
    entries = pa.DictionaryArray.from_arrays([1, 0], ["a", "b"])
    distribution = fb.fit("[x]", {"x": pa.DictionaryArray.from_arrays([0, 0, 1], entries)})["x"]
    assert dict(zip(distribution.states, distribution.counts, strict=True)) == {"a": 1, "b": 2}


def write_column(directory, labels):
    path = directory / "rows.csv"
    path.write_text("a,b\n" + "".join(f"{label},x\n" for label in labels), encoding="utf-8")
    return path


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize(
    ("special", "missing", "expected"),
    [
        (["", " ", "?", " NULL "], None, []),
        (["", "unknown", " unknown", "known"], ["unknown"], ["known"]),
        (["-999", "-999.0", "999"], ["-999"], ["999"]),
        (["é", "z", "\U0001f600", "\uffff"], None, ["é", "z", "\U0001f600", "\uffff"]),
    ],
)
def test_missing_tokens_among_many_csv_labels(
    special, missing, expected, is_split, tmp_path, monkeypatch
):
    if is_split:
        monkeypatch.setattr(csv_reader, "CHUNK_BYTES", 2**13)
    labels = [*LABELS[:1500], *special, *LABELS[1000:]]
    data = fb.Csv(write_column(tmp_path, labels * 2), missing=missing)
    distribution = fb.estimate(fb.summarize("[a][b]", data))["a"]
    counts = Counter([*LABELS, *LABELS[1000:1500], *expected] * 2)
    assert [*zip(distribution.states, distribution.counts, strict=True)] == sorted(counts.items())


@pytest.mark.parametrize(("extra", "expected"), [("7", 7), (" 7", 7), ("7.0", 7), ("07", None)])
def test_many_csv_labels_are_typed_as_few_are(extra, expected, tmp_path):
    integers = [*np.random.default_rng(0).permutation(300) - 100]
    statistics = fb.summarize("[a][b]", write_column(tmp_path, [*integers, extra]))
    states = sorted(integers) if expected else sorted(map(str, [*integers, extra]))
    assert [*statistics.states["a"]] == states


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("NA", "'NA' among its states"),
        ("#REF!", "'#REF!' among its states"),
        ("ID7", "differ only in case"),
        ("id7\t", "differ only in case"),
        ("\uff49d7", "differ only in case"),
    ],
)
def test_warnings_about_many_csv_labels(label, message, tmp_path):
    path = write_column(tmp_path, [f"id{index}" for index in range(300)] * 2 + [label])
    with pytest.warns(fb.FitWarning, match=message):
        fb.fit("[a][b]", path)


def test_statistics_of_many_labels_add_pickle_and_save(table, tmp_path):
    first, second = (fb.summarize("[item][kind|item]", x) for x in (table[:9000], table[9000:]))
    fb.save(fb.estimate(first), tmp_path / "first.fbn")
    total = fb.load(tmp_path / "first.fbn").statistics + pickle.loads(pickle.dumps(second))
    expected = fb.fit("[item][kind|item]", table)["kind"]
    assert type(total.states["item"]) is tuple
    assert get_counts(fb.estimate(total)["kind"]) == get_counts(expected)
