"""Inference in which each row is evaluated by the network of its group.

The groups are divided into pages. A page is one network, in which the group is an observed root
and the first parent of every node, so one call of the kernel evaluates the rows of all its groups.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from threading import Lock

import numpy as np

from fastbn._native.columns import InvalidBatchError
from fastbn.arrays import Array
from fastbn.data.batch import get_code_dtype
from fastbn.data.domain import Domain
from fastbn.data.encoding.arrow import are_codes_in_range
from fastbn.data.labels import Label, Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sequences.ordered import OrderedSequences
from fastbn.data.types import ColumnOption
from fastbn.errors import DataError
from fastbn.inference.compiled import CompiledNetwork, SequenceInputs
from fastbn.inference.delegation import DelegatingEngine, RoutedRows, open_row_buffers
from fastbn.inference.engine import Evidence, InferenceEngine
from fastbn.inference.factory import create_engine
from fastbn.inference.sequence_engine import require_dense
from fastbn.inference.static import StaticNetwork
from fastbn.model.grouped import GroupedParameters
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import (
    DenseFactor,
    Factor,
    GaussianFactor,
    build_dense_factor,
    build_gaussian_factor,
    create_unit_factor,
)
from fastbn.nodes.gaussian.distribution import GaussianDistribution
from fastbn.statistics.grouped import GROUP

MAX_PAGE_GROUPS = 1024
MAX_PAGE_CELLS = 2**21
MAX_CACHED_CELLS = 2**25
"""Pages are cached if all the groups have at most this many parameters. Otherwise each call
builds pages of only the groups that its rows have."""


class RoutedNetwork(CompiledNetwork):
    """`labels` is a column or an array. `routes` maps a label to a group, by default to its own."""

    def __init__(
        self,
        grouped: GroupedParameters,
        labels: ColumnOption,
        routes: Mapping[Label, int] | None = None,
    ) -> None:
        super().__init__(grouped.template)
        schema, column = super().scan_schema.with_column("group_by", labels)
        self.grouped, self.column, self._node_schema = grouped, column, schema
        if routes is None:
            routes = {label: group for group, label in enumerate(grouped.labels)}
        self._domain = Domain(self.states.get(column) or tuple(routes))
        self._groups = np.array([*(routes.get(x, -1) for x in self._domain.states), -1], np.int32)

    @cached_property
    def engine(self) -> InferenceEngine:
        return RoutingEngine(self, score_initial=True)

    @cached_property
    def transition_engine(self) -> InferenceEngine:
        return RoutingEngine(self, score_initial=False) if self.initial_factors else self.engine

    @property
    def scan_schema(self) -> ScanSchema:
        schema = self._node_schema._replace(group=self.column)
        if self.column in self.states:
            return schema
        discrete = {**schema.discrete, self.column: self._domain}
        return schema._replace(discrete=discrete, uncoded_columns={self.column})

    def bind_sequences(
        self, sequences: OrderedSequences, columns: Mapping[Name, Array]
    ) -> SequenceInputs:
        """Return one page of all the groups that occur. An absent step has the next row's group."""
        row_count = sequences.batch.row_count
        groups = self.get_groups(Evidence(row_count, columns))
        if sequences.positions is not None:
            positions = np.sort(sequences.positions)
            groups = groups[positions].repeat(np.diff(positions, prepend=-1))
        members, codes = np.unique(groups, return_inverse=True)
        networks = [
            *map(CompiledNetwork, self.grouped.iter_parameters(members[members >= 0].tolist()))
        ]
        if len(networks) < max(len(members), 1):
            if self.grouped.pooled is None and row_count:
                raise _build_group_error(self.column, sequences.describe_row(int(groups.argmin())))
            networks.insert(0, CompiledNetwork(self.grouped.template))
        for node, factor in self.factors.items():
            require_dense(node, factor)
        factors = {x: _stack_factors([net.factors[x] for net in networks]) for x in self.factors}
        return SequenceInputs(
            self.page_structure,
            {GROUP: create_unit_factor([len(networks)]), **factors},
            {
                x: _stack_factors([net.initial_factors[x] for net in networks])
                for x in self.initial_factors
            },
            {**columns, GROUP: codes.astype(get_code_dtype(len(networks)))},
        )

    @cached_property
    def page_structure(self) -> Structure:
        graph = {node: [GROUP, *parents] for node, parents in self.structure.parents.items()}
        return Structure({GROUP: [], **graph}, continuous=self.structure.continuous)

    def select_static(self, row: Evidence) -> StaticNetwork:
        group, grouped = int(self.get_groups(row)[0]), self.grouped
        parameters = grouped.template if group < 0 else next(grouped.iter_parameters([group]))
        return CompiledNetwork(parameters).static

    def get_groups(self, evidence: Evidence) -> Array:
        """Return the group of each row, or -1 if it has none."""
        if (codes := evidence.columns.get(self.column)) is None:
            return np.full(evidence.row_count, -1, np.int32)
        if not are_codes_in_range(codes, len(self._domain.states)):
            raise InvalidBatchError
        return self._groups.take(codes)


class RoutingEngine(DelegatingEngine):
    """An `InferenceEngine`. A row without a group is evaluated by the pooled network."""

    def __init__(self, network: RoutedNetwork, score_initial: bool) -> None:
        self.state_counts = network.state_counts
        self._network, self._grouped = network, network.grouped
        self._score_initial = score_initial
        sparse_nodes = self._grouped.sparse_nodes
        factors = [x for node, x in network.factors.items() if node not in sparse_nodes]
        factors += network.initial_factors.values()
        stackable = [x for x in factors if isinstance(x, DenseFactor | GaussianFactor)]
        cell_count = len(sparse_nodes) + sum(factor.parameters.size for factor in stackable)
        self._page_size = 1
        if sum(factor.keys is None for factor in stackable) == len(factors):
            self._page_size = min(max(MAX_PAGE_CELLS // cell_count, 1), MAX_PAGE_GROUPS)
        self._is_cached = cell_count * len(self._grouped.labels) <= MAX_CACHED_CELLS
        self._pages: dict[int, InferenceEngine] = {}
        self._lock = Lock()

    def _route_rows(self, evidence: Evidence, out: Sequence[Array]) -> Iterator[RoutedRows]:
        if not evidence.row_count:
            return
        groups = self._network.get_groups(evidence)
        members: Sequence[int] = range(len(self._grouped.labels))
        if not self._is_cached:
            present = np.unique(groups[groups >= 0])
            groups = np.where(groups < 0, -1, present.searchsorted(groups))
            members = present.tolist()
        for page, rows in _split_pages(groups, self._page_size):
            selected = evidence if rows is None else evidence.take_rows(rows)
            if page < 0 and self._grouped.pooled is None:
                raise _build_group_error(self._network.column, selected.describe_row(0))
            start = page * self._page_size
            page_groups = members[start : start + self._page_size]
            codes = (groups if rows is None else groups.take(rows)) - start
            selected = selected.with_columns(
                {GROUP: codes.astype(get_code_dtype(len(page_groups)))}
            )
            with nullcontext(out) if rows is None else open_row_buffers(out, rows) as arrays:
                yield self._get_engine(page, page_groups), selected, arrays

    def _get_engine(self, page: int, groups: Sequence[int]) -> InferenceEngine:
        if page >= 0 and not self._is_cached:
            return self._create_page_engine(groups)
        with self._lock:
            if page not in self._pages:
                self._pages[page] = (
                    self._create_single_engine(self._grouped.template)
                    if page < 0
                    else self._create_page_engine(groups)
                )
            return self._pages[page]

    def _create_single_engine(self, parameters: Parameters) -> InferenceEngine:
        network = CompiledNetwork(parameters)
        return network.engine if self._score_initial else network.transition_engine

    def _create_page_engine(self, groups: Sequence[int]) -> InferenceEngine:
        if self._page_size == 1:
            return self._create_single_engine(next(self._grouped.iter_parameters(groups)))
        networks: list[Parameters] = []

        def stack_node(node: Name, is_initial: bool) -> Factor:
            if not is_initial and node in self._grouped.sparse_nodes:
                return self._grouped.stack_sparse_table(node, groups).to_factor()
            if stack := self._grouped.stack_table(node, groups, is_initial):
                return build_dense_factor(stack[0])
            if not is_initial and (estimates := self._grouped.estimate_node(node, groups)):
                return _stack_distributions(estimates)
            if not networks:
                networks.extend(self._grouped.iter_parameters(groups))
            by_group = (x.initial if is_initial else x.distributions for x in networks)
            return _stack_distributions([distributions[node] for distributions in by_group])

        factors = {node: stack_node(node, False) for node in self._network.factors}
        return create_engine(
            self._network.page_structure,
            {GROUP: create_unit_factor([len(groups)]), **factors},
            {node: stack_node(node, True) for node in self._network.initial_factors},
            score_initial=self._score_initial,
        )


def _build_group_error(column: Name, row: str) -> DataError:
    return DataError(
        f"Column {column!r} has no known group in {row}, and an iterative fit has no pooled "
        "network to use instead. Omit the row."
    )


def _split_pages(groups: Array, page_size: int) -> Iterator[tuple[int, Array | None]]:
    """Yield each page that has rows, with their indices, or with None if it has all of them."""
    first_page, last_page = (int(group) // page_size for group in (groups.min(), groups.max()))
    if first_page == last_page:
        yield first_page, None
        return
    pages = groups // page_size
    if last_page < 2**15:
        pages = pages.astype(np.int16)  # NumPy then uses a radix sort.
    order = pages.argsort(stable=True)
    for rows in np.split(order, np.flatnonzero(np.diff(pages[order])) + 1):
        yield int(pages[rows[0]]), rows


def _stack_distributions(distributions: Sequence[Distribution]) -> Factor:
    """Return one factor, whose first parent selects among dense or Gaussian factors."""
    if gaussians := [x for x in distributions if type(x) is GaussianDistribution]:
        fields = zip(*((x.term_values, x.variances, x.floors) for x in gaussians), strict=True)
        term_values, variances, floors = map(np.concatenate, fields)
        return build_gaussian_factor(term_values, variances, floors)
    return _stack_factors([distribution.to_factor() for distribution in distributions])


def _stack_factors(factors: Sequence[Factor]) -> Factor:
    if regressions := [factor for factor in factors if isinstance(factor, GaussianFactor)]:
        parameters = np.concatenate([factor.parameters for factor in regressions])
        variances = [factor.variances for factor in regressions if factor.variances is not None]
        return GaussianFactor(parameters, None, np.concatenate(variances) if variances else None)
    tables = [factor for factor in factors if isinstance(factor, DenseFactor)]
    return DenseFactor(*map(np.stack, zip(*tables, strict=True)))
