"""Chunks that are parsed as one text."""

from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import format_source_range
from fastbn.data.sources.files.csv.chunks import Chunk
from fastbn.data.sources.files.csv.dialect import Dialect
from fastbn.data.sources.files.csv.header import Layout
from fastbn.data.sources.files.csv.syntax import Row


class MixedDialectsError(Exception):
    """The chunks of a group must be parsed separately."""


class ChunkGroup(NamedTuple):
    """One chunk of a large file, or several small files that have equal layouts."""

    chunks: list[Chunk]
    dialects: list[Dialect]
    """The dialect of each chunk's file."""
    schema: ScanSchema
    options: Csv

    @property
    def layout(self) -> Layout:
        return self.chunks[0].layout

    @property
    def source_name(self) -> str | None:
        return format_source_range([chunk.path for chunk in self.chunks])

    def concatenate(self) -> Chunk:
        """Return one chunk. Its path and line numbers are valid only for the first file."""
        if len(self.chunks) == 1:
            return self.chunks[0]
        # A CR at the end of a file must not form a CRLF with the next file's empty first line.
        texts = [x.text + b"\n" if x.text.endswith(b"\r") else x.text for x in self.chunks]
        line_count = sum(chunk.line_count for chunk in self.chunks)
        return self.chunks[0]._replace(text=b"".join(texts), line_count=line_count)

    def split(self) -> Iterator[ChunkGroup]:
        for chunk, dialect in zip(self.chunks, self.dialects, strict=True):
            yield self._replace(chunks=[chunk], dialects=[dialect])

    def get_common[Value: Hashable](self, get_value: Callable[[Dialect], Value]) -> Value:
        """Return the value that all the dialects have, or raise MixedDialectsError."""
        value, *others = {*map(get_value, self.dialects)}
        if others:
            raise MixedDialectsError
        return value

    def iter_rows(self) -> Iterator[tuple[Chunk, Row]]:
        for chunk in self.chunks:
            yield from ((chunk, x) for x in chunk.iter_rows() if len(x.fields) == self.layout.width)

    def describe_row(self, row_index: int) -> str:
        for chunk, row in islice(self.iter_rows(), row_index, None):
            return chunk.describe_row(row)
        return f"a row of {self.source_name}"
