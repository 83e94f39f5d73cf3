"""The table of data file formats. To add one, write its module and list it in `FILE_FORMATS`."""

import os
from collections.abc import Callable, Iterable, Sequence
from pkgutil import resolve_name
from typing import NamedTuple

from fastbn.data.batch import Partition
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.file import COMPRESSED, File

type FileReader = Callable[[Sequence[File], ScanSchema, Csv], Iterable[Partition]]
"""Takes one large file, or consecutive small ones."""


class FileFormat(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    reader: str
    """The `FileReader`, as module:function in this package. It is imported on first use."""
    signatures: tuple[bytes, ...] = ()
    """The first bytes of a file, which determine its format if its extension does not."""
    is_text: bool = False
    """Whether the extension of a codec may follow the format's."""
    expansion: int = 1
    """The approximate ratio of a file's decoded size to its stored size."""
    schema_inferrer: str | None = None
    """A function that sets `File.schema`, if the columns of a file depend on the other files."""

    def load_reader(self) -> FileReader:
        reader: FileReader = resolve_name(f"{__package__}.{self.reader}")
        return reader

    def infer_schema(self, files: list[File], schema: ScanSchema) -> list[File]:
        if self.schema_inferrer:
            files = resolve_name(f"{__package__}.{self.schema_inferrer}")(files, schema)
        return files


PARQUET = FileFormat(
    "parquet", ("parquet", "parq", "pq"), "parquet:read_parquet", (b"PAR1",), expansion=4
)
CSV = FileFormat("csv", ("csv", "tsv", "txt"), "csv.reader:read_csv", is_text=True)
FILE_FORMATS = (
    PARQUET,
    CSV,
    FileFormat(
        "ipc", ("arrow", "arrows", "feather", "ipc"), "ipc:read_ipc", (b"ARROW1", b"\xff" * 4)
    ),
    FileFormat(
        "json_lines",
        ("jsonl", "ndjson", "json"),
        "json_lines:read_json_lines",
        (b'{"',),
        is_text=True,
        schema_inferrer="json_lines:infer_schema",
    ),
    FileFormat("arff", ("arff",), "arff:read_arff", is_text=True),
)
FORMATS_BY_EXTENSION = {name: entry for entry in FILE_FORMATS for name in entry.extensions}


def detect_format(file: File) -> FileFormat:
    if file.schema is not None:
        return PARQUET
    if file.size is None:
        return CSV
    if file_format := FORMATS_BY_EXTENSION.get(file.suffix):
        return file_format
    if file.suffix in COMPRESSED:
        stem = os.path.splitext(file.path)[0]
        file_format = FORMATS_BY_EXTENSION.get(os.path.splitext(stem)[1][1:].lower())
        if file_format and file_format.is_text:
            return file_format
    with file.guard_read("data"), file.open() as handle:
        prefix = handle.read(8)
    return next((entry for entry in FILE_FORMATS if prefix.startswith(entry.signatures)), CSV)
