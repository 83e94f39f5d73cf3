"""Conjugate priors of Gaussian nodes.

Each is a few pseudo-observations of (1, parents, node), stacked on the R factor of the data.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbn._native.normal_wishart import build_normal_wishart_rows, compute_margins
from fastbn._native.objects import create_named_tuples
from fastbn.arrays import Floats, freeze_array, to_float_array, to_mapping
from fastbn.data.labels import Name
from fastbn.errors import PriorError, format_values
from fastbn.nodes.batch import FamilyBatch
from fastbn.nodes.family import Family
from fastbn.nodes.prior import Prior, validate_positive
from fastbn.statistics.moments import MomentArray

CONSTANT_TOLERANCE = 4 * float(np.finfo(np.float64).eps)
"""A column is constant if its standard deviation is at most this fraction of its mean."""


class PseudoObservations(NamedTuple):
    rows: Floats
    """A row for each term, over (1, parents, node), in units of the noise."""
    shape: float
    """The shape of the noise variance's inverse gamma; infinite if the variance is known."""
    scale: float
    """Its scale, or else the known variance."""


class GaussianPrior(Prior):
    """A conjugate prior on the regression of a continuous node on its continuous parents."""

    @abstractmethod
    def build_pseudo_observations(self, family: Family, moments: MomentArray) -> PseudoObservations:
        """Return the prior of `family` as rows to stack on the R factor of its `moments`."""

    def build_batch(self, batch: FamilyBatch) -> Sequence[PseudoObservations]:
        """Return `build_pseudo_observations` of each family."""
        return [
            self.build_pseudo_observations(statistics.family, statistics.to_moments()[1])
            for statistics in batch.list_statistics()
        ]


class _IndependentPrior(GaussianPrior):
    """A prior that depends on neither the data nor the node, only on the number of terms."""

    def build_batch(self, batch: FamilyBatch) -> Sequence[PseudoObservations]:
        families = batch.columns.list_families()
        term_counts = [*map(len, batch.columns.value_columns)]
        by_term_count = {
            count: self.build_pseudo_observations(
                families[term_counts.index(count)], MomentArray(np.empty((0, 0)), count)
            )
            for count in dict.fromkeys(term_counts)
        }
        return [by_term_count[count] for count in term_counts]


@dataclass(frozen=True, eq=False)
class FixedGaussianPrior(GaussianPrior):
    """Pseudo-observations that are already built for one family."""

    pseudo_observations: PseudoObservations

    def build_pseudo_observations(self, family: Family, moments: MomentArray) -> PseudoObservations:
        return self.pseudo_observations


@dataclass(frozen=True, eq=False)
class Normal(_IndependentPrior):
    """The prior (intercept, coefficients) ~ N(mean, covariance), of a Gaussian or GLM node.

    Parameters
    ----------
    mean : float or vector, default 0
        A vector has the intercept first.
    covariance : float, diagonal or matrix, default 1
        A number is the variance of each term.
    noise : float, optional
        The known noise variance, which a Gaussian node requires.
    """

    mean: ArrayLike = 0
    covariance: ArrayLike = 1
    noise: float | None = None

    tag = "normal"
    _public_names = ("mean", "covariance", "noise")

    def __post_init__(self) -> None:
        _copy_arrays(self, "mean", "covariance", "noise")

    def build_pseudo_observations(self, family: Family, moments: MomentArray) -> PseudoObservations:
        description = f"The noise variance in the Normal prior for {family.node!r}"
        noise = validate_positive(description, self.noise)
        rows = build_mahalanobis_rows(self.mean, self.covariance, _get_terms(family), family.node)
        return PseudoObservations(sqrt(noise) * rows, inf, noise)


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(_IndependentPrior):
    """The conjugate prior of a regression whose noise variance is unknown.

    Parameters
    ----------
    mean, covariance : float, vector or matrix
        (intercept, coefficients) ~ N(mean, variance * covariance).
    shape, scale : float
        variance ~ InvGamma(shape, scale).
    """

    mean: ArrayLike
    covariance: ArrayLike
    shape: float
    scale: float

    tag = "normal_inverse_gamma"
    _public_names = ("mean", "covariance", "shape", "scale")

    def __post_init__(self) -> None:
        _copy_arrays(self, "mean", "covariance")
        validate_positive("NormalInverseGamma's shape", self.shape)
        validate_positive("NormalInverseGamma's scale", self.scale)

    def build_pseudo_observations(self, family: Family, moments: MomentArray) -> PseudoObservations:
        rows = build_mahalanobis_rows(self.mean, self.covariance, _get_terms(family), family.node)
        return PseudoObservations(rows, self.shape, self.scale)


@dataclass(frozen=True, eq=False)
class BGe(GaussianPrior):
    """A normal-Wishart prior on all continuous nodes, which scores equivalent graphs equally.

    Parameters
    ----------
    mean, scale : float, mapping by node, or vector over the continuous nodes, optional
        By default each column's mean and variance, so that the fit does not depend on the units.
        `scale=1` is bnlearn's prior.
    mean_size : float, default 1
        The equivalent sample size of the mean.
    scatter_size : float, optional
        That of the scatter matrix. By default, the number of continuous nodes plus 2.
    """

    mean: ArrayLike | Mapping[Name, float] | None = None
    mean_size: float = 1
    scatter_size: float | None = None
    scale: ArrayLike | Mapping[Name, float] | None = None

    tag = "bge"
    _public_names = ("mean", "mean_size", "scatter_size", "scale")

    def __post_init__(self) -> None:
        for field in ("mean", "scale"):
            if isinstance(value := to_mapping(getattr(self, field)), Mapping):
                object.__setattr__(self, field, dict(value))
            else:
                _copy_arrays(self, field)
        validate_positive("BGe's mean_size", self.mean_size)
        if self.scatter_size is not None:
            validate_positive("BGe's scatter_size", self.scatter_size)
        if self.scale is not None:
            scales = (
                self.scale.values() if isinstance(self.scale, Mapping) else np.ravel(self.scale)
            )
            for scale in scales:
                validate_positive("BGe's scale", scale)

    def with_defaults(self, margins: Mapping[Name, tuple[float, float]]) -> BGe:
        """Return the prior with `mean` and `scale`, if None, from each node's (mean, variance)."""
        means = {node: mean for node, (mean, _) in margins.items()}
        default_scales = _compute_default_scales(*np.reshape([*margins.values()], (-1, 2)).T)
        scales = dict(zip(margins, default_scales.tolist(), strict=True))
        return replace(
            self,
            mean=means if self.mean is None else self.mean,
            scale=scales if self.scale is None else self.scale,
        )

    def compute_hyperparameters(
        self, columns: Sequence[Name], moments: MomentArray, continuous_nodes: Sequence[Name]
    ) -> NormalWishart:
        """Return the prior for `columns`, a subset of `continuous_nodes`, given their rows."""
        cells = moments.cells.ravel()
        margins = compute_margins(cells, [0], [len(cells)], [len(columns)])
        return self._resolve_defaults(columns, *margins, continuous_nodes)

    def build_pseudo_observations(self, family: Family, moments: MomentArray) -> PseudoObservations:
        columns, nodes = [*_get_terms(family)[1:], family.node], family.continuous_nodes
        prior = self.compute_hyperparameters(columns, moments, nodes)
        return self._split_by_family(prior, [len(columns)], len(nodes))[0]

    def build_batch(self, batch: FamilyBatch) -> Sequence[PseudoObservations]:
        columns = batch.columns
        term_counts, nodes = [*map(len, columns.value_columns)], columns.continuous_nodes
        names = [columns.value_nodes[x] for indices in columns.value_columns for x in indices]
        margins = compute_margins(batch.cells, columns.starts, columns.stops, term_counts)
        prior = self._resolve_defaults(names, *margins, nodes)
        return self._split_by_family(prior, term_counts, len(nodes))

    def _resolve_defaults(
        self,
        columns: Sequence[Name],
        means: Floats,
        variances: Floats,
        continuous_nodes: Sequence[Name],
    ) -> NormalWishart:
        """Return the hyperparameters of `columns`, whose rows have `means` and `variances`."""
        node_count = len(continuous_nodes)
        size = node_count + 2 if self.scatter_size is None else self.scatter_size
        if size <= node_count + 1:
            raise PriorError(
                f"With {node_count} continuous nodes, BGe's scatter_size must exceed "
                f"{node_count + 1}."
            )
        if self.scale is None:
            scales = _compute_default_scales(means, variances)
        else:
            scales = _select_columns(self.scale, columns, continuous_nodes, "BGe's scale")
        if self.mean is not None:
            means = _select_columns(self.mean, columns, continuous_nodes, "BGe's mean")
        multiplier = self.mean_size * (size - node_count - 1) / (self.mean_size + 1)
        return NormalWishart(means, multiplier * scales, size)

    def _split_by_family(
        self, prior: NormalWishart, term_counts: list[int], node_count: int
    ) -> list[PseudoObservations]:
        """`prior` has the `term_counts` columns of each family, concatenated."""
        rows = build_normal_wishart_rows(prior.means, prior.diagonal, term_counts, self.mean_size)
        shapes = [(prior.degrees_of_freedom - node_count + count) / 2 for count in term_counts]
        diagonal = prior.diagonal.tolist()
        scales = [diagonal[stop - 1] / 2 for stop in accumulate(term_counts)]
        return create_named_tuples(PseudoObservations, rows, shapes, scales)


class NormalWishart(NamedTuple):
    means: Floats
    diagonal: Floats
    """The diagonal of the scale matrix."""
    degrees_of_freedom: float
    """Over all continuous nodes."""


def _compute_default_scales(means: Floats, variances: Floats) -> Floats:
    """Return each column's variance; for a constant column its square, or 1 if that is zero."""
    is_varying = variances > (CONSTANT_TOLERANCE * means) ** 2
    if is_varying.all():
        return variances
    squares = means**2
    return np.where(is_varying, variances, np.where(squares > 0, squares, 1.0))


def _select_columns(
    values: ArrayLike | Mapping[Name, float],
    columns: Sequence[Name],
    continuous_nodes: Sequence[Name],
    description: str,
) -> Floats:
    """Return the entries for `columns` of a number, a mapping by node or a vector by node."""
    if isinstance(values, Mapping):
        if invalid := [*(values.keys() - {*continuous_nodes}), *({*columns} - values.keys())]:
            raise PriorError(
                f"{description} must name the continuous nodes; see {format_values(invalid)}."
            )
        return to_vector([values[name] for name in columns], columns, description)
    if np.ndim(values) == 0:
        return to_vector(values, columns, description)
    indices = {name: index for index, name in enumerate(continuous_nodes)}
    return to_vector(values, continuous_nodes, description)[[indices[name] for name in columns]]


def _get_terms(family: Family) -> list[Name]:
    """Return "intercept", then the node of each continuous parent."""
    parents = zip(family.parents, family.parent_nodes, strict=True)
    return ["intercept", *(node for x, node in parents if x not in family.configurations.parents)]


def _copy_arrays(prior: Prior, *fields: str) -> None:
    """Copy the fields, so that the caller cannot modify a network's prior."""
    for field in fields:
        if (value := getattr(prior, field)) is None:
            continue
        description = f"{type(prior).__name__}'s {field}"
        if not np.isfinite(array := to_float_array(value, description, PriorError)).all():
            raise PriorError(f"{description} must be finite numbers, not {value!r}.")
        object.__setattr__(prior, field, freeze_array(array) if array.ndim else float(array))


def to_vector(value: object, terms: Sequence[object], description: str) -> Floats:
    """Return a number or a vector as a vector with an entry for each of `terms`."""
    array = to_float_array(value, description, PriorError)
    if array.shape not in ((), (len(terms),)) or not np.isfinite(array).all():
        raise PriorError(
            f"{description} must be a number, or one for each of {format_values(terms)}."
        )
    return np.full(len(terms), array, np.float64)


def compute_covariance_factor(value: object, terms: Sequence[object], description: str) -> Floats:
    """Return the lower Cholesky factor of a covariance: a number, a diagonal or a matrix."""
    matrix = np.asarray(value)
    if matrix.ndim < 2:
        matrix = np.diag(to_vector(value, terms, description))
    if matrix.shape != (len(terms), len(terms)):
        raise PriorError(
            f"{description} must have a row and a column for each of {format_values(terms)}."
        )
    try:
        factor: Floats = np.linalg.cholesky(matrix)
        if np.abs(matrix - matrix.T).max() <= 1e-10 * np.abs(matrix).max():
            return factor
    except np.linalg.LinAlgError:
        pass
    raise PriorError(f"{description} must be symmetric and positive definite.")


def build_mahalanobis_rows(
    mean: object, covariance: object, terms: Sequence[object], node: object
) -> Floats:
    """Return rows [A, b] such that |A x - b|^2 is the squared Mahalanobis distance of x."""
    factor = compute_covariance_factor(covariance, terms, f"The prior covariance for {node!r}")
    whitening = np.linalg.inv(factor)
    center = to_vector(mean, terms, f"The prior mean for {node!r}")
    return np.column_stack([whitening, whitening @ center])
