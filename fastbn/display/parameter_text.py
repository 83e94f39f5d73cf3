"""A `ParameterTable` as a table of text."""

import numpy as np

from fastbn.arrays import Array
from fastbn.data.intervals import abbreviate_label
from fastbn.display.text import (
    DEFAULT_MAX_ROWS,
    TextTable,
    describe_omitted,
    format_conditional,
    format_count,
)
from fastbn.nodes.parameter_table import Cells, ParameterTable

DEFAULT_MAX_STATES = 12
STATISTIC_FORMATS = {"r_hat": ".3f", "effective_size": ",.0f"}


def tabulate_parameters(
    table: ParameterTable, max_rows: int = DEFAULT_MAX_ROWS, max_states: int = DEFAULT_MAX_STATES
) -> TextTable:
    """Return the first `max_rows` lines of `table`, with at most `max_states` probabilities."""
    match table.layout:
        case "probabilities":
            return _tabulate_matrix(table, max_rows, min(len(table.columns), max_states))
        case "regressions":
            return _tabulate_matrix(table, max_rows, len(table.columns))
        case "coefficients":
            return _tabulate_list(table, max_rows)


def select_block(rows: Array, column_count: int) -> Cells:
    """Return the cells of the first `column_count` columns in `rows`, in row-major order."""
    return np.repeat(rows, column_count), np.tile(np.arange(column_count), len(rows))


def select_first_cells(
    table: ParameterTable, limit: int, rows: Array
) -> tuple[Cells, list[list[str]]]:
    """Return the first `limit` cells of `rows`, and the labels of each one's row and column."""
    cell_count = min(len(rows) * len(table.columns), limit)
    indices, columns = np.divmod(np.arange(cell_count), len(table.columns))
    rows = rows[indices]
    labels = [
        [*map(abbreviate_label, (*row_labels, table.columns[int(column)]))]
        for row_labels, column in zip(table.configurations.get_labels(rows), columns, strict=True)
    ]
    return (rows, columns), labels


def count_cells(table: ParameterTable) -> int:
    return table.configurations.stored_count * len(table.columns)


def list_descriptions(table: ParameterTable) -> list[str]:
    """Return the first notes under a table or a plot."""
    return [table.description] if table.description else []


def _tabulate_matrix(table: ParameterTable, max_rows: int, column_count: int) -> TextTable:
    """Return a line for each row of `table`."""
    configurations = table.configurations
    rows = np.arange(min(configurations.stored_count, max_rows))
    estimates = table.estimates[select_block(rows, column_count)].reshape(len(rows), column_count)
    values = np.column_stack([estimates, *(x[rows] for x in table.row_parameters.values())])
    format_value = _format_probability if table.layout == "probabilities" else "{:.6g}".format
    header = [
        *map(str, configurations.parents),
        *map(abbreviate_label, table.columns[:column_count]),
    ]
    header += [f"({name})" for name in table.row_parameters]
    lines = [
        [*map(abbreviate_label, labels), *map(format_value, row_values)]
        for labels, row_values in zip(configurations.get_labels(rows), values, strict=True)
    ]
    notes = list_descriptions(table)
    notes += describe_omitted(len(rows), configurations.possible_count, "configurations")
    notes += describe_omitted(column_count, len(table.columns), "states")
    if table.totals is not None:
        header.append("(rows)")
        for line, total in zip(lines, table.totals[rows], strict=True):
            line.append(format_count(total))
    if table.footnote and table.footnote.row_mask[rows].any():
        notes.append(f"* {table.footnote.text}")
        for row in rows[table.footnote.row_mask[rows]]:
            lines[row][-1] = f"*{lines[row][-1]}"
    title = format_conditional(table.symbol, table.node, table.parents)
    text_table = TextTable(title, header, lines, len(configurations.parents), "; ".join(notes))
    if table.layout == "probabilities":
        return text_table._replace(probabilities=estimates, state_header=str(table.node))
    return text_table


def _tabulate_list(table: ParameterTable, max_rows: int) -> TextTable:
    """Return a line for each cell of `table`."""
    cells, lines = select_first_cells(table, max_rows, np.arange(table.configurations.stored_count))
    label_header = [*map(str, table.configurations.parents), "term"]
    matrices = {"estimate": table.estimates, **table.cell_statistics}
    for name, matrix in matrices.items():
        for line, value in zip(lines, matrix[cells], strict=True):
            line.append(format(value, STATISTIC_FORMATS.get(name, ".6g")))
    notes = list_descriptions(table)
    notes += describe_omitted(len(lines), count_cells(table), "coefficients")
    if table.totals is not None:
        notes.append(f"{format_count(table.totals.sum())} rows")
    title = format_conditional(table.symbol, table.node, table.parents)
    return TextTable(title, [*label_header, *matrices], lines, len(label_header), "; ".join(notes))


def _format_probability(value: float) -> str:
    return f"{value:.4f}" if value == 0 or value >= 0.00005 else f"{value:.0e}"
