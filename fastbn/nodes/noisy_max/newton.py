"""Maximum likelihood for one level of a noisy-MAX node.

Among the rows at or below a level, reaching it is a noisy-OR of the causes, with rates of its own.
The log-likelihood is concave in those rates, so Newton's method finds the global maximum.
"""

from typing import NamedTuple

import numpy as np

from fastbn._native.causes import CauseMatrix
from fastbn.arrays import Floats
from fastbn.nodes.noisy_max.rates import compute_log_activation

MAX_ITERATIONS = 1000
RIDGE = 1e-10
"""Added to the unit diagonal of the Hessian, which is singular if two causes coincide."""
RELATIVE_TOLERANCE = 1e-14
MIN_STEP_SIZE = 2**-40
SUFFICIENT_INCREASE = 1e-4


class LevelProblem(NamedTuple):
    successes: CauseMatrix
    """The configurations that have rows at the level."""
    weights: Floats
    """The weight of those rows."""
    failures: Floats
    """By cause, the weight of the rows below the level, with any pseudo-counts."""
    pseudo_successes: Floats
    """For each cause, the weight of a row at the level in which only that cause is active."""

    def sum_successes(self) -> Floats:
        """Return the weight of the rows at the level, by cause, with any pseudo-counts."""
        return self.successes.sum_by_cause(self.weights) + self.pseudo_successes

    def compute_objective(self, rates: Floats) -> float:
        logs = compute_log_activation(self._sum_rates(rates))
        objective = np.sum(self.weights * logs) - np.sum(self.failures * rates)
        if self.pseudo_successes.any():
            objective += self.pseudo_successes @ compute_log_activation(self._mask_rates(rates))
        return float(objective)

    def compute_derivatives(self, rates: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and the negative Hessian."""
        slopes, curvatures = _differentiate_activation(self._sum_rates(rates))
        gradient = self.successes.sum_by_cause(self.weights * slopes) - self.failures
        hessian = self.successes.sum_by_pair(self.weights * curvatures)
        if self.pseudo_successes.any():
            slopes, curvatures = _differentiate_activation(self._mask_rates(rates))
            gradient += self.pseudo_successes * slopes
            hessian += np.diag(self.pseudo_successes * curvatures)
        return gradient, hessian

    def _sum_rates(self, rates: Floats) -> Floats:
        """A row without weight gets an infinite rate, at which each of its terms is 0."""
        return np.where(self.weights > 0, self.successes.sum_by_row(rates), np.inf)

    def _mask_rates(self, rates: Floats) -> Floats:
        """Return the rate of each pseudo-observation, as `_sum_rates` does for the rows."""
        return np.where(self.pseudo_successes > 0, rates, np.inf)


def maximize_likelihood(problem: LevelProblem) -> Floats:
    """Return the rates. A cause with successes must have failures; one without gets 0."""
    successes = problem.sum_successes()
    rates = np.zeros(len(successes))
    if not len(free := np.flatnonzero(successes)):
        return rates
    # The start divides each cause's marginal rate among the causes of an average row.
    rates[free] = np.log1p(successes[free] / problem.failures[free])
    rates *= successes[0] / successes.sum() or 1
    objective = problem.compute_objective(rates)
    for _ in range(MAX_ITERATIONS):
        gradient, hessian = problem.compute_derivatives(rates)
        step = np.zeros(len(rates))
        step[free] = _solve_bounded_step(gradient[free], hessian[np.ix_(free, free)], rates[free])
        slope = float(np.sum(gradient * step))
        tolerance = RELATIVE_TOLERANCE * abs(objective)
        step_size = 1.0
        while True:
            candidate = np.maximum(rates + step_size * step, 0)
            increase = problem.compute_objective(candidate) - objective
            if increase >= SUFFICIENT_INCREASE * step_size * slope - tolerance:
                break
            if (step_size := step_size / 2) < MIN_STEP_SIZE:
                return rates
        rates, objective = candidate, objective + increase
        if slope <= tolerance:
            break
    return rates


def _differentiate_activation(rates: Floats) -> tuple[Floats, Floats]:
    """Return the first derivative of `compute_log_activation`, and minus the second."""
    slopes: Floats = np.exp(-rates) / -np.expm1(-rates)
    return slopes, slopes * (1 + slopes)


def _solve_bounded_step(gradient: Floats, hessian: Floats, rates: Floats) -> Floats:
    """Return the step that maximizes the quadratic model, with no rate below 0."""
    scales = np.sqrt(np.maximum(hessian.diagonal(), np.finfo(np.float64).tiny))
    hessian = hessian / scales / scales[:, None] + RIDGE * np.eye(len(rates))
    gradient, scaled_rates = gradient / scales, rates * scales
    step = np.linalg.solve(hessian, gradient)
    if (scaled_rates + step).min() >= 0:
        return np.asarray(step / scales)

    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    factor = cholesky(hessian)
    target = factor @ scaled_rates + solve_triangular(factor, gradient, trans="T")
    return np.asarray(nnls(factor, target, maxiter=30 * len(rates))[0] / scales - rates)
