"""CSV from each real writer, compared with that writer's own read."""

import csv
import os
import subprocess

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv

import fastbn as fb
from tests.data.sources.files.csv_helpers import LABELS, NUMBERS, read_columns

COLUMNS = {"a": LABELS, "x": NUMBERS}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.csv"


def assert_same_read(data, writer_rows, names=("a", "x")):
    expected = {name: [None if pd.isna(x) else x for x in writer_rows[name]] for name in names}
    assert expected == {name: COLUMNS[name] for name in names}
    assert read_columns(data, {*names} & {"a"}, {*names} & {"x"}) == expected


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", ["needed", "all_valid"])
@pytest.mark.parametrize("names", [["a", "x"], ["a"], ["x"]])
def test_pyarrow(delimiter, quoting, names, path):
    options = arrow_csv.WriteOptions(delimiter=delimiter, quoting_style=quoting)
    arrow_csv.write_csv(pa.table(COLUMNS).select(names), path, options)
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
    )
    table = arrow_csv.read_csv(
        path, None, parsing, arrow_csv.ConvertOptions(strings_can_be_null=True)
    )
    assert_same_read(path, table.to_pydict(), names)


@pytest.mark.parametrize(
    ("write_options", "read_options", "options"),
    [
        ({}, {}, {}),
        ({"quote_style": "always", "include_bom": True}, {"null_values": ""}, {}),
        ({"quote_style": "non_numeric", "line_terminator": "\r\n"}, {}, {}),
        ({"null_value": "NULL", "float_scientific": True}, {"null_values": "NULL"}, {}),
        ({"separator": ";", "decimal_comma": True}, {"separator": ";", "decimal_comma": True}, {}),
        ({"quote_char": "'"}, {"quote_char": "'"}, {"quote": "'"}),
        (
            {"include_header": False},
            {"has_header": False, "new_columns": ["a", "x"]},
            {"names": ["a", "x"]},
        ),
    ],
)
def test_polars(write_options, read_options, options, path):
    pl = pytest.importorskip("polars")
    pl.DataFrame(COLUMNS).write_csv(path, **write_options)
    assert_same_read(fb.Csv(path, **options), pl.read_csv(path, **read_options))


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("", {}),
        (", DELIMITER '|'", {}),
        (", NULLSTR '\\N', DELIMITER '\t'", {}),
        (", QUOTE '''', ESCAPE ''''", {"quote": "'"}),
        (", ESCAPE '\\'", {"escape": "\\"}),
        (", HEADER false", {"names": ["a", "x"]}),
    ],
)
def test_duckdb(settings, options, path):
    with pytest.importorskip("duckdb").connect() as connection:
        connection.from_arrow(pa.table(COLUMNS)).create("written")
        connection.execute(f"COPY written TO '{path}' (FORMAT csv{settings})")
        connection.execute("CREATE TABLE loaded (a VARCHAR, x DOUBLE)")
        connection.execute(f"COPY loaded FROM '{path}' (FORMAT csv{settings})")
        assert_same_read(fb.Csv(path, **options), connection.table("loaded").df())


@pytest.mark.parametrize(
    ("shared_options", "write_options", "options"),
    [
        ({}, {}, {}),
        ({}, {"index": False, "na_rep": "<NA>", "float_format": "%.3f"}, {}),
        ({}, {"quoting": csv.QUOTE_ALL, "lineterminator": "\r\n"}, {}),
        ({"decimal": ","}, {}, {}),
        ({"sep": ";", "decimal": ","}, {"na_rep": "#N/A"}, {}),
        ({"sep": " "}, {}, {}),
        ({"sep": "\t"}, {"index_label": False}, {}),
        ({"sep": "\t", "encoding": "utf-16"}, {}, {"encoding": "utf-16"}),
        ({"escapechar": "\\"}, {"doublequote": False, "quoting": csv.QUOTE_ALL}, {"escape": "\\"}),
    ],
)
def test_pandas(shared_options, write_options, options, path):
    pd.DataFrame(COLUMNS).to_csv(path, **shared_options, **write_options)
    assert_same_read(fb.Csv(path, **options), pd.read_csv(path, **shared_options))


def test_pandas_escapes_quotes_in_unquoted_fields(path):
    options = {"doublequote": False, "escapechar": "\\"}
    pd.DataFrame({"a": ['5" pipe', '"a"', 'b, "c"']}).to_csv(path, **options)
    expected = pd.read_csv(path, **options)["a"].tolist()
    assert read_columns(fb.Csv(path, escape="\\"), ["a"]) == {"a": expected}


R_SCRIPT = r"""
frame <- data.frame(
  a = c("north", "NA", NA, "5\" pipe", "x, y; z", "two\nlines"),
  x = c(1200, NA, 0.125, -1e-8, 1e5, 7)
)
write.csv(frame, "csv.csv")
write.csv(frame, "no_row_names.csv", row.names = FALSE)
write.csv2(frame, "csv2.csv")
write.table(frame, "table.txt")
write.table(frame, "tabs.txt", sep = "\t", qmethod = "double")
write.table(frame, "commas.txt", sep = ",", qmethod = "double")
reads <- list(
  read.csv("csv.csv"), read.csv("no_row_names.csv"), read.csv2("csv2.csv"), read.table("table.txt"),
  read.delim("tabs.txt"), read.csv("commas.txt")
)
for (read in reads) stopifnot(identical(read$x, frame$x), identical(read$a[-2], frame$a[-2]))
"""


def test_r(tmp_path):
    """R reads its own label "NA" as missing, so that cell is compared with what R wrote."""
    rscript = os.environ.get("FASTBN_RSCRIPT")
    if not rscript:
        pytest.skip("FASTBN_RSCRIPT does not name an Rscript")
    subprocess.run([rscript, "-"], input=R_SCRIPT.encode(), cwd=tmp_path, check=True)
    expected = {
        "a": ["north", "NA", None, '5" pipe', "x, y; z", "two\nlines"],
        "x": [1200, None, 0.125, -1e-8, 1e5, 7],
    }
    paths = [*tmp_path.iterdir()]
    assert len(paths) == 6
    for path in paths:
        data = fb.Csv(path, escape="\\") if path.name == "table.txt" else path
        assert read_columns(data, ["a"], ["x"]) == expected, path.name
