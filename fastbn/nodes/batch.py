"""The statistics of many families of one node type, with a list for each field.

A node type that works on these lists makes no Python call for each node.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

from fastbn._native.levels import have_states
from fastbn._native.objects import create_named_tuples, gather_items, look_up_names
from fastbn.arrays import Floats
from fastbn.data.labels import Label, Name
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.optimizer import OptimizerResult
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables


class FamilyColumns(NamedTuple):
    """What the structure and the states determine. Each list has an entry for each family."""

    nodes: list[Name]
    parents: list[tuple[Name, ...]]
    states: list[tuple[Label, ...]]
    configurations: list[Configurations]
    parent_nodes: list[tuple[Name, ...]]
    continuous_nodes: tuple[Name, ...]
    """All the continuous nodes of the network."""
    starts: list[int]
    stops: list[int]
    """With `starts`, the range of the family's cells."""
    shapes: list[tuple[int, ...]]
    """The number of states of each discrete column of the statistics."""
    value_columns: list[tuple[int, ...]]
    """The continuous columns of the statistics, as indices of `value_nodes`."""
    value_nodes: Sequence[Name]
    """The node of each continuous column, which may be a lag of it."""

    def list_families(self) -> list[Family]:
        return create_named_tuples(Family, *self[:5], repeat(self.continuous_nodes))


class FamilyBatch(NamedTuple):
    """Families whose statistics are dense, and which are not tied."""

    columns: FamilyColumns
    cells: Floats
    epsilons: Floats
    """The machine epsilon of each of `columns.value_nodes`."""
    weighted: bool
    optimizer_results: Mapping[Name, OptimizerResult]

    def list_statistics(self) -> list[FamilyStatistics]:
        """Return each family's statistics, as `NodeType.estimate_distribution` takes them."""
        columns = self.columns
        ranges = zip(columns.starts, columns.stops, columns.value_columns, strict=True)
        return [
            FamilyStatistics(
                family,
                self.cells[start:stop].reshape(-1, MomentArray.get_cell_width(len(values))),
                [*shape],
                self.epsilons.take(values),
                self.weighted,
                self.optimizer_results.get(family.node),
            )
            for family, shape, (start, stop, values) in zip(
                columns.list_families(), columns.shapes, ranges, strict=True
            )
        ]


class FamilyScores(NamedTuple):
    """Each list has an entry for each family."""

    log_probabilities: list[float]
    """The log marginal likelihood or, for a family without a prior, the log-likelihood."""
    free_parameters: list[int]
    weights: list[float]
    """The total weight of the family's rows."""

    @classmethod
    def from_distributions(
        cls, distributions: Sequence[Distribution], priors: Iterable[object | None]
    ) -> FamilyScores:
        """Score fitted `distributions`, given the prior or None that each was fitted with."""
        return cls(
            [
                x.compute_log_likelihood() if prior is None else x.compute_log_evidence()
                for x, prior in zip(distributions, priors, strict=True)
            ],
            [x.free_parameters for x in distributions],
            [float(x.totals.sum()) for x in distributions],
        )


class BatchSelector:
    """Selects the same families from any tables of one layout."""

    def __init__(
        self,
        layout: Layout,
        family_indices: Mapping[Name, int],
        parents: Mapping[Name, tuple[Name, ...]],
        lagged_nodes: Mapping[Name, Name],
        continuous_nodes: tuple[Name, ...],
    ) -> None:
        """`family_indices` names the families, and `lagged_nodes` has the node of each lag."""
        self._nodes, self._indices = [*family_indices], [*family_indices.values()]
        self._parents = self._parent_nodes = [parents[node] for node in self._nodes]
        self._continuous_nodes, self._value_nodes = continuous_nodes, layout.continuous
        if lagged_nodes:
            nodes = {x: x for x in (*layout.discrete, *layout.continuous)} | {**lagged_nodes}
            self._parent_nodes = [tuple([nodes[x] for x in names]) for names in self._parents]
            self._value_nodes = tuple([nodes[name] for name in layout.continuous])
        axes = layout.axis_indices
        self._node_axes = [*map(axes.get, self._nodes)]
        self._parent_axes = look_up_names(axes, self._parents)
        self._discrete_parents = gather_items([*layout.discrete], self._parent_axes)
        families = [layout.families[index] for index in self._indices]
        self._axes = [family.axes for family in families]
        self._value_columns = [family.values for family in families]
        self._cached: tuple[list[tuple[Label, ...]], FamilyColumns] | None = None

    def select_batch(
        self, tables: Tables, optimizer_results: Mapping[Name, OptimizerResult]
    ) -> FamilyBatch:
        """Return the batch in `tables`, whose states must be resolved."""
        cached = self._cached
        # Updates, EM iterations and repeated fits usually have the same states.
        if cached is None or not have_states(tables.levels, cached[0]):
            states = [tuple(levels.labels) for levels in tables.levels]
            cached = self._cached = states, self._build_columns(tables, states)
        return FamilyBatch(
            cached[1], tables.cells, tables.epsilons, tables.weighted, optimizer_results
        )

    def _build_columns(self, tables: Tables, states: list[tuple[Label, ...]]) -> FamilyColumns:
        parent_states, offsets = gather_items(states, self._parent_axes), tables.offsets
        return FamilyColumns(
            self._nodes,
            self._parents,
            [() if axis is None else states[axis] for axis in self._node_axes],
            create_named_tuples(
                Configurations, self._discrete_parents, parent_states, repeat(None)
            ),
            self._parent_nodes,
            self._continuous_nodes,
            [offsets[index] for index in self._indices],
            [offsets[index + 1] for index in self._indices],
            gather_items(tables.sizes, self._axes),
            self._value_columns,
            self._value_nodes,
        )
