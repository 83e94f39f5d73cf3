"""A discrete node with discrete parents: a table of probabilities."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastbn._native.estimation import estimate_tables, score_tables
from fastbn.arrays import Array, Floats, freeze_array
from fastbn.data.labels import Label, Name
from fastbn.errors import Expression, Hint, PriorError
from fastbn.nodes.configurations import Configurations, Given, encode_state
from fastbn.nodes.conjugate import ConjugateDistribution
from fastbn.nodes.distribution import Distribution, Point
from fastbn.nodes.factors import DenseFactor, Factor, build_dense_factor
from fastbn.nodes.family import Family
from fastbn.nodes.parameter_table import Cells, Matrix, ParameterTable, index_interval
from fastbn.nodes.posteriors import EmpiricalPosterior
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.record import Record
from fastbn.nodes.table.posterior import DirichletPosterior, compute_beta_interval
from fastbn.nodes.table.priors import FixedTablePrior, PseudoCounts, Uniform, to_dense_pseudo_counts
from fastbn.statistics import sparse

MIN_PROBABILITY = 1e-100
"""Replaces a zero in the mode of a Dirichlet, where its density is infinite."""


class TableDistribution(Distribution):
    """Arrays have an axis for each parent, in the order given, and the node's own state last."""

    table: Floats
    weights: Floats
    """The counts, as floats."""
    pseudo_counts: PseudoCounts | None
    weighted: bool

    may_warn = False
    _public_names = ("table", "counts", "posterior", "probability")

    @property
    def parents(self) -> tuple[Name, ...]:  # type: ignore[override]
        return self.configurations.parents

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.configurations.shape, len(self.states))

    @cached_property
    def counts(self) -> Array:
        """The rows in each cell, without the prior: integers, unless the rows had weights."""
        return self.weights if self.weighted else freeze_array(self.weights.astype(np.int64))

    @property
    def posterior(self) -> DirichletPosterior | EmpiricalPosterior:
        """A Dirichlet distribution for each row or, after `Gibbs`, the draws."""
        self.require_posterior()
        return self.conjugate_posterior if self.joint_draws is None else self.joint_posterior

    @cached_property
    def conjugate_posterior(self) -> DirichletPosterior:
        alpha = freeze_array(self.weights + to_dense_pseudo_counts(self._get_pseudo_counts()))
        configurations = self.configurations._replace(keys=None)
        return DirichletPosterior(self.node, self.states, configurations, alpha)

    @property
    def free_parameters(self) -> int:
        return (len(self.states) - 1) * self.configurations.possible_count

    def probability(self, state: object, given: Given | None = None) -> float:
        """Return the probability of `state`. `given` maps each parent to its state."""
        codes = self.configurations.encode_given(self.node, given)
        codes.append(encode_state(self.node, self.states, state))
        return float(self.get_cell_probabilities(codes)[0])

    @abstractmethod
    def get_cell_probabilities(self, codes: Sequence[Array]) -> Floats:
        """Return the entry for each row of the parents' and the node's codes, none missing."""

    @abstractmethod
    def get_occupied_cells(self) -> tuple[Floats, Floats]:
        """Return the counts that are not zero, and the probabilities of their cells."""

    @abstractmethod
    def _get_matrices(self) -> tuple[Matrix, Matrix]:
        """Return the probabilities and the counts, by stored configuration and state."""

    def compute_log_likelihood(self) -> float:
        counts, probabilities = self.get_occupied_cells()
        with np.errstate(divide="ignore"):
            return float((counts * np.log(probabilities)).sum())

    def sample_parameters(self, generator: np.random.Generator) -> DenseTableDistribution:
        return self.with_parameter_array(freeze_array(self.posterior.sample(seed=generator)[0]))

    def to_parameter_array(self) -> Floats:
        return self.table

    def with_parameter_array(self, parameters: Floats) -> DenseTableDistribution:
        configurations = self.configurations._replace(keys=None)
        counts = np.broadcast_to(0.0, parameters.shape)
        return DenseTableDistribution(self.node, self.states, configurations, parameters, counts)

    def are_draws_valid(self, draws: Floats) -> bool:
        return bool(draws.min() >= 0)

    def to_parameter_table(self) -> ParameterTable:
        probabilities, counts = self._get_matrices()
        has_posterior = self.pseudo_counts is not None and not self.is_imputed
        return ParameterTable(
            layout="probabilities",
            symbol="P",
            node=self.node,
            parents=self.parents,
            configurations=self.configurations,
            columns=self.states,
            estimates=probabilities,
            totals=self.totals if self.totals.any() else None,
            counts=counts,
            weighted=self.weighted,
            compute_interval=self._compute_cell_intervals,
            interval_type="credible" if has_posterior else None,
        )

    def _compute_cell_intervals(self, level: float, cells: Cells) -> Sequence[Floats]:
        """Under a conjugate posterior, only the selected `cells` are evaluated."""
        self.require_posterior()
        state_count = len(self.states)
        if self.joint_draws is not None:
            return index_interval(self.joint_posterior.interval, state_count)(level, cells)
        if isinstance(prior := self._get_pseudo_counts(), Uniform):
            row_alphas = self.totals[cells[0]] + prior.alpha * state_count
            cell_alphas = self._get_matrices()[1][cells] + prior.alpha
            return compute_beta_interval(cell_alphas, row_alphas, level)
        alpha = self.conjugate_posterior.alpha.reshape(-1, state_count)
        return compute_beta_interval(alpha[cells], alpha.sum(axis=1)[cells[0]], level)

    def _get_pseudo_counts(self) -> PseudoCounts:
        if self.pseudo_counts is None:
            raise PriorError(
                t"{self.node!r} has no prior, so it has no posterior. "
                t"Fit with one, such as {Hint('prior', Expression('Dirichlet(1)'))}."
            )
        return self.pseudo_counts


@dataclass(frozen=True, eq=False, repr=False)
class DenseTableDistribution(TableDistribution, ConjugateDistribution):
    node: Name
    states: tuple[Label, ...]
    configurations: Configurations
    table: Floats
    """P(node | parents), with an axis for each parent and the node's states last."""
    weights: Floats
    pseudo_counts: PseudoCounts | None = None
    weighted: bool = False

    parameter_names = ("table",)
    supports_joint_draws = True

    @classmethod
    def from_counts(
        cls,
        family: Family,
        counts: Floats,
        pseudo_counts: PseudoCounts | None,
        point: Point,
        weighted: bool,
    ) -> DenseTableDistribution:
        """Return the posterior mean or mode. A row that has no mode gets its mean."""
        ranges = counts.ravel(), [0], [counts.size], [counts.shape]
        (table,), _ = estimate_tables(*ranges, [pseudo_counts], point == "mode")
        node, states, configurations = family.node, family.states, family.configurations
        return cls(node, states, configurations, table, counts, pseudo_counts, weighted)

    @cached_property
    def totals(self) -> Floats:
        totals: Floats = self.weights.reshape(-1, len(self.states)).sum(axis=1)
        return totals

    def get_cell_probabilities(self, codes: Sequence[Array]) -> Floats:
        return self.table.ravel()[sparse.ravel_codes(codes, self.shape, len(codes[0]))]

    def get_occupied_cells(self) -> tuple[Floats, Floats]:
        is_occupied = self.weights > 0
        return self.weights[is_occupied], self.table[is_occupied]

    def compute_log_evidence(self) -> float:
        ranges = self.weights.ravel(), [0], [self.weights.size], [self.weights.shape]
        return score_tables(*ranges, [self._get_pseudo_counts()])[0][0]

    def to_factor(self) -> DenseFactor:
        return build_dense_factor(self.table)

    def to_point_factor(self, options: EstimateOptions) -> DenseFactor:
        if self.pseudo_counts is None or options.point != "mode":
            return self.to_factor()
        return build_dense_factor(np.maximum(self.table, MIN_PROBABILITY))

    def to_expected_log_factors(self) -> list[DenseFactor]:
        from scipy.special import digamma

        alpha = self.conjugate_posterior.alpha
        totals = alpha.sum(axis=-1, keepdims=True)
        # The prior excludes a cell in which it has no pseudo-count.
        is_possible = np.asarray(to_dense_pseudo_counts(self._get_pseudo_counts()) > 0)
        positive_alpha: Floats = np.where(is_possible, alpha, 1)
        positive_totals: Floats = np.where(totals > 0, totals, 1)
        logs: Floats = digamma(positive_alpha) - digamma(positive_totals)
        logs = np.where(is_possible, logs, -np.inf)
        return [DenseFactor(np.exp(logs), logs)]

    def compute_log_prior(self, options: EstimateOptions) -> float:
        if self.pseudo_counts is None:
            return 0
        offset = 1 if options.point == "mode" else 0
        exponents = to_dense_pseudo_counts(self.pseudo_counts) - offset
        return float(np.sum(exponents * np.log(np.maximum(self.table, MIN_PROBABILITY))))

    def fill_empty_configurations(self, start: Factor) -> Self:
        if self.pseudo_counts is not None or not isinstance(start, DenseFactor):
            return self
        is_empty = self.totals.reshape(*self.shape[:-1], 1) == 0
        return replace(self, table=freeze_array(np.where(is_empty, start.parameters, self.table)))

    def get_resolved_prior(self) -> FixedTablePrior | None:
        return None if self.pseudo_counts is None else FixedTablePrior(self.pseudo_counts)

    def to_record(self) -> Record:
        fields = {"probabilities": self.table}
        if isinstance(self.pseudo_counts, np.ndarray):
            fields["pseudo_counts"] = self.pseudo_counts
        return Record("table", fields)

    def _get_matrices(self) -> tuple[Floats, Floats]:
        shape = (-1, len(self.states))
        return self.table.reshape(shape), self.weights.reshape(shape)
