"""`PC`, against a naive implementation, exact independences and bnlearn's results."""

import warnings
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

import fastbn as fb
from fastbn.learning.search import skeleton
from tests import reference
from tests.learning.search.examples import (
    CONTINUOUS_NODES,
    GRAPH,
    list_pairs,
    remove_values,
    sample_rows,
)


def learn_quietly(rows, method=None, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PC's tests conflict")
        return fb.learn_structure(rows, method=method or fb.PC(), **options)


def sample_exact_gaussian(seed, node_count=8):
    """Return a graph, and weighted rows whose covariance is exactly that of its network."""
    generator = np.random.default_rng(seed)
    shape = (node_count, node_count)
    slopes = np.triu(generator.uniform(0.4, 1, shape) * (generator.random(shape) < 0.35), 1)
    order = generator.permutation(node_count)
    slopes = slopes[np.ix_(order, order)]
    noise = np.tile(np.vstack([np.eye(node_count), -np.eye(node_count)]), (2, 1))
    return nx.DiGraph(slopes), noise @ np.linalg.inv(np.eye(node_count) - slopes)


def find_skeleton(rows, continuous, alpha):
    neighbors = {x: {*rows} - {x} for x in rows}
    for level in range(len(rows) - 1):
        frozen = {x: {*nodes} for x, nodes in neighbors.items()}
        for x, y in permutations(rows, 2):
            candidates = frozen[x] - {y}
            if {x, y}.isdisjoint(continuous):
                candidates -= {*continuous}
            if y in neighbors[x] and any(
                fb.check_independence(rows, x, y, given, continuous=continuous).p_value > alpha
                for given in combinations(candidates, level)
            ):
                neighbors[x].remove(y)
                neighbors[y].remove(x)
    return list_pairs((x, y) for x in rows for y in neighbors[x])


@pytest.mark.parametrize("seed", range(20))
def test_exact_independences_give_the_true_cpdag(seed):
    graph, rows = sample_exact_gaussian(seed)
    weights = np.full(len(rows), 1e12)
    structure = fb.learn_structure(rows, method=fb.PC(), continuous=True, weights=weights)
    assert fb.compute_shd(structure, graph) == 0


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_batches_give_the_skeleton_of_single_tests(node_types, missing_fraction):
    rows = remove_values(sample_rows(node_types, 600, seed=3), missing_fraction)
    continuous = CONTINUOUS_NODES[node_types]
    structure = learn_quietly(rows, fb.PC(0.6), continuous=continuous)
    assert list_pairs(structure.edges) == find_skeleton(rows, continuous, 0.6)


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_the_graph_is_recovered_from_a_sample(node_types):
    rows, continuous = sample_rows(node_types), CONTINUOUS_NODES[node_types]
    structure = fb.learn_structure(rows, method=fb.PC(0.001), continuous=continuous)
    assert structure == fb.Structure(GRAPH, continuous=continuous)
    uncached = fb.PC(0.001, memory=1)
    assert fb.learn_structure(rows, method=uncached, continuous=continuous) == structure


@pytest.mark.parametrize("seed", range(10))
def test_noisy_tests_give_one_dag_within_the_constraints(monkeypatch, seed):
    generator = np.random.default_rng(seed)
    rows = dict(zip("abcdefgh", generator.integers(2, size=(8, 300)), strict=True))
    forbidden = [pair for pair in permutations("cdefgh", 2) if generator.random() < 0.4]
    options = {"required": [("a", "b")], "forbidden": forbidden, "max_parents": 2}
    options |= {"tiers": [["a", "c"], ["h"]], "method": fb.PC(0.7)}
    structure = learn_quietly(rows, threads=1, **options)
    assert ("a", "b") in structure.edges
    assert {*structure.edges}.isdisjoint([*forbidden, ("h", "a"), ("h", "c")])
    assert max(map(len, structure.parents.values())) <= 2
    monkeypatch.setattr(skeleton, "MIN_ROUND_TESTS", 1)
    assert learn_quietly(dict(reversed(rows.items())), threads=3, **options) == structure


def test_a_hidden_common_cause_is_reported_as_a_conflict():
    a, d, hidden, *noise = np.random.default_rng(0).normal(size=(5, 3000))
    rows = {"a": a, "b": 2 * a + hidden + noise[0], "c": d + hidden + noise[1], "d": d}
    with pytest.warns(fb.FitWarning, match=r"tests conflict.*-> [bc] <-"):
        structure = fb.learn_structure(rows, method=fb.PC(0.001), continuous=True)
    assert list_pairs(structure.edges) == list_pairs(["ab", "bc", "cd"])


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_a_copy_does_not_take_the_edges_of_its_original(node_types):
    rows, continuous = sample_rows(node_types), CONTINUOUS_NODES[node_types]
    rows["z"] = 5 - 2 * rows["d"]
    structure = learn_quietly(rows, fb.PC(0.001), continuous=continuous and [*continuous, "z"])
    assert list_pairs(structure.edges) == list_pairs([*fb.Structure(GRAPH).edges, "dz"])


def test_too_many_tests_stop_the_search_with_a_warning(monkeypatch):
    monkeypatch.setattr(skeleton, "MAX_LEVEL_TESTS", 1)
    rows = sample_rows("discrete")
    with pytest.warns(fb.FitWarning, match=r"PC\(max_given=1\)"):
        structure = fb.learn_structure(rows, method=fb.PC(0.001))
    assert structure == fb.learn_structure(rows, method=fb.PC(0.001, max_given=1))


@pytest.mark.parametrize("options", [{"alpha": 0}, {"test": "mi"}, {"max_given": -1}], ids=str)
def test_invalid_arguments_are_rejected(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        fb.PC(**options)


def test_interventions_are_rejected():
    with pytest.raises(fb.DataError, match="interventions with PC"):
        fb.learn_structure({"a": [0], "b": [0], "do": ["a"]}, method=fb.PC(), interventions="do")


@pytest.mark.parametrize(
    "name",
    ["learning.test", "asia", "alarm", "coronary", "gaussian.test", "clgaussian.test", "sachs"],
)
def test_results_match_bnlearn(name):
    case = reference.read_json("structure", "bnlearn.json")["cases"][name]
    frame = reference.read_case(name)[1]
    structure = learn_quietly(frame, columns=case["columns"], continuous=case["continuous"])
    expected = case["pc_stable"]
    pairs = list_pairs(expected["directed"] + expected["undirected"])
    if name == "clgaussian.test":
        # bnlearn gives p = 1 for these true edges, since two configurations of A, B, C and F have a
        # single row each. Without those two rows, its pc.stable also finds the true skeleton.
        pairs |= list_pairs(["AG", "FG"])
        assert pairs == list_pairs(case["reference"]["arcs"])
    assert list_pairs(structure.edges) == pairs
    if expected["orientation_is_permutation_invariant"] and expected["is_valid_cpdag"]:
        assert structure.to_cpdag().directed == {*map(tuple, expected["directed"])}
