"""The block sizes of in-memory data. If they affect rounding, they depend only on the data."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from fastbn.data.batch import Block, Partition
from fastbn.data.encoding.block import measure_row_bytes
from fastbn.data.schema import ScanSchema

type BlockReader = Callable[[int, int], Block]
"""Returns the rows from a start index to a stop index."""

SAMPLE_ROW_COUNT = 256
MAX_ENCODED_BLOCK_BYTES = 12 * 2**20
"""Allocation limit per thread. It is doubled if a block would have under MIN_PARTITION_ROWS."""
MAX_ROWS = 2**21
"""Bounds the kernels' per-row allocations."""
MAX_BYTES = 2**29
"""Bounds the input of a block, and so the latency of Ctrl-C."""

# Each column of a block has a fixed cost, so splitting for parallelism stops at this size.
MIN_PARTITION_BYTES = 5 * 2**20
MIN_PARTITION_ROWS = 2**15
# The partition count and size to aim for if they must not depend on the thread count.
TARGET_PARTITION_COUNT = 8
TARGET_PARTITION_BYTES = 32 * 2**20
MIN_SLICE_BYTES = 2**19
"""Replaces MIN_PARTITION_BYTES for native threads, which take a slice in tens of microseconds."""
ENCODED_SLICE_BYTES = 2**21
"""The allocation of a slice to aim for, so that its codes are counted while they are in cache."""
MIN_SLICE_TO_TABLE_RATIO = 32
"""Slices grow with the tables, which each one clears and adds."""
# Cores run at different speeds, so each thread gets several slices, if they have this much input.
THREAD_SLICE_COUNT = 8
MIN_BALANCED_SLICE_BYTES = 4 * 2**20
MAX_LARGE_BLOCK_ROWS = 2**24
"""Bounds what is allocated for a whole large block, such as the bitmap of a masked array."""


@dataclass(slots=True)
class InMemoryRows:
    """The partitions of in-memory data, which are computed only if they are iterated over."""

    row_count: int
    read_large_blocks: Callable[[], Iterable[Block]]
    """Returns the same rows in as few blocks as possible, for a kernel that slices them."""
    split_rows: Callable[[], Iterable[Partition]]

    def __iter__(self) -> Iterator[Partition]:
        return iter(self.split_rows())


def read_consecutive_blocks(row_count: int, step: int, read_block: BlockReader) -> Iterator[Block]:
    for start in range(0, max(row_count, 1), step):
        yield read_block(start, min(start + step, row_count))


def compute_block_row_count(row_bytes: int, allocated_row_bytes: int) -> int:
    """Return the maximum rows per block, given a row's input size and its encoding's allocation."""
    row_count = MAX_ENCODED_BLOCK_BYTES // max(allocated_row_bytes, 1)
    row_count = max(row_count, min(2 * row_count, MIN_PARTITION_ROWS))
    return max(min(MAX_BYTES // max(row_bytes, 1), row_count, MAX_ROWS), 1024)


def fits_one_block(row_count: int, schema: ScanSchema, byte_count: float = inf) -> bool:
    """Return whether the rows are too few to split. Their size is at most `byte_count`."""
    is_small = row_count < 2 * MIN_PARTITION_ROWS or byte_count < 2 * MIN_PARTITION_BYTES
    return is_small and row_count <= compute_block_row_count(0, _get_copied_row_bytes(schema))


def _get_copied_row_bytes(schema: ScanSchema) -> int:
    return len(schema.discrete) + 8 * len(schema.continuous)


def compute_step(
    row_count: int, read_block: BlockReader, schema: ScanSchema, is_copied: bool = False
) -> int:
    """Return the rows per block, from a sample. If `is_copied`, no column is used in place."""
    sample = read_block(0, min(row_count, SAMPLE_ROW_COUNT))
    row_bytes, allocated = measure_row_bytes(sample, schema)
    if is_copied:
        allocated = max(allocated, _get_copied_row_bytes(schema))
    return divide_rows(row_count, row_bytes, allocated, schema.get_thread_count)


def divide_rows(
    row_count: int,
    row_bytes: int,
    allocated_row_bytes: int,
    get_thread_count: Callable[[], int] | None = None,
    min_bytes: int | None = None,
    max_step: float = inf,
) -> int:
    """Return the rows per block of equal blocks, whose number divides evenly among threads.

    Only the size limits make a block smaller than `min_bytes`, by default MIN_PARTITION_BYTES.
    """
    max_step = int(min(compute_block_row_count(row_bytes, allocated_row_bytes), max_step))
    count = max(-(-row_count // max_step), 1)
    total_bytes = row_count * row_bytes
    max_count = min(
        total_bytes // (min_bytes or MIN_PARTITION_BYTES), row_count // MIN_PARTITION_ROWS
    )
    if max_count > 1:
        if get_thread_count:
            multiple = min(max_count, get_thread_count())
        else:
            target_count = max(TARGET_PARTITION_COUNT, total_bytes // TARGET_PARTITION_BYTES)
            multiple = 1 << (min(max_count, target_count).bit_length() - 1)
        count = -(-count // multiple) * multiple
    # A multiple of 64 rows is aligned to cache lines of int8 codes, and to Arrow's bitmap bytes.
    return -(-max(row_count, 1) // (64 * count)) * 64


def compute_slice_step(
    row_count: int, row_bytes: int, allocated_row_bytes: int, table_bytes: int, schema: ScanSchema
) -> int:
    """Return the rows per slice of a large block, if each slice fills tables of `table_bytes`."""
    max_step, amortizing_bytes = inf, MIN_SLICE_TO_TABLE_RATIO * table_bytes
    if allocated_row_bytes:
        max_step = max(ENCODED_SLICE_BYTES, amortizing_bytes) // allocated_row_bytes
    if schema.get_thread_count and (thread_count := schema.get_thread_count()) > 1:
        min_step = max(MIN_BALANCED_SLICE_BYTES, amortizing_bytes) // max(row_bytes, 1)
        max_step = min(max_step, max(row_count // (THREAD_SLICE_COUNT * thread_count), min_step))
    max_step = max(max_step, MIN_PARTITION_ROWS)
    min_bytes = max(MIN_SLICE_BYTES, table_bytes)
    return divide_rows(
        row_count, row_bytes, allocated_row_bytes, schema.get_thread_count, min_bytes, max_step
    )


def split_rows(
    row_count: int, step: int, read_block: BlockReader, first_row: int = 0
) -> list[Partition]:
    def read_blocks(start: int) -> list[Block]:
        return [read_block(start, min(start + step, row_count))]

    return [
        Partition(partial(read_blocks, start), min(step, row_count - start))
        for start in range(first_row, max(row_count, 1), step)
    ]
