"""The filled tables of a layout. They add, aligned by label, and scale."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from fastbn._native.cells import add_tables, merge_cells
from fastbn._native.levels import count_labels, resolve_simple_levels
from fastbn.arrays import Floats, freeze_array
from fastbn.data.encoding.block import MAX_WEIGHT
from fastbn.data.labels import Label, Name
from fastbn.data.levels import (
    MIN_NATIVE_LABELS,
    FractionalLabelError,
    LabelIndices,
    Levels,
    are_levels_equal,
    is_identity,
    merge_levels,
    resolve_shared_states,
)
from fastbn.statistics import sparse
from fastbn.statistics.columns import ColumnStatistics
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.sparse import SparseTable


@dataclass(frozen=True, eq=False)
class Tables:
    layout: Layout
    levels: Sequence[Levels]
    """One for each discrete column."""
    cells: Floats
    """The dense tables, concatenated. Counts are exact up to 2**53."""
    sparse_tables: Mapping[int, SparseTable]
    """The other tables, by family."""
    row_count: int
    weighted: bool
    epsilons: Floats
    """For each continuous column, the machine epsilon of its least precise input type."""
    skipped: Mapping[Name, int]
    columns: ColumnStatistics | None = None
    """None if the layout omits them, or if any of the rows come from a version 1 file."""
    warnings: tuple[str, ...] = ()
    """About the rows that were read, such as inconsistent sequence ids. They are not saved."""

    @cached_property
    def sizes(self) -> list[int]:
        return count_labels(self.levels)

    @cached_property
    def offsets(self) -> list[int]:
        offsets: list[int] = self.layout.native.compute_offsets(self.sizes)[0].tolist()
        return offsets

    @property
    def stored_cell_count(self) -> int:
        return len(self.cells) + sum(table.cells.size for table in self.sparse_tables.values())

    @property
    def nbytes(self) -> int:
        return self.stored_cell_count * self.cells.itemsize

    @property
    def is_empty(self) -> bool:
        """Whether no row had weight and values. The small marginals are tested first."""
        return not any(
            self.get_flat_cells(x).any() for x in reversed(range(len(self.layout.families)))
        )

    def get_shape(self, family: int) -> list[int]:
        return [*map(self.sizes.__getitem__, self.layout.families[family].axes)]

    def get_flat_cells(self, family: int) -> Floats:
        """Return the cells of a dense family."""
        return self.cells[self.offsets[family] : self.offsets[family + 1]]

    def to_sparse_table(self, family: int) -> SparseTable:
        if family in self.sparse_tables:
            return self.sparse_tables[family]
        cells = self.get_flat_cells(family).reshape(-1, self.layout.widths[family])
        return SparseTable.from_dense(cells, self.get_shape(family))

    def get_total_weight(self, family: int) -> float:
        """Return the total weight of the rows in a family."""
        column = 1 if self.layout.families[family].values else 0
        return float(self.to_sparse_table(family).cells[:, column].sum())

    def __add__(self, other: Tables) -> Tables:
        return self.merge_tables(other, in_place=False)

    def merge_tables(self, other: Tables, *, in_place: bool) -> Tables:
        """Return the sum. If `in_place`, it may overwrite and reuse the cells of `self`."""
        is_dense = not (self.sparse_tables or other.sparse_tables)
        is_counts = is_dense and not self.layout.continuous
        other_columns = other.columns
        if is_counts and all(map(are_levels_equal, self.levels, other.levels, strict=False)):
            cells = np.add(self.cells, other.cells, out=self.cells if in_place else None)
            total = replace(self, cells=cells)
        else:
            merged = [merge_levels(*pair) for pair in zip(self.levels, other.levels, strict=True)]
            levels, other_indices = [x for x, _ in merged], [x for _, x in merged]
            if in_place and is_dense and count_labels(levels) == self.sizes:
                add_tables(self.layout.native, self.cells, self.sizes, other.cells, other_indices)
                total = replace(self, levels=levels)
            else:
                indices = [range(size) for size in self.sizes]
                total = combine_tables(levels, [(self, indices), (other, other_indices)])
            other_columns = other_columns and other_columns.remap_groups(other_indices, total.sizes)
        return replace(
            total,
            row_count=self.row_count + other.row_count,
            weighted=self.weighted or other.weighted,
            epsilons=np.maximum(self.epsilons, other.epsilons),
            skipped=dict(Counter(self.skipped) + Counter(other.skipped)),
            columns=total.columns.merge(other_columns) if total.columns and other_columns else None,
            warnings=tuple(dict.fromkeys((*self.warnings, *other.warnings))),
        )

    def scale_weights(self, factor: float) -> Tables:
        """Return the tables of the same rows, with each weight multiplied by `factor`."""

        def scale_cells(cells: Floats, index: int) -> Floats:
            family = self.layout.families[index]
            if not family.values:
                return cells * factor
            moments = MomentArray(cells.reshape(-1, family.width), len(family.values))
            return moments.scale_weights(factor).cells

        if factor * float(np.abs(self.cells).max(initial=1)) > MAX_WEIGHT:
            raise ValueError(f"Statistics times {factor:g} are too large for a float64.")
        cells = self.cells * factor
        for index, family in enumerate(self.layout.families):
            if family.values:
                start, stop = self.offsets[index : index + 2]
                cells[start:stop] = scale_cells(self.get_flat_cells(index), index).ravel()
        sparse_tables = {}
        for index, table in self.sparse_tables.items():
            scaled = table._replace(cells=scale_cells(table.cells, index))
            value_count = len(self.layout.families[index].values)
            sparse_tables[index] = sparse.merge_tables([scaled], self.get_shape(index), value_count)
        columns = self.columns.scale(factor) if self.columns else None
        return replace(
            self, cells=cells, sparse_tables=sparse_tables, weighted=True, columns=columns
        )

    def sum_families(self, families: Sequence[int]) -> Floats | SparseTable:
        """Return the sum of families of one shape, with a row for each cell."""
        first, *others = families
        if not others and first not in self.sparse_tables:
            cells = self.cells[self.offsets[first] : self.offsets[first + 1]]
            return cells.reshape(-1, self.layout.widths[first])
        value_count = len(self.layout.families[first].values)
        if first in self.sparse_tables:
            tables = [self.sparse_tables[family] for family in families]
            if not others:
                return tables[0]
            return sparse.merge_tables(tables, self.get_shape(first), value_count)
        cells = np.concatenate([self.get_flat_cells(family) for family in families])
        cells = cells.reshape(-1, self.layout.widths[first])
        cell_count = len(cells) // len(families)
        groups = np.tile(np.arange(cell_count, dtype=np.int32), len(families))
        return merge_cells(cells, groups, cell_count, value_count)

    def resolve_states(self, classes: Sequence[Sequence[Name]] = ()) -> Tables:
        """Return the same tables, with each column's labels replaced by its states, in their order.

        The columns in each of `classes` get the same states.
        """
        shared = [[self.layout.axis_indices[name] for name in names] for names in classes]
        first_marginal = self.layout.first_marginal
        levels, remapped, unresolved = resolve_simple_levels(
            self.levels,
            self.cells,
            self.offsets,
            first_marginal,
            {*chain(*shared)},
            MIN_NATIVE_LABELS,
        )
        if not (remapped or shared or unresolved or self.sparse_tables):
            freeze_array(self.cells)
            return self
        offsets = self.offsets[first_marginal:]
        label_indices: list[LabelIndices] = [
            remapped[axis] if axis in remapped else range(size)
            for axis, size in enumerate(self.sizes)
        ]
        fractions: dict[Name, Label | None] = {}
        needs_remap = bool(remapped)
        for columns in [*shared, *([axis] for axis in unresolved)]:
            name = self.layout.discrete[columns[0]]
            try:
                states, column_indices = resolve_shared_states(
                    name,
                    [(levels[x], self.cells[offsets[x] : offsets[x + 1]] > 0) for x in columns],
                )
            except FractionalLabelError as error:
                fractions.update(error.examples)
                continue
            for axis, indices in zip(columns, column_indices, strict=True):
                needs_remap = needs_remap or not is_identity(indices, len(states.labels))
                levels[axis], label_indices[axis] = states, indices
        if fractions:
            raise FractionalLabelError(fractions)
        result = (
            combine_tables(levels, [(self, label_indices)])
            if needs_remap
            else replace(self, levels=levels)
        )
        freeze_array(result.cells)
        # Until here, the order of a sparse table's cells depends on the block boundaries.
        sparse_tables = {
            x: table.sort_cells(result.get_shape(x)) for x, table in result.sparse_tables.items()
        }
        return replace(result, sparse_tables=sparse_tables) if sparse_tables else result


def combine_tables(
    levels: Sequence[Levels], parts: Sequence[tuple[Tables, Sequence[LabelIndices]]]
) -> Tables:
    """Return the sum of the parts' cells over `levels`, given the index there of each label."""
    first = parts[0][0]
    layout = first.layout
    sizes = count_labels(levels)
    offsets, sparse_families = layout.native.compute_offsets(sizes)
    cells = np.zeros(offsets[-1])
    for part, label_indices in parts:
        add_tables(layout.native, cells, sizes, part.cells, label_indices)

    sparse_tables = {}
    for index in {*sparse_families, *(index for part, _ in parts for index in part.sparse_tables)}:
        family = layout.families[index]
        shape = [sizes[axis] for axis in family.axes]
        tables = [
            part.to_sparse_table(index).remap_codes(
                [label_indices[axis] for axis in family.axes], shape
            )
            for part, label_indices in parts
        ]
        table = sparse.merge_tables(tables, shape, len(family.values))
        if index in sparse_families:
            sparse_tables[index] = table
        else:
            table.write_dense(cells[offsets[index] : offsets[index + 1]], shape)
    columns = first.columns and first.columns.remap_groups(parts[0][1], sizes)
    return replace(first, levels=levels, cells=cells, sparse_tables=sparse_tables, columns=columns)


def add_in_order(parts: Iterable[Tables], *, in_place: bool = False) -> Tables:
    """Return the sum of one or more `parts`, grouped in a way that depends on the parts alone.

    A subtotal is merged only with one of a similar size, which keeps the cost of sparse tables
    near linear. If `in_place`, the cells of the parts may be overwritten.
    """
    # Each subtotal, and whether its cells may be overwritten.
    totals: list[tuple[Tables, bool]] = []
    for part in parts:
        is_owned = in_place
        while totals and totals[-1][0].stored_cell_count <= 2 * part.stored_cell_count:
            part, is_owned = _merge_last(totals, part), True
        totals.append((part, is_owned))
    total, _ = totals.pop()
    while totals:
        total = _merge_last(totals, total)
    return total


def _merge_last(totals: list[tuple[Tables, bool]], later: Tables) -> Tables:
    earlier, is_owned = totals.pop()
    return earlier.merge_tables(later, in_place=is_owned)
