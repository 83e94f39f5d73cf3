from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import fastbn as fb
from tests.nodes.noisy_max.networks import create_network, enumerate_table

NOISY_OR = fb.Structure({"y": ["a", "b"]}, nodes={"y": fb.NoisyOr()})


def maximize_with_bfgs(counts):
    *parent_sizes, state_count = counts.shape

    def compute_loss(logits):
        cumulative = special.softmax(logits.reshape(-1, state_count), axis=1).cumsum(axis=1)
        leak, *blocks = np.split(cumulative, np.cumsum([1, *np.subtract(parent_sizes, 1)])[:-1])
        links = [np.vstack([np.ones(state_count), block]) for block in blocks]
        product = reduce(lambda total, link: total[..., None, :] * link, links, leak[0])
        return -special.xlogy(counts, np.diff(product, prepend=0)).sum()

    start = np.zeros((1 + sum(parent_sizes) - len(parent_sizes)) * state_count)
    return -optimize.minimize(compute_loss, start, method="L-BFGS-B", tol=1e-13).fun


@pytest.mark.parametrize("seed", range(8))
def test_the_fit_reaches_a_general_optimizers_maximum(seed):
    generator = np.random.default_rng(seed)
    source = create_network(generator, generator.integers(2, 4, 2), 2 + seed % 2)
    rows = source.sample([30, 2000][seed // 4], seed=seed).to_pydict()
    if seed % 4 > 1:  # The node is independent of its parents, so links are at their bounds.
        generator.shuffle(rows["y"])
    node = fb.fit(source.structure, rows)["y"]
    actual = special.xlogy(node.counts, node.table).sum()
    assert -1e-7 < actual - maximize_with_bfgs(node.counts) < 1e-3
    assert_allclose(node.table, enumerate_table([*node.link_probabilities.values()], node.leak))


@pytest.mark.parametrize(("parent_count", "state_count"), [(60, 3), (100, 2)])
def test_many_parents_are_recovered_without_a_table(parent_count, state_count, tmp_path):
    generator = np.random.default_rng(parent_count)
    source = create_network(generator, [2] * parent_count, state_count, activity=0.02)
    rows = source.sample(60_000, seed=0)
    network = fb.fit(source.structure, rows[:20_000]).update(rows[20_000:])
    for parent, expected in source["y"].link_probabilities.items():
        assert_allclose(network["y"].link_probabilities[parent], expected, atol=0.1)
    assert_allclose(network["y"].leak, source["y"].leak, atol=0.02)
    assert network["y"].free_parameters == (parent_count + 1) * (state_count - 1)
    assert "x1='s1'" in repr(network["y"])
    with pytest.raises(fb.DataError, match="The table of 'y'"):
        _ = network["y"].table
    given = dict.fromkeys(network["y"].parents, "s0") | {"x3": "s1"}
    expected = enumerate_table([network["y"].link_probabilities["x3"]], network["y"].leak)[1]
    assert network["y"].probability("s1", given) == pytest.approx(expected[1])
    for name in ("network.fbn", "network.xdsl"):
        fb.save(network, tmp_path / name)
        assert_allclose(fb.load(tmp_path / name).query("y", given), expected)


@pytest.mark.parametrize(
    ("rows", "first_link", "second_link", "leak"),
    [
        # "a" never fails, and there is no leak.
        (["000", "101", "111", "010", "011"], 1, 0.5, 0),
        # "a" lowers the frequency, which no link can do.
        (["001", "001", "000", "100", "011"], 0, 1, 0.5),
        (["001", "101", "011"], 0, 0, 1),
    ],
)
def test_maxima_on_the_boundary_are_exact(rows, first_link, second_link, leak):
    columns = np.array([[*map(int, row)] for row in rows]).T
    structure = fb.Structure(NOISY_OR, states=dict.fromkeys("aby", 2))
    node = fb.fit(structure, dict(zip("aby", columns, strict=True)))["y"]
    actual = [*(link[1, 1] for link in node.link_probabilities.values()), node.leak[1]]
    assert_allclose(actual, [first_link, second_link, leak], atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_equal_parents_share_their_effect_at_any_scale_of_weights(scale):
    rows = {"a": [0, 0, 1, 1], "b": [0, 0, 1, 1], "y": [0, 1, 0, 1]}
    table = fb.fit(NOISY_OR, rows, weights=scale * np.array([9, 1, 2, 8]))["y"].table
    assert_allclose([table[0, 0], table[1, 1]], [[0.9, 0.1], [0.2, 0.8]])


@pytest.mark.parametrize("prior", [fb.Dirichlet(3), fb.BDeu(7)])
@pytest.mark.parametrize("point", ["mean", "mode"])
def test_a_root_with_a_prior_equals_a_table(prior, point):
    rows = {"y": [0, 0, 1, 2, 2, 2]}
    actual = fb.fit(fb.Structure("[y]", nodes={"y": fb.NoisyMax()}), rows, prior=prior, point=point)
    assert_allclose(actual["y"].leak, fb.fit("[y]", rows, prior=prior, point=point)["y"].table)


def test_a_cause_without_rows_has_no_effect_or_the_prior():
    structure = fb.Structure(NOISY_OR, states={"b": 2})
    rows = {"a": [0, 0, 1, 1], "b": [0] * 4, "y": [0, 1, 0, 1]}
    with pytest.warns(fb.FitWarning, match="has the causes 'b=1'"):
        assert fb.fit(structure, rows)["y"].link_probabilities["b"][1].tolist() == [1, 0]
    assert_allclose(fb.fit(structure, rows, prior=fb.BDeu(1))["y"].link_probabilities["b"][1], 0.5)


def test_order_gives_the_fit_of_reordered_states():
    source = create_network(np.random.default_rng(0), [3, 2], 3)
    rows = source.sample(2000, seed=0)
    states = {"x0": ["s2", "s0", "s1"], "x1": ["s1", "s0"], "y": ["s1", "s2", "s0"]}
    node_type = fb.NoisyMax({"x0": ["s0"], "x1": ["s0"], "y": ["s0", "s1", "s2"]})
    actual = fb.fit(fb.Structure(source.structure, states=states, nodes={"y": node_type}), rows)
    expected = fb.fit(source.structure, rows)
    assert_allclose(actual.log_likelihood(rows), expected.log_likelihood(rows))
    assert_allclose(actual["y"].leak, expected["y"].leak[[1, 2, 0]])


@pytest.mark.parametrize(
    ("column", "labels"),
    [("y", ["none", "mild", "high"]), ("y", ["absent", "low", "high"]), ("a", ["none", "flu"])],
)
def test_undeclared_states_that_do_not_sort_by_severity_are_rejected(column, labels):
    rows = {"a": [0, 1] * 3, "y": [0, 1] * 3, column: (labels * 3)[:6]}
    structure = fb.Structure({"y": ["a"]}, nodes={"y": fb.NoisyMax()})
    with pytest.raises(fb.StructureError, match=f"states of '{column}' are in alphabetical order"):
        fb.fit(structure, rows)
    assert fb.fit(fb.Structure(structure, states={column: labels}), rows)[column].states[0] in (
        "none",
        "absent",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": {"y": fb.NoisyOr()}, "states": {"y": 3}}, "has 3 states"),
        ({"nodes": {"y": fb.NoisyOr({"c": [0]})}}, "names 'c'"),
        ({"nodes": {"y": fb.NoisyOr({"a": [7]})}}, "lists 7, which is not a state of 'a'"),
        ({"nodes": {"y": fb.NoisyOr()}, "states": {"a": 5000}}, "limit is 2,048"),
    ],
)
def test_an_invalid_declaration_is_rejected(options, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.fit(fb.Structure({"y": ["a"]}, **options), {"a": [0, 1], "y": [0, 1]})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (({"a": 0.5}, 0.1), "an entry for each parent"),
        (([0.5, 1.5], 0.1), "from 'b' to 'y' must have probabilities"),
        (([0.5, [[0.9, 0.1], [0.5, 0.5]]], 0.1), r"the row \[1, 0\] for the parent's absent state"),
        (([0.5, [0.5, 0.5]], 0.1), r"the shape \(2, 2\), not \(2,\)"),
        (([0.5, 0.5], np.nan), "The leak of 'y' must have probabilities"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.Network.from_tables(NOISY_OR, {"a": [0.5, 0.5], "b": [0.5, 0.5], "y": parameters})
