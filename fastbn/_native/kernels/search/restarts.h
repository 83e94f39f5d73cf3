/* Iterated local search. A restart perturbs a few nodes of the best order and reinserts those that
 * are affected. The restarts of a round run in parallel from the same graph. A misdirected region
 * can exceed any such perturbation, so each round also searches from a random orientation of all
 * edges. Only the improving parts of each result are merged into the best graph. */
#pragma once

#include "joint_parents.h"

#define ROUND_RESTARTS 16
#define MAX_PERTURBED_NODES 24
/* The first insertions of a restart, whose neutral moves are followed up too. */
#define EXPLORING_INSERTIONS 40
#define INITIAL_IDLE_SWEEPS 10
#define ROUND_IDLE_SWEEPS 6
#define REORIENTATION_IDLE_SWEEPS 8
/* In a large graph, reorientations gain more for their time than restarts do. So each round has
 * several, unless few restarts are allowed. */
#define LARGE_SEARCH_REORIENTATIONS 3
#define MIN_LARGE_SEARCH_NODES 128
#define MIN_LARGE_SEARCH_RESTARTS 64
#define MAX_ROUND_TASKS (LARGE_SEARCH_REORIENTATIONS + ROUND_RESTARTS)
/* No cache is flushed within a task, so with less than this, reorientations run one at a time. */
#define MIN_TASK_CACHE_BYTES_PER_NODE (1 << 20)
/* While exploring, a node is not moved further once it has lost the penalty of this many edges. */
#define MAX_EXPLORING_LOSS_EDGES 15

static void shuffle_nodes(generator_t *generator, int32_t *nodes, int32_t count) {
    for (int32_t index = count - 1; index > 0; index--) {
        const int32_t other = draw_below(generator, index + 1), node = nodes[index];
        nodes[index] = nodes[other];
        nodes[other] = node;
    }
}

/* Draws up to `count` nodes that are connected in the graph. Returns how many it found. */
static int32_t draw_neighborhood(worker_t *worker, generator_t *generator, const order_t *order,
                                 int32_t *nodes, int32_t count) {
    const int32_t node_count = worker->problem->node_count;
    bool *is_seen = ZEROED(bool, node_count);
    int32_t *frontier = SCRATCH(int32_t, node_count), frontier_count = 1, sampled_count = 0;
    /* A region whose edges are misdirected has extra parents, so large families are preferred. */
    const int32_t first = draw_below(generator, node_count);
    const int32_t second = draw_below(generator, node_count);
    const bool is_first_larger =
        order->families[first]->key.member_count >= order->families[second]->key.member_count;
    frontier[0] = is_first_larger ? first : second;
    is_seen[frontier[0]] = true;
    while (sampled_count < count && frontier_count) {
        const int32_t index = draw_below(generator, frontier_count);
        const int32_t node = nodes[sampled_count++] = frontier[index];
        frontier[index] = frontier[--frontier_count];
        for (int32_t other = 0; other < node_count; other++) {
            if (is_seen[other]) continue;
            is_seen[other] = has_parent(order->families[node], other) ||
                             has_parent(order->families[other], node);
            if (is_seen[other]) frontier[frontier_count++] = other;
        }
    }
    return sampled_count;
}

/* Writes `order` to `preferred`, with the positions of a few connected nodes shuffled or reversed.
 */
static void perturb_order(worker_t *worker, generator_t *generator, const order_t *order,
                          int32_t *preferred) {
    const int32_t node_count = worker->problem->node_count;
    memcpy(preferred, order->nodes, node_count * sizeof *preferred);
    const int32_t size = 2 + draw_below(generator, MIN(MAX_PERTURBED_NODES, node_count) - 1);
    int32_t *nodes = SCRATCH(int32_t, size);
    const int32_t count = draw_neighborhood(worker, generator, order, nodes, size);
    bool *is_sampled = ZEROED(bool, node_count);
    for (int32_t index = 0; index < count; index++) is_sampled[nodes[index]] = true;
    for (int32_t position = 0, index = count; position < node_count; position++)
        if (is_sampled[order->nodes[position]]) nodes[--index] = order->nodes[position];
    if (draw_below(generator, 2)) shuffle_nodes(generator, nodes, count);
    for (int32_t position = 0, index = 0; position < node_count; position++)
        if (is_sampled[order->nodes[position]]) preferred[position] = nodes[index++];
}

typedef struct {
    const order_t *best;
    /* [task][node]: the families that each task changed, and otherwise NULL. They are retained. */
    scored_family_t **changes;
    uint64_t seed;
    /* The tasks are the reorientations and then the restarts. */
    int64_t reorientation_count, first_task;
} round_t;

static void run_restart(worker_t *worker, const order_t *best, scored_family_t **changes,
                        generator_t generator) {
    const int32_t node_count = worker->problem->node_count;
    order_t order = allocate_order(worker, SCRATCH(scored_family_t *, node_count));
    memcpy(order.families, best->families, node_count * sizeof *order.families);
    int32_t *nodes = SCRATCH(int32_t, node_count);
    bool *is_pending = ZEROED(bool, node_count);
    perturb_order(worker, &generator, best, nodes);
    sort_order(worker->problem, &order, nodes, true);
    repair_families(worker, &order, is_pending);
    for (int64_t insertion_count = 0;;) {
        int32_t count = 0;
        for (int32_t node = 0; node < node_count; node++)
            if (is_pending[node]) nodes[count++] = node;
        if (!count) break;
        shuffle_nodes(&generator, nodes, count);
        for (int32_t index = 0; index < count; index++) {
            reinsert_node(worker, &order, nodes[index], &generator, is_pending,
                          insertion_count++ < EXPLORING_INSERTIONS);
            is_pending[nodes[index]] = false;
        }
    }
    memcpy(changes, order.families, node_count * sizeof *changes);
    worker->search->step_count++;
}

/* Searches from a random orientation of the edges of `best`. */
static void run_reorientation(worker_t *worker, const order_t *best, scored_family_t **families,
                              generator_t generator) {
    const int64_t node_count = worker->problem->node_count;
    const scratch_mark_t mark = mark_scratch(worker);
    order_t order = allocate_order(worker, families);
    int32_t *nodes = SCRATCH(int32_t, node_count);
    for (int32_t child = 0; child < node_count; child++) {
        int32_t count = 0;
        for (int32_t node = 0; node < node_count; node++)
            if (is_required(worker->problem, node, child)) nodes[count++] = node;
        families[child] = get_family(worker, child, nodes, count);
    }
    memcpy(nodes, best->nodes, node_count * sizeof *nodes);
    shuffle_nodes(&generator, nodes, node_count);
    sort_order(worker->problem, &order, nodes, true);
    bool *precedes = build_edge_matrix(worker, families);
    for (int32_t child = 0; child < node_count; child++) {
        const cache_entry_t *key = &best->families[child]->key;
        for (int32_t index = 0; index < key->member_count; index++) {
            const int32_t parent = key->members[index];
            /* An edge that gains nothing by itself is typical of a misdirected collider. */
            if (!gains_from(worker, families[child], parent)) continue;
            const bool is_forward = order.positions[parent] < order.positions[child];
            precedes[is_forward ? parent * node_count + child : child * node_count + parent] = true;
        }
    }
    build_greedy_order(worker, &order, precedes);
    optimize_order(worker, &order, &generator, REORIENTATION_IDLE_SWEEPS);
    release_scratch(worker, mark);
}

static void run_round_task(worker_t *worker, void *context, int64_t task) {
    const round_t *round = context;
    const int32_t node_count = worker->problem->node_count;
    scored_family_t **changes = round->changes + task * node_count;
    const generator_t generator = {generate_random_bits(round->seed, round->first_task + task), 0};
    if (task < round->reorientation_count)
        run_reorientation(worker, round->best, changes, generator);
    else
        run_restart(worker, round->best, changes, generator);
    for (int32_t node = 0; node < node_count; node++)
        if (are_families_equal(changes[node], round->best->families[node])) changes[node] = NULL;
}

static void run_restart_task(worker_t *worker, void *context, int64_t restart) {
    const round_t *round = context;
    run_round_task(worker, context, round->reorientation_count + restart);
}

/* The result is the same in both cases. */
static void run_round(worker_t *worker, round_t *round, int64_t restart_count) {
    const problem_t *problem = worker->problem;
    if (problem->max_cache_bytes / problem->node_count >= MIN_TASK_CACHE_BYTES_PER_NODE) {
        run_tasks(worker, run_round_task, round, round->reorientation_count + restart_count);
    } else {
        for (int64_t task = 0; task < round->reorientation_count; task++)
            run_round_task(worker, round, task);
        run_tasks(worker, run_restart_task, round, restart_count);
    }
}

/* BIC's penalty for an edge between two nodes with the same states, averaged over the nodes. */
static double estimate_edge_penalty(const search_t *search) {
    const problem_t *problem = search->problem;
    double total = 0;
    for (int32_t node = 0; node < problem->node_count; node++) {
        const double size = is_discrete(problem, node) ? MAX(problem->codes[node].size, 2) : 2;
        const double weight = search->baselines[node].weight;
        const double penalty =
            MAX(compute_bic_penalty(weight), get_unit_penalty(&problem->criteria[node], weight));
        total += (size - 1) * (size - 1) * MAX(penalty, 1);
    }
    return total / problem->node_count;
}

/* Improves the graph `families`. It is retained, and followed by MAX_ROUND_TASKS more graphs. */
static void run_order_search(worker_t *worker, scored_family_t **families,
                             const order_options_t *options) {
    search_t *search = worker->search;
    const int64_t node_count = worker->problem->node_count;
    const double exploring_loss =
        MIN(options->max_loss, MAX_EXPLORING_LOSS_EDGES * estimate_edge_penalty(search));
    generator_t generator = {mix_bits(options->seed + RANDOM_STEP), 0};
    order_t best = allocate_order(worker, families);
    scored_family_t **changes = families + node_count;
    search->max_loss = options->max_restarts ? exploring_loss : options->max_loss;
    build_greedy_order(worker, &best, build_edge_matrix(worker, families));
    optimize_order(worker, &best, &generator, INITIAL_IDLE_SWEEPS);

    const bool is_large =
        node_count >= MIN_LARGE_SEARCH_NODES && options->max_restarts >= MIN_LARGE_SEARCH_RESTARTS;
    round_t round = {&best, changes, mix_bits(generator.stream),
                     is_large ? LARGE_SEARCH_REORIENTATIONS : 1, 0};
    int64_t remaining = options->max_restarts, failures = 0;
    while (remaining > 0 && failures < options->max_failures) {
        const int64_t restart_count = MIN(ROUND_RESTARTS, remaining);
        const int64_t task_count = round.reorientation_count + restart_count;
        search->max_loss = exploring_loss;
        run_round(worker, &round, restart_count);
        for (int64_t task = 0; task < task_count; task++) {
            if (task >= round.reorientation_count) failures++;
            if (merge_changes(worker, &best, changes + task * node_count)) failures = 0;
        }
        memset(changes, 0, task_count * node_count * sizeof *changes);
        round.first_task += task_count;
        remaining -= restart_count;
        const bool is_last = !remaining || failures >= options->max_failures;
        if (is_last && merge_joint_parents(worker, &best, changes)) failures = 0;
        repair_families(worker, &best, NULL);
        search->max_loss = options->max_loss;
        if (optimize_order(worker, &best, &generator, ROUND_IDLE_SWEEPS)) failures = 0;
    }
}
