"""The tables of many groups of rows, as one set of tables whose first axis is the group.

The grouped layout starts with the families of the ungrouped one, marginals included, at the same
indices. Then come the row count of each group, and its moments of each continuous column.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from fastbn._native import recode
from fastbn._native.cells import merge_cells
from fastbn.arrays import Array, Floats, freeze_array
from fastbn.data.batch import Batch, Codes
from fastbn.data.encoding.numeric import compact_codes
from fastbn.data.labels import Name
from fastbn.data.levels import FractionalLabelError, Levels, get_label_types
from fastbn.errors import DataError
from fastbn.statistics import sparse
from fastbn.statistics.columns import MOMENT_WIDTH
from fastbn.statistics.joint_counts import count_by_joint_tables
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.sparse import SparseTable
from fastbn.statistics.tables import Tables, combine_tables
from fastbn.statistics.tabulate import tabulate_batch

GROUP = "<group>"
"""The name of the group axis, which is the last discrete column of a grouped layout."""
_NO_FAMILIES = Layout((), (), ())


class GroupedLayout(Layout):
    def __init__(self, base: Layout, has_column_moments: bool = True) -> None:
        marginals = [(name,) for name in base.discrete]
        moments = [(name,) for name in base.continuous if has_column_moments]
        column_sets = [(GROUP, *names) for names in (*base.column_sets, *marginals, (), *moments)]
        super().__init__((*base.discrete, GROUP), base.continuous, column_sets)
        self.base = base
        self.row_count_family = len(base.families)

    @cached_property
    def parts(self) -> tuple[Layout, Layout]:
        """The layout without the column moments, and those alone.

        They are tabulated separately, since each family adds to its last column's residuals.
        """
        moments = [(GROUP, name) for name in self.continuous]
        return GroupedLayout(self.base, False), Layout([GROUP], self.continuous, moments, False)

    def match_added_families(self, other: GroupedLayout) -> list[int | None]:
        """Return the index in `other`, or None, of each family after those of `base`."""
        indices = {
            key: index for index, key in enumerate(other._added_keys, other.row_count_family)
        }
        return [*map(indices.get, self._added_keys)]

    @property
    def _added_keys(self) -> list[tuple[Name, ...]]:
        return [
            *self.column_sets[self.row_count_family :],
            *(("marginal", x) for x in self.discrete),
        ]

    def __reduce__(self) -> tuple[type[Layout], tuple[object, ...]]:
        return GroupedLayout, (self.base,)


@lru_cache(maxsize=8)
def get_grouped_layout(base: Layout) -> GroupedLayout:
    return GroupedLayout(base)


@dataclass(frozen=True, eq=False)
class GroupedTables(Tables):
    """A group is an index in the labels of the group axis."""

    layout: GroupedLayout

    @classmethod
    def from_tables(cls, tables: Tables) -> GroupedTables:
        return cls(**{x.name: getattr(tables, x.name) for x in fields(Tables) if x.init})

    @property
    def group_row_counts(self) -> Floats:
        """The rows of each group, whatever their weight."""
        return self.get_flat_cells(self.layout.row_count_family)

    @property
    def group_weights(self) -> Floats:
        return self.get_flat_cells(len(self.layout.families) - 1)

    def scale_weights(self, factor: float) -> GroupedTables:
        scaled = GroupedTables.from_tables(super().scale_weights(factor))
        scaled.group_row_counts[:] = self.group_row_counts
        return scaled

    def merge_groups(self, targets: Sequence[int], count: int) -> GroupedTables:
        """Return `count` groups, each the sum of those whose entry in `targets` is its index."""
        levels = [*self.levels[:-1], Levels(tuple(range(count)))]
        label_indices = [*map(range, self.sizes[:-1]), targets]
        merged = GroupedTables.from_tables(combine_tables(levels, [(self, label_indices)]))
        tables = {x: y.sort_cells(merged.get_shape(x)) for x, y in merged.sparse_tables.items()}
        return replace(merged, sparse_tables=tables)

    def merge_all_groups(self) -> GroupedTables:
        """Return `merge_groups` into one group."""
        group_count = self.sizes[-1]
        if self.sparse_tables or self.layout.continuous or self.weighted or not group_count:
            return self.merge_groups([0] * group_count, 1)
        # Sums of integers are exact in any order, and a matrix product is the fastest.
        ones, stop = np.ones(group_count), self.layout.first_marginal
        sums = [ones @ self.get_flat_cells(x).reshape(group_count, -1) for x in range(stop)]
        marginals = self.cells[self.offsets[stop] : self.offsets[-2]]
        cells = np.concatenate([*sums, marginals, [self.group_weights.sum()]])
        columns = self.columns and self.columns.remap_groups([[0] * group_count], [1])
        return replace(self, levels=[*self.levels[:-1], Levels((0,))], cells=cells, columns=columns)

    def sum_by_group(self, family: int, field: int) -> Floats:
        """Return each group's sum of one field of the cells of `family`."""
        group_count = self.sizes[-1]
        if (table := self.sparse_tables.get(family)) is not None:
            return np.bincount(table.keys[0], table.cells[:, field], group_count)
        values = self.get_flat_cells(family)[field :: self.layout.widths[family]]
        cell_count = len(values) // max(group_count, 1)
        return values.reshape(group_count, cell_count) @ np.ones(cell_count)

    # The remaining methods require sparse tables to be sorted, as `resolve_states` leaves them.

    def stack_cells(self, family: int, groups: Array) -> Floats:
        """Return the dense cells of `family`, with a row for each of the increasing `groups`."""
        shape = self.get_shape(family)[1:]
        cell_count, width = int(np.prod(shape)), self.layout.widths[family]
        if family not in self.sparse_tables:
            cells = self.get_flat_cells(family).reshape(self.sizes[-1], cell_count * width)
            is_consecutive = len(groups) and groups[-1] - groups[0] == len(groups) - 1
            return cells[groups[0] : groups[-1] + 1] if is_consecutive else cells[groups]
        keys, cells = self.stack_sparse_cells(family, groups)
        stacked = np.zeros((len(groups), cell_count, width))
        stacked[keys[0], sparse.ravel_codes(keys[1:], shape, len(cells))] = cells
        return stacked.reshape(len(groups), cell_count * width)

    def stack_sparse_cells(self, family: int, groups: Array) -> SparseTable:
        """Return a sparse family's cells in `groups`. The first key is the index in `groups`."""
        table = self.sparse_tables[family]
        starts, stops = self._find_sparse_rows(table, groups)
        counts = stops - starts
        rows = np.arange(counts.sum()) + np.repeat(stops - counts.cumsum(), counts)
        indices = np.repeat(np.arange(len(groups), dtype=np.int32), counts)
        return SparseTable((indices, *(key[rows] for key in table.keys[1:])), table.cells[rows])

    def split_groups(self, groups: Array, levels: Sequence[Levels]) -> Iterator[Tables]:
        """Yield the ungrouped tables of each of the increasing `groups`, with these `levels`."""
        base = self.layout.base
        sparse_families = base.native.compute_offsets(self.sizes[:-1])[1]
        dense_families = [x for x in range(len(base.families)) if x not in sparse_families]
        cells = self._stack_families(dense_families, groups)
        first_moments = self.layout.row_count_family + 1
        moments = self._stack_families(range(first_moments, self.layout.first_marginal), groups)
        row_counts, weights = self.group_row_counts[groups], self.group_weights[groups]
        for index, weight in enumerate(weights.tolist()):
            columns = self.columns and self.columns.select_group(
                groups[index], weight, moments[index].reshape(-1, MOMENT_WIDTH)
            )
            yield Tables(
                layout=base,
                levels=levels,
                cells=cells[index],
                sparse_tables={x: self._slice_sparse(x, groups[index]) for x in sparse_families},
                row_count=int(row_counts[index]),
                weighted=self.weighted,
                epsilons=self.epsilons,
                skipped={},
                columns=columns,
            )

    def _stack_families(self, families: Sequence[int], groups: Array) -> Floats:
        stacks = (self.stack_cells(family, groups) for family in families)
        return freeze_array(np.hstack([np.empty((len(groups), 0)), *stacks]))

    def _slice_sparse(self, family: int, group: int) -> SparseTable:
        table = self.to_sparse_table(family)
        rows = slice(*self._find_sparse_rows(table, np.asarray(group)))
        return SparseTable(tuple(key[rows] for key in table.keys[1:]), table.cells[rows])

    @staticmethod
    def _find_sparse_rows(table: SparseTable, groups: Array) -> tuple[Array, Array]:
        keys = table.keys[0]
        groups = groups.astype(keys.dtype)  # Otherwise NumPy converts all the keys.
        return keys.searchsorted(groups), keys.searchsorted(groups, "right")


def tabulate_groups(
    layout: GroupedLayout, batch: Batch, row_masks: Mapping[int, Array] | None
) -> GroupedTables:
    """Fill the tables of a batch whose last codes are the groups.

    `row_masks` is by family of `layout.base`, as `tabulate_batch` takes it.
    """
    groups = _remove_categories(batch.codes[-1])
    batch = batch._replace(codes=[*batch.codes[:-1], groups])
    if not row_masks and (cells := count_by_joint_tables(layout, batch)) is not None:
        empty = tabulate_batch(_NO_FAMILIES, batch._replace(codes=[]), groups=groups)
        levels = [column.levels for column in batch.codes]
        return _add_group_totals(replace(empty, layout=layout, levels=levels, cells=cells), batch)
    families, moments = layout.parts
    row_masks = dict(row_masks or {})
    for axis in range(len(layout.base.discrete)):
        if (mask := row_masks.get(layout.base.first_marginal + axis)) is not None:
            row_masks[families.first_marginal + axis] = mask
    tables = tabulate_batch(families, batch, row_masks, groups)
    cells = tables.cells
    if layout.continuous:
        inserted = _derive_column_moments(tables)
        if inserted is None:
            column_moments = tabulate_batch(moments, batch._replace(codes=[groups]))
            inserted = column_moments.cells[: column_moments.offsets[moments.first_marginal]]
        index = tables.offsets[families.first_marginal]
        cells = np.concatenate([cells[:index], inserted, cells[index:]])
    return _add_group_totals(replace(tables, layout=layout, cells=cells), batch)


@contextmanager
def explain_fractional_groups(key: Name | None, column: Name | None) -> Iterator[None]:
    """Replace the error about fractions under `key`, whose remedies apply only to nodes."""
    try:
        yield
    except FractionalLabelError as error:
        if key is None or key not in error.examples:
            raise
        raise DataError(
            f"Column {column!r} gives the group, but has the fraction {error.examples[key]}. "
            "Convert it to text, integers or a categorical."
        ) from None


def _derive_column_moments(tables: Tables) -> Floats | None:
    """Return the moments by column and group, if each column ends a dense family of every row."""
    layout, group_count = tables.layout, tables.sizes[-1]
    by_column = {}
    for index, family in enumerate(layout.families):
        if not family.values or index in tables.sparse_tables:
            continue
        cells = tables.get_flat_cells(index).reshape(-1, family.width)
        if not len(cells) or cells[:, 0].sum() != tables.row_count:
            continue
        joint = MomentArray(cells, len(family.values))
        # A cell starts with its row count, its weight, and the two parts of each mean.
        fields = cells[:, [0, 1, 1 + joint.column_count, 1 + 2 * joint.column_count]]
        moments = np.column_stack([fields, np.hypot.reduce(joint.factor[..., -1], 1, initial=0)])
        if len(moments) > group_count:
            groups = np.arange(group_count, dtype=np.int32).repeat(len(moments) // group_count)
            moments = merge_cells(np.ascontiguousarray(moments), groups, group_count, 1)
        by_column[family.values[-1]] = moments.ravel()
    if len(by_column) < len(layout.continuous):
        return None
    return np.concatenate([by_column[column] for column in sorted(by_column)])


def _add_group_totals(tables: Tables, batch: Batch) -> GroupedTables:
    """Set each group's row count and sum of squared weights."""
    assert tables.columns
    grouped = GroupedTables.from_tables(tables)
    squares = grouped.group_weights.copy()
    if batch.weights is not None:
        bins, size = batch.codes[-1].values.astype(np.intp) + 1, len(squares) + 1  # 0 is missing.
        grouped.group_row_counts[:] = np.bincount(bins, minlength=size)[1:]
        with np.errstate(over="ignore"):
            squares[:] = np.bincount(bins, np.square(batch.weights), size)[1:]
    return replace(grouped, columns=tables.columns._replace(group_squared_weights=squares))


def _remove_categories(groups: Codes) -> Codes:
    """Undeclare a Categorical's labels, so that those without rows are not stored."""
    values, levels = groups
    if len(levels.labels) > len(values):
        is_present = recode.get_present_mask(values, len(levels.labels))
        values = compact_codes(values, len(levels.labels))[0]
        levels = levels._replace(labels=tuple(compress(levels.labels, is_present.tolist())))
    if not levels.orders:
        return Codes(values, levels)
    has_fractions = float in get_label_types(levels.labels)  # They are labels only if declared.
    orders = {tuple(levels.labels)} if has_fractions else set()
    return Codes(values, levels._replace(orders=frozenset(orders)))
