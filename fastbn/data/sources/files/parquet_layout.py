"""The columns to read from a Parquet file, and their conversion to the types of its dataset."""

from collections.abc import Iterable
from itertools import count
from typing import cast

import pyarrow as pa
from pyarrow.parquet import ParquetReader

from fastbn.data.encoding.arrow_types import restore_extension_schema
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.column_groups import Columns
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.hive import ColumnSelection, get_stored_name
from fastbn.data.sources.files.label_columns import STRING_TYPES, is_label_field
from fastbn.data.types import Column
from fastbn.errors import DataError

type ArrowColumn = pa.Array | pa.ChunkedArray

ARROW_SCHEMA_KEY = b"ARROW:schema"


def remove_dictionary_order(column: ArrowColumn) -> ArrowColumn:
    """Clear the `ordered` flag: Parquet may drop and reorder a dictionary's entries."""
    arrow_type = column.type
    if not (isinstance(arrow_type, pa.DictionaryType) and arrow_type.ordered):
        return column
    if isinstance(column, pa.ChunkedArray):
        unordered_type = pa.dictionary(arrow_type.index_type, arrow_type.value_type)
        return pa.chunked_array(map(remove_dictionary_order, column.chunks), unordered_type)
    return pa.DictionaryArray.from_arrays(column.indices, column.dictionary, safe=False)


def _cast_column(column: ArrowColumn, arrow_type: pa.DataType, name: str, path: str) -> ArrowColumn:
    """Cast `column` to the dataset's type, unless that would only decode its dictionary."""
    # A dataset takes its types from its first file, in which the column may be all null.
    if pa.types.is_null(arrow_type) or isinstance(column.type, pa.BaseExtensionType):
        return column
    stored_type = getattr(column.type, "value_type", column.type)
    if stored_type == arrow_type or ("string" in str(stored_type) and "string" in str(arrow_type)):
        return column
    try:
        return column.cast(arrow_type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise DataError(
            f"Column {name!r} of {path} has type {stored_type}, which cannot be cast to the "
            f"dataset's {arrow_type}. Pass the paths instead, or give the dataset a schema=."
        ) from None


def _get_stored_arrow_schema(footer: ParquetReader) -> bytes | None:
    return cast("bytes | None", (footer.metadata.metadata or {}).get(ARROW_SCHEMA_KEY))


class ParquetLayout:
    """The columns to read from a file, by their names in it."""

    def __init__(self, footer: ParquetReader, file: File, schema: ScanSchema) -> None:
        self._file = file
        self._parquet_schema = footer.metadata.schema
        self._stored_arrow_schema = _get_stored_arrow_schema(footer)
        self._arrow_schema = arrow_schema = footer.schema_arrow.remove_metadata()
        header = arrow_schema.names
        self.selection = ColumnSelection.from_header(file, header, schema)
        stored = {name: header[index] for name, index in self.selection.stored.items()}
        self._stored_names = stored
        self.names = [*stored.values()]
        fields = {header[x]: arrow_schema.field(x) for x in self.selection.stored.values()}
        if annotated := [field for field in fields.values() if field.metadata]:
            # Registers pandas' types for the readers of the columns.
            restore_extension_schema(pa.schema(annotated))
        self.has_ordered_types = any(
            isinstance(field.type, pa.DictionaryType) and field.type.ordered
            for field in fields.values()
        )
        self.types = {get_stored_name(field): field.type for field in file.schema or ()}
        self.leaves: dict[str, list[int]] = {name: [] for name in self.names}
        for leaf, path in enumerate(footer.column_paths):
            if path[0] in self.leaves:
                self.leaves[path[0]].append(leaf)
        passthrough = {stored[name] for name in schema.passthrough_columns if name in stored}
        self.domains = {
            stored[name]: domain
            for name, domain in schema.discrete.items()
            if name in stored and stored[name] not in passthrough
        }
        self.label_names = {
            name
            for name, domain in self.domains.items()
            if is_label_field(fields[name], domain)
            and (name not in self.types or self.types[name] in STRING_TYPES)
        }
        self.needs_conversion = (
            self.has_ordered_types or bool(self.types) or not all(self.leaves.values())
        )
        # A table has the fields in the order of their leaves, and then the constant columns.
        indices = {name: index for index, name in enumerate(self.leaves)}
        self.field_indices = {name: indices[x] for name, x in stored.items()}
        self.field_indices.update(zip(self.selection.constant, count(len(indices))))
        self.all_leaves = self.get_leaves(self.leaves)
        self.dictionary_leaves = {*self.get_leaves(x for x in self.leaves if x not in passthrough)}

    def applies_to(self, footer: ParquetReader, file: File) -> bool:
        if (file.keys, file.schema) != (self._file.keys, self._file.schema):
            return False
        if _get_stored_arrow_schema(footer) == self._stored_arrow_schema:
            return bool(footer.metadata.schema.equals(self._parquet_schema))
        # The metadata of a field may name its extension type. That of a schema varies by file.
        arrow_schema = footer.schema_arrow.remove_metadata()
        return bool(arrow_schema.equals(self._arrow_schema, check_metadata=True))

    def rename_columns(self, columns: Columns) -> dict[Name, Column]:
        """Return `columns` by their names in the scan's schema."""
        return {name: columns[x] for name, x in self._stored_names.items() if x in columns}

    def get_leaves(self, names: Iterable[str]) -> list[int]:
        return [leaf for name in names for leaf in self.leaves[name]]

    def convert_column(self, name: str, column: ArrowColumn, path: str) -> ArrowColumn:
        if self.has_ordered_types:
            column = remove_dictionary_order(column)
        return _cast_column(column, self.types[name], name, path) if self.types else column
