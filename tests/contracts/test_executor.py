"""What a `Dataset` guarantees on every executor.

tests/execution/test_partitions.py runs `ExecutorContract` on Dask and Spark, so that each cluster
starts only once.
"""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.data.batch import IndexedBatch
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.execution.dataset import open_dataset
from fastbn.execution.executor import FunctionReducer

ROW_COUNT = 300
SCHEMA = ScanSchema({}, ("row",))
GENERATOR = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "row": np.arange(ROW_COUNT),
        "a": GENERATOR.choice([*"pq"], ROW_COUNT),
        "b": GENERATOR.integers(3, size=ROW_COUNT),
        "x": GENERATOR.normal(size=ROW_COUNT),
        "weight": GENERATOR.integers(4, size=ROW_COUNT),
    }
)


def split_frame(frame, partition_count=3):
    return [frame.iloc[rows] for rows in np.array_split(range(len(frame)), partition_count)]


def encode_batches(item):
    return [IndexedBatch(item.key, item.encode_batch(), str)]


def list_rows(item):
    return item.batch.values[0].tolist()


class ExecutorContract:
    """A subclass provides `distribute`, which splits a pandas frame in the order of its rows.

    The functions of a pass are lambdas, because a worker may be unable to import this module.
    """

    def test_results_are_merged_in_row_order(self, distribute):
        # With more partitions than one task merges.
        dataset = open_dataset(distribute(ROWS, 18), SCHEMA, ScanOptions())
        reducer = FunctionReducer(
            lambda item: item.encode_batch().values[0], lambda parts: np.concatenate([*parts])
        )
        assert_array_equal(dataset.reduce_batches(reducer), ROWS.row)

    def test_empty_input_has_an_item(self, distribute):
        dataset = open_dataset(distribute(ROWS[:0], 1), SCHEMA, ScanOptions())
        assert dataset.sum_batches(lambda item: [item.encode_batch().row_count]) == [0]

    def test_transformed_items_are_read_again_or_cached(self, distribute):
        dataset = open_dataset(distribute(ROWS), SCHEMA, ScanOptions())
        assert dataset.is_repeatable
        cached, row_count = dataset.cache_and_sum(
            lambda item: [item.encode_batch().values[0] * 2],
            lambda item: ([item.encode_batch().values[0] * 2], item.block.row_count),
            max_bytes=2**20,
        )
        assert row_count == ROW_COUNT
        assert cached.sum_batches(lambda values: values.tolist()) == (2 * ROWS.row).tolist()

    def test_has_column(self, distribute):
        dataset = open_dataset(distribute(ROWS), SCHEMA, ScanOptions())
        assert dataset.has_column("weight")
        assert not dataset.has_column("height")

    def test_absent_columns_are_missing(self, distribute):
        structure = fb.Structure("[a][c]", states={"c": 2})
        data = distribute(ROWS)
        statistics = fb.summarize(structure, data, absent_columns="missing")
        network = fb.estimate(statistics, prior=fb.Dirichlet(1))
        assert network["a"].counts.tolist() == ROWS.a.value_counts().sort_index().tolist()
        assert network["c"].counts.tolist() == [0, 0]
        with pytest.raises(fb.DataError, match="no column 'c'"):
            fb.summarize(structure, data)

    def test_weighted_moments(self, distribute):
        result = fb.moments(distribute(ROWS), ["row", "x"], weights="weight")
        values = ROWS[["row", "x"]].to_numpy()
        assert_allclose(result.mean, np.average(values, 0, ROWS.weight))
        assert_allclose(result.covariance, np.cov(values.T, fweights=ROWS.weight, bias=True))

    def test_contingency_tables(self, distribute):
        (table,) = fb.contingency_tables(distribute(ROWS), [["a", "b"]])
        assert_array_equal(table.counts, pd.crosstab(ROWS.a, ROWS.b))

    def test_undirected_fit_counts_complete_rows(self, distribute):
        rows = ROWS.assign(b=ROWS.b.mask(ROWS.row % 7 == 0).astype("Int64"))
        network = fb.fit_undirected([["a"], ["b"]], distribute(rows))
        joint = pd.crosstab(rows.a, rows.b, normalize=True).to_numpy()
        assert_allclose(network.marginal(["a", "b"]), np.outer(joint.sum(1), joint.sum(0)))


class TestThreads(ExecutorContract):
    @pytest.fixture
    def distribute(self):
        return split_frame


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / f"{index}.parquet" for index in range(3)]
    for path, frame in zip(paths, split_frame(ROWS), strict=True):
        frame.to_parquet(path)
    return paths


@pytest.mark.usefixtures("shared_blocks")
def test_keys_do_not_depend_on_the_thread_count():
    def list_keys(threads):
        dataset = open_dataset({"row": np.zeros(2**17)}, SCHEMA, ScanOptions(threads=threads))
        return dataset.sum_batches(lambda item: [(item.key, item.block.row_count)])

    keys = list_keys(1)
    assert keys == list_keys(3) == sorted(keys)
    assert max(Counter(key for key, _ in keys).values()) == 1


def test_changed_data_is_rejected_unless_it_is_cached(paths):
    dataset = open_dataset(paths, SCHEMA, ScanOptions())
    cached = dataset.cache_batches(encode_batches, max_bytes=2**20)
    uncached = dataset.cache_batches(encode_batches, max_bytes=100)
    assert uncached.sum_batches(list_rows) == ROWS.row.tolist()
    ROWS[:10].to_parquet(paths[0])
    assert cached.sum_batches(list_rows) == ROWS.row.tolist()
    with pytest.raises(fb.DataError, match=r"changed.*300 rows at first and 210 later"):
        uncached.sum_batches(list_rows)


def test_a_stream_is_repeatable_only_if_it_fits_in_the_cache():
    def cache_stream(max_bytes):
        dataset = open_dataset(iter(split_frame(ROWS)), SCHEMA, ScanOptions())
        assert not dataset.is_repeatable
        return dataset.cache_batches(encode_batches, max_bytes)

    cached = cache_stream(2**20)
    assert cached.is_repeatable
    assert cached.sum_batches(list_rows) == cached.sum_batches(list_rows) == ROWS.row.tolist()
    with pytest.raises(fb.DataError, match=r"read only once.*100 bytes"):
        cache_stream(100)


def test_only_the_first_pass_shows_progress(capsys):
    dataset = open_dataset(ROWS, SCHEMA, ScanOptions(progress=True))
    for is_shown in (True, False):
        assert dataset.sum_batches(lambda item: item.block.row_count) == ROW_COUNT
        assert ("100%" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("name", ["unknown", "absent_columns"])
def test_scan_options_reject_an_unknown_policy(name):
    with pytest.raises(ValueError, match=f"{name} must be .* not 'skip'"):
        ScanOptions(**{name: "skip"})
