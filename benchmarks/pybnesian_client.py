"""PyBNesian's calls. It has no build for Python 3.14, so they run in another interpreter.

FASTBN_PYBNESIAN_PYTHON names that interpreter; `ci/benchmark` creates it. A call is timed inside
its process, so the transfer of its arguments and results does not count.
"""

import os
import pickle
import subprocess
import weakref
from functools import cache
from itertools import count
from pathlib import Path

from benchmarks.timing import TimedCall

_call_ids = count()
_released_ids = []
"""Of the calls that were garbage collected. The next request frees their rows."""


class RemoteCall(TimedCall):
    """A call that is prepared, and timed, in the other process."""

    def __init__(self, task, structure, *arguments):
        graph = {
            "nodes": [*structure.nodes],
            "edges": [(x, node) for node, parents in structure.parents.items() for x in parents],
            "continuous": set(structure.continuous),
            "states": dict(structure.states),
        }
        arguments = [str(x) if isinstance(x, Path) else x for x in arguments]
        self._call_id = next(_call_ids)
        _send_request(task, self._call_id, (graph, *arguments))
        weakref.finalize(self, _released_ids.append, self._call_id)

    def run_timed(self, needs_result):
        return _send_request("run", self._call_id, needs_result)


def prepare_fit(structure, source):
    """`source` is a batch, or a Parquet path whose reading is timed too."""
    return RemoteCall("fit", structure, source)


def prepare_chunked_fit(structure, batch, chunk_rows):
    """The worker slices `batch`, since each pickled slice would contain the whole buffers."""
    return RemoteCall("chunked fit", structure, batch, chunk_rows)


def prepare_score(structure, training_batch, source):
    return RemoteCall("score", structure, training_batch, source)


def prepare_sample(structure, training_batch, row_count):
    return RemoteCall("sample", structure, training_batch, row_count)


def prepare_hill_climbing(structure, batch):
    return RemoteCall("hill climbing", structure, batch)


def get_version():
    return _send_request("version")


@cache
def _start_worker():
    script = Path(__file__).with_name("pybnesian_worker.py")
    command = [os.environ["FASTBN_PYBNESIAN_PYTHON"], "-I", script]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _send_request(action, call_id=None, arguments=()):
    worker = _start_worker()
    released_ids = [_released_ids.pop() for _ in range(len(_released_ids))]
    try:
        pickle.dump((action, call_id, arguments, released_ids), worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)
    except EOFError, BrokenPipeError:
        _start_worker.cache_clear()
        raise RuntimeError(f"PyBNesian's process exited with status {worker.wait()}.") from None
