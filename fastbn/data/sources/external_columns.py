"""Columns passed separately from the data, such as an array of weights, sliced to its blocks."""

import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from fastbn.data.batch import Block, Partition
from fastbn.data.labels import Name
from fastbn.data.sources.coalescing import wrap_block
from fastbn.data.sources.memory import get_column_length, to_sliceable_column
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import PartitionStream, close_on_exit
from fastbn.data.types import Column
from fastbn.data.views import slice_column
from fastbn.errors import DataError

UNBOUNDED_LENGTH = sys.maxsize
"""The length of a column that computes its slices, and so suits data of any length."""


def add_external_columns(stream: PartitionStream, arrays: Mapping[Name, object]) -> PartitionStream:
    columns = {name: to_sliceable_column(name, array) for name, array in arrays.items()}
    if stream.row_count is not None:
        _validate_lengths(columns, stream.row_count, is_total=True)
    rows = stream.partitions
    split_rows = partial(_extend_partitions, rows, columns)
    if type(rows) is not InMemoryRows:
        return PartitionStream(split_rows(), stream.row_count)
    read_large_blocks = partial(_extend_blocks, Partition(rows.read_large_blocks), columns, 0)
    return PartitionStream(
        InMemoryRows(rows.row_count, read_large_blocks, split_rows), rows.row_count
    )


def _extend_partitions(
    partitions: Iterable[Partition], columns: Mapping[Name, Column]
) -> Iterator[Partition]:
    start = 0
    with close_on_exit(partitions):
        for partition in partitions:
            # A partition of unknown length must be read to determine where the next one starts.
            is_sized = partition.row_count is not None
            for sized in [partition] if is_sized else map(wrap_block, partition.read_blocks()):
                stop = start + (sized.row_count or 0)
                _validate_lengths(columns, stop, is_total=False)
                yield sized._replace(read_blocks=partial(_extend_blocks, sized, columns, start))
                start = stop
    _validate_lengths(columns, start, is_total=True)


def _extend_blocks(
    partition: Partition, columns: Mapping[Name, Column], start: int
) -> Iterator[Block]:
    for block in partition.read_blocks():
        stop = start + block.row_count
        slices = {name: slice_column(column, start, stop) for name, column in columns.items()}
        # The stubs require mutable mappings, although ChainMap writes only to the first.
        yield block._replace(columns=ChainMap(slices, block.columns))  # type: ignore[arg-type]
        start = stop


def _validate_lengths(columns: Mapping[Name, Column], row_count: int, is_total: bool) -> None:
    for name, column in columns.items():
        length = get_column_length(column)
        if length < row_count or (is_total and row_count < length < UNBOUNDED_LENGTH):
            raise DataError(
                f"{str(name).strip('<>')} has a length of {length}, but the data has "
                f"{'' if is_total else 'at least '}{row_count} rows."
            )
