"""CSV files as partitions."""

import codecs
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from io import FileIO
from itertools import chain

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from fastbn.data.batch import Partition
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.csv.chunks import Chunk, split_chunks
from fastbn.data.sources.files.csv.dialect import Dialect
from fastbn.data.sources.files.csv.footer import remove_last_lines
from fastbn.data.sources.files.csv.group import ChunkGroup
from fastbn.data.sources.files.csv.header import LayoutCache
from fastbn.data.sources.files.csv.hints import ENCODING_ADVICE
from fastbn.data.sources.files.csv.parsing import parse_chunks
from fastbn.data.sources.files.csv.syntax import count_lines
from fastbn.data.sources.files.file import COMPRESSED, File, ReadDigest
from fastbn.errors import DataError

MIN_CHUNK_BYTES, CHUNK_BYTES = 2**20, 4 * 2**20
MIN_COLUMN_BYTES = 2**15
"""A chunk has this many bytes for each column, up to CHUNK_BYTES, to amortize its fixed cost."""
TARGET_CHUNK_COUNT = 8
SAMPLE_BYTES = 4 * 2**20
"""The layout is detected in this many bytes, unless the first chunk has MIN_SAMPLE_LINES."""
MIN_SAMPLE_LINES = 2**12
LINE_SEARCH_BYTES = 2**14
BINARY_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b\x08": "gzipped. End its name in .gz",
    b"\x89FBN": "a .fbn file. Load it, or on the command line name it with its extension",
}
"""The first bytes of files that are mistaken for CSV."""


def read_csv(files: Sequence[File], schema: ScanSchema, options: Csv) -> Iterator[Partition]:
    """Yield each chunk of a large file. Consecutive small files with equal layouts are one text."""
    layouts = LayoutCache(schema, options)
    if len(files) == 1:
        for chunk, dialect in _read_chunks(files[0], schema, options, layouts):
            yield Partition(partial(parse_chunks, ChunkGroup([chunk], [dialect], schema, options)))
        return
    group, byte_count = ChunkGroup([], [], schema, options), 0
    for file in files:
        for chunk, dialect in _read_chunks(file, schema, options, layouts):
            is_full = byte_count + len(chunk.text) > CHUNK_BYTES
            if group.chunks and (is_full or chunk.layout != group.layout):
                yield Partition(partial(parse_chunks, group))
                group, byte_count = ChunkGroup([], [], schema, options), 0
            group.chunks.append(chunk)
            group.dialects.append(dialect)
            byte_count += len(chunk.text)
    if group.chunks:
        yield Partition(partial(parse_chunks, group))


def _read_chunks(
    file: File, schema: ScanSchema, options: Csv, layouts: LayoutCache
) -> Iterator[tuple[Chunk, Dialect]]:
    chunk_bytes = _compute_chunk_bytes(file, schema)
    if file.size is None or file.size > chunk_bytes:
        _raise_trim_threshold()
    read_buffers = partial(_read_buffers, file, options, chunk_bytes)
    # The outer block reports a change to the file in place of the parse error that it caused.
    with file.guard_read("CSV"), closing(read_buffers()) as buffers:
        text, following = next(buffers, b""), next(buffers, b"")
        if description := BINARY_SIGNATURES.get(text[:4]) or BINARY_SIGNATURES.get(text[:3]):
            raise DataError(f"Cannot read rows from {file.path}, which is {description}.")
        sample = text if following else remove_last_lines(text, options.skip_footer or 0)
        layout, offset = layouts.get_layout(sample, file)
        start = Chunk(b"", layout, file.path, 1 + count_lines(text, offset), 0)
        is_complete = not following

        def reread_chunks() -> Iterator[Chunk]:
            if is_complete:
                yield from split_chunks([text[offset:]], start, schema, options)
            elif file.size is None:  # Of a pipe, only the sample can be read again.
                body = text[offset:]
                rows = body[: layout.syntax.find_last_row_end(body)]
                yield start._replace(text=layout.syntax.normalize(rows))
            else:
                with file.guard_read("CSV"), closing(read_buffers()) as new_buffers:
                    first = next(new_buffers, b"")[offset:]
                    yield from split_chunks(chain([first], new_buffers), start, schema, options)

        # A truncated last row is no evidence: `1,234` cut to `1,2` would show a decimal comma.
        stop = len(sample) if is_complete else _find_last_line_end(sample)
        dialect_sample = memoryview(sample)[offset:stop]
        dialect = Dialect(dialect_sample, layout, schema, options, reread_chunks)
        first_buffers = (text[i : i + chunk_bytes] for i in range(offset, len(text), chunk_bytes))
        all_buffers = chain(first_buffers, [following], buffers)
        for chunk in split_chunks(all_buffers, start, schema, options):
            yield chunk, dialect


def _raise_trim_threshold() -> None:
    """Make glibc reuse the memory of freed chunks, each page of which would otherwise fault again.

    Its trim threshold is twice the largest block that it has unmapped (see M_MMAP_THRESHOLD in
    mallopt(3)). This block is never touched, so it takes no physical memory.
    """
    np.empty(2 * CHUNK_BYTES, np.uint8)


def _find_last_line_end(text: bytes) -> int:
    line_feed = text.rfind(b"\n")
    return max(line_feed, text.rfind(b"\r", line_feed + 1))


def _compute_chunk_bytes(file: File, schema: ScanSchema) -> int:
    """Return a size that divides `file` evenly among threads, and does not depend on them."""
    if file.size is None or file.suffix in COMPRESSED:
        return CHUNK_BYTES
    min_bytes = max(MIN_CHUNK_BYTES, MIN_COLUMN_BYTES * len(schema.column_names))
    count = 1 << (max(min(file.size // min_bytes, TARGET_CHUNK_COUNT), 1).bit_length() - 1)
    count *= file.size // (count * CHUNK_BYTES) + 1
    return file.size // count + 1


def _read_buffers(file: File, options: Csv, chunk_bytes: int) -> Generator[bytes]:
    """Yield the text of `file` as UTF-8: the sample first, then `chunk_bytes` at a time."""
    first_bytes = min(chunk_bytes, SAMPLE_BYTES)
    with _open_text(file, options) as read_text:
        sample = read_text(first_bytes)
        if first_bytes < SAMPLE_BYTES and count_lines(sample) < MIN_SAMPLE_LINES:
            sample += read_text(SAMPLE_BYTES - first_bytes)
        yield sample.removeprefix(codecs.BOM_UTF8)
        while buffer := read_text(chunk_bytes):
            yield buffer


@contextmanager
def _open_text(file: File, options: Csv) -> Iterator[Callable[[int], bytes]]:
    """Yield a function that reads about the given number of bytes of UTF-8."""
    is_raw = options.encoding is None and file.suffix not in COMPRESSED
    if is_raw and file.filesystem is None and file.size is not None:
        with FileIO(file.location) as raw:  # pyarrow's streams are slow to open.
            yield _LineAlignedReader(raw, file.size, file.read_digest).read_text
        return
    encoding = options.encoding or "utf-8"
    with file.open_decompressed() as binary:
        try:
            yield pa.transcoding_input_stream(binary, encoding, "utf-8").read
        except UnicodeError as error:
            raise DataError(t"{file.path} is not {encoding} ({error}). {ENCODING_ADVICE}") from None


class _LineAlignedReader:
    """Ends each read at a line feed if one is near, so that a chunk is the buffer and no copy."""

    def __init__(self, raw: FileIO, size: int, digest: ReadDigest) -> None:
        self._raw, self._size, self._digest = raw, size, digest
        self._hasher = xxh3_64() if digest.is_requested else None
        self._offset = self._requested_bytes = 0

    def read_text(self, byte_count: int) -> bytes:
        """Read up to the sum of all `byte_count` so far, less an incomplete last line."""
        self._requested_bytes += byte_count
        stop = min(self._requested_bytes, self._size)
        if stop == self._offset:
            return b""
        if stop < self._size:
            start = self._raw.seek(max(stop - LINE_SEARCH_BYTES, self._offset))
            if line_end := self._raw.read(stop - start).rfind(b"\n") + 1:
                stop = start + line_end
            self._raw.seek(self._offset)
        text = self._raw.read(stop - self._offset)
        self._offset += len(text)
        if self._hasher is not None:
            self._hasher.update(text)
            if self._offset == self._size:
                self._digest.value = self._hasher.intdigest()
        return text
