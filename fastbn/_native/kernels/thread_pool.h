/* A parallel loop on threads that persist between calls.
 *
 * Waking a thread takes tens of microseconds. A new one can take milliseconds to run, because the
 * scheduler often queues it on the core of its creator. Idle workers block, and are joined before a
 * fork. Include this file only in thread_pool.pyx, so that a process has one pool. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define WORKER_STACK_BYTES (8 << 20)
/* The caller polls this many times for the last tasks before it blocks: tens of microseconds. */
#define SPIN_COUNT 100000

typedef void pool_task_t(void *context, int64_t index);

typedef struct {
    pool_task_t *function;
    void *context;
    int64_t count;
    _Atomic int64_t next_index;
    _Atomic int32_t running_count; /* of the workers that have joined the loop and not left it */
    pthread_cond_t on_finish;
} parallel_loop_t;

/* `pool_mutex` protects every field. */
typedef struct pool_worker {
    pthread_t thread;
    pthread_cond_t on_request;
    parallel_loop_t *request; /* the loop to join, or NULL */
    bool is_stopped;
    struct pool_worker *next; /* in `idle_workers`, or among the workers of one loop */
} pool_worker_t;

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static pool_worker_t *idle_workers;

static void run_pending_tasks(parallel_loop_t *loop) {
    for (int64_t index; (index = loop->next_index++) < loop->count;)
        loop->function(loop->context, index);
}

static void *run_worker(void *argument) {
    pool_worker_t *worker = argument;
    pthread_mutex_lock(&pool_mutex);
    while (!worker->is_stopped) {
        parallel_loop_t *loop = worker->request;
        if (!loop) {
            pthread_cond_wait(&worker->on_request, &pool_mutex);
            continue;
        }
        worker->request = NULL;
        loop->running_count++;
        pthread_mutex_unlock(&pool_mutex);
        run_pending_tasks(loop);
        pthread_mutex_lock(&pool_mutex);
        if (!--loop->running_count) pthread_cond_signal(&loop->on_finish);
    }
    pthread_mutex_unlock(&pool_mutex);
    return NULL;
}

/* Moves a new thread off the caller's core, and then restores its affinity. */
static void migrate_thread(pthread_t thread) {
#ifdef __linux__
    cpu_set_t allowed, others;
    const int core = sched_getcpu();
    if (core < 0 || core >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(core, &others);
    if (CPU_COUNT(&others) && !pthread_setaffinity_np(thread, sizeof others, &others))
        pthread_setaffinity_np(thread, sizeof allowed, &allowed);
#else
    (void)thread;
#endif
}

/* Returns NULL if another thread cannot be created. */
static pool_worker_t *create_worker(void) {
    pool_worker_t *worker = calloc(1, sizeof *worker);
    if (!worker) return NULL;
    pthread_cond_init(&worker->on_request, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    const int error = pthread_create(&worker->thread, &attributes, run_worker, worker);
    pthread_attr_destroy(&attributes);
    if (error) {
        pthread_cond_destroy(&worker->on_request);
        free(worker);
        return NULL;
    }
    migrate_thread(worker->thread);
    return worker;
}

/* Returns a list of up to `count` workers, each of which is requested to join `loop`. */
static pool_worker_t *acquire_workers(parallel_loop_t *loop, int64_t count) {
    pool_worker_t *workers = NULL;
    while (count--) {
        pthread_mutex_lock(&pool_mutex);
        pool_worker_t *worker = idle_workers;
        if (worker) idle_workers = worker->next;
        pthread_mutex_unlock(&pool_mutex);
        if (!worker && !(worker = create_worker())) break;
        pthread_mutex_lock(&pool_mutex);
        worker->request = loop, worker->next = workers;
        pthread_mutex_unlock(&pool_mutex);
        pthread_cond_signal(&worker->on_request);
        workers = worker;
    }
    return workers;
}

/* Waits for the workers that have joined `loop`, but not for those that are still waking. */
static void release_workers(parallel_loop_t *loop, pool_worker_t *workers) {
    for (int spin = 0; spin < SPIN_COUNT && loop->running_count; spin++) continue;
    pthread_mutex_lock(&pool_mutex);
    for (pool_worker_t *worker = workers; worker; worker = worker->next) worker->request = NULL;
    while (loop->running_count) pthread_cond_wait(&loop->on_finish, &pool_mutex);
    while (workers) {
        pool_worker_t *worker = workers;
        workers = worker->next;
        worker->next = idle_workers, idle_workers = worker;
    }
    pthread_mutex_unlock(&pool_mutex);
}

/* Calls `function` with each index below `count`, on the caller's thread and on up to
 * `thread_count - 1` others. The tasks start in order, and the caller runs the first. Several
 * threads may call this at once. */
static void run_parallel_loop(pool_task_t *function, void *context, int64_t count,
                              int64_t thread_count) {
    if (count < 1) return;
    parallel_loop_t loop = {function, context, count, 1, .on_finish = PTHREAD_COND_INITIALIZER};
    if (thread_count > count) thread_count = count;
    pool_worker_t *workers = thread_count > 1 ? acquire_workers(&loop, thread_count - 1) : NULL;
    function(context, 0);
    run_pending_tasks(&loop);
    if (workers) release_workers(&loop, workers);
    pthread_cond_destroy(&loop.on_finish);
}

#ifndef _WIN32

/* Joins the idle workers, so that the process forks without them, and holds `pool_mutex`. The
 * workers of a loop in progress are known only to its caller, which the child does not inherit. */
static void prepare_fork(void) {
    pthread_mutex_lock(&pool_mutex);
    while (idle_workers) {
        pool_worker_t *worker = idle_workers;
        idle_workers = worker->next;
        worker->is_stopped = true;
        pthread_cond_signal(&worker->on_request);
        pthread_mutex_unlock(&pool_mutex);
        pthread_join(worker->thread, NULL);
        pthread_cond_destroy(&worker->on_request);
        free(worker);
        pthread_mutex_lock(&pool_mutex);
    }
}

static void finish_fork(void) { pthread_mutex_unlock(&pool_mutex); }

static int register_fork_handlers(void) {
    return pthread_atfork(prepare_fork, finish_fork, finish_fork);
}

#else

static int register_fork_handlers(void) { return 0; }

#endif
