"""Mean field and Gibbs sampling, against posteriors that enumerate the missing values."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import fastbn as fb
from tests.inference.brute_force import generate_network
from tests.learning.incomplete.oracle import (
    flatten_parameters,
    generate_mixture,
    is_monotone,
    sample_incomplete_rows,
)

PRIOR = [fb.Dirichlet(1.5), fb.NormalInverseGamma(0, 2, 3, 2)]
STRUCTURE = fb.Structure("[a][b|a][x][y|a:x]", states={"a": 2, "b": 2}, continuous=["x", "y"])
TINY = {
    "a": [0, 0, 1, 1, np.nan, np.nan, np.nan, 0],
    "b": [0, np.nan, 1, 0, 1, np.nan, 0, 0],
    "x": [0.3, -1, 2, 0.5, 1, -0.4, 0.9, 1.4],
    "y": [1.1, -0.2, -1.5, 0.1, -0.8, 0.6, 1.5, 2.2],
}


@cache
def compute_exact_posterior():
    """Return the log evidence, and each completion's posterior weight and conjugate fit."""
    missing_cells = [(node, row) for node in "ab" for row in np.flatnonzero(np.isnan(TINY[node]))]
    logs, networks = [], []
    for cells in product((0, 1), repeat=len(missing_cells)):
        columns = {node: np.array(column) for node, column in TINY.items()}
        for (node, row), cell in zip(missing_cells, cells, strict=True):
            columns[node][row] = cell
        statistics = fb.summarize(STRUCTURE, columns)
        logs.append(fb.score(statistics, PRIOR))
        networks.append(fb.estimate(statistics, prior=PRIOR))
    return logsumexp(logs), softmax(logs), networks


@cache
def fit_by_gibbs():
    return fb.fit(STRUCTURE, TINY, prior=PRIOR, method=fb.Gibbs(1500, chains=2, warmup=50))


@pytest.mark.parametrize("method", [fb.MeanField(), fb.Gibbs()])
def test_complete_rows_give_the_conjugate_posterior(method):
    truth = generate_network(1, 3, 2)
    columns = sample_incomplete_rows(truth, 200, 0, 0)
    actual = fb.fit(truth.structure, columns, prior=PRIOR, method=method)
    default_fit = fb.fit(truth.structure, columns, prior=PRIOR)
    assert_allclose(flatten_parameters(actual), flatten_parameters(default_fit))
    for node in truth:
        assert_allclose(actual[node].posterior.interval(), default_fit[node].posterior.interval())
    assert actual.report.converged
    if isinstance(method, fb.MeanField):
        assert actual.report.trace[-1] == pytest.approx(fb.score(default_fit.statistics, PRIOR))


def test_gibbs_matches_the_exact_posterior():
    _, weights, networks = compute_exact_posterior()
    fitted = fit_by_gibbs()
    assert_allclose(
        flatten_parameters(fitted), weights @ [*map(flatten_parameters, networks)], atol=0.02
    )
    assert_allclose(
        fitted["b"].counts.ravel(), weights @ [x["b"].counts.ravel() for x in networks], atol=0.07
    )
    assert_allclose(fitted["y"].counts, weights @ [x["y"].counts for x in networks], atol=0.07)
    for node, first, cell in (("b", 1, (1, 1)), ("y", "x", (0, 1))):
        margins = [
            network[node].posterior.to_scipy(first, given={"a": cell[0]}) for network in networks
        ]
        low, high = (end[cell] for end in fitted[node].posterior.interval(0.8))
        assert_allclose(weights @ [x.cdf([low, high]) for x in margins], [0.1, 0.9], atol=0.025)


def test_gibbs_reports_its_draws():
    fitted = fit_by_gibbs()
    for node, shape in (("b", (2, 2)), ("y", (2, 2))):
        posterior = fitted[node].posterior
        assert posterior.draws.shape == (2, 1500, *shape)
        assert posterior.sample(7, seed=0).shape == (7, *shape)
        assert posterior.r_hat.max() < 1.01
        assert posterior.effective_size.min() > 500
        assert_allclose(
            fitted[node].to_frame(interval=0.9)["low"], posterior.interval(0.9)[0].ravel()
        )
    assert_allclose(fitted["y"].standard_errors, fitted["y"].posterior.deviation)
    assert fitted["y"].posterior.variance.draws.shape == (2, 1500, 2)
    assert fitted.report.converged
    assert len(fitted.report.trace) == 1500


def test_a_posterior_network_is_one_joint_draw():
    fitted = fit_by_gibbs()
    for network in fitted.posterior_networks(3, seed=0):
        tables, variances = fitted["a"].posterior.pooled, fitted["y"].posterior.variance.pooled
        index = (tables == network["a"].table).all(axis=1).argmax()
        assert_allclose(network["y"].variance, variances[index])


def test_short_chains_are_not_reported_as_converged():
    with pytest.warns(fb.FitWarning, match="have not mixed"):
        assert not fb.fit(STRUCTURE, TINY, prior=PRIOR, method=fb.Gibbs(10)).report.converged


def test_gibbs_imputes_each_copy_of_a_weighted_row_separately():
    rows = {"a": [0, 1, None], "b": [0, 1, 1]}
    method = fb.Gibbs(1500, chains=1, warmup=20)
    fitted = fb.fit("[a][b|a]", rows, weights=[3, 2, 6], prior=fb.Dirichlet(1), method=method)
    full = {"a": [0, 1, 0, 1], "b": [0, 1, 1, 1]}
    completions = [fb.summarize("[a][b|a]", full, weights=[3, 2, k, 6 - k]) for k in range(7)]
    odds = softmax(
        [fb.score(x, fb.Dirichlet(1)) for x in completions] + stats.binom.logpmf(range(7), 6, 0.5)
    )
    means = [flatten_parameters(fb.estimate(x, prior=fb.Dirichlet(1))) for x in completions]
    assert_allclose(flatten_parameters(fitted), odds @ means, atol=0.02)


def test_lower_bound_is_below_the_evidence():
    evidence, weights, networks = compute_exact_posterior()
    fitted = fb.fit(STRUCTURE, TINY, prior=PRIOR, method=fb.MeanField())
    assert is_monotone(fitted.report.trace)
    assert evidence - 1 < fitted.report.trace[-1] < evidence
    assert_allclose(
        flatten_parameters(fitted), weights @ [*map(flatten_parameters, networks)], atol=0.15
    )


def test_the_lower_bound_is_the_entropy_plus_the_evidence_of_the_expected_rows():
    """At a fixed point, the missing value's probability is the increase of its counts."""
    rows = {node: np.array(column) for node, column in TINY.items()}
    rows["a"][5:7], rows["b"][[1, 5]] = (0, 1), 0
    fitted = fb.fit(STRUCTURE, rows, prior=PRIOR, method=fb.MeanField(tolerance=1e-14))
    probability = fitted["a"].counts[1] - 3
    both = {node: np.append(column, column[4]) for node, column in rows.items()}
    both["a"][[4, 8]] = 0, 1

    def compute_bound(probability):
        weights = [1, 1, 1, 1, 1 - probability, 1, 1, 1, probability]
        expected = fb.summarize(STRUCTURE, both, weights=weights)
        return fb.score(expected, PRIOR) + stats.bernoulli.entropy(probability)

    assert fitted.report.trace[-1] == pytest.approx(compute_bound(probability), abs=1e-9)
    assert compute_bound(probability) > max(
        compute_bound(probability - 1e-3), compute_bound(probability + 1e-3)
    )


@pytest.mark.parametrize("gaussian", [fb.BGe(), fb.Normal(0, 4, noise=1.5)])
@pytest.mark.parametrize("seed", range(4))
def test_lower_bound_is_monotone(seed, gaussian):
    truth = generate_network(seed, 4, 3, max_states=3)
    columns = sample_incomplete_rows(truth, 200, 0.4, seed, truth.structure.states)
    weights = np.random.default_rng(seed).exponential(size=200)
    method = fb.MeanField(max_iterations=25, tolerance=0)
    prior = [fb.BDeu(0.01), gaussian]
    fitted = fb.fit(truth.structure, columns, weights=weights, prior=prior, method=method)
    assert is_monotone(fitted.report.trace)


@pytest.mark.parametrize("method", [fb.MeanField(), fb.Gibbs(150, chains=2)])
def test_bayesian_methods_recover_a_mixture(method):
    fitted = fb.fit(*generate_mixture(1000, 0), prior=[fb.Dirichlet(1), fb.BGe()], method=method)
    assert_allclose(np.sort(fitted["x"].intercept), [-4, 0, 5], atol=0.25)


@pytest.mark.filterwarnings("ignore:The chains")
@pytest.mark.parametrize("method", [fb.MeanField(), fb.Gibbs(20)])
def test_tied_nodes_share_a_posterior(method):
    structure = fb.Structure("[a][b|a][c|b]", tied=[["b", "c"]])
    rows = {"a": TINY["a"], "b": TINY["b"], "c": TINY["a"][::-1]}
    fitted = fb.fit(structure, rows, prior=fb.Dirichlet(1), method=method)
    assert_allclose(fitted["b"].posterior.interval(), fitted["c"].posterior.interval())
    assert fitted["c"].counts.sum() == pytest.approx(16)
