/* The types of a plan, and the state and the helpers with which one is built. */
#pragma once

#include "arena.h"
#include "block.h"

/* A factor that is computed per row, over the unknown discrete cells of some families: one sparse
 * table, or the Gaussian families connected by unknown values, which are integrated out. */
typedef struct {
    int32_t *families, *values, *axes; /* nodes; the unknown values come children first */
    int32_t family_count, value_count, axis_count, cells, offset;
    int32_t bandwidth; /* of the triangular system over the values, with its diagonal */
} component_t;

typedef struct {
    int32_t node;   /* the node of a table; or -1 for a component or a message */
    int32_t offset; /* of a component or a message, in the solver's factors */
    int32_t *index; /* for each indexed cell of the clique; then a stride for each outer axis */
} input_t;

/* Multiplies its inputs into a clique, and sums its node out of that to produce a message. The
 * clique's axes are the node, which changes fastest, and then those of the message. */
typedef struct {
    int32_t node, size, axis_count, outer_count, input_count;
    int32_t indexed_cells, cells, clique, message;
    int32_t *axes;
    input_t *inputs;
} step_t;

typedef struct plan {
    int32_t *key;
    component_t *components;
    step_t *steps;
    int32_t key_length, component_count, step_count;
    int32_t factor_cells, clique_cells, max_value_count, system_cells, component_cost;
    bool exceeds_limit;
} plan_t;

typedef struct factor {
    struct factor *next; /* in its bucket */
    int32_t node, offset, count;
    int32_t *axes, *strides;
} factor_t;

typedef struct {
    const node_t *nodes;
    const uint8_t *roles; /* of a query, whose plan is not cached; else NULL */
    plan_cache_t *plan_cache;
    page_t *scratch_pages;
    int32_t *positions; /* by node: -1, except for the unknown nodes of the current group */
    bool *is_pending;   /* by node: whether its family is in the key, and in no component yet */
    jmp_buf on_failure;
} planner_t;

#define ALLOCATE_SCRATCH(type, count) \
    (type *)arena_allocate(&planner->scratch_pages, (count) * sizeof(type), planner->on_failure)
#define ALLOCATE_CACHED(type, count)                                             \
    (planner->plan_cache->bytes += (count) * sizeof(type),                       \
     (type *)arena_allocate(&planner->plan_cache->pages, (count) * sizeof(type), \
                            planner->on_failure))
#define COPY_TO_CACHE(items, count) \
    memcpy(ALLOCATE_CACHED(int32_t, count), items, (count) * sizeof(int32_t))

INLINE bool is_retained(const planner_t *planner, int32_t node) {
    return planner->roles && planner->roles[node] & RETAINED;
}

static bool append_unique(int32_t *items, int32_t *count, int32_t item) {
    for (int32_t index = 0; index < *count; index++)
        if (items[index] == item) return false;
    items[(*count)++] = item;
    return true;
}

static double count_cells(const planner_t *planner, const int32_t *axes, int32_t count) {
    double cells = 1;
    for (int32_t axis = 0; axis < count; axis++) cells *= planner->nodes[axes[axis]].size;
    return cells;
}

/* Puts a factor in the bucket of its first eliminated axis. `positions` has each node's step
 * index. */
static void put_in_bucket(const planner_t *planner, factor_t *factor, factor_t **buckets) {
    int32_t step_index = INT32_MAX;
    for (int axis = 0; axis < factor->count; axis++)
        step_index = MIN(step_index, planner->positions[factor->axes[axis]]);
    if (!factor->count) return;
    factor->next = buckets[step_index];
    buckets[step_index] = factor;
}
