"""Fitted values stay read-only when copy_value, and their posteriors have the same interface."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
ROWS = {"a": X > NOISE, "x": X, "y": 2 * X + NOISE, "same": np.ones(200)}
MIXED = fb.Structure("[a][x][y|a:x]", continuous=["x", "y"])
GLM = fb.Structure("[x][a|x]", continuous="x", nodes={"a": fb.Logistic()})


@pytest.mark.parametrize("copy_value", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 4))])
def test_a_copy_is_read_only(copy_value):
    prior, weights = fb.Dirichlet({"a": [1, 2]}), np.ones(200)
    original = fb.fit(MIXED, ROWS, prior=prior, weights=weights)
    mixed, glm = copy_value(original), copy_value(fb.fit(GLM, ROWS, weights=weights))
    arrays = [mixed["a"].table, mixed["a"].counts, mixed.prior.alpha["a"], mixed["y"].counts]
    arrays += [mixed["y"].coefficients, mixed["y"].variance, glm["a"].coefficients, glm["a"].counts]
    arrays += [
        copy_value(mixed["a"].posterior).alpha,
        fb.estimate(copy_value(glm.statistics))["a"].intercept,
    ]
    arrays += [copy_value(fb.moments(ROWS, "x")).mean]
    assert not any(array.flags.writeable for array in arrays)
    assert_allclose(mixed.update(ROWS, weights=weights)["y"].variance, original["y"].variance)
    assert np.array_equal(mixed.log_likelihood(ROWS), original.log_likelihood(ROWS))


def test_a_parameter_of_zero_variance_is_a_point_mass_in_scipy():
    with pytest.warns(fb.FitWarning):
        line = fb.fit(fb.Structure("[y|x:same]", continuous=True), ROWS)["y"].posterior
    table = fb.fit("[a]", {"a": [1]}, prior=fb.Dirichlet(1))["a"].posterior
    structure = fb.Structure("[a]", states={"a": 2})
    zero_alpha = fb.fit(structure, {"a": [1]}, prior=fb.Dirichlet({"a": [0, 1]}))["a"].posterior
    for actual, value in [
        (line.to_scipy("same"), 0),
        (table.to_scipy(1), 1),
        (zero_alpha.to_scipy(0), 0),
    ]:
        assert (actual.mean(), actual.std(), *actual.interval(0.9)) == (value, 0, value, value)
    assert_allclose(line.to_scipy().rvs(5, random_state=0)[:, 2], 0, atol=1e-8)
    with pytest.raises(fb.PriorError, match="no rows and no pseudo-count"):
        zero_alpha.to_scipy()
    with pytest.warns(fb.FitWarning):
        one_row = fb.fit(fb.Structure("[x]", continuous=True), {"x": [1]})["x"].posterior
    with pytest.raises(fb.PriorError, match="too few rows"):
        one_row.to_scipy("intercept")


def test_draws_give_a_covariance_shaped_like_the_closed_forms():
    posterior = fb.fit(GLM, ROWS, method=fb.MCMC(seed=0))["a"].posterior
    assert_allclose(posterior.covariance, np.cov(posterior.pooled[:, 0].T))
    assert_allclose(posterior.covariance, fb.fit(GLM, ROWS)["a"].posterior.covariance, atol=0.01)

    rows, prior = ROWS | {"a": [None, *ROWS["a"][1:]]}, [fb.Dirichlet(1), fb.BGe()]
    posterior = fb.fit(MIXED, rows, prior=prior, method=fb.Gibbs(200, chains=2))["y"].posterior
    assert_allclose(posterior.covariance[1], np.cov(posterior.pooled[:, 1].T))
    assert posterior.covariance.shape == fb.fit(MIXED, ROWS)["y"].posterior.covariance.shape
