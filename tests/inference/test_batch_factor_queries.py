"""Queries on networks with GLM nodes, and with noisy-MAX nodes that have no table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fastbn as fb

STRUCTURE = fb.Structure(
    {"a": [], "x": ["a"], "y": ["a", "x"], "z": ["y"], "count": ["y"]},
    continuous=["x"],
    states={"a": 2, "y": 2, "z": 2},
    nodes={"y": fb.Logistic(), "count": fb.Poisson()},
)
GLM = fb.fit(
    STRUCTURE,
    {x: np.random.default_rng(seed).integers(2, size=30) for seed, x in enumerate(STRUCTURE.nodes)},
)


def compute_glm_joint(x, count=None):
    """Return the probability, or density, of (a, y, z) with the evidence, from complete rows."""
    a, y, z, counts = np.indices((2, 2, 2, 30)).reshape(4, -1)
    rows = {"a": a, "y": y, "z": z, "count": counts, "x": np.full(len(a), x)}
    joint = np.exp(GLM.log_likelihood(rows)).reshape(2, 2, 2, 30)
    return joint if count is None else joint[..., count]


def test_queries_with_glm_nodes_equal_enumeration():
    joint = compute_glm_joint(0.3, 2)
    joint /= joint.sum()
    given = {"x": 0.3, "count": 2}
    assert_allclose(GLM.query(["a", "y", "z"], given), joint)
    assert (*GLM.query_map(given=given).values(),) == np.unravel_index(joint.argmax(), joint.shape)
    sample = GLM.sample(20_000, given=given, seed=0)
    assert np.mean(sample["a"]) == pytest.approx(joint[1].sum(), abs=0.015)
    assert np.mean(sample["z"]) == pytest.approx(joint[..., 1].sum(), abs=0.015)
    counts = compute_glm_joint(0.3)[:, :, 1].sum(axis=(0, 1))
    expected = stats.rv_discrete(values=(range(30), counts / counts.sum())).stats()
    assert_allclose(GLM.query_marginals({"x": 0.3, "z": 1})["count"], expected)


def test_extreme_counts_that_conflict_do_not_underflow():
    """Each count alone excludes one state of their parent, by more than 1,000 nats."""
    nodes = {"u": fb.Poisson(), "v": fb.Poisson()}
    structure = fb.Structure("[a][u|a][v|a]", states={"a": 2}, nodes=nodes)
    network = fb.Network.from_tables(structure, {"a": [0.3, 0.7], "u": (0, [7]), "v": (7, [-7])})
    assert_allclose(network.query("a", {"u": 1000, "v": 1000}), [0.3, 0.7])


def test_an_intervened_number_is_a_known_input():
    intervened = GLM.apply_intervention({"x": 0.3})
    by_state = [GLM.query("y", {"a": a, "x": 0.3}) for a in (0, 1)]
    assert_allclose(intervened.query("y"), GLM["a"].table @ by_state)


def test_only_rows_without_an_exact_result_are_approximated():
    structure = fb.Structure(
        "[x][y|x]", continuous=["x"], states={"y": 2}, nodes={"y": fb.Logistic()}
    )
    network = fb.Network.from_tables(structure, {"x": (1, [], 4), "y": (0.5, [1.5])})
    rows, method = {"x": [0.0, None, 2.0], "y": [1, None, None]}, fb.LikelihoodWeighting(50_000)
    with pytest.raises(fb.DataError, match=r"row 1.*method=LikelihoodWeighting\(\)"):
        network.predict_proba(rows, "y")
    actual = network.predict_proba(rows, "y", method=method)[:, 1]
    assert_allclose(actual[[0, 2]], special.expit([0.5, 3.5]))
    expected = stats.norm(1, 2).expect(lambda x: special.expit(0.5 + 1.5 * x))
    assert actual[1] == pytest.approx(expected, abs=0.01)
    assert network.predict(rows, "y", method=method).tolist() == [1, 1, 1]
    imputed = network.impute(rows, method=method).to_pylist()[1]
    assert imputed == {"x": pytest.approx(1, abs=0.05), "y": 1}


def test_joint_imputation_with_glm_nodes():
    imputed = GLM.impute({"x": [0.3], "count": [2]}, unobserved=[*"ayz"], joint=True)
    expected = {"x": 0.3, "count": 2}
    assert imputed.to_pylist() == [expected | GLM.query_map(given=expected)]


def build_noisy_network(parent_count, state_count, leak=True):
    generator, parents = np.random.default_rng(0), [f"p{x}" for x in range(parent_count)]
    structure = fb.Structure(
        {"y": parents, "z": ["y"]},
        states={**dict.fromkeys(parents, 2), "y": state_count},
        nodes={"y": fb.NoisyMax()},
    )
    absent = np.eye(state_count)[0]
    links = {x: [absent, generator.dirichlet(np.ones(state_count))] for x in parents}
    tables = {x: generator.dirichlet([40, 1]) for x in parents}
    tables["y"] = {
        "link_probabilities": links,
        "leak": generator.dirichlet(1 + 20 * absent) if leak else absent,
    }
    return fb.Network.from_tables(
        structure, tables | {"z": generator.dirichlet([1, 1], state_count)}
    )


@pytest.mark.parametrize("given", [{}, {"y": 0}, {"y": 2, "p1": 1}, {"z": 1}, {"y": {1, 2}}])
def test_a_chain_equals_the_dense_table(given, monkeypatch):
    dense = build_noisy_network(8, 3)
    expected = dense.query_marginals(given)
    monkeypatch.setattr("fastbn.nodes.noisy_max.distribution.MAX_TABLE_CELLS", 2)
    network = build_noisy_network(8, 3)
    for node, marginal in network.query_marginals(given).items():
        assert_allclose(marginal, expected[node], atol=1e-12)
    assert_allclose(network.query(["p3", "y"], given), dense.query(["p3", "y"], given))
    assert network.query_map(given=given) == dense.query_map(given=given)
    sample = network.sample(20_000, given=given, seed=0)
    assert np.mean(sample["p0"]) == pytest.approx(expected["p0"][1], abs=0.01)
    rows = {x: [None, 1 if x < "p5" else None, 0] for x in dense} | {"y": [2, None, None]}
    for call in (
        lambda x: x.predict_proba(rows, "p7"),
        lambda x: [*x.log_likelihood(rows, by_node=True).values()],
        lambda x: [[*row.values()] for row in x.impute(rows, joint=True).to_pylist()],
    ):
        assert_allclose(call(network), call(dense), atol=1e-12)


def test_a_hundred_unobserved_parents():
    network = build_noisy_network(100, 2, leak=False)
    parents = network["y"].parents
    priors = np.array([network[x].table[1] for x in parents])
    links = np.array([network["y"].link_probabilities[x][1, 1] for x in parents])
    absent = np.prod(1 - priors * links)
    expected = priors * (1 - absent * (1 - links) / (1 - priors * links)) / (1 - absent)
    marginals = network.query_marginals({"y": 1})
    assert_allclose([marginals[x][1] for x in parents], expected)
    assert network.query_map(parents, {"y": 0}) == dict.fromkeys(parents, 0)
    best = (priors / (1 - priors) * links).argmax()
    assert network.query_map(parents, {"y": 1}) == dict.fromkeys(parents, 0) | {parents[best]: 1}
    rows, unobserved = {"y": [1]}, [*parents, "z"]
    assert_allclose(network.predict_proba(rows, "p7", unobserved=unobserved)[0, 1], expected[7])
    (joint,) = network.impute(rows, unobserved=unobserved, joint=True).to_pylist()
    assert [x for x in parents if joint[x]] == [parents[best]]
    assert network.log_likelihood(network.impute(rows, unobserved=unobserved))[0] > -np.inf


def test_evidence_may_not_contradict_an_intervened_number():
    intervened = GLM.apply_intervention({"x": 0.3})
    assert_allclose(intervened.query("y", {"x": 0.3}), intervened.query("y"))
    with pytest.raises(fb.DataError, match=r"constant 0\.3.*evidence 5\.0 has probability zero"):
        intervened.query("y", {"x": 5})


@pytest.mark.parametrize("parents", [["x"], ["x", fb.Lag("y")]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_may_not_contradict_an_intervened_number(parents, dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 30)).astype(dtype)
    sequences = {"sequence": np.arange(30) // 5} if parents[1:] else {}
    network = fb.fit(fb.Structure({"y": parents}, continuous=True), {"x": x, "y": y}, **sequences)
    intervened = network.apply_intervention({"x": 0.3})
    y[3] = np.nan
    for method, nodes in {"predict": ["y"], "predict_proba": ["y"], "impute": []}.items():
        with pytest.raises(fb.DataError, match=r"constant 0\.3.*unobserved=\['x'\]"):
            getattr(intervened, method)({"x": x, "y": y}, *nodes)
    constants = np.where(x > 1, np.nan, 0.3).astype(dtype)
    assert_allclose(
        intervened.predict({"x": constants, "y": y}, "y"),
        intervened.predict({"x": x, "y": y}, "y", unobserved=["x"]),
        atol=1e-6,
    )
