"""Statistics of single columns, which drift tests and diagnostics need but estimates do not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbn._native.cells import merge_cells
from fastbn.arrays import Floats
from fastbn.data.levels import LabelIndices
from fastbn.statistics.moments import MomentArray

MOMENT_WIDTH = 5
RESIDUAL_WIDTH = 7
MAXIMA = slice(5, 7)
"""The residual fields that merge by their maximum. The others are sums."""


class ResidualSummary(NamedTuple):
    """The tails of a node's residuals, as `_native/kernels/moments/residuals.h` defines them."""

    sample_rows: float
    fourth_powers: float
    normal_fourth_powers: float
    normal_fourth_variance: float
    leveraged_squares: float
    max_standard_square: float
    max_square: float


class ColumnStatistics(NamedTuple):
    """The arrays have a row for each continuous column. That of a lagged column is zero."""

    weight: float
    """The total weight of all rows, with or without missing values."""
    squared_weight: float
    """The sum of the squares of their weights."""
    moments: Floats
    """The moments of all the column's observed values, whatever else is missing in their rows."""
    residuals: Floats
    """The fields of `ResidualSummary`. In grouped tables, a first axis is the group."""
    group_squared_weights: Floats | None = None
    """In grouped tables, the `squared_weight` of each group."""

    @property
    def design_effect(self) -> float:
        """Kish's factor: weights divided by it sum to the effective row count."""
        return self.squared_weight / self.weight

    def merge(self, other: ColumnStatistics) -> ColumnStatistics:
        """Return the statistics of both sets of rows."""
        moments, residuals = self.moments, self.residuals
        if column_count := len(moments):
            columns = np.arange(2 * column_count, dtype=np.int32) % column_count
            moments = merge_cells(
                np.concatenate([moments, other.moments]), columns, column_count, 1
            )
            residuals = self.residuals + other.residuals
            maxima: Floats = self.residuals[..., MAXIMA]
            other_maxima: Floats = other.residuals[..., MAXIMA]
            residuals[..., MAXIMA] = np.maximum(maxima, other_maxima)
        squares = self.group_squared_weights
        if squares is not None and other.group_squared_weights is not None:
            squares = squares + other.group_squared_weights
        return ColumnStatistics(
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            moments,
            residuals,
            squares,
        )

    def remap_groups(
        self, label_indices: Sequence[LabelIndices], sizes: Sequence[int]
    ) -> ColumnStatistics:
        """Follow tables to new labels. If there are groups, they are the last discrete column."""
        if self.group_squared_weights is None:
            return self
        targets = np.asarray(label_indices[-1], np.intp)
        squares = np.zeros(sizes[-1] + 1)  # The last entry takes the index -1.
        np.add.at(squares, targets, self.group_squared_weights)
        residuals = np.zeros((len(squares), *self.residuals.shape[1:]))
        if self.residuals.size and np.bincount(targets + 1).max() == 1:
            residuals[targets] = self.residuals  # No groups merge, and `at` is slow.
        elif self.residuals.size:
            sources = np.flatnonzero(self.residuals.any(axis=(1, 2)))  # Tiny groups have none.
            values, targets = self.residuals[sources], targets[sources]
            np.add.at(residuals[..., : MAXIMA.start], targets, values[..., : MAXIMA.start])
            np.maximum.at(residuals[..., MAXIMA], targets, values[..., MAXIMA])
        return self._replace(residuals=residuals[:-1], group_squared_weights=squares[:-1])

    def merge_all_groups(self) -> ColumnStatistics:
        """Return the statistics of the same rows, without groups."""
        merged = self.remap_groups([[0] * len(self.residuals)], [1])
        return merged.select_group(0, self.weight, self.moments)

    def select_group(self, group: int, weight: float, moments: Floats) -> ColumnStatistics:
        """Return the statistics of one group, whose `weight` and `moments` the tables have."""
        assert self.group_squared_weights is not None
        squared_weight = float(self.group_squared_weights[group])
        return ColumnStatistics(weight, squared_weight, moments, self.residuals[group])

    def scale(self, factor: float) -> ColumnStatistics:
        """Return the statistics of the same rows, with each weight multiplied by `factor`."""
        residuals = self.residuals.copy() if factor else np.zeros_like(self.residuals)
        residuals[..., -1] *= factor  # Only `max_square` depends on the scale of the weights.
        squares = self.group_squared_weights
        with np.errstate(over="ignore"):
            squares = None if squares is None else squares * factor * factor
        return ColumnStatistics(
            self.weight * factor,
            self.squared_weight * factor * factor,
            MomentArray(self.moments, 1).scale_weights(factor).cells,
            residuals,
            squares,
        )

    def summarize_residuals(self, columns: list[int]) -> ResidualSummary:
        """Return the summary of the residuals of all of `columns`, such as a tied group's."""
        fields = self.residuals[columns].sum(axis=0)
        fields[MAXIMA] = self.residuals[columns, MAXIMA].max(axis=0)
        return ResidualSummary(*fields.tolist())
