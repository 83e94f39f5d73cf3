"""The native threads of the process, which other modules use through `run_tasks`."""

from libc.stdint cimport int64_t


cdef extern from "thread_pool.h" nogil:
    void run_parallel_loop(task_t *function, void *context, int64_t count, int64_t thread_count)
    int register_fork_handlers()

if register_fork_handlers():
    raise MemoryError


cdef void run_tasks(
    task_t *function, void *context, int64_t count, int64_t thread_count
) noexcept nogil:
    run_parallel_loop(function, context, count, thread_count)
