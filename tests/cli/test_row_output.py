"""The CSV and the report that score, predict and sample write."""

import csv
import io
import json
import random
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.cli.csv_writer import write_csv
from fastbn.data.formula_escape import escape_formula, unescape_formula

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-1+cmd|x", "\t=1", " =1", "'=2", "-A1 to 0"]
LITERALS = ["-5 to 0", "-5", "+1.5e3", "-10--5", "-", "a=b", "'quoted'", "-inf to -5"]


def write_to_bytes(columns):
    file = io.BytesIO()
    write_csv([pa.record_batch(columns)], file)
    return file.getvalue()


def parse_records(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize(
    "arrow_type",
    [pa.string(), pa.string_view(), pa.binary(), pa.json_(), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)
def test_formulas_are_prefixed_in_every_text_type_and_the_header(arrow_type):
    column = pa.array(FORMULAS + LITERALS).cast(arrow_type)
    records = parse_records(write_to_bytes({"=name": column}).decode())
    assert [text for [text] in records] == [f"'{x}" for x in ["=name", *FORMULAS]] + LITERALS


def test_escaping_is_reversible_and_equal_in_arrow_and_python():
    generator = random.Random(0)
    tokens = [*"'=+-@\t\r\n 1.eé", " to ", "5"]
    texts = ["".join(generator.choices(tokens, k=generator.randint(1, 5))) for _ in range(5000)]
    escaped = [text for [text] in parse_records(write_to_bytes({"a": texts}).decode())[1:]]
    assert escaped == [escape_formula(text) for text in texts]
    assert [unescape_formula(text) for text in escaped] == texts


def test_raw_text_and_parquet_are_not_prefixed(run_successfully):
    fb.save(fb.fit({"=a": []}, {"=a": ["=1+1"]}), "model.fbn")
    assert parse_records(run_successfully("sample model.fbn 1")) == [["'=a"], ["'=1+1"]]
    assert parse_records(run_successfully("sample model.fbn 1 --raw-text")) == [["=a"], ["=1+1"]]
    run_successfully("sample model.fbn 1 -o rows.parquet")
    assert pq.read_table("rows.parquet").to_pydict() == {"=a": ["=1+1"]}


@pytest.mark.parametrize("value", [-1.5, 7, True, "a\n\nb"])
@pytest.mark.parametrize("is_dictionary", [False, True])
def test_null_in_a_single_column_is_a_row(value, is_dictionary):
    column = pa.array([None, value, None, None])
    content = write_to_bytes({"a": column.dictionary_encode() if is_dictionary else column})
    pandas_column = pd.read_csv(io.BytesIO(content))["a"]
    assert (pandas_column.isna().tolist(), pandas_column[1]) == ([True, False, True, True], value)
    assert [cell or None for cell in pl.read_csv(content)["a"]] in (
        [None, value, None, None],
        [None, str(value).lower(), None, None],
    )


@pytest.mark.parametrize("command", ["score model.fbn", "predict model.fbn n"])
def test_skipped_cells_are_reported_by_node(run_successfully, run_command, command):
    run_successfully("fit [rain][wet|rain][n] rows.csv --prior k2 -o model.fbn")
    Path("new.csv").write_text("rain,wet,n\nhail,no,1\nsleet,damp,1\nno,,1\n")
    line = f"{command} new.csv --unknown missing --strict -o out.csv"
    status, _, stderr = run_command(f"{line} --report report.json")
    assert (status, stderr.count("\n")) == (0, 1)
    assert "2 of 'rain', 1 of 'wet'" in stderr
    expected = {"rows_read": 3, "skipped": {"rain": 2, "wet": 1}, "warnings": []}
    assert json.loads(Path("report.json").read_text()) == expected
    assert json.loads(run_successfully(f"{line} --quiet --report -")) == expected


@pytest.mark.parametrize("graph", [{"=a": []}, {"=a": [], "b": ["=a"]}])
def test_prefixed_sample_is_read_back_as_its_states(run_successfully, graph):
    labels = [*FORMULAS, *LITERALS]
    network = fb.fit(graph, dict.fromkeys(graph, labels))
    fb.save(network, "model.fbn")
    run_successfully("sample model.fbn 200 --seed 1 -o sample.csv")
    expected = fb.fit(network.structure, network.sample(200, seed=1))["=a"]
    actual = network.impute("sample.csv")["=a"].to_pylist()
    assert [actual.count(state) for state in expected.states] == expected.counts.tolist()


def test_update_matches_a_prefixed_sample_to_undeclared_states(run_successfully):
    network = fb.fit({"a": []}, {"a": [*FORMULAS[:6], *LITERALS]})
    fb.save(network, "model.fbn")
    run_successfully("sample model.fbn 200 --seed 1 -o sample.csv")
    actual = network.update("sample.csv")["a"]
    expected = network.update(network.sample(200, seed=1))["a"]
    assert (actual.states, actual.counts.tolist()) == (expected.states, expected.counts.tolist())
