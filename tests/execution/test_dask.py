import os
import signal

import pandas as pd
import pytest

import fastbn as fb
from tests.execution import STRUCTURE, assert_same_fit, make_events

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")


def test_killing_a_worker_in_mid_job_changes_no_bit(client, to_dask, tmp_path):
    pid_file, driver = tmp_path / "killed", os.getpid()

    def kill_worker_once(rows, partition_info=None):
        if partition_info["number"] == 13 and os.getpid() != driver and not pid_file.exists():
            pid_file.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = to_dask(make_events(), 20)
    expected = fb.summarize(STRUCTURE, frame)
    workers = set(client.run(os.getpid).values())
    actual = fb.summarize(STRUCTURE, frame.map_partitions(kill_worker_once, meta=frame))
    client.wait_for_workers(2, timeout=600)
    assert int(pid_file.read_text()) in workers - set(client.run(os.getpid).values())
    assert actual.tables.cells.tobytes() == expected.tables.cells.tobytes()
    assert_same_fit(fb.estimate(actual), fb.fit(STRUCTURE, make_events()))


def test_only_needed_columns_are_read_and_no_task_returns_rows():
    from dask.callbacks import Callback

    requested, results = [], []

    def read_partition(start, columns=None):
        requested.append(columns)
        return make_events()[start : start + 100][columns or slice(None)]

    frame = dd.from_map(read_partition, range(0, 3000, 100), meta=make_events()[:0])
    with (
        dask.config.set(scheduler="synchronous"),
        Callback(posttask=lambda key, result, *_: results.append(result)),
    ):
        network = fb.fit(STRUCTURE, frame)
    assert [sorted(columns) for columns in requested] == [sorted(STRUCTURE.nodes)] * 30
    assert sorted(result.item()[1].row_count for result in results) == [100] * 30 + [
        1400,
        1600,
        3000,
    ]
    assert_same_fit(network, fb.fit(STRUCTURE, make_events()))


def test_categories_that_differ_between_partitions(client, to_dask):
    frame = to_dask(make_events(), 4).astype({"site": "category"})
    assert_same_fit(fb.fit(STRUCTURE, frame), fb.fit(STRUCTURE, make_events()))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_is_shown_when_requested(client, on_cluster, capsys):
    with dask.config.set(scheduler="distributed" if on_cluster else "threads"):
        frame = dd.from_pandas(make_events(), npartitions=3)
        assert fb.summarize(STRUCTURE, frame).rows == 3000
        assert "".join(capsys.readouterr()) == ""
        assert fb.summarize(STRUCTURE, frame, progress=True).rows == 3000
        assert "100%" in "".join(capsys.readouterr())


def test_update_finds_the_stored_sequence_column_in_the_index():
    rows = pd.DataFrame({"id": [0, 0, 1, 1], "t": [0, 1, 2, 3], "a": [0, 0, 1, 1]})
    network = fb.fit({"a": [fb.Lag("a")]}, rows, sequence="id", time="t")
    for data in (rows.set_index("id"), dd.from_pandas(rows.set_index("id"), npartitions=2)):
        assert network.update(data, new_sequences=True)["a"].counts.tolist() == [[2, 0], [0, 2]]
