"""Reading and writing network files, and fitting a pgmpy model, compared with pyAgrum and pgmpy."""

import gzip

import numpy as np
import pandas as pd
import pyagrum as gum
import pytest
from pgmpy.models import DiscreteBayesianNetwork

import fastbn as fb
from benchmarks import rows
from benchmarks.timing import TimedCall

NETWORKS = ["munin", "barley", "alarm"]


def assert_agree(network, model):
    other = fb.Network.from_peer(model)
    for node in network:
        axes = [*map(other[node].parents.index, network[node].parents), -1]
        np.testing.assert_allclose(
            network[node].table, other[node].table.transpose(axes), atol=1e-5
        )


@pytest.mark.parametrize("name", ["munin", "barley"])
def test_load_published_bif(compare_times, tmp_path, name):
    path = tmp_path / f"{name}.bif"
    path.write_bytes(gzip.decompress((rows.PUBLISHED / f"{name}.bif.gz").read_bytes()))
    assert_agree(fb.load(path), gum.loadBN(str(path)))
    compare_times(
        lambda: fb.load(path), {"pyAgrum": lambda: gum.loadBN(str(path))}
    ).report_time_ratio(2, "pyAgrum")


@pytest.mark.parametrize("extension", ["bif", "bifxml", "net", "xdsl"])
@pytest.mark.parametrize("name", NETWORKS)
def test_load_own_file(compare_times, tmp_path, name, extension):
    path = str(tmp_path / f"{name}.{extension}")
    fb.save(rows.load_network(name), path)
    if extension != "xdsl":  # whose tables pyAgrum fills in the wrong order
        assert_agree(fb.load(path), gum.loadBN(path))
    compare_times(lambda: fb.load(path), {"pyAgrum": lambda: gum.loadBN(path)}).report_time_ratio(
        None, "pyAgrum"
    )


@pytest.mark.parametrize("extension", ["bif", "bifxml", "net", "xdsl"])
@pytest.mark.parametrize("name", ["munin", "barley"])
def test_save(compare_times, tmp_path, name, extension):
    network, path = rows.load_network(name), str(tmp_path / f"{name}.{extension}")
    model = network.to_pyagrum()
    result = compare_times(
        lambda: fb.save(network, path), {"pyAgrum": lambda: gum.saveBN(model, path)}
    )
    result.report_time_ratio(None, "pyAgrum")


@pytest.mark.parametrize("count", [1000, 1_000_000])
def test_pgmpy_model_fit(compare_times, count):
    network, generator = rows.load_network("alarm"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            node: pd.Categorical.from_codes(generator.integers(len(x), size=count), sorted(x))
            for node, x in network.structure.states.items()
        }
    )
    edges = [(parent, node) for node in network for parent in network[node].parents]

    def fit(estimator):
        return DiscreteBayesianNetwork(edges).fit(frame, estimator)

    baseline = TimedCall(lambda: fit(None))
    assert_agree(fb.Network.from_peer(fit(fb.PgmpyEstimator())), baseline())
    compare_times(lambda: fit(fb.PgmpyEstimator()), {"pgmpy": baseline}).report_speedup(
        None, "pgmpy"
    )
