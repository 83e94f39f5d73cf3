"""Selection of a source, and the behaviour of files, datasets and lists of batches."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files import parquet
from fastbn.data.sources.opening import open_source
from tests.data.sources.examples import (
    ROW_COUNT,
    STRUCTURE,
    TABLE,
    assert_same_fit,
    write_directory,
    write_file,
)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_results_are_bit_identical_for_any_thread_count(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_EAGER_CELLS", 0)
    path = write_file(tmp_path, suffix)
    assert_same_fit(path)
    assert len({fb.fit(STRUCTURE, path, threads=n)["c"].variance.tobytes() for n in (1, 2, 7)}) == 1


@pytest.mark.parametrize("form", ["directory", "glob", "dataset", "csv"])
def test_partition_keys_are_nodes(form, tmp_path):
    labels = {"x": "a b/c=%", "y": "Zürich", "z": "z", None: None}
    table = TABLE.set_column(1, "a", pa.array(map(labels.get, TABLE["a"].to_pylist())))
    file_format = "csv" if form == "csv" else "parquet"
    ds.write_dataset(
        table, tmp_path, format=file_format, partitioning=["a", "b"], partitioning_flavor="hive"
    )
    data = ds.dataset(tmp_path, partitioning="hive") if form == "dataset" else tmp_path
    assert_same_fit(f"{tmp_path}/a=*" if form == "glob" else data, table)
    assert fb.fit("[a]", data)["a"].counts.sum() == ROW_COUNT - table["a"].null_count
    assert list(fb.fit("[a]", data)["a"].states) == ["Zürich", "a b/c=%", "z"]


def test_a_dataset_keeps_its_row_groups_and_its_schema(tmp_path):
    full_dataset = ds.dataset(write_file(tmp_path, row_group_size=100))
    fragments = [fragment.subset(row_group_ids=[1, 2]) for fragment in full_dataset.get_fragments()]
    schema = full_dataset.schema.set(2, pa.field("b", pa.string())).append(
        pa.field("new", pa.int8())
    )
    dataset = ds.FileSystemDataset(fragments, schema, full_dataset.format, full_dataset.filesystem)
    assert_same_fit(dataset, dataset.to_table())
    structure = fb.Structure("[new]", states={"new": 2})
    assert fb.fit(structure, dataset, prior=fb.BDeu(1))["new"].counts.sum() == 0


def test_a_large_row_group_takes_one_byte_per_label(tmp_path):
    rows, names = 800_000, [f"n{index}" for index in range(16)]
    column = pa.array(["x", "y"]).take(np.random.default_rng(1).integers(2, size=rows))
    path = write_file(tmp_path, table=pa.table(dict.fromkeys(names, column)))
    before = pa.total_allocated_bytes()
    first, *others = open_source(path, ScanSchema(dict.fromkeys(names)))[0].partitions
    assert [block.row_count for block in first.read_blocks()] == [
        rows - sum(x.row_count for x in others)
    ]
    assert others
    assert pa.total_allocated_bytes() - before < 1.5 * rows * len(names)


def test_a_parquet_dictionary_declares_nothing(tmp_path):
    frame = pd.DataFrame({"a": pd.Categorical(["y", "x"], ["z", "y", "x"], ordered=True)})
    path = write_file(tmp_path, table=pa.table(frame))
    for data in path, ds.dataset(path), ds.dataset(path).scanner(), [path, path]:
        assert list(fb.fit("[a]", data)["a"].states) == ["x", "y"]


@pytest.mark.usefixtures("block_size")
def test_parquet_with_many_labels_and_unused_nested_columns(tmp_path):
    table = TABLE.add_column(0, "nested", pa.array([{"id": 1, "more": [2]}] * ROW_COUNT))
    with pytest.warns(fb.FitWarning, match="600 states"):
        distribution = fb.fit("[id]", write_file(tmp_path, table=table))["id"]
    assert (list(distribution.states), set(distribution.counts)) == (TABLE["id"].to_pylist(), {1})


def test_coded_and_labelled_batches_can_be_mixed():
    structure = fb.Structure("[a]", states={"a": [1, 0]})
    batches = [fb.Coded(np.array([[0], [0], [-1]])), {"a": [0]}, fb.Coded({"a": [0]})]
    for data in batches, batches[1:] + batches[:1]:
        assert fb.fit(structure, iter(data))["a"].counts.tolist() == [3, 1]


def test_small_batches_are_coalesced_and_named_in_errors():
    batches = [{"a": np.array(["x", "x"])}] * 99 + [{"a": np.array(["x", "y"])}]
    assert len([*open_source(batches, ScanSchema({"a": None}))[0].partitions]) == 1
    with pytest.raises(fb.DataError, match="'y' in row 1 of batch 99"):
        fb.fit(fb.Structure("[a]", states={"a": ["x"]}), batches)


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_a_truncated_file_is_named(suffix, fraction, tmp_path):
    path = write_file(write_directory(tmp_path), suffix)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(fb.DataError, match=f"rows{suffix}"):
        fb.fit(STRUCTURE, tmp_path)


@pytest.mark.usefixtures("block_size")
def test_a_corrupt_page_is_named(tmp_path):
    path = write_file(tmp_path, write_page_checksum=True)
    chunk = pq.read_metadata(path).row_group(0).column(3)
    content = bytearray(path.read_bytes())
    content[chunk.dictionary_page_offset + 500] ^= 1
    path.write_bytes(content)
    with pytest.raises(fb.DataError, match=r"rows\.parquet.*corrupt"):
        fb.fit(STRUCTURE, path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.csv", "no file or directory .*x.csv"),
        ("*.csv", "No file matches"),
        ("", "no data files"),
    ],
)
def test_nothing_to_read_is_an_error(name, message, tmp_path):
    with pytest.raises(fb.DataError, match=message):
        fb.fit("[a]", tmp_path / name)


@pytest.mark.parametrize("data", [3, b"a\n1", pd.Series([1]), duckdb.connect()])
def test_unsupported_data_is_rejected(data):
    with pytest.raises(fb.DataError, match=r"Cannot read rows|no result"):
        fb.fit("[a]", data)
