"""The rows and sequence ids that remain of each block, to count and validate across blocks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Array
from fastbn.data.sequences.batch import SequenceBatch, SequenceOrderError
from fastbn.data.sequences.grid import IntervalCounts
from fastbn.data.sequences.ids import SequenceIds
from fastbn.statistics.tables import Tables, add_in_order

MAX_LISTED_IDS = 1024
"""A block with more sequences than this, in increasing order, keeps only the range of their ids."""


class BlockBoundary(NamedTuple):
    """The data that is retained after a block is counted."""

    rows: SequenceBatch
    """Its first rows, which are not yet counted, and its last."""
    started_ids: SequenceIds | range | None
    """The sequences that start after its first row."""
    location: str
    intervals: IntervalCounts
    """Between its rows."""


class PartialStatistics(NamedTuple):
    """The statistics of consecutive blocks, without the first rows of each."""

    tables: Tables
    boundaries: Sequence[BlockBoundary]


def merge_partial_statistics(results: Iterable[PartialStatistics]) -> PartialStatistics:
    boundaries: list[BlockBoundary] = []

    def iter_tables() -> Iterator[Tables]:
        for result in results:
            boundaries.extend(result.boundaries)
            yield result.tables

    return PartialStatistics(add_in_order(iter_tables()), boundaries)


def collect_started_ids(
    ids: SequenceIds, starts: Array, start_count: int, has_decrease: bool, can_sort: bool
) -> SequenceIds | range:
    """Return the ids of the sequences that start after the first row, or a range that has them.

    A range with unused ids may cause a spurious `SequenceOrderError`, so it needs `can_sort`.
    """
    if start_count > MAX_LISTED_IDS and not has_decrease and ids.names is None:
        id_range = range(int(ids.codes[0]) + 1, int(ids.codes[-1]) + 1)
        if can_sort or id_range.stop - id_range.start == start_count:
            return id_range
    if has_decrease:  # Detect interleaved rows now, before a long pass keeps an id for each.
        require_distinct_ids([ids.take_rows(np.flatnonzero(starts[: 64 * MAX_LISTED_IDS]) + 1)])
    return ids.take_rows(np.flatnonzero(starts) + 1 if start_count else np.empty(0, int))


def require_distinct_ids(started_ids: Sequence[SequenceIds | range | None]) -> SequenceIds:
    """Reject a sequence that starts twice, and return the ids that are not given as a range."""
    listed_ids = SequenceIds.concatenate([x for x in started_ids if isinstance(x, SequenceIds)])
    ranges = [ids for ids in started_ids if isinstance(ids, range)]
    if ranges and listed_ids.names is not None:
        raise SequenceOrderError.from_cause(
            "the ids of the sequences are integers in only some parts of the data"
        )
    minima = np.sort(np.append(listed_ids.codes, np.array([x[0] for x in ranges], np.int64)))
    maxima = np.sort(np.append(listed_ids.codes, np.array([x[-1] for x in ranges], np.int64)))
    if len(overlaps := np.flatnonzero(minima[1:] <= maxima[:-1])):
        name = SequenceIds(minima[1:], listed_ids.names).get_id(int(overlaps[0]))
        raise SequenceOrderError.from_cause(f"sequence {name!r} resumes after rows of another")
    return listed_ids
