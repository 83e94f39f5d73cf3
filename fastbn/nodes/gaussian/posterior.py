"""The posterior of a Gaussian node, and the linear algebra that computes it."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from fastbn._native import least_squares, regression
from fastbn.arrays import Floats, Immutable, Mask, freeze_array
from fastbn.data.labels import Name
from fastbn.errors import PriorError, format_values
from fastbn.nodes.configurations import Configurations, Given
from fastbn.nodes.gaussian.priors import PseudoObservations
from fastbn.nodes.posteriors import (
    EmpiricalPosterior,
    ScipyDistribution,
    Seed,
    compute_covariance,
    create_point_mass,
    get_sample_shape,
    get_tail_probability,
)
from fastbn.statistics.moments import MomentArray


@dataclass(frozen=True, eq=False, repr=False)
class NormalPosterior(Immutable):
    """In each configuration, terms ~ N(location, variance F F'), variance ~ InvGamma.

    F is `covariance_factor`. Fields have a row for each stored configuration. Results are shaped
    like `standard_errors`.
    """

    node: Name
    terms: tuple[Name, ...]
    configurations: Configurations
    location: Floats
    covariance_factor: Floats
    shape: Floats
    """Infinite if the variance is known."""
    scale: Floats
    """The scale of the inverse gamma, or else the known variance."""

    @property
    def covariance(self) -> Floats:
        """The covariance of the terms; infinite if the Student t has too few degrees of freedom."""
        factor = self.covariance_factor
        product = factor @ factor.swapaxes(1, 2) * self.compute_mean_variance()[:, None, None]
        return self._expand_to_dense(np.where(self.shape[:, None, None] > 1, product, inf))

    def compute_mean_variance(self) -> Floats:
        """Return the noise variance's mean or, where that is infinite, its mode."""
        return self._divide_scale(np.where(self.shape > 1, self.shape - 1, self.shape + 1))

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return each term's central credible interval."""
        low, high = self.compute_row_intervals(level)
        return self._expand_to_dense(low), self._expand_to_dense(high)

    def compute_row_intervals(self, level: float) -> tuple[Floats, Floats]:
        from scipy.special import ndtri, stdtrit

        tail = get_tail_probability(level)
        quantile = np.where(np.isinf(self.shape), ndtri(tail), stdtrit(2 * self.shape, tail))
        half_width = np.where(
            self.shape[:, None] > 0, -quantile[:, None] * self._compute_t_scales(), inf
        )
        return self.location - half_width, self.location + half_width

    def sample(self, n: int = 1, *, seed: Seed = None) -> Floats:
        """Return `n` draws of the terms, along a new first axis."""
        terms = self.sample_jointly(n, np.random.default_rng(seed))[0]
        return np.moveaxis(self._expand_to_dense(terms.swapaxes(0, 1)), -2, 0)

    def sample_jointly(self, n: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Return joint draws of the terms and the variance, by draw and stored configuration."""
        self._require_proper(self.shape)
        shape = np.where(np.isinf(self.shape), 1, self.shape)
        variances = self._divide_scale(
            generator.standard_gamma(shape, get_sample_shape(n, shape.shape))
        )
        noise = generator.standard_normal((n, *self.location.shape))
        offsets = np.einsum("cij,ncj->nci", self.covariance_factor, noise)
        return self.location + offsets * np.sqrt(variances)[..., None], variances

    def to_scipy(
        self, term: Name | None = None, *, given: Given | None = None
    ) -> ScipyDistribution:
        """Return one configuration's `scipy.stats.multivariate_t` or, for one `term`, `t`.

        With a known noise variance they are `multivariate_normal` and `norm`. A term of zero
        variance, such as a redundant one, is a discrete distribution of one value.
        """
        from scipy import stats

        row = self.configurations.find_given_row(self.node, given)
        location, dof = self.location[row], 2 * self.shape[row]
        self._require_proper(dof)
        if term is None:
            factor = self.covariance_factor[row]
            matrix = factor @ factor.T * self._divide_scale(self.shape)[row]
            if dof == inf:
                return stats.multivariate_normal(location, matrix, allow_singular=True)
            return stats.multivariate_t(location, matrix, dof, allow_singular=True)
        if term not in self.terms:
            raise ValueError(
                f"{term!r} is not a term of {self.node!r}: {format_values(self.terms)} are."
            )
        index = self.terms.index(term)
        center, scale = location[index], self._compute_t_scales()[row, index]
        if scale == 0:
            return create_point_mass(center)
        return stats.norm(center, scale) if dof == inf else stats.t(dof, center, scale)

    def _require_proper(self, shape: Floats) -> None:
        if not (shape > 0).all():
            raise PriorError(f"{self.node!r} has too few rows for a posterior without a prior.")

    def _compute_t_scales(self) -> Floats:
        scales: Floats = np.linalg.norm(self.covariance_factor, axis=2)
        return scales * np.sqrt(self._divide_scale(self.shape))[:, None]

    def _divide_scale(self, divisor: Floats) -> Floats:
        return self.scale / np.where(np.isinf(self.shape) | (divisor <= 0), 1, divisor)

    def _expand_to_dense(self, rows: Floats) -> Floats:
        return self.configurations.expand_to_dense(self.node, rows)

    def __repr__(self) -> str:
        return f"<Normal posterior of {self.node!r}, over {format_values(self.terms)}>"


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalRegressionPosterior(EmpiricalPosterior):
    """Draws of the terms of a Gaussian node."""

    variance: EmpiricalPosterior
    """The posterior of the noise variance."""

    @property
    def covariance(self) -> Floats:
        """The covariance of the terms, in each configuration."""
        return compute_covariance(self.pooled)

    def compute_row_intervals(self, level: float) -> tuple[Floats, Floats]:
        low, high = self.interval(level)
        return low.reshape(-1, low.shape[-1]), high.reshape(-1, low.shape[-1])


class RegressionResult(NamedTuple):
    """The statistics and diagnostics of a regression.

    Its properties have a row for each stored configuration. They are sliced only on request, since
    a view costs as much as a small regression.
    """

    values: Floats
    """The results, in the sections that `_native/regression.pyx` defines."""
    cells: Floats
    """The moments, flattened."""
    term_count: int
    prior: PseudoObservations | None
    weighted: bool

    @property
    def moments(self) -> MomentArray:
        return MomentArray(self.cells.reshape(self._row_count, -1), self.term_count)

    @property
    def sources(self) -> MomentArray:
        """The moments that were solved: the pooled moments replace those with too few rows."""
        cells = np.where(self.pooled[:, None], self._get_section("total"), self.moments.cells)
        return MomentArray(cells, self.term_count)

    @property
    def covariance_factor(self) -> Floats:
        """Without a prior, the inverse of the parents' R factor. With one, the posterior's."""
        row_count, size = self._row_count, self.term_count - (self.prior is None)
        return self._get_section("factor")[: row_count * size**2].reshape(row_count, size, size)

    @property
    def shape(self) -> Floats:
        return self._get_section("shape")

    @property
    def scale(self) -> Floats:
        """With `shape`, the posterior of the variance."""
        return self._get_section("scale")

    @property
    def log_evidence(self) -> Floats:
        """The log marginal likelihood, if there is a prior."""
        return self._get_section("log_evidence")

    @property
    def pooled(self) -> Mask:
        return self._get_section("pooled").astype(bool)

    @property
    def redundant(self) -> Mask:
        """For each continuous parent, and last the node: whether those before it determine it."""
        return self._get_section("redundant").reshape(-1, self.term_count).astype(bool)

    def mark_pooled(self, moments: MomentArray) -> RegressionResult:
        """Return the result for `moments`, given this one for a pooled cell in each row."""
        result = self._replace(values=self.values.copy(), cells=moments.cells.ravel())
        result._get_section("pooled")[:] = 1
        result._get_section("total")[:] = self.moments.cells[0]
        freeze_array(result.values)
        return result

    @property
    def _row_count(self) -> int:
        return len(self.cells) // MomentArray.get_cell_width(self.term_count)

    def _get_section(self, name: str) -> Floats:
        return regression.get_section(self.values, name, self._row_count, self.term_count)


def compute_r_factor(rows: Floats) -> Floats:
    """Return the R factor of a QR decomposition, or of each in a stack."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def compute_residual_squares(moments: MomentArray, terms: Floats, node_scale: float = 1) -> Floats:
    """Return each cell's residual sum of squares, with the node's values times `node_scale`."""
    return least_squares.compute_residual_squares(moments.cells, terms, node_scale)


def score_moments(parameters: Floats, records: Floats, has_response: bool = True) -> Floats:
    """Return the log of each row of a Gaussian factor, summed over the rows of its record.

    Unless `has_response`, the node's values count as zero.
    """
    moments = MomentArray(records, parameters.shape[1] - 2)
    squares = compute_residual_squares(moments, parameters[:, :-2], float(has_response))
    return moments.weight * parameters[:, -1] - squares * parameters[:, -2] ** 2 / 2
