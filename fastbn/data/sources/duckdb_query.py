"""A DuckDB relation, or the result of an executed query."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastbn.data.batch import Partition
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import get_decoded_row_count
from fastbn.data.sources.protocol import Source
from fastbn.data.sources.streams import RecordBatchRun, project_columns, read_projected
from fastbn.errors import DataError

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa


class RelationSource(Source):
    """Runs the query for the required columns only, one batch at a time."""

    is_repeatable = True

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self.relation = relation

    def iter_partitions(self, schema: ScanSchema) -> Iterator[Partition]:
        header = self.relation.columns
        names, indices = project_columns(header, schema)
        # By position, because DuckDB's names are case-insensitive.
        query = self.relation.project(", ".join(f"#{header.index(name) + 1}" for name in names))

        def generate_batches() -> Iterator[pa.RecordBatch]:
            # The connection rejects other queries until the reader is closed.
            with query.to_arrow_reader(get_decoded_row_count(len(names))) as reader:
                yield from reader

        return read_projected(generate_batches(), indices)


class ResultSource(Source):
    """Fetches the result of `connection.execute(query)`, which can be read once."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def iter_partitions(self, schema: ScanSchema) -> Iterator[Partition]:
        if self.connection.description is None:
            raise DataError("The DuckDB connection has no result. Pass connection.sql(query).")
        batch_size = get_decoded_row_count(len(schema.column_names))
        with warnings.catch_warnings():
            # DuckDB recommends another way to run the query, which has already run.
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
            reader = self.connection.to_arrow_reader(batch_size)
        if reader is None:
            raise DataError(
                "The DuckDB result has already been fetched. Execute the query again, or pass "
                "connection.sql(query), which can be read many times."
            )

        def generate_batches() -> Iterator[pa.RecordBatch]:
            with reader:
                yield from reader

        try:
            return RecordBatchRun(reader.schema, generate_batches()).iter_partitions(schema)
        except DataError:
            reader.close()
            raise
