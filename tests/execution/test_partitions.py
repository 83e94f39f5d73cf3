"""What Dask and Spark DataFrames have in common."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastbn as fb
from fastbn.data.options import ScanOptions
from fastbn.execution.dataset import open_dataset
from fastbn.execution.executor import Job, add_all
from tests.contracts.test_executor import ExecutorContract
from tests.execution import STRUCTURE, assert_same_fit, make_events


class TestDistributed(ExecutorContract):
    """Runs on both executors, through the fixture `distribute`."""


def test_a_fit_with_a_merge_tree_of_two_levels(distribute):
    frame = make_events()
    assert_same_fit(fb.fit(STRUCTURE, distribute(frame, 18)), fb.fit(STRUCTURE, frame))


def test_an_update_with_every_option(distribute):
    frame, structure = make_events(), fb.Structure(STRUCTURE, states={"site": ["south", "north"]})
    options = {"weights": "weight", "interventions": "intervened", "unknown": "missing"}
    prior = [fb.BDeu(3), fb.BGe()]
    first = fb.fit(structure, frame[:500], prior=prior, **options)
    updated = first.update(distribute(frame[500:]), **options)
    assert updated.report.skipped["site"] > 0
    assert_same_fit(updated, fb.fit(structure, frame, prior=prior, **options))


def test_coded_columns_a_sparse_family_and_empty_partitions(distribute):
    names = [f"p{index}" for index in range(30)]
    codes = np.random.default_rng(0).integers(0, 2, (3, 31))
    structure = fb.Structure({"x": names}, states={name: ["n", "y"] for name in ["x", *names]})
    frame = pd.DataFrame(codes, columns=["x", *names])
    actual, batch = (fb.fit(structure, fb.Coded(rows)) for rows in (distribute(frame, 5), frame))
    pd.testing.assert_frame_equal(
        actual["x"].to_frame(counts=True), batch["x"].to_frame(counts=True)
    )


def test_no_rows(distribute):
    assert fb.summarize(STRUCTURE, distribute(make_events()[:0], 1)).rows == 0


def test_a_job_runs_on_workers_and_reads_only_required_columns(distribute):
    def describe_partition(rows):
        table = pa.table(rows)
        return [(os.getpid(), {*table.column_names} - {"__index_level_0__"}, len(table))]

    dataset = open_dataset(distribute(make_events(), 3), STRUCTURE.scan_schema, ScanOptions())
    results = dataset.executor.run_job(Job(describe_partition, add_all), dataset.schema, False)
    processes, columns, rows = zip(*results, strict=True)
    assert os.getpid() not in processes
    assert columns == ({*STRUCTURE.nodes},) * 3
    assert sum(rows) == 3000


def test_an_error_in_a_partition_keeps_its_type_and_message(distribute):
    frame = pd.DataFrame({"a": ["yes", "no", 'Zü"rich\n']})
    structure = fb.Structure("[a]", states={"a": ["no", "yes"]})
    with pytest.raises(fb.DataError) as local:
        fb.fit(structure, frame)
    with pytest.raises(fb.DataError, match="partition 0") as remote:
        fb.fit(structure, distribute(frame, 1))
    assert str(remote.value) == str(local.value)


def test_invalid_arguments_are_rejected_on_the_driver(distribute):
    frame = distribute(make_events())
    with pytest.raises(fb.DataError, match=r"no column 'sight'.*'site'"):
        fb.fit("[sight]", frame)
    with pytest.raises(fb.DataError, match=r"'weights'.*pass that column's name"):
        fb.fit(STRUCTURE, frame, weights=np.ones(3000))
    with pytest.raises(fb.DataError, match=r"'interventions on ok'.*pass that column's name"):
        fb.fit(STRUCTURE, frame, interventions={"ok": np.ones(3000, bool)})
    with pytest.raises(fb.DataError, match="lags needs time="):
        fb.fit({"ok": [fb.Lag("ok")]}, frame)


def test_a_frame_must_be_the_whole_data(distribute):
    frame = distribute(make_events())
    for data in ([frame, frame], [make_events(), frame], fb.Csv(frame), fb.Coded([frame])):
        with pytest.raises(fb.DataError, match=r"Dask and Spark.*not in a list or in Csv"):
            fb.fit(STRUCTURE, data)
    with pytest.raises(fb.DataError, match="one partition at a time"):
        fb.fit(STRUCTURE, make_events()).log_likelihood(frame)
