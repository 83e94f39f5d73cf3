from libc.stdint cimport int64_t

ctypedef void task_t(void *context, int64_t index) noexcept nogil

cdef void run_tasks(
    task_t *function, void *context, int64_t count, int64_t thread_count
) noexcept nogil
