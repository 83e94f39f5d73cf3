"""The memory budget of a pass, which limits the partitions that are in progress at a time."""

from collections.abc import Iterable

BUDGET_BYTES = 224 * 2**20
"""For the partitions that are being read and the results that are not yet merged."""
DEFAULT_PARTITION_BYTES = 16 * 2**20
"""Assumed for a partition that must be decoded, unless its source gives an estimate."""
MIN_PENDING_COUNT = 2
"""This many partitions may be in progress, even if they exceed the budget."""
MAX_PARALLEL_RESULT_BYTES = 200 * 2**20
"""Above this size of a result, only one partition is in progress."""
RESULT_OVERHEAD = 2
"""The ratio of the memory that computes a result, such as 32-bit counts, to the result's size."""


class MemoryBudget:
    """Only the thread that submits the partitions may call it. It affects no result."""

    def __init__(self, result_bytes: int | None) -> None:
        """If `result_bytes` is None, few partitions start until one result has been measured."""
        self._result_bytes = result_bytes

    def record_result(self, byte_count: int) -> None:
        self._result_bytes = max(self._result_bytes or 0, byte_count)

    def has_capacity(self, pending_bytes: list[int]) -> bool:
        """Return whether one more partition, as large as the last pending one, may start."""
        if (self._result_bytes or 0) > MAX_PARALLEL_RESULT_BYTES:
            return not pending_bytes
        if len(pending_bytes) < MIN_PENDING_COUNT:
            return True
        if self._result_bytes is None:
            return False
        result_bytes = RESULT_OVERHEAD * self._result_bytes * (len(pending_bytes) + 1)
        return sum(pending_bytes) + pending_bytes[-1] + result_bytes <= BUDGET_BYTES


def compute_max_result_count(result_bytes: int) -> int:
    """Return how many results of in-memory rows may be in progress, if each has `result_bytes`."""
    if result_bytes > MAX_PARALLEL_RESULT_BYTES:
        return 1
    return max(BUDGET_BYTES // (RESULT_OVERHEAD * result_bytes + 1), MIN_PENDING_COUNT)


def sum_bytes(results: Iterable[object]) -> int:
    """Return the total `nbytes` of `results`. One without that attribute is assumed to be small."""
    return sum(getattr(result, "nbytes", 0) for result in results)
