"""Encoding of a discrete column as codes."""

from itertools import compress

import numpy as np

from fastbn._native import recode, string_columns
from fastbn.arrays import Mask
from fastbn.data.batch import Block, Codes, get_code_dtype
from fastbn.data.domain import MISSING_CODE, Domain
from fastbn.data.encoding.arrow import (
    BOOLEAN_LEVELS,
    ArrowArray,
    are_codes_in_range,
    densify_column,
    encode_arrow_array,
    encode_values,
    get_numeric_view,
    to_arrow_array,
)
from fastbn.data.encoding.binned import decode_numbers, encode_binned
from fastbn.data.encoding.numeric import NumericColumn, encode_integers
from fastbn.data.labels import Label, Name, is_fraction, parse_label, to_label
from fastbn.data.levels import FractionalLabelError, Levels, get_label_types
from fastbn.data.schema import ScanSchema
from fastbn.data.types import Column
from fastbn.errors import DataError, Hint, LabelTypeError, format_values

FRACTION_CHECK_LABEL_COUNT = 1000
"""An untyped column with more labels, if most are fractions, is rejected in its first block."""
_STRING_ENCODERS = {
    "O": string_columns.encode_object_strings,
    "S": string_columns.encode_padded_strings,
    "U": string_columns.encode_padded_strings,
}


def encode_discrete(
    block: Block,
    name: Name,
    schema: ScanSchema,
    zero_weight_mask: Mask | None = None,
) -> tuple[Codes, int]:
    """Return the codes, with the masked rows missing, and the count of unknown labels skipped."""
    raw_column = block.columns.get(name)
    domain = schema.discrete[name]
    if raw_column is None:
        levels = domain.levels if domain else Levels(())
        dtype = get_code_dtype(len(levels.labels))
        return Codes(np.full(block.row_count, MISSING_CODE, dtype), levels), 0
    coded = schema.coded and name not in schema.uncoded_columns
    try:
        if domain and domain.binning and not coded:
            raw_column = decode_numbers(raw_column)
        column = _normalize_column(raw_column)
        if isinstance(column, NumericColumn):
            column = column if zero_weight_mask is None else column.mask_rows(zero_weight_mask)
            if domain and domain.binning and not coded:
                return encode_binned(column, block, name, schema, domain)
            codes = _encode_numbers(column, name, domain, coded)
        else:
            codes = _encode_labels(column)
            coded = coded and (name in block.untyped_columns or _are_integers(codes.levels))
            if zero_weight_mask is not None:
                codes = Codes(codes.values | -zero_weight_mask.view(np.int8), codes.levels)
    except TypeError as error:
        subject = block.append_source_name(f"Column {name!r}")
        raise LabelTypeError(f"{subject} cannot be a discrete node: {error}.", name) from None

    if name in block.untyped_columns:
        codes = Codes(codes.values, codes.levels._replace(untyped=True))
    if domain and domain.binning and not coded:
        return encode_binned(codes, block, name, schema, domain)
    if domain:
        return _map_to_domain(codes, domain, coded, schema, block, name)
    has_many_texts = codes.levels.untyped and len(codes.levels.labels) > FRACTION_CHECK_LABEL_COUNT
    if has_many_texts and (fraction := find_fraction(codes.levels)):
        raise FractionalLabelError({name: fraction})
    if not codes.levels.orders and float in get_label_types(codes.levels.labels):
        labels = codes.levels.labels
        used = compress(labels, recode.get_present_mask(codes.values, len(labels)))
        if fraction := next(filter(is_fraction, used), None):
            raise FractionalLabelError({name: fraction})
    if coded:
        positions = [_parse_position(label, np.inf) for label in codes.levels.labels]
        if None in positions:
            raise DataError(
                f"Column {name!r} is Coded, so it must contain integers of at least -1."
            )
        codes = encode_values(codes.values, [None if x == MISSING_CODE else x for x in positions])
    return codes, 0


def _normalize_column(column: Column) -> NumericColumn | Codes | ArrowArray:
    column = densify_column(column)
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf":
            return NumericColumn.from_array(column)
        if column.dtype.kind == "b" and not np.ma.isMaskedArray(column):
            # NumPy reads any nonzero byte as True.
            return Codes((column.view(np.uint8) != 0).view(np.int8), BOOLEAN_LEVELS)
        if column.dtype.kind == "M" and column.dtype != "M8[D]":
            raise TypeError("timestamps are not labels; convert them to dates or to text")
        encode = None if np.ma.isMaskedArray(column) else _STRING_ENCODERS.get(column.dtype.kind)
        if encode and (result := encode(column, np.empty(len(column), np.int8))):
            return Codes(result[0], Levels(result[1]))
    elif isinstance(column, Codes):
        return column
    try:
        array = to_arrow_array(column)
    except TypeError:
        return _encode_objects(column)
    is_objects = isinstance(column, list | tuple) or getattr(column, "dtype", None) == "object"
    # Arrow would turn a timestamp that follows a date into a date, and round large integers.
    if is_objects and str(array.type) not in {"string", "int64", "bool"}:
        return _encode_objects(column)
    return get_numeric_view(array) or array


def _encode_objects(column: Column) -> Codes:
    values = column.tolist() if isinstance(column, np.ndarray) else column
    positions: dict[Label | None, int] = {}
    indices = [positions.setdefault(to_label(value), len(positions)) for value in values]
    return encode_values(np.array(indices, np.int32), positions)


def _encode_labels(column: Codes | ArrowArray) -> Codes:
    if not isinstance(column, Codes):
        return encode_arrow_array(column)
    if not are_codes_in_range(column.values, len(column.levels.labels)):
        raise TypeError("a code lies outside its categories")
    return column.to_contiguous()


def _encode_numbers(
    numeric: NumericColumn, name: Name, domain: Domain | None, coded: bool
) -> Codes:
    if codes := encode_integers(numeric, coded):
        return codes
    if domain is None and numeric.values.dtype.kind == "f":
        observed = numeric.get_observed_values()
        if len(fractions := observed[observed != np.floor(observed)]):
            raise FractionalLabelError({name: to_label(fractions[0])})
    return encode_arrow_array(
        to_arrow_array(np.ma.array(numeric.values, mask=~numeric.get_valid_mask()))
    )


def _are_integers(levels: Levels) -> bool:
    """Return whether `Coded` applies. Categories are labels already, even if they are numbers."""
    return not levels.orders and int in get_label_types(levels.labels)


def find_fraction(levels: Levels) -> Label | None:
    """Return a fraction, if enough of the first text labels are such to indicate a measurement."""
    texts = [*map(str, levels.labels[: 2 * FRACTION_CHECK_LABEL_COUNT])]
    parsed_values = [parse_label(text.strip()) for text in texts if "." in text or "-" in text]
    fractions = [value for value in parsed_values if is_fraction(value)]
    return (
        fractions[0] if 2 * len(fractions) > min(len(texts), FRACTION_CHECK_LABEL_COUNT) else None
    )


def _parse_position(label: Label, size: float) -> int | None:
    value = parse_label(label.strip()) if isinstance(label, str) else label
    return value if type(value) is int and MISSING_CODE <= value < size else None


def _map_to_domain(
    codes: Codes, domain: Domain, coded: bool, schema: ScanSchema, block: Block, name: Name
) -> tuple[Codes, int]:
    labels, untyped = codes.levels.labels, codes.levels.untyped
    if not coded and domain.has_labels(labels):
        return Codes(codes.values, domain.levels), 0
    if coded:
        domain_codes = [_parse_position(label, len(domain.states)) for label in labels]
    else:
        domain_codes = domain.get_codes(labels, untyped)
    positions = [
        recode.CODE_OUT_OF_RANGE if position is None else position for position in domain_codes
    ]
    remapped, invalid_row = codes.remap_codes(positions, domain.levels)
    if invalid_row < 0:
        return remapped, 0
    if not are_codes_in_range(codes.values, len(labels)):
        raise DataError(f"Column {name!r} has a code outside its categories.")
    label = labels[codes.values[invalid_row]]
    if schema.indicator_columns.get(name) is domain:
        raise DataError(
            f"Column {name!r} has {label!r} in {block.describe_row(invalid_row)}, but each of its "
            f"cells must be missing or one of {format_values(domain.states)}."
        )
    if name not in schema.unknown_as_missing:
        location = block.describe_row(invalid_row)
        raise _create_unknown_label_error(name, label, location, domain, coded, schema.coded)
    is_unknown = np.array([position is None for position in domain_codes] + [False])
    positions = [max(position, MISSING_CODE) for position in positions]
    return codes.remap_codes(positions, domain.levels)[0], int(is_unknown[codes.values].sum())


def _create_unknown_label_error(
    name: Name, label: Label, location: str, domain: Domain, coded: bool, is_wrapped_in_coded: bool
) -> DataError:
    size = len(domain.states)
    if coded:
        problem = f"is not a position among its {size} states (0 to {size - 1}, or -1 for missing)"
    else:
        problem = f"is not among its states ({format_values(domain.states)})"
    remedy = t"Add the state, or pass {Hint('unknown', 'missing')} to treat such cells as missing."
    if not is_wrapped_in_coded and _parse_position(label, size + 1) is not None:
        coded_hint = Hint("coded", True, "Coded(data)")
        remedy = t"If the integers are positions in the states, pass {coded_hint}. {remedy}"
    return DataError(t"Column {name!r} has {label!r} in {location}, which {problem}. {remedy}")
