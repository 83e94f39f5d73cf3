"""Calls to pyarrow's CSV parser."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
from pyarrow import csv

from fastbn.data.options import Csv
from fastbn.data.sources.files.csv.chunks import Chunk
from fastbn.data.sources.files.csv.header import Layout
from fastbn.data.sources.files.csv.hints import NAMES_HINT, CsvHint
from fastbn.errors import DataError, Hint

PARSE_BYTES = 2**20
"""pyarrow parses this many bytes at a time, so that they are in cache when it converts them."""


def read_table(
    text: bytes,
    layout: Layout,
    column_types: Mapping[int, pa.DataType],
    conversion: csv.ConvertOptions | None = None,
    *,
    is_irregular: bool = False,
) -> pa.Table:
    """Parse the columns of normalized `text` that `column_types` lists, by index.

    If `is_irregular`, a row may exceed PARSE_BYTES, and a blank row may have any width.
    """
    syntax = layout.syntax

    def skip_blank_row(row: csv.InvalidRow) -> str:
        return "error" if row.text.strip(f"{syntax.delimiter}{syntax.quote} \t") else "skip"

    types = {str(index): x for index, x in column_types.items()} or {"0": pa.binary()}
    conversion = conversion or csv.ConvertOptions()
    conversion.column_types, conversion.include_columns = types, [*types]
    read_options = csv.ReadOptions(
        use_threads=False,
        column_names=[*map(str, range(layout.width))],
        block_size=len(text) + 1 if is_irregular or len(text) < 2 * PARSE_BYTES else PARSE_BYTES,
    )
    has_quotes = syntax.has_quotes(text)
    parse_options = csv.ParseOptions(
        delimiter=syntax.delimiter,
        quote_char=syntax.quote if has_quotes else False,
        newlines_in_values=has_quotes,
        # In a file of one column, an empty line is a row whose value is missing.
        ignore_empty_lines=layout.width > 1 or not text,
        # pyarrow decodes a row before it calls the handler.
        invalid_row_handler=skip_blank_row if is_irregular and is_utf8(text) else None,
    )
    return csv.read_csv(pa.BufferReader(text or b"\n"), read_options, parse_options, conversion)


def read_binary_table(
    chunk: Chunk, indices: Collection[int], options: Csv, unquoted_nulls: Sequence[str] = ()
) -> pa.Table:
    """Parse the columns at `indices` as bytes, or raise an error that names the invalid row."""
    conversion = csv.ConvertOptions(
        null_values=unquoted_nulls, strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    types = dict.fromkeys(indices, pa.binary())
    try:
        return read_table(chunk.text, chunk.layout, types, conversion, is_irregular=True)
    except pa.ArrowInvalid as error:
        chunk.validate_quotes(options)
        _validate_widths(chunk)
        raise DataError(f"Cannot read {chunk.path} past row {chunk.first_line}: {error}") from None


def _validate_widths(chunk: Chunk) -> None:
    layout = chunk.layout
    for row in chunk.iter_rows():
        if len(row.fields) == layout.width or row.is_blank:
            continue
        advice = t"The file may be truncated, or a field may need quotes."
        if layout.syntax.padding == "aligned":
            advice = t"Columns aligned with whitespace cannot have empty cells or unquoted spaces."
        elif layout.width == 1 and layout.syntax.delimiter == ",":
            advice += t" For decimal commas, pass {CsvHint('decimal', ',')}."
        elif len(row.fields) == layout.width + 1 and layout.has_header:
            advice += (
                t" If each row has row names or a trailing delimiter, name every field with "
                t"{NAMES_HINT} and {CsvHint('header', True)}."
            )
        raise DataError(
            t"{'The header' if layout.has_header else Hint('names')} has {layout.width} fields, "
            t"but {chunk.describe_row(row)} has {len(row.fields)}. {advice}"
        )


def is_utf8(text: bytes) -> bool:
    return text.isascii() or text.decode(errors="ignore").encode() == text
