"""The protocols of a pass over the rows, and the executor of local data."""

from collections.abc import Callable, Iterable
from contextlib import closing
from contextvars import ContextVar
from functools import reduce
from operator import iadd
from typing import NamedTuple, Protocol

from fastbn.data.batch import Block
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.opening import is_repeatable
from fastbn.data.types import Data
from fastbn.execution.progress import ProgressCallback
from fastbn.execution.scan import Scan

PARTITION_INDEX = ContextVar("PARTITION_INDEX", default=0)
"""While `Job.map_partition` runs on Dask or Spark, the index of its partition."""


class Reducer[Item, Result](Protocol):
    """What a pass computes. To run on Dask and Spark, it and its results must pickle."""

    def map_batch(self, item: Item, /) -> Result:
        """Return the result of one item. Several threads call this at once."""

    def merge_results(self, results: Iterable[Result], /) -> Result:
        """Merge one or more results of consecutive rows, which may themselves be merged ones."""


class NativeReducer[Result]:
    """The base of a `Reducer` of blocks that can divide in-memory rows among native threads."""

    def reduce_large_blocks(
        self, blocks: Iterable[Block], schema: ScanSchema, advance: ProgressCallback
    ) -> Result | None:
        """Return the result of all of `blocks`, or None to leave their rows to `map_batch`."""
        raise NotImplementedError


def add_all[Result](results: Iterable[Result]) -> Result:
    """Add `results` from left to right, with `+=`."""
    return reduce(iadd, results)


class FunctionReducer[Item, Result](NamedTuple):
    """A `Reducer` made of two functions."""

    map_batch: Callable[[Item], Result]
    merge_results: Callable[[Iterable[Result]], Result] = add_all


class Job[Result](NamedTuple):
    """What an executor runs."""

    map_partition: Callable[[Data], Result]
    """Its argument is local data, which may be readable only once."""
    merge_results: Callable[[Iterable[Result]], Result]


class Executor(Protocol):
    """Runs jobs where the rows of one data set are."""

    is_distributed: bool

    def is_repeatable(self) -> bool:
        """Return whether the rows can be read more than once."""

    def has_column(self, schema: ScanSchema, name: Name) -> bool:
        """Return whether any rows have the column. A stream is assumed to, and is not read."""

    def run_job[Result](self, job: Job[Result], schema: ScanSchema, progress: bool) -> Result:
        """Map the columns of `schema` in each partition, and merge the results in row order.

        The grouping of the merges depends on the partitions alone. If `schema` has a time column,
        each sequence is first moved into one partition; a single one is sorted across them all.
        """


class ThreadExecutor:
    """Local data is a single partition, whose `Scan` runs on threads and shows the progress."""

    is_distributed = False

    def __init__(self, data: Data) -> None:
        self.data = data

    def is_repeatable(self) -> bool:
        return is_repeatable(self.data)

    def has_column(self, schema: ScanSchema, name: Name) -> bool:
        if not self.is_repeatable():
            return True
        optional_columns = {name, *schema.discrete, *schema.continuous}
        schema = schema._replace(passthrough_columns=(name,), optional_columns=optional_columns)
        scan = Scan(self.data, schema, threads=1)
        with closing(scan.map_blocks(lambda item: name in item.block.columns)) as results:
            return any(results)

    def run_job[Result](self, job: Job[Result], schema: ScanSchema, progress: bool) -> Result:
        return job.map_partition(self.data)
