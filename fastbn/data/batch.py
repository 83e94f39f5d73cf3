"""Rows as a source stores them (`Block`), and as kernels read them (`Batch`)."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, overload

import numpy as np

from fastbn._native import recode
from fastbn._native.objects import create_named_tuples
from fastbn.arrays import Array, Floats
from fastbn.data.domain import MISSING_CODE, Domain
from fastbn.data.labels import Name
from fastbn.data.levels import LabelIndices, Levels, is_identity
from fastbn.data.types import Column

MAX_BYTE_STATES = 127


def get_code_dtype(state_count: int) -> type[np.int8] | type[np.int32]:
    return np.int8 if state_count <= MAX_BYTE_STATES else np.int32


class Codes(NamedTuple):
    """A discrete column: indices in `levels.labels`, and -1 for a missing value."""

    values: Array
    levels: Levels

    def to_contiguous(self) -> Codes:
        """Return the codes in the layout and dtype that kernels read."""
        dtype = get_code_dtype(len(self.levels.labels))
        return Codes(np.ascontiguousarray(self.values, dtype), self.levels)

    def remap_codes(self, indices: LabelIndices, levels: Levels) -> tuple[Codes, int]:
        """Return the codes in `levels`, and the first row that is then out of range, or -1."""
        dtype = get_code_dtype(len(levels.labels))
        if self.values.dtype == dtype and is_identity(indices, len(indices)):
            return Codes(self.values, levels), -1
        values, first_invalid_row = recode.remap_codes(
            self.values, np.array(indices, np.int32), dtype
        )
        return Codes(values, levels), first_invalid_row

    def remap_to_domain(self, domain: Domain) -> tuple[Codes, int]:
        """Return `remap_codes` to the states of `domain`. Any other label becomes missing."""
        codes = (domain.get_code(label, self.levels.untyped) for label in self.levels.labels)
        return self.remap_codes(
            [MISSING_CODE if code is None else code for code in codes], domain.levels
        )


class CodeColumns(Sequence[Codes]):
    """Discrete columns, with the arrays apart from the levels so that kernels take them at once."""

    def __init__(self, arrays: Sequence[Array], levels: Sequence[Levels]) -> None:
        self.arrays, self.levels = arrays, levels

    @classmethod
    def from_codes(cls, columns: Sequence[Codes]) -> CodeColumns:
        if type(columns) is CodeColumns:
            return columns
        return cls([column.values for column in columns], [column.levels for column in columns])

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Codes]:
        return iter(create_named_tuples(Codes, self.arrays, self.levels))

    @overload
    def __getitem__(self, index: int) -> Codes: ...
    @overload
    def __getitem__(self, index: slice) -> CodeColumns: ...
    def __getitem__(self, index: int | slice) -> Codes | CodeColumns:
        if isinstance(index, slice):
            return CodeColumns(self.arrays[index], self.levels[index])
        return Codes(self.arrays[index], self.levels[index])


class Block(NamedTuple):
    """Consecutive rows as a source stores them.

    A column is a NumPy or Arrow array, `Codes`, a list, or a pandas array.
    """

    row_count: int
    """The length of each column."""
    columns: Mapping[Name, Column]
    """The columns, by name."""
    first_row: int = 0
    """The source's number for the first row, for messages."""
    source_name: str | None = None
    """The name of the source in messages, such as a path."""
    untyped_columns: Collection[Name] = ()
    """Columns of text from a source that has no types."""
    row_describer: Callable[[int], str] | None = None
    """Describes a row, if the rows are not numbered consecutively in a single file."""
    skipped: Mapping[Name, int] = {}
    """By column, the number of missing-value tokens that the source read as missing."""
    is_whole_source: bool = False
    """Set if the source has no other block, so that a kernel may use all the scan's threads."""

    def describe_row(self, row: int) -> str:
        if self.row_describer:
            return self.row_describer(row)
        return self.append_source_name(f"row {self.first_row + row}")

    def append_source_name(self, description: str) -> str:
        return f"{description} of {self.source_name}" if self.source_name else description


class Partition(NamedTuple):
    """Consecutive rows that one thread can read independently."""

    read_blocks: Callable[[], Iterable[Block]]
    """Returns the blocks in row order. A worker thread calls it."""
    row_count: int | None = None
    """The number of rows, if it is known before they are read."""
    byte_count: int | None = None
    """An estimate of the memory that reading it takes, if that differs from the usual."""


class Batch(NamedTuple):
    """A block as kernels read it: contiguous columns, in the order of the schema.

    Codes are int8 or int32, and values are float32 or float64 with NaN for a missing value.
    """

    row_count: int
    codes: Sequence[Codes]
    values: Sequence[Array]
    weights: Floats | None
    skipped: Mapping[Name, int]
    """By column, `Block.skipped` plus the unknown labels that were read as missing."""
    indicators: Sequence[Array] = ()
    """The codes of the schema's indicator columns, always validated."""

    @property
    def arrays(self) -> list[Array]:
        """The codes of each discrete column, then the values of each continuous one."""
        return [*CodeColumns.from_codes(self.codes).arrays, *self.values]

    def take_rows(self, rows: Array | slice) -> Batch:
        """Return the rows at some indices, without the `skipped` counts."""
        return Batch(
            len(range(self.row_count)[rows] if isinstance(rows, slice) else rows),
            [Codes(values[rows], levels) for values, levels in self.codes],
            [values[rows] for values in self.values],
            None if self.weights is None else self.weights[rows],
            {},
            [codes[rows] for codes in self.indicators],
        )


class IndexedBatch(NamedTuple):
    """A batch that knows its position in the data."""

    key: tuple[int, ...]
    """Orders the batches, and does not depend on the thread count."""
    batch: Batch
    describe_row: Callable[[int], str]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.batch.arrays) + 8 * self.batch.row_count
