"""Joint, marginal and MAP queries, conditional samples and imputation, against brute force."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.inference import brute_force
from tests.inference.brute_force import generate_network, generate_rows, iter_rows

NODE_COUNTS = [(6, 0), (0, 5), (4, 3)]
GATE = fb.Network.from_tables(
    "[a][b][c|a:b]",
    {"a": [0.6, 0.4], "b": [0.7, 0.3], "c": [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]},
)


def generate_case(seed, node_counts):
    """Return a network, evidence of every type, and the brute-force posterior."""
    network = generate_network(seed, *node_counts, zeros=0.2 * (seed % 2), max_states=3)
    generator, states = np.random.default_rng(seed), network.parameters.states
    row = network.sample(1, seed=seed).to_pylist()[0]
    observed = {node: x for node, x in row.items() if generator.random() < 0.3}
    expected, given = brute_force.Posterior(network, observed), dict(observed)
    for node in [x for x in states if x not in observed and generator.random() < 0.4]:
        weights = generator.random(len(states[node]))
        weights[row[node]] += 0.5
        given[node] = fb.Likelihood(dict(enumerate(weights)))
        if generator.random() < 0.5:
            weights = weights > 0.5
            given[node] = set(np.flatnonzero(weights).tolist())
        expected.weights *= [weights[codes[node]] for codes in expected.codes]
    expected.weights /= expected.weights.sum()
    return network, given, expected


def compute_joint(expected, nodes):
    table = np.zeros([len(expected.states[node]) for node in nodes])
    for codes, weight in zip(expected.codes, expected.weights, strict=True):
        table[*map(codes.get, nodes)] += weight
    return table


def compute_moments(expected):
    mean = expected.weights @ expected.means
    residuals = expected.means - mean
    scatter = expected.covariances + residuals[:, :, None] * residuals[:, None]
    return mean, np.tensordot(expected.weights, scatter, 1)


def build_grid(size):
    graph = {x: [x - size] * (x >= size) + [x - 1] * (x % size > 0) for x in range(size * size)}
    generator = np.random.default_rng(0)
    tables = {x: generator.dirichlet([1, 1], [2] * len(graph[x])) for x in graph}
    return fb.Network.from_tables(graph, tables)


@pytest.mark.parametrize("node_counts", NODE_COUNTS)
@pytest.mark.parametrize("seed", range(12))
def test_queries_equal_brute_force(seed, node_counts):
    network, given, expected = generate_case(seed, node_counts)
    marginals = network.query_marginals(given)
    assert [*marginals] == [*network]
    for node in network:
        assert_allclose(marginals[node], expected.get_marginal(node), atol=1e-9)
        assert_allclose(network.query(node, given), marginals[node], atol=1e-9)
    if nodes := expected.continuous[::-1]:
        mean, covariance = compute_moments(expected)
        assert_allclose(network.query(nodes, given).mean, mean[::-1], atol=1e-9)
        assert_allclose(network.query(nodes, given).covariance, covariance[::-1, ::-1], atol=1e-9)
    for size in range(1, len(expected.states) + 1):
        nodes = np.random.default_rng(size).permutation([*expected.states])[:size].tolist()
        joint = compute_joint(expected, nodes)
        assert_allclose(network.query(nodes, given), joint, atol=1e-12)
        mode = network.query_map(nodes, given)
        assert joint[*map(mode.get, nodes)] == pytest.approx(joint.max())


@pytest.mark.parametrize("seed", range(6))
def test_marginals_of_barren_nodes_may_take_several_propagations(seed, monkeypatch):
    monkeypatch.setattr("fastbn.inference.propagation.MIN_SPLIT_CELLS", 4)
    network, given, expected = generate_case(seed, (5, 2))
    for node, marginal in network.query_marginals(given).items():
        assert_allclose(marginal, expected.get_marginal(node), atol=1e-9)


@pytest.mark.parametrize("node_counts", NODE_COUNTS)
@pytest.mark.parametrize("seed", range(4))
def test_conditional_samples_follow_the_posterior(seed, node_counts):
    network, given, expected = generate_case(seed, node_counts)
    sample = network.sample(40_000, given=given, seed=0)
    columns = {node: np.array(sample[node]) for node in network}
    if nodes := [*expected.states]:
        joint = compute_joint(expected, nodes)
        counts = np.zeros(joint.shape)
        np.add.at(counts, tuple(map(columns.get, nodes)), 1)
        assert not counts[joint == 0].any()
        assert_allclose(counts / len(sample), joint, atol=0.012)
    if expected.continuous:
        mean, covariance = compute_moments(expected)
        values, scale = np.array([*map(columns.get, expected.continuous)]), covariance.max() + 1e-9
        assert_allclose(values.mean(axis=1), mean, atol=0.03 * scale**0.5)
        assert_allclose(np.cov(values), covariance, atol=0.06 * scale)
    batches = network.sample_batches(700, given=given, seed=0, batch_rows=300)
    assert [row for batch in batches for row in batch.to_pylist()] == sample[:700].to_pylist()


@pytest.mark.parametrize("node_counts", NODE_COUNTS)
@pytest.mark.parametrize("seed", range(3))
def test_likelihood_weighting_approximates_the_posterior(seed, node_counts):
    network, given, expected = generate_case(seed, node_counts)
    marginals = network.query_marginals(given, method=fb.LikelihoodWeighting(100_000, seed=1))
    for node in network:
        assert_allclose(marginals[node], expected.get_marginal(node), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("node_counts", [(6, 0), (4, 3)])
@pytest.mark.parametrize("seed", range(6))
def test_imputed_rows_are_possible_and_joint_ones_most_probable(seed, node_counts):
    network = generate_network(seed, *node_counts, zeros=0.5, max_states=3)
    columns = generate_rows(network, 8, 0.7, seed)
    default, joint = (network.impute(columns, joint=x).to_pylist() for x in (False, True))
    for observed, default_row, joint_row in zip(iter_rows(columns), default, joint, strict=True):
        expected = brute_force.Posterior(network, observed)
        if expected.log_likelihood == -np.inf:
            continue
        default_index, index = (
            expected.codes.index({node: row[node] for node in expected.states})
            for row in (default_row, joint_row)
        )
        assert expected.weights[default_index] > 0
        assert expected.weights[index] == pytest.approx(expected.weights.max())
        assert_allclose([joint_row[x] for x in expected.continuous], expected.means[index])


def test_impossible_modes_are_replaced_by_the_joint_mode():
    """Exactly one of three causes is present, and each is more probably absent."""
    exactly_one = np.eye(2)[(np.indices((2, 2, 2)).sum(axis=0) == 1).astype(int)]
    tables = {"a": [0.5, 0.5], "b": [0.45, 0.55], "c": [0.5, 0.5], "d": exactly_one}
    network = fb.Network.from_tables("[a][b][c][d|a:b:c]", tables)
    imputed = network.impute({"d": [1]}, unobserved=[*"abc"])
    assert imputed.to_pylist() == [{"a": 0, "b": 1, "c": 0, "d": 1}]


def test_thousands_of_observations_do_not_underflow():
    children = {index: ["class"] for index in range(3001)}
    tables = dict.fromkeys(children, ((0.99, 0.01), (0.01, 0.99)))
    network = fb.Network.from_tables(children, {"class": [0.5, 0.5], **tables})
    given = {index: int(index >= 1500) for index in children}
    assert_allclose(network.query_marginals(given)["class"], [0.01, 0.99])
    assert_allclose(network.query(["class"], given), [0.01, 0.99])
    assert network.query_map(given=given) == {"class": 1}
    assert np.mean(network.sample(2000, given=given, seed=0)["class"]) == pytest.approx(0.99, 0.02)


@pytest.mark.parametrize("given", [{"a": 1, "c": 0}, {"a": 1, "b": 0, "c": {0}}])
def test_evidence_of_probability_zero(given):
    assert np.isnan([*GATE.query_marginals(given).values()]).all()
    assert np.isnan(GATE.query(["a", "b"], given)).all()
    for call in (lambda: GATE.query_map(given=given), lambda: GATE.sample(1, given=given)):
        with pytest.raises(fb.DataError, match="probability zero"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GATE.query("a", {"c": {0, 2}}), "2 is not a state of 'c'"),
        (lambda: GATE.query("a", {"c": fb.Likelihood({"x": 1})}), "'x' is not a state of 'c'"),
        (lambda: GATE.query("a", {"c": set()}), "is empty"),
        (lambda: fb.Likelihood({0: -1, 1: 1}), "at least 0"),
        (lambda: fb.Likelihood({0: 0}), "positive weight"),
        (lambda: GATE.query(["a", "a"]), "'a'"),
        (lambda: GATE.query("a", memory=0), "memory must be"),
        (lambda: GATE.query(["a", "b"], memory=32), "too large: it has 2 axes and 4 cells"),
        (lambda: GATE.query("c", memory=32), "increase memory=, or pass method=Likeli"),
        (lambda: GATE.predict({"c": [1]}, "a", unobserved="b", memory=32), "increase memory="),
        (lambda: GATE.apply_intervention({"a": 5}), "5 is not a state of 'a'"),
        (lambda: generate_network(0, 1, 1).query(["n0", "n1"]), "nodes in one joint query"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("query", [GATE.query, GATE.query_map])
def test_evidence_in_the_position_of_the_targets_is_rejected(query):
    with pytest.raises(TypeError, match="Pass evidence as given="):
        query({"a": 1})


def test_frames_are_labelled():
    assert GATE.query(["b", "a"], as_frame=True).loc[(1, 0), "probability"] == pytest.approx(0.18)
    assert GATE.query("a", as_frame=True)["probability"].to_dict() == {0: 0.6, 1: 0.4}
    assert GATE.query_map(as_frame=True).to_dict("records") == [{"a": 0, "b": 0, "c": 0}]
    network = generate_network(0, 1, 2)
    frame = network.query_marginals(as_frame=True).set_index("node")
    first, second = nodes = [*network.structure.continuous]
    assert frame.loc[first, "variance"] == network.query(first).variance
    assert network.query(nodes, as_frame=True).loc[first, second] == network.query(nodes)[1][0, 1]


@pytest.mark.parametrize("node_counts", NODE_COUNTS)
def test_an_intervention_changes_only_descendants(node_counts):
    network = generate_network(3, *node_counts)
    structure = network.structure
    node = next(x for x in structure.order if structure.parents[x] and structure.children[x])
    intervened = network.apply_intervention({node: 0})
    assert intervened.structure.parents == {**structure.parents, node: ()}
    assert intervened.parameters.states == network.parameters.states
    expected = brute_force.Posterior(intervened, {})
    for other, marginal in intervened.query_marginals().items():
        assert_allclose(marginal, expected.get_marginal(other), atol=1e-9)
    for parent in structure.parents[node]:
        assert_allclose(intervened.query(parent), network.query(parent))
    assert intervened.sample(5, seed=0)[node].to_pylist() == [0] * 5


def test_queries_with_lags_describe_one_step():
    structure = fb.Structure({"s": [fb.Lag("s")], "y": ["s"]})
    table = np.array([[0.9, 0.1], [0.3, 0.7]])
    network, given = fb.Network.from_tables(structure, {"s": table, "y": table}), {fb.Lag("s"): 1}
    assert_allclose(network.query(["s", "y"], given), table[1][:, None] * table)
    assert network.query_map(given=given) == {"s": 1, "y": 1}
    assert_allclose(network.apply_intervention({"s": 0}).query("y"), table[0])
    with pytest.raises(fb.DataError, match="must be given them all"):
        network.query_marginals()
    with pytest.raises(fb.StructureError, match="sample with given"):
        network.sample(3, given=given)


def test_a_network_beyond_the_limit_is_approximated():
    network, given = build_grid(8), {63: 1}
    with pytest.raises(fb.DataError, match="treewidth"):
        network.query(62, given, memory=2**12)
    method, expected = fb.LikelihoodWeighting(20_000), network.query(62, given)
    options = {"unobserved": range(62), "memory": 2**12, "method": method}
    assert_allclose(network.predict_proba({63: [1]}, 62, **options)[0], expected, atol=0.02)
    assert network.query_map(62, given, method=method) == {62: expected.argmax()}
    sample = network.sample(20_000, given=given, method=method, seed=0)
    assert np.mean(sample["62"]) == pytest.approx(expected[1], abs=0.03)
    with pytest.warns(fb.FitWarning, match="effective sample size"):
        network.query(0, dict.fromkeys(range(8, 64), 1), method=fb.LikelihoodWeighting(150))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_signal_interrupts_a_long_propagation():
    def raise_interrupt(number, frame):
        raise KeyboardInterrupt

    from fastbn._native.inference import Propagation
    from fastbn.inference.compiled import compile_network

    engine = compile_network(build_grid(14).parameters).engine
    propagation = Propagation(engine.model, np.full(196, np.nan), {}, range(196), False, 2**27)
    out = np.full(392, np.nan)
    previous = signal.signal(signal.SIGVTALRM, raise_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            propagation.write_marginals(out)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert np.isnan(out).any()
