"""An Arrow table or record batch."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter

import pyarrow as pa

from fastbn._native.arrow_input import ArrowInput, get_field_names, read_chunks
from fastbn.data.batch import Block, Partition
from fastbn.data.encoding.arrow_types import restore_extension_types
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import partitioning
from fastbn.data.sources.coalescing import wrap_block
from fastbn.data.sources.protocol import Source
from fastbn.data.sources.streams import read_arrow_block
from fastbn.data.types import Column
from fastbn.data.views import ArrowColumns, ColumnSlices

MAX_SLICED_CHUNKS = 16
"""A table with more chunks is split between its chunks, because a slice visits each of them."""
MAX_EXPORTED_CHUNKS = 2**14
"""Of all the columns of a block. It bounds the memory of the export."""


class ArrowTableSource(Source):
    is_repeatable = True

    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self.table = table

    def get_row_count(self) -> int:
        return len(self.table)

    def iter_partitions(self, schema: ScanSchema) -> Iterable[Partition]:
        table = self.table
        indices = schema.locate_columns(get_field_names(table.schema))
        if len(indices) < table.num_columns:
            table = table.select([*indices.values()])
            indices = {name: index for index, name in enumerate(indices)}
        return partitioning.InMemoryRows(
            len(table),
            partial(_read_large_blocks, table, indices),
            partial(_split_table, table, indices, schema),
        )


def _count_chunks(table: pa.Table | pa.RecordBatch) -> int:
    if isinstance(table, pa.RecordBatch):
        return 1
    if len(table) < partitioning.MIN_PARTITION_ROWS and table.num_columns:
        return int(table.column(0).num_chunks)  # Listing the columns would dominate.
    return max(map(attrgetter("num_chunks"), table.columns), default=1)


def _export_columns(table: pa.Table, indices: Mapping[Name, int]) -> list[ArrowInput]:
    """Return a stream for each column, because that of a table creates every chunk again."""
    return [*map(ArrowInput, map(restore_extension_types(table).column, indices.values()))]


def _read_large_blocks(
    table: pa.Table | pa.RecordBatch, indices: Mapping[Name, int]
) -> list[Block]:
    columns: Mapping[Name, Column] = ArrowColumns(table, indices)
    if _count_chunks(table) > 1:
        exports = dict(zip(indices, _export_columns(table, indices), strict=True))
        columns = ColumnSlices(columns, 0, len(table), exports)
    return [Block(len(table), columns)]


def _split_table(
    table: pa.Table | pa.RecordBatch, indices: Mapping[Name, int], schema: ScanSchema
) -> Iterable[Partition]:
    row_count = len(table)

    def read_block(start: int, stop: int) -> Block:
        rows = table if stop - start == row_count else table.slice(start, stop - start)
        return Block(stop - start, ArrowColumns(rows, indices), start)

    if partitioning.fits_one_block(row_count, schema):
        return [wrap_block(read_arrow_block(table, indices, 0))]
    chunk_count = _count_chunks(table)
    if chunk_count == 1 and partitioning.fits_one_block(
        row_count, schema, table.get_total_buffer_size()
    ):
        return [wrap_block(read_block(0, row_count))]
    step = partitioning.compute_step(row_count, read_block, schema, is_copied=chunk_count > 1)
    if chunk_count <= MAX_SLICED_CHUNKS:
        return partitioning.split_rows(row_count, step, read_block)
    max_step = max(MAX_EXPORTED_CHUNKS // len(indices), 1) * row_count // chunk_count
    return _iter_chunk_groups(table, indices, max(min(step, max_step), 1), read_block)


def _iter_chunk_groups(
    table: pa.Table, indices: Mapping[Name, int], step: int, read_block: partitioning.BlockReader
) -> Iterator[Partition]:
    """Yield partitions of whole chunks, and then slices if the columns' chunks do not line up."""
    columns = ArrowColumns(table, indices)
    streams = _export_columns(table, indices)
    start = 0
    while start < len(table):
        row_count, chunks = read_chunks(streams, step)
        if not row_count or row_count > 2 * step:
            break
        exports = dict(zip(indices, chunks, strict=True))
        slices = ColumnSlices(columns, start, start + row_count, exports)
        yield wrap_block(Block(row_count, slices, start))
        start += row_count
    if start < len(table):
        yield from partitioning.split_rows(len(table), step, read_block, start)
