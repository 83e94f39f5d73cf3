"""The fields of a node type's record, as an object in a .fbn document."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from fastbn._native import counting
from fastbn.arrays import Array, Floats, freeze_array
from fastbn.data.batch import get_code_dtype
from fastbn.formats.fbn.container import Json, Reader, Writer, get_fields, read_count, require_type
from fastbn.nodes.record import RecordReader, RecordValue, require_valid


def write_fields(writer: Writer, values: Mapping[str, RecordValue]) -> Json:
    return {key: _write_field(writer, value) for key, value in values.items()}


def read_fields[Result](
    reader: Reader,
    entry: Json,
    read_record: Callable[[RecordReader], Result],
    kind: str = "",
    other_keys: Collection[str] = (),
) -> Result:
    """Return `read_record` of `entry`. Reject a key that is neither read nor in `other_keys`."""
    record = _DocumentRecord(reader, require_type(entry, dict), kind)
    result = read_record(record)
    get_fields(entry, *record.read_keys, *other_keys)
    return result


def read_keys(
    reader: Reader, entries: Json, shape: Sequence[int], row_count: int
) -> tuple[Array, ...]:
    """Return, for each axis of `shape`, the codes of `row_count` distinct cells."""
    keys = []
    for entry, size in zip(require_type(entries, list), shape, strict=True):
        key = reader.read_array(entry, [row_count], "i")
        require_valid(not row_count or 0 <= key.min() <= key.max() < size, "a code is out of range")
        keys.append(freeze_array(key.astype(get_code_dtype(size))))
    is_distinct = keys and len(counting.group_rows(keys, shape, row_count)[1]) == row_count
    require_valid(is_distinct, "a cell is repeated")
    return tuple(keys)


class _DocumentRecord:
    """The `RecordReader` of a .fbn document."""

    def __init__(self, reader: Reader, entry: dict[str, Json], kind: str) -> None:
        self.kind = kind
        self.read_keys: list[str] = []
        self._reader = reader
        self._entry = entry

    def __contains__(self, key: str) -> bool:
        return key in self._entry

    def read_array(self, key: str, shape: Sequence[int | None]) -> Floats:
        return self._reader.read_array(self._get_field(key), shape)

    def read_all_arrays(self) -> dict[str, Floats]:
        return {
            key: self._reader.read_array(self._get_field(key), None)
            if isinstance(value, dict)
            else np.array(self._get_field(key), np.float64)
            for key, value in self._entry.items()
        }

    def read_codes(self, key: str, shape: Sequence[int], row_count: int) -> tuple[Array, ...]:
        return read_keys(self._reader, self._get_field(key), shape, row_count)

    def read_indices(self, key: str) -> list[int]:
        return [*map(read_count, require_type(self._get_field(key), list))]

    def read_scalar[T: (bool, int, float, str)](self, key: str, value_type: type[T]) -> T:
        value: T = require_type(self._get_field(key), value_type)
        return value

    def _get_field(self, key: str) -> Json:
        self.read_keys.append(key)
        return self._entry[key]


def _write_field(writer: Writer, value: RecordValue) -> Json:
    if isinstance(value, np.ndarray):
        is_codes = value.dtype in (np.int8, np.int32)
        return writer.write_array(value if is_codes else value.astype(np.float64, copy=False))
    if isinstance(value, list | tuple):
        return [_write_field(writer, item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
