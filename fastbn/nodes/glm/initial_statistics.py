"""The statistics of a GLM node's first pass, from which its fit starts."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import log

import numpy as np

from fastbn._native.least_squares import solve_regressions
from fastbn.arrays import Array, Floats, Mask
from fastbn.data.batch import Batch
from fastbn.nodes.glm.design import Design
from fastbn.nodes.optimizer import OptimizerBatch
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables
from fastbn.statistics.tabulate import tabulate_batch


@dataclass(frozen=True, eq=False)
class InitialStatistics:
    """Sums over the rows in which the node's family has no missing value."""

    tables: Tables
    response_sums: Floats
    """The number of rows, `log_constant`, then `counts`."""
    sample: tuple[OptimizerBatch, ...]
    """Evenly spaced rows of each batch, if they were requested."""

    def __add__(self, other: InitialStatistics) -> InitialStatistics:
        return InitialStatistics(
            self.tables + other.tables,
            self.response_sums + other.response_sums,
            self.sample + other.sample,
        )

    @property
    def log_constant(self) -> float:
        """The part of the log-likelihood that does not depend on the coefficients."""
        return float(self.response_sums[1])

    @property
    def counts(self) -> Floats:
        return self.response_sums[2:]

    @cached_property
    def moments(self) -> MomentArray:
        """The moments of the continuous parents and, last, of a count per trial."""
        return MomentArray(self.tables.get_flat_cells(0)[None], len(self.tables.epsilons))

    def concatenate_sample(self) -> OptimizerBatch:
        if len(self.sample) == 1:
            return self.sample[0]
        names = self.sample[0].columns
        columns = {name: np.concatenate([x.columns[name] for x in self.sample]) for name in names}
        weights = [np.ones(x.row_count) if x.weights is None else x.weights for x in self.sample]
        return OptimizerBatch(sum(map(len, weights)), columns, np.concatenate(weights))

    def find_independent_parents(self) -> Mask:
        """Return, for each continuous parent, whether earlier ones do not determine it."""
        if not self.moments.row_counts[0]:
            return np.zeros(self.moments.column_count - 1, bool)
        is_redundant: Mask = solve_regressions(self.moments.cells, self.tables.epsilons)[2]
        return ~is_redundant[0, :-1]

    def estimate_intercepts(self, design: Design) -> Floats:
        """Return the intercepts of the fit without parents, adjusted to be finite."""
        if design.is_count:
            mean = float(self.moments.mean[0, -1])
            rates = [1 - mean if design.trials else 1, mean]
        else:
            counts = self.counts.tolist()
            total = sum(counts) or 1
            rates = [count / total for count in counts]
        min_rate = 0.5 / max(float(self.response_sums[0]), 1)
        reference, *others = [log(rate if rate > 0 else min_rate) for rate in rates]
        return np.array([value - reference for value in others])


def compute_initial_statistics(
    design: Design, sample_stride: int, batch: OptimizerBatch
) -> InitialStatistics:
    """Validate and summarize `batch`. Sample one row in `sample_stride`, unless that is 0."""
    row_count, columns, weights, describe_row = batch
    design.validate_counts(columns, describe_row, weights)
    # The moment kernel skips a row that has a NaN, so the last column marks the missing codes.
    last_column: Array = np.zeros(row_count, np.float32)
    if design.is_count:
        with np.errstate(all="ignore"):
            last_column = columns[design.node] / design.get_trials(columns)
    values = [*(columns[parent] for parent in design.continuous_parents), last_column]
    for name in design.states:
        if np.count_nonzero(is_missing := columns[name] < 0):
            last_column[is_missing] = np.nan
    layout = _get_moment_layout(len(values))
    tables = tabulate_batch(layout, Batch(row_count, (), values, weights, {}))
    # If no row was skipped, counting the responses does not need to read the parents.
    is_complete = tables.get_flat_cells(0)[0] == row_count
    kernel = design.bind_columns(row_count, columns, weights, reads_parents=not is_complete)
    response_sums = kernel.count_responses()
    sample = (_sample_rows(design, sample_stride, batch),) if sample_stride else ()
    return InitialStatistics(tables, response_sums, sample)


@lru_cache(maxsize=16)
def _get_moment_layout(column_count: int) -> Layout:
    return Layout((), range(column_count), [range(column_count)], has_column_statistics=False)


def _sample_rows(design: Design, stride: int, batch: OptimizerBatch) -> OptimizerBatch:
    """Copy one row in `stride`, weighted to represent the whole batch."""
    columns = {x: batch.columns[x][::stride].copy() for x in (*design.inputs, design.node)}
    row_count = len(columns[design.node])
    if stride == 1 and batch.weights is None:
        return OptimizerBatch(row_count, columns, None)
    weights = np.ones(row_count) if batch.weights is None else batch.weights[::stride]
    return OptimizerBatch(row_count, columns, weights * (batch.row_count / max(row_count, 1)))
