"""The statistics, and the parameters, of one structure for each group of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, compress
from numbers import Real
from typing import ClassVar, Self

import numpy as np

from fastbn.arrays import Array, Floats, PublicDir
from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.data.levels import Levels
from fastbn.errors import DataError, Hint, format_values
from fastbn.model.graph import Graph
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.model.stored_options import StoredOptions
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.presentation import get_renderer
from fastbn.statistics.grouped import GROUP, GroupedTables, explain_fractional_groups

MAX_SPLIT_CELLS = 2**20
"""Bounds the dense cells that are extracted at once while iterating over groups."""


class GroupMapping[Value](Mapping[Label, Value], PublicDir):
    """A read-only mapping by group label. A key may also be a label's text, such as "7" for 7."""

    _public_names: ClassVar[tuple[str, ...]] = ("keys", "values", "items", "get")

    @property
    @abstractmethod
    def labels(self) -> tuple[Label, ...]:
        """The labels of the groups, sorted."""

    @abstractmethod
    def get_by_index(self, index: int) -> Value:
        """Return the value of the group at `index` in `labels`."""

    def __getitem__(self, label: object) -> Value:
        if (index := self._domain.get_value_code(label)) is None:
            groups = format_values(self.labels)
            raise KeyError(f"There is no group {label!r}. The groups are [{groups}].")
        return self.get_by_index(index)

    def __contains__(self, label: object) -> bool:
        return self._domain.get_value_code(label) is not None

    def __iter__(self) -> Iterator[Label]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @cached_property
    def _domain(self) -> Domain:
        return Domain(self.labels)


@dataclass(frozen=True, eq=False, repr=False)
class GroupedStatistics(GroupMapping[Statistics]):
    """The `Statistics` of each group of rows, by label. All the groups have the same states.

    They add and scale as `Statistics` do, group by group. A sum has the groups of both summands.
    """

    joint: Statistics
    """Its tables are `GroupedTables`, and its options include `group_by`."""

    _public_names = ("structure", "group_by", "rows", "states", "pooled", "align_families")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to __rmul__

    @property
    def structure(self) -> Structure:
        """The structure whose families were counted."""
        return self.joint.structure

    @property
    def group_by(self) -> Name | None:
        """The column of the labels, or None if they were an array."""
        column = self.joint.options.values.get("group_by")
        return column if isinstance(column, str | int) else None

    @property
    def rows(self) -> int:
        """The rows that were read, in all groups and whatever their weight."""
        return self.joint.rows

    @cached_property
    def states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each discrete node."""
        return self.joint.states

    @cached_property
    def pooled(self) -> Statistics:
        """The statistics of all the rows, as if they had no groups."""
        tables = GroupedTables.from_tables(self.joint.tables)
        merged = tables.merge_all_groups()
        (total,) = merged.split_groups(np.zeros(1, int), tables.levels[:-1])
        total = replace(
            total,
            row_count=tables.row_count,
            skipped=tables.skipped,
            columns=tables.columns and tables.columns.merge_all_groups(),
            warnings=tables.warnings,
        )
        return Statistics(self.structure, total, inputs=self.joint.inputs, options=self._options)

    def align_families(self, structure: Graph) -> GroupedStatistics:
        """Return each group's statistics for `structure`, as `Statistics.align_families` does."""
        return GroupedStatistics(self.joint.align_families(structure))

    @cached_property
    def tables(self) -> GroupedTables:
        """The tables over the final states."""
        with explain_fractional_groups(GROUP, self.group_by):
            return GroupedTables.from_tables(self.joint.resolved_tables)

    @cached_property
    def codes(self) -> Array:
        """Each group's index on the axis of `tables`, which may have labels without weight."""
        return np.flatnonzero(self.tables.group_weights)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return tuple(compress(self.tables.levels[-1].labels, self.tables.group_weights.tolist()))

    def get_row_counts(self) -> list[int]:
        """Return the number of rows of each group."""
        row_counts: list[int] = self.tables.group_row_counts[self.codes].astype(int).tolist()
        return row_counts

    def get_by_index(self, index: int) -> Statistics:
        return next(self.iter_statistics([index]))

    def iter_statistics(self, indices: Sequence[int]) -> Iterator[Statistics]:
        """Yield the statistics of the groups at the increasing `indices`."""
        return self.split_tables(self.tables, self.codes[np.asarray(indices, int)].tolist())

    def split_tables(self, tables: GroupedTables, codes: Sequence[int]) -> Iterator[Statistics]:
        """Yield the statistics of groups of `tables`, which must be over the final states.

        They have no inputs: two groups come from the same files, but have no row in common.
        """
        cell_count = tables.layout.base.native.compute_offsets(tables.sizes[:-1])[0][-1]
        for chunk in batched(codes, 1 + MAX_SPLIT_CELLS // (1 + int(cell_count)), strict=False):
            for group_tables in tables.split_groups(np.array(chunk), self._levels):
                statistics = Statistics(self.structure, group_tables, options=self._options)
                vars(statistics).update(resolved_tables=group_tables, states=self.states)
                yield statistics

    def __add__(self, other: GroupedStatistics | int) -> GroupedStatistics:
        if isinstance(other, int):
            return self if other == 0 else NotImplemented
        if not isinstance(other, GroupedStatistics | Statistics):
            return NotImplemented
        joint = to_joint_statistics(other)
        require_same_grouping(self.joint, joint, "add")
        return GroupedStatistics(self.joint + joint)

    __radd__ = __add__

    def __mul__(self, factor: float) -> GroupedStatistics:
        if not isinstance(factor, Real):
            return NotImplemented
        return GroupedStatistics(self.joint * factor)

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[object, ...]:
        return GroupedStatistics, (self.joint,)

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_grouped_statistics(self))

    @cached_property
    def _levels(self) -> list[Levels]:
        """The states as if declared, so that a group keeps those that it has no row for."""
        return [Levels.from_declared(levels.labels) for levels in self.tables.levels[:-1]]

    @cached_property
    def _options(self) -> StoredOptions:
        options = self.joint.options
        values = {name: value for name, value in options.values.items() if name != "group_by"}
        return StoredOptions(values, options.ambiguous - {"group_by"})


def to_joint_statistics(statistics: Statistics | GroupedStatistics) -> Statistics:
    return statistics.joint if isinstance(statistics, GroupedStatistics) else statistics


def wrap_if_grouped(statistics: Statistics) -> Statistics | GroupedStatistics:
    """Return the public value: the inverse of `to_joint_statistics`."""
    is_grouped = isinstance(statistics.tables, GroupedTables)
    return GroupedStatistics(statistics) if is_grouped else statistics


def require_same_grouping(left: Statistics, right: Statistics, action: str) -> None:
    """Raise `DataError` unless both have no groups, or groups by one column. `action` is a verb."""
    if isinstance(left.tables, GroupedTables) != isinstance(right.tables, GroupedTables):
        raise DataError(
            t"Cannot {action} statistics with groups and statistics without. Summarize both with "
            t"the same {Hint('group_by')}."
        )
    columns = [x.options.values.get("group_by") for x in (left, right)]
    if None not in columns and columns[0] != columns[1]:
        raise DataError(
            t"Cannot {action} statistics that are grouped by {columns[0]!r} and by {columns[1]!r}. "
            t"Summarize both with the same {Hint('group_by')}."
        )


class GroupedParameters(ABC):
    """A network for each group, as plain data. A group is an index in `labels`."""

    structure: Structure
    group_by: Name | None
    """The column of the labels, or None if they were an array."""
    labels: tuple[Label, ...]
    report: Report
    statistics: GroupedStatistics | None
    """None unless the parameters are estimated from statistics that add."""
    pooled: Parameters | None
    """The estimate from the rows of all groups, if there are `statistics`."""

    @property
    def template(self) -> Parameters:
        """A network with the states and the types of distribution that all groups have."""
        return self.pooled or next(self.iter_parameters([0]))

    @abstractmethod
    def get_row_counts(self) -> Sequence[int]:
        """Return the number of rows of each group."""

    @abstractmethod
    def iter_parameters(self, groups: Sequence[int]) -> Iterator[Parameters]:
        """Yield the network of each of the increasing `groups`."""

    @abstractmethod
    def map_networks(self, function: Callable[[Parameters], Parameters]) -> Self:
        """Return a copy in which `function` has replaced the options of each stored network."""

    def estimate_node(self, node: Name, groups: Sequence[int]) -> Sequence[Distribution] | None:
        """Return its distribution in each of `groups`, or None if that needs their networks."""
        return None

    @property
    def sparse_nodes(self) -> Collection[Name]:
        """The nodes whose tables are so empty that `stack_sparse_table` is the cheaper."""
        return ()

    def stack_sparse_table(self, node: Name, groups: Sequence[int]) -> Distribution:
        """Return one of `sparse_nodes`, with the index in `groups` as its first parent."""
        raise NotImplementedError

    def stack_table(
        self, node: Name, groups: Sequence[int], is_initial: bool = False
    ) -> tuple[Floats, Floats] | None:
        """Return the probabilities and the counts of `node`, with a first axis for `groups`.

        Return None unless it has a dense table that is estimated for all groups at once.
        """
        return None


@dataclass(frozen=True, eq=False, repr=False)
class ListedParameters(GroupedParameters):
    """One or more networks that were fitted separately."""

    group_by: Name | None
    labels: tuple[Label, ...]
    networks: Sequence[Parameters]
    report: Report

    def __post_init__(self) -> None:
        vars(self).update(structure=self.networks[0].structure, statistics=None, pooled=None)

    def get_row_counts(self) -> list[int]:
        return [network.report.rows_read for network in self.networks]

    def iter_parameters(self, groups: Sequence[int]) -> Iterator[Parameters]:
        return map(self.networks.__getitem__, groups)

    def map_networks(self, function: Callable[[Parameters], Parameters]) -> Self:
        return replace(self, networks=[*map(function, self.networks)])
