"""The two passes before the iterations.

The first counts each family's complete rows, and finds the columns with missing values. The second
keeps only the columns and rows that the iterations need, and draws a sample to start from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from fastbn.arrays import Array, Floats, Mask, get_missing_mask
from fastbn.data.batch import Batch, Block, IndexedBatch
from fastbn.data.labels import Name
from fastbn.execution.dataset import Dataset
from fastbn.execution.scan import ScanBlock
from fastbn.inference.engine import has_missing_values
from fastbn.model.structure import Structure
from fastbn.statistics.layout import Layout
from fastbn.statistics.tables import Tables
from fastbn.statistics.tabulate import tabulate_batch

SAMPLE_ROWS = 4096
MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 2**13, 2**17
CHUNK_COUNT = 4
"""Into which a batch is split for the threads, within the limits on a chunk's rows."""


@dataclass(frozen=True)
class MissingnessSummary:
    """The result of the first pass."""

    complete: Tables
    """What `summarize` returns: each family over the rows in which it has no missing value."""
    margins: Tables
    """The moments of each continuous column by itself."""
    incomplete_columns: frozenset[Name]
    """Those with a missing value in a row of positive weight."""
    weight: float
    has_fractional_weights: bool

    def __add__(self, other: MissingnessSummary) -> MissingnessSummary:
        return MissingnessSummary(
            self.complete + other.complete,
            self.margins + other.margins,
            self.incomplete_columns | other.incomplete_columns,
            self.weight + other.weight,
            self.has_fractional_weights or other.has_fractional_weights,
        )


def summarize_missingness(
    layout: Layout, dataset: Dataset, max_bytes: float
) -> tuple[Dataset[IndexedBatch], MissingnessSummary]:
    """Return the encoded batches, each with its own labels, and their summary."""
    margins = Layout((), layout.continuous, [[node] for node in layout.continuous])

    def index_batch(item: ScanBlock, batch: Batch) -> list[IndexedBatch]:
        return [IndexedBatch(item.key, batch, _create_row_describer(item.block))]

    def summarize_block(item: ScanBlock) -> tuple[list[IndexedBatch], MissingnessSummary]:
        return item.run_kernel(
            lambda batch: (index_batch(item, batch), _summarize_batch(layout, margins, batch))
        )

    return dataset.cache_and_sum(
        lambda item: index_batch(item, item.encode_batch()), summarize_block, max_bytes
    )


def _create_row_describer(block: Block) -> Callable[[int], str]:
    """Return a function that names a row, and has no reference to the block's columns."""
    if block.row_describer is None or not block.row_count:
        return block._replace(columns={}).describe_row
    return partial(str.format, "one of the rows from {} on", block.describe_row(0))


def _summarize_batch(layout: Layout, margins: Layout, batch: Batch) -> MissingnessSummary:
    weights, complete = batch.weights, tabulate_batch(layout, batch)

    def is_incomplete(column: Array) -> bool:
        if not has_missing_values(column):
            return False
        return weights is None or bool(weights[get_missing_mask(column)].any())

    columns = zip((*layout.discrete, *layout.continuous), batch.arrays, strict=True)
    return MissingnessSummary(
        complete,
        tabulate_batch(margins, batch._replace(codes=())),
        frozenset(name for name, column in columns if is_incomplete(column)),
        batch.row_count if weights is None else float(weights.sum()),
        weights is not None and bool((weights != np.floor(weights)).any()),
    )


@dataclass(frozen=True)
class Sample:
    """At most `SAMPLE_ROWS` rows, drawn uniformly from all of them."""

    ranks: Floats
    """Uniform over all the rows. The sample has the rows with the lowest."""
    weights: Floats
    columns: list[Array]

    @classmethod
    def from_batch(cls, batch: Batch) -> Sample:
        """Sample `batch`, in which every row must have a positive weight."""
        count = min(batch.row_count, SAMPLE_ROWS)
        rows = np.random.default_rng(batch.row_count).choice(batch.row_count, count, replace=False)
        weights = np.ones(count) if batch.weights is None else batch.weights[rows]
        ranks = (np.arange(count) + 0.5) / batch.row_count
        return cls(ranks, weights, [column.take(rows) for column in batch.arrays])

    def __add__(self, other: Sample) -> Sample:
        ranks = np.concatenate([self.ranks, other.ranks])
        rows = np.argsort(ranks, kind="stable")[:SAMPLE_ROWS]
        pairs = zip([self.weights, *self.columns], [other.weights, *other.columns], strict=True)
        weights, *columns = (np.concatenate(pair)[rows] for pair in pairs)
        return Sample(ranks[rows], weights, columns)


@dataclass(frozen=True)
class FilterSummary:
    """The result of the second pass."""

    dropped: Tables
    """Of the rows that the filter drops, which have no missing value."""
    sample: Sample

    def __add__(self, other: FilterSummary) -> FilterSummary:
        return FilterSummary(self.dropped + other.dropped, self.sample + other.sample)


@dataclass(frozen=True)
class IncompleteRowFilter:
    """Converts batches of `source` to those of `subgraph`, whose states are all declared."""

    source: Layout
    subgraph: Structure

    def __call__(self, indexed: IndexedBatch) -> list[IndexedBatch]:
        indexed = self.project_batch(indexed)
        return _split_rows(indexed, _find_incomplete_rows(indexed.batch))

    def summarize_batch(self, indexed: IndexedBatch) -> tuple[list[IndexedBatch], FilterSummary]:
        """Return the filtered batches and their summary."""
        indexed = self.project_batch(indexed)
        is_incomplete = _find_incomplete_rows(indexed.batch)
        dropped_rows = slice(0) if is_incomplete is None else np.flatnonzero(~is_incomplete)
        dropped = tabulate_batch(self.subgraph.layout, indexed.batch.take_rows(dropped_rows))
        summary = FilterSummary(dropped, Sample.from_batch(indexed.batch))
        return _split_rows(indexed, is_incomplete), summary

    def project_batch(self, indexed: IndexedBatch) -> IndexedBatch:
        """Return the subgraph's columns in their final states, for the rows of positive weight."""
        batch = indexed.batch
        codes = dict(zip(self.source.discrete, batch.codes, strict=True))
        values = dict(zip(self.source.continuous, batch.values, strict=True))
        domains = self.subgraph.scan_schema.discrete.items()
        batch = Batch(
            batch.row_count,
            [codes[node].remap_to_domain(domain)[0] for node, domain in domains if domain],
            [values[node] for node in self.subgraph.layout.continuous],
            batch.weights,
            {},
        )
        indexed = indexed._replace(batch=batch)
        if batch.weights is None or batch.weights.all():
            return indexed
        return take_rows(indexed, np.flatnonzero(batch.weights))


def take_rows(indexed: IndexedBatch, rows: Array | slice) -> IndexedBatch:
    """Return some rows, which messages still describe by their position in the data."""
    indices = range(indexed.batch.row_count)[rows] if isinstance(rows, slice) else rows
    describe_row = indexed.describe_row
    return IndexedBatch(
        indexed.key, indexed.batch.take_rows(rows), lambda row: describe_row(int(indices[row]))
    )


def _find_incomplete_rows(batch: Batch) -> Mask | None:
    """Return which rows have a missing value, or None if a copy of them would save little."""
    is_incomplete = np.zeros(batch.row_count, bool)
    for column in batch.arrays:
        is_incomplete |= get_missing_mask(column)
    return is_incomplete if 2 * np.count_nonzero(is_incomplete) < batch.row_count else None


def _split_rows(indexed: IndexedBatch, is_selected: Mask | None) -> list[IndexedBatch]:
    """Return the selected rows in one or more chunks."""
    if is_selected is not None:
        indexed = take_rows(indexed, np.flatnonzero(is_selected))
    row_count = max(indexed.batch.row_count, 1)
    chunk_count = max(
        min(row_count // MIN_CHUNK_ROWS, CHUNK_COUNT), ceil(row_count / MAX_CHUNK_ROWS)
    )
    step = ceil(row_count / chunk_count)
    return [
        take_rows(indexed, slice(start, start + step))._replace(key=(*indexed.key, start))
        for start in range(0, row_count, step)
    ]
