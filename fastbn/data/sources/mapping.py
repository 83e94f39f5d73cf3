"""A dict of columns."""

from collections.abc import Mapping

from fastbn.data.schema import ScanSchema
from fastbn.data.sources.alignment import align_columns
from fastbn.data.sources.memory import partition_columns
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import Source
from fastbn.data.types import Column


class MappingSource(Source):
    """Its row count depends on the schema, because unused columns may have any length."""

    is_repeatable = True

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = columns

    def iter_partitions(self, schema: ScanSchema) -> InMemoryRows:
        columns = schema.select_columns(self.columns)
        row_count = 0 if columns else len(next(iter(self.columns.values()), ()))
        return partition_columns(align_columns(columns), schema, row_count)
