"""The objective, factors and variance floor of a regression under EM and mean field."""

from math import inf, log, pi

import numpy as np

from fastbn.arrays import Floats
from fastbn.nodes.conjugate import VarianceFloor
from fastbn.nodes.factors import GaussianFactor
from fastbn.nodes.gaussian.posterior import NormalPosterior, RegressionResult
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.moments import MomentArray

DEFAULT_VARIANCE_FLOOR = 1e-9
MIN_ROWS_PER_TERM = 10
"""Of a configuration, for a variance under the default floor to count as well determined."""


def compute_log_prior(
    result: RegressionResult, term_values: Floats, variances: Floats, options: EstimateOptions
) -> float:
    """Return the log density, up to a constant, of the prior under which the estimate is a mode."""
    prior, term_count = result.prior, result.moments.column_count
    if prior is None:
        if not options.unbiased:
            return 0
        # Pooled configurations count too, or the objective would jump when one gains rows.
        return float(np.log(variances[result.moments.weight > 0]).sum()) * term_count / 2
    residuals = np.einsum("ij,cj->ci", prior.rows[:, :-1], term_values) - prior.rows[:, -1]
    squares = (residuals**2).sum(axis=1) / 2
    if prior.shape == inf:
        return float(-np.sum(squares / variances))
    offset = 1 + term_count / 2 if options.point == "mode" else np.where(result.shape > 1, -1, 1)
    exponents = prior.shape + offset
    return float(-np.sum(exponents * np.log(variances) + (prior.scale + squares) / variances))


def build_expected_log_factors(posterior: NormalPosterior) -> list[GaussianFactor]:
    """Return a regression at the posterior's location, and then its variance terms.

    The coefficients' uncertainty subtracts |L' x|^2 / 2 at the parents x, which is one term for
    each column of the covariance factor L. The first column involves no parent, so it is constant.
    """
    from scipy.special import digamma

    is_known = np.isinf(posterior.shape)
    shape = np.where(is_known, 1, posterior.shape)
    log_variances = np.log(posterior.scale) - np.where(is_known, 0, digamma(shape))
    constants = -(log(2 * pi) + log_variances + posterior.covariance_factor[:, 0, 0] ** 2) / 2
    center = np.column_stack([posterior.location, np.sqrt(shape / posterior.scale), constants])
    ones, zeros = np.ones(len(shape)), np.zeros(len(shape))
    columns = np.moveaxis(posterior.covariance_factor, 2, 0)[1:]
    variance_terms = [GaussianFactor(np.column_stack([x, ones, zeros])) for x in columns]
    return [GaussianFactor(center), *variance_terms]


def compute_floors(
    result: RegressionResult, floor: VarianceFloor, variances: Floats, previous_variances: Floats
) -> Floats | float:
    """Return the minimum variance of each configuration.

    The default floor does not apply where the variance is above rounding error, and either complete
    rows bound it from below, or it did not collapse further in an iteration at the floor.
    """
    if floor.fraction is not None:
        return floor.fraction * floor.column_variance
    minimum = DEFAULT_VARIANCE_FLOOR * floor.column_variance
    if min(variances.min(), previous_variances.min()) >= minimum:
        return minimum
    term_count = result.moments.column_count
    complete = MomentArray(floor.complete_cells, term_count)
    is_bounded = (complete.row_counts > term_count) & (complete.factor[:, -1, -1] != 0)
    has_many_rows = result.sources.row_counts >= MIN_ROWS_PER_TERM * term_count
    is_stable = has_many_rows & (previous_variances <= minimum)
    is_determined = (is_bounded | is_stable) & ~result.redundant[:, -1]
    # Raising a variance to the floor could lower the objective.
    return np.where(is_determined, 0, np.minimum(minimum, previous_variances))
