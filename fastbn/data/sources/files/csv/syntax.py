"""The delimiter and quoting of a CSV file, and the row boundaries that follow from them."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from fastbn._native.strings import count_bytes

LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Row(NamedTuple):
    fields: list[str]
    line: int
    """The number of lines before the row."""
    start: int
    end: int
    """The row's byte offsets, including its line terminator."""

    @property
    def is_blank(self) -> bool:
        return not "".join(self.fields).strip()


class Syntax(NamedTuple):
    delimiter: str
    quote: str = '"'
    escape: str = ""
    padding: Literal["none", "indented", "aligned"] = "none"
    """Spaces follow each delimiter if "indented". A run of spaces is one delimiter if "aligned"."""

    @property
    def normalized(self) -> Syntax:
        """The syntax of the result of `normalize`, which pyarrow can parse."""
        return Syntax(self.delimiter, self.quote)

    def has_quotes(self, text: bytes) -> bool:
        return bool(self.quote) and self.quote.encode() in text

    def normalize(self, text: bytes) -> bytes:
        """Rewrite complete rows with doubled quotes and unpadded quotes. Line numbers are kept."""
        if self.escape and self.has_quotes(text) and self.escape.encode() in text:
            text = self.compile(_ESCAPED_FIELD).sub(self._unescape_field, text)
        if self.padding == "aligned":
            pattern = r"(<quoted>|[^ \r\n]++)(?:( ) *+(?=[^\r\n]))?| +"
            return self.normalized.compile(pattern).sub(rb"\1\2", text)
        if self.padding == "indented" and self.quote and f" {self.quote}".encode() in text:
            return self.normalized.compile(r"<start> *+(<quoted>)").sub(rb"\1", text)
        return text

    def iter_rows(
        self, text: bytes | memoryview, *, keep_empty_lines: bool = False
    ) -> Iterator[Row]:
        """Parse rows lazily in Python, for samples and error messages."""
        pattern = LINE if self == self.normalized else self.compile(r"<fields>(?:\r\n?|\n|\Z)")
        start = end = line = line_count = 0

        def iter_lines() -> Iterator[str]:
            nonlocal end, line_count
            for match in pattern.finditer(text):
                end = match.end()
                line_count += len(match[0].splitlines())
                yield self.normalize(match[0]).decode(errors="replace")

        reader = csv.reader(
            iter_lines(),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        try:
            for fields in reader:
                if fields or keep_empty_lines:
                    yield Row(fields or [""], line, start, end)
                start, line = end, line_count
        except csv.Error:  # A field exceeds csv.field_size_limit().
            return

    def find_last_row_end(self, text: bytes, stop: int | None = None) -> int:
        """Return the offset after the last unquoted line terminator before `stop`, or 0."""
        if stop is None:
            stop = len(text) - text.endswith(b"\r")  # The LF of a CRLF may be in the next read.
        if self != self.normalized and self.has_quotes(text):
            match = self.compile(r"(?:<fields>[\r\n])*+").match(text, 0, stop)
            return match.end() if match else 0
        while stop:
            start, toggles = self._find_quote_toggles(text, stop)
            offsets = [start, *toggles, stop]
            for first, last in reversed(list(zip(offsets[::2], offsets[1::2], strict=False))):
                end = text.rfind(b"\n", first, last)
                end = max(end, text.rfind(b"\r", max(end, first), last))
                if end >= 0:
                    return end + 1
            stop = start
        return 0

    def find_unclosed_row(self, text: bytes) -> int | None:
        """Return the offset of the row with a quote that is never closed, if there is one."""
        if not self.has_quotes(text):
            return None
        terminated = text if text.endswith(b"\n") else text + b"\n"
        end = self.find_last_row_end(terminated)
        return end if end < len(terminated) else None

    def clear_blank_rows(self, text: bytes, width: int) -> bytes:
        """Replace each row of `width` empty fields, such as `,,`, with an empty line."""
        codes, delimiter, size = np.frombuffer(text, np.uint8), ord(self.delimiter), width - 1
        if not 0 < size <= len(codes):
            return text
        last, terminator = len(codes) - size, ord("\n" if b"\n" in text else "\r")
        # Few lines have a delimiter at both the first and the last offset of a blank row.
        is_candidate = codes[:last] == terminator
        is_candidate &= (codes[1 : last + 1] == delimiter) & (codes[size:] == delimiter)
        starts = np.append(0, np.flatnonzero(is_candidate) + 1)
        for offset in range(size):
            if not len(starts := starts[codes[starts + offset] == delimiter]):
                return text
        ends = np.minimum(starts + size, len(codes) - 1)
        is_full_line = np.isin(codes[ends], [*b"\r\n"]) | (starts == last)
        segments, offset = [], 0
        for start in starts[is_full_line].tolist():
            if self.find_unclosed_row(segment := text[offset:start]) is None:
                segments.append(segment)
                offset = start + size
        return b"".join([*segments, text[offset:]])

    def compile(self, template: str) -> re.Pattern[bytes]:
        """Compile a regular expression with the placeholders that `_compile_template` defines."""
        return _compile_template(template, self)

    def _unescape_field(self, match: re.Match[bytes]) -> bytes:
        quote, escape = self.quote.encode(), self.escape.encode()
        if escape not in match[0]:
            return match[0]
        # Escaped escape characters go first, so that none is paired with the quote after it.
        parts = (part.replace(escape + quote, 2 * quote) for part in match[2].split(2 * escape))
        field = escape.join(parts)
        return match[1] + (field if match[2].startswith(quote) else quote + field + quote)

    def _find_quote_toggles(self, text: bytes, stop: int) -> tuple[int, list[int]]:
        """Return an offset outside quotes, and the quotes that open or close from it to `stop`.

        An even run of quotes changes nothing. An odd run opens or closes a field if it follows a
        delimiter or a line terminator. Elsewhere it closes or is literal, which ends the search.
        """
        quote, separators = self.quote.encode(), b"\r\n" + self.delimiter.encode()
        toggles: list[int] = []
        while quote and (end := text.rfind(quote, 0, stop) + 1):
            stop = end - 1
            while stop and text[stop - 1] == quote[0]:
                stop -= 1
            if (end - stop) % 2:
                if stop and text[stop - 1] not in separators:
                    return stop, toggles[::-1]
                toggles.append(stop)
        return 0, toggles[::-1]


# Spark leaves a backslash in an unquoted field as it is, so only one before a quote is an escape.
_ESCAPED_FIELD = r"<start>(<indent>)(<quoted>|[^<d><q>\r\n]*<e><q>[^<d>\r\n]*+)"


@cache
def _compile_template(template: str, syntax: Syntax) -> re.Pattern[bytes]:
    content = r"[^<q><e>]++|<e>.|<q><q>" if syntax.escape else r"[^<q>]++|<q><q>"
    placeholders = {
        "<fields>": r"<field>(?:<d><field>)*+",
        "<field>": r"<indent>(?:<quoted>)?+[^<d>\r\n]*+",
        "<quoted>": rf"<q>(?:{content})*+<q>?" if syntax.quote else "(?!)",
        "<indent>": " *+" if syntax.padding == "indented" else "",
        "<start>": r"(?<![^<d>\r\n])",
        "<end>": r"(?![^<d>\r\n])",
        "<d>": re.escape(syntax.delimiter),
        "<q>": re.escape(syntax.quote),
        "<e>": re.escape(syntax.escape),
    }
    for placeholder, pattern in placeholders.items():
        template = template.replace(placeholder, pattern)
    return re.compile(template.encode(), re.DOTALL)


def count_lines(text: bytes, stop: int | None = None) -> int:
    """Count the line terminators before `stop`."""
    view = memoryview(text)[:stop]
    return count_bytes(view, ord("\n")) or count_bytes(view, ord("\r"))
