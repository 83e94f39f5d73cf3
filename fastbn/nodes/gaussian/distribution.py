"""A continuous node: a linear regression for each configuration of its discrete parents."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import inf, pi
from typing import Self

import numpy as np

from fastbn.arrays import Array, Floats, Mask, freeze_array
from fastbn.data.labels import Name
from fastbn.errors import PriorError, format_values
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.conjugate import ConjugateDistribution, VarianceFloor
from fastbn.nodes.deferred import deferred_field, get_complete_state
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import Factor, GaussianFactor, build_gaussian_factor
from fastbn.nodes.gaussian import conjugate
from fastbn.nodes.gaussian.posterior import (
    EmpiricalRegressionPosterior,
    NormalPosterior,
    RegressionResult,
    compute_residual_squares,
)
from fastbn.nodes.parameter_table import (
    Footnote,
    IntervalType,
    LazyMatrix,
    ParameterTable,
    index_interval,
)
from fastbn.nodes.posteriors import EmpiricalPosterior
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.record import Record, RecordValue

COLLAPSED_FRACTION = 1e-3
"""An underdetermined configuration has collapsed if it has this fraction of the pooled variance."""
POOLED_NOTE = "too few rows: pooled over all configurations"


@dataclass(frozen=True, eq=False, repr=False)
class GaussianDistribution(ConjugateDistribution):
    """Arrays are indexed first by the discrete parents, in the order given.

    The fields have a row for each stored configuration and, if the family is sparse, a last row
    for all the others.
    """

    node: Name
    parents: tuple[Name, ...]
    configurations: Configurations
    term_values: Floats
    """The intercept, then the coefficients."""
    variances: Floats
    floors: Floats = deferred_field()  # noqa: RUF009  (a descriptor)
    """The rounding error of the residual: the minimum standard deviation that densities use."""
    fit_result: RegressionResult | None = deferred_field(None)  # noqa: RUF009  (a descriptor)
    may_warn: bool = False
    """Whether `fit_result` has a redundant column."""

    parameter_names = ("term_values", "variances")
    _public_names = (
        "continuous_parents",
        "terms",
        "intercept",
        "coefficients",
        "variance",
        "standard_errors",
        "counts",
        "posterior",
    )

    def __getstate__(self) -> dict[str, object]:
        return get_complete_state(self)

    @cached_property
    def continuous_parents(self) -> tuple[Name, ...]:
        """The parents that have a coefficient."""
        return tuple(name for name in self.parents if name not in self.configurations.parents)

    @property
    def terms(self) -> tuple[Name, ...]:
        """The labels of the last axis of `standard_errors` and of the posterior."""
        return ("intercept", *self.continuous_parents)

    @property
    def intercept(self) -> Floats:
        """The mean where every continuous parent is 0. Without discrete parents, a scalar."""
        if not self.configurations.parents:
            return self.term_values[0, 0]  # type: ignore[no-any-return]
        return self._expand_to_dense(self.term_values[:, 0])

    @property
    def coefficients(self) -> Floats:
        """Its last axis runs over the continuous parents."""
        if not self.configurations.parents:
            return self.term_values[0, 1:]
        return self._expand_to_dense(self.term_values[:, 1:])

    @property
    def variance(self) -> Floats:
        """The variance of the noise. Without discrete parents, a scalar."""
        if not self.configurations.parents:
            return self.variances[0]  # type: ignore[no-any-return]
        return self._expand_to_dense(self.variances)

    @property
    def standard_errors(self) -> Floats:
        """The intercept's first. They use `variance`; under a prior, they are the posterior's."""
        self.require_posterior()
        return self._expand_to_dense(self._compute_standard_errors())

    @property
    def counts(self) -> Array:
        """The rows in each configuration: integers, unless the rows had weights."""
        return self._expand_to_dense(self._get_counts())

    @property
    def standard_deviations(self) -> Floats:
        """By stored row, the standard deviation that densities use."""
        return np.maximum(np.sqrt(self.variances), self.floors)

    @cached_property
    def posterior(self) -> NormalPosterior | EmpiricalRegressionPosterior:
        """The conjugate posterior or, after `Gibbs`, the draws.

        Without a prior it is that of a flat one, whose intervals are the classical t intervals.
        """
        self.require_posterior()
        if self.joint_draws is None:
            return self.conjugate_posterior
        shape = (*self.joint_draws.shape[:2], *self.configurations.shape, -1)
        draws = self.joint_draws.reshape(shape)
        variance = EmpiricalPosterior(self.node, draws[..., -1])
        return EmpiricalRegressionPosterior(self.node, draws[..., :-1], variance)

    @cached_property
    def conjugate_posterior(self) -> NormalPosterior:
        result = self._get_fit_result()
        factor = result.covariance_factor
        if result.prior is None:
            parent_factor = factor
            factor = np.zeros((len(parent_factor), len(self.terms), len(self.terms)))
            sources = result.sources
            factor[:, 0, 0] = sources.weight**-0.5
            factor[:, 0, 1:] = -np.einsum("cij,ci->cj", parent_factor, sources.mean[:, :-1])
            factor[:, 1:, 1:] = parent_factor
        arrays = (self.term_values, factor, result.shape, result.scale)
        return NormalPosterior(self.node, self.terms, self.configurations, *arrays)

    @property
    def totals(self) -> Floats:
        return self._get_counts()[: self.configurations.stored_count].astype(np.float64)

    @property
    def free_parameters(self) -> int:
        return (len(self.terms) + 1) * self.configurations.possible_count

    def compute_log_likelihood(self) -> float:
        moments = self._get_fit_result().moments
        squares = compute_residual_squares(moments, self.term_values)
        variances = self.standard_deviations**2
        return float(-np.sum(moments.weight * np.log(2 * pi * variances) + squares / variances) / 2)

    def compute_log_evidence(self) -> float:
        result = self._get_fit_result()
        if result.prior is None:
            return super().compute_log_evidence()
        return float(result.log_evidence.sum())

    def sample_parameters(self, generator: np.random.Generator) -> GaussianDistribution:
        term_values, variances = self.conjugate_posterior.sample_jointly(1, generator)
        return self._with_parameters(freeze_array(term_values[0]), freeze_array(variances[0]))

    @property
    def supports_joint_draws(self) -> bool:
        return self.configurations.keys is None

    def to_parameter_array(self) -> Floats:
        """Return, for each configuration, the terms and then the variance."""
        return np.column_stack([self.term_values, self.variances])

    def with_parameter_array(self, parameters: Floats) -> GaussianDistribution:
        return self._with_parameters(parameters[:, :-1], parameters[:, -1])

    def are_draws_valid(self, draws: Floats) -> bool:
        return bool(draws[..., -1].min() >= 0)

    def get_diagnostics(self) -> dict[str, object]:
        if self.fit_result is None:
            return {}
        is_pooled = self.fit_result.pooled[: self.configurations.stored_count] & (self.totals > 0)
        diagnostics: dict[str, object] = {
            "pooled": self.configurations.get_labels(np.flatnonzero(is_pooled)),
            "redundant": self._get_redundant_parents(),
            "deterministic": bool(self.fit_result.redundant[:, -1].any()),
        }
        nonempty = {name: value for name, value in diagnostics.items() if value}
        return nonempty | super().get_diagnostics()

    def collect_warnings(self) -> list[str]:
        if self.fit_result is None or not self.may_warn:
            return []
        warnings = []
        scope = " in some configurations" if self.configurations.parents else ""
        if parents := self._get_redundant_parents():
            warnings.append(
                f"{self.node!r} has redundant parents{scope}, constant or collinear with earlier "
                f"ones: {format_values(parents)}. Their coefficients are 0."
            )
        if self.fit_result.redundant[:, -1].any():
            warnings.append(
                f"{self.node!r} is deterministic{scope}: its variance is zero to within rounding."
            )
        return warnings

    def to_factor(self) -> GaussianFactor:
        keys = self.configurations.keys
        return build_gaussian_factor(self.term_values, self.variances, self.floors, keys)

    def to_expected_log_factors(self) -> list[GaussianFactor]:
        return conjugate.build_expected_log_factors(self.conjugate_posterior)

    def compute_log_prior(self, options: EstimateOptions) -> float:
        result, variances = self._get_fit_result(), self.standard_deviations**2
        return conjugate.compute_log_prior(result, self.term_values, variances, options)

    def fill_empty_configurations(self, start: Factor) -> Self:
        if self._get_fit_result().prior or not isinstance(start, GaussianFactor):
            return self
        assert start.variances is not None
        is_empty, standard_deviations = self.totals == 0, 1 / start.parameters[:, -2]
        is_floored = ~np.isclose(standard_deviations, np.sqrt(start.variances), rtol=1e-12, atol=0)
        floors = np.where(is_empty, np.where(is_floored, standard_deviations, 0), self.floors)
        filled = self._replace_rows(is_empty, start.parameters[:, :-2], start.variances)
        return replace(filled, floors=floors)

    def apply_variance_floor(
        self, floor: VarianceFloor, previous: Distribution | Factor | None
    ) -> tuple[Self, bool]:
        """Keep the previous parameters of an underdetermined configuration, then apply the floor.

        The pooled regression, which such a configuration starts from, changes with the other rows
        and could lower the objective.
        """
        if (result := self._get_fit_result()).prior:
            return self, False
        estimate = self
        if isinstance(previous, GaussianDistribution):
            previous_variances = previous.variances
            if np.count_nonzero(is_pooled := result.pooled):
                is_pooled &= result.moments.weight > 0
                estimate = self._replace_rows(is_pooled, previous.term_values, previous_variances)
        elif isinstance(previous, GaussianFactor) and previous.variances is not None:
            previous_variances = np.where(previous.variances > 0, previous.variances, inf)
        else:
            previous_variances = np.full(len(self.variances), inf)
        floors = conjugate.compute_floors(result, floor, self.variances, previous_variances)
        if estimate is self and not np.count_nonzero(self.variances < floors):
            return self, False
        has_rows = result.moments.weight > 0
        is_low = estimate.variances < np.maximum(floors, COLLAPSED_FRACTION * self.variances)
        variances = freeze_array(np.maximum(estimate.variances, floors))
        return replace(estimate, variances=variances), bool((has_rows & is_low).any())

    def to_record(self) -> Record:
        fields: dict[str, RecordValue] = {
            "terms": self.term_values,
            "variances": self.variances,
            "floors": self.floors,
        }
        if self.configurations.keys is not None:
            fields["keys"] = self.configurations.keys
        return Record("gaussian", fields)

    def to_parameter_table(self) -> ParameterTable:
        result, counts = self.fit_result, self._get_counts()
        interval_type: IntervalType | None = None
        if result and not self.is_imputed:
            interval_type = "confidence" if result.prior is None else "credible"
        standard_errors = LazyMatrix(self._compute_standard_errors)
        return ParameterTable(
            layout="regressions",
            symbol="N",
            node=self.node,
            parents=self.parents,
            configurations=self.configurations,
            columns=self.terms,
            estimates=self.term_values,
            cell_statistics={"standard_error": standard_errors} if result else {},
            row_parameters={"variance": self.variances},
            totals=self.totals if result else None,
            counts=np.broadcast_to(counts[:, None], self.term_values.shape),
            weighted=counts.dtype.kind == "f",
            compute_interval=index_interval(
                lambda level: self.posterior.compute_row_intervals(level), len(self.terms)
            ),
            interval_type=interval_type,
            footnote=Footnote(result.pooled, POOLED_NOTE) if result else None,
        )

    def _replace_rows(self, row_mask: Mask, term_values: Floats, variances: Floats) -> Self:
        term_values = freeze_array(np.where(row_mask[:, None], term_values, self.term_values))
        variances = freeze_array(np.where(row_mask, variances, self.variances))
        return replace(self, term_values=term_values, variances=variances)

    def _with_parameters(self, term_values: Floats, variances: Floats) -> GaussianDistribution:
        return GaussianDistribution(
            self.node, self.parents, self.configurations, term_values, variances, self.floors
        )

    def _get_redundant_parents(self) -> list[Name]:
        is_redundant = self._get_fit_result().redundant.any(axis=0)
        return list(compress(self.continuous_parents, is_redundant))

    def _compute_standard_errors(self) -> Floats:
        if self.is_imputed:
            return np.full(self.term_values.shape, np.nan)
        if self.joint_draws is not None:
            return self.joint_posterior.deviation[:, :-1]
        posterior = self.conjugate_posterior
        has_prior = self._get_fit_result().prior is not None
        variances = posterior.compute_mean_variance() if has_prior else self.variances
        norms: Floats = np.linalg.norm(posterior.covariance_factor, axis=2)
        return norms * np.sqrt(variances)[:, None]

    def _get_counts(self) -> Array:
        if self.fit_result is None:
            return np.zeros(len(self.variances), np.int64)
        weight = self.fit_result.moments.weight
        return weight if self.fit_result.weighted else weight.astype(np.int64)

    def _get_fit_result(self) -> RegressionResult:
        if self.fit_result is None:
            raise PriorError(f"{self.node!r} was given, not fitted, so it has no posterior.")
        return self.fit_result

    def _expand_to_dense(self, rows: Array) -> Array:
        """Return an array with an axis for each discrete parent; a scalar in place of 0 axes."""
        return self.configurations.expand_to_dense(self.node, rows)[()]
