"""Whole sequences in memory, in sequence order, with a row for every step."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastbn._native.sequences import compare_ids
from fastbn.arrays import Array, Floats
from fastbn.data.batch import Batch, Codes
from fastbn.data.domain import MISSING_CODE
from fastbn.data.sequences.batch import SequenceBatch
from fastbn.data.sequences.grid import (
    NO_INTERVALS,
    IntervalCounts,
    Step,
    StepOption,
    count_steps,
    parse_step,
)
from fastbn.data.sequences.ids import SequenceIds
from fastbn.data.sequences.times import Times
from fastbn.errors import DataError, Hint

MAX_INSERTED_ROWS, MAX_INSERTED_ROWS_PER_ROW = 2**22, 10
"""The absent steps may reach the greater of these two limits."""
MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 2**14, 2**18
CHUNK_COUNTS = {0: 2, 2**16: 4, 2**17: 8}
"""By the minimum row count, the equal chunks for the threads, within the limits on their rows."""


class OrderedSequences(NamedTuple):
    batch: Batch
    starts: Array
    """The first row of each sequence, and then the row count."""
    positions: Array | None = None
    """The index in `batch` of each row of the data. None if no row was moved or inserted."""
    intervals: IntervalCounts = NO_INTERVALS
    """Of the times, unless there is a step."""

    @classmethod
    def from_rows(
        cls, rows: SequenceBatch, step: StepOption | None, max_gap: int | None = None
    ) -> OrderedSequences:
        """Sort `rows`, and insert a missing row for each absent `step`, up to `max_gap` a gap."""
        row_count, positions = rows.batch.row_count, None
        if not row_count:
            return cls(rows.batch, np.zeros(1, np.int64))
        ids, times = rows.sequence_ids, rows.times
        batch = rows.batch
        if (order := rows.compute_sort_order()) is not None:
            batch = batch.take_rows(order)._replace(skipped=batch.skipped)
            ids = None if ids is None else ids._replace(codes=ids.codes[order])
            times = None if times is None else times.take_rows(order)
            positions = np.empty(row_count, np.int64)
            positions[order] = np.arange(row_count)
        is_start = None if ids is None else compare_ids(ids.codes, 1)[0] != 0
        later_starts = np.empty(0, np.intp) if is_start is None else np.flatnonzero(is_start) + 1
        starts = np.concatenate([[0], later_starts, [row_count]]).astype(np.int64)
        if times is None:
            if step is not None:
                raise DataError(t"{Hint('step')} needs {Hint('time')}, the column of the times.")
            return cls(batch, starts, positions)
        if step is None:
            intervals = IntervalCounts.from_times(times.values, is_start)
            return cls(batch, starts, positions, intervals)
        step_counts = _count_row_steps(times, starts, ids, parse_step(step), max_gap)
        if step_counts.max(initial=1) == 1:
            return cls(batch, starts, positions)
        indices = np.append(0, step_counts.astype(np.int64).cumsum())
        return cls(
            _insert_missing_rows(batch, indices),
            np.append(indices[starts[:-1]], indices[-1] + 1),
            indices if positions is None else indices[positions],
        )

    @property
    def data_row_count(self) -> int:
        """The rows of the data, without the inserted ones."""
        return self.batch.row_count if self.positions is None else len(self.positions)

    def describe_row(self, row: int) -> str:
        if self.positions is None:
            return f"row {row} of the data"
        earlier = np.flatnonzero(self.positions <= row)
        index = earlier[self.positions[earlier].argmax()]
        prefix = "" if self.positions[index] == row else "an absent step after "
        return f"{prefix}row {index} of the data"

    def iter_chunks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the rows and the `starts` of groups of sequences, which depend only on the data."""
        row_count = self.batch.row_count
        chunk_count = max(
            count for min_rows, count in CHUNK_COUNTS.items() if row_count >= min_rows
        )
        length = min(max(-(-row_count // chunk_count), MIN_CHUNK_ROWS), MAX_CHUNK_ROWS)
        bounds = self.starts.searchsorted([*range(0, row_count, length), row_count]).tolist()
        for first, stop in pairwise(dict.fromkeys(bounds)):
            starts = self.starts[first : stop + 1]
            yield slice(int(starts[0]), int(starts[-1])), starts - starts[0]


def compute_step_indices(starts: Array) -> Array:
    """Return each row's index within its sequence."""
    return np.arange(starts[-1]) - starts[:-1].repeat(np.diff(starts))


def _count_row_steps(
    times: Times, starts: Array, ids: SequenceIds | None, step: Step, max_gap: int | None
) -> Floats:
    """Return the steps from each row to the next. Between two sequences, it is 1."""
    step_counts = count_steps(times, step)
    step_counts[starts[1:-1] - 1] = 1

    def describe_interval(row: int) -> str:
        sequence = f" of sequence {ids.get_id(row)!r}" if ids else ""
        return f"The times {times.values[row]} and {times.values[row + 1]}{sequence}"

    if len(invalid_rows := np.flatnonzero(np.isnan(step_counts))):
        raise DataError(
            t"{describe_interval(int(invalid_rows[0]))} do not differ by a multiple of "
            t"{Hint('step', step)}. Round the times to the grid, or pass a smaller step."
        )
    if max_gap is not None:
        np.minimum(step_counts, max_gap + 1, out=step_counts)
    absent_count = step_counts.sum() - len(step_counts)
    limit = max(MAX_INSERTED_ROWS, MAX_INSERTED_ROWS_PER_ROW * len(times.values))
    if absent_count > limit:
        row = int(step_counts.argmax())
        raise DataError(
            t"With {Hint('step', step)}, {absent_count:,.0f} steps are absent, and the limit is "
            t"{limit:,}. {describe_interval(row)} are the furthest apart. Start a new sequence "
            t"after a long gap, or pass a larger step."
        )
    return step_counts


def _insert_missing_rows(batch: Batch, indices: Array) -> Batch:
    """Move each row to its index. A row between them has the weight of the next."""
    row_count = int(indices[-1]) + 1

    def expand_column(column: Array, fill_value: float) -> Array:
        expanded = np.full(row_count, fill_value, column.dtype)
        expanded[indices] = column
        return expanded

    return Batch(
        row_count,
        [Codes(expand_column(x, MISSING_CODE), levels) for x, levels in batch.codes],
        [expand_column(values, np.nan) for values in batch.values],
        None if batch.weights is None else batch.weights.repeat(np.diff(indices, prepend=-1)),
        batch.skipped,
        [expand_column(codes, MISSING_CODE) for codes in batch.indicators],
    )
