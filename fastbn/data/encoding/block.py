"""Encoding of a block as a batch."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from fastbn._native.columns import InvalidBatchError
from fastbn.arrays import Array, Floats, Mask
from fastbn.data.batch import Batch, Block, CodeColumns
from fastbn.data.encoding.continuous import encode_continuous
from fastbn.data.encoding.discrete import encode_discrete, find_fraction
from fastbn.data.labels import Label, Name
from fastbn.data.levels import FractionalLabelError
from fastbn.data.schema import ScanSchema
from fastbn.data.views import get_column_layers
from fastbn.errors import DataError

MAX_WEIGHT = 1e280
"""The sum of any number of such weights does not overflow."""
DEFAULT_ITEM_BYTES = 8
"""The estimated size of a value that the native encoder does not read."""


def encode_block(block: Block, schema: ScanSchema, defer_validation: bool = False) -> Batch:
    """Encode `block` as a batch in which every code is in range and no value is infinite.

    If `defer_validation`, the kernel makes those two checks, with the data in cache. Codes may
    then also be uint8, which has no missing code.
    """
    weights = None if schema.weights is None else _encode_weights(block, schema.weights)
    zero_weight_mask = (
        None if defer_validation or weights is None or weights.all() else weights == 0
    )
    codes, values, skipped = _encode_columns(block, schema, not defer_validation, zero_weight_mask)
    indicators: Sequence[Array] = ()
    if domains := schema.indicator_columns:
        schema = ScanSchema(domains, indicator_columns=domains)
        indicators = _encode_columns(block, schema, True, zero_weight_mask)[0].arrays
    return Batch(block.row_count, codes, values, weights, skipped, indicators)


def measure_row_bytes(block: Block, schema: ScanSchema) -> tuple[int, int]:
    """Return the size of a row, and the bytes that encoding allocates for it."""
    *_, remaining, (input_bytes, allocated_bytes) = schema.column_plan.encode_columns(
        get_column_layers(block.columns), block.row_count, (), False
    )
    other_count = len(remaining) + max(
        len(block.columns) - len(schema.discrete) - len(schema.continuous), 0
    )
    allocated_bytes += sum(1 if index < len(schema.discrete) else 8 for index in remaining)
    return input_bytes + DEFAULT_ITEM_BYTES * other_count, allocated_bytes


def select_skipped_counts(block: Block, schema: ScanSchema) -> dict[Name, int]:
    """Return `block.skipped` for the discrete and continuous columns of `schema`."""
    return {
        name: count
        for name, count in block.skipped.items()
        if name in schema.discrete or name in schema.continuous
    }


def _encode_columns(
    block: Block,
    schema: ScanSchema,
    validate: bool,
    zero_weight_mask: Mask | None,
) -> tuple[CodeColumns, Sequence[Array], dict[Name, int]]:
    """Encode natively, and give each remaining column to the encoder that names an invalid cell."""
    codes, levels, values, remaining, _ = schema.column_plan.encode_columns(
        get_column_layers(block.columns), block.row_count, block.untyped_columns, validate
    )
    skipped = select_skipped_counts(block, schema)
    names, discrete_count = [*schema.discrete, *schema.continuous], len(levels)
    split = bisect_left(remaining, discrete_count)
    fractions: dict[Name, Label | None] = {}
    for index in remaining[:split]:
        name = names[index]
        try:
            column, unknown_count = encode_discrete(block, name, schema, zero_weight_mask)
        except FractionalLabelError as error:
            fractions.update(error.examples)
            continue
        codes[index], levels[index] = column
        if unknown_count:
            skipped[name] = skipped.get(name, 0) + unknown_count
    if fractions:
        # The other columns would be rejected only after the pass, and so in the next run.
        for name, column_levels in zip(schema.discrete, levels, strict=True):
            is_text = name not in fractions and name in block.untyped_columns
            if is_text and not schema.discrete[name] and (x := find_fraction(column_levels)):
                fractions[name] = x
        raise FractionalLabelError({x: fractions[x] for x in schema.discrete if x in fractions})
    for index in remaining[split:]:
        floats = encode_continuous(block, names[index])
        if validate:
            _require_finite(floats, zero_weight_mask, block, names[index])
        values[index - discrete_count] = floats
    if zero_weight_mask is None:
        return CodeColumns(codes, levels), values, skipped
    missing_codes = -zero_weight_mask.view(np.int8)
    return (
        CodeColumns([array | missing_codes for array in codes], levels),
        [np.where(zero_weight_mask, np.nan, array) for array in values],
        skipped,
    )


def run_kernel[Result](
    kernel: Callable[[Batch], Result], block: Block, schema: ScanSchema
) -> Result:
    """Run a validating kernel on the unvalidated batch and, if that fails, on the validated one.

    Validation either finds the states that a sample missed, or reports the invalid cell.
    """
    try:
        batch = encode_block(block, schema, defer_validation=True)
        if not (batch.skipped and batch.weights is not None):
            return kernel(batch)
    except InvalidBatchError, DataError:
        pass
    batch = encode_block(block, schema)
    try:
        return kernel(batch)
    except InvalidBatchError:
        magnitudes = [np.abs(np.nan_to_num(column)).max() for column in batch.values]
        raise DataError(
            f"Column {schema.continuous[np.argmax(magnitudes)]!r} reaches "
            f"{max(magnitudes):.3g}, whose weighted square is too large for a float64. "
            "Rescale the column."
        ) from None


def _require_finite(values: Array, zero_weight_mask: Mask | None, block: Block, name: Name) -> None:
    infinite = np.isinf(values)
    if zero_weight_mask is not None:
        infinite &= ~zero_weight_mask
    if infinite.any():
        row = int(infinite.argmax())
        raise DataError(
            f"Column {name!r} has {values[row]} in {block.describe_row(row)}. "
            "Drop the row, or make the cell missing."
        )


def _encode_weights(block: Block, name: Name) -> Floats:
    weights = encode_continuous(block, name).astype(np.float64, copy=False)
    # One pass: as unsigned integers, NaN and negative floats (with -0.0) exceed every valid weight.
    if weights.view(np.uint64).max(initial=0) <= np.float64(MAX_WEIGHT).view(np.uint64):
        return weights
    is_valid = (weights >= 0) & (weights <= MAX_WEIGHT)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise DataError(
            f"The weight in {block.describe_row(row)} is {weights[row]}. "
            "Weights must be present, not negative, and not too large (1e280)."
        )
    return weights
