"""Metropolis-Hastings for a GLM node, with proposals that start from the Laplace approximation.

A proposal does not depend on the state of its chain. So all of them are drawn in advance, and one
pass over the rows gives all their likelihoods.
"""

from functools import partial
from math import lgamma, log

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.nodes.glm.basis import Basis
from fastbn.nodes.glm.design import Design
from fastbn.nodes.glm.newton import NewtonSolver
from fastbn.nodes.optimizer import OptimizerBatch, Passes

MIXTURE_WEIGHTS = {50: 0.75, 4: 0.25}
"""Of two Student t distributions, by degrees of freedom. The second has heavier tails than any GLM
posterior, so that no chain stalls in the tails."""
TUNING_ROUNDS = 4
TUNING_DRAWS = 500
WARMUP_STEPS = 50


class IndependenceSampler:
    """It works in coordinates in which the Laplace approximation is a standard normal."""

    def __init__(self, solver: NewtonSolver, generator: np.random.Generator) -> None:
        self._solver = solver
        self._generator = generator
        self._dimension = solver.best.covariance_factor.shape[1]
        self._mean = np.zeros(self._dimension)
        self._scale_factor = np.eye(self._dimension)

    def sample_chains(self, chain_count: int, draw_count: int, thin: int) -> Passes[Floats]:
        """Return term values by chain, draw, output and term."""
        noise = self._sample_noise(TUNING_DRAWS + 10 * self._dimension)
        for _ in range(TUNING_ROUNDS):
            points, _, log_weights = yield from self._evaluate_proposals(noise)
            self._tune_proposal(points, log_weights)
            noise = self._sample_noise(len(noise))
        noise = self._sample_noise(chain_count * (WARMUP_STEPS + draw_count * thin))
        _, coefficients, log_weights = yield from self._evaluate_proposals(noise)
        indices = self._run_chains(log_weights.reshape(chain_count, -1))
        return self._solver.to_term_values(coefficients[indices[:, WARMUP_STEPS::thin]])

    def _sample_noise(self, count: int) -> Floats:
        """Return `count` draws from the standardized proposal mixture."""
        generator = self._generator
        degrees = generator.choice([*MIXTURE_WEIGHTS], (count, 1), p=[*MIXTURE_WEIGHTS.values()])
        noise = generator.standard_normal((count, self._dimension))
        return noise / np.sqrt(generator.chisquare(degrees) / degrees)

    def _evaluate_proposals(self, noise: Floats) -> Passes[tuple[Floats, Floats, Floats]]:
        """Return the proposed points, their coefficients, and their log importance weights."""
        solver = self._solver
        points = self._mean + noise @ self._scale_factor.T
        mode = solver.best.coefficients
        offsets = points @ solver.best.covariance_factor.T
        coefficients = mode + offsets.reshape(len(noise), *mode.shape)
        by_slot = solver.design.to_slot_order(coefficients)
        log_likelihoods = yield partial(
            _compute_log_likelihoods, solver.design, solver.basis, by_slot
        )
        penalties = (solver.compute_prior_residuals(coefficients) ** 2).sum(axis=(1, 2)) / 2
        log_densities = _compute_log_density((noise**2).sum(axis=1), self._dimension)
        log_weights = log_likelihoods - (penalties + log_densities)
        return points, coefficients, np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300)

    def _tune_proposal(self, points: Floats, log_weights: Floats) -> None:
        """Move the proposal toward the weighted moments, as far as their sample size justifies."""
        # Truncating the weights keeps a few points from dominating the moments.
        max_log_weight = np.sort(log_weights)[-int(len(points) ** 0.5)]
        weights = np.exp(np.minimum(log_weights - max_log_weight, 0))
        weights /= weights.sum()
        effective_size = 1 / (weights @ weights)
        offsets = points - self._mean
        shift = weights @ offsets
        scatter = (offsets - shift).T * weights @ (offsets - shift)
        fraction = effective_size / (effective_size + self._dimension**2)
        self._mean = self._mean + shift * effective_size / (effective_size + self._dimension)
        self._scale_factor = np.linalg.cholesky(
            fraction * scatter + (1 - fraction) * self._scale_factor @ self._scale_factor.T
        )

    def _run_chains(self, log_weights: Floats) -> Array:
        """Return, by chain and step, the flat index of the last accepted proposal."""
        thresholds = log_weights + self._generator.standard_exponential(log_weights.shape)
        flat_log_weights = log_weights.ravel().tolist()
        indices = []
        current = 0
        for step, threshold in enumerate(thresholds.ravel().tolist()):
            if threshold > flat_log_weights[current] or step % log_weights.shape[1] == 0:
                current = step
            indices.append(current)
        return np.reshape(indices, log_weights.shape)


def _compute_log_likelihoods(
    design: Design, basis: Basis, coefficient_sets: Floats, batch: OptimizerBatch
) -> Floats:
    kernel = design.bind_columns(batch.row_count, batch.columns, batch.weights, *basis)
    return kernel.compute_log_likelihoods(coefficient_sets)


def _compute_log_density(squared_distances: Floats, dimension: int) -> Floats:
    """Return the log density of the proposal mixture, up to a constant."""
    components = []
    for degrees, weight in MIXTURE_WEIGHTS.items():
        power = (degrees + dimension) / 2
        constant = log(weight) + lgamma(power) - lgamma(degrees / 2) - dimension / 2 * log(degrees)
        components.append(constant - power * np.log1p(squared_distances / degrees))
    log_densities: Floats = np.logaddexp(*components)
    return log_densities
