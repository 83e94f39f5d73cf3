"""Arrow IPC files and streams, including Feather files."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from fastbn.data.batch import Block, Partition
from fastbn.data.encoding.arrow_types import restore_extension_schema
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.hive import ColumnSelection
from fastbn.data.sources.streams import regroup_batches

MAGIC = b"ARROW1"


def read_ipc(files: Sequence[File], schema: ScanSchema, options: Csv) -> Iterator[Partition]:
    for file in files:
        with file.guard_read("Arrow IPC"), file.open() as handle:
            is_file = handle.read(len(MAGIC)) == MAGIC
            handle.seek(0)
            open_reader = partial(pa.ipc.open_file if is_file else pa.ipc.open_stream, handle)
            arrow_schema = open_reader().schema
            selection = ColumnSelection.from_header(file, arrow_schema.names, schema)
            # Registers pandas' extension types for the reader that decodes the columns.
            restore_extension_schema(pa.schema(map(arrow_schema.field, selection.stored.values())))
            fields = sorted({*selection.stored.values()}) or [0]
            handle.seek(0)
            reader = open_reader(
                options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            )
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            indices = [fields.index(index) for index in selection.stored.values()]
            for start, table in regroup_batches(batches, len(schema.column_names)):
                columns = [table.column(index) for index in indices]
                block = selection.build_block(file.path, len(table), columns, start)
                yield Partition(partial(_validate_block, block, table, file), block.row_count)


def _validate_block(block: Block, table: pa.Table, file: File) -> list[Block]:
    """The reader trusts the offsets in a file, and corrupt ones could point outside its buffers."""
    with file.guard_read("Arrow IPC"):
        table.validate(full=True)
    return [block]
