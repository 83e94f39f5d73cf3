"""A mergeable summary of a column's numbers, from which quantiles are read.

Up to `MAX_EXACT_ROWS` numbers are all stored. Beyond, each sorted run is thinned to `RUN_POINTS`
evenly spaced ranks, and `RUNS_PER_LEVEL` runs of a level merge into one of the next. Each level
moves a rank by at most 1 / `RUN_POINTS` of the total weight, whatever the order of the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastbn.arrays import Array, Floats

MAX_EXACT_ROWS = 2**20
RUN_POINTS = 4096
RUNS_PER_LEVEL = 64


class SortedRun(NamedTuple):
    values: Array
    weights: Floats | None = None
    """Positive. None means that each is 1."""
    level: int = 0
    """The number of times that it was thinned."""

    @classmethod
    def from_values(cls, values: Array, weights: Floats | None, level: int = 0) -> SortedRun:
        """Sort `values`, without NaN and without those of weight 0."""
        if weights is None:
            values = np.sort(values)
            return cls(values[: values.searchsorted(values.dtype.type("nan"))], None, level)
        is_valid = (weights > 0) & ~np.isnan(values)
        values, weights = values[is_valid], weights[is_valid]
        order = values.argsort()
        return cls(values[order], weights[order], level)

    @property
    def total_weight(self) -> float:
        return len(self.values) if self.weights is None else float(self.weights.sum())

    def select_ranks(self, ranks: Floats, side: str = "right") -> Floats:
        """Return the first values whose cumulative weights exceed `ranks`, or with "left" reach."""
        if self.weights is None:
            indices = ranks.astype(np.intp)
        else:
            indices = np.cumsum(self.weights).searchsorted(ranks, side)  # type: ignore[call-overload]
        return self.values[np.minimum(indices, len(self.values) - 1)].astype(np.float64)

    def thin_values(self) -> SortedRun:
        if len(self.values) <= RUN_POINTS:
            return self._replace(level=self.level + 1)
        weight = self.total_weight / RUN_POINTS
        values = self.select_ranks((np.arange(RUN_POINTS) + 0.5) * weight)
        return SortedRun(values, np.full(RUN_POINTS, weight), self.level + 1)


def merge_runs(runs: Sequence[SortedRun]) -> SortedRun:
    if len(runs) == 1:
        return runs[0]
    values, weights = np.concatenate([run.values for run in runs]), None
    if any(run.weights is not None for run in runs):
        weights = np.concatenate(
            [np.ones(len(run.values)) if run.weights is None else run.weights for run in runs]
        )
    return SortedRun.from_values(values, weights, max(run.level for run in runs))


@dataclass
class QuantileSketch:
    runs: list[SortedRun]
    value_count: int

    @classmethod
    def from_values(cls, values: Array, weights: Floats | None) -> QuantileSketch:
        run = SortedRun.from_values(values, weights)
        return cls([run], len(run.values))

    @property
    def nbytes(self) -> int:
        return sum(run.values.nbytes * (1 if run.weights is None else 2) for run in self.runs)

    def __iadd__(self, other: QuantileSketch) -> Self:
        self.value_count += other.value_count
        self.runs += [run for run in other.runs if len(run.values)]
        if self.value_count > MAX_EXACT_ROWS:
            runs, self.runs = self.runs, []
            thinned = [run if run.level else run.thin_values() for run in runs]
            for run in sorted(thinned, key=lambda run: -run.level):
                self.runs.append(run)
                while (
                    len(last := self.runs[-RUNS_PER_LEVEL:]) == RUNS_PER_LEVEL
                    and last[0].level == last[-1].level
                ):
                    self.runs[-RUNS_PER_LEVEL:] = [merge_runs(last).thin_values()]
        return self

    def compute_edges(self, count: int) -> Floats:
        """Return the quantiles that divide the values into at most `count` bins, none empty."""
        run, fractions = merge_runs(self.runs), np.linspace(0, 1, count + 1)[1:-1]
        if run.weights is None or (run.weights % 1 == 0).all():
            # As numpy.quantile interpolates, over rows that are repeated by their weights.
            ranks = fractions * (run.total_weight - 1)
            lower, upper = run.select_ranks(np.floor(ranks)), run.select_ranks(np.ceil(ranks))
            with np.errstate(invalid="ignore", over="ignore"):
                step, fraction = upper - lower, ranks % 1
                edges = np.where(
                    fraction < 0.5, lower + step * fraction, upper - step * (1 - fraction)
                )
        else:
            edges = run.select_ranks(fractions * run.total_weight, "left")
        edges = edges[np.isfinite(edges)]
        stops, indices = np.unique(run.values.searchsorted(edges, "right"), return_index=True)
        return edges[indices[stops < len(run.values)]]


@dataclass
class ValueRange:
    """The range of the finite values, for bins of equal width."""

    minimum: float
    maximum: float
    value_count: int
    nbytes: int = 0

    @classmethod
    def from_values(cls, values: Array, weights: Floats | None) -> ValueRange:
        is_valid = np.isfinite(values) if weights is None else np.isfinite(values) & (weights > 0)
        values = values if is_valid.all() else values[is_valid]
        return cls(
            float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)), len(values)
        )

    def __iadd__(self, other: ValueRange) -> Self:
        self.minimum = min(self.minimum, other.minimum)
        self.maximum = max(self.maximum, other.maximum)
        self.value_count += other.value_count
        return self

    def compute_edges(self, count: int) -> Floats:
        # Halved, since the width of the range may overflow.
        edges = np.unique(2 * np.linspace(self.minimum / 2, self.maximum / 2, count + 1)[1:-1])
        return edges[edges < self.maximum]
