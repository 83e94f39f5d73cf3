"""The states that columns of each type give, and the warnings about them."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import fastbn as fb

SINGLE_BOOLEAN_FILES = Path(__file__).parents[1] / "saved" / "single_boolean"
UUIDS = [UUID(int=1), UUID(int=2**127)]
MONTHS = pd.period_range("2020-01", periods=2, freq="M")
ROWS = [1, 0, None, 1]
COLUMNS = {
    "bool8": (pa.array([0, 7], pa.int8()).cast(pa.bool8()), (False, True)),
    "uuid": (pa.array([x.bytes for x in UUIDS], pa.uuid()), tuple(map(str, UUIDS))),
    "decimal32": (pa.array([Decimal(2), Decimal(10)], pa.decimal32(5, 1)), (2, 10)),
    "decimal64": (pa.array([Decimal(2), Decimal(10)], pa.decimal64(12, 0)), (2, 10)),
    "decimal256": (pa.array([Decimal(2), Decimal(10**40)], pa.decimal256(50, 0)), (2, 10**40)),
    "period": (pa.array(MONTHS.array), ("2020-01", "2020-02")),
    "interval": (pa.array(pd.interval_range(0, 2).array), ("(0, 1]", "(1, 2]")),
}


def write_parquet(table, directory):
    pq.write_table(table, directory / "rows.parquet")
    return directory / "rows.parquet"


def write_ipc(table, directory):
    feather.write_feather(table, directory / "rows.arrow")
    return directory / "rows.arrow"


SOURCES = {
    "table": lambda table, directory: table,
    "generator": lambda table, directory: iter(table.to_batches(max_chunksize=1)),
    "chunks": lambda table, directory: pa.concat_tables([table[:1], table[1:]]),
    "pandas": lambda table, directory: table.to_pandas(types_mapper=pd.ArrowDtype),
    "parquet": write_parquet,
    "ipc": write_ipc,
    "dataset": lambda table, directory: ds.dataset(write_parquet(table, directory)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", COLUMNS)
def test_arrow_types_give_labels(name, source, tmp_path):
    values, states = COLUMNS[name]
    node = fb.fit("[a]", SOURCES[source](pa.table({"a": values.take(ROWS)}), tmp_path))["a"]
    assert (repr(node.states), node.counts.tolist()) == (repr(states), [1, 2])


@pytest.mark.parametrize("values", [MONTHS, pd.interval_range(0, 2), pd.Index(UUIDS)])
@pytest.mark.parametrize("convert", [pd.Series, list, pd.Categorical])
def test_pandas_and_python_values_give_their_text(values, convert):
    column = convert(values.take([1, 0, 1]))
    node = fb.fit("[a]", {"a": column})["a"]
    assert (node.states, node.counts.tolist()) == (tuple(map(str, values)), [1, 2])
    declared = fb.Structure("[a]", states={"a": list(values[::-1])})
    assert fb.fit(declared, {"a": column})["a"].counts.tolist() == [2, 1]


def test_a_period_is_not_a_number():
    with pytest.raises(fb.DataError, match="'a' must hold numbers"):
        fb.fit(fb.Structure("[a]", continuous="a"), pd.DataFrame({"a": MONTHS}))


@pytest.mark.parametrize(
    "data",
    ["path", "pq.read_table(path)", "pq.ParquetFile(path).iter_batches()", "pl.scan_parquet(path)"],
)
def test_periods_are_labels_before_pandas_is_imported(tmp_path, data):
    path = write_parquet(pa.table({"a": COLUMNS["period"][0]}), tmp_path)
    program = (
        "import sys, fastbn, polars as pl, pyarrow.parquet as pq; path = sys.argv[1]; "
        f"print(fastbn.fit('[a]', {data})['a'].states)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert output.strip() == "('2020-01', '2020-02')"


@pytest.mark.parametrize(("dtype", "largest"), [(pl.Int128, 2**127 - 1), (pl.UInt128, 2**128 - 1)])
@pytest.mark.parametrize("wrap", [pl.DataFrame, pl.LazyFrame, dict])
def test_128_bit_integers_are_exact_labels(dtype, largest, wrap):
    column = pl.Series([largest, 2, None, largest - 1, 2], dtype=dtype)
    node = fb.fit("[a]", wrap({"a": column}))["a"]
    assert (node.states, node.counts.tolist()) == ((2, largest - 1, largest), [2, 1, 1])


@pytest.mark.parametrize("value", [False, True])
@pytest.mark.parametrize("convert", [list, np.array, pa.array, pl.Series, pd.array])
def test_a_boolean_column_has_both_states(value, convert):
    network = fb.fit("[a]", {"a": convert([value] * 8)}, prior=fb.BDeu(2))
    assert repr(network["a"].states) == "(False, True)"
    assert network["a"].probability(not value) == pytest.approx(1 / 10)


def test_a_boolean_csv_column_has_both_states(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\nTRUE,x\nTRUE,y\n")
    network = fb.fit("[a][b|a]", tmp_path / "rows.csv")
    assert network["b"].counts.tolist() == [[0, 0], [1, 1]]


def test_an_integer_column_may_become_text():
    batches = [{"a": [1, 2, 10]}, {"a": ["1", "2", "enterprise"]}]
    old, new = (fb.summarize("[a]", batch) for batch in batches)
    for network in (fb.estimate(old + new), fb.estimate(new + old), fb.fit("[a]", batches)):
        assert network["a"].states == ("1", "10", "2", "enterprise")
        assert network["a"].counts.tolist() == [2, 1, 2, 1]


@pytest.mark.parametrize("texts", [["no", "yes"], ["0", "01", "x"], ["0", "1.0", "x"]])
def test_text_that_may_encode_the_integers_is_rejected(texts):
    with pytest.raises(fb.DataError, match="different types"):
        fb.summarize("[a]", {"a": [0, 1]}) + fb.summarize("[a]", {"a": texts})


@pytest.mark.parametrize("text", ["nan", "<NA>", "?", "NULL"])
@pytest.mark.parametrize("convert", [list, np.array, pa.array, pd.Categorical])
@pytest.mark.parametrize("method", [None, fb.EM()])
def test_missing_value_text_is_a_label_with_a_warning(text, convert, method):
    data = {"a": convert(["x", text, "x"])}
    with pytest.warns(fb.FitWarning, match="'a' has the text"):
        assert fb.fit("[a]", data, method=method)["a"].states == (text, "x")
    declared = fb.Structure("[a]", states={"a": ["x", text]})
    assert not fb.fit(declared, data, method=method).report.warnings


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(3000.0) % 300, "300 numeric states"),
        (np.arange(40) % 38, "38 states in 40 rows"),
        ([f"id{row}" for row in range(40)], "40 states in 40 rows"),
    ],
)
@pytest.mark.parametrize("method", [None, fb.EM()])
def test_a_column_with_many_states_gets_a_warning(column, message, method):
    with pytest.warns(fb.FitWarning, match=rf"{message}.*continuous=\['a'\]"):
        states = fb.fit("[a]", {"a": column}, method=method)["a"].states
    declared = fb.Structure("[a]", states={"a": states})
    assert not fb.fit(declared, {"a": column}, method=method).report.warnings
    assert not fb.fit("[a]", {"a": pd.Categorical(column)}, method=method).report.warnings


def test_common_columns_get_no_warning():
    rows = np.arange(3000)
    columns = {"age": rows % 100, "city": [f"city{row % 300}" for row in rows]}
    assert not fb.fit("[age][city]", columns).report.warnings
    counts = {"age": range(100), "count": [30] * 100}
    assert not fb.fit("[age]", counts, weights="count").report.warnings


@pytest.mark.parametrize("name", ["bdeu", "glm", "lag"])
def test_a_version_1_file_keeps_its_single_boolean_state(name, tmp_path):
    """Release 0.1.0 saved these files, from nine rows in which `a` is True."""
    network = fb.load(SINGLE_BOOLEAN_FILES / f"{name}.fbn")
    fb.save(network, tmp_path / "network.fbn")
    for loaded in (network, fb.load(tmp_path / "network.fbn")):
        assert loaded["a"].states == loaded.statistics.states["a"] == (True,)
        assert loaded["a"].table.ravel().tolist() == [1]


def test_a_version_1_file_gains_the_other_boolean_state():
    rows = {"a": [False] * 3, "b": [0, 1, 1], "y": [1.0, 2.0, 4.0]}
    node = fb.load(SINGLE_BOOLEAN_FILES / "bdeu.fbn").update(rows)["a"]
    assert (node.states, node.counts.tolist()) == ((False, True), [3, 9])
