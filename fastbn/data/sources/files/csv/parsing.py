"""From chunks of CSV rows to a block."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastbn._native.strings import count_bytes
from fastbn.arrays import Array
from fastbn.data.batch import Block, Codes
from fastbn.data.encoding.continuous import encode_continuous
from fastbn.data.labels import Name
from fastbn.data.levels import find_labels
from fastbn.data.missing_tokens import MISSING_TOKENS, NA_TOKENS, UNAMBIGUOUS_TOKENS
from fastbn.data.sources.files.csv import numbers, sequence_columns
from fastbn.data.sources.files.csv.chunks import Chunk
from fastbn.data.sources.files.csv.dialect import Dialect, get_numeric_columns, list_binned_columns
from fastbn.data.sources.files.csv.group import ChunkGroup, MixedDialectsError
from fastbn.data.sources.files.csv.hints import ENCODING_ADVICE
from fastbn.data.sources.files.csv.labels import (
    decode_labels,
    encode_few_labels,
    get_searchable_labels,
)
from fastbn.data.sources.files.csv.tables import is_utf8, read_binary_table, read_table
from fastbn.errors import DataError

NO_DECIMAL = "\x01"
"""As pyarrow's decimal point, it rejects every number that has a point or a comma."""
_COMMON_TOKENS = sorted(UNAMBIGUOUS_TOKENS | NA_TOKENS)


def parse_chunks(group: ChunkGroup) -> list[Block]:
    try:
        return [_parse_without_blank_rows(group)]
    except MixedDialectsError:
        return [*map(_parse_without_blank_rows, group.split())]


def _parse_without_blank_rows(group: ChunkGroup) -> Block:
    """The search for rows such as `,,` is slow, so it runs only if the block may have one."""
    layout, block = group.layout, _parse_block(group)
    # A Hive partition gives values even to a row that has none of its own.
    if group.schema.is_positional or layout.selection.constant:
        return block
    names = (name for name in layout.selection.stored if name != group.schema.weights)
    if not all(_may_have_empty_field(group, name, block.columns[name]) for name in names):
        return block
    clear = layout.syntax.normalized.clear_blank_rows
    chunks = [chunk._replace(text=clear(chunk.text, layout.width)) for chunk in group.chunks]
    return block if chunks == group.chunks else _parse_block(group._replace(chunks=chunks))


def _may_have_empty_field(
    group: ChunkGroup, name: Name, column: Codes | Array | pa.ChunkedArray
) -> bool:
    is_empty_state = isinstance(column, Codes) and "" in get_searchable_labels(group, name, column)
    return is_empty_state or bool(_get_missing_mask(column).any())


def _parse_block(group: ChunkGroup) -> Block:
    layout, schema, chunk = group.layout, group.schema, group.concatenate()
    stored, numeric = layout.selection.stored, get_numeric_columns(layout, schema)
    has_backslash = count_bytes(chunk.text, ord("\\")) > 0  # Before parsing evicts the text.
    table, nulls_are_tokens = _read_typed_table(group, chunk, numeric)
    is_typed = table is not None
    if table is None:
        if len(group.chunks) > 1:
            raise MixedDialectsError
        table = read_binary_table(chunk, stored.values(), group.options)
        for name in numeric.keys() & list_binned_columns(schema):
            if _has_intervals(table[str(stored[name])]):
                del numeric[name]
    # Only a quoted field that spans lines or has a backslash can be misread.
    if len(table) != chunk.line_count or has_backslash:
        for file_chunk in group.chunks:
            file_chunk.validate_quotes(group.options)

    block = layout.selection.build_block(
        chunk.path, len(table), table.columns[: len(stored)], chunk.first_line
    )
    columns: dict[Name, pa.ChunkedArray | Codes | Array] = dict(block.columns)
    label_names = {*schema.discrete, *schema.indicator_columns} - numeric.keys()
    columns |= encode_few_labels(group, table, label_names)
    token_counts = {}
    for name in stored:
        if not (is_typed and name in numeric):
            is_label = name in label_names
            columns[name], token_counts[name] = _decode_column(group, name, columns[name], is_label)
    _reject_repeated_header(group, columns)
    sentinels = numbers.parse_sentinels(group.options.missing or ())
    for name in numeric:
        column: pa.ChunkedArray = columns[name]
        empty_count = 0 if nulls_are_tokens else column.null_count
        if not is_typed:
            column, empty_count = _convert_numbers(group, name, column)
        values = encode_continuous(Block(block.row_count, {name: column}), name)
        token_counts[name] = int(np.count_nonzero(np.isnan(values))) - empty_count
        if sentinels:
            columns[name] = np.where(np.isin(values, sentinels), np.nan, values)
        else:
            columns[name] = column if name in schema.passthrough_columns else values
    if schema.weights is not None and schema.weights in numeric:
        parsed_block = Block(block.row_count, columns)
        columns[schema.weights] = _get_weights(schema.weights, parsed_block, stored)
    return block._replace(
        columns=columns,
        source_name=group.source_name,
        untyped_columns={*block.untyped_columns, *stored},
        row_describer=group.describe_row,
        skipped={name: count for name, count in token_counts.items() if count},
    )


def _read_typed_table(
    group: ChunkGroup, chunk: Chunk, numeric: Collection[Name]
) -> tuple[pa.Table | None, bool]:
    """The fast path, in which pyarrow converts the numbers. The table is None if it cannot.

    Nulls are either all empty fields or all tokens, so that tokens can be counted. The flag is
    True for tokens.
    """
    stored, missing = group.layout.selection.stored, group.options.missing or ()
    types = {i: pa.float64() if name in numeric else pa.binary() for name, i in stored.items()}
    attempts = [(["", *missing], False)]
    if numeric and not missing:
        first_bytes = chunk.text[:4096]
        is_likely = any(token.encode() in first_bytes for token in _COMMON_TOKENS)
        attempts.insert(0 if is_likely else 1, (_COMMON_TOKENS, True))

    formats = {dialect.known_number_format for dialect in group.dialects}
    number_format = formats.pop() if len(formats) == 1 else None
    while True:
        decimal = (number_format and number_format.decimal) or NO_DECIMAL
        for null_values, nulls_are_tokens in attempts:
            conversion = csv.ConvertOptions(decimal_point=decimal, null_values=null_values)
            with suppress(pa.ArrowInvalid):
                return read_table(chunk.text, group.layout, types, conversion), nulls_are_tokens
        if number_format or not numeric:
            return None, False
        number_format = group.get_common(Dialect.resolve_number_format)


def _has_intervals(column: pa.ChunkedArray) -> bool:
    """Return whether a binned column has the labels of bins, as a sample does, and not numbers."""
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring_regex(column, r"^\s*[(\[]")).as_py())


def _convert_numbers(
    group: ChunkGroup, name: Name, column: pa.ChunkedArray
) -> tuple[pa.ChunkedArray, int]:
    """The fallback path. Return floats, and the number of fields that are empty or in `missing`."""
    import pyarrow.compute as pc

    number_format = group.get_common(Dialect.resolve_number_format)
    text = pc.utf8_trim_whitespace(column)
    text = pc.if_else(pc.is_in(text, pa.array(["", *(group.options.missing or ())])), None, text)
    empty_count = text.null_count
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(sorted(MISSING_TOKENS))), None, text)
    if number_format.decimal == ".":
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()), empty_count
    text = pc.replace_substring(text, numbers.MINUS_SIGN, "-")
    pattern = f"{number_format.pattern.pattern}|^[-+]?(?i:inf|infinity|nan)$"
    row_index = pc.index(pc.match_substring_regex(text, pattern), False).as_py()
    if row_index >= 0:
        field = text[row_index].as_py()
        raise DataError(
            t"Column {name!r} must hold numbers, but has {field!r} in "
            t"{group.describe_row(row_index)}. {numbers.advise_on_number(field)}"
        )
    return number_format.normalize_column(text).cast(pa.float64()), empty_count


def _decode_column(
    group: ChunkGroup, name: Name, column: pa.ChunkedArray | Codes, is_label: bool
) -> tuple[Codes | pa.ChunkedArray, int]:
    """Return a binary column as codes or text, and the number of tokens read as missing."""
    schema = group.schema
    if isinstance(column, Codes):
        return decode_labels(group, name, column)
    try:
        if is_label:
            return decode_labels(group, name, column)
        text = _decode_text(column, is_indented=group.layout.syntax.padding == "indented")
    except TypeError, pa.ArrowInvalid:
        fields = enumerate(column.to_pylist())
        row_index = next(i for i, x in fields if not is_utf8(x))
        raise DataError(
            t"Column {name!r} is not UTF-8 in {group.describe_row(row_index)}. {ENCODING_ADVICE}"
        ) from None
    if name == schema.sequence:
        return sequence_columns.decode_ids(name, text, group.options), 0
    if name == schema.time and name not in schema.continuous:
        return sequence_columns.decode_times(group, name, text), 0
    return text, 0


def _decode_text(column: pa.ChunkedArray, *, is_indented: bool) -> pa.ChunkedArray:
    """Return the fields as strings, with null for an empty one."""
    import pyarrow.compute as pc

    text = column.cast(pa.string())
    if is_indented:
        text = pc.ascii_ltrim(text, " ")
    return pc.if_else(pc.equal(text, ""), None, text)


def _get_weights(name: Name, block: Block, stored: Collection[Name]) -> Array:
    """A blank row, in which the weight and all other fields are empty, has weight 0."""
    weights = encode_continuous(block, name)
    is_blank = np.isnan(weights)
    if len(stored) == 1 or not is_blank.any():
        return weights
    for column in map(block.columns.__getitem__, stored):
        is_blank &= _get_missing_mask(column)
    return np.where(is_blank, 0.0, weights)


def _get_missing_mask(column: Codes | Array | pa.ChunkedArray) -> Array:
    if isinstance(column, Codes):
        return column.values < 0
    return np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(column.is_null())


def _reject_repeated_header(group: ChunkGroup, columns: Mapping[Name, object]) -> None:
    """Concatenated files would otherwise gain a state that is named after each column."""
    layout, matches = group.layout, []
    if layout.width == 1 or not layout.has_header:
        return
    for name, index in layout.selection.stored.items():
        if isinstance(codes := columns[name], Codes):
            field = layout.header[index]
            if field.isdecimal():
                return  # Numbered columns may well have a row of the same numbers.
            variants = {field, field.lstrip(" "), f"\ufeff{field}", f'\ufeff"{field}"'}
            if not (labels := find_labels(get_searchable_labels(group, name, codes), variants)):
                return
            matches.append(np.isin(codes.values, [*map(codes.levels.labels.index, labels)]))
    # A column name that other rows contain too is an ordinary label.
    if matches and np.all(matches[0] == matches):
        for chunk, row in islice(group.iter_rows(), int(matches[0].argmax()), None):
            if tuple(row.fields[1:]) != layout.header[1:]:
                return
            raise DataError(
                f"The header is repeated in {chunk.describe_row(row)}. Pass the files one by one."
            )
