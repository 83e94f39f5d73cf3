/* A lock-free hash table from a tag and a list of indices to a value.
 *
 * Each value is a pure function of its key, so a race only computes it twice, and no result depends
 * on what is cached. A full cache is flushed when no other worker is running. */
#pragma once

#include "../inference/random.h"
#include "state.h"

#define BUCKETS_PER_NODE 1024

/* The first member of each cached struct. */
typedef struct cache_entry {
    struct cache_entry *next;
    const int32_t *members;
    int32_t tag, member_count;
} cache_entry_t;

struct cache {
    _Atomic int64_t byte_count;
    int64_t max_bytes;
    char padding[CACHE_LINE]; /* keeps the writes of byte_count from the readers' line */
    uint64_t bucket_mask;
    _Atomic(cache_entry_t *) buckets[];
};

/* Returns NULL if out of memory. */
static cache_t *create_cache(const problem_t *problem) {
    const int64_t max_bytes = problem->max_cache_bytes / CACHE_COUNT;
    int64_t bucket_count = 64;
    while (bucket_count < MIN((int64_t)problem->node_count * BUCKETS_PER_NODE, max_bytes / 128))
        bucket_count *= 2;
    cache_t *cache = calloc(1, sizeof *cache + bucket_count * sizeof *cache->buckets);
    if (!cache) return NULL;
    cache->byte_count = bucket_count * sizeof *cache->buckets;
    cache->max_bytes = max_bytes;
    cache->bucket_mask = bucket_count - 1;
    return cache;
}

INLINE bool is_cache_full(const search_t *search, int cache) {
    return search->caches[cache]->byte_count > search->caches[cache]->max_bytes;
}

INLINE _Atomic(cache_entry_t *) *get_bucket(cache_t *cache, int32_t tag, const int32_t *members,
                                            int32_t count) {
    uint64_t hash = tag;
    for (int32_t index = 0; index < count; index++) hash = hash * RANDOM_STEP + members[index] + 1;
    return &cache->buckets[mix_bits(hash) & cache->bucket_mask];
}

static void *find_entry(const search_t *search, int cache, int32_t tag, const int32_t *members,
                        int32_t count) {
    cache_entry_t *entry = *get_bucket(search->caches[cache], tag, members, count);
    for (; entry; entry = entry->next) {
        if (entry->tag != tag || entry->member_count != count) continue;
        int32_t index = 0;
        while (index < count && entry->members[index] == members[index]) index++;
        if (index == count) break;
    }
    return entry;
}

static void *allocate_cached(worker_t *worker, int cache, int64_t bytes) {
    page_t **pages = &worker->cache_pages[cache], *previous = *pages;
    void *memory = arena_allocate(pages, bytes, *worker->on_abort);
    if (*pages != previous) worker->search->caches[cache]->byte_count += (*pages)->size;
    return memory;
}

/* Publishes `entry`, whose value is complete. It and `members` are from allocate_cached. */
static void publish_entry(worker_t *worker, int cache, cache_entry_t *entry, int32_t tag,
                          const int32_t *members, int32_t count) {
    _Atomic(cache_entry_t *) *bucket =
        get_bucket(worker->search->caches[cache], tag, members, count);
    *entry = (cache_entry_t){*bucket, members, tag, count};
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry)) {
    }
}

/* Publishes `entry` with a copy of `members`. */
static void insert_entry(worker_t *worker, int cache, cache_entry_t *entry, int32_t tag,
                         const int32_t *members, int32_t count) {
    int32_t *copy = allocate_cached(worker, cache, count * sizeof *copy);
    for (int32_t index = 0; index < count; index++) copy[index] = members[index];
    publish_entry(worker, cache, entry, tag, copy, count);
}

/* Empties the cache. Returns the list of its pages, which the caller frees. */
static page_t *clear_cache(search_t *search, int cache_index) {
    cache_t *cache = search->caches[cache_index];
    cache->byte_count = (cache->bucket_mask + 1) * sizeof *cache->buckets;
    memset((void *)cache->buckets, 0, cache->byte_count);
    page_t *pages = NULL, **tail = &pages;
    for (int32_t index = 0; index < search->problem->thread_count; index++) {
        *tail = search->workers[index].cache_pages[cache_index];
        search->workers[index].cache_pages[cache_index] = NULL;
        while (*tail) tail = &(*tail)->previous;
    }
    return pages;
}

typedef struct additions additions_t;

/* A value of the family cache, whose tag is the child and whose members are the parents. */
struct scored_family {
    cache_entry_t key;
    double score;
    /* Each is NULL until it is first needed. `reduced` is the best family with one parent less, or
     * this one if it is better. */
    _Atomic(scored_family_t *) reduced;
    _Atomic(const additions_t *) additions;
};

static scored_family_t *insert_family(worker_t *worker, int32_t child, const int32_t *parents,
                                      int32_t count, double score) {
    scored_family_t *family = allocate_cached(worker, FAMILY_CACHE, sizeof *family);
    *family = (scored_family_t){.score = score};
    insert_entry(worker, FAMILY_CACHE, &family->key, child, parents, count);
    return family;
}

/* Invalidates all families but the retained. Within a task it does nothing. */
static void flush_full_caches(worker_t *worker) {
    search_t *search = worker->search;
    if (worker->is_in_task) return;
    if (is_cache_full(search, TABLE_CACHE)) {
        page_t *pages = clear_cache(search, TABLE_CACHE);
        free_pages(&pages);
    }
    if (!is_cache_full(search, FAMILY_CACHE)) return;
    /* The old pages go on the scratch stack, so that they are freed even after an abort. */
    const scratch_mark_t mark = mark_scratch(worker);
    page_t *pages = clear_cache(search, FAMILY_CACHE), **tail = &pages;
    while (*tail) tail = &(*tail)->previous;
    *tail = worker->scratch;
    worker->scratch = pages;
    for (int64_t index = 0; index < search->retained_count; index++) {
        const scored_family_t *old = search->retained[index];
        if (!old) continue;
        const cache_entry_t key = old->key;
        scored_family_t *family =
            find_entry(search, FAMILY_CACHE, key.tag, key.members, key.member_count);
        search->retained[index] =
            family ? family
                   : insert_family(worker, key.tag, key.members, key.member_count, old->score);
    }
    release_scratch(worker, mark);
}
