"""One multivariate Gaussian: the moment kernel without a graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from fastbn.arrays import Floats, Immutable, freeze_array
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.data.types import Data
from fastbn.errors import DataError, PriorError, StructureError
from fastbn.execution.dataset import open_dataset
from fastbn.model.graph import to_names
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.gaussian.posterior import NormalPosterior, compute_r_factor
from fastbn.nodes.gaussian.priors import BGe, Normal, compute_covariance_factor, to_vector
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.reducers import compute_tables


@dataclass(frozen=True, eq=False)
class Moments(Immutable):
    """The mean and covariance of some columns, as `moments` returns them."""

    columns: tuple[Name, ...]
    """The names of the columns, in the order of the axes."""
    mean: Floats
    """The mean of each column."""
    covariance: Floats
    """The covariance matrix."""
    rows: float
    """The complete rows, counted by their weight."""
    posterior: NormalPosterior | None = None
    """The posterior of the mean, if there was a prior."""


def estimate_moments(
    columns: Name | Iterable[Name] | None,
    data: Data,
    options: ScanOptions,
    prior: Normal | BGe | None,
    unbiased: bool,
) -> Moments:
    """Return the mean and covariance of `columns`, from one pass."""
    if columns is None and isinstance(data, np.ndarray) and data.ndim == 2:
        columns = range(data.shape[1])
    if not (names := to_names(columns, "columns")):
        raise StructureError("moments needs the names of some columns.")
    if not isinstance(prior, Normal | BGe | None):
        raise PriorError(f"moments takes a Normal or a BGe prior, not {prior!r}.")
    dataset = open_dataset(data, ScanSchema({}, names), options)
    tables = compute_tables(dataset, Layout((), names, [names], has_column_statistics=False))
    moments = MomentArray(tables.cells[None], len(names))
    weight = float(moments.weight[0])
    if isinstance(prior, Normal):
        return _apply_normal_prior(names, moments, prior)
    if isinstance(prior, BGe):
        return _apply_wishart_prior(names, moments, prior)
    if weight <= unbiased:
        raise DataError(
            f"The complete rows must have a total weight above {int(unbiased)}, not {weight:g}."
        )
    covariance = moments.factor[0].T @ moments.factor[0] / (weight - unbiased)
    return Moments(names, freeze_array(moments.mean[0].copy()), freeze_array(covariance), weight)


def _apply_normal_prior(names: tuple[Name, ...], moments: MomentArray, prior: Normal) -> Moments:
    if prior.noise is None:
        raise PriorError("A Normal prior on a mean needs noise=, the known covariance of a row.")
    noise = compute_covariance_factor(prior.noise, names, "The noise covariance")
    prior_rows = np.linalg.inv(
        compute_covariance_factor(prior.covariance, names, "The prior covariance")
    )
    data_rows = np.sqrt(moments.weight[0]) * np.linalg.inv(noise)
    mean_factor = np.linalg.inv(compute_r_factor(np.vstack([prior_rows, data_rows])))
    difference = to_vector(prior.mean, names, "The prior mean") - moments.mean[0]
    mean = moments.mean[0] + mean_factor @ (
        mean_factor.T @ (prior_rows.T @ (prior_rows @ difference))
    )
    return _build_posterior_moments(
        names, moments, mean, noise @ noise.T, mean_factor, shape=inf, scale=1
    )


def _apply_wishart_prior(names: tuple[Name, ...], moments: MomentArray, prior: BGe) -> Moments:
    means, diagonal, size = prior.compute_hyperparameters(names, moments, names)
    weight = moments.weight[0]
    difference = means - moments.mean[0]
    prior_fraction = prior.mean_size / (prior.mean_size + weight)
    mean_row = np.sqrt(prior_fraction * weight) * difference
    factor = compute_r_factor(np.vstack([moments.factor[0], np.diag(np.sqrt(diagonal)), mean_row]))
    degrees_of_freedom = size + weight - len(names) + 1
    mean = moments.mean[0] + prior_fraction * difference
    covariance = factor.T @ factor / (degrees_of_freedom - 2)
    mean_factor = factor.T / np.sqrt(prior.mean_size + weight)
    return _build_posterior_moments(
        names, moments, mean, covariance, mean_factor, shape=degrees_of_freedom / 2, scale=0.5
    )


def _build_posterior_moments(
    names: tuple[Name, ...],
    moments: MomentArray,
    mean: Floats,
    covariance: Floats,
    mean_factor: Floats,
    shape: float,
    scale: float,
) -> Moments:
    shapes, scales = np.array([shape]), np.array([scale])
    posterior = NormalPosterior(
        "mean", names, Configurations((), ()), mean[None], mean_factor[None], shapes, scales
    )
    return Moments(
        names, freeze_array(mean), freeze_array(covariance), float(moments.weight[0]), posterior
    )
