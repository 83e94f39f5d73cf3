"""Diagnostics of Markov chains, against processes with known values."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fastbn.nodes.posteriors import EmpiricalPosterior, compute_effective_size, compute_r_hat


def generate_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("autocorrelation", [0, 0.5, 0.9, -0.3])
def test_effective_size_of_an_autoregression(autocorrelation):
    draws = lfilter([1], [1, -autocorrelation], generate_noise(4, 10_000, 3), axis=1)
    expected = 40_000 * (1 - autocorrelation) / (1 + autocorrelation)
    np.testing.assert_allclose(compute_effective_size(draws), expected, rtol=0.15)
    assert (compute_r_hat(draws) < 1.01).all()


def test_r_hat_detects_a_shift_a_change_of_scale_and_a_trend():
    draws = generate_noise(4, 1000, 4)
    draws[0, :, 0] += 1
    draws[0, :, 1] *= 3
    draws[:, :, 2] += np.linspace(0, 2, 1000)
    assert (compute_r_hat(draws) > 1.05).tolist() == [True, True, True, False]


def test_diagnostics_of_constant_unmixed_and_short_chains():
    assert (compute_r_hat(np.ones((2, 10))), compute_effective_size(np.ones((2, 10)))) == (1, 20)
    assert compute_r_hat(np.arange(2.0)[:, None].repeat(10, axis=1)) > 100
    assert np.isnan(compute_r_hat(generate_noise(2, 3)))


def test_empirical_posterior_summarizes_its_draws():
    posterior = EmpiricalPosterior("x", generate_noise(4, 5000, 2, 3))
    np.testing.assert_allclose(posterior.interval()[1], np.full((2, 3), 1.96), atol=0.06)
    assert posterior.sample(7, seed=1).shape == (7, 2, 3)
    assert len(np.unique(posterior.sample(20_000, seed=1)[:, 0, 0])) == 20_000
    assert posterior.r_hat.shape == posterior.effective_size.shape == (2, 3)
