"""A CSV file's text, split between rows into chunks that threads parse independently."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.csv import footer, quotes
from fastbn.data.sources.files.csv.header import Layout
from fastbn.data.sources.files.csv.hints import CsvHint
from fastbn.data.sources.files.csv.syntax import Row, count_lines
from fastbn.errors import DataError

MAX_ROW_BYTES = 64 * 2**20


class Chunk(NamedTuple):
    """Complete rows of one file, in the normalized syntax."""

    text: bytes
    layout: Layout
    path: str
    first_line: int
    line_count: int

    def iter_rows(self) -> Iterator[Row]:
        syntax = self.layout.syntax.normalized
        return syntax.iter_rows(self.text, keep_empty_lines=self.layout.width == 1)

    def describe_row(self, row: Row) -> str:
        return f"row {self.first_line + row.line} of {self.path}"

    def describe_offset(self, offset: int) -> str:
        return f"row {self.first_line + count_lines(self.text, offset)} of {self.path}"

    def validate_quotes(self, options: Csv) -> None:
        syntax = self.layout.syntax.normalized
        if error := quotes.find_quote_error(self.text, syntax, self.layout.width, options):
            offset, description = error
            raise DataError(t"The quoted field in {self.describe_offset(offset)} {description}")


def split_chunks(
    buffers: Iterable[bytes], start: Chunk, schema: ScanSchema, options: Csv
) -> Iterator[Chunk]:
    """Split the `buffers` that follow the header. `start` is the empty chunk before them."""
    syntax = start.layout.syntax
    line = start.first_line
    text = b""
    pending: deque[bytes] = deque()
    for buffer in buffers:
        pending.append(buffer)
        while _can_contain_footer([*pending][1:], options):
            text += pending.popleft()
            if end := syntax.find_last_row_end(text):
                line_count = count_lines(text, end)
                rows = syntax.normalize(text[:end])
                yield Chunk(rows, start.layout, start.path, line, line_count)
                text, line = text[end:], line + line_count
            elif len(text) > MAX_ROW_BYTES:
                raise DataError(
                    t"Row {line} of {start.path} is longer than {MAX_ROW_BYTES >> 20} MB, so a "
                    t"quote may be unbalanced. {quotes.advise_on_unclosed_quote(text, syntax)}"
                )
    text = b"".join(filter(None, [text, *pending]))  # A single part is not copied.
    text = footer.remove_last_lines(text, options.skip_footer or 0)
    yield _build_last_chunk(start._replace(text=text, first_line=line), schema, options)


def _can_contain_footer(buffers: list[bytes], options: Csv) -> bool:
    if sum(map(len, buffers)) < footer.FOOTER_BYTES:
        return False
    return not options.skip_footer or sum(map(count_lines, buffers)) > options.skip_footer


def _build_last_chunk(chunk: Chunk, schema: ScanSchema, options: Csv) -> Chunk:
    syntax = chunk.layout.syntax
    if (offset := syntax.find_unclosed_row(chunk.text)) is not None:
        raise DataError(
            t"A quote in {chunk.describe_offset(offset)} is never closed. The file may be "
            t"truncated. {quotes.advise_on_unclosed_quote(chunk.text, syntax)}"
        )
    text = syntax.normalize(chunk.text)
    if text and not text.endswith((b"\r", b"\n")):
        text += b"\r" if b"\n" not in text and b"\r" in text else b"\n"
    chunk = chunk._replace(text=text, line_count=count_lines(text))
    if options.skip_footer is None and (match := footer.find_footer(text, chunk.layout, schema)):
        chunk.validate_quotes(options)
        line_count = len(text[match.start :].splitlines())
        message = (
            t"The file may end in totals or notes: {chunk.describe_offset(match.start)} "
            t"{match.description}. To ignore the lines from there on, pass "
            t"{CsvHint('skip_footer', line_count)}."
        )
        if match.is_readable:
            message += t" To read them as data, pass {CsvHint('skip_footer', 0)}."
        raise DataError(message)
    return chunk
