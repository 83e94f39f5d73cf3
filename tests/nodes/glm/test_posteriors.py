"""Priors, Laplace's approximation and MCMC, against numerical integration."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma, expit, logsumexp, polygamma

import fastbn as fb
from tests.nodes.glm.cases import NODE_TYPES, STRUCTURE, build_structure, sample_frame

SKEWED = {"x": np.array([-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2]), "y": [0, 0, 0, 1, 0, 1, 1, 1]}
LOGISTIC = build_structure(fb.Logistic(), "x")


def integrate_posterior(data, prior, axes):
    """Return the grid's points, their posterior probabilities, and the log evidence."""
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    signs = 2 * np.array(data["y"]) - 1
    logs = -np.logaddexp(0, -signs * (points[:, :1] + points[:, 1:] * data["x"])).sum(axis=1)
    logs += prior.logpdf(points)
    area = np.prod([axis[1] - axis[0] for axis in axes])
    return points, np.exp(logs - logsumexp(logs)), logsumexp(logs) + np.log(area)


def test_the_mode_the_curvature_and_the_evidence():
    frame, mean, covariance = (
        sample_frame(400),
        np.array([0.5, -1]),
        np.array([[2, 0.3], [0.3, 0.1]]),
    )
    data, prior = {"x": frame.x.to_numpy(), "y": frame.y}, fb.Normal(mean, covariance)
    network = fb.fit(LOGISTIC, data, prior=[prior, fb.BGe()])
    x, precision = np.column_stack([np.ones(400), frame.x]), np.linalg.inv(covariance)
    (mode,) = network["y"].term_values
    p = expit(x @ mode)
    np.testing.assert_allclose(x.T @ (frame.y - p), precision @ (mode - mean), atol=1e-10)
    curvature = (x.T * p * (1 - p)) @ x + precision
    np.testing.assert_allclose(network["y"].posterior.covariance, np.linalg.inv(curvature), 1e-7)
    axes = [np.linspace(value - 1, value + 1, 61) for value in mode]
    evidence = integrate_posterior(data, stats.multivariate_normal(mean, covariance), axes)[2]
    scores = fb.score(network.statistics, [fb.BGe(), fb.Normal(mean, covariance)], by_node=True)
    assert scores["y"] == pytest.approx(evidence, abs=0.01)


def test_a_prior_on_the_intercept_with_a_large_parent_offset():
    frame = sample_frame(500).assign(x=lambda f: f.x + 1e9)
    (mode,) = fb.fit(LOGISTIC, frame, prior=fb.Normal(0, 1))["y"].term_values
    assert mode[1] * 1e9 == pytest.approx(np.log(frame.y.mean() / (1 - frame.y.mean())), rel=1e-6)
    diffuse = fb.fit(LOGISTIC, frame, prior=fb.Normal(0, 1e30))["y"]
    np.testing.assert_allclose(
        diffuse.term_values, fb.fit(LOGISTIC, frame)["y"].term_values, rtol=1e-7
    )


def test_a_prior_identifies_collinear_parents_and_an_empty_fit():
    frame, structure = sample_frame(300), build_structure(fb.Logistic(), "x", "z", states={"y": 2})
    distribution = fb.fit(structure, frame.assign(z=frame.x), prior=fb.Normal(0, 4))["y"]
    assert distribution.coefficients[0, 0] == pytest.approx(
        distribution.coefficients[0, 1], rel=1e-9
    )
    distribution = fb.fit(structure, frame[:0], prior=[fb.Normal([1, 2, 3], 4), fb.BGe(0)])["y"]
    np.testing.assert_allclose(
        [distribution.term_values[0], distribution.standard_errors[0]], [[1, 2, 3], [2, 2, 2]]
    )


def test_laplace_intervals_and_draws():
    network = fb.fit(STRUCTURE, sample_frame(600), prior=[fb.Normal(0, 9), fb.BDeu(1)])
    for node in NODE_TYPES:
        distribution = network[node]
        low, high = distribution.posterior.interval(0.95)
        np.testing.assert_allclose(high - low, 2 * 1.959963985 * distribution.standard_errors)
        draws = distribution.posterior.sample(4000, seed=0)
        np.testing.assert_allclose(draws.std(axis=0), distribution.standard_errors, rtol=0.06)
    first, second = network.posterior_networks(2, seed=0)
    assert first["k"].intercept != second["k"].intercept


def test_mcmc_matches_a_skewed_posterior():
    prior, axes = fb.Normal(0, 25), [np.linspace(-12, 12, 241), np.linspace(-6, 24, 1501)]
    points, probabilities, _ = integrate_posterior(
        SKEWED, stats.multivariate_normal([0, 0], 25), axes
    )
    mean = probabilities @ points
    standard_deviation = np.sqrt(probabilities @ (points - mean) ** 2)
    bounds = np.interp(
        [0.025, 0.975], probabilities.reshape(241, -1).sum(axis=0).cumsum(), axes[1] + 0.01
    )

    laplace = fb.fit(LOGISTIC, SKEWED, prior=prior)["y"]
    network = fb.fit(LOGISTIC, SKEWED, prior=prior, method=fb.MCMC(20_000, seed=0))
    distribution = network["y"]
    assert abs(laplace.coefficients[0, 0] - mean[1]) > 0.5 * standard_deviation[1]
    np.testing.assert_allclose(distribution.term_values[0], mean, atol=0.02)
    np.testing.assert_allclose(distribution.standard_errors[0], standard_deviation, rtol=0.02)
    np.testing.assert_allclose(
        np.array(distribution.posterior.interval())[:, 0, 1], bounds, atol=0.06
    )
    assert network.report.converged
    assert network.report.to_dict()["r_hat"]["y"] < 1.002
    assert network.report.effective_size["y"] > 20_000


def test_mcmc_without_a_prior_matches_the_log_of_a_gamma():
    method = fb.MCMC(10_000, seed=1)
    distribution = fb.fit(build_structure(fb.Poisson()), {"y": [0, 2, 0, 0, 0]}, method=method)["y"]
    assert distribution.intercept == pytest.approx(digamma(2) - np.log(5), abs=0.02)
    assert distribution.standard_errors[0] == pytest.approx(polygamma(1, 2) ** 0.5, rel=0.03)


def test_mcmc_on_several_nodes_is_reproducible():
    frame, prior = sample_frame(300), fb.Normal(0, 9)
    first, second = (
        fb.fit(STRUCTURE, frame, prior=prior, method=fb.MCMC(500, 3), threads=threads, point=point)
        for threads, point in ((1, "mean"), (2, "mode"))
    )
    assert np.array_equal(first["s"].posterior.draws, second["s"].posterior.draws)
    assert first["s"].posterior.r_hat.shape == first["s"].standard_errors.shape == (2, 11)
    assert np.array_equal(
        second["k"].term_values, fb.fit(STRUCTURE, frame, prior=prior)["k"].term_values
    )
    assert "r_hat" in repr(first["k"])


def test_short_chains_and_improper_posteriors_are_reported():
    with pytest.warns(fb.FitWarning, match="have not converged"):
        assert not fb.fit(LOGISTIC, SKEWED, method=fb.MCMC(5, seed=0)).report.converged
    with pytest.raises(fb.PriorError, match="separation"):
        fb.fit(LOGISTIC, SKEWED | {"y": SKEWED["x"] > 0}, method=fb.MCMC())
    with pytest.raises(fb.StructureError, match="has none"):
        fb.fit("[y]", SKEWED, method=fb.MCMC())
    with pytest.raises(ValueError, match="draws must be"):
        fb.MCMC(0)
