"""Noisy-MAX nodes with `compare`, `fixed=`, tying and the page."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from tests.nodes.noisy_max.networks import create_network


@pytest.mark.parametrize("is_old_fitted", [True, False])
@pytest.mark.parametrize("parent_count", [19, 100])
def test_compare_finds_a_changed_link_of_a_large_node(parent_count, is_old_fitted):
    parents = [f"x{index}" for index in range(parent_count)]
    states = dict.fromkeys([*parents, "y"], ("no", "yes"))
    structure = fb.Structure({"y": parents}, states=states, nodes={"y": fb.NoisyOr()})

    def create_source(first_link):
        tables = dict.fromkeys(parents, (1 - 1 / parent_count, 1 / parent_count))
        links = [first_link, *[0.5] * (parent_count - 1)]
        tables |= {"x0": [0.7, 0.3], "y": (links, 0.1)}
        return fb.Network.from_tables(structure, tables)

    def fit_sample(first_link, seed):
        rows = create_source(first_link).sample(8000, seed=seed)
        return fb.fit(structure, rows, prior=fb.BDeu(1))

    old = fit_sample(0.2, 0) if is_old_fitted else create_source(0.2)
    assert not fb.compare(old, fit_sample(0.2, 1)).significant
    changes = fb.compare(old, fit_sample(0.8, 2)).significant
    assert {(x.node, x.given["x0"]) for x in changes} == {("y", "yes")}
    alone = next(x for x in changes if [*x.given.values()].count("yes") == 1)
    assert alone.size == pytest.approx(0.9 * 0.6, abs=0.06)
    with pytest.raises(fb.StructureError, match="neither network has rows"):
        fb.compare(create_source(0.2), create_source(0.8))


def test_a_fixed_node_has_its_counts_and_no_prior_on_the_page():
    source = create_network(np.random.default_rng(0), [2, 3], 3)
    rows = source.sample(500, seed=0)
    network = fb.fit(source, rows, fixed={"y": source["y"]})
    assert_array_equal(network["y"].counts, fb.fit(source, rows)["y"].counts)
    assert "Fixed: y" in network.to_html().partition('id="prior"')[2].partition("<h2")[0]


@pytest.mark.parametrize("fixed_node", [None, "y", "z"])
def test_tied_nodes_name_their_own_columns_in_order(fixed_node, tmp_path):
    states = dict.fromkeys("abyz", ("on", "off"))
    graph = {"y": ["a"], "z": ["b"]}
    types = {x: fb.NoisyOr({x: ["off"], parent: ["off"]}) for x, [parent] in graph.items()}
    tables = {"a": [0.5, 0.5], "b": [0.5, 0.5], "y": ([0.8], 0.1), "z": ([0.8], 0.1)}
    source = fb.Network.from_tables(fb.Structure(graph, states=states, nodes=types), tables)
    nodes = {} if fixed_node else types
    structure = fb.Structure(graph, states=states, nodes=nodes, tied=[["y", "z"]])
    fixed = {fixed_node: source[fixed_node]} if fixed_node else None
    fb.save(fb.fit(structure, source.sample(5000, seed=0), fixed=fixed), tmp_path / "tied.fbn")
    network = fb.load(tmp_path / "tied.fbn")
    for node, [parent] in graph.items():
        assert_allclose(network[node].link_probabilities[parent], [[0.8, 0.2], [0, 1]], atol=0.03)


def test_a_tied_group_that_is_fixed_by_parent_name_is_loaded(tmp_path):
    nodes = dict.fromkeys("yz", fb.NoisyOr())
    structure = fb.Structure({"y": ["a"], "z": ["b"]}, nodes=nodes, tied=[["y", "z"]])
    rows = dict.fromkeys("abyz", np.array([False, True]))
    fb.save(fb.fit(structure, rows, fixed={"y": ({"a": 0.8}, 0.1)}), tmp_path / "tied.fbn")
    assert fb.load(tmp_path / "tied.fbn")["z"].link_probabilities["b"][1, 1] == 0.8


def test_fixing_a_node_with_a_lag_keeps_its_declared_type():
    structure = fb.Structure({"y": [fb.Lag("y")]}, states={"y": 2}, nodes={"y": fb.NoisyOr()})
    rows = {"y": [0, 0, 1, 1, 0, 1, 1]}
    network = fb.fit(structure, rows, fixed={"y": fb.fit(structure, rows)["y"]})
    assert network.structure == structure


def test_a_parent_that_is_never_absent_is_reported():
    structure = fb.Structure("[a][y|a]", nodes={"y": fb.NoisyOr()})
    with pytest.warns(fb.FitWarning, match="'a' in the absent state"):
        network = fb.fit(structure, {"a": [True] * 4, "y": [True, True, True, False]})
    assert network["y"].probability(True, {"a": True}) == pytest.approx(0.75)
