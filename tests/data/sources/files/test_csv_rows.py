"""Which lines of a CSV file are rows, and how its options reach it."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbn as fb
from fastbn.cli import main
from fastbn.data.sources.files.csv.syntax import Syntax

GRAPH = "[a][b|a]"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(content):
    Path("rows.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return "rows.csv"


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_blank_spreadsheet_rows_are_skipped(end):
    body = ",,\nx,1,\n,,note\n,,\n,,\ny,2,\n" * 30
    path = write_file(f"a,b,c\n{body},,".replace("\n", end))
    assert fb.summarize(GRAPH, path).rows == 90
    assert fb.fit(GRAPH, path, method=fb.EM()).report.rows_read == 90
    with pytest.raises(fb.DataError, match="'y' in row 7 of"):
        fb.fit(fb.Structure(GRAPH, states={"a": ["x"]}), path)


def test_blank_row_is_retained_in_positional_reads():
    path = write_file("a,id\nx,1\n,\ny,1\ny,1\n")
    network = fb.fit("[a]", path, weights=[1, 5, 1, 2])
    np.testing.assert_allclose(np.exp(network.log_likelihood(path)), [0.25, 1, 0.75, 0.75])
    chain = {"a": [fb.Lag("a")]}
    assert fb.fit(chain, path)["a"].counts.tolist() == [[0, 0], [0, 1]]
    assert fb.fit(chain, path, sequence="id")["a"].counts.tolist() == [[0, 1], [0, 1]]


def test_a_row_with_only_its_partitions_value_is_not_blank():
    Path("day=1").mkdir()
    Path("day=1/rows.csv").write_text("a,b\nx,1\n,\n")
    assert fb.fit("[a][day]", "day=1")["day"].counts.tolist() == [2]


@given(st.lists(st.lists(st.text(",\n", max_size=4), min_size=3, max_size=3), max_size=8))
def test_only_blank_rows_are_cleared(rows):
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(rows)
    text = Syntax(",").clear_blank_rows(file.getvalue().encode(), 3).decode()
    assert [*csv.reader(io.StringIO(text))] == [row if any(row) else [] for row in rows]


@pytest.mark.parametrize("header", ["a,b", "\ufeffa,b", '\ufeff"a","b"'])
@pytest.mark.parametrize("structure", [GRAPH, "[a]", fb.Structure(GRAPH, continuous=["b"])])
def test_concatenated_files_are_rejected(header, structure):
    with pytest.raises(fb.DataError, match="header is repeated in row 3"):
        fb.fit(structure, write_file(f"{header}\nx,1\n" * 2))


@pytest.mark.parametrize("text", ["a,b\na,b\na,c\n", "a,b,id\na,b,1\nx,y,2\n"])
def test_labels_may_be_named_after_their_columns(text):
    assert fb.summarize(GRAPH, write_file(text)).rows == 2


def test_encoding_is_an_option_of_every_call():
    path = write_file("a,b\nZürich,1\nGenève,-\n".encode("latin-1"))
    data = fb.Csv(path, missing="-")
    network = fb.fit(GRAPH, data, encoding="latin-1")
    assert network.statistics.states == {"a": ("Genève", "Zürich"), "b": (1,)}
    assert network.update(data, encoding="latin-1", batch_id=2)["a"].counts.tolist() == [2, 2]
    assert fb.fit(GRAPH, data, encoding="latin-1", method=fb.EM())["a"].states[1] == "Zürich"
    assert np.exp(network.log_likelihood(data, encoding="latin-1")) == pytest.approx([0.5, 0.5])
    assert fb.summarize(GRAPH, fb.Csv(path, encoding="latin-1"), encoding="utf-16").rows == 2
    (table,) = fb.contingency_tables(data, [["a"]], encoding="latin-1")
    markov = fb.fit_undirected([["a"]], data, encoding="latin-1")
    assert table.states == markov.states == {"a": ("Genève", "Zürich")}
    assert (
        fb.moments(write_file("é\n1\n2\n".encode("latin-1")), "é", encoding="latin-1").mean == 1.5
    )


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("header", ['"n", "a", "b, c"', 'n, a, "b, c"'])
def test_space_may_precede_a_quote(header):
    body = '"1.5", "x, ""y"",", "two\nlines"\n2.5,  5" pipe, ""\n' * 40
    structure = fb.Structure({"n": [], "a": [], "b, c": []}, continuous="n")
    network = fb.fit(structure, write_file(f"{header}\n{body}"))
    assert network.statistics.states == {"a": ('5" pipe', 'x, "y",'), "b, c": ("two\nlines",)}
    assert (network["n"].intercept, network["a"].counts.tolist()) == (2, [40, 40])
    with pytest.raises(fb.DataError, match="header is repeated in row 122"):
        fb.fit(structure, write_file(f"{header}\n{body}" * 2))


@pytest.mark.parametrize("header", ['"a", "b,c", "d"', 'a, "b,c", d', 'a,"b,c", "d"'])
def test_a_delimiter_in_a_quoted_name_does_not_hide_the_spaces(header):
    path = write_file(f'{header}\n"x", "y,z", "k"\n')
    assert fb.summarize({"a": [], "d": []}, path).states == {"a": ("x",), "d": ("k",)}
    assert fb.summarize({"b,c": []}, path).states == {"b,c": ("y,z",)}


def test_numeric_missing_token_does_not_match_a_boolean():
    network = fb.fit("[a]", fb.Csv(write_file("a\nfalse\n0\ntrue\n"), missing=0))
    assert network["a"].states == (False, True)
    number = fb.Structure("[a]", continuous=True)
    assert (
        fb.fit(number, fb.Csv(write_file("a\n0\nfalse\n3\n"), missing="false"))["a"].intercept
        == 1.5
    )


def test_one_column_of_decimal_commas():
    data = fb.Csv(write_file("a\n1,5\n2,5\n"), decimal=",")
    assert fb.fit(fb.Structure("[a]", continuous=True), data)["a"].intercept == 2


@pytest.mark.parametrize(
    ("content", "description"),
    [(gzip.compress(b"a,b\n"), "gzipped"), (b"PK\3\4a,b\n", "a zip archive")],
    ids=["gzip", "zip"],  # gzip's bytes contain the time, and xdist's workers must agree on names.
)
def test_binary_file_error_names_its_type(content, description):
    with pytest.raises(fb.DataError, match=rf"rows\.csv, which is {description}"):
        fb.fit(GRAPH, write_file(content))


def test_command_line_hints_work(capsys):
    command = ["fit", "[a]", write_file("a\nx\nNA\nN/A\n"), "--strict", "-o", "a.fbn"]
    assert main(command) == 1
    assert "pass --missing N/A --missing NA." in capsys.readouterr().err
    assert main([*command, "--missing", "N/A", "--missing", "NA"]) == 0
    write_file("a\n0\nNA\n?\n1\n1\n")
    assert main([*command, "--states", "a=no,yes"]) == 1
    assert "pass --coded." in capsys.readouterr().err
    assert main([*command, "--states", "a=no,yes", "--coded"]) == 0
    assert fb.load("a.fbn")["a"].counts.tolist() == [1, 2]
    assert main(["show", "a.fbn", "--html", "a.html"]) == 0
    assert "<title>a.fbn</title>" in Path("a.html").read_text()
