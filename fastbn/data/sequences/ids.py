"""The column that identifies the sequence of each row."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastbn.arrays import Array
from fastbn.data.batch import Block, Codes
from fastbn.data.encoding.arrow import combine_chunks, get_numeric_view, to_arrow_array
from fastbn.data.encoding.arrow_types import convert_label_type
from fastbn.data.labels import Name
from fastbn.data.levels import MAX_LISTED_VARIANTS, format_variants
from fastbn.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa


class SequenceIds(NamedTuple):
    """Each row's sequence as a signed integer: its id, or the index of its id in `names`.

    Ids that are not integers are compared as text, so 7 in one file is "7" in the next.
    """

    codes: Array
    names: pa.Array | None = None
    is_untyped: bool = False
    """Whether some of the ids came from a text file."""

    def take_rows(self, rows: Array) -> SequenceIds:
        """Return some rows, with only their names. `concatenate` makes them comparable again."""
        if self.names is None:
            return SequenceIds(self.codes[rows])
        return SequenceIds(np.arange(len(rows)), self.names.take(self.codes[rows]), self.is_untyped)

    def get_id(self, row: int) -> object:
        code = int(self.codes[row])
        return code if self.names is None else self.names[code].as_py()

    @classmethod
    def concatenate(cls, chunks: Sequence[SequenceIds]) -> SequenceIds:
        if all(chunk.names is None for chunk in chunks):
            return cls(np.concatenate([chunk.codes for chunk in chunks]))
        import pyarrow as pa

        chunks = [
            _encode_as_text(to_arrow_array(x.codes)) if x.names is None else x for x in chunks
        ]
        names = [chunk.names for chunk in chunks if chunk.names is not None]
        encoded = pa.concat_arrays(names).dictionary_encode()
        lookups = np.split(view_integers(encoded.indices), np.cumsum([*map(len, names)])[:-1])
        codes = [lookup[chunk.codes] for lookup, chunk in zip(lookups, chunks, strict=True)]
        is_untyped = any(chunk.is_untyped for chunk in chunks)
        return cls(np.concatenate(codes), encoded.dictionary, is_untyped)

    def collect_warnings(self, column: Name) -> tuple[str, ...]:
        """Warn of concatenated ids from a text file that differ only in case or spaces."""
        if self.names is None or not self.is_untyped:
            return ()
        import pyarrow.compute as pc

        normalized = pc.utf8_trim_whitespace(pc.utf8_normalize(self.names, "NFKC"))
        encoded = pc.utf8_lower(normalized).dictionary_encode()
        if len(encoded.dictionary) == len(self.names):
            return ()
        groups = view_integers(encoded.indices)
        repeated = np.flatnonzero(np.bincount(groups) > 1)[:MAX_LISTED_VARIANTS]
        variants = [self.names.filter(groups == group).to_pylist() for group in repeated]
        return (
            f"{column!r} has ids that differ only in case or spaces: {format_variants(variants)}. "
            "Each is a separate sequence. To merge them, correct the ids; to keep them distinct "
            "without this warning, pass the rows as a data frame.",
        )


def read_sequence_ids(block: Block, name: Name) -> SequenceIds:
    if not block.row_count:
        return SequenceIds(np.empty(0, np.int8))
    column = block.columns[name]
    if type(column) is not np.ndarray or column.dtype.kind not in "iu":
        import pyarrow as pa

        column = read_complete_column(block, name, "sequence")
        if not pa.types.is_integer(column.type):
            try:
                return _encode_as_text(column)._replace(is_untyped=name in block.untyped_columns)
            except pa.ArrowException, TypeError:
                raise DataError(
                    f"Column {name!r} has {column.type}, which cannot be ids."
                ) from None
        column = view_integers(column)
    size = column.itemsize if column.dtype.kind == "i" else min(2 * column.itemsize, 8)
    return SequenceIds(np.require(column, f"i{size}", ["C", "A"]))


def read_complete_column(block: Block, name: Name, role: str) -> pa.Array:
    """Return the column as one Arrow array, and reject a missing value."""
    import pyarrow as pa
    from pyarrow.compute import is_null

    column = block.columns[name]
    try:
        if isinstance(column, Codes):
            indices = pa.array(column.values, mask=column.values < 0)
            column = pa.DictionaryArray.from_arrays(indices, to_arrow_array(column.levels.labels))
        array = combine_chunks(to_arrow_array(column))
    except TypeError as error:
        raise DataError(f"Column {name!r} cannot be the {role} column: {error}.") from None
    if pa.types.is_dictionary(array.type) and array.dictionary.null_count:
        array = array.dictionary_decode()
    if array.null_count or pa.types.is_floating(array.type):
        is_missing = is_null(array, nan_is_null=True)
        if is_missing.true_count:
            row = is_missing.index(True).as_py()
            raise DataError(
                f"Column {name!r} gives the {role}, but is missing in "
                f"{block.describe_row(row)}. Fill it in, or drop the row."
            )
    return array


def _encode_as_text(array: pa.Array) -> SequenceIds:
    import pyarrow as pa

    array = convert_label_type(array)
    encoded = array.dictionary_encode()
    ids = SequenceIds(view_integers(encoded.indices), encoded.dictionary.cast(pa.large_string()))
    # The input's dictionary may have duplicate entries, which `concatenate` merges.
    return SequenceIds.concatenate([ids]) if encoded.type == array.type else ids


def view_integers(array: pa.Array) -> Array:
    """Return a NumPy view of an Arrow array of integers that has no nulls."""
    view = get_numeric_view(array)
    assert view is not None
    return view.values
