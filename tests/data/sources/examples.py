"""One table in the form of every source."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

import fastbn as fb
from tests.contracts.paged_source import PagedTable

ROW_COUNT = 600
generator = np.random.default_rng(0)
TABLE = pa.table(
    {
        "id": [f"{row:04}" for row in range(ROW_COUNT)],
        "a": pa.array(
            generator.choice(["x", "y", "z"], ROW_COUNT), mask=generator.random(ROW_COUNT) < 0.1
        ),
        "b": generator.integers(2, size=ROW_COUNT),
        "c": generator.normal(size=ROW_COUNT),
        "mark": generator.choice(["p", "q"], ROW_COUNT),
    }
)
STRUCTURE = fb.Structure("[a][b|a][c|b]", continuous=["c"])


def split_table(size=50):
    return [TABLE.slice(start, size) for start in range(0, ROW_COUNT, size)]


def write_ipc(table, path, create_writer=pa.ipc.new_file):
    with create_writer(path, table.schema) as writer:
        writer.write_table(table, 70)


WRITERS = {
    ".parquet": pq.write_table,
    ".csv": pa.csv.write_csv,
    ".arrow": write_ipc,
    ".arrows": lambda table, path: write_ipc(table, path, pa.ipc.new_stream),
    "": pq.write_table,
}


def write_file(directory, suffix=".parquet", table=TABLE, **options):
    WRITERS[suffix](table, directory / f"rows{suffix}", **options)
    return directory / f"rows{suffix}"


def write_directory(directory, suffixes=(".parquet",)):
    for index, table in enumerate(split_table()):
        suffix = suffixes[index % len(suffixes)]
        order = table.schema.names[:: (-1) ** index]
        WRITERS[suffix](table.select(order), directory / f"part-{index}{suffix}")
    for name in "_SUCCESS", ".part-0.crc":
        (directory / name).touch()
    (directory / "_temporary").mkdir()
    pq.write_table(TABLE, directory / "_temporary" / "part-0.parquet")
    return directory


def generate_refilled_batches(_):
    buffers = {
        name: np.empty(50, dtype) for name, dtype in zip(TABLE.schema.names, "OOqdO", strict=True)
    }
    for table in split_table():
        for name, buffer in buffers.items():
            buffer[:] = table[name].to_pylist()
        yield buffers


def create_mixed_batches(directory):
    converters = [
        pa.Table.to_pandas,
        pa.Table.to_pydict,
        pl.from_arrow,
        lambda x: x.to_batches()[0],
    ]
    first, *rest = split_table()
    return [
        write_file(directory, table=first),
        *(converters[index // 2 % 4](x) for index, x in enumerate(rest)),
    ]


REPEATABLE = {
    **{f"file{suffix}": lambda directory, x=suffix: write_file(directory, x) for suffix in WRITERS},
    "row groups": lambda directory: str(write_file(directory, row_group_size=20)),
    "uri": lambda directory: write_file(directory).as_uri(),
    "directory of all formats": lambda directory: write_directory(directory, [*WRITERS]),
    "glob": lambda directory: f"{write_directory(directory)}/**/*",
    "dataset": lambda directory: ds.dataset(write_file(directory)),
    "sub-tree": lambda directory: ds.dataset(
        write_file(directory).name,
        filesystem=fs.SubTreeFileSystem(str(directory), fs.LocalFileSystem()),
    ),
    "filtered": lambda directory: ds.dataset(
        write_file(directory, table=pa.concat_tables([TABLE, EXCLUDED_ROWS]))
    ).filter(ds.field("b") < 2),
    "dataset in memory": lambda _: ds.dataset(TABLE),
    "scanner": lambda directory: ds.dataset(write_file(directory)).scanner(),
    "lazy frame": lambda directory: pl.scan_parquet(write_file(directory)),
    "relation": lambda _: duckdb.from_arrow(TABLE).order("id"),
    "table": lambda _: TABLE,
    "chunked table": lambda _: pa.Table.from_batches(TABLE.to_batches(7)),
    "record batch": lambda _: TABLE.to_batches()[0],
    "dict": lambda _: TABLE.to_pydict(),
    "structured array": lambda _: TABLE.to_pandas().to_records(index=False),
    "pandas": lambda _: TABLE.to_pandas(),
    "polars": lambda _: pl.from_arrow(TABLE),
    "custom": lambda _: PagedTable([table.to_pydict() for table in split_table()]),
    "arrow batches": lambda _: TABLE.to_batches(7),
    "categorical frames": lambda _: [
        x.to_pandas().astype({"a": "category"}) for x in split_table(25)
    ],
    "mixed batches": create_mixed_batches,
}
EXCLUDED_ROWS = TABLE.set_column(2, "b", pa.array(np.full(ROW_COUNT, 5)))
ONE_SHOT = {
    "reader": lambda _: TABLE.to_reader(7),
    "result": lambda directory: duckdb.connect().execute(f"FROM '{write_file(directory)}'"),
    "batch iterator": lambda _: (batch for batch in TABLE.to_batches(7)),
    "refilled buffers": generate_refilled_batches,
    "paths": lambda directory: map(
        write_directory(directory).joinpath, map("part-{}.parquet".format, range(12))
    ),
}
DATA_FACTORIES = REPEATABLE | ONE_SHOT


def assert_same_fit(data, expected=TABLE, **options):
    actual, reference = (fb.fit(STRUCTURE, x, **options) for x in (data, expected))
    assert actual["b"].states == reference["b"].states
    np.testing.assert_array_equal(actual["b"].counts, reference["b"].counts)
    np.testing.assert_allclose(actual["c"].variance, reference["c"].variance, rtol=1e-12)
