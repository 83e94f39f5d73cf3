"""Tables of text, for terminals and as HTML, and the formatting of their values."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from html import escape
from typing import NamedTuple

from fastbn.arrays import Floats
from fastbn.data.control_characters import escape_control_characters
from fastbn.data.intervals import abbreviate_label
from fastbn.data.labels import Label, Name
from fastbn.display.plot_style import MUTED

DEFAULT_MAX_ROWS = 32
SHADE_COLOR = "47 111 176"
MAX_SHADE = 0.5
"""The opacity at probability 1, under which dark text is still legible."""

# These classes stop MathJax in a notebook from interpreting dollar signs.
MATHJAX_IGNORE = "tex2jax_ignore mathjax_ignore"


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    label_column_count: int
    """The number of leading columns that identify a row. They are left-aligned."""
    note: str = ""
    probabilities: Floats | None = None
    """Those in the columns that follow the labels, by which HTML shades the cells."""
    state_header: str = ""

    def __str__(self) -> str:
        lines = [
            [escape_control_characters(text) for text in line] for line in (self.header, *self.rows)
        ]
        label_count = self.label_column_count
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

        def format_line(line: list[str]) -> str:
            labels = "  ".join(map(str.ljust, line[:label_count], widths, strict=False))
            values = "  ".join(
                map(str.rjust, line[label_count:], widths[label_count:], strict=True)
            )
            return f"  {labels} | {values}" if label_count else f"  {values}"

        note = [f"  ({escape_control_characters(self.note)})"] if self.note else []
        return "\n".join([escape_control_characters(self.title), *map(format_line, lines), *note])

    def to_html(self) -> str:
        """Return a table that needs no style sheet, with every text escaped."""
        body = "\n".join(map(self._format_html_row, range(len(self.rows))))
        note = f'<tr><td colspan="{len(self.header)}">{escape_html(self.note)}</td></tr>'
        return (
            f'<table class="{MATHJAX_IGNORE}" style="text-align:right">'
            f'<caption style="caption-side:top;text-align:left;white-space:nowrap">'
            f"<b>{escape_html(self.title)}</b></caption>\n"
            f"<thead>{self._format_html_header()}</thead>\n<tbody>{body}</tbody>"
            f"{f'<tfoot>{note}</tfoot>' if self.note else ''}</table>"
        )

    def _format_html_header(self) -> str:
        """Above the columns of probabilities, a first row names the node."""
        cells = [_format_cell("th", text, self._get_style(x)) for x, text in enumerate(self.header)]
        if self.probabilities is None or not self.label_column_count:
            return f"<tr>{''.join(cells)}</tr>"
        label_style = self._get_style(self.label_column_count - 1)
        state_count = self.probabilities.shape[1]
        groups = [
            _format_cell("th", "given", label_style, self.label_column_count),
            _format_cell("th", self.state_header, "text-align:center", state_count),
            *(["<th></th>"] * (len(cells) - self.label_column_count - state_count)),
        ]
        return f"<tr>{''.join(groups)}</tr><tr>{''.join(cells)}</tr>"

    def _format_html_row(self, row: int) -> str:
        styles = [self._get_style(column) for column in range(len(self.header))]
        if self.probabilities is not None:
            for column, value in enumerate(self.probabilities[row], self.label_column_count):
                styles[column] = f"background:rgb({SHADE_COLOR}/{MAX_SHADE * value:.2f})"
        cells = (_format_cell("td", *pair) for pair in zip(self.rows[row], styles, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    def _get_style(self, column: int) -> str:
        if column == self.label_column_count - 1:
            return f"text-align:left;border-right:2px solid {MUTED}"
        return "text-align:left" if column < self.label_column_count else ""


def _format_cell(tag: str, text: str, style: str, column_span: int = 1) -> str:
    attributes = f' style="{style}"' if style else ""
    if column_span > 1:
        attributes += f' colspan="{column_span}"'
    return f"<{tag}{attributes}>{escape_html(text)}</{tag}>"


class AnnotatedTable(NamedTuple):
    """A table that is followed by lines of notes."""

    table: TextTable
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([str(self.table), *map(escape_control_characters, self.notes)])

    def to_html(self) -> str:
        return f"<div>{self.table.to_html()}{format_html_list(self.notes)}</div>"


def escape_html(text: object) -> str:
    return escape(escape_control_characters(str(text)))


def format_html_list(texts: Iterable[str]) -> str:
    items = "".join(f"<li>{escape_html(text)}</li>" for text in texts)
    return f'<ul class="{MATHJAX_IGNORE}">{items}</ul>' if items else ""


def validate_limit(limit: int) -> None:
    if limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}.")


def format_conditional(symbol: str, node: Name, parents: Sequence[object]) -> str:
    return f"{symbol}({node} | {', '.join(map(str, parents))})" if parents else f"{symbol}({node})"


def format_assignment(states: Iterable[tuple[Name, Label]]) -> str:
    return ", ".join(f"{node}={abbreviate_label(state)}" for node, state in states)


def format_count(value: float) -> str:
    if value >= 1e18:
        return f"{Decimal(value):.2e}"
    return f"{value:,.0f}" if value >= 1e5 or value == round(value) else f"{value:,.6g}"


def describe_omitted(shown_count: int, total: int, noun: str) -> list[str]:
    return [f"{shown_count} of {total:,} {noun}"] if shown_count < total else []
