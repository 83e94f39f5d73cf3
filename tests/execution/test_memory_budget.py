"""The memory budget limits the partitions in progress, and does not affect results."""

import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.batch import Block, Partition
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import coalescing
from fastbn.data.sources.files.column_groups import SharedColumns
from fastbn.data.sources.protocol import PartitionStream
from fastbn.execution import memory, scan
from fastbn.statistics.tables import add_in_order

MEBIBYTE = 2**20


@pytest.mark.parametrize(
    ("partition_bytes", "result_bytes", "expected"),
    [
        (1, 0, 64),
        (None, 0, memory.BUDGET_BYTES // memory.DEFAULT_PARTITION_BYTES),
        (memory.BUDGET_BYTES // 5, 0, 5),
        (memory.BUDGET_BYTES // 16, memory.BUDGET_BYTES // 16, 5),
        (memory.BUDGET_BYTES, 0, 2),
        (1, memory.BUDGET_BYTES, 1),
    ],
)
def test_pending_partitions_fit_the_budget(monkeypatch, partition_bytes, result_bytes, expected):
    opened = []

    def iter_partitions():
        for index in range(100):
            opened.append(index)
            yield Partition(lambda: [Block(1, {})], byte_count=partition_bytes)

    stream = PartitionStream(iter_partitions())
    monkeypatch.setattr(scan, "open_source", lambda _, schema: (stream, schema))
    results = scan.Scan((), ScanSchema({}), threads=32).map_blocks(
        lambda block: block.key[0], measure_bytes=lambda _: result_bytes
    )
    pending_counts = [len(opened) - index for index in results]
    assert len(pending_counts) == 100
    assert pending_counts[0] == 2
    assert max(pending_counts[1:]) == expected


def test_result_has_the_same_bits_under_any_budget(monkeypatch, tmp_path):
    generator = np.random.default_rng(0)
    labels = [f"label {code}" for code in generator.integers(300, size=5000)]
    table = pa.table({"a": labels, "y": generator.normal(size=5000)})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=2000)
    monkeypatch.setattr(coalescing, "MAX_ROWS", 256)
    structure = fb.Structure("[a][y|a]", continuous=["y"])
    means = set()
    for budget_bytes, threads in [(1, 1), (1, 32), (64 * MEBIBYTE, 3), (2**40, 32)]:
        monkeypatch.setattr(memory, "BUDGET_BYTES", budget_bytes)
        distribution = fb.fit(structure, tmp_path / "rows.parquet", threads=threads)["y"]
        means.add(distribution.intercept.tobytes())
    expected = table.to_pandas().groupby("a")["y"].mean()
    assert len(means) == 1
    assert np.allclose(distribution.intercept, expected)


def test_adding_tables_changes_none_of_them():
    summands = [fb.summarize("[a]", {"a": x}).tables for x in (["x", "y"], ["y", "x", "x"])] * 2
    summands = [summand.scale_weights(1) for summand in summands]  # Their cells are writable.
    before = [summand.cells.copy() for summand in summands]
    assert add_in_order(summands).get_flat_cells(0).tolist() == [6, 4]
    assert all(map(np.array_equal, before, (summand.cells for summand in summands), strict=True))


def test_an_error_in_one_thread_reaches_all_that_share_the_columns():
    has_started, may_fail = threading.Event(), threading.Event()

    def decode_columns(names):
        if next(names, None) is None:
            may_fail.set()
            return {}
        has_started.set()
        may_fail.wait()
        raise OSError("corrupt page")

    shared = SharedColumns(["a"], decode_columns)
    thread = threading.Thread(target=pytest.raises, args=(OSError, shared.read_columns))
    thread.start()
    has_started.wait()
    with pytest.raises(OSError, match="corrupt page"):
        shared.read_columns()
    thread.join()
