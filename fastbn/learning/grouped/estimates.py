"""The networks of grouped statistics, which are estimated when they are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from math import prod
from string.templatelib import Template
from typing import Self

import numpy as np

from fastbn._native.grouped import StackedInstances
from fastbn.arrays import Array, Floats, Mask, freeze_array
from fastbn.data.labels import Label, Name, normalize_text
from fastbn.data.levels import format_variants
from fastbn.errors import DataError, Hint, Message, PriorError, format_values
from fastbn.learning.batches import split_into_batches
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.missingness import collect_missingness_warnings
from fastbn.learning.priors import assign_priors, find_nodes_without_prior
from fastbn.model.grouped import GroupedParameters, GroupedStatistics
from fastbn.model.label_warnings import collect_state_warnings
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.nodes.batch import FamilyBatch, FamilyColumns
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.table.distribution import DenseTableDistribution, TableDistribution
from fastbn.nodes.table.node_type import Table
from fastbn.nodes.table.priors import Uniform
from fastbn.nodes.table.sparse import SparseTableDistribution
from fastbn.statistics.grouped import GROUP

MAX_CHECKED_GROUPS = 200
"""A fit collects the warnings of this many groups: half the smallest, and half the largest."""
MAX_GROUP_WARNINGS = 5
MIN_SPARSITY = 64
"""The cells for each occupied one, above which a query does not expand the groups' tables."""


@dataclass(frozen=True, eq=False, repr=False)
class EstimatedParameters(GroupedParameters):
    statistics: GroupedStatistics
    pooled: Parameters
    report: Report

    def __post_init__(self) -> None:
        statistics = self.statistics
        vars(self).update(
            structure=statistics.structure, group_by=statistics.group_by, labels=statistics.labels
        )

    def get_row_counts(self) -> list[int]:
        return self.statistics.get_row_counts()

    def iter_parameters(self, groups: Sequence[int]) -> Iterator[Parameters]:
        for group, statistics in zip(groups, self.statistics.iter_statistics(groups), strict=True):
            with prefix_errors(t"In group {self.labels[group]!r}"):
                parameters = estimate_parameters(statistics, self.pooled.options)
            yield parameters

    def map_networks(self, function: Callable[[Parameters], Parameters]) -> Self:
        return replace(self, pooled=function(self.pooled))

    def estimate_node(self, node: Name, groups: Sequence[int]) -> Sequence[Distribution] | None:
        pooled = self.pooled.distributions[node]
        if stack := self.stack_table(node, groups):
            columns = {"table": stack[0], "weights": stack[1]}
            shared = {  # The class has the defaults.
                x.name: value
                for x in fields(DenseTableDistribution)
                if x.name not in columns and (value := getattr(pooled, x.name)) is not x.default
            }
            return StackedInstances(DenseTableDistribution, len(groups), columns, shared)
        if node in self.structure.tied_groups:
            return None
        batches, _ = split_into_batches(self.statistics.pooled, (node,))
        if not batches:
            return None
        [(node_type, batch)] = batches
        family = self.structure.get_family_index(node)
        cells = self.statistics.tables.stack_cells(family, self._get_codes(groups))
        priors = [self._priors.get(node)] * len(groups)
        return node_type.estimate_distributions(
            _repeat_family(batch, freeze_array(cells)), priors, self.pooled.options
        )

    def stack_table(
        self, node: Name, groups: Sequence[int], is_initial: bool = False
    ) -> tuple[Floats, Floats] | None:
        structure, tables = self.structure, self.statistics.tables
        pooled = (self.pooled.initial if is_initial else self.pooled.distributions)[node]
        is_table = type(structure.node_types[node]) is Table
        if not (is_table and isinstance(pooled, DenseTableDistribution)):
            return None
        indices = structure.initial_family_indices if is_initial else structure.family_indices
        codes = self._get_codes(groups)
        first, *others = (
            tables.stack_cells(indices[member], codes) for member in structure.get_tied_group(node)
        )
        counts = freeze_array(sum(others, first).reshape(len(groups), *pooled.shape))
        # A table's prior does not depend on the rows, and its estimate broadcasts over groups.
        family = structure.build_family(node, self.statistics.states)
        stacked = DenseTableDistribution.from_counts(
            family, counts, pooled.pseudo_counts, self.pooled.options.point, pooled.weighted
        )
        return stacked.table, counts

    @cached_property
    def sparse_nodes(self) -> set[Name]:
        structure, tables = self.structure, self.statistics.tables
        nodes = set()
        for node, pooled in self.pooled.distributions.items():
            family = structure.get_family_index(node)
            if (
                family in tables.sparse_tables
                and type(structure.node_types[node]) is Table
                and isinstance(pooled, TableDistribution)
                and isinstance(pooled.pseudo_counts, Uniform | None)
                and node not in structure.tied_groups
                and len(tables.sparse_tables[family].cells) * MIN_SPARSITY
                < prod(tables.get_shape(family))
            ):
                nodes.add(node)
        return nodes

    def stack_sparse_table(self, node: Name, groups: Sequence[int]) -> Distribution:
        pooled, statistics = self.pooled.distributions[node], self.statistics
        assert isinstance(pooled, TableDistribution)
        assert isinstance(pooled.pseudo_counts, Uniform | None)
        index = self.structure.get_family_index(node)
        counts = statistics.tables.stack_sparse_cells(index, self._get_codes(groups))
        family = self.structure.build_family(node, statistics.states)
        parents, states, _ = family.configurations
        configurations = Configurations((GROUP, *parents), (tuple(range(len(groups))), *states))
        return SparseTableDistribution.from_counts(
            family._replace(configurations=configurations),
            counts,
            pooled.pseudo_counts,
            self.pooled.options.point,
            pooled.weighted,
        )

    def _get_codes(self, groups: Sequence[int]) -> Array:
        if isinstance(groups, range):
            return self.statistics.codes[groups.start : groups.stop]
        return self.statistics.codes.take(groups)

    @cached_property
    def _priors(self) -> dict[Name, Prior]:
        return assign_priors(self.structure, self.pooled.options.prior)


def estimate_groups(statistics: GroupedStatistics, options: EstimateOptions) -> EstimatedParameters:
    """Fit every group. Raise `DataError` if a node has too few rows in one, and no prior."""
    pooled = estimate_parameters(statistics.pooled, options)
    grouped = EstimatedParameters(statistics, pooled, pooled.report)
    candidates = np.flatnonzero(_find_groups_with_few_rows(statistics, options))
    for _ in grouped.iter_parameters(candidates.tolist()):
        pass  # The estimate decides, and names the node.
    warnings = collect_grouped_state_warnings(statistics)
    groups = _select_checked_groups(grouped)
    labels = [statistics.labels[group] for group in groups]
    warnings += merge_group_warnings(labels, grouped.iter_parameters(groups))
    inputs = statistics.joint.inputs
    report = replace(
        pooled.report,
        warnings=tuple(warnings),
        inputs_counted=inputs.counted,
        inputs_skipped=inputs.skipped,
    )
    return replace(grouped, report=report)


def collect_grouped_state_warnings(statistics: GroupedStatistics) -> list[str]:
    """Return the warnings about the states of the nodes, and about the labels of the groups."""
    warnings = collect_state_warnings(statistics.pooled)
    levels = statistics.tables.levels[-1]
    if levels.missing_tokens is None or statistics.group_by in statistics.states:
        return warnings
    by_key: dict[str, list[str]] = {}
    for label in statistics.labels:
        if isinstance(label, str):
            by_key.setdefault(normalize_text(label), []).append(label)
    if variants := [texts for texts in by_key.values() if len(texts) > 1]:
        warnings.append(
            f"{statistics.group_by!r} has labels that differ only in case or spaces: "
            f"{format_variants(variants)}. Each is a separate group."
        )
    if tokens := sorted(levels.missing_tokens.intersection(statistics.labels)):
        hint = Hint("missing", [], "Csv(data, {})")
        warnings.append(
            Message(
                t"{statistics.group_by!r} has the group {format_values(tokens)}, which may mean "
                t"that the label is missing. If it is a label, pass {hint}."
            )
        )
    return warnings


def merge_group_warnings(
    labels: Iterable[Label], networks: Iterable[Parameters], noun: str = "group"
) -> list[str]:
    """Return the first few distinct warnings of `networks`, except those about their states."""
    labels_by_warning: dict[str, list[Label]] = {}
    for label, network in zip(labels, networks, strict=True):
        if network.report.warnings:
            assert network.statistics is not None
            shared = collect_state_warnings(network.statistics)
            for warning in network.report.warnings:
                if warning not in shared:
                    labels_by_warning.setdefault(warning, []).append(label)
    messages: list[str] = [
        Message(t"In {noun} {format_values(affected)}: {warning}")
        for warning, affected in labels_by_warning.items()
    ]
    if (omitted_count := len(messages) - MAX_GROUP_WARNINGS) > 0:
        messages[MAX_GROUP_WARNINGS:] = [f"Other {noun}s have {omitted_count:,} more warnings."]
    return messages


@contextmanager
def prefix_errors(location: Template) -> Iterator[None]:
    try:
        yield
    except (DataError, PriorError) as error:
        error_type = DataError if isinstance(error, DataError) else PriorError
        raise error_type(t"{location}: {error}") from None


def _repeat_family(batch: FamilyBatch, cells: Floats) -> FamilyBatch:
    """Return a batch that has the one family of `batch` once for each row of `cells`."""
    count, size = cells.shape
    repeated = FamilyColumns._make(x * count if isinstance(x, list) else x for x in batch.columns)
    bounds = [*range(0, (count + 1) * size, size)]
    columns = repeated._replace(starts=bounds[:-1], stops=bounds[1:])
    return batch._replace(columns=columns, cells=cells.ravel())


def _find_groups_with_few_rows(statistics: GroupedStatistics, options: EstimateOptions) -> Mask:
    """Return the groups in which a node without a prior has fewer rows than coefficients."""
    structure, tables = statistics.structure, statistics.tables
    has_few_rows = np.zeros(tables.sizes[-1], bool)
    for node in find_nodes_without_prior(structure, options.prior):
        families = [*map(structure.get_family_index, structure.get_tied_group(node))]
        counts = sum(tables.sum_by_group(family, 0) for family in families)
        if term_count := len(tables.layout.families[families[0]].values):
            weights = sum(tables.sum_by_group(family, 1) for family in families)
            has_few_rows |= np.maximum(counts, weights) < term_count
            has_few_rows |= options.unbiased and weights <= term_count
        else:
            has_few_rows |= counts == 0
    return has_few_rows[statistics.codes]


def _select_checked_groups(grouped: EstimatedParameters) -> list[int]:
    """Return the groups whose warnings to collect. Tables warn only about missing values."""
    statistics = grouped.statistics
    pooled = statistics.pooled.tables
    marginals = pooled.cells[pooled.offsets[pooled.layout.first_marginal] :]
    total_weight = len(pooled.levels) * statistics.tables.group_weights.sum()
    is_complete = np.isclose(marginals.sum(), total_weight, rtol=1e-12, atol=0)
    has_only_tables = not (grouped.structure.continuous or grouped.structure.declared_types)
    if is_complete and has_only_tables:
        return []
    order = statistics.tables.group_weights[statistics.codes].argsort(stable=True).tolist()
    half = MAX_CHECKED_GROUPS // 2
    groups = sorted({*order[:half], *order[-half:]})
    if has_only_tables:
        warnings = map(collect_missingness_warnings, statistics.iter_statistics(groups))
        return [*compress(groups, warnings)]
    return groups
