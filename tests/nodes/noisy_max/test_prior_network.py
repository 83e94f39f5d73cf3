"""A BDe prior on noisy-MAX nodes, and with a size for each configuration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from fastbn.cli import main

STATES = {"a": ["no", "yes"], "b": ["no", "some", "much"], "y": ["none", "mild", "high"]}
STRUCTURE = fb.Structure("[a][b][y|a:b]", states=STATES, nodes={"y": fb.NoisyMax()})
TABLES = fb.Structure(STRUCTURE, nodes={})
NO_ROWS = {name: [] for name in STATES}


def build_expert(seed, zero_fraction=0.0):
    generator = np.random.default_rng(seed)
    rows = generator.random((4, 3)) * (generator.random((4, 3)) >= zero_fraction)
    rows[rows.sum(axis=1) == 0, 1] = 1
    rows /= rows.sum(axis=1, keepdims=True)
    links = {"a": [[1, 0, 0], rows[1]], "b": [[1, 0, 0], *rows[2:]]}
    tables = {"a": [0.99, 0.01], "b": [0.5, 0.3, 0.2], "y": (links, rows[0])}
    return fb.Network.from_tables(STRUCTURE, tables)


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize("per_configuration", [False, True])
def test_without_rows_the_fit_is_the_prior_network(per_configuration):
    for seed in range(20):
        expert = build_expert(seed, zero_fraction=0.4)
        network = fb.fit(STRUCTURE, NO_ROWS, prior=fb.BDe(expert, 5, per_configuration))
        assert_allclose(network["y"].table, expert["y"].table, atol=1e-6)


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
def test_a_prior_network_of_tables_in_another_state_order_gives_its_links():
    expert = build_expert(0)
    reversed_states = {node: states[::-1] for node, states in STATES.items()}
    tables = {node: np.flip(expert[node].table) for node in expert}
    prior_network = fb.Network.from_tables(fb.Structure(TABLES, states=reversed_states), tables)
    network = fb.fit(STRUCTURE, NO_ROWS, prior=fb.BDe(prior_network, 5))
    assert_allclose(network["y"].table, expert["y"].table, atol=1e-6)


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize(("per_configuration", "weight"), [(False, 0.1), (True, 10)])
def test_a_link_is_the_weighted_mean_of_its_rows_and_its_prior(per_configuration, weight):
    links = {"a": [[1, 0, 0], [0.2, 0.3, 0.5]], "b": np.eye(3)}
    tables = {"a": [0.99, 0.01], "b": [0.5, 0.3, 0.2], "y": (links, [1, 0, 0])}
    prior = fb.BDe(fb.Network.from_tables(STRUCTURE, tables), 10, per_configuration)
    rows = {"a": ["yes"] * 2, "b": ["no"] * 2, "y": ["none"] * 2}
    link = fb.fit(STRUCTURE, rows, prior=prior)["y"].link_probabilities["a"][1]
    assert_allclose(link, (weight * np.array([0.2, 0.3, 0.5]) + [2, 0, 0]) / (weight + 2))


@pytest.mark.parametrize("prior", ["bde:a,b.bif,9,per_configuration=True", "bde:a,b.bif,9,True"])
def test_a_size_per_configuration_weighs_each_row_of_a_table(tmp_path, monkeypatch, prior):
    monkeypatch.chdir(tmp_path)
    expert = build_expert(0)
    fb.save(expert, "a,b.bif")
    (tmp_path / "rows.csv").write_text("a,b,y\nyes,much,none\n")
    assert main(["fit", "a,b.bif", "rows.csv", "--prior", prior, "-q", "-o", "model.fbn"]) == 0
    network = fb.load("model.fbn").update(NO_ROWS)
    expected = expert["y"].table.copy()
    expected[1, 2] = (9 * expected[1, 2] + [1, 0, 0]) / 10
    assert_allclose(network["y"].table, expected)

    marginal = fb.fit(
        fb.Structure("[b][y|b]", states={x: STATES[x] for x in "by"}), NO_ROWS, prior=network.prior
    )
    assert_allclose(marginal["y"].table[2], expert.query("y", {"b": "much"}))


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize("per_configuration", [False, True])
def test_the_prior_network_may_have_fixed_nodes(per_configuration):
    expert = build_expert(0)
    prior_network = fb.fit(STRUCTURE, NO_ROWS, fixed={node: expert[node] for node in expert})
    network = fb.fit(STRUCTURE, NO_ROWS, prior=fb.BDe(prior_network, 5, per_configuration))
    for node in expert:
        assert_allclose(network[node].table, expert[node].table, atol=1e-6)
