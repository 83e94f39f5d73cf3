"""One threaded pass over local data. No other module opens a `Source`."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from typing import NamedTuple

from fastbn.data.batch import Batch, Block, Partition
from fastbn.data.encoding.block import encode_block, run_kernel
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.external_columns import add_external_columns
from fastbn.data.sources.opening import open_source
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import close_on_exit
from fastbn.data.types import Column, Data
from fastbn.execution.memory import DEFAULT_PARTITION_BYTES, MemoryBudget
from fastbn.execution.progress import ProgressCallback, ignore_progress, open_progress_bar
from fastbn.execution.threads import ordered_map


class ScanBlock(NamedTuple):
    """A block, with the schema by which to encode it."""

    key: tuple[int, ...]
    """The indices of its partition and block. Only `Dataset.split_by_threads` makes them depend
    on the thread count."""
    block: Block
    schema: ScanSchema

    def encode_batch(self) -> Batch:
        """Return the batch, with every code and value validated."""
        return encode_block(self.block, self.schema)

    def run_kernel[Result](self, kernel: Callable[[Batch], Result]) -> Result:
        """Run a `kernel` that validates its input. If it fails, rerun it on the validated batch."""
        return run_kernel(kernel, self.block, self.schema)


type LargeBlockReducer[Result] = Callable[
    [Iterable[Block], ScanSchema, ProgressCallback], Result | None
]
"""Reduces blocks of any size on its own threads, or returns None to reject them."""


class Scan:
    """An open source, which can be read once."""

    def __init__(self, data: Data, schema: ScanSchema, threads: int | None) -> None:
        self._source, self.schema = open_source(data, schema.with_settings(threads=threads))
        self._threads = threads
        self.scanned_row_count = 0

    @property
    def row_count(self) -> int | None:
        """The number of rows, if it is known before they are read."""
        return self._source.row_count

    def add_columns(self, columns: Mapping[Name, Column]) -> None:
        """Give each block its slice of each of `columns`."""
        self._source = add_external_columns(self._source, columns)

    def reduce_large_blocks[Result](
        self, function: LargeBlockReducer[Result], progress: bool
    ) -> Result | None:
        """Return `function` of in-memory rows. After None, `map_blocks` can still read them."""
        rows = self._source.partitions
        if type(rows) is not InMemoryRows:
            return None
        if progress:
            with open_progress_bar(True, rows.row_count, "rows", keeps_incomplete=False) as advance:
                result = function(rows.read_large_blocks(), self.schema, advance)
        else:
            result = function(rows.read_large_blocks(), self.schema, ignore_progress)
        if result is not None:
            self.scanned_row_count = rows.row_count
        return result

    def map_blocks[Result](
        self,
        function: Callable[[ScanBlock], Result],
        progress: bool = False,
        measure_bytes: Callable[[Result], int] = lambda result: 0,
    ) -> Generator[Result]:
        """Yield `function` of each block, in row order. Empty input has one block of no rows.

        The results count against the memory budget with the size that `measure_bytes` returns.
        """
        partitions = self._source.partitions
        if type(partitions) is InMemoryRows:
            partitions = partitions.split_rows()
        if type(partitions) is list and len(partitions) == 1 and not progress:
            # A single block needs no threads and no budget, whose setup would dominate.
            blocks = partitions[0].read_blocks()
            if type(blocks) is list and len(blocks) == 1:
                self.scanned_row_count = blocks[0].row_count
                yield function(ScanBlock((0, 0), blocks[0], self.schema))
                return
            partitions[0] = partitions[0]._replace(read_blocks=lambda: blocks)
        is_cancelled = False
        is_in_memory = self.row_count is not None
        default_bytes = 0 if is_in_memory else DEFAULT_PARTITION_BYTES
        budget = MemoryBudget(result_bytes=0 if is_in_memory else None)

        def has_capacity(pending: list[tuple[int, Partition]]) -> bool:
            return budget.has_capacity([x.byte_count or default_bytes for _, x in pending])

        def map_partition(indexed: tuple[int, Partition]) -> deque[tuple[int, Result]]:
            partition_index, partition = indexed
            results: deque[tuple[int, Result]] = deque()
            for block_index, block in enumerate(partition.read_blocks()):
                if is_cancelled:
                    break
                key = partition_index, block_index
                result = function(ScanBlock(key, block, self.schema))
                results.append((block.row_count, result))
                advance(block.row_count)
            return results

        is_empty = True
        with (
            close_on_exit(partitions),
            open_progress_bar(progress, self.row_count, "rows") as advance,
            closing(
                ordered_map(map_partition, enumerate(partitions), self._threads, has_capacity)
            ) as mapped,
        ):
            try:
                for results in mapped:
                    budget.record_result(sum(measure_bytes(result) for _, result in results))
                    is_empty = is_empty and not results
                    while results:  # No reference to a merged result may remain here.
                        self.scanned_row_count += results[0][0]
                        yield results.popleft()[1]
            finally:
                is_cancelled = True
        if is_empty:
            yield function(ScanBlock((0, 0), Block(0, {}), self.schema))
