"""String columns, Parquet and CSV, compared with the fastest other reader."""

from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from benchmarks import forms, generated, rows
from benchmarks.test_grid import check_last_node
from benchmarks.timing import TimedCall

SMALL_FILES = 1000
LAYOUTS = ["one file", "a thousand files"]


@pytest.fixture(scope="module")
def structure():
    return rows.load_network("alarm").structure


@pytest.fixture(scope="module")
def codes():
    return rows.draw_matrix("alarm", rows.PEER_ROWS)


@pytest.fixture(scope="module")
def table(codes):
    return pa.table(rows.to_arrow(rows.to_pandas("alarm", codes))).replace_schema_metadata()


@pytest.fixture(scope="module")
def prepare_checked_call(structure, codes):
    """`prepare_checked_call(data)` gives the call to time, once it has given the right counts."""
    expected = fb.fit(structure, fb.Coded(codes))

    def check_counts(data):
        call = TimedCall(lambda: fb.fit(structure, data))
        actual = call()
        assert all(np.array_equal(actual[x].counts, expected[x].counts) for x in structure.nodes)
        return call

    return check_counts


def list_families(structure):
    return [[*structure.parents[node], node] for node in structure.nodes]


def to_text(table, kind):
    return table.cast(pa.schema(dict.fromkeys(table.schema.names, pa.string()))).cast(
        pa.schema(dict.fromkeys(table.schema.names, kind))
    )


def write_parquet(table, path, **options):
    pq.write_table(table, path, store_schema=False, **options)


def write_csv(table, path):
    pc.write_csv(table, path, pc.WriteOptions(quoting_style="none"))


def write_files(table, directory, layout, suffix, write):
    size = len(table) // (1 if layout == "one file" else SMALL_FILES)
    paths = [str(directory / f"{start}.{suffix}") for start in range(0, len(table), size)]
    for number, path in enumerate(paths):
        write(table.slice(number * size, size), path)
    return paths


@pytest.mark.parametrize("form", ["string", "large_string", "string_view", "polars"])
def test_strings(compare_times, structure, table, prepare_checked_call, form):
    frame = pl.from_arrow(to_text(table, pa.string()))
    data = frame if form == "polars" else to_text(table, pa.type_for_alias(form))
    queries = [frame.lazy().group_by(family).len() for family in list_families(structure)]
    compare_times(
        prepare_checked_call(data), {"polars": lambda: pl.collect_all(queries)}
    ).report_speedup(5, "polars")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parquet(compare_times, structure, table, prepare_checked_call, layout, tmp_path):
    paths = write_files(table, tmp_path, layout, "parquet", write_parquet)
    connection = duckdb.connect()
    sets = ", ".join(f"({', '.join(family)})" for family in list_families(structure))
    source = f"read_parquet('{tmp_path}/*.parquet')"
    queries = {
        "one file": [
            f"SELECT {', '.join(x)}, count(*) FROM {source} GROUP BY ALL"
            for x in list_families(structure)
        ],
        "a thousand files": [f"SELECT *, count(*) FROM {source} GROUP BY GROUPING SETS ({sets})"],
    }[layout]
    result = compare_times(
        prepare_checked_call(tmp_path),
        {
            "pyarrow": lambda: pq.read_table(paths, read_dictionary=structure.nodes),
            "DuckDB": lambda: [connection.sql(query).fetchall() for query in queries],
        },
    )
    result.report_time_ratio(1.5, "pyarrow")
    result.report_speedup(6, "DuckDB")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_csv(compare_times, table, prepare_checked_call, layout, tmp_path):
    paths = write_files(table, tmp_path, layout, "csv", write_csv)

    def read():
        return (
            pc.read_csv(*paths) if len(paths) == 1 else ds.dataset(paths, format="csv").to_table()
        )

    compare_times(prepare_checked_call(tmp_path), {"pyarrow": read}).report_time_ratio(
        1.3, "pyarrow"
    )


@pytest.mark.parametrize("size", ["100k", "4M"])
@pytest.mark.parametrize(("form", "target"), [("Parquet", 1.2), ("CSV", 1.1)])
def test_20_columns_of_short_labels(compare_times, form, target, size, tmp_path):
    row_count = {"100k": 100_000, "4M": 4_000_000}[size]
    structure, columns = generated.generate_columns("20 nodes", row_count)
    batch = forms.to_batch(structure, columns)
    path = forms.convert_rows(form, structure, columns, batch, tmp_path)
    check_last_node(fb.fit(structure, path), structure, columns)
    read = partial(forms.read_parquet, structure) if form == "Parquet" else pc.read_csv
    read(path)
    result = compare_times(lambda: fb.fit(structure, path), {"pyarrow": lambda: read(path)})
    result.report_time_ratio(target, "pyarrow")


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize(
    ("form", "size"),
    [("strings", "100k"), ("Parquet", "100k"), ("CSV", "100k"), ("strings", "10M")],
)
def test_100_000_undeclared_states(compare_times, form, size, tmp_path):
    """With a read of the states. The grid has the files of 10 million rows."""
    declared, columns = generated.generate_columns("100,000 states", forms.SIZES[size])
    structure = fb.Structure(declared.parents)
    data = forms.convert_rows(form, declared, columns, forms.to_batch(declared, columns), tmp_path)
    check_last_node(fb.fit(structure, data), declared, columns)
    frame = {"Parquet": pl.scan_parquet, "CSV": pl.scan_csv}.get(form, pl.from_arrow)(data).lazy()
    queries = [frame.group_by(family).len() for family in list_families(structure)]

    def fit_tables():
        network = fb.fit(structure, data)
        return [(network[node].states, network[node].table) for node in structure.nodes]

    result = compare_times(fit_tables, {"polars": lambda: pl.collect_all(queries)})
    result.report_time_ratio(0.5, "polars")
