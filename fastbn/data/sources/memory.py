"""Partitioning of in-memory columns, for the sources of arrays, dicts and frames."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbn._native.frames import CategoryCache, collect_lengths, find_other_columns
from fastbn.arrays import Array
from fastbn.data.batch import Block, Codes, Partition
from fastbn.data.encoding.arrow import encode_values
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import partitioning
from fastbn.data.sources.coalescing import wrap_block
from fastbn.data.sources.partitioning import InMemoryRows, read_consecutive_blocks
from fastbn.data.sources.polars_frame import polars_to_arrow
from fastbn.data.types import Column
from fastbn.data.views import ColumnSlices
from fastbn.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

CATEGORY_CACHE = CategoryCache(Levels, Codes)


def partition_columns(
    raw_columns: Mapping[Name, object], schema: ScanSchema, row_count: int
) -> InMemoryRows:
    """Split columns of equal length into partitions. `row_count` applies if there are none."""
    columns: dict[Name, Any] = dict(raw_columns)
    for name in find_other_columns(columns, Codes):
        columns[name] = to_sliceable_column(name, columns[name])
    lengths = collect_lengths(columns, Codes)
    if len(lengths) > 1:
        details = ", ".join(f"{name!r} has {length} rows" for length, name in lengths.items())
        raise DataError(f"Columns must have the same length, but {details}.")
    row_count = next(iter(lengths), row_count)

    def read_block(start: int, stop: int) -> Block:
        if stop - start == row_count:
            return Block(row_count, columns)
        return Block(stop - start, ColumnSlices(columns, start, stop), start)

    def split_rows() -> list[Partition]:
        arrays = [column.values if type(column) is Codes else column for column in columns.values()]
        row_bytes = sum([array.itemsize if type(array) is np.ndarray else inf for array in arrays])
        if partitioning.fits_one_block(row_count, schema, row_count * row_bytes):
            return [wrap_block(read_block(0, row_count))]
        step = partitioning.compute_step(row_count, read_block, schema)
        return partitioning.split_rows(row_count, step, read_block)

    read_large_blocks = partial(
        read_consecutive_blocks, row_count, partitioning.MAX_LARGE_BLOCK_ROWS, read_block
    )
    return InMemoryRows(row_count, read_large_blocks, split_rows)


def to_sliceable_column(name: Name, column: Any) -> Any:
    """Return `column`, without a copy, as a type that blocks support and that slices by index."""
    if type(column) is Codes:
        return column
    if type(column) is not np.ndarray:
        if hasattr(type(column), "to_arrow") and hasattr(type(column), "to_frame"):
            return polars_to_arrow(column.to_frame()).column(0)
        column = getattr(column, "array", column)  # pandas
        if hasattr(column, "categories"):
            return view_categorical(name, column, column.codes)
        if type(column).__name__ == "NumpyExtensionArray":
            column = np.asarray(column)
        elif isinstance(column, range):
            column = np.arange(column.start, column.stop, column.step)
    elif column.ndim == 1:
        return column
    is_sequence = hasattr(column, "__getitem__") and not isinstance(column, str | bytes | dict)
    if not is_sequence or getattr(column, "ndim", 1) != 1:
        raise DataError(
            f"Column {name!r} must be a 1-D array or a list, with a value for each row."
        )
    return column


def get_column_length(column: Column) -> int:
    return len(column.values if isinstance(column, Codes) else column)


def view_categorical(name: Name, column: pd.Categorical, codes: Array) -> Codes | pd.Categorical:
    """Return the `codes` of `column`, or `column` itself if two categories have the same label."""
    categories = column.dtype.categories
    levels = CATEGORY_CACHE.get_levels(categories)
    if levels is None:
        try:
            levels = encode_values(np.empty(0, np.int8), categories.tolist(), ordered=True).levels
        except TypeError as error:
            raise DataError(f"The categories of column {name!r} cannot be used: {error}.") from None
        if len(levels.labels) < len(categories):
            return column
        CATEGORY_CACHE.store_levels(categories, levels)
    return Codes(codes, levels)
