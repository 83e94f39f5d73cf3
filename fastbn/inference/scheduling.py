"""The evaluation of one block in time-limited slices.

Blocks are sized in bytes, but a row with many missing values can cost thousands of times more than
a complete one. So a block is evaluated in slices, starting with one row, each sized by the duration
of the last. A slow block's slices go to the thread pool, which keeps every thread busy and Ctrl-C
responsive. No row's result depends on the slice boundaries.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from math import inf
from time import thread_time
from typing import NamedTuple

from fastbn._native.columns import InvalidBatchError
from fastbn._native.frames import are_columns_complete
from fastbn.arrays import Array
from fastbn.data.batch import Batch
from fastbn.data.labels import Name
from fastbn.execution.scan import ScanBlock
from fastbn.execution.threads import ordered_map
from fastbn.inference.engine import BlockWriter, Evidence
from fastbn.inference.sequence_queries import SequenceQueries

SLICE_SECONDS = 0.02
SLICE_COLUMNS = 200
"""A slice's fixed cost grows with its columns, so this many add `SLICE_SECONDS` to its limit."""
MIN_PARALLEL_SLICES = 5
"""A block with fewer remaining slices is finished in one call."""
MAX_UNMEASURED_CELLS = 2**17
"""A block of this size whose rows need no inference is written in one slice, without timing."""


class OutputWriter(NamedTuple):
    """Allocates arrays with an entry for each row, and writes a query's results to them."""

    allocate: Callable[[int], Sequence[Array]]
    write: BlockWriter
    evaluate_sequences: Callable[[SequenceQueries], Sequence[Array]] | None = None
    """Returns the same arrays where unknown values link the steps of sequences."""
    is_smoothing: bool = False
    """Whether the result depends on the later rows of a sequence."""
    scored_nodes: Set[Name] | None = None
    """If a row has a value for each of these nodes, its result needs no inference."""


class BlockEvaluation:
    """Starts on the thread that read the block, and leaves slow work for `finish_rows`."""

    def __init__(self, writer: OutputWriter, item: ScanBlock, arrays: Sequence[Array]) -> None:
        self.block, self.arrays = item.block, arrays
        self._writer, self._item = writer, item
        column_count = len(item.schema.discrete) + len(item.schema.continuous)
        self._slice_seconds = SLICE_SECONDS * (1 + column_count / SLICE_COLUMNS)
        self._min_seconds = self._row_seconds = inf
        self._completed_row_count = item.run_kernel(self._write_first_rows)

    def finish_rows(self, threads: int | None, advance: Callable[[int], object]) -> None:
        """Write the remaining rows, and pass the number of rows in each slice to `advance`."""
        advance(self._completed_row_count)
        if self._completed_row_count == self.block.row_count:
            return
        try:
            self._write_remaining_rows(threads, advance)
        except InvalidBatchError:
            self._set_batch(self._item.encode_batch())
            self._write_remaining_rows(threads, advance)

    def _write_first_rows(self, batch: Batch) -> int:
        """Write a fast block, or enough of a slow one to measure it. Return the number of rows."""
        self._set_batch(batch)
        if self._is_known_fast():
            self._writer.write(self._evidence, self.arrays)
            return batch.row_count
        stop = 0
        for rows in self._iter_slices(0) if batch.row_count else [range(0)]:
            self._write_slice(rows)
            stop = rows.stop
            remaining = range(stop, batch.row_count)
            max_seconds = MIN_PARALLEL_SLICES * self._slice_seconds
            if remaining and len(remaining) * self._row_seconds < max_seconds:
                return stop + self._write_slice(remaining)
            # The first row's time may include the engine's setup, so it alone is no evidence.
            if rows.start and len(rows) * self._row_seconds > self._slice_seconds / 2:
                break
        return stop

    def _is_known_fast(self) -> bool:
        nodes, columns = self._writer.scored_nodes, self._evidence.columns
        return (
            nodes is not None
            and self._evidence.row_count * len(columns) <= MAX_UNMEASURED_CELLS
            and nodes <= columns.keys()
            and are_columns_complete(columns)
        )

    def _write_remaining_rows(self, threads: int | None, advance: Callable[[int], object]) -> None:
        slices = self._iter_slices(self._completed_row_count)
        for row_count in ordered_map(self._write_slice, slices, threads):
            advance(row_count)

    def _set_batch(self, batch: Batch) -> None:
        self.skipped = batch.skipped
        self._evidence = Evidence.from_batch(batch, self._item.schema, self.block.describe_row)

    def _iter_slices(self, start: int) -> Iterator[range]:
        while start < self.block.row_count:
            # Twice the fastest slice's time exceeds the fixed cost, however large that is.
            is_measured = self._min_seconds < inf
            seconds = max(self._slice_seconds, 2 * self._min_seconds) if is_measured else 0
            stop = min(start + 1 + int(seconds / self._row_seconds), self.block.row_count)
            yield range(start, stop)
            start = stop

    def _write_slice(self, rows: range) -> int:
        start_time = thread_time()
        evidence = self._evidence.slice_rows(rows.start, rows.stop)
        self._writer.write(evidence, [array[rows.start : rows.stop] for array in self.arrays])
        seconds = max(thread_time() - start_time, 1e-6)
        self._row_seconds = seconds / max(len(rows), 1)
        self._min_seconds = min(self._min_seconds, seconds)
        return len(rows)
