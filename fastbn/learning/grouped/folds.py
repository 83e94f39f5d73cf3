"""The assignment of rows to the folds of a cross-validation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import cast

import numpy as np

from fastbn.arrays import Indices
from fastbn.data.sources.external_columns import UNBOUNDED_LENGTH
from fastbn.data.types import ColumnOption
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import PARTITION_INDEX

MAX_FOLDS = 2**31 - 1


@dataclass(frozen=True)
class RowFolds:
    """A column with the fold of each row, which depends only on `key` and on the row's index.

    Each run of `fold_count` rows has one row in each fold, starting at a random one. The sizes of
    the folds therefore differ by at most 1, and the number of rows need not be known.
    """

    fold_count: int
    key: int
    first_row: int = 0
    row_count: int = UNBOUNDED_LENGTH

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: slice) -> Indices:
        start, stop = self.first_row + rows.start, self.first_row + rows.stop
        count = self.fold_count
        first_run, stop_run = start // count, -(-stop // count)
        # SplitMix64, whose state after any number of steps has a closed form.
        bits = np.arange(first_run, stop_run, dtype=np.uint64) * 0x9E3779B97F4A7C15 + self.key
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> shift) * factor
        rotations = ((bits >> 32) * count >> 32).astype(np.int64)
        bounds = np.clip(np.arange(first_run, stop_run + 1) * count, start, stop)
        origins = (np.arange(first_run, stop_run) * count + rotations - start).astype(np.int32)
        folds = np.arange(stop - start, dtype=np.int32) - np.repeat(origins, np.diff(bounds))
        wrapped: Indices = np.where(folds < 0, folds + count, folds)
        return wrapped


@dataclass(frozen=True)
class FoldDataset:
    """Rows whose `options.group_by` is a column, an array or, in each partition, `RowFolds`."""

    dataset: Dataset
    row_folds: Mapping[int, RowFolds] | None = None
    """By partition. None if `dataset.options.group_by` is set."""

    @classmethod
    def from_seed(cls, dataset: Dataset, fold_count: int, key: int) -> FoldDataset:
        """Number the rows across the partitions. On Dask and Spark, that takes a job."""
        if not dataset.is_distributed:
            return cls(dataset, {0: RowFolds(fold_count, key)})
        counts = dataset.reduce_partitions(_count_rows, _merge_counts)
        first_rows = accumulate(counts.values(), initial=0)
        row_folds = {
            partition: RowFolds(fold_count, key, first_row, row_count)
            for (partition, row_count), first_row in zip(counts.items(), first_rows, strict=False)
        }
        return cls(dataset, row_folds)

    def reduce_partitions[Result](
        self,
        function: Callable[[Dataset], Result],
        merge_results: Callable[[Iterable[Result]], Result],
    ) -> Result:
        """Run `Dataset.reduce_partitions`, with the folds as `options.group_by`."""
        if self.row_folds is not None:
            function = partial(_run_with_folds, function, self.row_folds)
        return self.dataset.reduce_partitions(function, merge_results)


def _run_with_folds[Result](
    function: Callable[[Dataset], Result], row_folds: Mapping[int, RowFolds], dataset: Dataset
) -> Result:

    folds = cast("ColumnOption", row_folds[PARTITION_INDEX.get()])
    return function(dataset._replace(options=replace(dataset.options, group_by=folds)))


def _count_rows(dataset: Dataset) -> dict[int, int]:
    return {PARTITION_INDEX.get(): dataset.sum_batches(lambda item: item.block.row_count)}


def _merge_counts(counts: Iterable[dict[int, int]]) -> dict[int, int]:
    return {partition: row_count for result in counts for partition, row_count in result.items()}
