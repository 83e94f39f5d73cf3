"""Threads, forks and Ctrl-C."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.batch import Block
from fastbn.data.schema import ScanSchema
from fastbn.execution.scan import ScanBlock
from fastbn.execution.threads import get_default_thread_count, ordered_map
from fastbn.statistics.reducers import TableReducer

MATRIX = np.random.default_rng(0).integers(3, size=(150_000, 3))
STRUCTURE = fb.Structure("[a][b|a][y|a:b]", continuous=["y"])


def fit_variance(_=None):
    return fb.fit(STRUCTURE, MATRIX, threads=3)["y"].variance.tobytes()


@pytest.mark.usefixtures("shared_blocks")
def test_calls_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit_variance, range(8))) == {fit_variance()}


@pytest.mark.usefixtures("shared_blocks")
def test_threads_share_declared_labels_and_a_network():
    labels = [f"label {index}" * (1 + index % 3) for index in range(300)]
    structure = fb.Structure("[a]", states={"a": labels})
    codes = np.random.default_rng(0).integers(len(labels), size=(8, 70_000))
    # In every other table, a label that the shared ones must not take in.
    codes[::2, -1] = len(labels)
    tables = [pa.table({"a": pa.array([*labels, "other"]).take(x)}) for x in codes]
    network = fb.fit(structure, tables[1])

    def fit_and_score(table):
        options = {"unknown": "missing", "threads": 3}
        fit = fb.fit(structure, table, **options)["a"]
        return fit.counts, network.log_likelihood(table, skipped={}, **options)

    with ThreadPoolExecutor(4) as pool:
        for table_codes, (counts, scores) in zip(
            codes, pool.map(fit_and_score, tables), strict=True
        ):
            assert np.array_equal(counts, np.bincount(table_codes)[: len(labels)])
            assert np.allclose(scores, np.log([*network["a"].table, 1])[table_codes], atol=0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("shared_blocks")
def test_a_call_after_fork():
    expected = fit_variance()
    if not (child := os.fork()):
        signal.alarm(600)  # only so that a deadlock ends
        os._exit(fit_variance() != expected)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_call_of_many_minutes(threads):
    """In a subprocess, where no other test's finalizer can suppress the interrupt."""
    program = f"""
import itertools, signal, threading, numpy, fastbn
signal.signal(signal.SIGINT, signal.default_int_handler)
main, reads = threading.get_ident(), itertools.count()

class Column:
    __len__ = lambda self: 2**38

    def __getitem__(self, rows):
        if next(reads) == 20:  # By now the threads run, and nothing is left to import.
            signal.pthread_kill(main, signal.SIGINT)
        return numpy.broadcast_to(1, 2**38)[rows]

try:
    fastbn.summarize("[a]", dict(a=Column()), threads={threads})
except KeyboardInterrupt:
    print("stopped", [x for x in threading.enumerate() if x.name.startswith("fastbn")])
    assert next(reads) < 30  # of at least 2**17 blocks
"""
    directory = Path(fb.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", program], cwd=directory, timeout=600)
    assert output == b"stopped []\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no CPU affinity here")
def test_default_threads_respect_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert get_default_thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_threads_must_be_positive():
    with pytest.raises(ValueError, match="at least 1"):
        fb.fit("[a]", MATRIX[:, :1], threads=0)


@pytest.mark.parametrize(
    ("name", "output"), [("baseline", "baseline\n"), ("mmx", "FASTBN_ISA is 'mmx'")]
)
def test_the_environment_forces_an_instruction_set(name, output):
    result = subprocess.run(
        [sys.executable, "-c", "import fastbn; print(fastbn.INSTRUCTION_SET)"],
        env={**os.environ, "FASTBN_ISA": name},
        cwd=Path(fb.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert output in result.stdout + result.stderr


def get_worker_thread():
    """Return the pool's thread in a call of two items, which wait for each other."""
    barrier = threading.Barrier(2, timeout=600)

    def wait_for_other_item(item):
        barrier.wait()
        return threading.current_thread()

    (worker,) = {*ordered_map(wait_for_other_item, range(2), 2)} - {threading.current_thread()}
    return worker


def test_a_thread_is_reused_until_a_call_fails():
    worker = get_worker_thread()
    assert get_worker_thread() is worker
    with pytest.raises(ZeroDivisionError):
        [*ordered_map(lambda x: 1 / x, range(9), 2)]
    assert not worker.is_alive()


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_idle_threads_are_reused_and_end_before_a_fork():
    program = """
import os, numpy, fastbn
from fastbn.execution.threads import ordered_map

def list_threads():
    return {*os.listdir("/proc/self/task")}

def use_threads():
    fastbn.fit("[a][b|a]", numpy.zeros((2, 2**21), numpy.int8).T, threads=3)
    [*ordered_map(abs, range(4), 2)]

use_threads()
threads = list_threads()
assert len(threads) == 4, threads
use_threads()
assert list_threads() == threads
if not (child := os.fork()):
    use_threads()
    os._exit(len(list_threads()) != 4)
assert os.waitpid(child, 0)[1] == 0
assert len(list_threads()) == 1
"""
    subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        cwd=Path(fb.__file__).parents[1],
        check=True,
        timeout=600,
    )


@pytest.mark.parametrize("started_count", [0, 1])
def test_each_item_runs_once_if_a_thread_cannot_start(monkeypatch, started_count):
    start_thread, attempts, calls = threading.Thread.start, itertools.count(), []
    has_failed = threading.Event()

    def start_or_fail(thread):
        if next(attempts) >= started_count:
            has_failed.set()
            raise RuntimeError("can't start new thread")
        start_thread(thread)

    def square_item(item):
        assert has_failed.wait(600)  # A busy worker makes the pool start another.
        calls.append(item)
        return item**2

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_or_fail)
        assert [*ordered_map(square_item, range(40), 13)] == [x**2 for x in range(40)]
    assert sorted(calls) == [*range(40)]
    assert get_worker_thread().is_alive()


def test_a_large_file_is_digested_if_a_thread_cannot_start(monkeypatch, tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"x": np.random.default_rng(0).normal(size=200_000)}), path)
    structure = fb.Structure("[x]", continuous=["x"])
    with monkeypatch.context() as patch:
        patch.setattr("fastbn.learning.inputs.MAX_INLINE_FIRST_FILE_BYTES", 0)
        start_thread = Mock(side_effect=RuntimeError("can't start new thread"))
        patch.setattr(threading.Thread, "start", start_thread)
        statistics = fb.summarize(structure, path, threads=1)
    start_thread.assert_called()
    assert (statistics + fb.summarize(structure, path)).rows == 200_000


def test_each_of_several_files_is_counted_on_one_thread(monkeypatch, tmp_path):
    """With OMP_NUM_THREADS=1, pyarrow has one thread, which any thread limit admits."""
    for index in range(2):
        pq.write_table(
            pa.table({"a": MATRIX[:, 0], "b": MATRIX[:, 1]}), tmp_path / f"{index}.parquet"
        )
    tabulate_on_threads = Mock()
    monkeypatch.setattr(pa, "cpu_count", lambda: 1)
    monkeypatch.setattr("fastbn.statistics.reducers.tabulate_large_block", tabulate_on_threads)
    assert fb.summarize("[a][b|a]", tmp_path, threads=4).rows == 2 * len(MATRIX)
    tabulate_on_threads.assert_not_called()


@pytest.mark.parametrize("first_call", ["pass", "map_items()"])
def test_a_thread_can_call_after_the_main_thread_ends(first_call):
    program = f"""
import threading
from fastbn.execution.threads import ordered_map

def map_items():
    return [*ordered_map(abs, range(-4, 0), 2)]

def print_after_main():
    threading.main_thread().join()
    print(map_items())

{first_call}
threading.Thread(target=print_after_main).start()
"""
    directory = Path(fb.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", program], cwd=directory, timeout=600)
    assert output.strip() == b"[4, 3, 2, 1]"


def test_the_bits_of_a_block_do_not_depend_on_an_earlier_rejection():
    """Threads can reach the blocks in any order."""
    names = [f"x{index}" for index in range(12)]
    structure = fb.Structure({x: names[:index] for index, x in enumerate(names)}, continuous=names)
    matrix = np.random.default_rng(0).normal(size=(10_000, len(names)))
    reducer = TableReducer(structure.layout, None, in_place=False)
    schema = ScanSchema({}, tuple(names))

    def compute_cells(rows):
        block = Block(len(rows), dict(zip(names, rows.T, strict=True)))
        return reducer.map_batch(ScanBlock((0, 0), block, schema)).cells.tobytes()

    expected = compute_cells(matrix)
    compute_cells(matrix.astype(np.float16))
    assert compute_cells(matrix) == expected


def test_a_list_of_batches_is_freed_without_the_garbage_collector():
    matrix = MATRIX[:100].copy()
    reference = weakref.ref(matrix)
    gc.disable()
    try:
        network = fb.fit(STRUCTURE, [matrix, matrix], threads=1)
        del matrix
        assert reference() is None
    finally:
        gc.enable()
    assert network.statistics.rows == 200
