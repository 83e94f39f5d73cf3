"""The statistics of many independence tests at once, from their tables of counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbn._native import counting
from fastbn.arrays import Array, Floats
from fastbn.statistics.sparse import SparseTable
from fastbn.statistics.tables import Tables

STATISTIC, DEGREES_OF_FREEDOM, WEIGHT, IS_X_DETERMINED, IS_Y_DETERMINED = FIELDS = range(5)
"""The rows of an array of results, which has a column for each test of x and y. x is determined
if it is a function of y and the given columns."""


class CountCells(NamedTuple):
    """The nonzero cells of some tables. The ids are distinct between tests."""

    counts: Floats
    test_ids: Array
    given_ids: Array
    x_ids: Array
    """Identifies the given configuration and the state of x."""
    y_ids: Array


def compute_count_statistics(
    tables: Tables, shapes: Array, is_pearson: bool, is_adjusted: bool
) -> Floats:
    """Test the first families of `tables`. Each row of `shapes` is the sizes of (given..., y, x).

    The degrees of freedom are set only if `is_adjusted`.
    """
    test_count = len(shapes)
    cells = _list_dense_cells(tables, shapes)
    results = _compute_statistics(cells, test_count, is_pearson, is_adjusted)
    for family, table in tables.sparse_tables.items():
        if family < test_count:
            cells = _list_sparse_cells(table, shapes[family].tolist())
            results[:, [family]] = _compute_statistics(cells, 1, is_pearson, is_adjusted)
    return results


def group_cells(
    keys: Sequence[Array], shape: Sequence[int], cell_count: int
) -> tuple[Array, Array]:
    """Return the index of each cell's combination of `keys`, and each combination's first cell."""
    columns = [np.ascontiguousarray(key) for key in (np.zeros(cell_count, np.int8), *keys)]
    return counting.group_rows(columns, [1, *shape], cell_count)


def _list_dense_cells(tables: Tables, shapes: Array) -> CountCells:
    offsets = np.array(tables.offsets[: len(shapes) + 1])
    cell_counts = np.diff(offsets)
    x_sizes, y_sizes = shapes[:, -1].clip(min=1), shapes[:, -2].clip(min=1)
    indices = np.flatnonzero(tables.cells[: offsets[-1]] > 0)
    repeats = np.diff(np.searchsorted(indices, offsets))

    def repeat_starts(id_counts: Array) -> Array:
        return (id_counts.cumsum() - id_counts).repeat(repeats)

    x_size = x_sizes.repeat(repeats)
    rows, x_codes = np.divmod(indices - offsets[:-1].repeat(repeats), x_size)
    configurations = rows // y_sizes.repeat(repeats)
    return CountCells(
        tables.cells[indices],
        np.arange(len(shapes)).repeat(repeats),
        repeat_starts(cell_counts // (x_sizes * y_sizes)) + configurations,
        repeat_starts(cell_counts // y_sizes) + configurations * x_size + x_codes,
        repeat_starts(cell_counts // x_sizes) + rows,
    )


def _list_sparse_cells(table: SparseTable, shape: list[int]) -> CountCells:
    counts = table.cells[:, 0]
    *given, y, x = range(len(shape))
    ids = (
        group_cells([table.keys[i] for i in axes], [shape[i] for i in axes], len(counts))[0]
        for axes in (given, [*given, x], [*given, y])
    )
    return CountCells(counts, np.zeros(len(counts), np.intp), *ids)


def _compute_statistics(
    cells: CountCells, test_count: int, is_pearson: bool, is_adjusted: bool
) -> Floats:
    counts, test_ids, given_ids = cells[:3]

    def sum_by_test(values: Array) -> Floats:
        return np.bincount(test_ids, values, test_count)

    totals, x_totals, y_totals = (np.bincount(ids, counts)[ids] for ids in cells[2:])
    ratios = (counts / x_totals) * (totals / y_totals)
    # Over all cells, with the empty ones, the sum of (n - e)**2 / e is that of n * (n / e - 1).
    terms = ratios - 1 if is_pearson else 2 * np.log(ratios)
    results = np.zeros((len(FIELDS), test_count))
    results[STATISTIC] = sum_by_test(counts * terms)
    results[WEIGHT] = sum_by_test(counts)
    results[IS_X_DETERMINED] = sum_by_test(y_totals - counts) == 0
    results[IS_Y_DETERMINED] = sum_by_test(x_totals - counts) == 0
    if is_adjusted:
        # The cells of one state are fractions of its total that sum to 1.
        x_counts = np.bincount(given_ids, counts / x_totals)[given_ids]
        y_counts = np.bincount(given_ids, counts / y_totals)[given_ids]
        freedom = sum_by_test((x_counts - 1) * (y_counts - 1) * counts / totals)
        results[DEGREES_OF_FREEDOM] = np.rint(freedom)
    return results
