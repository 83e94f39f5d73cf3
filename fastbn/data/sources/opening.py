"""From a `data` argument to the partitions of one pass over its rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import IOBase
from itertools import chain, islice

from fastbn.data.options import Csv
from fastbn.data.schema import Coded, ScanSchema
from fastbn.data.sources.alignment import align_external_columns
from fastbn.data.sources.batches import read_batches
from fastbn.data.sources.external_columns import add_external_columns
from fastbn.data.sources.files.deduplication import FileDeduplicator
from fastbn.data.sources.files.inputs import expand_to_files, reject_row
from fastbn.data.sources.files.paths import is_path, is_pipe
from fastbn.data.sources.files.source import FileSource
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import PartitionStream, Source
from fastbn.data.sources.registry import find_source_factory
from fastbn.data.sources.streams import ArrowStreamSource, RecordBatchRun
from fastbn.errors import DataError

DEFAULT_CSV = Csv(())


def open_source(data: object, schema: ScanSchema) -> tuple[PartitionStream, ScanSchema]:
    """Return the partitions of `data`, and the schema with which to encode their blocks."""
    if schema.excluded_columns and schema.passthrough_columns:
        excluded = {*schema.excluded_columns} - {*schema.passthrough_columns}
        schema = schema._replace(excluded_columns=excluded)
    stream, schema = _open_data(data, schema, DEFAULT_CSV, FileDeduplicator())
    if schema.external_columns:
        stream = add_external_columns(stream, align_external_columns(data, schema))
    return stream, schema


def is_in_memory(data: object) -> bool:
    """Return whether `data` is a dict, an array, a table or a frame, which names no file."""
    return type(data) is dict or hasattr(type(data), "shape")


def is_repeatable(data: object) -> bool:
    """Return whether `data` yields its rows again each time that it is opened."""
    if isinstance(data, Coded | Csv):
        return is_repeatable(data.data)
    if is_path(data):
        return not is_pipe(data)
    if (source := _create_source(data)) is not None:
        return source.is_repeatable
    if isinstance(data, list | tuple):
        return all(map(is_repeatable, data))
    return not isinstance(data, Iterator)


def _create_source(data: object) -> Source | None:
    if type(data) is RecordBatchRun:
        return data
    data_type: type = type(data)
    if factory := find_source_factory(data_type):
        return factory(data)
    # Spark's Arrow stream would collect every row of every column on the driver.
    if data_type.__module__.partition(".")[0] in ("dask", "pyspark"):
        raise DataError(
            "Of Dask and Spark, only a DataFrame can be read, and only as the entire data of "
            "fit, summarize or update: not in a list or in Csv(...). Combine several with concat "
            "or union, or add their statistics. For other calls, pass a partition at a time, or "
            "its files."
        )
    return ArrowStreamSource(data) if hasattr(data, "__arrow_c_stream__") else None


def _open_data(
    data: object, schema: ScanSchema, csv_options: Csv, deduplicator: FileDeduplicator
) -> tuple[PartitionStream, ScanSchema]:
    while isinstance(data, (Coded, Csv)):
        if isinstance(data, Csv):
            csv_options = data.fill_defaults(csv_options)
        else:
            schema = schema.with_settings(coded=True)
        data = data.data
    files = None if is_in_memory(data) else expand_to_files(data)
    source = _create_source(data) if files is None else FileSource(files, csv_options, deduplicator)
    if source is None:
        return _open_batches(data, schema, csv_options, deduplicator)
    partitions = source.iter_partitions(schema)
    row_count = source.get_row_count()
    if type(partitions) is InMemoryRows:
        row_count = partitions.row_count
    elif row_count is None and isinstance(partitions, list):
        counts = [partition.row_count for partition in partitions]
        row_count = None if None in counts else sum(filter(None, counts))
    return PartitionStream(partitions, row_count), schema


def _open_batches(
    data: object, schema: ScanSchema, csv_options: Csv, deduplicator: FileDeduplicator
) -> tuple[PartitionStream, ScanSchema]:
    if hasattr(type(data), "columns"):
        raise DataError(
            f"Cannot read rows from a {type(data).__name__} of {type(data).__module__} here. "
            "Convert it to Arrow or pandas, in full or by partition, or pass its files."
        )
    if isinstance(data, bytes | bytearray | IOBase) or not isinstance(data, Iterable):
        raise DataError(
            f"Cannot read rows from a {type(data).__name__}. Pass a data frame, a dict of columns, "
            "a 2-D array, an Arrow stream, a path, or a list or an iterator of those."
        )
    open_batch = partial(
        _open_data, schema=schema, csv_options=csv_options, deduplicator=deduplicator
    )
    batches = iter(data)
    head = list(islice(batches, 1))
    if head:
        reject_row(head[0])
        # If the first batch is Coded, the others probably are, and then none is converted.
        if isinstance(head[0], Coded):
            schema = schema._replace(coded=True)
    buffers_are_reused = not isinstance(data, list | tuple)
    partitions = read_batches(chain(head, batches), open_batch, schema, buffers_are_reused)
    return PartitionStream(partitions), schema
