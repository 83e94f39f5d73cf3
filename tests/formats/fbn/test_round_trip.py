"""Every combination of method, prior, node type, tying and lags that fits also saves and loads."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fastbn as fb

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")

ROW_COUNT = 60
METHODS = {
    "complete": None,
    "em": fb.EM(max_iterations=3, tolerance=0, restarts=1),
    "mean_field": fb.MeanField(max_iterations=3, tolerance=0, restarts=1),
    "gibbs": fb.Gibbs(4, chains=2),
    "mcmc": fb.MCMC(8, seed=0, chains=2),
}
ITERATIVE_METHODS = ("em", "mean_field", "gibbs")
GLM_TYPES = {"logistic": fb.Logistic(), "binomial": fb.Binomial(5), "poisson": fb.Poisson()}
PRIORS = {
    "table": ["none", "dirichlet", "array", "labels", "bdeu", "bde"],
    "gaussian": ["none", "normal", "normal_inverse_gamma", "bge", "bge_unit", "bge_vectors"],
} | {node_type: ["none", "coefficients"] for node_type in GLM_TYPES}


def is_supported(method, node_type, prior, is_tied, has_lags):
    if node_type in GLM_TYPES:
        return method in ("complete", "em", "mcmc") and not (is_tied or has_lags)
    return method != "mcmc" and (prior != "none" or method in ("complete", "em"))


COMBINATIONS = [
    combination
    for method, node_type, is_tied, has_lags in product(METHODS, PRIORS, *[(False, True)] * 2)
    for prior in PRIORS[node_type]
    if is_supported(*(combination := (method, node_type, prior, is_tied, has_lags)))
]


def generate_rows(generator, node_type):
    rows = {name: generator.integers(2, size=ROW_COUNT) for name in ("group", "mode", "other")}
    for index, name in enumerate(("left", "right")):
        if node_type == "gaussian":
            rows[name] = generator.normal(3 * index + rows["group"], 1 + index)
        else:
            rows[name] = generator.integers(3, size=ROW_COUNT)
    return pd.DataFrame(rows)


def build_prior(name, generator, rows):
    """Return the prior of the nodes `left` and `right`."""
    reference_graph = "[group][left|group][right|left]"
    return {
        "none": lambda: None,
        "dirichlet": lambda: fb.Dirichlet(2),
        "array": lambda: fb.Dirichlet(generator.uniform(1, 3, (2, 3))),
        "labels": lambda: fb.Dirichlet({0: 1, 1: 2, 2: 3}),
        "bdeu": lambda: fb.BDeu(3),
        "bde": lambda: fb.BDe(fb.fit(reference_graph, rows, prior=fb.BDeu(1)), 4),
        "normal": lambda: fb.Normal([1], [[4]], 2),
        "normal_inverse_gamma": lambda: fb.NormalInverseGamma([1], 4, 3, 2),
        "bge": fb.BGe,
        "bge_unit": lambda: fb.BGe(scale=1),
        "bge_vectors": lambda: fb.BGe([0, 3], scale=[1, 4]),
        "coefficients": lambda: fb.Normal(0, 4),
    }[name]()


@pytest.mark.parametrize(("method", "node_type", "prior", "is_tied", "has_lags"), COMBINATIONS)
def test_save_and_load(method, node_type, prior, is_tied, has_lags, tmp_path):
    seed = COMBINATIONS.index((method, node_type, prior, is_tied, has_lags))
    generator = np.random.default_rng(seed)
    rows = generate_rows(generator, node_type)
    graph = {"left": ["group"], "right": ["group"], "other": [], "mode": []}
    priors = dict.fromkeys(["left", "right"], build_prior(prior, generator, rows))
    priors |= dict.fromkeys(["group", "other", "mode"], fb.BDeu(1))
    data = rows.copy()
    if has_lags:
        # Only complete families can have lags, and these priors do not fit a lag's axis.
        can_lag = method == "complete" and prior in ("none", "dirichlet", "labels", "bdeu")
        can_lag |= method == "complete" and prior.startswith("bge")
        for node in ("left", "right", "mode") if can_lag else ("mode",):
            graph[node].append(fb.Lag(node))
    if method in ITERATIVE_METHODS:
        column = "other" if node_type in GLM_TYPES else "group"
        data[column] = data[column].where(generator.random(ROW_COUNT) < 0.7)
    structure = fb.Structure(
        graph,
        continuous=["left", "right"] if node_type == "gaussian" else [],
        nodes=dict.fromkeys(["left", "right"], GLM_TYPES[node_type])
        if node_type in GLM_TYPES
        else None,
        tied=[["left", "right"]] if is_tied else None,
    )
    weights = generator.integers(1, 4, ROW_COUNT) if generator.random() < 0.5 else None
    point = "mean" if method == "gibbs" else str(generator.choice(["mean", "mode"]))
    network = fb.fit(
        structure, data, method=METHODS[method], prior=priors, point=point, weights=weights
    )

    first_path, second_path = tmp_path / "first.fbn", tmp_path / "second.fbn"
    fb.save(network, first_path)
    loaded = fb.load(first_path)
    assert loaded.structure == network.structure
    assert loaded.report.trace == network.report.trace
    np.testing.assert_array_equal(loaded.log_likelihood(rows), network.log_likelihood(rows))
    for node in network:
        for actual, expected in [
            (loaded[node], network[node]),
            (loaded.initial[node], network.initial[node]),
        ]:
            assert type(actual) is type(expected)
            pd.testing.assert_frame_equal(
                actual.to_frame(counts=True), expected.to_frame(counts=True), rtol=1e-9
            )
    fb.save(loaded, second_path)
    assert second_path.read_bytes() == first_path.read_bytes()
