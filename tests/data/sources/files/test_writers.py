"""Files from each real writer give the rows that the writer itself reads back."""

import gzip
import os
import subprocess
import sys
from collections import Counter

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.sources.files import parquet
from tests import reference
from tests.data.sources.files.writer_rows import TABLE, assert_same_rows, get_counts

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")


@pytest.fixture(autouse=True)
def _enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["whole row groups", "split row groups", "streamed row groups"])
def _decoding_path(request, monkeypatch):
    if request.param != "whole row groups":
        request.getfixturevalue("tiny_blocks")
    if request.param == "streamed row groups":
        monkeypatch.setattr(parquet, "MAX_EAGER_CELLS", 0)


@pytest.mark.usefixtures("_decoding_path")
@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "encodings",
    [
        {"label": "PLAIN", "flag": "RLE", "value": "BYTE_STREAM_SPLIT"},
        {"label": "DELTA_BYTE_ARRAY", "group": "DELTA_BINARY_PACKED"},
        {"label": "DELTA_LENGTH_BYTE_ARRAY", "id": "DELTA_BYTE_ARRAY"},
    ],
    ids=lambda encodings: encodings["label"],
)
def test_pyarrow_encodings(encodings, page_version):
    options = {"column_encoding": encodings, "data_page_version": page_version}
    pq.write_table(TABLE, "rows.parquet", 250, use_dictionary=False, **options)
    assert_same_rows("rows.parquet", pq.read_table("rows.parquet"))
    assert_same_rows(ds.dataset("rows.parquet"), TABLE)


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_pyarrow_compression_and_dictionary_overflow(compression):
    options = {"dictionary_pagesize_limit": 64, "write_batch_size": 16, "data_page_size": 64}
    pq.write_table(TABLE, "rows.parquet", compression=compression, **options)
    assert_same_rows("rows.parquet", pq.read_table("rows.parquet"))


@pytest.mark.parametrize("partitioning", ["", ', PARTITION_BY (label, "group")'])
@pytest.mark.parametrize(
    "options",
    ["parquet", "parquet, PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 1, COMPRESSION zstd", "json"],
)
def test_duckdb(options, partitioning):
    with duckdb.connect() as connection:
        connection.register("source", TABLE)
        connection.sql(f"COPY source TO 'rows' (FORMAT {options}{partitioning})")
        pattern = "rows/*/*/*" if partitioning else "rows"
        expected = connection.sql(f"FROM read_{options.split(',')[0]}('{pattern}')")
        assert_same_rows("rows", expected)


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("parquet", {}),
        ("parquet", {"compression": "lz4", "row_group_size": 70}),
        ("parquet", {"partition_by": ["label", "flag"]}),
        ("ipc", {"compression": "zstd"}),
        ("ipc_stream", {"compression": "lz4"}),
        ("ndjson", {}),
    ],
)
@pytest.mark.parametrize("label_type", [pl.String, pl.Categorical])
def test_polars(file_format, options, label_type):
    frame = pl.from_arrow(TABLE).with_columns(pl.col("label").cast(label_type))
    getattr(frame, f"write_{file_format}")("rows", **options)
    assert_same_rows("rows", getattr(pl, f"read_{file_format}")("rows").to_arrow())


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    ("file_format", "path", "options"),
    [
        ("parquet", "rows.parquet.gzip", {"compression": "gzip"}),
        ("parquet", "rows", {"partition_cols": ["group"]}),
        ("feather", "rows.feather", {}),
        ("json", "rows.jsonl", {"orient": "records", "lines": True}),
        ("json", "rows.json.gz", {"orient": "records", "lines": True}),
        ("json", "rows.ndjson.xz", {"orient": "records", "lines": True}),
    ],
)
def test_pandas(file_format, path, options):
    getattr(TABLE.to_pandas(), f"to_{file_format}")(path, **options)
    read_options = options if file_format == "json" else {}
    assert_same_rows(path, getattr(pd, f"read_{file_format}")(path, **read_options))


def test_period_columns_are_labels_before_pandas_is_imported():
    frame = pd.DataFrame({"a": pd.period_range("2020-01", periods=2, freq="M")})
    pq.write_table(pa.table(frame).replace_schema_metadata(), "rows.parquet")
    frame.to_feather("rows.arrow")
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(fb.__path__[0])}
    for data in ("'rows.parquet'", "'rows.arrow'", "ds.dataset('rows.parquet')"):
        program = (
            f"import fastbn as f, pyarrow.dataset as ds; print(*f.fit('[a]', {data})['a'].states)"
        )
        output = subprocess.check_output([sys.executable, "-c", program], env=environment)
        assert output.split() == [b"2020-01", b"2020-02"], data


def test_duckdb_uuid_and_json_columns():
    uuid = "00000000-0000-0000-0000-0000000000ff"
    duckdb.sql(f"COPY (SELECT '{uuid}'::UUID a, '[1]'::JSON b) TO 'rows.parquet'")
    network = fb.fit("[a][b]", "rows.parquet")
    assert (network["a"].states, network["b"].states) == ((uuid,), ("[1]",))


def test_unsupported_type_names_a_remedy():
    pl.DataFrame({"a": [1, 1]}, schema={"a": pl.Int128}).write_ipc("rows.arrow")
    with pytest.raises(fb.DataError, match=r"polars\.scan_ipc"):
        fb.fit("[a]", "rows.arrow")
    assert fb.summarize("[a]", pl.scan_ipc("rows.arrow")).rows == 2


@pytest.mark.parametrize("file_format", ["parquet", "feather"])
@pytest.mark.parametrize("is_filtered", [False, True])
def test_dataset_whose_first_file_has_a_null_typed_column(file_format, is_filtered):
    os.mkdir("rows")
    for index, labels in enumerate([[None, None], ["x", "y"]]):
        getattr(pd.DataFrame({"a": labels, "b": 1}), f"to_{file_format}")(f"rows/{index}")
    dataset = ds.dataset("rows", format=file_format)
    assert dataset.schema.field("a").type == pa.null()
    data = dataset.filter(ds.field("b") == 1) if is_filtered else dataset
    assert get_counts(fb.fit("[a]", data)["a"]) == {"x": 1, "y": 1}


def test_json_lines_with_omitted_keys_mixed_types_and_nan():
    os.mkdir("rows")
    files = [
        '{"other": 1}\n\n',
        "",
        '{"a": null, "other": "x"}\n' * 20 + '{"a": "x", "v": 1}\r\n',
        '{"a": "x", "v": NaN}\n{"v": 2.0, "a": "y"}',
    ]
    for index, text in enumerate(files):
        with gzip.open(f"rows/{index}.json.gz", "wt") as file:
            file.write(text)
    network = fb.fit(fb.Structure("[a][v]", continuous=["v"]), "rows")
    assert network.report.rows_read == 24
    assert get_counts(network["a"]) == {"x": 2, "y": 1}
    assert network["v"].intercept == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"a": "x"}]', r"Line 1 of a\.json is not .* JSON Lines has"),
        ("a.jsonl", '{"a": "x"}\n' * 30 + '{"a": "', r"Line 31 of a\.jsonl is not a complete"),
        ("a.jsonl", '{"a": "x"}\n\n{"a": "z"}', r"'z' in line 3 of a\.jsonl"),
        ("a.jsonl", '{"b": {"a": "x"}}', "no column 'a'"),
        ("a.arff", "@relation r\n@attribute a string\n@data\nx\n", "as ARFF .* convert"),
        ("a.arff", "@relation r\n@attribute a {x}\n@data\ny\n", r"as ARFF \(y value not in"),
        ("a.arff", "a\nx\n", "no @data line"),
    ],
)
def test_invalid_text_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(fb.DataError, match=message):
        fb.fit(fb.Structure("[a]", states={"a": ["x", "y"]}), name)


def test_arff_with_comments_quotes_and_missing_values(tmp_path):
    (tmp_path / "rows.arff").write_text(
        "% Weka's export\n@RELATION r\n@ATTRIBUTE 'the depot' {north,'far, south'}\n"
        "@attribute size {1, 2}\n@attribute load real\n@DATA\n"
        "north,1,4\n% comment\n'far, south',2,?\n?,2,6\n"
    )
    structure = fb.Structure("[the depot][size][load]", continuous=["load"])
    network = fb.fit(structure, "rows.arff")
    assert network.report.rows_read == 3
    assert get_counts(network["the depot"]) == {"north": 1, "far, south": 1}
    assert get_counts(network["size"]) == {1: 1, 2: 2}
    assert network["load"].intercept == pytest.approx(5)


def test_published_arff_file():
    path = reference.get_path("user_files", "flags.arff")
    rows = path.read_text().partition("@data")[2].split()
    expected = Counter(int(row.split(",")[5]) for row in rows)
    assert get_counts(fb.fit("[religion]", path)["religion"]) == expected


def test_consecutive_parquet_files_with_different_layouts():
    ordered = pa.DictionaryArray.from_arrays([0, 1], ["v", "u"], ordered=True)
    tables = [
        pa.table({"a": ["u"], "b": ["p"]}),
        pa.table({"b": ["q"], "a": ["u"]}),
        pa.table({"b": ["q", "q"], "a": ordered}),
        pa.table({"b": ["r"], "a": ["w"]}),
        pa.table({"b": ["s"], "a": ["w"]}),
    ]
    paths = [f"{index}.parquet" for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path)
    network = fb.fit("[a][b]", paths)
    assert (network["a"].states, network["a"].counts.tolist()) == (("u", "v", "w"), [3, 1, 2])
    with pytest.raises(fb.DataError, match=r"'s' in row 0 of 4\.parquet"):
        fb.fit(fb.Structure("[a][b]", states={"b": ["p", "q", "r"]}), paths)
