"""The statistics of many independence tests at once, from Gaussian moments.

Covariances are in units of each column's overall variance, and have the shape (columns, columns,
cells), so that every operation runs along the cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbn._native.cells import merge_cells
from fastbn.arrays import Array, Floats
from fastbn.learning.search.count_statistics import (
    FIELDS,
    IS_X_DETERMINED,
    IS_Y_DETERMINED,
    STATISTIC,
    WEIGHT,
    group_cells,
)
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables

MIN_VARIANCE = 1e-12
"""A column with less residual variance is a function of the earlier ones."""


class GaussianCells(NamedTuple):
    covariances: Floats
    weights: Floats
    test_ids: Array


class MomentGroup(NamedTuple):
    """Tests that have the same discrete columns, in the same roles."""

    test_indices: Array
    columns: Array
    """The continuous columns of each test, in the order (given..., y, x)."""
    discrete_count: int
    """How many of x and y are discrete. If one is, it is y."""
    families: range
    """One for each test, or one with the union of their `columns`."""


def compute_covariances(moments: MomentArray, standard_deviations: Floats) -> Floats:
    factors = moments.factor / standard_deviations[..., None, :]
    factors /= np.sqrt(moments.weight)[:, None, None]
    return np.ascontiguousarray((factors.mT @ factors).transpose(1, 2, 0))


def select_covariances(covariances: Floats, columns: Array) -> Floats:
    """Return, for each row of `columns` and then each cell, the block of those columns."""
    indices = np.ascontiguousarray(columns.T)
    blocks = covariances.reshape(-1, covariances.shape[2]).take(
        indices[:, None] * len(covariances) + indices, axis=0
    )
    return blocks.reshape(len(indices), len(indices), -1)


def compute_group_statistics(
    tables: Tables, group: MomentGroup, standard_deviations: Floats, test: str
) -> Floats:
    """Return the results of the tests in `group`, without their degrees of freedom."""
    test_count, column_count = group.columns.shape
    family_columns = np.array([tables.layout.families[x].values for x in group.families])
    family_tables = [tables.to_sparse_table(family) for family in group.families]
    family_ids = np.arange(len(family_tables), dtype=np.int32).repeat(
        [len(x.cells) for x in family_tables]
    )
    cells = np.concatenate([table.cells for table in family_tables])
    keys = [
        family_ids,
        *map(np.concatenate, zip(*(table.keys for table in family_tables), strict=True)),
    ]
    shape = [len(family_tables), *tables.get_shape(group.families[0])]
    # A regression would fit a smaller cell exactly, so its rows are omitted from both models.
    is_used = cells[:, 0] > column_count + 1
    if test != "likelihood":
        is_used &= cells[:, 1] > column_count + 1
    cells, keys = cells[is_used], [key[is_used] for key in keys]
    if not len(cells):
        return np.zeros((len(FIELDS), test_count))

    def sum_out_axes(*omitted_axes: int) -> GaussianCells:
        """Return the cells of each test, without the axes at these offsets from the end."""
        moments, ids = MomentArray(cells, family_columns.shape[1]), keys[0]
        if omitted_axes:
            axes = [axis for axis in range(len(keys)) if axis - len(keys) not in omitted_axes]
            groups, first_cells = group_cells(
                [keys[axis] for axis in axes], [shape[axis] for axis in axes], len(cells)
            )
            merged = merge_cells(cells, groups, len(first_cells), moments.column_count)
            moments, ids = moments._replace(cells=merged), ids[first_cells]
        columns: Array = family_columns[ids]
        scales: Floats = standard_deviations[columns]
        covariances = compute_covariances(moments, scales)
        if len(family_tables) > 1:
            return GaussianCells(covariances, moments.weight, ids)
        order = family_columns[0].argsort()
        ranks: NDArray[np.intp] = family_columns[0].searchsorted(group.columns, sorter=order)
        positions = order[ranks]
        return GaussianCells(
            select_covariances(covariances, positions),
            np.tile(moments.weight, test_count),
            np.arange(test_count).repeat(len(ids)),
        )

    if group.discrete_count == 0:
        # Without a discrete column, the test is the uncorrected likelihood ratio, as in bnlearn.
        is_uncorrected = len(keys) == 1 and test != "fisher_z"
        return compute_correlation_statistics(
            sum_out_axes(), test_count, "likelihood" if is_uncorrected else test
        )
    omissions = [(), (-1,)] if group.discrete_count == 1 else [(), (-1, -2), (-1,), (-2,)]
    return _compare_likelihoods([sum_out_axes(*x) for x in omissions], test_count, test)


def compute_correlation_statistics(cells: GaussianCells, test_count: int, test: str) -> Floats:
    """Test the last two columns. For Fisher's test, the statistic is not yet scaled."""
    covariances, weights, test_ids = cells
    column_count = len(covariances)
    _eliminate_columns(covariances, column_count - 2)
    y_variances, x_variances = covariances[-2, -2], covariances[-1, -1]
    is_variable = np.minimum(x_variances, y_variances) > MIN_VARIANCE
    scales = np.sqrt(np.where(is_variable, x_variances * y_variances, np.inf))
    limit = 1 - MIN_VARIANCE / 2
    correlations = (covariances[-2, -1] / scales).clip(-limit, limit)
    if test == "fisher_z":
        terms = np.arctanh(correlations)
    else:
        terms = -weights * np.log1p(-(correlations**2))
        if test != "likelihood":
            terms += 2 * _compute_bias(weights, column_count)
            terms -= 2 * _compute_bias(weights, column_count - 1)
    results = np.zeros((len(FIELDS), test_count))
    results[STATISTIC] = np.bincount(test_ids, terms, test_count)
    results[WEIGHT] = np.bincount(test_ids, weights, test_count)
    is_collinear = np.bincount(test_ids, abs(correlations) < limit, test_count) == 0
    results[IS_X_DETERMINED] = results[IS_Y_DETERMINED] = is_collinear & (results[WEIGHT] > 0)
    return results


def _compare_likelihoods(models: Sequence[GaussianCells], test_count: int, test: str) -> Floats:
    """`models` are split by (y, nothing) if only y is discrete, else by (both, nothing, y, x)."""
    results = np.zeros((len(FIELDS), test_count))
    is_x_continuous = len(models) == 2
    for (covariances, weights, test_ids), sign in zip(
        models, (1, -1) if is_x_continuous else (1, 1, -1, -1), strict=True
    ):
        column_count = len(covariances)
        _eliminate_columns(covariances, column_count - 1)
        # The terms of the given columns are the same in two models of a continuous x.
        terms = np.zeros(len(weights)) if is_x_continuous else weights * np.log(weights)
        for column in range(column_count - 1 if is_x_continuous else 0, column_count):
            terms -= weights / 2 * np.log(covariances[column, column].clip(min=MIN_VARIANCE))
            if test != "likelihood":
                terms += _compute_bias(weights, column + 1)
        results[STATISTIC] += 2 * sign * np.bincount(test_ids, terms, test_count)
    covariances, weights, test_ids = models[0]
    results[WEIGHT] = np.bincount(test_ids, weights, test_count)
    if is_x_continuous:
        variable_counts = np.bincount(test_ids, covariances[-1, -1] > MIN_VARIANCE, test_count)
        results[IS_X_DETERMINED] = (variable_counts == 0) & (results[WEIGHT] > 0)
    return results


def _eliminate_columns(covariances: Floats, count: int) -> None:
    """In place, condition each column on those before it among the first `count`."""
    for column in range(count):
        variances, row = covariances[column, column], covariances[column, column + 1 :]
        slopes = row / np.where(variances > MIN_VARIANCE, variances, np.inf)
        for offset, later in enumerate(range(column + 1, len(covariances))):
            covariances[later, later:] -= slopes[offset] * row[offset:]


def _compute_bias(weights: Floats, coefficient_count: int) -> Floats:
    """Return the log-likelihood at the unbiased variance, minus the maximum."""
    log_ratios: Floats = np.log1p(-coefficient_count / weights)
    return (weights * log_ratios + coefficient_count) / 2
