"""The pass that fills the tables of a layout."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from fastbn.arrays import Array
from fastbn.data.batch import Batch, Block
from fastbn.data.schema import ScanSchema
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import NativeReducer
from fastbn.execution.progress import ProgressCallback, ignore_progress
from fastbn.execution.scan import ScanBlock
from fastbn.statistics.block_tables import BlockRejectedError, tabulate_block, tabulate_large_block
from fastbn.statistics.layout import Layout
from fastbn.statistics.tables import Tables, add_in_order
from fastbn.statistics.tabulate import tabulate_batch

type RowMaskBuilder = Callable[[Batch], Mapping[int, Array]]
"""Returns the `row_masks` of `tabulate_batch`."""


class TableReducer(NativeReducer[Tables]):
    """Tabulates each block in one native call or, if that rejects it, as a validated batch."""

    def __init__(
        self, layout: Layout, build_row_masks: RowMaskBuilder | None, in_place: bool
    ) -> None:
        self._layout, self._build_row_masks, self._in_place = layout, build_row_masks, in_place
        self._is_input_rejected = build_row_masks is not None
        # After one block's rejection, others are likely. Which blocks see this depends on timing.
        self._expects_rejection = False

    def reduce_large_blocks(
        self, blocks: Iterable[Block], schema: ScanSchema, advance: ProgressCallback
    ) -> Tables | None:
        def iter_tables() -> Iterator[Tables]:
            for block in blocks:
                yield from tabulate_large_block(self._layout, block, schema, advance)

        if self._build_row_masks is None:
            try:
                return add_in_order(iter_tables(), in_place=True)
            except BlockRejectedError:
                self._is_input_rejected = True
        return None

    def map_batch(self, item: ScanBlock) -> Tables:
        if not self._is_input_rejected and (
            not self._expects_rejection or _has_strided_values(item)
        ):
            try:
                return self._tabulate_block(item.block, item.schema)
            except BlockRejectedError:
                self._expects_rejection = True
        return item.run_kernel(self._tabulate_batch)

    def merge_results(self, results: Iterable[Tables]) -> Tables:
        return add_in_order(results, in_place=self._in_place)

    def _tabulate_block(self, block: Block, schema: ScanSchema) -> Tables:
        # Only exact sums may be sliced, since other blocks must get the same bits.
        if block.is_whole_source and schema.get_thread_count:
            tables = tabulate_large_block(self._layout, block, schema, ignore_progress)
            return add_in_order(tables, in_place=True)
        return tabulate_block(self._layout, block, schema)

    def _tabulate_batch(self, batch: Batch) -> Tables:
        row_masks = self._build_row_masks(batch) if self._build_row_masks else None
        return tabulate_batch(self._layout, batch, row_masks)


def _has_strided_values(item: ScanBlock) -> bool:
    """Only such a block is rounded differently by the two paths: see `moments/row_major.h`."""
    columns = map(item.block.columns.get, item.schema.continuous)
    return any(isinstance(x, np.ndarray) and not x.flags.c_contiguous for x in columns)


def compute_tables(
    dataset: Dataset, layout: Layout, build_row_masks: RowMaskBuilder | None = None
) -> Tables:
    """Fill the tables of `layout` in one pass."""
    # A distributed scheduler may reuse a result, if it runs a task again.
    reducer = TableReducer(layout, build_row_masks, in_place=not dataset.is_distributed)
    return split_if_exact(dataset).reduce_batches(reducer)


def split_if_exact(dataset: Dataset) -> Dataset:
    """Split `dataset` by thread count if its tables contain only integers, whose sums are exact."""
    if dataset.schema.weights is None and not dataset.schema.continuous:
        return dataset.split_by_threads()
    return dataset
