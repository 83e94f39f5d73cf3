"""A `Drift` as a table of text, a frame or a plot."""

from math import inf, isnan
from typing import TYPE_CHECKING

from fastbn.display import plot_style as style
from fastbn.display.frames import build_data_frame
from fastbn.display.text import (
    DEFAULT_MAX_ROWS,
    AnnotatedTable,
    TextTable,
    describe_omitted,
    format_assignment,
    format_count,
    validate_limit,
)
from fastbn.drift.result import Change, Drift
from fastbn.errors import format_values

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

HEADER = ["node", "given", "moved most", "size", "old rows", "new rows", "adjusted p"]
FREQUENCY_NOTE = "Weights count as rows. If they are not frequencies, give a design effect."
MIN_CHANGES = 5
"""A shorter list of significant changes is filled with those that are closest to significance."""


def tabulate_drift(drift: Drift, max_rows: int = DEFAULT_MAX_ROWS) -> AnnotatedTable:
    changes = _select_changes(drift, max_rows)
    note = "".join(describe_omitted(len(changes), drift.configuration_count, "configurations"))
    table = tabulate_changes(_format_title(drift), changes, note)
    return AnnotatedTable(table, _collect_notes(drift))


def tabulate_changes(title: str, changes: list[Change], note: str) -> TextTable:
    lines = [
        [
            str(change.node),
            format_assignment(change.given.items()),
            _format_difference(change),
            f"{change.size:.4f}",
            *("given" if x == inf else format_count(x) for x in (change.old_rows, change.new_rows)),
            _format_p_value(change.adjusted_p_value),
            "yes" if change.significant else "-" if isnan(change.adjusted_p_value) else "no",
        ]
        for change in changes
    ]
    return TextTable(title, [*HEADER, "significant"], lines, 3, note)


def build_change_frame(changes: list[Change]) -> pd.DataFrame:
    return build_data_frame(
        (name, [change[index] for change in changes]) for index, name in enumerate(Change._fields)
    )


def plot_drift(drift: Drift, ax: Axes | None, limit: int) -> Axes:
    """Draw a bar for each of at most `limit` changes, and return the axes."""
    changes = _select_changes(drift, limit)
    labels, annotations = [], []
    for change in changes:
        condition = f" | {format_assignment(change.given.items())}" if change.given else ""
        labels.append(style.truncate_label(f"{change.node}{condition}", 48))
        suffix = "" if change.significant else " (not significant)"
        annotations.append(_format_difference(change) + suffix)
    height = 1.3 + style.ROW_INCHES * len(changes)
    ax = style.get_or_create_axes(ax, 6 + style.estimate_text_inches(labels), height)
    sizes = [change.size for change in changes]
    colors = [(style.ORANGE, 1) if x.significant else (style.MUTED, 0.3) for x in changes]
    bars = ax.barh(range(len(changes)), sizes, 0.65, color=colors)
    note_style = style.get_text_style(style.FONT_SIZE - 1, style.MUTED)
    ax.bar_label(bars, annotations, padding=4, **note_style)
    style.label_rows(ax, labels or [""])
    ax.set_xlim(0, 1.1 * max(sizes, default=0) or 1)
    ax.set_xlabel("fraction of the probability that moved", **note_style)
    ax.set_title(_format_title(drift), loc="left", fontweight="bold", **style.get_text_style())
    return ax


def _select_changes(drift: Drift, limit: int) -> list[Change]:
    validate_limit(limit)
    if drift.tested:
        limit = min(limit, max(drift.significant_count, MIN_CHANGES))
    return drift.get_top_changes(limit)


def _collect_notes(drift: Drift) -> list[str]:
    state_changes = {"New states": drift.added_states, "Lost states": drift.removed_states}
    notes = [
        f"{heading} of {node}: {format_values(states)}"
        for heading, by_node in state_changes.items()
        for node, states in by_node.items()
    ]
    if drift.uncompared:
        notes.append(f"Nodes with too few rows to compare: {format_values(drift.uncompared)}")
    if (untested_count := drift.configuration_count - drift.tested) and not _has_no_rows(drift):
        notes.append(f"Configurations with too few rows for a test: {untested_count:,}")
    if drift.assumes_frequencies:
        notes.append(FREQUENCY_NOTE)
    return notes


def _has_no_rows(drift: Drift) -> bool:
    """Return whether both networks were given their parameters."""
    changes = [] if drift.tested else drift.get_top_changes(1)
    return any(x.old_rows == x.new_rows == inf for x in changes)


def _format_title(drift: Drift) -> str:
    if _has_no_rows(drift):
        return "Differences, not tested: neither network has rows"
    return (
        f"{drift.significant_count:,} of {drift.tested:,} tested configurations changed "
        f"significantly (alpha = {drift.alpha:g})"
    )


def _format_difference(change: Change) -> str:
    """Use enough digits to show the difference, as when a mean of 1e9 changes by 1."""
    digits = 3
    difference = abs(change.new - change.old)
    while digits < 15 and 0 < 10.0 ** (digits - 2) * difference < abs(change.old):
        digits += 1
    label = style.truncate_label(change.most_moved)
    return f"{label}: {change.old:.{digits}g} -> {change.new:.{digits}g}"


def _format_p_value(value: float) -> str:
    if isnan(value):
        return "-"
    return "<1e-99" if value < 1e-99 else f"{value:.2g}"
