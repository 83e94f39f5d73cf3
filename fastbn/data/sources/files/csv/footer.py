"""Totals and notes below the last data row of a CSV file."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.csv.header import Layout
from fastbn.data.sources.files.csv.numbers import NumberFormat, find_decimals
from fastbn.data.sources.files.csv.syntax import Row, Syntax

FOOTER_BYTES = 2**14
"""A footer is searched for in this many bytes, which are always in the last chunk."""
MIN_SUMMANDS = 3
"""With fewer, a value too often equals their sum by coincidence."""
MAX_UNDECIDED_ROWS = 8
"""The number of rows below a total that may look like data."""

_TOTAL = re.compile(
    r"(?i)\W*((grand|sub|overall)[ -]?)?"
    r"(totals?|totale|totaal|totalt|sum|summe|gesamt\w*|insgesamt|итого|всего|合计|合計)"
    r"( (general|geral|général|result|\(.*\)))?\W*"
)
_POSSIBLE_TOTAL = re.compile(r"(?i)\b(totals?|sum|all|overall)\b")
_STATISTIC = re.compile(r"(?i)\W*(average|avg|mean|median|count|min(imum)?|max(imum)?|std|sd)\W*$")
_FOOTNOTE = re.compile(r"(\*+|#|†|\(\w\)|\[\w\]) ?[^\W\d]{2}")
_NOTE = re.compile(
    r"(?i)\s*(©|(data )?(sources?|notes?|notas?|fonte|fuente|quelle)\s*:|\(\d+ rows?\b)"
)


class Footer(NamedTuple):
    start: int
    """The offset of its first row."""
    description: str
    is_readable: bool
    """Whether that row has the width of a data row."""


def remove_last_lines(text: bytes, line_count: int) -> bytes:
    if not line_count:
        return text
    return b"".join(text.splitlines(keepends=True)[:-line_count])


def find_footer(text: bytes, layout: Layout, schema: ScanSchema) -> Footer | None:
    """Find the rows that are not data at the end of the last chunk, which is normalized."""
    if _ends_in_data_row(text, layout):
        return None
    footer = None
    undecided_count = 0
    for row in _iter_rows_backward(text, layout.syntax.normalized):
        if row.is_blank:
            continue
        description = _describe_footer_row(text, row, layout, schema)
        if description is not None:
            footer = Footer(row.start, description, len(row.fields) == layout.width)
        elif undecided_count < MAX_UNDECIDED_ROWS and _can_follow_total(row, layout):
            undecided_count += 1
        else:
            return footer
    # If no data row precedes the footer, the layout is wrong.
    return footer if undecided_count else None


def _ends_in_data_row(text: bytes, layout: Layout) -> bool:
    """The fast path, which matters for many small files."""
    line = text[text.rfind(b"\n", 0, -1) + 1 :].strip()
    if len(line) > FOOTER_BYTES or b"\r" in line or layout.syntax.has_quotes(line):
        return False
    decoded = line.decode(errors="replace")
    fields = decoded.split(layout.syntax.delimiter)
    if len(fields) != layout.width or not (fields[0] and fields[-1]):
        return False
    has_keyword = any(pattern.match(fields[0]) for pattern in (_TOTAL, _STATISTIC, _NOTE))
    return not (has_keyword or _POSSIBLE_TOTAL.search(decoded))


def _can_follow_total(row: Row, layout: Layout) -> bool:
    """Return whether `row` is data by itself, but part of the footer if a total precedes it."""
    has_one_value = layout.width > 1 and not "".join(row.fields[1:]).strip()
    return has_one_value or _STATISTIC.match(row.fields[0]) is not None


def _iter_rows_backward(text: bytes, syntax: Syntax) -> Iterator[Row]:
    end = len(text)
    while end > max(len(text) - FOOTER_BYTES, 0):
        start = syntax.find_last_row_end(text, end - 1)
        for row in syntax.iter_rows(text[start:end]):
            yield row._replace(start=start, end=end)
        end = start


def _describe_footer_row(text: bytes, row: Row, layout: Layout, schema: ScanSchema) -> str | None:
    """Return why `row` is not data, or None if it is."""
    index, label = next((i, field.strip()) for i, field in enumerate(row.fields) if field.strip())
    others = "".join(row.fields[index + 1 :]).strip()
    is_total = _TOTAL.fullmatch(label) and layout.width > 1 and re.search(r"^\W*$|\d", others)
    if len(row.fields) != layout.width and not is_total:
        return f"has {len(row.fields)} fields instead of {layout.width}, so it may be truncated"
    is_note = layout.width > 1 and index == 0 and not others and _is_note(text, row, layout)
    if not (is_total or is_note or _NOTE.match(label)):
        return "has the sum of a column" if _has_column_sum(text, row, layout, schema) else None
    if _is_declared_state(label, index, layout, schema):
        return None
    # A label that an earlier row also starts with is a state.
    pattern = layout.syntax.compile(r"(?<![^\r\n])[<d><q> ]*([^<d><q>\r\n]*)")
    earlier = pattern.findall(text, max(len(text) - FOOTER_BYTES, 0), row.start)
    return None if label.encode() in earlier else f"starts with {label!r}"


def _is_declared_state(label: str, index: int, layout: Layout, schema: ScanSchema) -> bool:
    stored = layout.selection.stored
    domains = (schema.discrete.get(name) for name in stored if stored[name] == index)
    return any(domain and domain.get_code(label, untyped=True) is not None for domain in domains)


def _is_note(text: bytes, row: Row, layout: Layout) -> bool:
    """Whether the only value of `row` is a footnote, or has more words than the labels above."""
    if _FOOTNOTE.match(row.fields[0]):
        return True
    word_count = len(row.fields[0].split())
    if word_count < 2:
        return False
    lines = text[max(len(text) - FOOTER_BYTES, 0) : row.start].splitlines()
    delimiter = layout.syntax.delimiter.encode()
    first_fields = [line.partition(delimiter) for line in lines]
    counts = [len(first.split()) for first, _, rest in first_fields if rest.strip(delimiter)]
    follows_blank_row = bool(lines) and not lines[-1].strip(delimiter + b" ")
    return bool(counts) and word_count > max(counts) + (0 if follows_blank_row else 1)


def _has_column_sum(text: bytes, row: Row, layout: Layout, schema: ScanSchema) -> bool:
    """Whether `row` has a unique label, empty or like `Total`, and half its numbers are sums."""
    labels = {
        index: field
        for index, field in enumerate(row.fields)
        if _POSSIBLE_TOTAL.search(field) and not _is_declared_state(field, index, layout, schema)
    }
    if not row.fields[0] and not any(map(str.isalpha, "".join(row.fields))):
        labels[0] = ""
    if not labels:
        return False
    syntax = layout.syntax.normalized
    start = syntax.find_last_row_end(text, max(row.start - FOOTER_BYTES, 0))
    rows = [x.fields for x in syntax.iter_rows(text[start : row.start]) if not x.is_blank]
    columns = [*zip(*(fields for fields in rows if len(fields) == layout.width), strict=True)]
    if not columns or all(label in columns[index] for index, label in labels.items()):
        return False
    matches = [
        any(_is_sum(field, column, decimal, is_partial=start > 0) for decimal in decimals)
        for field, column in zip(row.fields, columns, strict=True)
        if (decimals := find_decimals(field))
    ]
    return any(matches) and 2 * sum(matches) >= len(matches)


def _is_sum(field: str, column: Sequence[str], decimal: str, *, is_partial: bool) -> bool:
    """If `is_partial`, `column` lacks the first rows, so its sum is only a lower bound."""
    number_format = NumberFormat.from_decimal(decimal)
    if not number_format.pattern.match(field):
        return False
    total, *values = (
        float(number_format.normalize(x))
        for x in (field, *column)
        if number_format.pattern.match(x)
    )
    if len(values) - values.count(0) < MIN_SUMMANDS:
        return False
    if is_partial:
        return min(values) >= 0 and total >= sum(values)
    return math.isclose(total, sum(values), rel_tol=1e-4)
