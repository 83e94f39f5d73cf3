"""Labels that are encoded while a Parquet file, or a run of small files, is decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.sources.files import parquet, parquet_decoding
from fastbn.data.sources.files.file import File

GRAPH = {"few": [], "late": ["few"], "number": ["late"], "y": ["few"], "side": ["few"]}
ROW_COUNT = 1800


@pytest.fixture
def table():
    """`late` exceeds the labels of int8 codes only in the last rows."""
    generator = np.random.default_rng(0)
    late = ["p", "q"] * (ROW_COUNT // 2 - 100) + [f"label {x}" for x in range(200)]
    few = [*generator.choice(["b", "a", None], ROW_COUNT - 1), "c"]
    number, y = generator.integers(3, size=ROW_COUNT), generator.normal(size=ROW_COUNT)
    return pa.table(
        {"y": y, "side": ["l", "r"] * (ROW_COUNT // 2), "late": late, "few": few, "number": number}
    )


@pytest.fixture(params=["small files", "row groups", "one row group"])
def write_rows(request, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MIN_BATCHED_ROWS", 500)
    monkeypatch.setattr(parquet_decoding, "BATCH_CELLS", 512)
    if request.param == "one row group":
        monkeypatch.setattr(parquet, "get_decoded_row_count", lambda column_count: 500)

    def write_table(table):
        step = 300 if request.param == "small files" else ROW_COUNT
        group_size = 400 if request.param == "row groups" else None
        for start in range(0, ROW_COUNT, step):
            pq.write_table(table.slice(start, step), tmp_path / f"{start}.parquet", group_size)
        return tmp_path

    return write_table


@pytest.mark.parametrize("states", [{}, {"few": ["c", "b", "a"]}, {"few": ["b", "a"]}])
def test_files_give_the_tables_of_their_rows(table, write_rows, states):
    structure = fb.Structure(GRAPH, states=states, continuous=["y"])
    actual, expected = (fb.fit(structure, x, unknown="missing") for x in (write_rows(table), table))
    for node in ("few", "late", "number", "side"):
        assert actual[node].states == expected[node].states
        assert np.array_equal(actual[node].counts, expected[node].counts)
    assert np.allclose(actual["y"].intercept, expected["y"].intercept)


def test_an_undeclared_label_is_reported_with_its_row(table, write_rows):
    structure = fb.Structure({"few": []}, states={"few": ["a", "b"]})
    with pytest.raises(fb.DataError, match=r"'c'.* row (299 of .*1500|1799 of .*/0)\.parquet"):
        fb.fit(structure, write_rows(table))


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_mostly_distinct_labels_are_decoded_without_a_dictionary(tmp_path, use_dictionary):
    values = np.random.default_rng(0).integers(40_000, size=40_000).astype(str)
    table = pa.table({"id": values, "few": ["a", "b"] * 20_000})
    pq.write_table(table, path := tmp_path / "rows.parquet", use_dictionary=use_dictionary)
    structure = fb.Structure({"id": [], "few": []})
    decoder = parquet_decoding.ParquetDecoder(
        File.from_path(str(path)), structure.scan_schema, None
    )
    decoded_types = decoder.open_reader([0]).schema_arrow.types
    assert [*map(pa.types.is_dictionary, decoded_types)] == [False, use_dictionary]
    network = fb.fit(structure, path)
    labels, counts = np.unique(values, return_counts=True)
    assert network["id"].states == tuple(labels)
    assert np.array_equal(network["id"].counts, counts)
    assert network["few"].counts.tolist() == [20_000, 20_000]


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("row_group_size", [None, 30_011])
def test_parquet_file_of_one_block_is_counted_in_slices(is_declared, row_group_size, tmp_path):
    path = tmp_path / "rows.parquet"
    generator = np.random.default_rng(0)
    labels = np.array([*"zyx"])
    codes = generator.integers(0, 2, (3, 100_003))
    codes[0, -5:] = 2  # Only the last slice has this label.
    is_null = generator.random(codes.shape[1]) < 0.1
    columns = {name: pa.array(labels[row]) for name, row in zip("abc", codes, strict=True)}
    columns["b"] = pa.array(labels[codes[1]], mask=is_null)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    states = {"a": [*"xyz"]} if is_declared else {}
    network = fb.fit(fb.Structure("[a][b|a][c]", states=states), path)
    expected = np.zeros((3, 2))
    np.add.at(expected, (2 - codes[0, ~is_null], 1 - codes[1, ~is_null]), 1)
    assert np.array_equal(network["b"].counts, expected)
    with pytest.raises(fb.DataError, match=r"'x'.* row 99,?998 of .*rows.parquet"):
        fb.fit(fb.Structure("[a][b|a][c]", states={"a": [*"yz"]}), path)
