"""The pools of Python threads. `_native/kernels/thread_pool.h` has the native one."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING

from fastbn.data.options import validate_thread_count

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_idle_pools: dict[int, ThreadPoolExecutor] = {}
"""By thread count, a pool that no call is using. Reusing it saves a call half a millisecond."""


def resolve_thread_count(threads: int | None) -> int:
    return threads or get_default_thread_count()


def get_default_thread_count() -> int:
    """Return the usable core count, under the CPU affinity and the container's quota."""
    return _count_usable_cores(
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    )


@cache
def _count_usable_cores(affinity: int | None) -> int:
    """Return the core count. It is cached by `affinity`, because the quota is slow to read."""
    from loky import cpu_count

    return int(cpu_count())


def _acquire_pool(thread_count: int) -> ThreadPoolExecutor | None:
    """Return a pool for all the threads but the caller's, or None if Python is exiting."""
    try:
        from concurrent.futures import ThreadPoolExecutor
    except RuntimeError:  # The first import registers an exit handler.
        return None
    return _idle_pools.pop(thread_count, None) or ThreadPoolExecutor(thread_count - 1, "fastbn")


def _release_pool(pool: ThreadPoolExecutor, thread_count: int) -> None:
    """Keep `pool` for the next call, in place of any other."""
    _close_idle_pools()
    if _idle_pools.setdefault(thread_count, pool) is not pool:
        pool.shutdown()


def _close_idle_pools() -> None:
    while _idle_pools:
        with suppress(KeyError):  # Another thread has taken the last one.
            _idle_pools.popitem()[1].shutdown()


def _forget_idle_pools() -> None:
    """Drop a pool that another thread released during the fork, whose threads the child lacks."""
    _idle_pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle_pools, after_in_child=_forget_idle_pools)


def ordered_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None,
    has_capacity: Callable[[list[Item]], bool] = lambda pending_items: True,
    cancel_items: Callable[[], None] = lambda: None,
) -> Generator[Result]:
    """Yield the results in the order of `items`, with at most two items pending per thread.

    An item is submitted only if `has_capacity` of the pending items, which must be True for none.

    The threads then wait for the next call, and are joined before a `fork`. Ctrl-C waits only for
    the items that they have started, after a call of `cancel_items`, which can tell those to end
    early. If a thread cannot start, or Python is exiting, the caller runs the remaining items.
    """
    validate_thread_count(threads)
    items = iter(items)
    first = deque(islice(items, 2))
    threads = 1 if len(first) < 2 else resolve_thread_count(threads)
    items = chain((first.popleft() for _ in range(len(first))), items)
    # The caller is one of the workers. If it only waited, the scheduler would often start two new
    # threads on one core, and leave them there for the whole of a short call.
    pool = _acquire_pool(threads) if threads > 1 else None
    if pool is None:
        yield from map(function, items)
        return

    from concurrent.futures import Future

    def run_in_worker(future: Future[Result], item: Item) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(item))
            except BaseException as error:
                future.set_exception(error)

    def run_in_caller(item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(function(item))
        except Exception as error:  # It is raised when its result is due.
            future.set_exception(error)
        return future

    pending: deque[tuple[Future[Result], Item]] = deque()
    is_pool_open = True

    def submit_items() -> None:
        nonlocal is_pool_open
        while len(pending) < 2 * threads and has_capacity([item for _, item in pending]):
            if not (following := [*islice(items, 1)]):
                break
            # Not the future of `submit`, which can raise after it has queued the item.
            pending.append((Future(), following[0]))
            try:
                pool.submit(run_in_worker, *pending[-1])
            except RuntimeError:
                is_pool_open = False
                pool.shutdown(cancel_futures=True)

    is_complete = False
    try:
        submit_items()
        while pending:
            for index in range(len(pending)):
                if pending[0][0].done():
                    break
                if pending[index][0].cancel():
                    pending[index] = run_in_caller(pending[index][1]), pending[index][1]
            yield pending.popleft()[0].result()
            submit_items()
        is_complete = True
    finally:
        cancel_items()
        if is_complete and is_pool_open:
            _release_pool(pool, threads)
        else:
            pool.shutdown(cancel_futures=True)
