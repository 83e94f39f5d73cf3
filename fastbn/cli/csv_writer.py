"""Arrow batches as CSV, in which users' text stays text in a spreadsheet and on a terminal."""

import io
import re
from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastbn.data.control_characters import escape_control_characters
from fastbn.data.formula_escape import FORMULA_PATTERN, LITERAL_PATTERN, escape_formula
from fastbn.errors import DataError
from fastbn.inference.arrow_results import to_arrow_labels

type TextTransform = Callable[[pa.Array], pa.Array]

EMPTY_LINE = re.compile(rb"^\n", re.MULTILINE)
MAX_PYTHON_SCAN_SIZE = 256
"""Scanning a header or a few states in Python avoids the slow import of `pyarrow.compute`."""


def write_csv(
    batches: Iterable[pa.RecordBatch], file: BinaryIO, *, escape_formulas: bool = True
) -> None:
    """Write `batches` under one header. If `file` is a terminal, escape control characters."""
    transforms: list[TextTransform] = [_escape_formulas] if escape_formulas else []
    if file.isatty():
        transforms.append(_escape_controls)
    for index, batch in enumerate(batches):
        names = _format_column(to_arrow_labels(batch.schema.names), transforms).to_pylist()
        try:
            columns = [_format_column(column, transforms) for column in batch.columns]
            _write_batch(pa.record_batch(columns, names), file, include_header=index == 0)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"CSV cannot represent a kept column ({error}). Write Parquet."
            ) from None


def _write_batch(batch: pa.RecordBatch, file: BinaryIO, *, include_header: bool) -> None:
    options = csv.WriteOptions(include_header=include_header, batch_size=2**13)
    if batch.num_columns > 1 or not batch[0].null_count:
        csv.write_csv(batch, file, options)
    # Readers skip an empty line, so a null that is alone in its record is written as "".
    elif _is_text(_get_value_type(batch[0])):
        # Quoted text can itself contain empty lines, which must not be replaced.
        texts = batch[0].cast(pa.large_string()).fill_null("")
        csv.write_csv(pa.record_batch([texts], batch.schema.names), file, options)
    else:
        buffer = io.BytesIO()
        csv.write_csv(batch, buffer, options)
        file.write(EMPTY_LINE.sub(b'""\n', buffer.getvalue()))


def _format_column(column: pa.Array, transforms: list[TextTransform]) -> pa.Array:
    """Apply `transforms` to the column's text, whichever Arrow type stores it."""
    if pa.types.is_dictionary(column.type):
        dictionary = _format_column(column.dictionary, transforms)
        if dictionary.null_count:  # Decoded, so that `null_count` includes these nulls.
            return dictionary.take(column.indices)
        return pa.DictionaryArray.from_arrays(column.indices, dictionary, safe=False)
    if isinstance(column.type, pa.UuidType):
        return _format_uuids(column)
    if isinstance(column.type, pa.BaseExtensionType) and _is_text(column.type.storage_type):
        column = column.storage
    if _is_text(column.type):
        if column.type != pa.string():
            column = column.cast(pa.large_string())
        for transform in transforms:
            column = transform(column)
    return column


def _get_value_type(column: pa.Array) -> pa.DataType:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def _is_text(arrow_type: pa.DataType) -> bool:
    """Arrow writes binary columns as text too."""
    return pa.types.is_fixed_size_binary(arrow_type) or arrow_type in (
        *(pa.string(), pa.large_string(), pa.string_view()),
        *(pa.binary(), pa.large_binary(), pa.binary_view()),
    )


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """Apply `formula_escape.escape_formula` to each value."""
    if len(texts) <= MAX_PYTHON_SCAN_SIZE and all(
        escape_formula(text) == text for text in texts.to_pylist() if text
    ):
        return texts
    import pyarrow.compute as pc

    is_formula = pc.match_substring_regex(texts, FORMULA_PATTERN)
    if not is_formula.true_count:
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, LITERAL_PATTERN))
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _escape_controls(texts: pa.Array) -> pa.Array:
    return pa.array(
        [text and escape_control_characters(text) for text in texts.to_pylist()], texts.type
    )


def _format_uuids(column: pa.Array) -> pa.Array:
    """Arrow would write their bytes."""
    digits = column.storage.buffers()[1].slice(16 * column.offset, 16 * len(column)).hex().lower()
    texts = np.insert(np.frombuffer(digits, "S1").reshape(-1, 32), [8, 12, 16, 20], b"-", 1)
    return pa.array(
        np.ascontiguousarray(texts).view("S36").ravel(), mask=np.asarray(column.is_null())
    )
