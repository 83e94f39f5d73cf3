"""The named values through which a node type saves and loads its parameters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from fastbn.arrays import Array, Floats

type RecordValue = Array | int | float | str | Sequence[RecordValue]
"""An array has finite floats, or int8 or int32 codes."""


class Record(NamedTuple):
    """The parameters of one distribution. Saved files contain `kind` and the keys of `fields`."""

    kind: str
    """One of the node type's `record_kinds`."""
    fields: Mapping[str, RecordValue]


class RecordReader(Protocol):
    """Validating access to the fields of a saved record, which are untrusted.

    The file is rejected if a requested field is absent or has another type or shape, or if it has
    a field that is never read. A node type rejects other invalid values with `require_valid`.
    """

    def __contains__(self, key: str) -> bool: ...

    def read_array(self, key: str, shape: Sequence[int | None]) -> Floats:
        """Return a read-only array of finite floats. None in `shape` matches any length."""

    def read_all_arrays(self) -> dict[str, Floats]:
        """Return every field as an array of floats, of any shape."""

    def read_codes(self, key: str, shape: Sequence[int], row_count: int) -> tuple[Array, ...]:
        """Return, for each axis of `shape`, the codes of `row_count` distinct cells."""

    def read_indices(self, key: str) -> list[int]:
        """Return a list of non-negative integers."""

    def read_scalar[T: (bool, int, float, str)](self, key: str, value_type: type[T]) -> T:
        """Return a value whose type is exactly `value_type`."""

    @property
    def kind(self) -> str: ...


def require_valid(condition: object, problem: str) -> None:
    """Reject the file that is being loaded, with `problem` as the cause, unless `condition`."""
    if not condition:
        raise ValueError(problem)
