"""A `ParameterTable` as a matplotlib plot."""

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from fastbn.arrays import Floats
from fastbn.display import plot_style as style
from fastbn.display.parameter_text import (
    count_cells,
    list_descriptions,
    select_block,
    select_first_cells,
)
from fastbn.display.plot_style import (
    ROW_INCHES,
    estimate_text_inches,
    get_or_create_axes,
    get_text_style,
    truncate_label,
)
from fastbn.display.row_labels import (
    RowLabels,
    RowSelection,
    draw_row_labels,
    filter_rows,
    select_rows,
)
from fastbn.display.text import describe_omitted, format_conditional, validate_limit
from fastbn.nodes.configurations import Given
from fastbn.nodes.parameter_table import Cells, ParameterTable
from fastbn.nodes.posteriors import get_tail_probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BAR_COLUMNS = 8
MAX_COLUMNS = 50
MAX_PANELS = 8
BAR_FRACTION = 0.68
"""The fraction of a cell's width that its bar takes. The value is printed in the remainder."""


def plot_parameters(
    table: ParameterTable,
    ax: Axes | None,
    interval: float | None,
    limit: int,
    given: Given | None = None,
) -> Axes:
    """Plot at most `limit` rows of `table` on `ax`, or on new axes, and return the axes."""
    if interval is not None:
        get_tail_probability(interval)
    validate_limit(limit)
    level = interval if table.interval_type else None
    match table.layout:
        case "probabilities":
            axes, notes = _plot_probabilities(table, ax, level, select_rows(table, given, limit))
        case "regressions":
            axes, notes = _plot_regressions(table, ax, level, select_rows(table, given, limit))
        case "coefficients":
            axes, notes = _plot_coefficients(table, ax, level, limit, given)

    parents = [truncate_label(parent) for parent in table.parents]
    title = format_conditional(table.symbol, truncate_label(table.node), parents)
    title = fill(truncate_label(title, 120), 42, break_on_hyphens=False)
    note = fill("; ".join([*list_descriptions(table), *notes]), 64)
    axes.set_title(title, pad=22, fontweight="bold", **get_text_style(style.FONT_SIZE + 2))
    axes.set_xlabel(note, **get_text_style(style.FONT_SIZE - 1, style.MUTED))
    if ax is None and (figure := axes.get_figure(root=True)):
        figure.set_figheight(figure.get_figheight() + 0.2 * (title + note).count("\n"))
    return axes


def _plot_probabilities(
    table: ParameterTable, ax: Axes | None, level: float | None, selection: RowSelection
) -> tuple[Axes, list[str]]:
    """Plot bars, or a heat map if there are many states. Return the axes and the notes."""
    rows, labels, notes = selection
    states = [truncate_label(state) for state in table.columns[:MAX_COLUMNS]]
    notes += describe_omitted(len(states), len(table.columns), "states")
    cells = select_block(rows, len(states))
    shape = (len(rows), len(states))
    if table.configurations.parents and len(states) > MAX_BAR_COLUMNS:
        return _draw_heat_map(ax, table.estimates[cells].reshape(shape), labels, states), notes
    points = _compute_points(table, cells, level).reshape(-1, *shape)
    notes += _describe_interval(table, level)
    if table.configurations.parents:
        return _draw_bars(ax, points, labels, states), notes
    return _draw_bars(ax, points.swapaxes(1, 2), RowLabels([""], [states]), [""]), notes


def _plot_regressions(
    table: ParameterTable, ax: Axes | None, level: float | None, selection: RowSelection
) -> tuple[Axes, list[str]]:
    """Plot a panel with its own scale for each term, or a list if there is only one regression."""
    if not table.configurations.parents:
        ax, notes = _plot_coefficients(table, ax, level, MAX_COLUMNS, None, "terms")
        values = [f"{name} {values[0]:.4g}" for name, values in table.row_parameters.items()]
        return ax, [*values, *notes]
    rows, labels, notes = selection
    terms = [truncate_label(term) for term in table.columns[:MAX_PANELS]]
    notes += describe_omitted(len(terms), len(table.columns), "terms")
    points = _compute_points(table, select_block(rows, len(terms)), level)
    points = points.reshape(-1, len(rows), len(terms))
    width = labels.inches + max(2.2 * len(terms), 4.5)
    ax = get_or_create_axes(ax, width, ROW_INCHES * len(rows) + 1.6)
    draw_row_labels(ax, labels)
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)
    ax.xaxis.labelpad = 36  # Below the panels' tick labels and axis labels.
    for index, term in enumerate(terms):
        panel = ax.inset_axes(((index + 0.06) / len(terms), 0, 0.88 / len(terms), 1))
        _draw_points(panel, points[:, :, index], [""] * len(rows), show_zero=index > 0)
        panel.set_xlabel(term, **get_text_style())
    return ax, notes + _describe_interval(table, level)


def _plot_coefficients(
    table: ParameterTable,
    ax: Axes | None,
    level: float | None,
    limit: int,
    given: Given | None,
    noun: str = "coefficients",
) -> tuple[Axes, list[str]]:
    """Plot the first `limit` cells as points on one scale."""
    cells, cell_labels = select_first_cells(table, limit, filter_rows(table, given))
    points = _compute_points(table, cells, level)
    labels = [
        f"{': '.join(map(truncate_label, names))}  ({estimate:.4g})"
        for names, estimate in zip(cell_labels, points[0], strict=True)
    ]
    ax = get_or_create_axes(ax, estimate_text_inches(labels) + 4.5, ROW_INCHES * len(labels) + 1.2)
    _draw_points(ax, points, labels, show_zero=True)
    notes = describe_omitted(len(labels), count_cells(table), noun)
    return ax, notes + _describe_interval(table, level)


def _compute_points(table: ParameterTable, cells: Cells, level: float | None) -> Floats:
    """Return a row of estimates and, if there is a `level`, rows of lower and upper bounds."""
    points = [table.estimates[cells]]
    if level is not None and table.compute_interval:
        points += table.compute_interval(level, cells)
    return np.array(points)


def _describe_interval(table: ParameterTable, level: float | None) -> list[str]:
    return [] if level is None else [f"lines are {100 * level:g}% {table.interval_type} intervals"]


def _draw_bars(ax: Axes | None, points: Floats, labels: RowLabels, states: list[str]) -> Axes:
    """Draw each cell as a bar on a track from 0 to 1. `points` is by bound, row and state."""
    cell_inches = max(1.4, 3.8 / len(states), estimate_text_inches(states) + 0.2)
    width = labels.inches + cell_inches * len(states) + 0.4
    ax = get_or_create_axes(ax, width, ROW_INCHES * labels.row_count + 1.1)
    track_length = 1 - (1 - BAR_FRACTION) * 1.4 / cell_inches
    y, x = np.indices(points.shape[1:]).reshape(2, -1)
    estimates, *bounds = points.reshape(len(points), -1)
    ax.barh(y, track_length, 0.7, x, color=style.TRACK)
    ax.barh(y, track_length * estimates, 0.7, x, color=style.BLUE, alpha=0.75)
    if bounds:
        low, high = x + track_length * np.array(bounds)
        ax.hlines(y, low, high, color=style.INK, linewidth=1.2)
    for row, column, value in zip(y.tolist(), x.tolist(), estimates, strict=True):
        text = f" {value:.3f}" if value == 0 or value >= 0.0005 else f" {value:.0e}"
        ax.text(
            column + track_length, row, text, va="center", **get_text_style(style.FONT_SIZE - 1)
        )
    draw_row_labels(ax, labels)
    ax.set_xlim(0, len(states))
    ax.set_xticks(np.arange(len(states)) + track_length / 2)
    ax.tick_params(axis="x", length=0, labeltop=any(states), labelbottom=False)
    ax.set_xticklabels(states, **get_text_style())
    ax.spines["bottom"].set_visible(False)
    return ax


def _draw_heat_map(ax: Axes | None, values: Floats, labels: RowLabels, states: list[str]) -> Axes:
    width = labels.inches + max(0.24 * len(states), 3) + 1.2
    height = max(ROW_INCHES * len(values), 1) + 0.7 * estimate_text_inches(states) + 1
    ax = get_or_create_axes(ax, width, height)
    # A square-root scale keeps small probabilities visible.
    norm = style.import_optional_module("matplotlib.colors").PowerNorm(0.5, vmin=0)
    image = ax.imshow(values, cmap="Blues", norm=norm, aspect="auto", interpolation="nearest")
    draw_row_labels(ax, labels)
    ax.set_xticks(range(len(states)))
    ax.set_xticklabels(states, rotation=45, ha="right", rotation_mode="anchor", **get_text_style())
    colorbar = ax.figure.colorbar(image, ax=ax, pad=0.02, aspect=max(1.6 * len(values), 8))
    colorbar.set_label("probability", **get_text_style())
    colorbar.ax.tick_params(labelsize=style.FONT_SIZE - 1)
    return ax


def _draw_points(ax: Axes, points: Floats, labels: list[str], *, show_zero: bool) -> None:
    """Draw the estimates in the first row of `points`, and the intervals in any further rows."""
    y = np.arange(len(labels))
    if show_zero:
        ax.axvline(0, color=style.MUTED, linewidth=0.8)
    if len(points) > 1:
        is_finite = np.isfinite(points).all(axis=0)
        low, high = points[1:, is_finite]
        ax.hlines(y[is_finite], low, high, color=style.INK, linewidth=1.2)
    ax.plot(points[0], y, "o", color=style.BLUE, markersize=4.5)
    style.label_rows(ax, labels)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color=style.TRACK)
    ax.set_axisbelow(True)
