"""Encoding of a continuous column or of weights as floats."""

from datetime import date

import numpy as np

from fastbn.arrays import Array
from fastbn.data.batch import Block, Codes
from fastbn.data.encoding.arrow import (
    combine_chunks,
    encode_arrow_array,
    get_numeric_view,
    to_arrow_array,
)
from fastbn.data.encoding.arrow_types import convert_label_type
from fastbn.data.encoding.numeric import NumericColumn
from fastbn.data.labels import Label, Name, normalize_text
from fastbn.data.missing_tokens import MISSING_TOKENS
from fastbn.data.types import Column
from fastbn.errors import DataError


def encode_continuous(block: Block, name: Name) -> Array:
    """Return the column as contiguous float32 or float64, with NaN for a missing value."""
    column = block.columns.get(name)
    if column is None:
        return np.full(block.row_count, np.nan)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iufb":
        return _to_floats(NumericColumn.from_array(column))
    try:
        if isinstance(column, Codes):
            return _parse_labels(column, block, name)
        return _convert_with_arrow(column, block, name)
    except TypeError as error:
        subject = block.append_source_name(f"Column {name!r}")
        raise DataError(f"{subject} must hold numbers, but {error}.") from None


def _to_floats(numeric: NumericColumn) -> Array:
    values = numeric.values
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    if numeric.validity is None:
        return values
    return np.where(numeric.get_valid_mask(), values, np.nan)


def _convert_with_arrow(column: Column, block: Block, name: Name) -> Array:
    if hasattr(column, "null_count") and (numeric := get_numeric_view(column)):
        return _to_floats(numeric)
    import pyarrow as pa

    try:
        array = combine_chunks(to_arrow_array(column))
    except TypeError:
        missing_mask = [value is None or type(value).__name__ == "NAType" for value in column]
        array = pa.array(
            [str(x).encode(errors="replace") for x in column],
            pa.string(),
            mask=np.array(missing_mask, bool),
        )
    array = convert_label_type(array)
    if pa.types.is_temporal(array.type):
        raise TypeError(f"its type is {array.type}")
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # Arrow rounds text correctly, but not decimals.
    try:
        numeric = get_numeric_view(array) or get_numeric_view(array.cast(pa.float64()))
    except pa.ArrowException:
        return _parse_labels(encode_arrow_array(array), block, name)
    assert numeric is not None
    return _to_floats(numeric)


def _parse_labels(codes: Codes, block: Block, name: Name) -> Array:
    parsed_values = np.full(len(codes.levels.labels) + 1, np.nan)
    is_invalid = np.zeros(len(parsed_values), bool)
    for code, label in enumerate(codes.levels.labels):
        try:
            parsed_values[code] = _parse_number(label)
        except ValueError:
            text = normalize_text(str(label))
            is_invalid[code] = not (
                name in block.untyped_columns and (not text or text in MISSING_TOKENS)
            )
    if is_invalid.any() and len(rows := np.flatnonzero(is_invalid[codes.values])):
        label = codes.levels.labels[codes.values[rows[0]]]
        raise DataError(
            f"Column {name!r} must hold numbers, but has {label!r} in "
            f"{block.describe_row(int(rows[0]))}."
        )
    return np.asarray(parsed_values[codes.values])


def _parse_number(label: Label) -> float:
    # Only Python parses 1_000 as a number.
    if isinstance(label, date) or (isinstance(label, str) and "_" in label):
        raise ValueError(f"{label!r} is not a number")
    return float(label)
