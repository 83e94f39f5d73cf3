"""File identity, deduplication, partition keys, concurrent changes and credentials."""

import os
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import fastbn as fb
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.file import get_file_identity
from fastbn.data.sources.files.inputs import filter_input_files, list_input_files
from fastbn.data.sources.files.uris import redact_uri
from fastbn.data.sources.opening import open_source
from tests.data.sources.files.writer_rows import TABLE, get_counts

FIRST = "events/day=1/10:30.parquet"


def write_rows(path, labels=("x", "y")):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"a": labels}), os.path.abspath(path), row_group_size=1)


@pytest.fixture(autouse=True)
def _write_events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(FIRST)
    write_rows("events/day=2/0.parquet", ["x"])


def test_identity_is_independent_of_the_path(tmp_path):
    os.link(FIRST, "hard")
    os.symlink(FIRST, "soft")
    subtree = fs.SubTreeFileSystem(str(tmp_path / "events"), fs.LocalFileSystem())
    identities = {*map(get_file_identity, [FIRST, "hard", "soft", tmp_path / FIRST])}
    assert identities == {get_file_identity("day=1/10:30.parquet", subtree)}
    assert get_file_identity("events/day=2/0.parquet") not in identities
    assert get_file_identity("absent") == get_file_identity("events/../absent")
    assert get_file_identity(FIRST, fs._MockFileSystem()) not in identities


@pytest.mark.parametrize("link", [None, "events/current", "events/day=latest"])
@pytest.mark.parametrize(
    "build_data",
    [
        lambda: "events",
        lambda: "events/**",
        lambda: ["events/day=1", "events", os.path.abspath(FIRST)],
        lambda: [fb.Csv("events"), [FIRST], ds.dataset("events/day=2")],
        lambda: iter(["events", fb.Csv(FIRST)]),
    ],
)
def test_file_reached_twice_is_counted_once(build_data, link):
    if link:
        os.symlink("day=1", link)
    assert get_counts(fb.fit("[day]", build_data())["day"]) == {1: 2, 2: 1}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_content_addressed_partitions_are_distinct(link):
    for day in (1, 2):
        os.makedirs(f"linked/day={day}")
        link(os.path.abspath(FIRST), f"linked/day={day}/0.parquet")
    assert get_counts(fb.fit("[day]", "linked")["day"]) == {1: 2, 2: 2}


def test_row_groups_of_one_file_are_distinct():
    dataset = ds.dataset("events")
    fragments = [x for fragment in dataset.get_fragments() for x in fragment.split_by_row_group()]
    split = ds.FileSystemDataset(fragments, dataset.schema, dataset.format, dataset.filesystem)
    assert fb.summarize("[a]", split).rows == 3


def test_input_files_can_be_listed_and_filtered():
    data = [fb.Csv(["events", FIRST]), {"a": ["z"]}, ds.dataset("events")]
    assert [file.path for file in list_input_files(data)] == [FIRST, "events/day=2/0.parquet"]
    subset = filter_input_files(data, lambda file: file.path != FIRST)
    assert get_counts(fb.fit("[a]", subset)["a"]) == {"x": 1, "z": 1}


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
def test_hive_values_and_directory_markers():
    for value in ("NULL", "__HIVE_DEFAULT_PARTITION__", "", "north"):
        write_rows(f"rows/key={value}/0.parquet")
        Path(f"rows/key={value}_$folder$").touch()
    for data in ("rows", "rows/*", sorted(Path("rows").iterdir())):
        network = fb.fit("[key]", data)
        assert network.report.rows_read == 8
        assert get_counts(network["key"]) == {"": 2, "north": 2}


def test_working_directory_gives_no_partition_key(monkeypatch):
    monkeypatch.chdir("events/day=1")
    for data in (".", "10:30.parquet"):
        with pytest.raises(fb.DataError, match="no column 'day'"):
            fb.fit("[day]", data)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("change", ["truncate", "append", "rewrite", "replace"])
@pytest.mark.parametrize("file_format", ["csv", "parquet", "feather", "json"])
def test_file_that_changes_during_the_read_is_rejected(file_format, change):
    path = Path(f"rows.{file_format}")
    options = {"orient": "records", "lines": True} if file_format == "json" else {}
    getattr(TABLE.to_pandas(), f"to_{file_format}")(path, **options)
    os.utime(path, (0, 0))
    partitions = iter(open_source(path, ScanSchema({"group": None}))[0].partitions)
    assert list(next(partitions).read_blocks())
    content = path.read_bytes()
    if change == "replace":
        path.rename("old")
    path.write_bytes({"truncate": b"", "append": content * 2}.get(change, content))
    with pytest.raises(fb.DataError, match=f"{path} changed while it was being read"):
        [list(partition.read_blocks()) for partition in partitions]


@pytest.mark.parametrize(
    "rows", [[["no", "dry"], ["yes", "?"]], [(0, 1), (1, None)], [{"a": "no", "b": "dry"}]]
)
def test_list_of_rows_names_the_remedy(rows):
    for data in (rows, iter(rows)):
        with pytest.raises(fb.DataError, match=r"list of rows.*pandas\.DataFrame\(rows"):
            fb.fit("[a][b|a]", data)


def test_remedy_for_a_list_of_rows_works():
    rows = np.array([["no", 1], ["yes", 1], ["no", 0]], dtype=object)
    assert get_counts(fb.fit("[a][b]", rows)["a"]) == {"no": 2, "yes": 1}


@pytest.mark.parametrize(
    "uri",
    [
        "unknown://user:SECRET@host/rows.csv",
        "unknown://user:a/b?c@ SECRET@host/rows.csv",
        "unknown://SECRET@host/rows.csv?signature=a@SECRET#SECRET",
        "cache::unknown://user:SECRET@host/rows.csv",
    ],
)
def test_credentials_are_not_in_the_traceback(uri):
    with pytest.raises(fb.DataError, match=r"unknown://.*host/rows\.csv") as caught:
        fb.fit("[a]", uri)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("path", ["a@b/c?.csv", "hdfs://host:8020/a@b/c", "s3://bucket/a@b:c"])
def test_path_without_credentials_is_not_redacted(path):
    assert redact_uri(path) == path
