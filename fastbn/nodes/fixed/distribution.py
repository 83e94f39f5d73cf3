"""A given distribution, with the rows that a fit counted for its node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan
from typing import Any, NoReturn, Self

import numpy as np

from fastbn.arrays import Array, Floats, freeze_array
from fastbn.data.labels import Label
from fastbn.errors import DataError, Hint, PriorError
from fastbn.nodes.conjugate import ConjugateDistribution
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import Factor, GaussianFactor
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.fixed.likelihood import LikelihoodSum, score_rows
from fastbn.nodes.gaussian.posterior import score_moments
from fastbn.nodes.parameter_table import ParameterTable
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.record import Record
from fastbn.statistics.sparse import SparseTable, ravel_codes


@dataclass(frozen=True, eq=False, repr=False)
class FixedDistribution(ConjugateDistribution):
    """Its prior and its posterior are a point mass, so every method leaves it as it is.

    It has the attributes of `source`, such as `table` or `coefficients`.
    """

    source: Distribution
    statistics: FamilyStatistics | None = None

    supports_joint_draws = True
    free_parameters = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "source":  # As while unpickling.
            raise AttributeError(name)
        return getattr(self.source, name)

    def __dir__(self) -> list[str]:
        return dir(self.source)

    @property
    def parent_states(self) -> dict[Any, tuple[Label, ...]]:
        return self.source.parent_states

    @property
    def posterior(self) -> NoReturn:
        raise PriorError(f"{self.node!r} is fixed, so it has no posterior or standard errors.")

    standard_errors = posterior

    @cached_property
    def totals(self) -> Floats:
        row_count, statistics = len(self.source.totals), self.statistics
        if statistics is None:
            return np.zeros(row_count)
        if isinstance(statistics.optimizer_result, LikelihoodSum):
            return np.array([statistics.optimizer_result.weight])
        weights = self._occupied.cells[:, 1 if len(statistics.epsilons) else 0]
        if row_count == 1:
            return weights.sum(keepdims=True)
        return np.bincount(self._configuration_rows, weights, row_count).astype(np.float64)

    @property
    def counts(self) -> Array:
        """The rows in each cell, or in each configuration of a continuous node."""
        if (statistics := self.statistics) is None:
            return getattr(self.source, "counts", self.totals)
        is_discrete = not len(statistics.epsilons)
        counts = (
            statistics.counts if is_discrete else self.totals.reshape(self.configurations.shape)
        )
        return freeze_array(counts.astype(np.float64 if statistics.weighted else np.int64))[()]

    def compute_log_likelihood(self) -> float:
        if (statistics := self.statistics) is None:
            return 0
        if isinstance(result := statistics.optimizer_result, LikelihoodSum):
            if isnan(result.log_likelihood):
                raise DataError(
                    t"{self.node!r} has no sufficient statistics, so its score under the fixed "
                    t"parameters needs the rows. Pass {Hint('fixed')} to fit."
                )
            return result.log_likelihood
        if not len(statistics.epsilons):
            return float(np.sum(self._occupied.cells[:, 0] * self._cell_logs))
        factor = self.to_factor()
        assert isinstance(factor, GaussianFactor)
        parameters = factor.parameters[self._configuration_rows]
        return float(score_moments(parameters, self._occupied.cells).sum())

    def compute_log_evidence(self) -> float:
        return self.compute_log_likelihood()

    def get_diagnostics(self) -> dict[str, object]:
        return {"fixed": True}

    def collect_warnings(self) -> list[str]:
        statistics = self.statistics
        if statistics is None or statistics.optimizer_result or len(statistics.epsilons):
            return []
        if not len(impossible := np.flatnonzero(self._cell_logs == -inf)):
            return []
        family, (keys, cells) = statistics.family, self._occupied
        axes = zip((*family.configurations.states, family.states), keys, strict=True)
        labels = [states[codes[impossible[0]]] for states, codes in axes]
        example = dict(zip((*self.parents, self.node), labels, strict=True))
        return [
            f"The fixed distribution of {self.node!r} gives a probability of zero to "
            f"{cells[impossible].sum():,.6g} rows, such as {example!r}. They count for the other "
            "nodes, but the log-likelihood is -inf."
        ]

    def get_unseen_configurations(self) -> tuple[int, Iterator[tuple[Label, ...]]]:
        """No configuration needs rows."""
        return 0, iter(())

    def get_parameters(self) -> dict[str, Floats]:
        return self.source.get_parameters()

    def to_factor(self) -> Factor:
        return self.source.to_factor()

    def to_record(self) -> Record:
        return self.source.to_record()

    def to_parameter_table(self) -> ParameterTable:
        table = self.source.to_parameter_table()
        description = "; ".join(filter(None, ["fixed", table.description]))
        table = replace(table, description=description, compute_interval=None, interval_type=None)
        if self.statistics is None:
            return table
        table = replace(table, weighted=self.statistics.weighted)
        if table.layout == "coefficients":
            counts = np.broadcast_to(self.totals, (table.configurations.stored_count, 1))
        elif table.configurations == self.configurations:
            counts = np.reshape(self.counts, (len(self.totals), -1))
        else:
            return table
        shape = (len(counts), len(table.columns))
        return replace(table, totals=self.totals, counts=np.broadcast_to(counts, shape))

    def rename_family(self, family: Family) -> Self:
        return replace(self, source=self.source.rename_family(family))

    def sample_parameters(self, generator: np.random.Generator) -> Self:
        return replace(self, statistics=None)

    def to_parameter_array(self) -> Floats:
        """Return the free parameters, of which there are none."""
        return np.empty(0)

    def with_parameter_array(self, parameters: Floats) -> Self:
        return self

    def with_joint_draws(self, mean: Floats, draws: Floats) -> Self:
        return self

    def remove_posterior(self) -> Self:
        return self

    def compute_log_prior(self, options: EstimateOptions) -> float:
        return 0

    def to_expected_log_factors(self) -> Sequence[Factor]:
        return [self.to_factor()]

    def fill_empty_configurations(self, start: Factor) -> Self:
        return self

    @cached_property
    def _occupied(self) -> SparseTable:
        assert self.statistics is not None
        return self.statistics.list_occupied_cells()

    @property
    def _configuration_rows(self) -> Array:
        """The index of the parents' configuration in each occupied cell."""
        shape, (keys, cells) = self.configurations.shape, self._occupied
        return ravel_codes(keys[: len(shape)], shape, len(cells))

    @property
    def _cell_logs(self) -> Floats:
        """The log probability of each occupied cell of a discrete family."""
        keys, cells = self._occupied
        columns = dict(zip((*self.parents, self.node), keys, strict=True))
        return score_rows(self.to_factor(), len(cells), columns)
