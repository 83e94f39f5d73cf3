/* Merges another graph's families into the best graph. The score is a sum over families, so each
 * connected component of the differences is accepted or rejected separately. */
#pragma once

#include "orders.h"

typedef struct {
    order_t *best;
    /* By node, the family that is not in `best`, or NULL if the graphs agree. */
    scored_family_t **changes;
    /* A component is identified by its root. `roots` is by node, and is -1 without a change. */
    int32_t *roots, *sorted_nodes, *ends;
    double *gains;
    bool *is_applied;
} merge_t;

static int32_t find_root(int32_t *set_parents, int32_t node) {
    while (set_parents[node] != node) node = set_parents[node] = set_parents[set_parents[node]];
    return node;
}

/* Two nodes are connected if the edge between them changed. */
static merge_t find_components(worker_t *worker, order_t *best, scored_family_t **changes) {
    const int32_t node_count = worker->problem->node_count;
    merge_t merge = {best,
                     changes,
                     .roots = SCRATCH(int32_t, node_count),
                     .ends = SCRATCH(int32_t, node_count + 2),
                     .gains = ZEROED(double, node_count),
                     .is_applied = ZEROED(bool, node_count)};
    int32_t *set_parents = SCRATCH(int32_t, node_count);
    for (int32_t node = 0; node < node_count; node++) set_parents[node] = node;
    for (int32_t node = 0; node < node_count; node++) {
        if (!changes[node]) continue;
        const scored_family_t *pair[] = {best->families[node], changes[node]};
        for (int graph = 0; graph < 2; graph++)
            for (int32_t index = 0; index < pair[graph]->key.member_count; index++) {
                const int32_t parent = pair[graph]->key.members[index];
                if (!changes[parent] || has_parent(pair[!graph], parent)) continue;
                const int32_t root = find_root(set_parents, node);
                set_parents[find_root(set_parents, parent)] = root;
            }
    }
    for (int32_t node = 0; node < node_count; node++) {
        const int32_t root = merge.roots[node] = changes[node] ? find_root(set_parents, node) : -1;
        if (root >= 0) merge.gains[root] += changes[node]->score - best->families[node]->score;
    }
    merge.sorted_nodes = sort_by_key(worker, merge.roots, node_count, node_count, merge.ends);
    return merge;
}

static void toggle_component(merge_t *merge, int32_t root) {
    merge->is_applied[root] = !merge->is_applied[root];
    for (int32_t index = root ? merge->ends[root - 1] : 0; index < merge->ends[root]; index++) {
        const int32_t node = merge->sorted_nodes[index];
        scored_family_t *family = merge->best->families[node];
        merge->best->families[node] = merge->changes[node];
        merge->changes[node] = family;
    }
}

/* After sort_order has failed, every VISITING node has a VISITING parent. */
static int32_t find_visiting_parent(const order_t *order, int32_t node) {
    const int32_t *parent = order->families[node]->key.members;
    while (order->positions[*parent] != VISITING) parent++;
    return *parent;
}

/* After sort_order has failed, returns the best component that removes an edge of the cycle, or -1.
 */
static int32_t find_cycle_breaker(const merge_t *merge, int32_t node_count) {
    int32_t start = 0, best = -1;
    while (merge->best->positions[start] != VISITING) start++;
    for (int32_t step = 0; step < node_count; step++)
        start = find_visiting_parent(merge->best, start);
    int32_t node = start;
    do {
        const int32_t parent = find_visiting_parent(merge->best, node), root = merge->roots[node];
        if (root >= 0 && !merge->is_applied[root] && !has_parent(merge->changes[node], parent) &&
            (best < 0 || merge->gains[root] > merge->gains[best]))
            best = root;
        node = parent;
    } while (node != start);
    return best;
}

/* Applies a component, with any others that are needed to break the cycles that it creates, unless
 * together they lower the score. Returns the gain. */
static double apply_component(worker_t *worker, merge_t *merge, int32_t root) {
    const int32_t node_count = worker->problem->node_count;
    const scratch_mark_t mark = mark_scratch(worker);
    int32_t *preferred = SCRATCH(int32_t, node_count), *applied = SCRATCH(int32_t, node_count);
    memcpy(preferred, merge->best->nodes, node_count * sizeof *preferred);
    int32_t applied_count = 0;
    double gain = 0;
    bool is_acyclic = false;
    while (root >= 0 && gain + merge->gains[root] > -worker->search->tolerance / 2) {
        gain += merge->gains[root];
        toggle_component(merge, applied[applied_count++] = root);
        is_acyclic = sort_order(worker->problem, merge->best, preferred, false);
        root = is_acyclic ? -1 : find_cycle_breaker(merge, node_count);
    }
    if (!is_acyclic && applied_count) {
        while (applied_count) toggle_component(merge, applied[--applied_count]);
        sort_order(worker->problem, merge->best, preferred, false);
        gain = 0;
    }
    release_scratch(worker, mark);
    return gain;
}

/* Applies those of `changes` that leave the graph acyclic and its score no lower. Returns whether
 * the score increased. */
static bool merge_changes(worker_t *worker, order_t *best, scored_family_t **changes) {
    const scratch_mark_t mark = mark_scratch(worker);
    merge_t merge = find_components(worker, best, changes);
    bool is_improved = false;
    for (int32_t node = 0; node < worker->problem->node_count; node++)
        if (merge.roots[node] == node && !merge.is_applied[node])
            is_improved |= apply_component(worker, &merge, node) > 100 * worker->search->tolerance;
    release_scratch(worker, mark);
    return is_improved;
}
