/* Finds parents that gain only together, such as rare inputs of an AND gate. select_parents adds
 * one parent at a time and misses them. */
#pragma once

#include "merging.h"

/* For each node, this many of the best candidates are added even if they lower the score. */
#define TRIAL_PARENTS 8

typedef struct {
    const order_t *best;
    scored_family_t **changes;
} joint_search_t;

/* Returns the nodes that can be parents of `child` without creating a cycle. */
static predecessors_t find_nondescendants(worker_t *worker, const order_t *order, int32_t child) {
    const int32_t node_count = worker->problem->node_count;
    int32_t *is_descendant = ZEROED(int32_t, node_count);
    is_descendant[child] = true;
    for (int32_t position = order->positions[child] + 1; position < node_count; position++) {
        const cache_entry_t *key = &order->families[order->nodes[position]]->key;
        for (int32_t index = 0; index < key->member_count; index++)
            is_descendant[key->tag] |= is_descendant[key->members[index]];
    }
    return (predecessors_t){.positions = is_descendant, .limit = 1, .toggled = -1};
}

static void find_joint_parents(worker_t *worker, void *context, int64_t child) {
    const joint_search_t *joint = context;
    const int32_t node_count = worker->problem->node_count;
    const double tolerance = worker->search->tolerance;
    const predecessors_t candidates = find_nondescendants(worker, joint->best, child);
    scored_family_t *const family = joint->best->families[child], *best = family;
    double *gains = SCRATCH(double, node_count);
    compute_gains(worker, family, gains);
    for (int attempt = 0; attempt < TRIAL_PARENTS; attempt++) {
        int32_t first = -1;
        double first_gain = -INFINITY;
        for (int32_t node = 0; node < node_count; node++)
            if (gains[node] > first_gain + tolerance && is_predecessor(candidates, node))
                first_gain = gains[first = node];
        if (first < 0) break;
        gains[first] = -INFINITY;
        scored_family_t *next = try_parent(worker, family, first, candidates);
        if (next->score > best->score + tolerance) best = next;
    }
    /* A smaller gain is expected under independence from the best of so many pairs. */
    joint->changes[child] = best->score > family->score + log(node_count) ? best : NULL;
}

/* Returns whether the score of `best` increased. `changes` must be retained. */
static bool merge_joint_parents(worker_t *worker, order_t *best, scored_family_t **changes) {
    const int32_t node_count = worker->problem->node_count;
    run_tasks(worker, find_joint_parents, &(joint_search_t){best, changes}, node_count);
    /* The inputs and the output of an XOR gate all select each other, so each is merged alone. */
    const scratch_mark_t mark = mark_scratch(worker);
    scored_family_t **single_change = ZEROED(scored_family_t *, node_count);
    bool is_improved = false;
    for (int32_t node = 0; node < node_count; node++) {
        if (!changes[node]) continue;
        single_change[node] = changes[node];
        is_improved |= merge_changes(worker, best, single_change);
        single_change[node] = changes[node] = NULL;
    }
    release_scratch(worker, mark);
    return is_improved;
}
