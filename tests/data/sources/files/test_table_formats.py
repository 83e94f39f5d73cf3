"""Delta Lake tables give their current version. Other table formats are rejected by name."""

import glob
import json
import struct
import sys
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import fastbn as fb
from fastbn.data.sources.files import paths
from tests.data.sources.files.writer_rows import TABLE, assert_same_rows, get_counts

deltalake = pytest.importorskip("deltalake")
pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")


@pytest.fixture(autouse=True)
def _enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_with_history(path, **options):
    deltalake.write_deltalake(path, TABLE.slice(0, 300), **options)
    deltalake.write_deltalake(path, TABLE.slice(300), mode="append")
    table = deltalake.DeltaTable(path)
    table.create_checkpoint()
    table.delete("value > 0.5")
    return table


@pytest.mark.parametrize("partition_by", [None, ["label", "flag"]])
@pytest.mark.parametrize(
    "configuration",
    [{}, {"delta.columnMapping.mode": "name"}, {"delta.enableChangeDataFeed": "true"}],
)
def test_current_version_is_read(partition_by, configuration):
    table = write_with_history("my table", partition_by=partition_by, configuration=configuration)
    assert_same_rows("my table", table.scan())


def test_every_route_skips_removed_files():
    table = write_with_history("lake/table", partition_by=["group"])
    expected = pa.table(table.scan())
    Path("link").symlink_to("lake/table")
    expanded = [glob.glob("lake/table/*"), glob.glob("lake/table/*/*.parquet")]
    for data in ["lake", "link", "lake/**", "lake/*/*/*.parquet", ["lake", "link"], *expanded]:
        assert_same_rows(data, expected)
    partition = pa.table(table.scan(predicate='"group" = 1'))
    Path("partition").symlink_to("lake/table/group=1")
    for data in ["lake/table/group=1", "partition"]:
        assert_same_rows(data, partition)


def test_dataset_with_removed_files_is_rejected():
    deltalake.write_deltalake("current", TABLE)
    assert_same_rows(ds.dataset("current"), TABLE)
    write_with_history("table")
    filtered = ds.dataset("table").filter(ds.field("group") > 0)
    subtree = fs.SubTreeFileSystem(str(Path.cwd()), fs.LocalFileSystem())
    for dataset in (ds.dataset("table"), filtered, ds.dataset("table", filesystem=subtree)):
        with pytest.raises(fb.DataError, match="Delta Lake table has removed"):
            fb.fit("[label]", dataset)


def test_added_column_is_missing_in_older_files():
    deltalake.write_deltalake("table", pa.table({"a": [1]}))
    rows = pa.table({"a": [2], "b": ["x"]})
    deltalake.write_deltalake("table", rows, mode="append", schema_mode="merge")
    network = fb.fit("[a][b]", "table")
    assert (get_counts(network["a"]), get_counts(network["b"])) == ({1: 1, 2: 1}, {"x": 1})


@pytest.mark.parametrize("is_split", [False, True])
def test_deletion_vectors_are_applied(tmp_path, request, is_split):
    if is_split:
        request.getfixturevalue("tiny_blocks")
    configuration = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake("table", TABLE, configuration=configuration)
    # deltalake writes no deletion vectors. This is a 64-bit Roaring bitmap with one container.
    deleted = [0, 5, *range(50, 200), 301]
    bitmap = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16)
    bitmap += struct.pack(f"<{len(deleted)}H", *deleted)
    vector = tmp_path / "table/deletion_vector.bin"
    vector.write_bytes(
        struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    log = Path(f"table/_delta_log/{0:020}.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = {
        "storageType": "p",
        "pathOrInlineDv": vector.as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": len(deleted),
    }
    log.write_text("\n".join(map(json.dumps, actions)))
    expected = pa.table(deltalake.DeltaTable("table").scan())
    assert len(expected) == len(TABLE) - len(deleted)
    assert_same_rows("table", expected)


def test_missing_and_removed_files_are_errors():
    table = write_with_history("table")
    current = {Path(uri).name for uri in table.file_uris()}
    removed = next(x for x in Path("table").glob("*.parquet") if x.name not in current)
    with pytest.raises(fb.DataError, match="current version of the Delta Lake table"):
        fb.fit("[flag]", removed)
    Path("table", name := current.pop()).unlink()
    with pytest.raises(fb.DataError, match=name):
        fb.fit("[flag]", "table")


def test_unsupported_table_and_missing_extra_name_the_remedy(monkeypatch):
    deltalake.write_deltalake("table", TABLE, configuration={"delta.columnMapping.mode": "id"})
    with pytest.raises(fb.DataError, match=r"column mapping by id.*\.scan\(\)"):
        fb.fit("[flag]", "table")
    assert_same_rows([pa.table(deltalake.DeltaTable("table").scan())], TABLE)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(fb.DataError, match=r"fastbn\[delta\]"):
        fb.fit("[flag]", "table")


METADATA_FILES = {
    "metadata/v1.metadata.json": "Iceberg",
    ".hoodie/hoodie.properties": "Hudi",
    "_spark_metadata/0": "_spark_metadata",
}


@pytest.mark.parametrize(("metadata", "name"), METADATA_FILES.items())
@pytest.mark.parametrize("data", ["lake", "lake/table", "lake/table/data", "lake/*/*/*.parquet"])
def test_other_table_formats_are_rejected(metadata, name, data):
    Path("lake/table/data").mkdir(parents=True)
    pq.write_table(TABLE, "lake/table/data/0.parquet")
    Path("lake/table", metadata).parent.mkdir()
    assert fb.summarize("[flag]", data).rows == len(TABLE)
    Path("lake/table", metadata).touch()
    with pytest.raises(fb.DataError, match=f"table is .*{name}.* Pass "):
        fb.fit("[flag]", data)


@pytest.mark.parametrize("metadata", [*METADATA_FILES, "_delta_log/0.json"])
@pytest.mark.parametrize("path", ["lake", "lake/table", "lake/table/data/0.parquet"])
def test_remote_tables_are_rejected(monkeypatch, metadata, path):
    filesystem = fs._MockFileSystem()
    monkeypatch.setattr(paths, "_open_uri", lambda uri: (uri.removeprefix("mock://"), filesystem))
    filesystem.create_dir("lake/table/data")
    pq.write_table(TABLE, "lake/table/data/0.parquet", filesystem=filesystem)
    assert fb.summarize("[flag]", f"mock://{path}").rows == len(TABLE)
    filesystem.create_dir(f"lake/table/{metadata}".rpartition("/")[0])
    filesystem.open_output_stream(f"lake/table/{metadata}").close()
    with pytest.raises(fb.DataError, match=r"lake/table is .* removed or uncommitted"):
        fb.fit("[flag]", f"mock://{path}")
