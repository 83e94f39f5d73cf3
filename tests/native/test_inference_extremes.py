"""Inference and sampling where sizes or numbers are extreme."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb


def test_a_group_of_high_treewidth_is_rejected():
    roots = [f"root{index}" for index in range(40)]
    pairs = {f"{a}+{b}": [a, b] for a, b in combinations(roots, 2)}
    tables = dict.fromkeys(roots, (0.5, 0.5)) | dict.fromkeys(pairs, np.full((2, 2, 2), 0.5))
    network = fb.Network.from_tables({**pairs, "isolated": []}, {**tables, "isolated": [0.2, 0.8]})
    rows = dict.fromkeys(network, (0, 0)) | dict.fromkeys(roots, (0, None))
    with pytest.raises(fb.DataError, match=r"In row 1, 40 unknown nodes.*'root0'"):
        network.log_likelihood(rows)
    assert_allclose(network.predict_proba(rows, "isolated"), [[0.2, 0.8]] * 2)
    assert_allclose(network.query("root0", {"root0+root1": 1}), 0.5)


def test_thousands_of_children_do_not_underflow():
    """The likelihood ratio of the first half is far below the smallest float."""
    children = [f"x{index:04}" for index in range(2001)]
    tables = dict.fromkeys(children, ((0.9, 0.1), (0.1, 0.9))) | {"class": [0.5, 0.5]}
    network = fb.Network.from_tables(dict.fromkeys(children, "class"), tables)
    rows = {child: [int(index >= 1000)] for index, child in enumerate(children)}
    assert_allclose(network.predict_proba(rows, "class"), [[0.1, 0.9]])
    score = network.log_likelihood(rows, unobserved="class")
    assert_allclose(score, 1000 * np.log(0.09) + np.log(0.5))


def test_deterministic_and_large_mean_gaussians_stay_accurate():
    structure = fb.Structure("[x][y|x][z|y]", continuous=True)
    tables = {"x": (1e9, [], 1), "y": (0, [2], 0), "z": (0, [1], 4)}
    network = fb.Network.from_tables(structure, tables)
    mean, variance = network.query("x", {"z": 2e9 + 4})
    assert (mean - 1e9, variance) == pytest.approx((1, 0.5), abs=1e-6)
    score = network.log_likelihood({"z": [2e9 + 4]}, unobserved=["x", "y"])
    assert_allclose(score, -1 - np.log(16 * np.pi) / 2, atol=1e-6)
    assert network.query("x", {"y": 2e9 + 6}) == pytest.approx((1e9 + 3, 0), rel=1e-15, abs=1e-20)


@pytest.mark.parametrize("prior", [None, fb.Dirichlet(0.5), fb.BDeu(1)])
def test_sparse_families(prior):
    generator, parents = np.random.default_rng(0), [f"p{index}" for index in range(45)]
    distinct = generator.integers(2, size=(30, 45))
    distinct[1] = distinct[0] ^ (np.arange(45) == 0)
    columns = dict(zip(parents, distinct[np.arange(600) % 30].T, strict=True))
    columns |= {"sparse": generator.choice(5, 600, p=[0.6, 0.3, 0.04, 0.03, 0.03])}
    columns |= {"value": generator.normal(columns["p0"])}
    structure = fb.Structure({"sparse": parents, "value": parents}, continuous=["value"])
    network = fb.fit(structure, columns, prior=prior)
    terms = network.log_likelihood(columns, by_node=True)
    for node in ("sparse", "value"):
        assert terms[node].sum() == pytest.approx(network[node].compute_log_likelihood())

    rows = {node: column[:30] for node, column in columns.items()}
    rows["sparse"] = np.arange(30) % 5
    completions = [{**rows, "p0": np.full(30, state)} for state in range(2)]
    codes = [completions[0][node].astype(np.int8) for node in (*parents, "sparse")]
    terms = network.log_likelihood(completions[0], by_node=True)["sparse"]
    assert_allclose(np.exp(terms), network["sparse"].get_cell_probabilities(codes))
    joint = np.column_stack([network.log_likelihood(completed) for completed in completions])
    assert_allclose(
        network.log_likelihood(rows, unobserved="p0"), np.logaddexp.reduce(joint, axis=1)
    )
    with np.errstate(invalid="ignore"):
        posterior = np.exp(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True))
    assert_allclose(network.predict_proba(rows, "p0"), posterior, atol=1e-12)
    with pytest.raises(fb.DataError, match="treewidth is too high"):
        network.query("sparse")


def test_many_states():
    table = np.zeros(70_000)
    table[[3, 200, 69_999]] = 0.5, 0.2, 0.3
    network = fb.Network.from_tables("[a]", {"a": table})
    states, counts = np.unique(network.sample(50_000, seed=0)["a"], return_counts=True)
    assert states.tolist() == [3, 200, 69_999]
    assert_allclose(counts / 50_000, table[states], atol=0.01)
    assert network.predict({"a": [0]}, "a").tolist() == [3]


@pytest.mark.parametrize("prior", [None, fb.Dirichlet(2)])
def test_sampling_sparse_families(prior):
    """Only one parent varies much, so most draws fall in the two configurations that were seen."""
    parents, generator = [f"p{index}" for index in range(30)], np.random.default_rng(0)
    columns = dict.fromkeys(parents, np.zeros(400, int)) | {"p0": np.arange(400) % 2}
    columns["sparse"] = generator.integers(2, size=400) + 2 * columns["p0"]
    columns["value"] = generator.normal(10 * columns["p0"])
    states = dict.fromkeys(parents, 2) | {"sparse": 5}
    structure = fb.Structure(
        {"sparse": parents, "value": parents}, states=states, continuous="value"
    )
    network = fb.fit(structure, columns, prior=prior)
    samples = network.sample(100_000, seed=0)
    first, sparse, value = (np.asarray(samples[node]) for node in ("p0", "sparse", "value"))
    unseen = np.any([samples[node] for node in parents[1:]], axis=0)
    for state in range(2):
        is_selected, given = (first == state) & ~unseen, dict.fromkeys(parents, 0) | {"p0": state}
        expected = [network["sparse"].probability(code, given) for code in range(5)]
        assert_allclose(
            np.bincount(sparse[is_selected], minlength=5) / is_selected.sum(), expected, rtol=0.2
        )
        assert value[is_selected].mean() == pytest.approx(
            columns["value"][state::2].mean(), abs=0.03
        )
    if prior:
        assert_allclose(np.bincount(sparse[unseen]) / unseen.sum(), 0.2, atol=0.02)


def test_more_patterns_than_the_plan_cache_capacity():
    children, generator = [f"x{index}" for index in range(18)], np.random.default_rng(0)
    tables = {child: generator.dirichlet([1, 1], 2) for child in children}
    network = fb.Network.from_tables(dict.fromkeys(children, "z"), {**tables, "z": [0.3, 0.7]})
    codes = {child: -(np.arange(80_000) >> bit & 1) for bit, child in enumerate(children)}
    joint = np.prod([np.where(codes[x][:, None], 1, tables[x][:, 0]) for x in children], axis=0)
    scores = network.log_likelihood(fb.Coded(codes), unobserved="z", threads=1)
    assert_allclose(scores, np.log(joint @ [0.3, 0.7]))
