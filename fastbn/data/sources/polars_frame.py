"""A polars DataFrame or LazyFrame."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fastbn._native.arrow_input import ArrowInput
from fastbn.data.batch import Block, Partition
from fastbn.data.encoding.arrow_types import restore_extension_types
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import partitioning
from fastbn.data.sources.coalescing import get_decoded_row_count
from fastbn.data.sources.protocol import Source
from fastbn.data.sources.streams import project_columns, read_projected
from fastbn.data.types import Column
from fastbn.data.views import ArrowColumns, ColumnSlices

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

INT128_DIGITS = 39
MAX_EXPORTED_BYTES = 2**26
"""Bounds the estimated copies in the export of a large block."""


class PolarsSource(Source):
    """Exports one slice at a time, because polars copies some types when it exports them."""

    is_repeatable = True

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def iter_partitions(self, schema: ScanSchema) -> partitioning.InMemoryRows:
        indices = schema.locate_columns(self.frame.columns)
        frame, row_count = self.frame, len(self.frame)
        if len(indices) < frame.width:
            frame = frame[:, [*indices.values()]]
            indices = {name: index for index, name in enumerate(indices)}

        def read_block(start: int, stop: int) -> Block:
            # Always a new frame, because its export concatenates its chunks in place.
            columns = PolarsColumns(frame.slice(start, stop - start), indices)
            return Block(stop - start, columns, start)

        def read_large_block(start: int, stop: int) -> Block:
            rows = frame.slice(start, stop - start)
            columns: Mapping[Name, Column] = PolarsColumns(rows, indices)
            if max(rows.n_chunks("all"), default=1) > 1:  # A series exports its chunks as they are.
                exports = {name: ArrowInput(rows.to_series(x)) for name, x in indices.items()}
                columns = ColumnSlices(columns, 0, stop - start, exports)
            return Block(stop - start, columns, start)

        copied_row_bytes = 2 * len(schema.discrete)

        def split_rows() -> list[Partition]:
            row_bytes = int(frame.estimated_size()) // max(row_count, 1)
            step = partitioning.divide_rows(
                row_count, row_bytes, copied_row_bytes, schema.get_thread_count
            )
            return partitioning.split_rows(row_count, step, read_block)

        step = max(MAX_EXPORTED_BYTES // max(copied_row_bytes, 1), partitioning.MIN_PARTITION_ROWS)
        read_large_blocks = partial(
            partitioning.read_consecutive_blocks, row_count, step, read_large_block
        )
        return partitioning.InMemoryRows(row_count, read_large_blocks, split_rows)


class PolarsColumns(ArrowColumns):
    """The columns of a polars frame, whose export needs no pyarrow."""

    def __getitem__(self, name: Name) -> Column:
        series = self.table.to_series(self.indices[name])
        column: Column = polars_to_arrow(series.to_frame()).column(0)
        return column


class LazyFrameSource(Source):
    """Runs the query for the required columns only, one batch at a time."""

    is_repeatable = True

    def __init__(self, frame: pl.LazyFrame) -> None:
        self.frame = frame

    def iter_partitions(self, schema: ScanSchema) -> Iterator[Partition]:
        import polars as pl

        header = self.frame.collect_schema().names()
        names, indices = project_columns(header, schema)
        # By position, because polars interprets some names as patterns.
        query = self.frame.select(pl.nth(header.index(name)) for name in names)

        def generate_batches() -> Iterator[pa.RecordBatch]:
            for chunk in query.collect_batches(chunk_size=get_decoded_row_count(len(names))):
                yield from polars_to_arrow(chunk).to_batches()

        return read_projected(generate_batches(), indices)


def polars_to_arrow(frame: pl.DataFrame) -> pa.Table:
    """Export `frame` without copying its strings.

    Arrow has no 128-bit integers, so those become decimals, via strings.
    """
    import polars as pl
    import pyarrow as pa

    with suppress(pa.ArrowInvalid):  # Listing the types first would slow down small frames.
        return restore_extension_types(frame.to_arrow(compat_level=pl.CompatLevel.newest()))
    int128_types = (pl.Int128, pl.UInt128)
    int128_indices = [
        index for index, dtype in enumerate(frame.dtypes) if isinstance(dtype, int128_types)
    ]
    frame = frame.cast(dict.fromkeys(int128_types, pl.String))
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    for index in int128_indices:
        decimals = table.column(index).cast(pa.large_string()).cast(pa.decimal256(INT128_DIGITS, 0))
        table = table.set_column(index, table.field(index).name, decimals)
    return restore_extension_types(table)
