"""Calls to pyarrow's Parquet decoder, for the columns of one file."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain
from math import log2

import pyarrow as pa
from pyarrow.parquet import ColumnChunkMetaData, ParquetReader
from xxhash import xxh3_64_intdigest

from fastbn.data.domain import Domain
from fastbn.data.encoding.arrow import encode_arrow_array, encode_strings
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.column_groups import Columns
from fastbn.data.sources.files.digests import MAX_WHOLE_PARQUET_BYTES
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.label_columns import LabelEncoder, allocate_codes
from fastbn.data.sources.files.parquet_layout import ArrowColumn, ParquetLayout
from fastbn.data.types import Column

BUFFER_BYTES = 16 * 2**20
"""For all of a row group's columns, which would otherwise be read whole. If a column's pages are
under 16 KB, pyarrow's buffer still grows to the column's compressed size."""
MAX_PRELOADED_BYTES = MAX_WHOLE_PARQUET_BYTES
"""A file up to this size is read in one call, and not in one for each column."""
BATCH_CELLS, BATCH_COLUMNS = 5 * 2**16, 10
"""Labels are decoded in batches of this size, whose 32-bit indices stay in the CPU cache."""
BYTE_CODE_BITS = 7
"""A column that takes fewer bits for each row probably has few enough labels for int8 codes."""
MIN_ROWS_PER_ENTRY, MIN_PLAIN_BITS = 4, 12
"""A dictionary with fewer rows for each entry, and indices this wide, is decoded as strings."""
DICTIONARY_ENCODINGS = frozenset({"PLAIN_DICTIONARY", "RLE_DICTIONARY"})
DELTA_STRING_ENCODINGS = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})
"""pyarrow cannot decode these into a dictionary."""


def validate_lengths(columns: Columns, names: Iterable[str], row_count: int) -> None:
    if any(len(columns.get(name, ())) != row_count for name in names):
        raise OSError("a column's length differs from the footer's row count")


def _has_repeated_entries(chunk: ColumnChunkMetaData) -> bool:
    """Return whether a dictionary is faster than plain strings: pyarrow hashes each entry."""
    if not chunk.has_dictionary_page:  # Some writers omit the page's offset.
        return not DICTIONARY_ENCODINGS.isdisjoint(chunk.encodings)
    # The width of the indices gives a lower bound for the number of entries.
    dictionary_bytes = abs(chunk.data_page_offset - chunk.dictionary_page_offset)
    index_bits = 8 * (chunk.total_compressed_size - dictionary_bytes) / max(chunk.num_values, 1)
    return bool(index_bits < log2(max(chunk.num_values / MIN_ROWS_PER_ENTRY, 2**MIN_PLAIN_BITS)))


def _encode_labels(column: ArrowColumn, domain: Domain | None) -> Column:
    """Return the codes of a string column, or `column` if a later step must report an error."""
    if codes := encode_strings(column, allocate_codes(1, len(column))[0], domain):
        return codes
    if pa.types.is_dictionary(column.type):
        with suppress(TypeError):
            return encode_arrow_array(column)
    return column


class ParquetDecoder:
    """Threads can share it, but not the readers that it opens."""

    def __init__(self, file: File, schema: ScanSchema, layout: ParquetLayout | None) -> None:
        """Read the footer. `layout`, that of the previous file, is reused if it applies."""
        self._path, self._handle = file.path, file.open()
        self._is_preloaded = file.size is not None and file.size <= MAX_PRELOADED_BYTES
        if self._is_preloaded:
            with self._handle as handle:
                content = handle.read_buffer(file.size)
            self._handle = pa.BufferReader(content)
            if file.read_digest.is_requested:
                file.read_digest.value = xxh3_64_intdigest(content)
        footer = ParquetReader()
        footer.open(self._handle, arrow_extensions_enabled=True)
        self.metadata = footer.metadata
        if layout is None or not layout.applies_to(footer, file):
            layout = ParquetLayout(footer, file, schema)
        self.layout = layout
        # Each thread that shares a row group opens a reader for it.
        self._last_inspection: dict[tuple[int, ...], set[int]] = {}

    def open_reader(self, inspected_groups: Sequence[int] = ()) -> ParquetReader:
        """Strings are decoded into dictionaries, unless that is slower in `inspected_groups`."""
        groups = tuple(inspected_groups)
        if (leaves := self._last_inspection.get(groups)) is None:
            leaves = self._select_repetitive(groups, self.layout.dictionary_leaves)
            self._last_inspection = {groups: leaves}
        return self._open_reader(leaves)

    def _open_reader(self, dictionary_leaves: set[int]) -> ParquetReader:
        buffer_bytes = max(BUFFER_BYTES // max(len(self.layout.names), 16), 2**14)
        reader = ParquetReader()
        reader.open(
            self._handle,
            metadata=self.metadata,
            read_dictionary=dictionary_leaves,
            buffer_size=0 if self._is_preloaded else buffer_bytes,
            pre_buffer=False,  # It would buffer entire columns, ignoring `buffer_size`.
            arrow_extensions_enabled=True,
            page_checksum_verification=True,
        )
        return reader

    def read_table(
        self,
        reader: ParquetReader,
        groups: list[int],
        names: Collection[str],
        use_threads: bool = False,
    ) -> pa.Table:
        """Read with `reader`, which decodes strings into dictionaries, or else with another."""
        leaves = self.layout.get_leaves(names)
        try:
            return reader.read_row_groups(groups, leaves, use_threads)
        except OSError:
            # Inspecting each column chunk in advance would slow down small files.
            dictionary_leaves = self._select_dictionary_leaves(groups, names)
            if dictionary_leaves == self.layout.dictionary_leaves.intersection(leaves):
                raise
        return self._open_reader(dictionary_leaves).read_row_groups(groups, leaves, use_threads)

    def convert_columns(self, table: pa.Table | pa.RecordBatch) -> Columns:
        named = zip(table.schema.names, table.columns, strict=True)
        return {name: self.layout.convert_column(name, x, self._path) for name, x in named}

    def iter_slices(self, group: int, row_count: int, names: Sequence[str]) -> Iterator[Columns]:
        """Yield `row_count` rows at a time."""
        leaves = self._select_dictionary_leaves([group], names)
        reader = self._open_reader(self._select_repetitive([group], leaves))
        batches = reader.iter_batches(row_count, [group], self.layout.get_leaves(names), False)
        yield from map(self.convert_columns, batches)

    def encode_whole_columns(
        self, groups: list[int], row_count: int, name_batches: Iterator[Sequence[str]]
    ) -> Columns:
        """Return the codes of string columns, without retaining their 32-bit indices."""
        columns: Columns = {}
        reader = None
        for names in name_batches:
            reader = reader or self.open_reader(groups)
            columns |= self.encode_few_labels(reader, groups, row_count, names)
            for name in (x for x in names if x not in columns):
                decoded = self.convert_columns(self.read_table(reader, groups, [name]))
                validate_lengths(decoded, [name], row_count)
                columns[name] = _encode_labels(decoded.pop(name), self.layout.domains[name])
        return columns

    def encode_few_labels(
        self, reader: ParquetReader, groups: list[int], row_count: int, names: Iterable[str]
    ) -> Columns:
        """Return the codes of those of `names` that have few labels, and decode without error."""
        chunks = [self.metadata.row_group(group).column for group in groups]

        def has_few_labels(name: str) -> bool:
            if name not in self.layout.label_names:
                return False
            (leaf,) = self.layout.leaves[name]
            parts = [chunk(leaf) for chunk in chunks]
            if sum(part.num_values for part in parts) != row_count:
                return False  # Batches would stop at the footer's row count, and hide the error.
            if self.layout.domains[name]:
                return True
            return 8 * sum(x.total_uncompressed_size for x in parts) < BYTE_CODE_BITS * row_count

        columns: Columns = {}
        for batch_names in batched(filter(has_few_labels, names), BATCH_COLUMNS, strict=False):
            with suppress(OSError, pa.ArrowException):  # `read_table` reports or avoids the error.
                columns |= self._encode_batches(reader, groups, row_count, batch_names)
        return columns

    def _encode_batches(
        self, reader: ParquetReader, groups: list[int], row_count: int, names: Sequence[str]
    ) -> Columns:
        indices = {name: index for index, name in enumerate(names)}
        encoder = LabelEncoder(indices, self.layout.domains, allocate_codes(len(names), row_count))
        leaves = self.layout.get_leaves(names)
        batches = reader.iter_batches(BATCH_CELLS // len(names), groups, leaves, False)
        if (first := next(batches, None)) is None:
            return {}
        # As one stream, the batches are exported and freed without the GIL.
        stream = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        failed = encoder.append_table(stream, row_count)
        return {x: y for x, y in encoder.get_columns(0, row_count).items() if x not in failed}

    def _select_dictionary_leaves(self, groups: Sequence[int], names: Iterable[str]) -> set[int]:
        """Return the leaves of `names` that can be decoded into a dictionary in all `groups`."""
        chunks = [self.metadata.row_group(group).column for group in groups]
        return {
            leaf
            for leaf in self.layout.get_leaves(names)
            if leaf in self.layout.dictionary_leaves
            and all(DELTA_STRING_ENCODINGS.isdisjoint(chunk(leaf).encodings) for chunk in chunks)
        }

    def _select_repetitive(self, groups: Sequence[int], leaves: set[int]) -> set[int]:
        """Return the `leaves` whose dictionary is worth decoding in any of `groups`, if given."""
        chunks = [self.metadata.row_group(group).column for group in groups]
        if not chunks:
            return leaves
        return {x for x in leaves if any(_has_repeated_entries(chunk(x)) for chunk in chunks)}
