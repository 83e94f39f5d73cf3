"""Grouped statistics, networks and drift, and a cross-validation, as tables of text."""

from collections.abc import Sequence

import numpy as np

from fastbn.data.labels import Label, Name
from fastbn.display.drift import FREQUENCY_NOTE, tabulate_changes
from fastbn.display.text import (
    DEFAULT_MAX_ROWS,
    AnnotatedTable,
    TextTable,
    describe_omitted,
    format_count,
)
from fastbn.drift.grouped import GroupedDrift
from fastbn.errors import format_values
from fastbn.learning.grouped.validation import CrossValidation
from fastbn.model.grouped import GroupedParameters, GroupedStatistics


def tabulate_grouped_statistics(
    statistics: GroupedStatistics, max_rows: int = DEFAULT_MAX_ROWS
) -> TextTable:
    title = f"Statistics of {statistics.rows:,} rows for {len(statistics.structure.nodes):,} nodes"
    row_counts = statistics.get_row_counts()
    return _tabulate_groups(title, statistics.group_by, statistics.labels, row_counts, max_rows)


def tabulate_grouped_network(
    grouped: GroupedParameters, max_rows: int = DEFAULT_MAX_ROWS
) -> TextTable:
    title = f"Networks of {len(grouped.structure.nodes):,} nodes"
    row_counts = grouped.get_row_counts()
    return _tabulate_groups(title, grouped.group_by, grouped.labels, row_counts, max_rows)


def tabulate_grouped_drift(drift: GroupedDrift, max_rows: int = DEFAULT_MAX_ROWS) -> AnnotatedTable:
    changes = drift.significant
    title = (
        f"{len(changes):,} of {drift.tested:,} tested configurations changed significantly, in "
        f"{len(drift.significant_groups):,} of {len(drift):,} groups (alpha = {drift.alpha:g})"
    )
    note = "".join(describe_omitted(min(len(changes), max_rows), len(changes), "changes"))
    lists = {
        "New groups": drift.added_groups,
        "Lost groups": drift.removed_groups,
        "Groups with too few rows to compare": drift.uncompared_groups,
    }
    notes = [f"{name} ({len(x):,}): {format_values(x)}" for name, x in lists.items() if x]
    if any(group.assumes_frequencies for group in drift.values()):
        notes.append(FREQUENCY_NOTE)
    return AnnotatedTable(tabulate_changes(title, changes[:max_rows], note), notes)


def tabulate_validation(result: CrossValidation, max_rows: int = DEFAULT_MAX_ROWS) -> TextTable:
    scores = result.scores
    lines = [
        [
            str(label),
            format_count(result.rows[index]),
            *(f"{x[index]:.6g}" for x in scores.values()),
        ]
        for index, label in enumerate(result.folds[:max_rows])
    ]
    note = "".join(describe_omitted(len(lines), len(result.folds), "folds"))
    lines.append(["mean", "", *(f"{np.mean(values):.6g}" for values in scores.values())])
    target = "" if result.target is None else f", predicting {result.target}"
    title = f"Cross-validation in {len(result.folds):,} folds{target}"
    return TextTable(title, ["fold", "rows", *scores], lines, 1, note)


def _tabulate_groups(
    title: str, column: Name | None, labels: Sequence[Label], rows: Sequence[int], max_rows: int
) -> TextTable:
    lines = [
        [str(label), f"{count:,}"] for label, count in zip(labels[:max_rows], rows, strict=False)
    ]
    note = "".join(describe_omitted(len(lines), len(labels), "groups"))
    header = ["group" if column is None else str(column), "rows"]
    return TextTable(f"{title}, in {len(labels):,} groups", header, lines, 1, note)
