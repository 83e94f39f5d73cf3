"""The pass that chooses the edges of bins."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Literal, Protocol, Self

from fastbn.arrays import Array, Floats
from fastbn.data.bins import Bins
from fastbn.data.encoding.block import encode_block
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.data.types import Data
from fastbn.errors import DataError, format_values, validate_integer
from fastbn.execution.dataset import open_dataset
from fastbn.execution.executor import FunctionReducer
from fastbn.execution.scan import ScanBlock
from fastbn.execution.threads import ordered_map
from fastbn.statistics.quantiles import QuantileSketch, ValueRange

type Strategy = Literal["quantile", "uniform"]

MAX_BIN_COUNT = 2**16
MIN_THREADED_BYTES = 2**22


class EdgeSummary(Protocol):
    value_count: int

    @property
    def nbytes(self) -> int: ...
    @classmethod
    def from_values(cls, values: Array, weights: Floats | None) -> EdgeSummary: ...
    def __iadd__(self, other: Self) -> Self: ...
    def compute_edges(self, count: int) -> Floats: ...


class Summaries(list[EdgeSummary]):
    """One for each column. The memory budget of a pass reads `nbytes`."""

    @property
    def nbytes(self) -> int:
        return sum(summary.nbytes for summary in self)


SUMMARY_TYPES: Mapping[str, type[EdgeSummary]] = {
    "quantile": QuantileSketch,
    "uniform": ValueRange,
}


def compute_column_bins(
    data: Data, requests: Mapping[Name, tuple[str, int]], options: ScanOptions
) -> dict[Name, Bins]:
    """Return the bins of each column, given its strategy and bin count, from one pass."""
    for strategy, count in requests.values():
        if strategy not in SUMMARY_TYPES:
            raise ValueError(f'strategy must be "quantile" or "uniform", not {strategy!r}.')
        validate_integer("The number of bins", count, 1, MAX_BIN_COUNT)
    if not requests:
        return {}
    types = [SUMMARY_TYPES[strategy] for strategy, _ in requests.values()]
    dataset = open_dataset(data, ScanSchema({}, tuple(requests)), options)
    # A distributed scheduler may reuse a result, if it runs a task again.
    add_summaries = partial(_add_summaries, in_place=not dataset.is_distributed)
    totals = dataset.reduce_batches(
        FunctionReducer(partial(_summarize_block, types), add_summaries)
    )
    summaries = dict(zip(requests, totals, strict=True))
    if empty := [name for name, summary in summaries.items() if not summary.value_count]:
        raise DataError(
            f"No row with a positive weight has a finite value for {format_values(empty)}, so "
            "there are no edges to choose."
        )

    def create_bins(name: Name) -> Bins:
        return Bins(summaries[name].compute_edges(requests[name][1]).tolist())

    is_large = sum(summary.nbytes for summary in totals) >= MIN_THREADED_BYTES
    bins = ordered_map(create_bins, [*requests], options.threads if is_large else 1)
    return dict(zip(requests, bins, strict=True))


def _summarize_block(types: Iterable[type[EdgeSummary]], item: ScanBlock) -> Summaries:
    # Validation would reject infinities, which fall in the end bins.
    batch = encode_block(item.block, item.schema, defer_validation=True)
    columns = zip(types, batch.values, strict=True)
    return Summaries(x.from_values(values, batch.weights) for x, values in columns)


def _add_summaries(results: Iterable[Summaries], in_place: bool) -> Summaries:
    results = iter(results)
    totals = next(results) if in_place else deepcopy(next(results))
    for summaries in results:
        for index, summary in enumerate(summaries):
            totals[index] += summary
    return totals
