"""The pass over rows that are steps of sequences.

In a block, a lagged column is a shifted view, so every row but the first few is counted in place.
Each block also keeps its first and last few rows. Concatenated, these supply the lags of every
block's first rows, which are counted last. Rows that are not in order are sorted in memory.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import pairwise

import numpy as np

from fastbn._native.columns import InvalidBatchError
from fastbn._native.sequences import compare_ids
from fastbn.arrays import Array, Floats
from fastbn.data.batch import Batch, Codes
from fastbn.data.encoding.arrow import are_codes_in_range
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.data.sequences.batch import (
    SequenceBatch,
    SequenceOrderError,
    run_sequence_kernel,
)
from fastbn.data.sequences.grid import NO_INTERVALS, IntervalCounts
from fastbn.data.sequences.ids import SequenceIds
from fastbn.data.sequences.ordered import OrderedSequences
from fastbn.errors import DataError
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import FunctionReducer
from fastbn.execution.scan import ScanBlock
from fastbn.execution.sequences import SequenceReader, add_sequence_columns, read_all_rows
from fastbn.execution.threads import ordered_map
from fastbn.learning.block_boundaries import (
    BlockBoundary,
    PartialStatistics,
    collect_started_ids,
    merge_partial_statistics,
    require_distinct_ids,
)
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.model.structure import Structure
from fastbn.statistics.layout import Layout
from fastbn.statistics.reducers import RowMaskBuilder, split_if_exact
from fastbn.statistics.sparse import SparseTable
from fastbn.statistics.tables import Tables, add_in_order
from fastbn.statistics.tabulate import tabulate_batch

SORTED_BLOCK_ROWS = 2**19
MAX_CACHED_BYTES = 2**27
"""With a step, larger data is counted a few sequences at a time."""

type Tabulator = Callable[[Batch, Mapping[int, Array]], Tables]
"""Replaces `tabulate_batch`. The codes of columns that are not nodes follow the layout's."""


@dataclass(frozen=True)
class SequenceTables:
    """The tables of whole sequences, and the intervals of their times."""

    tables: Tables
    intervals: IntervalCounts

    def __add__(self, other: SequenceTables) -> SequenceTables:
        return _add_counts([self, other])

    def finish_tables(self) -> Tables:
        """Return the tables of all the rows, with any warning about their times."""
        warnings = self.intervals.collect_warnings()
        return replace(self.tables, warnings=(*self.tables.warnings, *warnings))


def count_sequences(
    structure: Structure,
    dataset: Dataset,
    build_row_masks: RowMaskBuilder | None,
    tabulate: Tabulator | None = None,
) -> Tables:
    """Fill the tables of a structure that has lags."""
    dataset = add_sequence_columns(dataset)
    counter = SequenceCounter(structure, dataset.schema, build_row_masks, tabulate)
    if dataset.options.step is not None:
        count_rows = partial(counter.count_unordered_rows, dataset.options)
        counted = SequenceReader(dataset, MAX_CACHED_BYTES).reduce_groups(count_rows, _add_counts)
    elif dataset.is_distributed and dataset.schema.sequence is None:
        counted = counter.count_ordered_rows(dataset)  # The executor sorts across the partitions.
    else:
        counted = dataset.reduce_partitions(counter.count_partition, _add_counts)
    return counted.finish_tables()


@dataclass(frozen=True)
class SequenceCounter:
    structure: Structure
    schema: ScanSchema
    build_row_masks: RowMaskBuilder | None
    tabulate: Tabulator | None = None

    @cached_property
    def _max_lag(self) -> int:
        return max(lag.steps for lag in self.structure.lags)

    @cached_property
    def _transition_layout(self) -> Layout:
        """The structure's layout without the families of the initial time slices."""
        layout = self.structure.layout
        column_sets = layout.column_sets[: len(self.structure.order)]
        return Layout(layout.discrete, layout.continuous, column_sets)

    def count_partition(self, dataset: Dataset) -> SequenceTables:
        """Count local data that contains whole sequences, in any order."""
        try:
            return self.count_ordered_rows(dataset)
        except SequenceOrderError as error:
            if not dataset.is_repeatable:
                raise DataError(
                    f"{error} A stream cannot be read again, so sort it by sequence and time, or "
                    "pass a table, files or a list of batches."
                ) from None
        return self.count_unordered_rows(dataset.options, read_all_rows(dataset))

    def count_ordered_rows(self, dataset: Dataset) -> SequenceTables:
        can_sort = dataset.is_repeatable

        def map_block(item: ScanBlock) -> PartialStatistics:
            kernel = partial(self._count_block, item.block.describe_row, can_sort)
            return run_sequence_kernel(kernel, item.block, item.schema)

        reducer = FunctionReducer(map_block, merge_partial_statistics)
        return self._add_boundary_counts(split_if_exact(dataset).reduce_batches(reducer))

    def count_unordered_rows(self, options: ScanOptions, rows: SequenceBatch) -> SequenceTables:
        """Count in-memory sequences. Runs of absent steps are shortened to the longest lag."""
        sequences = OrderedSequences.from_rows(rows, options.step, self._max_lag)
        return self.count_whole_sequences(sequences, rows.sequence_ids, options.threads)

    def count_whole_sequences(
        self, sequences: OrderedSequences, ids: SequenceIds | None, threads: int | None
    ) -> SequenceTables:
        """Count `sequences`, and warn of any inconsistent `ids`."""
        batch, starts = sequences.batch, sequences.starts

        def count_block(rows: tuple[int, int]) -> Tables:
            start, stop = rows
            first, last = starts.searchsorted([start + 1, stop])
            offsets = starts[first - 1 : max(last, first)] - start

            def shift_column(values: Array, lag: int) -> Array:
                if start < lag:
                    padding = values[:1].repeat(min(lag, stop) - start)
                    return np.concatenate([padding, values[: max(stop - lag, 0)]])
                return values[start - lag : stop - lag]

            @cache
            def get_lag_masks(lag: int) -> Sequence[Array]:
                mask = _mask_initial_rows(offsets, stop - start, lag)
                return mask, ~mask

            return self._tabulate_lagged(batch, stop - start, shift_column, get_lag_masks)

        later_starts = range(SORTED_BLOCK_ROWS, batch.row_count, SORTED_BLOCK_ROWS)
        blocks = pairwise([0, *later_starts, batch.row_count])
        with closing(ordered_map(count_block, blocks, threads)) as results:
            tables = add_in_order(results)
        tables = replace(
            tables,
            row_count=sequences.data_row_count,
            skipped=batch.skipped,
            warnings=self._collect_id_warnings(ids),
        )
        return SequenceTables(tables, sequences.intervals)

    def _count_block(
        self, describe_row: Callable[[int], str], can_sort: bool, rows: SequenceBatch
    ) -> PartialStatistics:
        batch, ids, times = rows
        max_lag = self._max_lag
        counted_row_count = max(batch.row_count - max_lag, 0)
        starts = started_ids = get_lag_masks = None
        if ids:
            compare_at_lag = cache(partial(compare_ids, ids.codes))
            starts, _, start_count, has_decrease = compare_at_lag(1)
            rows.validate_times(describe_row, starts)
            started_ids = collect_started_ids(ids, starts, start_count, has_decrease, can_sort)
            if start_count:
                get_lag_masks = cache(
                    lambda lag: [mask[max_lag - lag :] for mask in compare_at_lag(lag)[:2]]
                )
        else:
            rows.validate_times(describe_row)
        head_stop = min(max_lag, batch.row_count)
        tail_start = max(max_lag, counted_row_count)
        boundary_rows = rows.take_rows(np.r_[:head_stop, tail_start : batch.row_count])
        _validate_batch(boundary_rows.batch)

        def shift_column(values: Array, lag: int) -> Array:
            return values[max_lag - lag :][:counted_row_count]

        tables = self._tabulate_lagged(batch, counted_row_count, shift_column, get_lag_masks)
        intervals = IntervalCounts.from_times(times.values, starts) if times else NO_INTERVALS
        boundary = BlockBoundary(boundary_rows, started_ids, describe_row(0), intervals)
        return PartialStatistics(replace(tables, row_count=batch.row_count), [boundary])

    def _add_boundary_counts(self, statistics: PartialStatistics) -> SequenceTables:
        """Validate the order across blocks, and count the first rows of each."""
        boundaries = [x for x in statistics.boundaries if x.rows.batch.row_count]
        if not boundaries:
            return SequenceTables(statistics.tables, NO_INTERVALS)
        rows = SequenceBatch.concatenate([boundary.rows for boundary in boundaries])
        row_counts = [boundary.rows.batch.row_count for boundary in boundaries]
        offsets = np.cumsum([0, *row_counts[:-1]])
        ids = rows.sequence_ids.codes if rows.sequence_ids else np.zeros(sum(row_counts), np.int8)
        is_start = np.append(True, ids[1:] != ids[:-1])
        warnings: tuple[str, ...] = ()
        if rows.sequence_ids:
            first_ids = rows.sequence_ids.take_rows(offsets[is_start[offsets]])
            listed_ids = require_distinct_ids([first_ids, *(x.started_ids for x in boundaries)])
            warnings = self._collect_id_warnings(listed_ids)
        rows.validate_times(
            lambda row: boundaries[offsets.searchsorted(row, "right") - 1].location, is_start[1:]
        )
        heads = np.flatnonzero(np.arange(len(ids)) - np.repeat(offsets, row_counts) < self._max_lag)

        def shift_column(values: Array, lag: int) -> Array:
            return values.take(heads - lag, mode="clip")

        def get_lag_masks(lag: int) -> Sequence[Array]:
            mask = -((heads < lag) | (shift_column(ids, lag) != ids[heads])).view(np.int8)
            return mask, ~mask

        tables = self._tabulate_lagged(rows.batch, len(heads), shift_column, get_lag_masks)
        tables = statistics.tables + replace(tables, row_count=0, warnings=warnings)
        intervals = [boundary.intervals for boundary in boundaries]
        if rows.times:
            is_skipped = np.ones(len(ids), bool)  # Only the intervals between blocks remain.
            is_skipped[offsets] = is_start[offsets]
            intervals.append(IntervalCounts.from_times(rows.times.values, is_skipped[1:]))
        return SequenceTables(tables, reduce(IntervalCounts.merge, intervals))

    def _collect_id_warnings(self, ids: SequenceIds | None) -> tuple[str, ...]:
        column = self.schema.sequence
        return () if ids is None or column is None else ids.collect_warnings(column)

    def _tabulate_lagged(
        self,
        batch: Batch,
        row_count: int,
        shift_column: Callable[[Array, int], Array],
        get_lag_masks: Callable[[int], Sequence[Array]] | None,
    ) -> Tables:
        """Count `row_count` rows, whose values at a lag `shift_column` returns.

        `get_lag_masks` returns the row mask that selects the rows that have a lag, and the one that
        selects the others. If it is None, every row has every lag.
        """
        structure = self.structure
        layout = structure.layout
        codes = dict(zip(self.schema.discrete, batch.codes, strict=True))
        values = dict(zip(self.schema.continuous, batch.values, strict=True))
        lagged_codes = []
        for name in (*layout.discrete, *(x for x in codes if x not in structure.parents)):
            column, levels = codes[get_base_node(name)]
            lagged_codes.append(Codes(shift_column(column, get_lag_steps(name)), levels))
        batch = Batch(
            row_count,
            lagged_codes,
            [shift_column(values[get_base_node(x)], get_lag_steps(x)) for x in layout.continuous],
            None if batch.weights is None else shift_column(batch.weights, 0),
            batch.skipped,
            [shift_column(column, 0) for column in batch.indicators],
        )
        masks = dict(self.build_row_masks(batch)) if self.build_row_masks else {}
        if get_lag_masks is None and self.tabulate:
            initial_families = structure.initial_family_indices.values()
            masks |= dict.fromkeys(initial_families, np.full(row_count, -1, np.int8))
            return self.tabulate(batch, masks)
        if get_lag_masks is None:
            tables = tabulate_batch(self._transition_layout, batch, masks)
            return _insert_initial_families(layout, tables)
        for node, lag in structure.max_lags.items():
            transition = structure.get_family_index(node)
            initial = structure.initial_family_indices[node]
            intervened = masks.get(transition)
            for family, mask in zip((transition, initial), get_lag_masks(lag), strict=True):
                masks[family] = mask if intervened is None else mask | intervened
        if batch.weights is not None:
            # Otherwise a row of weight 0 would add a state to the next sequence.
            for family, name in enumerate(layout.discrete, layout.first_marginal):
                if lag := get_lag_steps(name):
                    masks[family] = get_lag_masks(lag)[0]
        tabulate = self.tabulate or partial(tabulate_batch, layout)
        return tabulate(batch, masks)


def _mask_initial_rows(starts: Array, row_count: int, lag: int) -> Array:
    """Return -1 for the first `lag` rows of each sequence, else 0. `starts[0]` may be negative."""
    mask = np.zeros(row_count, np.int8)
    first_rows = np.maximum(starts, 0)
    sequence_stops: Array = np.append(starts[1:], row_count)
    stops = sequence_stops.clip(max=starts + lag)
    counts = (stops - first_rows).clip(min=0)
    mask[np.arange(counts.sum()) + (first_rows - (counts.cumsum() - counts)).repeat(counts)] = -1
    return mask


def _add_counts(results: Iterable[SequenceTables]) -> SequenceTables:
    intervals = NO_INTERVALS

    def iter_tables() -> Iterator[Tables]:
        nonlocal intervals
        for result in results:
            intervals = intervals.merge(result.intervals)
            yield result.tables

    tables = add_in_order(iter_tables())
    return SequenceTables(tables, intervals)


def _validate_batch(batch: Batch) -> None:
    """Apply the checks that deferred validation leaves to the kernel."""
    in_range = all(are_codes_in_range(values, len(levels.labels)) for values, levels in batch.codes)
    if not in_range or any(np.isinf(values).any() for values in batch.values):
        raise InvalidBatchError


def _insert_initial_families(layout: Layout, tables: Tables) -> Tables:
    """Convert `tables` of the transition families to `layout`, with empty initial families."""
    offsets, sparse_families = layout.native.compute_offsets(tables.sizes)
    start = offsets[tables.layout.first_marginal]
    zeros = np.zeros(offsets[layout.first_marginal] - start)
    sections: list[Floats] = [tables.cells[:start], zeros, tables.cells[start:]]
    cells = np.concatenate(sections)
    empty_tables = {
        index: SparseTable.from_dense(
            np.zeros((0, layout.families[index].width)),
            [tables.sizes[axis] for axis in layout.families[index].axes],
        )
        for index in sparse_families
    }
    sparse_tables = {**empty_tables, **tables.sparse_tables}
    return replace(tables, layout=layout, cells=cells, sparse_tables=sparse_tables)
