import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastbn as fb
from tests.optional_libraries import import_pgmpy

PARENTS = {"a": (), "b": ("a",), "c": ("b", "a")}
EDGES = [("a", "b"), ("b", "c"), ("a", "c")]


@pytest.mark.parametrize(
    "graph",
    [
        PARENTS,
        {"c": ["b", "a"], "b": "a"},
        EDGES,
        np.array(EDGES),
        "[a][b|a][c|b:a]",
        " [c | b : a]\n[b|a] ",
        nx.DiGraph(EDGES),
        fb.Structure(PARENTS),
    ],
)
def test_each_way_to_write_a_graph(graph):
    structure = fb.Structure(graph)
    assert structure.parents == PARENTS
    assert structure == fb.Structure(PARENTS) == pickle.loads(pickle.dumps(structure))
    assert hash(structure) == hash(fb.Structure(PARENTS))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("[a|c][b|a][c|b][d|c]", {}, "cycle: a -> b -> c -> a"),
        ({"a": ["a"]}, {}, "cycle: a -> a"),
        ({"b": ["a", "a"]}, {}, "parents of 'b' have 'a' repeated"),
        ([("a", "b"), ("a", "b")], {}, "'a' repeated"),
        ("[a][a]", {}, "'a' repeated"),
        ("[a]", {"states": {"a": ["x", "x"]}}, "states of 'a' have 'x' repeated"),
        ("[a]", {"states": {"a": [1, 1.0]}}, "1 repeated"),
        ("[a]", {"states": {"a": []}}, "at least one state"),
        ("[a]", {"states": {"a": ["x", None]}}, "None or NaN"),
        ("[a]", {"states": {"a": "xy"}}, "must be a list or a number"),
        ("[a]", {"states": {"a": 2**40}}, "from 1 to 2..24 states"),
        ("[rain]", {"states": {"rian": 2}}, "states names 'rian'.*nearest names are 'rain'"),
        ("[a]", {"continuous": ["z"]}, "continuous names 'z'"),
        ("[a]", {"continuous": True, "states": {"a": 2}}, "cannot have states"),
        ("[x][a|x]", {"continuous": ["x"]}, "Logistic"),
        ("[a][b|a", {}, "model string at '\\[b\\|a'"),
        ("[a][b|a:]", {}, "model string"),
        ({}, {}, "no nodes"),
        (["ab"], {}, "must be a pair"),
        ({1.5: []}, {}, "text or an integer"),
        (nx.Graph(EDGES), {}, "must be directed"),
        (3, {}, "not a int"),
    ],
)
def test_an_invalid_structure_is_rejected_with_the_cause(graph, options, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.Structure(graph, **options)


def test_a_long_chain_needs_no_recursion():
    assert fb.Structure({n: [n + 1] for n in range(20_000)}).order == tuple(range(20_000, -1, -1))


def test_a_node_with_no_edges_gets_its_marginal():
    network = fb.fit("[a][b|a][c]", {"a": [0] * 4, "b": [0] * 4, "c": [1, 2, 2, 2]})
    assert_array_equal(network["c"].table, [0.25, 0.75])


def test_axes_follow_the_order_of_the_parents_through_updates_and_priors():
    data = {"A": [0, 1, 1], "B": [0, 1, 2], "C": [0, 1, 1]}
    alpha = np.arange(1, 13).reshape(3, 2, 2)
    network = fb.fit({"C": ["B", "A"]}, data, prior=fb.Dirichlet({"C": alpha})).update(data)
    assert network["C"].parents == ("B", "A")
    assert network["C"].counts[2, 1, 1] == 2
    assert network["C"].table[2, 1, 1] == 14 / 25


def test_statistics_add_in_any_node_order():
    data = {"a": [0, 1], "b": [1, 1]}
    total = fb.summarize("[a][b|a]", data) + fb.summarize("[b|a][a]", data)
    assert_array_equal(fb.estimate(total)["b"].counts, [[2], [2]])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (fb.Structure("[a][b]"), "parents of 'b'"),
        (fb.Structure("[a]"), "only one has the nodes 'b'"),
        (fb.Structure("[a][b|a]", states={"a": 2}), "declared states of 'a'"),
        (fb.Structure("[a][b|a]", continuous=["b"]), "'b' is continuous in only one"),
    ],
)
def test_statistics_of_different_structures_do_not_add(other, message):
    data = {"a": [0, 1], "b": [1, 1]}
    with pytest.raises(fb.StructureError, match=message):
        fb.summarize("[a][b|a]", data) + fb.summarize(other, data)


def test_a_network_or_statistics_give_their_structure():
    structure = fb.Structure("[a][b|a]", states={"a": ["y", "x"]}, continuous="b")
    rows = {"a": [*"xxxyyy"], "b": [1, 2, 3, 5, 7, 9]}
    network = fb.fit(structure, rows)
    assert fb.Structure(network) == fb.Structure(network.statistics) == structure
    assert fb.fit(network, rows)["b"].intercept.tolist() == pytest.approx([7, 2])
    assert fb.Structure(network, states={"a": ["x", "y"]}).states == {"a": ("x", "y")}


def test_a_pgmpy_pdag_needs_its_edges_oriented():
    import_pgmpy()
    from pgmpy.base import PDAG

    graph = PDAG(directed_ebunch=[("b", "c")], undirected_ebunch=[("a", "b")])
    with pytest.raises(fb.StructureError, match=r"undirected edges \('a', 'b'\).*to_dag\(\)"):
        fb.Structure(graph)
    assert fb.Structure(graph.to_dag()).parents["c"] == ("b",)
    assert fb.Structure(PDAG(directed_ebunch=[("a", "b")])) == fb.Structure("[a][b|a]")


def test_the_latents_of_a_pgmpy_dag_are_hidden():
    import_pgmpy()
    from pgmpy.base import DAG

    graph = DAG([("h", "a"), ("h", "b")], latents={"h"})
    assert fb.Structure(graph, states={"h": 2}).hidden == ("h",)
    assert fb.Structure(graph, hidden=[]).hidden == ()
    with pytest.raises(fb.StructureError, match="'h' is hidden"):
        fb.Structure(graph)


@pytest.mark.parametrize(
    ("graph", "nodes"),
    [([(2, 0), (0, 1)], [0, 1, 2]), ("[2][0|2][1|0]", [*"012"]), ("[x][z][y]", [*"xzy"])],
)
def test_columns_of_an_array_by_node_name(graph, nodes):
    array = np.random.default_rng(0).integers(0, 2, (50, 3)) + np.array([0, 10, 20])
    columns = dict(zip(nodes, array.T, strict=True))
    network = fb.fit(graph, array)
    assert [network[node].states for node in nodes] == [(0, 1), (10, 11), (20, 21)]
    assert_array_equal(network.log_likelihood(array), network.log_likelihood(columns))
    without_target = network.predict_proba(array[:, [0, 2]], nodes[1])
    assert_array_equal(without_target, network.predict_proba(columns, nodes[1]))


def test_a_hidden_node_does_not_change_the_columns_of_numbered_nodes():
    structure = fb.Structure({1: ["h"], 0: ["h"]}, hidden={"h": 2})
    assert structure.array_order == (0, 1, "h")


@pytest.mark.parametrize("name", ["nodes", "parents", "states", "continuous", "hidden", "tied"])
def test_assignment_to_an_attribute_is_rejected(name):
    with pytest.raises(AttributeError, match=f"cannot assign to field {name!r}"):
        setattr(fb.Structure("[a][b|a]"), name, ())
