"""Work that must be about linear in the nodes, by operation counts and against direct answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import fastbn as fb
from fastbn._native.inference import GROUP_NODES, Solver
from fastbn.inference import marginals
from fastbn.inference.compiled import compile_network
from fastbn.inference.engine import Evidence
from fastbn.inference.exact import ExactEngine
from tests.inference.brute_force import generate_network, generate_rows

TRANSITION = np.array([[0.9999, 0.0001], [0.0002, 0.9998]])
CHILD_COUNT = 1000


def build_chain(node_count):
    tables = {0: [0.3, 0.7]} | dict.fromkeys(range(1, node_count), TRANSITION)
    return fb.Network.from_tables({node: [node - 1] for node in range(1, node_count)}, tables)


@pytest.mark.parametrize("offset", [-1, 1, -3])
def test_bde_on_a_chain_multiplies_a_few_factors_for_each_node(offset, monkeypatch):
    node_count, calls, multiply = 300, [], marginals._multiply_potentials

    def count_and_multiply(factors, scope):
        calls.append(scope)
        return multiply(factors, scope)

    monkeypatch.setattr(marginals, "_multiply_potentials", count_and_multiply)
    nodes = range(node_count)
    graph = {node: [node + offset] if node + offset in nodes else [] for node in nodes}
    structure = fb.Structure(graph, states=dict.fromkeys(nodes, 2))
    prior = fb.BDe(build_chain(node_count), 5)
    network = fb.fit(structure, np.zeros((0, node_count), np.int8), prior=prior)
    assert len(calls) <= 6 * node_count

    first = min(200, 200 + offset)
    earlier = [0.3, 0.7] @ np.linalg.matrix_power(TRANSITION, first)
    joint = earlier[:, None] * np.linalg.matrix_power(TRANSITION, abs(offset))
    assert_allclose(network[200].pseudo_counts, 5 * (joint if offset < 0 else joint.T))


@pytest.mark.parametrize("max_cells", [1, 2**12])
@pytest.mark.parametrize("seed", range(8))
def test_marginals_equal_sums_of_the_joint_table(seed, max_cells, monkeypatch):
    monkeypatch.setattr(marginals, "MAX_FRONTIER_CELLS", max_cells)
    network, generator = generate_network(seed, 7, 0), np.random.default_rng(seed)
    nodes, operands = [*network], []
    for node in nodes:
        operands += [network[node].table, [*map(nodes.index, (*network[node].parents, node))]]
    for size in (1, 2, 3, 2, 1, 3):
        axes = generator.choice(7, size, replace=False).tolist()
        actual = marginals.compute_marginal(network.parameters, [nodes[axis] for axis in axes])
        assert_allclose(actual, np.einsum(*operands, axes))


def score_by_node(network, columns):
    """Return the terms of one row by node, and the number of plans that they took."""
    solver = Solver()
    parents = {node: network[node].parents for node in network.structure.order}
    engine = ExactEngine(parents, compile_network(network.parameters).factors, [solver])
    terms = np.empty((len(network), 1))
    engine.score_rows(Evidence(1, columns), np.empty(1), [*terms])
    return dict(zip(network.structure.order, terms[:, 0], strict=True)), solver.plan_count


@pytest.mark.parametrize("is_continuous", [False, True])
def test_terms_of_many_children_of_a_missing_class_take_one_plan(is_continuous):
    generator, children = np.random.default_rng(0), [f"x{x:04}" for x in range(CHILD_COUNT)]
    parameters = generator.uniform(0.45, 0.55, (CHILD_COUNT, 3))
    if is_continuous:
        values = generator.normal(size=(CHILD_COUNT, 1))
        tables, logs = [(x, [], 1) for x in parameters], stats.norm.logpdf(values, parameters)
    else:
        values = generator.integers(2, size=(CHILD_COUNT, 1), dtype=np.int8)
        tables = np.stack([1 - parameters, parameters], axis=-1)
        logs = stats.bernoulli.logpmf(values, parameters)
    graph = {child: ["class"] for child in children}
    network = fb.Network.from_tables(
        fb.Structure(graph, continuous=children if is_continuous else []),
        {"class": [0.2, 0.3, 0.5], **dict(zip(children, tables, strict=True))},
    )
    terms, plan_count = score_by_node(network, dict(zip(children, values, strict=True)))
    assert plan_count == 1
    totals = logsumexp(np.log([0.2, 0.3, 0.5]) + logs.cumsum(axis=0), axis=1)
    assert_allclose([terms[child] for child in children], np.diff(totals, prepend=0), rtol=1e-9)


def test_terms_of_many_children_of_a_missing_value_take_one_plan():
    children = [f"x{index:04}" for index in range(CHILD_COUNT)]
    network = fb.Network.from_tables(
        fb.Structure({child: ["factor"] for child in children}, continuous=True),
        {"factor": (0, [], 1)} | dict.fromkeys(children, (0, [1], 1)),
    )
    values = np.random.default_rng(0).normal(2, 1, CHILD_COUNT)
    terms, plan_count = score_by_node(network, dict(zip(children, values[:, None], strict=True)))
    assert plan_count == 1
    precisions = np.arange(1, CHILD_COUNT + 1)
    means = (values.cumsum() - values) / precisions
    expected = stats.norm.logpdf(values, means, np.sqrt(1 + 1 / precisions))
    assert_allclose([terms[child] for child in children], expected, rtol=1e-9)


@pytest.mark.parametrize("node_counts", [(24, 0), (0, 24), (8, 16)])
@pytest.mark.parametrize("seed", range(6))
def test_terms_of_large_groups_are_differences_of_totals(seed, node_counts):
    network = generate_network(seed, *node_counts, zeros=0.05 * (seed % 2), max_states=3)
    columns, order = generate_rows(network, 30, 0.25, seed), network.structure.order
    terms, total = network.log_likelihood(columns, by_node=True), 0
    for index, node in enumerate(order[:-1]):
        total += terms[node]
        expected = network.log_likelihood(columns, unobserved=order[index + 1 :])
        assert_allclose(total, expected, atol=1e-9)


def test_a_query_on_a_long_chain_needs_no_search_for_an_order():
    node_count = 20_000
    assert node_count > GROUP_NODES  # The search, which is quadratic, rejects such a group.
    network, half = build_chain(node_count), np.linalg.matrix_power(TRANSITION, 10_000)
    expected = ([0.3, 0.7] @ half) * np.linalg.matrix_power(TRANSITION, 9_999)[:, 1]
    assert_allclose(network.query(10_000, {node_count - 1: 1}), expected / expected.sum())


def test_a_query_on_a_long_gaussian_chain_stores_only_a_band():
    """A random walk, given its end, is a Brownian bridge."""
    node_count = 6000
    network = fb.Network.from_tables(
        fb.Structure({node: [node - 1] for node in range(1, node_count)}, continuous=True),
        {0: (0, [], 1)} | dict.fromkeys(range(1, node_count), (0, [1], 1)),
    )
    assert_allclose(
        network.query(1499, {node_count - 1: 40}, memory=2**20), [10, 1500 * 4500 / 6000]
    )


def test_a_large_grid_is_searched_for_an_order():
    """Its breadth-first order has large cliques. Each node copies its first parent."""
    graph = {node: [] for node in range(400)}
    for node, parents in graph.items():
        if node >= 8:
            parents.append(node - 8)
        if node % 8:
            parents.append(node - 1)
    tables = [[0.3, 0.7], np.eye(2), np.eye(2)[:, None].repeat(2, axis=1)]
    network = fb.Network.from_tables(graph, {x: tables[len(graph[x])] for x in graph})
    assert_allclose(network.query(399), [0.3, 0.7])


@pytest.mark.parametrize("prior", [None, fb.Dirichlet(0.5)])
def test_marginals_of_a_sparse_table(prior, monkeypatch):
    monkeypatch.setattr("fastbn._native.columns.MIN_SPARSE_CELLS", 50)
    generator = np.random.default_rng(0)
    structure = fb.Structure("[a][b][c|b:a]", states={"a": 4, "b": 5, "c": 6})
    network = fb.fit(structure, {x: generator.integers(4, size=20) for x in "abc"}, prior=prior)
    assert network["c"].configurations.keys is not None
    expected = np.einsum("a,b,bac->ca", *(network[node].table for node in "abc"))
    assert_allclose(marginals.compute_marginal(network.parameters, ["c", "a"]), expected)
