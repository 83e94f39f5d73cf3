"""Files as a `Source`. A large file is split, and small ones share a partition."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from fastbn.data.batch import Block, Partition
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import coalesce_blocks
from fastbn.data.sources.files.deduplication import FileDeduplicator
from fastbn.data.sources.files.file import COMPRESSED, File
from fastbn.data.sources.files.registry import FileFormat, detect_format
from fastbn.data.sources.protocol import Source
from fastbn.errors import DataError

MAX_PARTITION_FILES = 32
MAX_PARTITION_BYTES = 4 * 2**20
COMPRESSION_RATIO = 8
"""Assumed for a compressed text file."""


class FileSource(Source):
    """Files of any format, except those that the current pass has already read."""

    def __init__(self, files: Sequence[File], options: Csv, deduplicator: FileDeduplicator) -> None:
        self._files = deduplicator.select_new(files)
        self._options = options
        self.is_repeatable = all(file.size is not None for file in files)

    def iter_partitions(self, schema: ScanSchema) -> Iterator[Partition]:
        if len(self._files) > 1:
            schema = schema._replace(threads=1)
        for file_format, group in groupby(self._files, key=detect_format):
            files = file_format.infer_schema(list(group), schema)
            yield from _build_partitions(file_format, files, schema, self._options)


def _build_partitions(
    file_format: FileFormat, files: Sequence[File], schema: ScanSchema, options: Csv
) -> Iterator[Partition]:
    from fastbn.data.sources.files.label_columns import encode_small_blocks  # Imports pyarrow.

    read_files = file_format.load_reader()

    def read_small_files(files: Sequence[File]) -> Iterator[Block]:
        blocks = (block for x in read_files(files, schema, options) for block in x.read_blocks())
        return coalesce_blocks(encode_small_blocks(blocks, schema))

    pending: list[File] = []
    pending_fraction = 0.0
    for file in files:
        # Spark writes an empty JSON file for an empty partition.
        if file.size == 0 and file.schema is None:
            raise DataError(f"{file.path} is empty.")
        fraction = _estimate_partition_fraction(file_format, file)
        if pending and pending_fraction + fraction > 1:
            yield Partition(partial(read_small_files, pending))
            pending, pending_fraction = [], 0
        if fraction < 1 and len(files) > 1:
            pending.append(file)
            pending_fraction += fraction
        else:
            for partition in read_files([file], schema, options):
                yield partition._replace(read_blocks=partial(_read_partition, partition, file))
    if pending:
        yield Partition(partial(read_small_files, pending))


def _read_partition(partition: Partition, file: File) -> Iterator[Block]:
    """If the file has changed, report that instead of the parse error that it causes."""
    try:
        yield from partition.read_blocks()
    except DataError:
        file.validate_unchanged()
        raise


def _estimate_partition_fraction(file_format: FileFormat, file: File) -> float:
    if file.size is None:
        return 1
    fraction = file.size * file_format.expansion / MAX_PARTITION_BYTES
    if fraction < 1 and file_format.is_text and file.suffix in COMPRESSED:
        # Below 1, so that a worker thread decompresses the file.
        fraction = min(COMPRESSION_RATIO * fraction, 0.99)
    return max(fraction, 1 / MAX_PARTITION_FILES)
