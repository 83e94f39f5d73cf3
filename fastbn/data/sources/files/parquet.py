"""Parquet files. Strings are decoded as indices into their dictionary, and never materialized."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import cast

import numpy as np
import pyarrow as pa

from fastbn.arrays import Array
from fastbn.data.batch import Block, Codes, Partition
from fastbn.data.labels import Name
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import get_decoded_row_count
from fastbn.data.sources.files.column_groups import (
    ColumnGroupDecoder,
    Columns,
    SharedColumns,
    gather_slices,
)
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.parquet_decoding import (
    BATCH_COLUMNS,
    BUFFER_BYTES,
    BYTE_CODE_BITS,
    ParquetDecoder,
    validate_lengths,
)
from fastbn.data.sources.files.parquet_layout import ArrowColumn, ParquetLayout
from fastbn.data.types import Column
from fastbn.data.views import ArrowColumns, ColumnSlices

MAX_DECODERS = 16
"""The maximum number of threads that can decode one row group at a time."""
MAX_EAGER_CELLS = 40 * 2**20
"""Up to this many labels of a row group are decoded a whole column at a time, which is fastest."""
MIN_THREADED_CELLS = 2**18
"""From this size up, pyarrow's threads decode a file that is a single partition."""
MIN_BATCHED_ROWS = 2**15
"""Fewer rows are decoded in one call, since each batch of each column has a fixed cost."""
DECODED_VALUE_BYTES = 10
"""The memory that a decoded value takes, with its code and the allocator's overhead."""


def read_parquet(files: Iterable[File], schema: ScanSchema, options: Csv) -> Iterator[Partition]:
    layout = None
    for file in files:
        with file.guard_read("Parquet"):
            parquet = ParquetFile(file, schema, layout)
        for partition in parquet.iter_partitions():
            if file.row_mask is None:
                yield partition
            else:
                yield Partition(partial(_drop_deleted_rows, partition, file.row_mask))
        layout = parquet.layout


def _drop_deleted_rows(partition: Partition, row_mask: pa.BooleanArray) -> Iterator[Block]:
    for block in partition.read_blocks():
        is_present = np.asarray(row_mask.slice(block.first_row, block.row_count))
        rows = np.delete(np.arange(block.row_count), np.flatnonzero(~is_present))
        columns = {
            name: x._replace(values=x.values[rows])
            if isinstance(x, Codes)
            else cast("ArrowColumn", x).take(rows)
            for name, x in block.columns.items()
        }
        describe_row = partial(_describe_stored_row, block._replace(columns={}), rows)
        yield block._replace(row_count=len(rows), columns=columns, row_describer=describe_row)


def _describe_stored_row(block: Block, stored_rows: Array, row: int) -> str:
    return block.describe_row(int(stored_rows[row]))


class ParquetFile:
    def __init__(self, file: File, schema: ScanSchema, layout: ParquetLayout | None) -> None:
        """Read the footer. `layout`, that of the previous file, is reused if it applies."""
        self.file, self._decoder = file, ParquetDecoder(file, schema, layout)
        self.metadata, self.layout = self._decoder.metadata, self._decoder.layout
        self._threads = schema.threads
        self.target_row_count = get_decoded_row_count(len(schema.column_names))
        self.groups: Sequence[int] = range(self.metadata.num_row_groups)
        if file.fragment is not None:
            self.groups = [group.id for group in file.fragment.row_groups]

    def iter_partitions(self) -> Iterator[Partition]:
        pending: list[int] = []
        start = stop = 0
        for group in self.groups:
            row_count = self.metadata.row_group(group).num_rows
            if pending and stop - start + row_count > self.target_row_count:
                yield self._build_partition(pending, start, stop)
                pending, start = [], stop
            stop += row_count
            if row_count <= 1.5 * self.target_row_count:
                pending.append(group)
            else:
                yield from self._split_group(group, start, stop)
                start = stop
        if pending:
            yield self._build_partition(pending, start, stop)

    def _build_partition(self, groups: list[int], start: int, stop: int) -> Partition:
        leaf_count = len(self.layout.all_leaves)
        cell_count = (stop - start) * leaf_count
        use_threads = (
            len(groups) == len(self.groups)
            and cell_count >= MIN_THREADED_CELLS
            and self._threads != 1  # as for each of several files, which have a thread each
            and (self._threads is None or self._threads >= pa.cpu_count())
        )
        # Long strings take about their encoded size.
        stored_bytes = sum(self.metadata.row_group(group).total_byte_size for group in groups)
        string_bytes = stored_bytes * leaf_count // max(self.metadata.num_columns, 1)
        return Partition(
            partial(self._read_groups, groups, start, stop, use_threads),
            stop - start,
            max(cell_count * DECODED_VALUE_BYTES, string_bytes),
        )

    def _read_groups(
        self, groups: list[int], start: int, stop: int, use_threads: bool
    ) -> list[Block]:
        decoder, layout, row_count = self._decoder, self.layout, stop - start
        selection = layout.selection
        with self.file.guard_read("Parquet"):
            is_large = row_count >= MIN_BATCHED_ROWS
            reader = decoder.open_reader(groups if is_large else ())
            columns: Columns = {}
            if is_large and not use_threads:
                columns = decoder.encode_few_labels(reader, groups, row_count, layout.names)
            names = [name for name in layout.leaves if name not in columns]
            table = decoder.read_table(reader, groups, names, use_threads)
            if columns or layout.needs_conversion or table.num_rows != row_count:
                columns |= decoder.convert_columns(table)
                validate_lengths(columns, names, row_count)
                ordered = [columns[name] for name in layout.names]
                return [selection.build_block(self.file.path, row_count, ordered, start)]
        for column in selection.build_constants(row_count).values():
            table = table.append_column("", column)
        fields = ArrowColumns(table, layout.field_indices)
        block = Block(row_count, fields, start, self.file.path, selection.untyped_columns)
        return [block._replace(is_whole_source=True) if use_threads else block]

    def _split_group(self, group: int, start: int, stop: int) -> Iterator[Partition]:
        """Yield a large row group as partitions, whose threads share its decoding."""
        row_count = stop - start
        get_column = self.metadata.schema.column
        string_names = [
            x
            for x in self.layout.domains
            if get_column(self.layout.leaves[x][0]).physical_type == "BYTE_ARRAY"
        ]
        is_eager = row_count * max(len(string_names), 8) <= MAX_EAGER_CELLS
        eager_names = string_names if is_eager else []
        streamed_names = sorted(self.layout.leaves.keys() - eager_names)
        column_count = len(streamed_names) + len(eager_names) // 4
        target_row_count = max(self.target_row_count, get_decoded_row_count(column_count))
        step = ceil(row_count / ceil(row_count / target_row_count))
        slice_count = ceil(row_count / step)
        # The thread of each slice gets some of the whole columns to decode.
        width = min(ceil(len(eager_names) / slice_count) or 1, BATCH_COLUMNS)
        shared = SharedColumns(
            [eager_names[x : x + width] for x in range(0, len(eager_names), width)],
            partial(self._decoder.encode_whole_columns, [group], row_count),
        )
        decoder_count = min(MAX_DECODERS, len(streamed_names))
        decoders = [
            ColumnGroupDecoder(
                self._decoder.iter_slices(group, step, streamed_names[offset::decoder_count])
            )
            for offset in range(decoder_count)
        ]
        byte_count = self._estimate_eager_bytes(group, eager_names, slice_count)
        if streamed_names:
            byte_count += step * len(streamed_names) * DECODED_VALUE_BYTES
            byte_count += BUFFER_BYTES // slice_count

        def read_slice(index: int, first: int, last: int) -> list[Block]:
            with self.file.guard_read("Parquet"):
                streamed = gather_slices(decoders, index)
                validate_lengths(streamed, streamed_names, last - first)
                eager = shared.read_columns()
            selection = self.layout.selection
            stored = ColumnSlices(self.layout.rename_columns(eager), first - start, last - start)
            others = self.layout.rename_columns(streamed) | selection.build_constants(last - first)
            columns = ChainMap(others, cast("dict[Name, Column]", stored))
            return [Block(last - first, columns, first, self.file.path, selection.untyped_columns)]

        for index, first in enumerate(range(start, stop, step)):
            last = min(first + step, stop)
            yield Partition(partial(read_slice, index, first, last), last - first, byte_count)

    def _estimate_eager_bytes(self, group: int, names: Sequence[str], slice_count: int) -> int:
        """Return the memory of a slice: its codes, and the column that its thread decodes."""
        if not names:
            return 0
        metadata = self.metadata.row_group(group)
        row_count: int = metadata.num_rows
        chunks = map(metadata.column, self.layout.get_leaves(names))
        sizes = [chunk.total_uncompressed_size for chunk in chunks]
        code_bytes = sum(
            row_count * (1 if 8 * size < BYTE_CODE_BITS * row_count else 4) for size in sizes
        )
        column_bytes = max(row_count * DECODED_VALUE_BYTES, 2 * max(sizes))
        return int(2 * code_bytes // slice_count + column_bytes)
