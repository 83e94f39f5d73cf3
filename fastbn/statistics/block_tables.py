"""The tables of a block, from one native call that encodes, counts and adds its rows."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from fastbn._native.tabulation import BlockTabulator
from fastbn.data.batch import Block
from fastbn.data.encoding.block import MAX_WEIGHT, select_skipped_counts
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import partitioning
from fastbn.data.views import get_column_layers
from fastbn.execution.memory import compute_max_result_count
from fastbn.execution.progress import ProgressCallback
from fastbn.execution.threads import resolve_thread_count
from fastbn.statistics.columns import ColumnStatistics
from fastbn.statistics.layout import Layout
from fastbn.statistics.tables import Tables

if TYPE_CHECKING:
    from fastbn._native.tabulation import Sum

CALL_BYTES = 2**28
"""The input that each thread aims to read in one call. Progress and Ctrl-C wait for a call."""
MAX_THREAD_SLICES = 32
"""The most slices for each thread in one call."""


class BlockRejectedError(Exception):
    """The block needs `run_kernel`, which converts its columns or names an invalid cell."""


def tabulate_block(layout: Layout, block: Block, schema: ScanSchema) -> Tables:
    """Return the tables of a block of bounded size, on the caller's thread."""
    tabulator = _create_tabulator(layout, block, schema)
    sums = tabulator.tabulate_rows(0, block.row_count, block.row_count, 1)
    if sums is None:
        raise BlockRejectedError
    skipped = select_skipped_counts(block, schema) if block.skipped else {}
    return _create_tables(layout, schema, sums[0], skipped)


def tabulate_large_block(
    layout: Layout, block: Block, schema: ScanSchema, advance: ProgressCallback
) -> Iterator[Tables]:
    """Yield the tables of consecutive rows of an in-memory block, on `schema.threads` threads.

    Rows are yielded apart only if their labels differ.
    """
    row_count = block.row_count
    if partitioning.fits_one_block(row_count, schema):
        yield tabulate_block(layout, block, schema)
        advance(row_count)
        return
    tabulator = _create_tabulator(layout, block, schema)
    row_bytes, allocated_bytes = tabulator.measure_row_bytes(partitioning.SAMPLE_ROW_COUNT)
    # Slices whose labels differ are merged in Python, so those are as large as other blocks. Small
    # ones are tried first if a change of size cannot affect the result, which is then exact.
    compute_block_step = partial(
        partitioning.divide_rows, row_count, row_bytes, allocated_bytes, schema.get_thread_count
    )
    if tabulator.infers_strings or (tabulator.infers_labels and not schema.get_thread_count):
        step = compute_block_step()
    else:
        step = partitioning.compute_slice_step(
            row_count, row_bytes, allocated_bytes, tabulator.table_bytes, schema
        )
    thread_count = resolve_thread_count(schema.threads)
    # With inferred labels the calls start short, because the size of the tables is unknown.
    start, thread_slices = 0, 1 if tabulator.infers_labels else MAX_THREAD_SLICES
    while start < row_count:
        slice_count = min(
            thread_count * min(thread_slices, CALL_BYTES // (step * row_bytes + 1) + 1),
            compute_max_result_count(tabulator.table_bytes),
        )
        stop = min(start + slice_count * step, row_count)
        sums = tabulator.tabulate_rows(start, stop, step, min(thread_count, slice_count))
        if sums is None:
            raise BlockRejectedError
        advance(stop - start)
        start, thread_slices = stop, min(2 * thread_slices, MAX_THREAD_SLICES)
        if sums and start < row_count:
            step = compute_block_step()
        while sums:  # No reference to a merged sum may remain here.
            yield _create_tables(layout, schema, sums.pop(0), {})


def _create_tabulator(layout: Layout, block: Block, schema: ScanSchema) -> BlockTabulator[Levels]:
    is_weighted = schema.weights is not None
    # A skipped cell in a row of zero weight is not counted, which only `run_kernel` checks.
    if schema.indicator_columns or (is_weighted and block.skipped) or not block.row_count:
        raise BlockRejectedError
    if schema.weights is not None:
        if schema.weights in schema.discrete or schema.weights in schema.continuous:
            raise BlockRejectedError  # The export of an Arrow column can be read only once.
        schema = schema.with_settings(continuous=(*schema.continuous, schema.weights))
    tabulator = BlockTabulator(
        schema.column_plan,
        layout.native,
        get_column_layers(block.columns),
        block.row_count,
        block.untyped_columns,
        MAX_WEIGHT if is_weighted else None,
        layout.has_column_statistics,
    )
    if not tabulator.is_supported:
        raise BlockRejectedError
    return tabulator


def _create_tables(
    layout: Layout, schema: ScanSchema, total: Sum[Levels], skipped: dict[Name, int]
) -> Tables:
    levels, cells, row_count, epsilons, column_fields = total
    columns = ColumnStatistics(*column_fields) if layout.has_column_statistics else None
    is_weighted = schema.weights is not None
    return Tables(layout, levels, cells, {}, row_count, is_weighted, epsilons, skipped, columns)
