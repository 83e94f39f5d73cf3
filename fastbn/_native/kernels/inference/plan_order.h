/* The order in which a plan eliminates the unknown discrete nodes of a group. */
#pragma once

#include "order.h"
#include "planner.h"

/* A group of this many discrete nodes is not searched for an order, if the reverse order's cliques
 * have at most MAX_CLIQUE_GROWTH times the cells of its factors. */
#define MIN_LARGE_GROUP_NODES 128
#define MAX_CLIQUE_GROWTH 4

/* The unknown discrete nodes of a group, and the factors over them. */
typedef struct {
    const int32_t *nodes; /* the retained ones come first */
    int32_t node_count;
    factor_t *factors;
    int32_t factor_count;
    double max_cells;
} group_t;

/* Tries the reverse of the key's order, which is breadth first and so is optimal for a chain or a
 * polytree. It takes linear time. Returns false if its cliques are much larger than the factors. */
static bool order_in_reverse(planner_t *planner, const group_t *group, int32_t *axes,
                             int32_t *order) {
    const int32_t count = group->node_count;
    factor_t **buckets = memset(ALLOCATE_SCRATCH(factor_t *, count), 0, count * sizeof *buckets);
    for (int32_t step_index = 0; step_index < count; step_index++) {
        order[step_index] = count - 1 - step_index;
        planner->positions[group->nodes[order[step_index]]] = step_index;
    }
    double budget = 0;
    for (int32_t index = 0; index < group->factor_count; index++) {
        factor_t *factor = &group->factors[index];
        budget += MAX_CLIQUE_GROWTH * count_cells(planner, factor->axes, factor->count);
        put_in_bucket(planner, factor, buckets);
    }
    budget = MIN(budget, group->max_cells);
    for (int32_t step_index = 0; step_index < count; step_index++) {
        int32_t axis_count = 1;
        axes[0] = group->nodes[order[step_index]];
        for (const factor_t *factor = buckets[step_index]; factor; factor = factor->next)
            for (int axis = 0; axis < factor->count; axis++)
                append_unique(axes, &axis_count, factor->axes[axis]);
        if ((budget -= count_cells(planner, axes, axis_count)) < 0) return false;
        factor_t *message = ALLOCATE_SCRATCH(factor_t, 1);
        *message =
            (factor_t){.count = axis_count - 1, .axes = ALLOCATE_SCRATCH(int32_t, axis_count)};
        memcpy(message->axes, axes + 1, message->count * sizeof *axes);
        put_in_bucket(planner, message, buckets);
    }
    return true;
}

/* Greedy search, in time quadratic in the nodes. Returns false if the group is too large or its
 * treewidth too high. */
static bool order_by_search(planner_t *planner, const group_t *group, int32_t *order) {
    const int32_t count = group->node_count, words = (count + 63) / 64;
    if (count > MAX_GROUP_NODES) return false;
    uint64_t *adjacency =
        memset(ALLOCATE_SCRATCH(uint64_t, count *words), 0, count * words * sizeof *adjacency);
    int32_t *sizes = ALLOCATE_SCRATCH(int32_t, count), retained_count = 0;
    for (int32_t index = 0; index < count; index++) {
        retained_count += is_retained(planner, group->nodes[index]);
        sizes[index] = planner->nodes[group->nodes[index]].size;
        planner->positions[group->nodes[index]] = index;
    }
    for (const factor_t *factor = group->factors; factor < group->factors + group->factor_count;
         factor++)
        for (int first = 0; first < factor->count; first++)
            for (int second = 0; second < factor->count; second++) {
                int32_t index = planner->positions[factor->axes[second]];
                uint64_t *row = adjacency + planner->positions[factor->axes[first]] * words;
                row[index / 64] |= 1ull << index % 64;
            }
    const double cells =
        search_order(count, count, retained_count, sizes, adjacency, group->max_cells, order);
    if (cells < 0) longjmp(planner->on_failure, 1);
    return cells < INFINITY;
}
