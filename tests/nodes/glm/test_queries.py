"""Scoring, prediction and sampling with GLM nodes, against sums over every completion."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

import fastbn as fb

STRUCTURE = fb.Structure(
    "[a][x|a][t|a][y|x:a][c|y][k|y:t][g|k:c][b|x:t]",
    states={"a": 2, "t": 2, "y": 3, "c": 2},
    continuous=["x", "g"],
    nodes={"t": fb.Logistic(), "y": fb.Logistic(), "k": fb.Poisson(), "b": fb.Binomial(5)},
)
C_TABLE = np.array([[0.9, 0.1], [0.5, 0.5], [0, 1]])
NETWORK = fb.Network.from_tables(
    STRUCTURE,
    {
        "a": [0.3, 0.7],
        "x": ([0, 1], [], [1, 4]),
        "t": (-0.5, [1.5]),
        "y": ([0.2, -0.4], [[1, -1], [-0.5, 0.7]]),
        "c": C_TABLE,
        "k": {"intercept": 0.5, "coefficients": [0.4, 1, -0.3]},
        "g": ([0, 2], [[1], [0.5]], [1, 1]),
        "b": (-1, [0.5, 1]),
    },
)
DISCRETE = {"a": 2, "t": 2, "y": 3, "c": 2}


def compute_density(row):
    """Return the density of the observed values. Only discrete or barren nodes may be missing."""
    total = 0
    observed = {node: value for node, value in row.items() if not np.isnan(value)}
    choices = [[int(observed[x])] if x in observed else range(size) for x, size in DISCRETE.items()]
    for a, t, y, c in product(*choices):
        x, k, g, b = (row[name] for name in "xkgb")
        terms = [
            [0.3, 0.7][a] * expit((2 * t - 1) * (1.5 * a - 0.5)) * C_TABLE[y, c],
            softmax([0, 0.2 + x - a, -0.4 - 0.5 * x + 0.7 * a])[y] if "x" in observed else 1 / 3,
            stats.norm.pdf(x, a, 1 + a),
            stats.poisson.pmf(k, np.exp(0.5 + [0, 0.4, 1][y] - 0.3 * t)),
            stats.norm.pdf(g, 2 * c + [1, 0.5][c] * k),
            stats.binom.pmf(b, 5, expit(0.5 * x + t - 1)),
        ]
        total += np.nanprod(terms)
    return total


@pytest.fixture(scope="module")
def rows():
    frame = NETWORK.sample(40, seed=0).to_pandas().astype(float)
    masked = pd.DataFrame(
        np.random.default_rng(0).random(frame.shape) < 0.35, columns=frame.columns
    )
    masked["x"], masked["k"] = False, masked.k & masked.g
    return frame.mask(masked)


def test_scores_and_their_terms(rows):
    records = rows.to_dict("records")
    np.testing.assert_allclose(
        NETWORK.log_likelihood(rows), np.log([*map(compute_density, records)])
    )
    terms = NETWORK.log_likelihood(rows, by_node=True)
    cumulative = np.cumsum([terms[node] for node in STRUCTURE.order], axis=0)
    for index in range(1, len(STRUCTURE.order)):
        later = dict.fromkeys(STRUCTURE.order[index + 1 :], np.nan)
        expected = [compute_density(row | later) for row in records[:8]]
        np.testing.assert_allclose(cumulative[index, :8], np.log(expected), atol=1e-12)


@pytest.mark.parametrize("node", DISCRETE)
def test_discrete_predictions_use_children_too(rows, node):
    states = range(DISCRETE[node])
    joint = np.array(
        [[compute_density(x | {node: s}) for s in states] for x in rows.to_dict("records")]
    )
    actual = NETWORK.predict_proba(rows, node)
    np.testing.assert_allclose(actual, joint / joint.sum(axis=1, keepdims=True), atol=1e-12)
    assert np.array_equal(NETWORK.predict(rows, node), joint.argmax(axis=1))
    exact = rows[rows.k.notna()]
    imputed = NETWORK.impute(exact)[node].to_pylist()
    assert imputed == exact[node].fillna(pd.Series(joint.argmax(axis=1))).tolist()


def test_a_count_has_the_mean_and_variance_of_its_mixture(rows):
    actual, counts = NETWORK.predict_proba(rows[:8], "b"), np.arange(6)
    for row, mean, variance in zip(rows.to_dict("records"), *actual, strict=False):
        joint = np.array([compute_density(row | {"b": count}) for count in counts])
        assert mean == pytest.approx(np.average(counts, weights=joint))
        assert variance == pytest.approx(np.average((counts - mean) ** 2, weights=joint))
    assert NETWORK.query("k", {"y": 2, "t": 0, "x": 0}) == pytest.approx([np.exp(1.5)] * 2)
    assert NETWORK["k"].probability(3, {"y": 2, "t": 0}) == pytest.approx(
        stats.poisson.pmf(3, np.exp(1.5))
    )


def test_probability_accepts_a_series_and_rejects_a_list():
    actual = NETWORK["k"].probability(3, pd.Series({"y": 2, "t": 0}))
    assert actual == pytest.approx(stats.poisson.pmf(3, np.exp(1.5)))
    with pytest.raises(fb.DataError, match="given must be a mapping"):
        NETWORK["k"].probability(3, [2, 0])


def test_dir_lists_states_only_for_discrete_nodes():
    discrete_nodes = {node for node in STRUCTURE.nodes if "states" in dir(NETWORK[node])}
    assert discrete_nodes == DISCRETE.keys()
    assert "continuous_parents" in dir(NETWORK["g"])


def test_barren_nodes_are_summed_out():
    np.testing.assert_allclose(NETWORK.query("a"), [0.3, 0.7])
    assert NETWORK.query("x", {"a": 1}) == pytest.approx((1, 4))
    empty = dict.fromkeys(STRUCTURE.nodes, np.full(1, np.nan))
    assert NETWORK.log_likelihood(empty) == pytest.approx([0], abs=1e-15)
    assert NETWORK.log_likelihood(dict.fromkeys(STRUCTURE.nodes, np.empty(0))).shape == (0,)


def test_an_impossible_row_has_a_nan_posterior():
    given = {"x": 0, "y": 2, "c": 0}
    assert np.isnan([*NETWORK.query("a", given), *NETWORK.query("b", given)]).all()


def test_an_intractable_query_names_its_cause(rows):
    with pytest.raises(fb.DataError, match=r"'x' is unknown, but the Logistic node 'y'"):
        NETWORK.query("y")
    with pytest.raises(fb.DataError, match=r"'x' is unknown.*closed form"):
        NETWORK.predict(rows, "x")
    with pytest.raises(fb.DataError, match=r"'k' is unknown.*not summed out"):
        NETWORK.query("c", {"x": 0, "g": 1})
    with pytest.raises(fb.DataError, match=r"'b' has 6 in row 0.*from 0 to 5"):
        NETWORK.log_likelihood(rows.assign(b=6))
    with pytest.raises(fb.DataError, match="has inf in row 0"):
        NETWORK.predict(rows.assign(x=np.inf), "y")


def test_samples_recover_the_network_for_any_batch_size():
    table = NETWORK.sample(60_000, seed=1)
    assert str(table["k"].type) == "int64"
    batches = NETWORK.sample_batches(2000, seed=1, batch_rows=333, threads=2)
    assert [x for batch in batches for x in batch.to_pylist()] == table[:2000].to_pylist()
    fitted = fb.fit(STRUCTURE, table)
    for node in "tykbg":
        errors = fitted[node].standard_errors.reshape(NETWORK[node].term_values.shape)
        assert (np.abs(fitted[node].term_values - NETWORK[node].term_values) < 4 * errors).all()
    total = fitted.log_likelihood(table).sum()
    assert total == pytest.approx(fb.score(fitted.statistics, "loglik"), rel=1e-11)


def test_trials_from_a_column_or_from_another_count():
    node_types, tables = {"b": fb.Binomial("n")}, {"b": (0, [])}
    network = fb.Network.from_tables(fb.Structure("[b]", nodes=node_types), tables)
    scores = network.log_likelihood({"b": [1, 0, None], "n": [2, 3, 4]})
    np.testing.assert_allclose(scores, np.log([1 / 2, 1 / 8, 1]))
    assert network.predict({"n": [2, 5]}, "b").tolist() == [1, 2.5]
    with pytest.raises(fb.StructureError, match="not a node"):
        network.sample(1)
    structure = fb.Structure("[b][n]", nodes=node_types | {"n": fb.Poisson()})
    sampled = fb.Network.from_tables(structure, tables | {"n": (2, [])}).sample(5000, seed=0)
    assert sampled["b"].to_numpy().mean() == pytest.approx(np.exp(2) / 2, rel=0.03)
    assert (sampled["b"].to_numpy() <= sampled["n"].to_numpy()).all()


@pytest.mark.parametrize("node", DISCRETE)
@pytest.mark.parametrize("code", [-2, -99, 3])
def test_an_out_of_range_code_is_not_read_as_missing(node, code):
    columns = {name: np.zeros(3, np.int8) for name in STRUCTURE.nodes}
    columns[node][1:] = -1, code
    for query in (NETWORK.log_likelihood, NETWORK.impute, lambda data: NETWORK.predict(data, "b")):
        with pytest.raises(fb.DataError, match=f"'{node}' has {code} in row 2"):
            query(fb.Coded(columns))
