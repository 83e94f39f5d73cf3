"""The drift of a node whose factor is a linear regression."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.drift import regression_tests
from fastbn.drift.networks import ComparedNetwork, concatenate_shared_codes, group_configurations
from fastbn.drift.regression_tests import UNKNOWN_TAILS, measure_tails
from fastbn.drift.result import NodeDrift
from fastbn.errors import DataError
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.factors import GaussianFactor
from fastbn.nodes.gaussian.posterior import compute_residual_squares
from fastbn.statistics.layout import ColumnSet
from fastbn.statistics.moments import MomentArray


class Regressions(NamedTuple):
    """One network's regression in each compared configuration."""

    weights: Floats
    moments: MomentArray
    coefficients: Floats
    """The intercept is first."""
    standard_deviations: Floats

    def evaluate_aspects(self, parent_means: Floats) -> Floats:
        """Return the columns: the mean at `parent_means`, each slope, the standard deviation."""
        slopes = self.coefficients[:, 1:]
        means = self.coefficients[:, 0] + (slopes * parent_means).sum(axis=1)
        return np.column_stack([means, slopes, self.standard_deviations])


def compare_regressions(
    node: Name, networks: Sequence[ComparedNetwork], factors: Sequence[GaussianFactor]
) -> NodeDrift:
    first = networks[0]
    parents = first.parameters.distributions[node].configurations.parents
    regressors = first.parameters.structure.get_continuous_parents(node)
    is_fitted = any(network.is_fitted for network in networks)
    if regressors and not is_fitted:
        raise DataError(
            f"The drift of {node!r} depends on the values of its parents, and neither network "
            "was fitted to rows. Compare one with a fit, such as to a sample of the other."
        )
    local_codes = [_list_configurations(node, network) for network in networks]
    codes = concatenate_shared_codes(parents, networks, local_codes)
    configurations, _ = group_configurations(parents, codes, first.shared_states, 0)
    old, new = (
        _select_regressions(node, network, factor, configurations, regressors)
        for network, factor in zip(networks, factors, strict=True)
    )

    # The difference between the lines is measured over the parents' values in all the rows.
    pooled = regression_tests.merge_moments(old.moments, new.moments)
    covariance_factor = pooled.factor[:, :-1, :-1] / np.sqrt(pooled.weight)[:, None, None]
    aspect_values = [x.evaluate_aspects(pooled.mean[:, :-1]) for x in (old, new)]
    difference = aspect_values[1] - aspect_values[0]
    slope_terms = np.einsum("cij,cj->ci", covariance_factor, difference[:, 1:-1])
    mean_distance = np.hypot(difference[:, 0], np.linalg.norm(slope_terms, axis=1))
    sizes = _compute_total_variation(
        mean_distance, old.standard_deviations, new.standard_deviations
    )
    difference[:, 1:-1] *= np.linalg.norm(covariance_factor, axis=1)
    largest = np.abs(np.nan_to_num(difference)).argmax(axis=1)

    p_values = np.full(len(sizes), np.nan)
    if is_fitted:
        p_values = _compute_p_values((*regressors, node), networks, old, new)
    aspects = ("mean", *(f"coefficient of {name}" for name in regressors), "standard deviation")
    values = [x[np.arange(len(largest)), largest] for x in aspect_values]
    return NodeDrift.from_arrays(
        configurations, aspects, [old.weights, new.weights], sizes, p_values, largest, values
    )


def _list_configurations(node: Name, network: ComparedNetwork) -> dict[Name, Array]:
    """Return the codes of the configurations that have rows, or of all if none were fitted."""
    distribution = network.parameters.distributions[node]
    configurations = distribution.configurations
    rows = np.flatnonzero((distribution.totals > 0) | (not network.is_fitted))
    return dict(zip(configurations.parents, configurations.get_codes(rows), strict=True))


def _select_regressions(
    node: Name,
    network: ComparedNetwork,
    factor: GaussianFactor,
    shared: Configurations,
    regressors: Sequence[Name],
) -> Regressions:
    """Return the regressions in the `shared` configurations, with slopes for `regressors`."""
    configurations = network.parameters.distributions[node].configurations
    codes, mask = network.to_local_codes(shared.parents, shared.keys or (), shared.stored_count)
    rows = np.full(shared.stored_count, -1)
    parent_codes = [codes[name] for name in configurations.parents]
    rows[mask] = configurations.find_rows(parent_codes, int(mask.sum()))

    column_count = len(regressors) + 1
    width = ColumnSet((), (0,) * column_count).width
    moments = MomentArray(np.zeros((len(rows), width)), column_count)
    weights = np.where(mask, inf, 0)
    if statistics := network.get_family_statistics(node):
        moments.cells[mask] = statistics.to_moments()[1].cells[rows[mask]]
        weights = moments.weight
    order = [*map(network.parameters.structure.get_continuous_parents(node).index, regressors)]
    if order != sorted(order):
        moments = moments.select_columns([*order, len(order)])
    return Regressions(
        weights,
        moments.scale_weights(1 / network.design_effect),
        factor.parameters[rows][:, [0, *(1 + index for index in order)]],
        _get_standard_deviations(factor)[rows],
    )


def _get_standard_deviations(factor: GaussianFactor) -> Floats:
    """Return the square root of each variance, or its floor where densities use that."""
    assert factor.variances is not None
    exact, inverse = np.sqrt(factor.variances), factor.parameters[:, -2]
    return np.where(inverse < 1 / exact, 1 / inverse, exact)


def _compute_p_values(
    columns: Sequence[Name], networks: Sequence[ComparedNetwork], old: Regressions, new: Regressions
) -> Floats:
    """Test the regression of the last of `columns`. At least one network must be fitted."""
    column_epsilons, measured_tails = [], []
    for network in networks:
        if statistics := network.parameters.statistics:
            indices = [*map(statistics.tables.layout.continuous.index, columns)]
            column_epsilons.append(statistics.tables.epsilons[indices])
            measured_tails.append(measure_tails(statistics, columns[-1], network.design_effect))
    epsilons = np.max(column_epsilons, axis=0)
    # A network without a summary of its residuals uses that of the other.
    default_tails = next(filter(None, measured_tails), UNKNOWN_TAILS)
    tails = [x or default_tails for x in measured_tails]
    if len(tails) == 2:
        return regression_tests.compute_regression_p_values(
            old.moments, new.moments, epsilons, (tails[0], tails[1])
        )
    fitted, exact = (old, new) if networks[0].is_fitted else (new, old)
    squares = compute_residual_squares(fitted.moments, exact.coefficients)
    return regression_tests.compute_exact_regression_p_values(
        fitted.moments, epsilons, tails[0], squares, exact.standard_deviations**2
    )


def _compute_total_variation(mean_distance: Floats, left: Floats, right: Floats) -> Floats:
    """Return the distance of two normals, from the points where their densities are equal.

    `left` and `right` are their standard deviations.
    """
    scale = np.maximum(left, right)
    ratio = np.maximum(np.minimum(left, right) / scale, 1e-300)
    shift = np.minimum(mean_distance / scale, 99)
    constant = shift**2 - 2 * np.log(ratio)
    root = shift * ratio + np.sqrt((shift * ratio) ** 2 + (1 - ratio**2) * constant)
    low, high = -root / (1 - ratio**2), constant / root
    distance = ndtr(high) - ndtr(low) - ndtr(ratio * high - shift) + ndtr(ratio * low - shift)
    return np.asarray(np.where(constant == 0, 0, distance))
