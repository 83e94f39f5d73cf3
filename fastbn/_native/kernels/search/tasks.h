/* Runs independent tasks on the workers, each of which takes a thread of thread_pool.h. */
#pragma once

#include <pthread.h>

#include "cache.h"

typedef void task_function_t(worker_t *worker, void *context, int64_t task);

typedef struct {
    search_t *search;
    task_function_t *function;
    void *context;
    int64_t count;
    _Atomic int64_t next;
    int32_t running_count; /* of the workers other than the caller's */
    bool is_closed;        /* whether it is too late for a worker to start */
    pthread_mutex_t mutex;
    pthread_cond_t on_finish;
} task_queue_t;

/* Calls `function`, and catches its abort. */
static void run_guarded(worker_t *worker, task_function_t *function, void *context, int64_t task) {
    jmp_buf on_abort, *const outer = worker->on_abort;
    const scratch_mark_t mark = mark_scratch(worker);
    worker->on_abort = &on_abort;
    switch (setjmp(on_abort)) {
        case 0: function(worker, context, task); break;
        case ABORT_OUT_OF_MEMORY:
            worker->search->status = OUT_OF_MEMORY;
            worker->search->is_stopped = true;
    }
    worker->on_abort = outer;
    release_scratch(worker, mark);
}

/* Runs at least one task if any is left, and returns early when a cache needs a flush. */
static void drain_queue(worker_t *worker, task_queue_t *queue) {
    const search_t *search = worker->search;
    for (int64_t task; !search->is_stopped && (task = queue->next++) < queue->count;) {
        worker->is_in_task = true;
        run_guarded(worker, queue->function, queue->context, task);
        worker->is_in_task = false;
        if (is_cache_full(search, FAMILY_CACHE) || is_cache_full(search, TABLE_CACHE)) break;
    }
}

/* Polls the caller until the workers that have started finish. */
static void wait_for_workers(task_queue_t *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true;
    while (queue->running_count) {
        poll_caller(queue->search);
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        const int64_t nanoseconds = deadline.tv_nsec + (int64_t)(1e9 * POLL_SECONDS);
        deadline.tv_sec += nanoseconds / 1000000000;
        deadline.tv_nsec = nanoseconds % 1000000000;
        pthread_cond_timedwait(&queue->on_finish, &queue->mutex, &deadline);
    }
    pthread_mutex_unlock(&queue->mutex);
}

/* Drains the queue as worker `index`. Worker 0 is on the caller's thread. */
static void run_worker(void *context, int64_t index) {
    task_queue_t *queue = context;
    worker_t *worker = &queue->search->workers[index];
    if (!index) {
        drain_queue(worker, queue);
        wait_for_workers(queue);
        return;
    }
    pthread_mutex_lock(&queue->mutex);
    const bool is_closed = queue->is_closed;
    queue->running_count += !is_closed;
    pthread_mutex_unlock(&queue->mutex);
    if (is_closed) return;
    drain_queue(worker, queue);
    pthread_mutex_lock(&queue->mutex);
    queue->running_count--;
    pthread_cond_signal(&queue->on_finish);
    pthread_mutex_unlock(&queue->mutex);
}

/* Do not call within a task. It may flush the caches between tasks. */
static void run_tasks(worker_t *worker, task_function_t *function, void *context, int64_t count) {
    task_queue_t queue = {worker->search, function, context, count,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .on_finish = PTHREAD_COND_INITIALIZER};
    while (queue.next < count) {
        const int32_t thread_count = MIN(worker->problem->thread_count, count - queue.next);
        queue.is_closed = false;
        worker->problem->kernels.run_tasks(run_worker, &queue, thread_count, thread_count);
        abort_if_stopped(worker);
        flush_full_caches(worker);
    }
}
