"""The contract of iterative node types, on the built-in ones and on one defined here."""

import pickle
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.nodes.gaussian.node_type import Gaussian
from fastbn.nodes.optimizer import OptimizerBatch
from fastbn.nodes.protocol import NodeType
from fastbn.nodes.registry import NODE_TYPES, register_node_type

RANDOM = np.random.default_rng(0)
COLUMNS = {"x": RANDOM.normal(size=200), "y": RANDOM.integers(2, size=200).astype(np.int8)}


class MeanAndVariance(NamedTuple):
    values: np.ndarray
    trace: tuple = (0.0, 0.0)
    converged: bool = True

    def to_fields(self):
        return {"values": self.values}


def sum_powers(node, centre, power, batch):
    weights = np.ones(batch.row_count) if batch.weights is None else batch.weights
    return np.array([weights @ (batch.columns[node] - centre) ** power, weights.sum()])


class TwoPassOptimizer(NamedTuple):
    columns: tuple

    def optimize(self, sample_stride):
        total, weight = yield partial(sum_powers, *self.columns, 0, 1)
        squares, _ = yield partial(sum_powers, *self.columns, total / weight, 2)
        return MeanAndVariance(np.array([total, squares]) / weight)


@dataclass(frozen=True)
class TwoPassNormal(NodeType):
    """A normal that ignores its parents, with `inflation` times the variance of the rows."""

    inflation: float = 1.0

    tag = "two_pass_normal"
    is_continuous = True
    is_iterative = True
    record_kinds = ("gaussian",)

    def create_optimizer(self, family, prior):
        return TwoPassOptimizer((family.node,))

    def estimate_distribution(self, statistics, prior, options):
        mean, variance = statistics.optimizer_result.values
        slopes = np.zeros(len(statistics.family.parents))
        return self.build_distribution(statistics.family, (mean, slopes, self.inflation * variance))

    def build_distribution(self, family, parameters):
        return Gaussian().build_distribution(family, parameters)

    def read_record(self, family, record):
        return Gaussian().read_record(family, record)

    def read_optimizer_result(self, family, record):
        return MeanAndVariance(record.read_array("values", [2]))


BUILT_IN_TYPES = [fb.Logistic(), fb.Binomial(3), fb.Poisson()]
each_type = pytest.mark.parametrize("node_type", [*BUILT_IN_TYPES, TwoPassNormal(2.0)], ids=repr)


@pytest.fixture(autouse=True)
def _register_outside_type():
    register_node_type(TwoPassNormal)
    yield
    NODE_TYPES.pop(TwoPassNormal.tag, None)


def build_structure(node_type):
    return fb.Structure({"y": ["x"]}, continuous=["x"], nodes={"y": node_type})


def run_optimizer(node_type, boundaries):
    """Drive the optimizer over the batches between `boundaries`, pickling all that it exchanges."""
    family = build_structure(node_type).build_family("y", {"y": (0, 1)})
    columns = COLUMNS | {"y": COLUMNS["y"].astype(float if node_type.is_continuous else np.int8)}
    optimizer = node_type.create_optimizer(family, None)
    batches = [
        OptimizerBatch(len(rows), {name: columns[name][rows] for name in optimizer.columns}, None)
        for rows in np.split(np.arange(200), boundaries)
    ]
    passes, total = optimizer.optimize(0), None
    while True:
        try:
            function = pickle.loads(pickle.dumps(passes.send(total)))
        except StopIteration as stop:
            return stop.value
        total = reduce(add, (pickle.loads(pickle.dumps(function(batch))) for batch in batches))


def assert_same_fields(actual, expected, rtol):
    assert actual.to_fields().keys() == expected.to_fields().keys()
    for key, value in expected.to_fields().items():
        if isinstance(value, str):
            assert actual.to_fields()[key] == value
        else:
            assert_allclose(actual.to_fields()[key], value, rtol=rtol, err_msg=key)


def test_every_built_in_iterative_type_is_tested():
    registered = {x for x in NODE_TYPES.values() if x.__module__.startswith("fastbn.")}
    assert {x for x in registered if x.is_iterative} == {*map(type, BUILT_IN_TYPES)}


@each_type
def test_the_result_does_not_depend_on_the_batches(node_type):
    expected = run_optimizer(node_type, [])
    assert expected.converged
    assert_same_fields(run_optimizer(node_type, [0, 1, 120]), expected, 1e-9)


@each_type
def test_summarize_runs_the_optimizer_and_saves_its_result(node_type, tmp_path):
    statistics = fb.summarize(build_structure(node_type), COLUMNS)
    result = statistics.optimizer_results["y"]
    assert_same_fields(result, run_optimizer(node_type, []), 1e-9)
    fb.save(statistics, tmp_path / "statistics.fbn")
    assert_same_fields(fb.load(tmp_path / "statistics.fbn").optimizer_results["y"], result, 0)


@each_type
def test_a_saved_network_has_the_same_type_and_scores(node_type, tmp_path):
    network = fb.fit(build_structure(node_type), COLUMNS)
    fb.save(network, tmp_path / "network.fbn")
    loaded = fb.load(tmp_path / "network.fbn")
    assert loaded.structure.node_types["y"] == node_type
    assert_array_equal(loaded.log_likelihood(COLUMNS), network.log_likelihood(COLUMNS))


def test_different_types_share_the_passes():
    structure = fb.Structure({"y": ["x"]}, nodes={"x": TwoPassNormal(), "y": fb.Logistic()})
    network = fb.fit(structure, COLUMNS)
    assert network["x"].variance == pytest.approx(COLUMNS["x"].var())
    expected = fb.fit(build_structure(fb.Logistic()), COLUMNS)
    assert_array_equal(network["y"].coefficients, expected["y"].coefficients)


def test_mcmc_rejects_a_type_without_a_sampler():
    with pytest.raises(fb.StructureError, match="'y' do not implement MCMC"):
        fb.fit(build_structure(TwoPassNormal()), COLUMNS, method=fb.MCMC())


def test_an_unregistered_type_is_neither_saved_nor_loaded(tmp_path):
    network = fb.fit(build_structure(TwoPassNormal()), COLUMNS)
    fb.save(network, tmp_path / "network.fbn")
    del NODE_TYPES[TwoPassNormal.tag]
    with pytest.raises(fb.FormatError, match=r"'two_pass_normal'.*register_node_type"):
        fb.load(tmp_path / "network.fbn")
    with pytest.raises(fb.FormatError, match=r"TwoPassNormal.*register_node_type"):
        fb.save(network, tmp_path / "copy.fbn")
    assert not (tmp_path / "copy.fbn").exists()
