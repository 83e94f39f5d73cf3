"""Rows that can be passed over, wherever they are. Every pass goes through a `Dataset`."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple, Protocol, cast

from fastbn.capabilities import Feature, UsedFeatures, require_supported
from fastbn.data.labels import Name
from fastbn.data.options import Csv, ScanOptions
from fastbn.data.schema import Coded, ScanSchema
from fastbn.data.types import Data
from fastbn.errors import DataError, Expression, Hint
from fastbn.execution.executor import (
    Executor,
    FunctionReducer,
    Job,
    NativeReducer,
    Reducer,
    ThreadExecutor,
    add_all,
)
from fastbn.execution.memory import sum_bytes
from fastbn.execution.scan import Scan, ScanBlock
from fastbn.execution.threads import ordered_map, resolve_thread_count

DISTRIBUTED_EXECUTORS = {
    "dask.dataframe": ("fastbn.execution.dask", "DaskExecutor"),
    "pyspark.sql": ("fastbn.execution.spark", "SparkExecutor"),
    "pyspark.pandas": ("fastbn.execution.spark", "SparkExecutor"),
}
"""By the module of a `DataFrame` class, the module and class of its executor."""


class Cacheable(Protocol):
    @property
    def nbytes(self) -> int: ...


class Dataset[Item = ScanBlock](NamedTuple):
    """A sequence of one or more items, which are `ScanBlock`s until they are transformed."""

    executor: Executor
    schema: ScanSchema
    options: ScanOptions
    row_counts: dict[bool, int]
    """Of the first full pass, by `schema.is_positional`. Derived datasets share this dict."""
    transforms: tuple[Callable[[Any], Iterable[object]], ...] = ()
    cached_items: Sequence[Item] | None = None

    @property
    def is_distributed(self) -> bool:
        return self.executor.is_distributed

    @property
    def is_repeatable(self) -> bool:
        return self.cached_items is not None or self.executor.is_repeatable()

    @property
    def used_features(self) -> UsedFeatures:
        if self.is_distributed:
            return {Feature.PARTITIONED: ()}
        return {} if self.is_repeatable else {Feature.STREAM: ()}

    def has_column(self, name: Name) -> bool:
        """Return whether any rows have the column. A stream is assumed to, and is not read."""
        return self.executor.has_column(self.schema, name)

    def with_schema(self, schema: ScanSchema) -> Dataset[ScanBlock]:
        """Return the blocks of other columns of the same rows, under the same options."""
        return Dataset(self.executor, self.options.apply_to(schema), self.options, self.row_counts)

    def without_progress(self) -> Dataset[Item]:
        return self._replace(options=replace(self.options, progress=False))

    def split_by_threads(self) -> Dataset[Item]:
        """Return the rows in blocks that suit the thread count, for a result that is exact."""
        schema = self.schema.with_settings(
            get_thread_count=_bind_thread_count(self.options.threads)
        )
        return Dataset(self.executor, schema, *self[2:])

    def open_scan(self) -> Scan:
        """Open the untransformed blocks of local data, for results that are not reduced."""
        if self.is_distributed:
            require_supported(self.used_features, Feature.QUERY)
        return Scan(cast("ThreadExecutor", self.executor).data, self.schema, self.options.threads)

    def reduce_batches[Result](self, reducer: Reducer[Item, Result]) -> Result:
        """Run one pass. With `options.progress`, the first pass shows a progress bar."""
        if self.cached_items is not None:
            results = ordered_map(reducer.map_batch, self.cached_items, self.options.threads)
            with closing(results):
                return reducer.merge_results(results)
        result: Result
        if self.executor.is_distributed:
            row_count, result = self.reduce_partitions(
                partial(_reduce_local, reducer), partial(_merge_counted, reducer)
            )
        else:
            row_count, result = _reduce_local(reducer, self)
        self.require_unchanged(row_count)
        return result

    def require_unchanged(self, row_count: int) -> None:
        """Raise `DataError` if a full pass read another `row_count` than the first one did."""
        first_row_count = self.row_counts.setdefault(self.schema.is_positional, row_count)
        if row_count != first_row_count:
            raise DataError(
                f"The data changed during the fit: it had {first_row_count:,} rows at first and "
                f"{row_count:,} later. This fit reads it many times, so its rows must not change."
            )

    def sum_batches[Result](self, function: Callable[[Item], Result]) -> Result:
        """Return the sum of `function` over the items, from left to right."""
        return self.reduce_batches(FunctionReducer(function))

    def reduce_partitions[Result](
        self,
        function: Callable[[Dataset[Item]], Result],
        merge_results: Callable[[Iterable[Result]], Result],
    ) -> Result:
        """Merge `function` of each of the executor's partitions, given as a local dataset."""
        options = self.options
        progress = bool(options.progress) and not self.row_counts
        if options.progress:
            options = replace(options, progress=progress and not self.is_distributed)
        map_partition = partial(_map_partition, function, self.schema, options, self.transforms)
        return self.executor.run_job(Job(map_partition, merge_results), self.schema, progress)

    def transform_batches[New](self, transform: Callable[[Item], Iterable[New]]) -> Dataset[New]:
        """Return a dataset that reads the rows again, and applies `transform`, in each pass."""
        transforms = (*self.transforms, transform)
        return Dataset(self.executor, self.schema, self.options, self.row_counts, transforms)

    def cache_batches[New: Cacheable](
        self, transform: Callable[[Item], Iterable[New]], max_bytes: float
    ) -> Dataset[New]:
        """Return the transformed items: in memory, if they are local and fit in `max_bytes`."""
        if self.is_distributed:
            return self.transform_batches(transform)
        return self.cache_and_sum(transform, lambda item: ([*transform(item)], 0), max_bytes)[0]

    def cache_and_sum[New: Cacheable, Result](
        self,
        transform: Callable[[Item], Iterable[New]],
        summarize: Callable[[Item], tuple[Sequence[New], Result]],
        max_bytes: float,
    ) -> tuple[Dataset[New], Result]:
        """Return `cache_batches`, and a sum over the untransformed items from the same pass.

        `summarize` returns what `transform` does, and the item's term of the sum. Items that
        derive from cached ones are always cached.
        """
        transformed = self.transform_batches(transform)
        if self.is_distributed:
            return transformed, self.sum_batches(lambda item: summarize(item)[1])
        items: list[New] = []
        byte_count = 0

        def cache_items(results: Iterable[tuple[Sequence[New], Result]]) -> Iterator[Result]:
            nonlocal byte_count
            for new_items, term in results:
                byte_count += sum(item.nbytes for item in new_items)
                items.extend(new_items)
                if byte_count > max_bytes and self.cached_items is None:
                    if not self.is_repeatable:
                        raise DataError(
                            t"These rows can be read only once, and exceed the cache limit of "
                            t"{max_bytes:,.0f} bytes. Write them to files, or raise the limit with "
                            t"{Hint('method', Expression('NAME(memory=BYTES)'))}."
                        )
                    items.clear()
                yield term

        reducer = FunctionReducer(summarize, lambda results: ((), add_all(cache_items(results))))
        _, total = self.reduce_batches(reducer)
        return transformed._replace(cached_items=items or None), total


def open_dataset(data: Data, schema: ScanSchema, options: ScanOptions) -> Dataset:
    """Return the columns of `schema` in `data`, on the executor that `data` needs. No row is read.

    The options `interventions`, `unobserved`, `sequence` and `time` depend on a structure, so the
    caller adds their columns to the schema.
    """
    is_coded = isinstance(data, Coded)
    frame = data.data if isinstance(data, Coded) else data
    executor: Executor
    for library, (module, class_name) in DISTRIBUTED_EXECUTORS.items():
        if library in sys.modules and isinstance(
            frame, getattr(sys.modules[library], "DataFrame", ())
        ):
            executor = getattr(import_module(module), class_name)(frame, is_coded)
            # The scheduler already runs one partition on each core.
            options = replace(options, threads=options.threads or 1)
            break
    else:
        executor = ThreadExecutor(data if options.encoding is None else Csv(data, options.encoding))
    return Dataset(executor, options.apply_to(schema), options, {})


@cache
def _bind_thread_count(threads: int | None) -> Callable[[], int]:
    """Return one function for each `threads`, so that `ScanSchema.with_settings` can cache it."""
    return partial(resolve_thread_count, threads)


def _map_partition[Item, Result](
    function: Callable[[Dataset[Item]], Result],
    schema: ScanSchema,
    options: ScanOptions,
    transforms: tuple[Callable[[Any], Iterable[object]], ...],
    data: Data,
) -> Result:
    return function(Dataset(ThreadExecutor(data), schema, options, {}, transforms))


def _reduce_local[Item, Result](
    reducer: Reducer[Item, Result], dataset: Dataset[Item]
) -> tuple[int, Result]:
    def map_block(block: ScanBlock) -> list[Result]:
        items: Iterable[object] = [block]
        for transform in dataset.transforms:
            items = chain.from_iterable(map(transform, items))
        return [*map(reducer.map_batch, cast("Iterable[Item]", items))]

    scan = dataset.open_scan()
    progress = bool(dataset.options.progress) and not dataset.row_counts
    if isinstance(reducer, NativeReducer) and not dataset.transforms:
        result: Result | None = scan.reduce_large_blocks(reducer.reduce_large_blocks, progress)
        if result is not None:
            return scan.scanned_row_count, result
    results = scan.map_blocks(map_block, progress, sum_bytes)
    try:
        total = reducer.merge_results(chain.from_iterable(results))
    finally:
        results.close()
    return scan.scanned_row_count, total


def _merge_counted[Item, Result](
    reducer: Reducer[Item, Result], counted: Iterable[tuple[int, Result]]
) -> tuple[int, Result]:
    row_counts, results = zip(*counted, strict=True)
    return sum(row_counts), reducer.merge_results(results)
