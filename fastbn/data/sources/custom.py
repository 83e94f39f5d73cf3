"""Validation of the blocks of a source that is defined outside fastbn."""

from collections.abc import Iterator
from functools import partial

from fastbn.data.batch import Block, Partition
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.memory import get_column_length, to_sliceable_column
from fastbn.data.sources.protocol import Source, wrap_partitions
from fastbn.errors import DataError


class ValidatedSource(Source):
    """Selects the required columns of each block, so that an absent one is an error."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name = type(source).__name__
        self.is_repeatable = source.is_repeatable

    def get_row_count(self) -> int | None:
        return self.source.get_row_count()

    def iter_partitions(self, schema: ScanSchema) -> Iterator[Partition]:
        partitions = self.source.iter_partitions(schema)
        return wrap_partitions(partitions, partial(self._read_blocks, schema=schema))

    def _read_blocks(self, partition: Partition, schema: ScanSchema) -> Iterator[Block]:
        row_count = 0
        for block in partition.read_blocks():
            selected = schema.select_columns(block.columns, self.name)
            columns = {name: to_sliceable_column(name, column) for name, column in selected.items()}
            for name, column in columns.items():
                self._require_row_count(f"column {name!r}", get_column_length(column), block)
            row_count += block.row_count
            yield block._replace(columns=columns)
        self._require_row_count("its blocks", row_count, partition)

    def _require_row_count(self, content: str, actual: int, container: Block | Partition) -> None:
        if container.row_count not in (None, actual):
            raise DataError(
                f"{self.name} returned a {type(container).__name__} with "
                f"row_count={container.row_count}, but there are {actual} rows in {content}."
            )
