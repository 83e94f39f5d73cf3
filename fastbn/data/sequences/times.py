"""The column that orders the rows of a sequence."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastbn.arrays import Array
from fastbn.data.batch import Block
from fastbn.data.encoding.arrow import get_numeric_view
from fastbn.data.encoding.arrow_types import PERIOD, get_extension_name
from fastbn.data.labels import Name
from fastbn.data.sequences.ids import read_complete_column, view_integers
from fastbn.data.types import Column
from fastbn.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

TIME_ZONE_REMEDY = "They have no common order, so give all of them a time zone, or none."


class Times(NamedTuple):
    values: Array
    """Numbers, `datetime64` or `timedelta64`."""
    time_zone: str | None = None
    """If there is one, `values` are in UTC. Text with offsets, or several zones, gives "UTC"."""

    def take_rows(self, rows: Array) -> Times:
        return Times(self.values[rows], self.time_zone)

    def to_local_values(self) -> Array:
        """Return the wall-clock times in `time_zone`."""
        if self.time_zone is None:
            return self.values
        import pyarrow as pa
        from pyarrow.compute import local_timestamp

        array = pa.array(self.values)
        array = array.cast(pa.timestamp(array.type.unit, self.time_zone))
        return np.asarray(local_timestamp(array))

    @classmethod
    def concatenate(cls, chunks: Sequence[Times]) -> Times:
        arrays, zones = zip(*chunks, strict=True)
        has_time_zones = [zone is not None for zone in zones]
        if len({"f" if array.dtype.kind in "iu" else array.dtype.kind for array in arrays}) > 1:
            raise DataError("The times are numbers in one part of the data, and dates in another.")
        if len(set(has_time_zones)) > 1:
            naive, aware = (arrays[has_time_zones.index(flag)][0] for flag in (False, True))
            raise DataError(
                f"The times have a time zone in one part of the data ({aware} UTC), and none in "
                f"another ({naive}). {TIME_ZONE_REMEDY}"
            )
        return cls(np.concatenate(arrays), zones[0] if len({*zones}) == 1 else "UTC")


def read_times(block: Block, name: Name) -> Times:
    """Return the times in column `name`. Text must be numbers or ISO 8601 times."""
    if not block.row_count:
        return Times(np.empty(0, np.int8))
    column = block.columns[name]
    if type(column) is np.ndarray and (
        column.dtype.kind in "iu" or (column.dtype.kind in "fmM" and not np.isnan(column).any())
    ):
        return Times(column)
    import pyarrow as pa

    _reject_mixed_time_zones(block, name)
    array = read_complete_column(block, name, "time")
    if pa.types.is_dictionary(array.type):
        if (times := _convert_times(array.dictionary)) is not None:
            return times.take_rows(view_integers(array.indices))
        array = array.dictionary_decode()
    if (times := _convert_times(array)) is not None:
        return times
    row = bisect_left(range(len(array)), True, key=lambda x: _convert_times(array[: x + 1]) is None)
    raise DataError(
        f"Column {name!r} gives the time, so it must hold numbers, dates or timestamps (as text, "
        f"like 2024-01-31 08:00), all of one type, and all with a time zone or all without. "
        f"It has {array[row].as_py()!r} in {block.describe_row(row)}."
    )


def compute_sort_keys(column: Column, row_count: int, name: Name) -> tuple[Array, Array]:
    """Return a float64 and an int64 key by which an executor sorts rows as `read_times` does.

    The key types do not depend on what the text of a partition parses as. The second key orders
    the values that the first rounds together.
    """
    values = read_times(Block(row_count, {name: column}), name).values
    if values.dtype.kind == "f":
        return values.astype(np.float64), np.zeros(row_count, np.int64)
    magnitudes = values
    if values.dtype.kind in "mM":
        magnitudes = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
    return magnitudes.astype(np.float64), values.astype(np.int64)


def _reject_mixed_time_zones(block: Block, name: Name) -> None:
    """Check a column of Python objects, in which Arrow would take a naive timestamp for UTC."""
    column = block.columns[name]
    if type(column) not in (list, tuple) and getattr(column, "dtype", None) != "object":
        return
    first_value = next(iter(column))
    if not isinstance(first_value, datetime):
        return
    is_naive = [getattr(value, "tzinfo", None) is None for value in column]
    for row, value in enumerate(column):
        if is_naive[row] != is_naive[0] and isinstance(value, datetime):
            raise DataError(
                f"Column {name!r} has timestamps with and without a time zone: {first_value} in "
                f"{block.describe_row(0)} and {value} in {block.describe_row(row)}. "
                f"{TIME_ZONE_REMEDY}"
            )


def _convert_times(array: pa.Array) -> Times | None:
    """Return None if a value is not a time, or is not of the same type as the others."""
    import pyarrow as pa

    if get_extension_name(array.type) == PERIOD:
        return Times(array.to_pandas().array.to_timestamp().to_numpy())
    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("ns")).view(pa.duration("ns"))
    if not (pa.types.is_temporal(array.type) or get_numeric_view(array)):
        array = _parse_times(array)
    if array is None:
        return None
    values = np.asarray(array.to_numpy(zero_copy_only=False))
    if values.dtype.kind == "f" and np.isnan(values).any():
        return None
    return Times(values, getattr(array.type, "tz", None))


def _parse_times(text: pa.Array) -> pa.Array | None:
    import pyarrow as pa
    from pyarrow.compute import ascii_trim_whitespace

    timestamp_types = [pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.date32()]
    for arrow_type in [pa.int64(), pa.float64(), *timestamp_types]:
        with suppress(pa.ArrowException):
            return ascii_trim_whitespace(text.cast(pa.string())).cast(arrow_type)
    return None
