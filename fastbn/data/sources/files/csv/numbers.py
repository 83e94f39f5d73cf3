"""Decimal and thousands separators, and the conversion of text to numbers."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from string.templatelib import Template
from typing import NamedTuple

import pyarrow as pa

from fastbn.data.labels import parse_label
from fastbn.data.missing_tokens import MISSING_TOKENS
from fastbn.data.sources.files.csv.hints import CsvHint
from fastbn.errors import Hint

MINUS_SIGN = "\N{MINUS SIGN}"
OTHER_SEPARATOR = {".": ",", ",": "."}
_UNAMBIGUOUS_SEPARATORS = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)
_SEPARATED_DIGITS = re.compile(r"[.,][0-9]")


class NumberFormat(NamedTuple):
    decimal: str
    """Empty if the file is ambiguous, so that no number may have a point or a comma."""
    thousands: str
    """Each character that may separate thousands."""

    @classmethod
    def from_decimal(cls, decimal: str, thousands: str | None = None) -> NumberFormat:
        """Allow every other separator for thousands, unless `thousands` is given."""
        if thousands is None:
            thousands = OTHER_SEPARATOR.get(decimal, "") + _UNAMBIGUOUS_SEPARATORS
        return cls(decimal, thousands)

    @classmethod
    def without_evidence(cls, decimal: str, thousands: str | None) -> NumberFormat:
        """Assume `decimal`, but never take the other separator for thousands."""
        return cls(decimal, _UNAMBIGUOUS_SEPARATORS if thousands is None else thousands)

    @property
    def pattern(self) -> re.Pattern[str]:
        """Matches a finite number. Arrow's regular expressions accept it too."""
        return _compile_pattern(self)

    def normalize(self, text: str) -> str:
        """Rewrite a number that matches `pattern` as Python writes it."""
        return "".join(x for x in text if x not in self.thousands).replace(",", ".")

    def normalize_column(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """As `normalize`, for a string column."""
        import pyarrow.compute as pc

        if self.thousands:
            column = pc.replace_substring_regex(
                column, f"[{_escape_class_members(self.thousands)}]", ""
            )
        return pc.replace_substring(column, ",", ".")


def _escape_class_members(characters: str) -> str:
    return "".join(f"\\{x}" if x in "\\]^[" else x for x in characters)


@cache
def _compile_pattern(number_format: NumberFormat) -> re.Pattern[str]:
    decimal, thousands = number_format
    mantissa = "[0-9]+"
    if thousands:
        mantissa = f"([0-9]+|[1-9][0-9]{{0,2}}([{_escape_class_members(thousands)}][0-9]{{3}})+)"
    if decimal:
        mantissa = f"({mantissa}([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(f"^[-+]?{mantissa}([eE][-+]?[0-9]+)?$")


_PATTERNS = {decimal: NumberFormat.from_decimal(decimal).pattern for decimal in ".,"}


def find_decimals(text: str) -> list[str]:
    """Return each decimal separator with which `text` is a number. `1.200` has both."""
    text = text.strip().replace(MINUS_SIGN, "-")
    return [decimal for decimal, pattern in _PATTERNS.items() if pattern.match(text)]


def find_evident_decimal(text: str) -> str | None:
    """Return the decimal separator that `text` is evidence for, if any."""
    decimals = find_decimals(text) if _SEPARATED_DIGITS.search(text) else []
    return decimals[0] if len(decimals) == 1 else None


def is_ambiguous(text: str) -> bool:
    """Return whether the value of `text` depends on the decimal separator."""
    return bool(_SEPARATED_DIGITS.search(text)) and len(find_decimals(text)) == 2


@dataclass
class ColumnProfile:
    """What the fields of one column have in common. Their order does not matter."""

    value_types: set[str] = field(default_factory=set)
    """Of "integer", "ambiguous", "number", "boolean" and "text"."""
    decimals: set[str] = field(default_factory=set)

    @property
    def is_numeric(self) -> bool:
        return bool(self.value_types) and self.value_types.isdisjoint({"boolean", "text"})

    @property
    def is_text(self) -> bool:
        return "text" in self.value_types

    def add_fields(self, fields: Iterable[str], missing: Collection[str]) -> None:
        for text in map(str.strip, fields):
            if self.is_text:
                return
            if text and text not in missing and text.casefold() not in MISSING_TOKENS:
                self.value_types.add(self._add_field(text))

    def _add_field(self, text: str) -> str:
        if text.isdecimal():
            return "integer"
        if decimal := find_evident_decimal(text):
            self.decimals.add(decimal)
            return "number"
        if find_decimals(text):
            return "ambiguous" if is_ambiguous(text) else "integer"
        if text.casefold().lstrip("+-") in ("inf", "infinity"):
            return "number"
        return "boolean" if isinstance(parse_label(text), bool) else "text"


def parse_sentinels(missing: Collection[str]) -> list[float]:
    """Return the numbers among the `missing` tokens, which match however they are written."""
    values = (parse_number(token.replace(",", ".")) for token in missing)
    return [value for value in values if value is not None]


def parse_number(text: str) -> float | None:
    """Return the number in `text`, but never a boolean, which would equal 0 or 1."""
    value = parse_label(text)
    return value if type(value) is int or type(value) is float else None


def advise_on_number(text: str) -> Template:
    """Return the remedy for `text`, which is not a number in the format of its file."""
    if is_ambiguous(text):
        separator = "." if "." in text else ","
        return (
            t"If {separator!r} is the decimal separator, pass {CsvHint('decimal', separator)}; "
            t"if it separates thousands, pass {CsvHint('thousands', separator)}."
        )
    if decimal := find_evident_decimal(text):
        return (
            t"A file has one decimal separator. To select this one, pass "
            t"{CsvHint('decimal', decimal)}; {Hint('thousands')} names the separator of thousands."
        )
    if any(map(str.isdigit, text)) and not text.startswith("#"):  # Not an error such as #DIV/0!.
        return t"Write numbers without units or symbols, as in -1234.5."
    return t"If that means missing, pass {CsvHint('missing', [text])}."
