"""What a job does in addition to fitting, on munin's 1,041 nodes: save, load and compare."""

import io
import pickle

import numpy as np
import pytest

import fastbn as fb
from benchmarks import rows
from fastbn.formats.fbn import document as fbn

NAME, ROWS = "munin", 20_000


@pytest.fixture(scope="module")
def nights():
    structure = rows.load_network(NAME).structure
    data = [fb.Coded(rows.draw_matrix(NAME, ROWS, seed)) for seed in range(2)]
    return [fb.fit(structure, night, prior=fb.BDeu(10)) for night in data]


def test_write_fbn(compare_times, nights):
    """To memory, so that the disk does not decide."""
    network = nights[0]
    baselines = {"pickle": lambda: pickle.dumps(network)}
    compare_times(
        lambda: fbn.write_fbn(network.parameters, io.BytesIO()), baselines
    ).report_time_ratio(None, "pickle")


def test_load_fbn(compare_times, nights, tmp_path):
    network, path, pickled = nights[0], tmp_path / "model.fbn", pickle.dumps(nights[0])
    fb.save(network, path)
    loaded = fb.load(path)
    assert all(np.array_equal(loaded[node].table, network[node].table) for node in network)
    compare_times(
        lambda: fb.load(path), {"pickle": lambda: pickle.loads(pickled)}
    ).report_time_ratio(None, "pickle")


def test_compare(compare_times, nights):
    def estimate():
        return fb.estimate(nights[0].statistics, prior=fb.BDeu(10))

    assert not fb.compare(*nights).significant
    compare_times(lambda: fb.compare(*nights), {"estimate": estimate}).report_time_ratio(
        None, "estimate"
    )
