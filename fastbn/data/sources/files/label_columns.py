"""String columns with few labels, which are encoded while the decoded values are in cache."""

from collections.abc import Iterable, Iterator, Mapping
from typing import cast

import numpy as np
import pyarrow as pa

from fastbn._native.string_columns import TableEncoder
from fastbn.arrays import Array
from fastbn.data.batch import MAX_BYTE_STATES, Block, Codes
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import coalesce_blocks, get_decoded_row_count
from fastbn.data.types import Column
from fastbn.data.views import ArrowColumns

STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
EXTENSION_NAME_KEY = b"ARROW:extension:name"


def is_label_field(field: pa.Field, domain: Domain | None) -> bool:
    """Return whether `LabelEncoder` can encode the field of a discrete column."""
    arrow_type = field.type
    if isinstance(arrow_type, pa.DictionaryType) and not arrow_type.ordered:
        arrow_type = arrow_type.value_type
    return (
        arrow_type in STRING_TYPES
        and EXTENSION_NAME_KEY not in (field.metadata or ())
        and (domain is None or len(domain.states) <= MAX_BYTE_STATES)
    )


def allocate_codes(column_count: int, row_count: int) -> Array:
    """Return an int8 matrix from Arrow's pool, which reuses memory that NumPy would page in."""
    codes = np.frombuffer(pa.allocate_buffer(column_count * row_count), np.int8)
    return codes.reshape(column_count, row_count)


class LabelEncoder[Key]:
    """Encodes the fields at `indices` of successive tables, each to a row of `codes`.

    A field fails if it has too many labels, an invalid one, or one that its domain lacks.
    """

    def __init__(
        self, indices: Mapping[Key, int], domains: Mapping[Key, Domain | None], codes: Array
    ) -> None:
        self._keys, self._codes = [*indices], codes
        self._domains = [domains[key] for key in indices]
        declared = [domain.string_dictionary if domain else None for domain in self._domains]
        self._encoder = TableEncoder([*indices.values()], declared, codes)

    @property
    def row_count(self) -> int:
        return self._encoder.row_count

    def append_table(
        self, table: pa.Table | pa.RecordBatch | pa.RecordBatchReader, row_count: int
    ) -> list[Key]:
        """Return the keys that have failed. Their codes are valid only for the earlier tables."""
        return [self._keys[position] for position in self._encoder.append_table(table, row_count)]

    def get_columns(self, start: int, stop: int) -> dict[Key, Codes]:
        levels = [
            domain.levels if domain and labels is domain.states else Levels(labels)
            for domain, labels in zip(self._domains, self._encoder.labels, strict=True)
        ]
        columns = zip(self._keys, self._codes[:, start:stop], levels, strict=True)
        return {key: Codes(values, column_levels) for key, values, column_levels in columns}


def encode_small_blocks(blocks: Iterable[Block], schema: ScanSchema) -> Iterator[Block]:
    """Concatenate consecutive small tables, and free the labels of each before the next is read.

    A table consists of hundreds of small allocations. If they were retained, they would fragment
    the heap, which takes longer than decoding them.
    """
    domains = {x: y for x, y in schema.discrete.items() if x not in schema.passthrough_columns}
    run = None
    for block in blocks:
        if run and run.append_block(block):
            continue
        if run:
            yield from run.iter_blocks()
        run = _BlockRun.from_block(block, domains)
        if not (run and run.append_block(block)):
            run = None
            yield block
    if run:
        yield from run.iter_blocks()


class _BlockRun:
    """Consecutive blocks of one Arrow schema, whose label columns share a buffer of codes."""

    def __init__(
        self, first: Block, label_indices: Mapping[Name, int], domains: dict[Name, Domain | None]
    ) -> None:
        columns = cast("ArrowColumns", first.columns)
        self._indices, self._arrow_schema = columns.indices, columns.table.schema
        self._untyped_columns, self._domains = first.untyped_columns, domains
        others = {x: index for x, index in columns.indices.items() if x not in label_indices}
        self._other_fields = [*others.values()]
        self._other_indices = {name: index for index, name in enumerate(others)}
        self._capacity = get_decoded_row_count(len(columns))
        codes = allocate_codes(len(label_indices), self._capacity)
        self._encoder = LabelEncoder(label_indices, domains, codes)
        self._blocks: list[Block] = []

    @classmethod
    def from_block(cls, block: Block, domains: dict[Name, Domain | None]) -> _BlockRun | None:
        """Return an empty run for blocks like `block`, or None if it has no label column."""
        if not isinstance(columns := block.columns, ArrowColumns):
            return None
        arrow_schema = columns.table.schema
        label_indices = {
            name: index
            for name, index in columns.indices.items()
            if name in domains
            and name not in block.untyped_columns
            and is_label_field(arrow_schema.field(index), domains[name])
        }
        return cls(block, label_indices, domains) if label_indices else None

    def append_block(self, block: Block) -> bool:
        """Return False if `block` must start a new run. A column that fails leaves `domains`."""
        columns = block.columns
        if not (
            isinstance(columns, ArrowColumns)
            and self._encoder.row_count + block.row_count <= self._capacity
            and (columns.indices, block.untyped_columns) == (self._indices, self._untyped_columns)
            and columns.table.schema.equals(self._arrow_schema)
        ):
            return False
        if failed := self._encoder.append_table(columns.table, block.row_count):
            for name in failed:
                del self._domains[name]
            return False
        others: Mapping[Name, Column] = {}
        if self._other_fields:
            others = ArrowColumns(columns.table.select(self._other_fields), self._other_indices)
        self._blocks.append(block._replace(columns=others))
        return True

    def iter_blocks(self) -> Iterator[Block]:
        start = 0
        for block in coalesce_blocks(self._blocks):
            codes = self._encoder.get_columns(start, start + block.row_count)
            start += block.row_count
            yield block._replace(columns={**block.columns, **codes})
