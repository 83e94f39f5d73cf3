"""Categorical columns and index levels of partitioned frames."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import fastbn as fb

CHAIN = fb.Structure({"a": [fb.Lag("a")]})


@pytest.fixture
def dd():
    dask = pytest.importorskip("dask")
    with dask.config.set(scheduler="sync"):
        yield pytest.importorskip("dask.dataframe")


def test_the_unknown_category_of_dask_is_not_a_state(dd, tmp_path):
    rows = pd.DataFrame({"a": pd.Categorical([*"xyzxyzxy"]), "s": [1] * 4 + [2] * 4, "t": range(8)})
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=2)
    frame = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
    shuffled = fb.fit("[a]", frame.shuffle("s"))["a"]
    assert (shuffled.states, shuffled.counts.tolist()) == (("x", "y", "z"), [3, 3, 2])
    node = fb.fit(CHAIN, frame, sequence="s", time="t")["a"]
    assert node.states == ("x", "y", "z")
    assert node.counts.tolist() == [[0, 2, 0], [0, 0, 2], [2, 0, 0]]


def test_dask_orders_a_categorical_time_by_its_labels(dd):
    times = pd.Categorical(range(6), categories=[3, 0, 5, 1, 4, 2])
    frame = dd.from_pandas(pd.DataFrame({"a": [*"xxxyyy"], "t": times}), npartitions=3)
    assert fb.fit(CHAIN, frame, time="t")["a"].counts.tolist() == [[2, 1], [0, 2]]


def test_the_named_index_of_a_dask_frame_is_a_column(dd):
    rows = pd.DataFrame({"a": [*"xxxyyy"]}, index=pd.Index(range(6), name="t"))
    frame = dd.from_pandas(rows, npartitions=2)
    assert fb.fit(CHAIN, frame, time="t")["a"].counts.tolist() == [[2, 1], [0, 2]]
    assert fb.fit("[t]", frame)["t"].states == (0, 1, 2, 3, 4, 5)


class CodedFrame:
    """The interface of a pandas-on-Spark frame, whose package does not import under pandas 3."""

    def __init__(self, rows, to_spark):
        self.columns, self.dtypes, self.index = rows.columns, rows.dtypes, rows.index
        codes = to_spark(rows.apply(lambda column: column.cat.codes), 2)
        self.spark = SimpleNamespace(frame=lambda: codes)


def test_a_pandas_on_spark_categorical_gives_its_labels(to_spark, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.pandas", SimpleNamespace(DataFrame=CodedFrame))
    labels = pd.Categorical(["low", "high", "high", None], ["low", "medium", "high"])
    times = pd.Categorical([1, 2, 3, 4], [4, 2, 1, 3])
    frame = CodedFrame(pd.DataFrame({"a": labels, "t": times}), to_spark)
    network = fb.fit(CHAIN, frame, time="t")
    assert network["a"].states == ("low", "medium", "high")
    assert network["a"].counts.tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 1]]
