import pickle
from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb

PAIRS = {"a": [], "b": [], "x": ["a"], "y": ["b"]}
ROWS = {"a": [0, 0, 1, 1], "b": [1, 1, 2, 2], "x": [*"uuuv"], "y": [*"vvwv"]}
STACKED = {"a": ROWS["a"] + ROWS["b"], "x": ROWS["x"] + ROWS["y"]}
TIED = fb.Structure(PAIRS, tied=[["x", "y"]])


@pytest.mark.parametrize("prior", [None, fb.BDeu(3), {"y": fb.Dirichlet(2)}])
def test_a_group_is_fitted_like_its_columns_stacked(prior):
    network = fb.fit(TIED, ROWS, prior=prior)
    expected = fb.fit(
        "[a][x|a]", STACKED, prior={"x": prior["y"]} if type(prior) is dict else prior
    )
    for node, parent in ("xa", "yb"):
        assert network[node].parent_states == {parent: (0, 1, 2)}
        assert network[node].states == ("u", "v", "w")
        assert_array_equal(network[node].counts, expected["x"].counts)
        assert_array_equal(network[node].table, expected["x"].table)


@pytest.mark.parametrize("prior", [None, fb.NormalInverseGamma(0, 4, 2, 1)])
def test_gaussian_nodes_share_a_regression(prior):
    generator = np.random.default_rng(0)
    rows = {name: generator.normal(size=50) for name in "abxy"}
    rows |= {name: generator.integers(2, size=50) for name in "gh"}
    graph = {"x": ["g", "a"], "y": ["h", "b"]}
    prior = [fb.BDeu(1), prior] if prior else fb.BDeu(1)
    network = fb.fit(fb.Structure(graph, continuous=[*"abxy"], tied=[[*"xy"]]), rows, prior=prior)
    stacked = {one: np.append(rows[one], rows[other]) for one, other in ("ab", "xy", "gh")}
    expected = fb.fit(fb.Structure({"x": ["g", "a"]}, continuous=[*"ax"]), stacked, prior=prior)
    assert network["y"].terms == ("intercept", "b")
    for name in ("intercept", "coefficients", "variance", "standard_errors"):
        assert_allclose(getattr(network["y"], name), getattr(expected["x"], name))
    (sample,) = network.posterior_networks(1, seed=1)
    assert_array_equal(sample["x"].coefficients, sample["y"].coefficients)


def test_sparse_tables_can_be_tied():
    graph = {name: [f"{name}{i}" for i in range(30)] for name in "xy"}
    rows = {parent: [0, 1] for parents in graph.values() for parent in parents}
    network = fb.fit(fb.Structure(graph, tied=[[*"xy"]]), rows | {"x": [0, 1], "y": [1, 1]})
    assert network["y"].probability(1, dict.fromkeys(graph["y"], 0)) == 0.5


def test_scores_count_a_group_once():
    statistics, stacked = fb.summarize(TIED, ROWS), fb.summarize("[a][x|a]", STACKED)

    def score_group(criterion):
        scores = fb.score(statistics, criterion, by_node=True)
        return scores["x"] + scores["y"]

    for criterion in ("loglik", "aic", fb.BDeu(2)):
        assert_allclose(score_group(criterion), fb.score(stacked, criterion, by_node=True)["x"])
    assert_allclose(score_group("bic"), score_group("loglik") - 6 * log(4) / 2)
    assert_allclose(fb.score(statistics, "loglik"), fb.fit(TIED, ROWS).log_likelihood(ROWS).sum())


def test_statistics_add_and_pickle():
    halves = [
        {name: column[start : start + 2] for name, column in ROWS.items()} for start in (0, 2)
    ]
    network = fb.estimate(sum(pickle.loads(pickle.dumps(fb.summarize(TIED, x))) for x in halves))
    assert_array_equal(network["y"].counts, fb.fit(TIED, ROWS)["x"].counts)
    assert fb.Structure(PAIRS, tied=[["y", "x"]]) == TIED == fb.Structure(TIED)
    with pytest.raises(fb.StructureError, match="tied groups"):
        network.statistics + fb.summarize(PAIRS, ROWS)


def test_declared_states_propagate_through_groups():
    graph = {"b": ["a"], "c": ["b"]}
    structure = fb.Structure(graph, states={"a": ["z", "y"]}, tied=[["b", "c"]])
    assert structure.states == dict.fromkeys("abc", ("z", "y"))


def test_a_group_is_sampled_once_and_given_once():
    (sample,) = fb.fit(TIED, ROWS, prior=fb.Dirichlet(1)).posterior_networks(1, seed=0)
    assert_array_equal(sample["x"].table, sample["y"].table)
    coins = fb.Structure({"a": [], "b": []}, tied=[["a", "b"]])
    assert fb.Network.from_tables(coins, {"b": [0.2, 0.8]})["a"].table.tolist() == [0.2, 0.8]
    with pytest.raises(fb.StructureError, match="different parameters"):
        fb.Network.from_tables(coins, {"a": [0.5, 0.5], "b": [0.2, 0.8]})


def test_a_prior_network_that_distinguishes_the_nodes_is_averaged():
    prior_network = fb.Network.from_tables("[a][b]", {"a": [0.5, 0.5], "b": [0.1, 0.9]})
    coins = fb.Structure("[a][b]", tied=[["a", "b"]])
    network = fb.fit(coins, {"a": [0, 1], "b": [1, 1]}, prior=fb.BDe(prior_network, 10))
    assert_allclose(network["a"].posterior.alpha, [4, 10])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tied": ["x", "y"]}, "list of groups"),
        ({"tied": [["x", "z"]]}, "not a node"),
        ({"tied": [["x", "a"]]}, "1 and 0 parents"),
        ({"tied": [["x", "y"], ["y", "x"]]}, "repeated"),
        ({"tied": [["x", "y"]], "continuous": ["x"]}, "only one of them is continuous"),
        ({"tied": [["x", "y"]], "continuous": [*"xya"]}, "paired in order"),
        ({"tied": [["x", "y"]], "states": {"a": 2, "b": 3}}, "same states"),
        ({"tied": [["x", "y"]], "nodes": {"x": fb.Logistic()}}, "Tie only table"),
    ],
)
def test_nodes_that_cannot_be_tied(options, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.Structure(PAIRS, **options)


def test_unrelated_columns_and_differing_priors_are_rejected():
    with pytest.raises(fb.DataError, match="no state in common"):
        fb.fit(TIED, ROWS | {"y": [*"ppqq"]})
    with pytest.raises(fb.PriorError, match="different priors"):
        fb.fit(TIED, ROWS, prior=fb.Dirichlet({"x": 1, "y": 2}))
