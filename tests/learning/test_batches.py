"""Estimation and scores over all families at once."""

import pickle
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.learning.groups import estimate_tied_group
from fastbn.learning.priors import assign_priors
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.table.node_type import Table
from tests.call_counts import count_calls

LABELS = np.array(["medium", "low", "high"])
PRIORS = {
    "none": (None, None),
    "BDeu and BGe": (fb.BDeu(3), fb.BGe()),
    "BGe with values": (fb.BDeu(3), fb.BGe(mean=0.5, scale=2)),
    "K2 and inverse gamma": (fb.Dirichlet(1), fb.NormalInverseGamma(0, 10, 2, 1)),
    "known noise": (fb.Dirichlet(0.5), fb.Normal(0, 10, noise=1)),
}
DISCRETE_FRACTIONS = {"discrete": 1, "Gaussian": 0, "mixed": 0.5}


def generate_network(node_count, network_type, is_declared=True, row_count=300):
    """Return a structure with up to two parents a node, and its columns of codes and values."""
    generator = np.random.default_rng(node_count)
    nodes = [f"n{index}" for index in range(node_count)]
    discrete = nodes[: int(node_count * DISCRETE_FRACTIONS[network_type])]
    graph, columns = {}, {}
    for index, node in enumerate(nodes):
        # Half of the nodes away, a continuous node of a mixed network has a discrete parent.
        offsets = [1, node_count // 2][: index % 3]
        graph[node] = [nodes[index - offset] for offset in offsets if offset <= index]
        is_discrete = node in discrete
        columns[node] = (
            generator.integers(3, size=row_count, dtype=np.int8)
            if is_discrete
            else generator.normal(index, 1, row_count)
        )
    states = dict.fromkeys(discrete, 3) if is_declared else None
    return fb.Structure(graph, states=states, continuous=nodes[len(discrete) :]), columns


def select_prior(name, structure):
    table_prior, gaussian_prior = PRIORS[name]
    priors = [table_prior] if len(structure.continuous) < len(structure.nodes) else []
    priors += [gaussian_prior] if structure.continuous else []
    return priors if table_prior else None


@pytest.mark.parametrize("prior_name", PRIORS)
@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("network_type", DISCRETE_FRACTIONS)
def test_estimate_and_score_calls_do_not_grow_with_the_nodes(network_type, is_declared, prior_name):
    def count_for_size(node_count):
        structure, columns = generate_network(node_count, network_type, is_declared)
        if not is_declared:
            discrete = [node for node in structure.nodes if not structure.is_continuous(node)]
            columns |= {node: LABELS[columns[node]] for node in discrete}
        tables = fb.summarize(structure, pa.record_batch(columns)).tables
        prior = select_prior(prior_name, structure)
        return (
            count_calls(lambda: fb.estimate(fb.Statistics(structure, tables), prior=prior)),
            count_calls(lambda: fb.score(fb.Statistics(structure, tables), prior or "bic")),
        )

    assert count_for_size(24) == count_for_size(96)


@pytest.mark.parametrize("prior_name", ["none", "BDeu and BGe"])
@pytest.mark.parametrize("form", ["array", "batch", "batch with missing values"])
@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("network_type", DISCRETE_FRACTIONS)
def test_fit_calls_do_not_grow_with_the_nodes(network_type, is_declared, form, prior_name):
    def count_for_size(node_count):
        structure, columns = generate_network(node_count, network_type, is_declared)
        is_missing = np.arange(300) < (5 if "missing" in form else 0)
        rows = pa.record_batch({x: pa.array(y, mask=is_missing) for x, y in columns.items()})
        if form == "array":
            rows = np.column_stack([*columns.values()])
        prior = select_prior(prior_name, structure)
        return count_calls(lambda: fb.fit(structure, rows, prior=prior, threads=1))

    assert count_for_size(24) == count_for_size(96)


@pytest.mark.parametrize("point", ["mean", "mode"])
@pytest.mark.parametrize("prior_name", PRIORS)
def test_a_batch_equals_its_families_one_by_one(prior_name, point):
    structure, columns = generate_network(14, "mixed", row_count=20)
    weights = np.random.default_rng(0).uniform(0.5, 1, 20)
    statistics = fb.summarize(structure, columns, weights=weights)
    prior = select_prior(prior_name, structure)
    network = fb.estimate(statistics, prior=prior, point=point)
    scores = fb.score(statistics, prior or "aic", by_node=True)
    priors, options = assign_priors(structure, prior), EstimateOptions(point=point)
    assert [*network] == [*scores] == [*structure.nodes]
    for node in structure.nodes:
        expected = estimate_tied_group(statistics, node, priors, options)[node]
        for name, values in expected.get_parameters().items():
            assert_array_equal(getattr(network[node], name), values)
            assert not getattr(network[node], name).flags.writeable
        assert network[node].parent_states == expected.parent_states
        if prior:
            assert_allclose(scores[node], expected.compute_log_evidence())
        else:
            likelihood = expected.compute_log_likelihood()
            assert_allclose(scores[node], likelihood - expected.free_parameters)


def test_one_structure_follows_the_states_of_each_fit():
    structure = fb.Structure("[a][b|a]")
    for labels in ([0, 1], [False, True], ["x", "y"], [0, 1, 2]):
        network = fb.fit(structure, {"a": labels, "b": labels})
        assert repr(network["b"].parent_states["a"]) == repr(tuple(labels))
        assert_array_equal(network["b"].table, np.eye(len(labels)))


def test_a_pickled_node_has_only_its_own_results():
    small, large = (fb.fit(*generate_network(count, "mixed")) for count in (12, 240))
    for small_node, large_node in (("n0", "n0"), ("n9", "n123")):
        # A distribution does not contain the names or the cells of other nodes.
        assert len(pickle.dumps(large[large_node])) < len(pickle.dumps(small[small_node])) + 50


def test_a_subclass_of_a_batched_type_keeps_its_own_estimate():
    @dataclass(frozen=True)
    class UniformTable(Table):
        def estimate_distribution(self, statistics, prior, options):
            return self.build_default_distribution(statistics.family)

    network = fb.fit(fb.Structure("[a]", nodes={"a": UniformTable()}), {"a": [0, 1, 1, 1]})
    assert network["a"].table.tolist() == [0.5, 0.5]
