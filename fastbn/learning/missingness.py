"""A test of whether the rows that a family omits for missing values differ from those it uses.

If they do, the values are not missing completely at random, and a fit to the complete rows of each
family may be biased. Each column of the family is compared between the two sets of rows. The tests
are vectorized over all families, since every default fit with missing values runs them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import log, prod
from typing import NamedTuple

import numpy as np

from fastbn._native.cells import merge_cells
from fastbn._native.estimation import sum_cells
from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Name
from fastbn.errors import Expression, Hint, Message, format_values
from fastbn.model.statistics import Statistics
from fastbn.statistics.columns import ColumnStatistics
from fastbn.statistics.layout import ColumnSet
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables

ALPHA = 1e-4
"""The probability of any warning, when values are missing completely at random."""
MIN_MEAN_DIFFERENCE = 0.15
"""In standard deviations of the column."""
MIN_PROBABILITY_DIFFERENCE = 0.1
"""Summed over the states that differ significantly."""
MIN_ROWS = 10
"""Of each set of rows, for a test of the means."""
TOLERANCE = 1e-9
"""The relative rounding error of a sum of weights."""
MAX_INDEX_SIZE = 2**19
"""The entries of a `MarginIndex`. Families that do not fit in it are summed one by one."""
_EM_HINT = Hint("method", Expression("EM()"))


class ColumnTest(NamedTuple):
    """The arrays have an entry for each state, or one for a continuous column."""

    family: int
    column: Name
    deviances: Floats
    """A value above `2 * log(2 / p)` has a probability of at most about p."""
    effects: Floats
    """As fractions of the smallest difference that is reported."""


class ColumnTestArrays(NamedTuple):
    """Many `ColumnTest`s, concatenated."""

    keys: Sequence[tuple[int, int]]
    """The family of each test, and its index in `column_names`."""
    column_names: Sequence[Name]
    bounds: Sequence[int]
    """Where each test starts in `deviances` and `effects`, and where the last one ends."""
    is_valid: Mask
    """Whether each test has enough omitted rows."""
    deviances: Floats
    effects: Floats


class MarginIndex(NamedTuple):
    """Sums the cells of all families to margins: one for each state of each discrete column."""

    keys: list[tuple[int, int]]
    """The family and the column of each test."""
    bounds: list[int]
    """Of the margins of each test."""
    tests: Array
    """For each margin, its test."""
    marginal_cells: Array
    """For each margin, the cell with the weight of its state in all the rows."""
    cells: Array
    margins: Array
    """For each of `cells`, the margin that it is added to."""
    unindexed_families: dict[int, list[int]]
    """The first margin of each axis, for the families that `cells` omits."""


def get_observed_weights(tables: Tables, columns: ColumnStatistics) -> dict[Name, float]:
    """Return the weight of the rows in which each column has a value."""
    layout = tables.layout
    weights = dict(zip(layout.continuous, columns.moments[:, 1].tolist(), strict=True))
    for family, name in enumerate(layout.discrete, layout.first_marginal):
        weights[name] = float(tables.get_flat_cells(family).sum())
    return weights


def collect_missingness_warnings(statistics: Statistics) -> list[str]:
    """Return one warning, naming each node whose omitted rows clearly differ, or none."""
    if statistics.is_expected or not (tests := _run_tests(statistics.resolved_tables)):
        return []
    nodes = dict(_find_testable_families(statistics))
    if not (differing := _select_significant([test for test in tests if test.family in nodes])):
        return []
    biased_nodes = format_values(dict.fromkeys(nodes[test.family] for test in differing))
    columns = format_values(dict.fromkeys(test.column for test in differing))
    return [
        Message(
            t"The fit of {biased_nodes} omits rows with missing values that differ from the other "
            t"rows in {columns}, so it may be biased. If the observed columns explain which "
            t"values are missing, pass {_EM_HINT}, which uses every row."
        )
    ]


def collect_incomplete_row_warnings(tables: Tables) -> list[str]:
    """Return one warning, or none, for discrete families that all omit every incomplete row."""
    tests = {test.column: test for test in _run_tests(tables)}
    if not (differing := _select_significant([*tests.values()])):
        return []
    return [
        Message(
            t"The fit omits rows with missing values that differ from the other rows in "
            t"{format_values(test.column for test in differing)}, so it may be biased. To use "
            t"every row, fit a Bayesian network with {_EM_HINT}."
        )
    ]


def _compute_threshold(test_count: int) -> float:
    return 2 * log(2 * max(test_count, 1) / ALPHA)


def _select_significant(tests: Sequence[ColumnTest]) -> list[ColumnTest]:
    threshold = _compute_threshold(sum(len(test.deviances) for test in tests))
    return [test for test in tests if test.effects[test.deviances > threshold].sum() >= 1]


def _run_tests(tables: Tables) -> list[ColumnTest]:
    """Return the valid tests in family order, or none if no test can be significant."""
    columns = tables.columns
    if not (columns and _has_missing_values(tables, columns)):
        return []
    with np.errstate(all="ignore"):  # A constant column gives NaN, which is not significant.
        results = [*_test_discrete_columns(tables, columns), *_test_means(tables, columns)]
    if not any(np.count_nonzero(x.deviances > _compute_threshold(1)) for x in results):
        return []
    tests = [
        ColumnTest(family, x.column_names[column], x.deviances[start:stop], x.effects[start:stop])
        for x in results
        for (family, column), (start, stop), is_valid in zip(
            x.keys, pairwise(x.bounds), x.is_valid, strict=True
        )
        if is_valid
    ]
    return sorted(tests, key=lambda test: test.family)


def _has_missing_values(tables: Tables, columns: ColumnStatistics) -> bool:
    layout, minimum = tables.layout, columns.weight * (1 - TOLERANCE)
    first_marginal_cell = tables.offsets[layout.first_marginal]
    if sum_cells(tables.cells, first_marginal_cell) < minimum * len(layout.discrete):
        return True
    return bool(layout.continuous) and min(columns.moments[:, 1].tolist()) < minimum


def _find_testable_families(statistics: Statistics) -> Iterator[tuple[int, Name]]:
    """Yield the index and node of each family whose omitted rows all have missing values.

    Interventions omit rows too, which differ by design. With them, the missing values of one
    column must account for all the omitted rows.
    """
    structure, tables = statistics.structure, statistics.resolved_tables
    assert tables.columns
    weight, observed = tables.columns.weight, get_observed_weights(tables, tables.columns)
    for index, node in enumerate(structure.order):
        # A family with lags also omits the initial time slices.
        if len(tables.layout.column_sets[index]) == 1 or node in structure.max_lags:
            continue
        if node in structure.fixed_nodes:
            continue
        deficits = [weight - observed[name] for name in (*structure.parents[node], node)]
        missing_weight = max(deficits) if statistics.options.has_interventions else sum(deficits)
        omitted_weight, tolerance = weight - tables.get_total_weight(index), TOLERANCE * weight
        if missing_weight > tolerance and omitted_weight <= missing_weight + tolerance:
            yield index, node


@lru_cache(maxsize=4)
def _build_margin_index(
    families: tuple[ColumnSet, ...], sizes: tuple[int, ...], offsets: tuple[int, ...]
) -> MarginIndex:
    """Return the index for `families`, which must be followed by the marginals in `offsets`."""
    keys = [(index, axis) for index, family in enumerate(families) for axis in family.axes]
    state_counts = np.array([sizes[axis] for _, axis in keys], np.intp)
    bounds = [*accumulate(state_counts.tolist(), initial=0)]
    tests = np.repeat(np.arange(len(keys)), state_counts)
    marginal_offsets = np.array([offsets[len(families) + axis] for _, axis in keys], np.intp)
    marginal_cells = np.arange(len(tests)) + (marginal_offsets - bounds[:-1])[tests]
    cells, margins = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    unindexed_families, capacity, first_margins = {}, MAX_INDEX_SIZE, iter(bounds)
    for index, family in enumerate(families):
        if not (shape := [sizes[axis] for axis in family.axes]):
            continue
        starts = [next(first_margins) for _ in shape]
        # A sparse family has no cells between its offsets.
        if offsets[index] == offsets[index + 1] or prod(shape) * len(shape) > capacity:
            unindexed_families[index] = starts
            continue
        capacity -= prod(shape) * len(shape)
        weights = np.arange(offsets[index] + bool(family.values), offsets[index + 1], family.width)
        cells += [weights] * len(shape)
        margins.append((np.indices(shape).reshape(len(shape), -1).T + starts).T.ravel())
    arrays = np.concatenate(cells), np.concatenate(margins)
    return MarginIndex(keys, bounds, tests, marginal_cells, *arrays, unindexed_families)


def _test_discrete_columns(tables: Tables, columns: ColumnStatistics) -> Iterable[ColumnTestArrays]:
    """Compute the G statistic of each state against the rest, to which Chernoff's bound applies."""
    layout = tables.layout
    if not layout.discrete:
        return ()
    families = tuple(layout.families[: layout.first_marginal])
    index = _build_margin_index(families, tuple(tables.sizes), tuple(tables.offsets))
    used = np.zeros(len(index.tests))
    used += np.bincount(index.margins, tables.cells[index.cells], len(used))
    for family, starts in index.unindexed_families.items():
        keys, cells = tables.to_sparse_table(family)
        for codes, start in zip(keys, starts, strict=True):
            margin = np.bincount(codes, cells[:, 1 if families[family].values else 0])
            used[start : start + len(margin)] = margin
    omitted = np.maximum(tables.cells[index.marginal_cells] - used, 0)
    omitted_weights = np.bincount(index.tests, omitted, len(index.keys))
    is_valid = omitted_weights > TOLERANCE * columns.weight
    used_total = np.bincount(index.tests, used)[index.tests]
    omitted_total = omitted_weights[index.tests]
    effects = np.abs(used / used_total - omitted / omitted_total) / MIN_PROBABILITY_DIFFERENCE
    deviances = np.zeros(len(used))
    # The deviances matter only if the effects of some test add up to a reportable difference.
    if np.count_nonzero(np.bincount(index.tests, effects, len(index.keys))[is_valid] >= 1):
        counts = np.array([[used, used_total - used], [omitted, omitted_total - omitted]])
        expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / counts.sum(axis=(0, 1))
        terms = np.where(counts > 0, counts * np.log(counts / expected), 0)
        deviances = 2 * terms.sum(axis=(0, 1)) / columns.design_effect
    return [
        ColumnTestArrays(index.keys, layout.discrete, index.bounds, is_valid, deviances, effects)
    ]


def _test_means(tables: Tables, columns: ColumnStatistics) -> Iterator[ColumnTestArrays]:
    """Test the continuous columns, in one set of arrays for each number of them in a family."""
    layout = tables.layout
    if not layout.continuous:
        return
    column_counts = [*map(len, [family.values for family in layout.families])]
    for column_count in filter(None, dict.fromkeys(column_counts)):
        families = [index for index, count in enumerate(column_counts) if count == column_count]
        keys = [(index, column) for index in families for column in layout.families[index].values]
        used = _pool_configurations(tables, families, column_count)
        total = MomentArray(columns.moments[[column for _, column in keys]], 1)
        row_counts = used.row_counts.repeat(column_count)
        is_valid = (row_counts >= MIN_ROWS) & (row_counts <= total.row_counts - MIN_ROWS)
        squared_t, effects = _compare_means(used, total)
        deviances = np.where(is_valid, squared_t / columns.design_effect, 0)
        bounds = range(len(keys) + 1)
        yield ColumnTestArrays(keys, layout.continuous, bounds, is_valid, deviances, effects)


def _pool_configurations(tables: Tables, families: list[int], column_count: int) -> MomentArray:
    """Return one record for each of `families`, which have `column_count` continuous columns."""
    sparse, width = tables.sparse_tables, tables.layout.families[families[0]].width
    offsets = tables.offsets
    cells = [
        sparse[x].cells.ravel() if x in sparse else tables.cells[offsets[x] : offsets[x + 1]]
        for x in families
    ]
    groups = np.arange(len(cells), dtype=np.int32).repeat([x.size // width for x in cells])
    records = np.concatenate(cells).reshape(-1, width)
    return MomentArray(merge_cells(records, groups, len(cells), column_count), column_count)


def _compare_means(used: MomentArray, total: MomentArray) -> tuple[Floats, Floats]:
    """Return the squared t statistic and the effect. `total` has a record for each used column.

    Both the pooled and Welch's t statistic must be large, since skewness inflates only one.
    """
    used_weight = used.weight.repeat(used.column_count)
    omitted_weight = total.weight - used_weight
    used_squares = np.square(used.factor).sum(axis=1).ravel()
    total_squares = total.factor[:, 0, 0] ** 2
    difference = (total.mean[:, 0] - used.mean.ravel()) * total.weight / omitted_weight
    between_squares = difference**2 * used_weight * omitted_weight / total.weight
    remaining_squares: Floats = total_squares - used_squares - between_squares
    omitted_squares = remaining_squares.clip(min=0)
    pooled_variance: Floats = total_squares / (used_weight * omitted_weight)
    unpooled_variance: Floats = used_squares / used_weight**2 + omitted_squares / omitted_weight**2
    variance = np.maximum(pooled_variance, unpooled_variance)
    effects = np.abs(difference) / np.sqrt(total_squares / total.weight) / MIN_MEAN_DIFFERENCE
    return difference**2 / variance, effects
