"""The tables of one batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastbn._native import counting, moments
from fastbn._native.columns import Families, Tabulation
from fastbn._native.pipeline import EncodedColumns
from fastbn.arrays import Array, Floats
from fastbn.data.batch import Batch, CodeColumns, Codes
from fastbn.statistics.columns import MOMENT_WIDTH, RESIDUAL_WIDTH, ColumnStatistics
from fastbn.statistics.layout import ColumnSet, Layout
from fastbn.statistics.sparse import SparseTable
from fastbn.statistics.tables import Tables

_EPSILONS = {4: float(np.finfo(np.float32).eps), 8: float(np.finfo(np.float64).eps)}


def tabulate_batch(
    layout: Layout,
    batch: Batch,
    row_masks: Mapping[int, Array] | None = None,
    groups: Codes | None = None,
) -> Tables:
    """Fill every table in one pass over the batch.

    A family that has a row mask counts only the rows in which that int8 column is 0, not -1.
    With `groups`, which must be an axis of every family, each group has its own residual summary.
    """
    columns = CodeColumns.from_codes(batch.codes)
    codes, levels = columns.arrays, columns.levels
    sizes = [*map(len, [column.labels for column in levels])]
    families = layout.families
    native = layout.native
    sparse_families = native.compute_offsets(sizes)[1]
    if row_masks:
        # A row mask is one more axis, with a single state, so the table's cells are unchanged.
        families = [*families]
        distinct = {id(mask): mask for mask in row_masks.values()}
        axes = {key: axis for axis, key in enumerate(distinct, len(codes))}
        for index, mask in row_masks.items():
            family = families[index]
            families[index] = family._replace(axes=(*family.axes, axes[id(mask)]))
        codes = [*codes, *distinct.values()]
        sizes += [1] * len(distinct)
        native = Families(families, len(codes), len(batch.values))

    sparse_tables = {}
    residuals = column_moments = group_codes = None
    if layout.has_column_statistics:
        group_shape = [] if groups is None else [len(groups.levels.labels)]
        residuals = np.zeros((*group_shape, len(batch.values), RESIDUAL_WIDTH))
        if groups is not None and batch.values:
            group_codes = np.ascontiguousarray(groups.values, np.int32)
        column_moments = np.zeros((len(batch.values), MOMENT_WIDTH))
    for index in sparse_families:
        table = _tabulate_sparse(families[index], codes, sizes, batch, residuals, group_codes)
        sparse_tables[index] = SparseTable(
            table.keys[: len(layout.families[index].axes)], table.cells
        )
    tabulation = _run_kernels(native, codes, sizes, batch, residuals, column_moments, group_codes)
    column_statistics = None
    if residuals is not None and column_moments is not None:
        column_statistics = _summarize_columns(batch, tabulation, residuals, column_moments)
    return Tables(
        layout,
        levels,
        tabulation.cells,
        sparse_tables,
        batch.row_count,
        batch.weights is not None,
        np.array([_EPSILONS[size] for size in _get_item_sizes(batch.values)]),
        batch.skipped,
        column_statistics,
    )


def _get_item_sizes(arrays: Sequence[Array]) -> list[int]:
    if isinstance(arrays, EncodedColumns):
        return arrays.get_item_sizes()
    return [array.itemsize for array in arrays]


def _summarize_columns(
    batch: Batch, tabulation: Tabulation, residuals: Floats, column_moments: Floats
) -> ColumnStatistics:
    """Return the column statistics. `column_moments` has those that the kernel filled."""
    weight = squared_weight = float(batch.row_count)
    if batch.weights is not None:
        weight, squared_weight = moments.sum_weights(batch.weights)
    if batch.values:
        moments.complete_marginals(tabulation, column_moments, weight)
    return ColumnStatistics(weight, squared_weight, column_moments, residuals)


def _run_kernels(
    families: Families,
    codes: Sequence[Array],
    sizes: Sequence[int],
    batch: Batch,
    residuals: Floats | None = None,
    column_moments: Floats | None = None,
    group_codes: Array | None = None,
) -> Tabulation:
    tabulation = Tabulation(families, batch.row_count, codes, sizes, batch.values, batch.weights)
    if codes:
        counting.count_cells(tabulation)
    if batch.values:
        moments.accumulate_moments(tabulation, residuals, column_moments, group_codes)
    return tabulation


def _tabulate_sparse(
    family: ColumnSet,
    codes: Sequence[Array],
    sizes: Sequence[int],
    batch: Batch,
    residuals: Floats | None,
    group_codes: Array | None,
) -> SparseTable:
    """Count a sparse table as a dense one with a single axis: the configurations that occur."""
    columns = [codes[axis] for axis in family.axes]
    shape = [sizes[axis] for axis in family.axes]
    groups, first_rows = counting.group_rows(columns, shape, batch.row_count)
    by_group = Families([((0,), family.values)], 1, len(batch.values))
    tabulation = _run_kernels(
        by_group, [groups], [len(first_rows)], batch, residuals, group_codes=group_codes
    )
    cells = tabulation.cells.reshape(-1, family.width)
    occupied = cells[:, 0] > 0
    keys = [column[first_rows[occupied]] for column in columns]
    signed = tuple(key.view(np.int8) if key.itemsize == 1 else key for key in keys)
    return SparseTable(signed, cells[occupied])
