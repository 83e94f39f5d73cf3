"""What the iteration loop needs of a structure and its rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastbn.arrays import Array, Floats, freeze_array
from fastbn.capabilities import Feature, UsedFeatures, require_supported
from fastbn.data.labels import Name
from fastbn.errors import DataError, format_values
from fastbn.learning.estimate import (
    cache_as_resolved,
    estimate_initial_distributions,
    estimate_nodes,
)
from fastbn.learning.incomplete.e_step import EStepModel
from fastbn.learning.incomplete.preprocessing import MissingnessSummary
from fastbn.model.lags import get_base_node
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import NativeFactor
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables

type Distributions = Mapping[Name, Distribution]
type Factors = Mapping[Name, NativeFactor]
type Priors = Mapping[Name, Prior]


class FitProblem(ABC):
    """The nodes to iterate on, and the statistics of all the others."""

    complete: Statistics
    """Of each family, over the rows in which it has no missing value."""

    def __init__(self, structure: Structure, summary: MissingnessSummary) -> None:
        self.structure, self.summary = structure, summary
        self.incomplete_nodes = find_incomplete_nodes(structure, summary)
        dependent = {x for node in self.incomplete_nodes for x in structure.get_tied_group(node)}
        self.nodes = [node for node in structure.order if node in dependent]
        """Those whose parameters depend on the missing values."""

    @abstractmethod
    def compute_expected_statistics(self, model: EStepModel) -> tuple[Statistics, float]:
        """Run the E step. Return the statistics of all the rows, and their log-likelihood."""

    @cached_property
    @abstractmethod
    def subgraph(self) -> Structure:
        """A structure that has `nodes` and their parents, with all states declared."""

    def build_model(
        self, factors: Factors, *, initial_factors: Factors | None = None
    ) -> EStepModel:
        return EStepModel(self.subgraph, factors, initial_factors=initial_factors or {})

    def prepare_iterations(self) -> None:  # noqa: B027
        """Make many calls of `compute_expected_statistics` cheaper, if possible."""

    @property
    def used_features(self) -> UsedFeatures:
        """The features of the rows that `require_supported` restricts."""
        features: dict[Feature, Sequence[Name]] = {}
        if nodes := [x for x in self.structure.continuous if x in self.summary.incomplete_columns]:
            features[Feature.MISSING_CONTINUOUS] = nodes
        if self.summary.has_fractional_weights:
            features[Feature.FRACTIONAL_WEIGHTS] = ()
        return features

    @cached_property
    def sparse_nodes(self) -> list[Name]:
        sparse_tables = self.complete.resolved_tables.sparse_tables
        return [x for index, x in enumerate(self.structure.order) if index in sparse_tables]

    @cached_property
    def initial_indices(self) -> dict[Name, int]:
        """For each of `nodes` that has lags, the index in the layout of its initial family."""
        indices = self.structure.initial_family_indices
        return {node: index for node, index in indices.items() if node in self.nodes}

    @cached_property
    def groups(self) -> dict[Name, Sequence[Name]]:
        """The tied groups of `nodes`, by their first member. An untied node is its own group."""
        groups = map(self.structure.get_tied_group, self.nodes)
        return {group[0]: group for group in groups}

    @cached_property
    def margins(self) -> dict[Name, tuple[float, float]]:
        """The mean and variance of each continuous column that has values."""
        margins = self.summary.margins
        moments = MomentArray(margins.cells.reshape(-1, 5), 1)
        columns = moments.weight, moments.mean[:, 0], moments.factor[:, 0, 0]
        return {
            node: (float(mean), float(norm**2 / weight))
            for node, weight, mean, norm in zip(margins.layout.continuous, *columns, strict=True)
            if weight > 0
        }

    @cached_property
    def label_counts(self) -> dict[Name, Floats]:
        """The observed weight of each state of each discrete column."""
        tables = self.complete.resolved_tables
        columns = enumerate(tables.layout.discrete, tables.layout.first_marginal)
        return {node: tables.get_flat_cells(index) for index, node in columns}

    @cached_property
    def cell_indices(self) -> tuple[Array, Array]:
        """The indices of the counts, and of the moments, of `nodes` among all the cells."""
        tables = self._template
        counts, moments = [], [np.empty(0, np.intp)]
        families = [*map(self.structure.get_family_index, self.nodes)]
        for index in [*families, *self.initial_indices.values()]:
            indices = np.arange(*tables.offsets[index : index + 2])
            if tables.layout.families[index].values:
                # A record starts with its row count and its weight.
                records = indices.reshape(-1, tables.layout.families[index].width)
                indices = records[:, :2].ravel()
                moments.append(records[:, 2:].ravel())
            counts.append(indices)
        return np.concatenate(counts), np.concatenate(moments)

    def sum_group_cells(
        self, statistics: Statistics, node: Name, is_initial: bool = False
    ) -> Floats:
        """Return the cells of the tied group of `node`, with a row for each."""
        indices = self.initial_indices if is_initial else self.structure.family_indices
        families = [indices[member] for member in self.groups[node]]
        return np.asarray(statistics.resolved_tables.sum_families(families))

    def replace_cells(self, cells: Floats) -> Statistics:
        """Return the statistics with `cells` for all the families."""
        tables = replace(self._template, cells=freeze_array(cells))
        return cache_as_resolved(replace(self.complete, tables=tables, is_expected=True))

    def estimate_distributions(
        self, statistics: Statistics, priors: Priors, options: EstimateOptions
    ) -> dict[Name, Distribution]:
        """Return the distributions of `nodes`."""
        return estimate_nodes(statistics, tuple(self.nodes), priors, options)

    def estimate_initial(
        self,
        statistics: Statistics,
        priors: Priors,
        options: EstimateOptions,
        transitions: Distributions,
    ) -> dict[Name, Distribution]:
        """Return the initial distributions of `nodes`, given their `estimate_distributions`."""
        transitions = dict(transitions)
        if others := tuple([x for x in self.structure.max_lags if x not in transitions]):
            transitions |= estimate_nodes(statistics, others, priors, options)
        statistics = cache_as_resolved(replace(statistics, structure=self.subgraph))
        initial = estimate_initial_distributions(statistics, options, priors, transitions)
        return {node: initial[node] for node in self.initial_indices}

    def _require_imputable(self, feature: Feature, nodes: Sequence[Name]) -> None:
        if names := [node for node in self.incomplete_nodes if node in nodes]:
            require_supported({feature: names}, Feature.MISSING_IN_FAMILY)

    def _validate_complete(self) -> None:
        """Reject the incomplete families that no E step can fill."""
        self._require_imputable(Feature.SPARSE, self.sparse_nodes)
        self.complete.validate_states()
        if self.nodes and (
            empty := [x for x in self.structure.continuous if x not in self.margins]
        ):
            raise DataError(
                f"No row has a value for {format_values(empty)}, and only discrete nodes can be "
                "hidden."
            )

    @cached_property
    def _template(self) -> Tables:
        """The complete rows' tables, with levels that resolve to themselves."""
        tables = self.complete.resolved_tables
        levels = [x._replace(orders=frozenset({tuple(x.labels)})) for x in tables.levels]
        return replace(tables, levels=levels, weighted=True)


def find_incomplete_nodes(structure: Structure, summary: MissingnessSummary) -> list[Name]:
    """Return the nodes whose factor depends on a column that has missing values."""
    return [
        node
        for node in structure.order
        if not summary.incomplete_columns.isdisjoint(
            (
                *map(get_base_node, structure.parents[node]),
                node,
                *structure.node_types[node].extra_columns,
            )
        )
    ]
