"""The rows that a search keeps in memory: all of them, or a random sample."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from fastbn.data.batch import Batch, IndexedBatch, get_code_dtype
from fastbn.data.sequences.batch import concatenate_batches
from fastbn.execution.dataset import Dataset
from fastbn.learning.search.columns import ColumnSummary
from fastbn.learning.search.method import SearchProblem
from fastbn.statistics.sparse import ravel_codes

MAX_RESIDENT_ROWS = 2**30
MAX_SAMPLE_ROWS = 2**20
MAX_SAMPLE_BYTES = 2**28
"""Below the default limit of Spark's driver on the size of a result."""
MIN_SAMPLE_ROWS = 1000
MAX_DISTINCT_ROWS = 2**16
MIN_DUPLICATION = 8
"""With fewer rows for each distinct one, the slower counting of weights would gain nothing."""
INDEX_ROW_BYTES = 64
"""An upper bound of the padding in a row of the kernel's index."""


def collect_resident_rows(
    problem: SearchProblem, dataset: Dataset[IndexedBatch], summary: ColumnSummary, memory: int
) -> Batch:
    """Return the rows as one batch, which with its index takes about `memory` bytes at most."""
    row_bytes = _estimate_row_bytes(problem, summary)
    row_limit = min(memory // row_bytes, MAX_RESIDENT_ROWS)
    if dataset.cached_items is None:
        row_limit = min(row_limit, MAX_SAMPLE_ROWS, MAX_SAMPLE_BYTES // row_bytes)
    fraction = max(row_limit, MIN_SAMPLE_ROWS) / max(summary.row_count, 1)
    if fraction >= 1 and dataset.cached_items is not None:
        batches = [item.batch for item in dataset.cached_items]
    else:
        batches = dataset.sum_batches(partial(_sample_item, fraction, problem.seed))
    return batches[0] if len(batches) == 1 else concatenate_batches(batches)


def sample_rows(batch: Batch, fraction: float, seed: Sequence[int]) -> Batch:
    """Return that fraction of the rows, rounded at random, in their original order."""
    if fraction >= 1:
        return batch
    generator = np.random.default_rng(seed)
    count = int(fraction * batch.row_count + generator.random())
    return batch.take_rows(np.sort(generator.choice(batch.row_count, count, replace=False)))


def merge_duplicate_rows(batch: Batch, state_counts: Sequence[int]) -> Batch:
    """Return one weighted row for each distinct row, if that is certain to leave far fewer."""
    limit = min(batch.row_count // MIN_DUPLICATION, MAX_DISTINCT_ROWS)
    if len(batch.values) or prod(state_counts) > limit:
        return batch
    columns = [codes.to_contiguous().values for codes in batch.codes]
    shape = [size + int(x.min() < 0) for size, x in zip(state_counts, columns, strict=True)]
    if (cell_count := prod(shape)) > limit:
        return batch
    # A missing code is -1, so each axis still spans `size` consecutive values.
    cells = ravel_codes(columns, shape, batch.row_count)
    cells -= cells.min()
    weights = np.bincount(cells, batch.weights, cell_count).astype(np.float64)
    rows = np.zeros(cell_count, np.intp)
    rows[cells] = np.arange(batch.row_count)
    occupied = np.flatnonzero(weights)
    return batch.take_rows(rows[occupied])._replace(weights=weights[occupied])


def _sample_item(fraction: float, seed: int, item: IndexedBatch) -> list[Batch]:
    return [sample_rows(item.batch, fraction, [seed, *item.key])]


def _estimate_row_bytes(problem: SearchProblem, summary: ColumnSummary) -> int:
    """A one-hot field takes 2 bits, and a weight or a value at most 8 bytes."""
    item_sizes = [np.dtype(get_code_dtype(count)).itemsize for count in summary.state_counts]
    pairs = zip(summary.state_counts, item_sizes, strict=True)
    field_count = sum(count for count, item_size in pairs if item_size == 1)
    float_count = len(problem.nodes) - problem.discrete_count + 1
    return sum(item_sizes) + 8 * float_count + field_count // 4 + INDEX_ROW_BYTES
