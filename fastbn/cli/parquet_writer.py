"""Arrow batches as one Parquet file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
from pyarrow import parquet

from fastbn.inference.arrow_results import concatenate_batches, require_one_type

ROW_GROUP_BYTES = 2**25
"""Small row groups are slow to read."""


def write_parquet(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    row_groups = _build_row_groups(batches)
    first_group = next(row_groups)
    # A kept column may later have more labels than the first batch's index type can represent.
    schema = pa.schema(
        field.with_type(pa.dictionary(pa.int32(), field.type.value_type))
        if pa.types.is_dictionary(field.type)
        else field
        for field in first_group.schema
    )
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=dictionary_columns) as writer:
        for row_group in chain([first_group], row_groups):
            with require_one_type():
                writer.write_table(row_group.cast(schema))


def _build_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    pending, byte_count = [], 0
    for batch in batches:
        pending.append(batch)
        byte_count += batch.nbytes
        if byte_count >= ROW_GROUP_BYTES:
            yield concatenate_batches(pending)
            pending, byte_count = [], 0
    if pending:
        yield concatenate_batches(pending)
