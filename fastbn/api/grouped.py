"""A network for each group of rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from fastbn.api.batch_queries import BatchQueries
from fastbn.api.network import Network
from fastbn.api.stored import Default
from fastbn.api.updating import build_update_options, split_update_data
from fastbn.data.labels import Label, Name
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.errors import DataError, emit_warnings
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.routing import RoutedNetwork
from fastbn.learning.grouped.fitting import update_groups
from fastbn.model.graph import Graph
from fastbn.model.grouped import (
    GroupedParameters,
    GroupedStatistics,
    GroupMapping,
)
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.prior import PriorOption
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    from fastbn.api.node_view import NodeView

MAX_PAGE_GROUPS = 1024
MAX_PAGE_CELLS = 2**21
CACHED_PAGES = 8
CACHED_NETWORKS = 1024


class GroupedNetwork(GroupMapping[Network], BatchQueries):
    """A read-only mapping from each group's label to its `Network`. All have the same states.

    It comes from `fit(group_by=...)`, `estimate` or `load`. The methods that take rows evaluate
    each with the network of its group, and those without a group with `pooled`.
    """

    _public_names = (
        *("structure", "group_by", "statistics", "pooled", "prior", "report", "rows"),
        *("update", "route_by", "log_likelihood", "predict", "predict_proba", "impute"),
        *("log_likelihood_batches", "predict_batches", "impute_batches"),
    )

    def __init__(self, parameters: GroupedParameters, routing: ColumnOption | None = None) -> None:
        self.parameters = parameters
        self._routing = parameters.group_by if routing is None else routing

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.parameters.labels

    @property
    def structure(self) -> Structure:
        """The graph and the declarations about its nodes, which all groups share."""
        return self.parameters.template.fitted_structure

    @property
    def group_by(self) -> Name | None:
        """The column of the labels, or None if they were an array."""
        return self.parameters.group_by

    @property
    def statistics(self) -> GroupedStatistics | None:
        """The statistics of the groups, or None after an iterative fit."""
        return self.parameters.statistics

    @property
    def pooled(self) -> Network | None:
        """The fit to the rows of all the groups, or None after an iterative fit."""
        pooled = self.parameters.pooled
        return None if pooled is None else Network(pooled)

    @property
    def prior(self) -> PriorOption:
        """The prior, of which each group got the whole."""
        return self.parameters.template.options.prior

    @property
    def report(self) -> Report:
        """The rows, inputs and warnings of all the groups. Each network also has its own."""
        return self.parameters.report

    @property
    def rows(self) -> dict[Label, int]:
        """By group, the rows that were read, whatever their weight."""
        return dict(zip(self.labels, self.parameters.get_row_counts(), strict=True))

    def route_by(self, group_by: ColumnOption) -> GroupedNetwork:
        """Return the same networks, whose queries take each row's label from `group_by`."""
        return GroupedNetwork(self.parameters, group_by)

    def update(
        self,
        data: Data | GroupedStatistics,
        *,
        decay: float | None = None,
        align: Graph | None = None,
        new_sequences: bool = False,
        group_by: ColumnOption | Default = Default.STORED,
        weights: ColumnOption | Default | None = Default.STORED,
        interventions: InterventionOption | Default | None = Default.STORED,
        unknown: UnknownPolicy | Default = Default.STORED,
        sequence: ColumnOption | Default | None = Default.STORED,
        time: ColumnOption | Default | None = Default.STORED,
        step: StepOption | Default | None = Default.STORED,
        coded: bool | Default = Default.STORED,
        csv_options: bool = True,
        absent_columns: UnknownPolicy = "error",
        batch_id: object = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> GroupedNetwork:
        """Return the fit to the earlier rows and these. A new label adds a group.

        By default `group_by` is that of the fit. `decay` applies to every group, also to those
        without new rows. See `Network.update` for the other parameters.
        """
        rows, summaries = split_update_data(data)
        options = build_update_options(
            bool(summaries),
            decay=decay,
            align=align,
            new_sequences=new_sequences,
            group_by=group_by,
            weights=weights,
            interventions=interventions,
            unknown=unknown,
            sequence=sequence,
            time=time,
            step=step,
            coded=coded,
            csv_options=csv_options,
            absent_columns=absent_columns,
            batch_id=batch_id,
            encoding=encoding,
            threads=threads,
            progress=progress,
        )
        return finish_grouped_fit(update_groups(self.parameters, rows, summaries, options))

    def get_by_index(self, index: int) -> Network:
        return self._networks.get_network(index)

    def __reduce__(self) -> tuple[object, ...]:
        return GroupedNetwork, (self.parameters, self._routing)

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_grouped_network(self.parameters))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_grouped_network(self.parameters).to_html()

    def _compile_network(self) -> CompiledNetwork:
        return self._routed_network

    @cached_property
    def _routed_network(self) -> RoutedNetwork:
        if self._routing is None:
            raise DataError(
                "The groups were given as an array, so no column has the rows' labels. Call this "
                "method on route_by(labels), or fit with the name of a column as group_by."
            )
        return RoutedNetwork(self.parameters, self._routing)

    @cached_property
    def _networks(self) -> _NetworkCache:
        return _NetworkCache(self.parameters)


class _NetworkCache:
    """The networks that were read last, and the pages of distributions that they share."""

    def __init__(self, grouped: GroupedParameters) -> None:
        cell_count = len(grouped.statistics.pooled.tables.cells) if grouped.statistics else 0
        page_size = min(1 + MAX_PAGE_CELLS // (1 + cell_count), MAX_PAGE_GROUPS)
        groups = range(len(grouped.labels))

        @lru_cache(CACHED_PAGES)
        def get_page(index: int) -> _Page:
            return _Page(grouped, groups[index * page_size : (index + 1) * page_size])

        @lru_cache(CACHED_NETWORKS)
        def get_network(group: int) -> Network:
            if grouped.pooled is None:
                return Network(next(grouped.iter_parameters([group])))
            return _GroupNetwork(get_page(group // page_size), group % page_size)

        self.get_network = get_network


class _Page(dict[Name, Sequence[Distribution] | None]):
    """By node, `estimate_node` of consecutive groups. It is computed when it is first read."""

    def __init__(self, grouped: GroupedParameters, groups: range) -> None:
        self.grouped, self.groups = grouped, groups
        self.template = grouped.template

    def __missing__(self, node: Name) -> Sequence[Distribution] | None:
        if node not in self.template.distributions:
            return None
        distributions = self[node] = self.grouped.estimate_node(node, self.groups)
        return distributions


class _GroupNetwork(Network):
    """A group's network. Its nodes come from a page, and the rest is estimated on first use."""

    def __init__(self, page: _Page, index: int) -> None:
        self._page, self._index = page, index

    @cached_property
    def _parameters(self) -> Parameters:  # type: ignore[override]
        return next(self._page.grouped.iter_parameters([self._page.groups[self._index]]))

    @property
    def structure(self) -> Structure:
        return self._page.template.fitted_structure

    def __getitem__(self, node: Name) -> NodeView:
        if (distributions := self._page[node]) is None:
            return super().__getitem__(node)
        return distributions[self._index]  # type: ignore[return-value]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._page.template.distributions)

    def __reduce__(self) -> tuple[object, ...]:
        return Network, (self._parameters,)


def finish_grouped_fit(parameters: GroupedParameters) -> GroupedNetwork:
    """Emit the warnings of a new fit at the user's call."""
    emit_warnings(*parameters.report.warnings)
    return GroupedNetwork(parameters)
