"""Quotes that a CSV parser accepts, but that would join rows or change labels."""

import re
from string.templatelib import Template

from fastbn.data.options import Csv
from fastbn.data.sources.files.csv.hints import CsvHint
from fastbn.data.sources.files.csv.syntax import Syntax

# Skips text outside quotes and the quoted fields that need no check, then captures the next field.
_NEXT_SUSPECT_FIELD = (
    r"(?:[^<q>]++"
    r"|(?<=[^<d>\r\n])<q>"
    r"|<q>(?:[^<q>\\\r\n]++|<q><q>|\\(?!<q>))*+<q>"
    r"{})*+(<quoted>)"
)
_FIELD_WITHOUT_DELIMITER = r"|<q>[^<q><d>\\]*+<q><end>"
"""It can join whole rows only in a file of one column."""
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_WHOLE_LINE = re.compile(rb"(?<=[\r\n])[^\r\n]+(?=[\r\n])")
_CONTEXT_BYTES = 256
_QUOTE_ADVICE = t"Close the quote or, if quotes are ordinary text, pass {CsvHint('quote', '')}."
_ESCAPE_ADVICE = (
    t"If a backslash escapes quotes, as in Spark's files, pass {CsvHint('escape', '\\')}."
)


def find_quote_error(
    text: bytes, syntax: Syntax, width: int, options: Csv
) -> tuple[int, Template] | None:
    """Return the offset and the description of the first misread quote in normalized `text`."""
    if not syntax.has_quotes(text):
        return None
    pattern = syntax.compile(
        _NEXT_SUSPECT_FIELD.format(_FIELD_WITHOUT_DELIMITER if width > 1 else "")
    )
    offset = 0
    while match := pattern.match(text, offset):
        start, offset = match.span(1)
        is_closed = syntax.compile(" *<end>").match(text, offset) is not None
        if options.escape is None and b"\\" + syntax.quote.encode() in match[1]:
            # If the field ended at an escaped quote, the next quote does not start a field.
            has_remainder = syntax.compile(r"[^<q>]*+(?<![<d>\r\n])<q>").match(text, offset)
            if has_remainder or not is_closed:
                return start, (
                    t"has a backslash before a quote. {_ESCAPE_ADVICE} "
                    t"If it does not, pass {CsvHint('escape', '')}."
                )
        line_count = len(match[1].splitlines())
        if line_count == 1:
            continue
        if not is_closed:
            return start, t"is unbalanced, and would join {line_count} lines. {_QUOTE_ADVICE}"
        if options.quote is None and _joins_full_rows(text, start, offset, syntax, width):
            return start, (
                t"would join {line_count} lines that each look like a row. {_QUOTE_ADVICE} "
                t"If they are one row, pass {CsvHint('quote', syntax.quote)}."
            )
    return None


def advise_on_unclosed_quote(text: bytes, syntax: Syntax) -> Template:
    if not syntax.escape and b"\\" + syntax.quote.encode() in text:
        return t"{_ESCAPE_ADVICE} {_QUOTE_ADVICE}"
    return _QUOTE_ADVICE


def _joins_full_rows(text: bytes, start: int, stop: int, syntax: Syntax, width: int) -> bool:
    """Whether each line of the quoted field `text[start:stop]` has `width` fields by itself."""
    line_start = text.rfind(b"\n", 0, start) + 1
    line_start = max(line_start, text.rfind(b"\r", line_start, start) + 1)
    rest = _REST_OF_LINE.match(text, stop)
    lines = [line for line in text[line_start : rest.end() if rest else stop].splitlines() if line]
    delimiter, field = syntax.delimiter.encode(), text[start:stop]
    if any(line.count(delimiter) != width - 1 for line in lines):
        return False
    if width == 1:
        # Without its quote, the first or the last line is also a nearby row.
        context = text[max(start - _CONTEXT_BYTES, 0) : stop + _CONTEXT_BYTES]
        return not {lines[0][1:], lines[-1][:-1]}.isdisjoint(_WHOLE_LINE.findall(context))
    # A space follows the commas of an address or a sentence, but seldom a delimiter.
    spaced_count = field.count(delimiter + b" ")
    is_padded = b"".join(lines).count(delimiter + b" ") > spaced_count
    return is_padded or 2 * spaced_count <= field.count(delimiter)
