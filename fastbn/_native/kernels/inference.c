/* A pass over a batch: complete families by the block, then each row's groups of unknown cells. */
#include "inference.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "inference/blanket.h"
#include "inference/complete.h"
#include "inference/filter.h"
#include "inference/joints.h"
#include "inference/mode_search.h"
#include "inference/sampling.h"
#include "inference/sweeps.h"

/* An unknown node is barren if it and its descendants are neither observed nor requested. Its
 * family then sums to 1. */
enum { KNOWN, UNKNOWN, GROUPED, BARREN };

typedef struct {
    scores_t scores;
    solver_t solver;
    planner_t planner;
    const model_t *model;
    job_t *job;
    int64_t start;
    uint8_t *node_status;               /* by node */
    uint8_t *in_key;                    /* by node */
    int32_t *unknown, *members, *key;   /* of the row; of the group; of the group */
    int32_t *last_uses, *filter_values; /* for filter_t */
    bool uses_joints;
    uint64_t *blanket_bits; /* from mark_required_nodes; NULL unless can_use_blanket */
    page_t *pages;
    double *scratch;
    int64_t scratch_size;
} pass_t;

/* Builds the key of the group that contains `first`, and returns its length. The order is
 * deterministic. */
INLINE int32_t find_group(const pass_t *pass, int32_t first) {
    const node_t *nodes = pass->model->nodes;
    uint8_t *restrict node_status = pass->node_status, *restrict in_key = pass->in_key;
    int32_t *restrict members = pass->members, *restrict key = pass->key, member_count = 1,
                      length = 0;
    node_status[members[0] = first] = GROUPED;
    for (int32_t processed = 0; processed < member_count; processed++) {
        const node_t *member = &nodes[members[processed]];
        for (int32_t child = -1; child < member->child_count; child++) {
            const int32_t node_index = child < 0 ? members[processed] : member->children[child];
            if (in_key[node_index] | (node_status[node_index] == BARREN)) continue;
            in_key[node_index] = true;
            key[length++] = 2 * node_index + (node_status[node_index] != KNOWN);
            /* A family's values follow its axes in memory. */
            const family_t *family = &nodes[node_index].family;
            for (int index = 0; index < family->axis_count + family->value_count; index++) {
                const int32_t other = members[member_count] = family->axes[index];
                const bool is_new = node_status[other] == UNKNOWN;
                node_status[other] += is_new;
                member_count += is_new;
            }
        }
    }
    for (int32_t index = 0; index < length; index++) in_key[key[index] / 2] = false;
    return length;
}

INLINE void reserve_scratch(pass_t *pass, int64_t size) {
    if (size <= pass->scratch_size) return;
    free(pass->scratch);
    if (!(pass->scratch = malloc(size * sizeof(double)))) longjmp(pass->planner.on_failure, 1);
    pass->scratch_size = size;
#ifdef MADV_HUGEPAGE
    /* Faults on small pages would take as long as a sweep. */
    const uintptr_t page = 1 << 21, start = ((uintptr_t)pass->scratch + page - 1) & -page;
    const uintptr_t end = (uintptr_t)(pass->scratch + size) & -page;
    if (start < end) madvise((void *)start, end - start, MADV_HUGEPAGE);
#endif
}

INLINE void bind_scratch(pass_t *pass, const plan_t *plan, int64_t root_cells) {
    const int64_t system_cells = plan->system_cells + 1, factor_cells = plan->factor_cells;
    reserve_scratch(pass, 2 * factor_cells + plan->clique_cells + system_cells + root_cells);
    solver_t *solver = &pass->solver;
    solver->factors = pass->scratch;
    solver->posteriors = solver->factors + factor_cells;
    solver->cliques = solver->posteriors + factor_cells;
    solver->system = solver->cliques + plan->clique_cells;
    solver->inverse_rows = solver->system + system_cells;
}

/* Returns the plan for the first `length` entries of the key, and reserves its scratch memory. */
INLINE const plan_t *prepare_plan(pass_t *pass, int32_t length) {
    const plan_t *plan = get_plan(&pass->planner, pass->key, length);
    const int64_t root_count = pass->job->task == EXPECTED_CELLS ? plan->max_value_count : 1;
    const int64_t root_cells = root_count * plan->max_value_count;
    if (plan->exceeds_limit || root_cells > pass->job->max_cells) return NULL;
    bind_scratch(pass, plan, root_cells);
    return plan;
}

/* Returns false if solving each prefix of the sorted key costs less. `plan` is that of the full
 * key. */
static bool filter_group(pass_t *pass, const plan_t *plan) {
    const int32_t length = plan->key_length;
    filter_t filter = {pass->key, length, pass->last_uses,
                       .active = {.axes = pass->members, .values = pass->filter_values}};
    const double plan_cost = (double)length + plan->clique_cells + plan->factor_cells;
    const int64_t size = plan_filter(&filter, pass->model->nodes, length * plan_cost);
    if (!size) return false;
    reserve_scratch(pass, size + filter.active.value_count + 1);
    filter.states = pass->scratch;
    pass->solver.system = pass->scratch + size;
    run_filter(&filter, &pass->solver, pass->start + pass->solver.row);
    return true;
}

/* The chain rule: a known node's term is its log probability given the known nodes before it. */
static bool split_by_node(pass_t *pass, const plan_t *full_plan) {
    const int32_t length = full_plan->key_length;
    double previous_total = 0;
    qsort(pass->key, length, sizeof *pass->key, compare_ascending);
    if (length >= MIN_FILTER_FAMILIES && filter_group(pass, full_plan)) return true;
    for (int32_t index = 0; index < length && previous_total > -INFINITY; index++) {
        if (pass->key[index] & 1) continue;
        const plan_t *plan = prepare_plan(pass, index + 1);
        if (!plan) return false;
        const double prefix_total = sweep_forward(&pass->solver, plan);
        double *terms = (double *)pass->job->outputs[pass->key[index] / 2].data;
        terms[pass->start + pass->solver.row] = prefix_total - previous_total;
        previous_total = prefix_total;
    }
    return true;
}

/* Stores the group as a pattern. Overwrites the key. */
INLINE void collect_pattern(pass_t *pass, int32_t length) {
    const solver_t *solver = &pass->solver;
    patterns_t *patterns = pass->job->patterns;
    uint32_t *items = (uint32_t *)pass->key;
    for (int32_t index = 0; index < length; index++) {
        const int32_t cell = get_cells(&solver->block, items[index] / 2)[solver->row];
        items[index] = items[index] << patterns->cell_bits | cell;
    }
    if (!add_pattern(patterns, items, length, solver->weight)) longjmp(pass->planner.on_failure, 1);
}

/* Each pattern is loaded into the block's first row. Adjacent patterns usually have the same
 * plan. */
static status_t solve_patterns(pass_t *pass) {
    job_t *job = pass->job;
    solver_t *solver = &pass->solver;
    const int32_t bits = job->patterns->cell_bits;
    const uint32_t *words = job->patterns->words;
    const plan_t *plan = NULL;
    long double total = 0;
    for (int64_t word = job->first_word; word < job->end_word;
         word += get_pattern_length(words + word)) {
        const int32_t length = words[word + PATTERN_LENGTH];
        bool is_new = !plan || plan->key_length != length;
        for (int32_t index = 0; index < length; index++) {
            const uint32_t item = words[word + PATTERN_ITEMS + index], entry = item >> bits;
            is_new |= pass->key[index] != (int32_t)entry;
            pass->key[index] = entry;
            *get_cells(&solver->block, entry / 2) = item - (entry << bits);
        }
        if (is_new && !(plan = prepare_plan(pass, length))) {
            job->rejected_row = 0;
            return STATUS_OK;
        }
        solver->weight = get_pattern_weight(words + word);
        const double log_probability = sweep_forward(solver, plan);
        total += solver->weight * log_probability;
        if (log_probability > -INFINITY) sweep_backward(solver, plan);
    }
    *job->totals = total;
    return STATUS_OK;
}

/* Returns whether the codes that the row now has give each family a positive probability. */
INLINE bool is_completion_possible(const solver_t *solver, const plan_t *plan) {
    for (int32_t index = 0; index < plan->key_length; index++) {
        const int32_t node = plan->key[index] / 2;
        if (solver->block.nodes[node].has_zeros && is_family_impossible(solver, node)) return false;
    }
    return true;
}

/* Writes the most probable joint codes to the row, and the means given those. Returns the log of
 * their probability. */
static double impute_jointly(solver_t *solver, const plan_t *plan) {
    solver->maximizes = true;
    const double log_probability = sweep_forward(solver, plan);
    if (log_probability > -INFINITY) {
        choose_modes(solver, plan);
        for (int index = 0; index < plan->component_count; index++)
            write_component_means(solver, &plan->components[index]);
    }
    solver->maximizes = false;
    return log_probability;
}

/* Adds the group's log probability to `total`, and runs the task on it. Returns false if the group
 * exceeds the size limits. */
INLINE bool solve_group(pass_t *pass, int32_t length, double *total) {
    const job_t *job = pass->job;
    solver_t *solver = &pass->solver;
    bool is_required = job->target < 0, has_zeros = false;
    for (int32_t index = 0; index < length && !is_required; index++) {
        is_required = pass->key[index] / 2 == job->target;
        has_zeros |= pass->model->nodes[pass->key[index] / 2].has_zeros;
    }
    /* A group without the target matters only if it makes the row impossible. */
    if (!is_required && !has_zeros) return true;
    const plan_t *plan = prepare_plan(pass, length);
    if (!plan) return !is_required;
    if (job->is_joint) {
        *total += impute_jointly(solver, plan);
        return true;
    }
    const double log_probability = sweep_forward(solver, plan);
    *total += log_probability;
    if (job->task == SCORE_BY_NODE) return split_by_node(pass, plan);
    if (job->task == SCORE || !is_required || log_probability == -INFINITY) return true;
    if (job->task == SAMPLE_POSTERIOR)
        sample_backward(solver, plan, job->first_row + pass->start + solver->row);
    else
        sweep_backward(solver, plan);
    if (job->task == IMPUTE && job->checks_zeros && plan->step_count > 1 &&
        !is_completion_possible(solver, plan))
        impute_jointly(solver, plan);
    return true;
}

INLINE void flag_barren(const pass_t *pass, int32_t count) {
    while (count--) {
        const node_t *node = &pass->model->nodes[pass->unknown[count]];
        int32_t child = 0;
        while (child < node->child_count && pass->node_status[node->children[child]] == BARREN)
            child++;
        const int32_t node_index = pass->unknown[count];
        const bool has_role = pass->job->roles && pass->job->roles[node_index];
        if (child == node->child_count && node_index != pass->job->target && !has_role)
            pass->node_status[node_index] = BARREN;
    }
}

static bool solve_row(pass_t *pass, int row) {
    job_t *job = pass->job;
    solver_t *solver = &pass->solver;
    const node_t *nodes = pass->model->nodes;
    double *total = &pass->scores.totals[row];
    int32_t count = 0, result_width = 0;
    solver->row = row;
    solver->weight = job->weights ? job->weights[pass->start + row] : 1;
    if (solver->weight == 0) return true;
    if (job->task == PREDICT) {
        result_width = nodes[job->target].size ? nodes[job->target].size : 2;
        solver->result = job->out + (pass->start + row) * result_width;
    }
    FOR_EACH_BIT (node, (pass->model->count + 63) / 64,
                  pass->scores.missing_bits[word * BLOCK_ROWS + row])
        pass->node_status[pass->unknown[count++] = node] = UNKNOWN;
    /* A complete row's result is bit-identical whether or not other rows have missing values. */
    if (!count && pass->uses_joints) *total = job->totals[pass->start + row];
    if (job->task <= SCORE_BY_NODE || job->target >= 0) flag_barren(pass, count);
    for (int32_t index = 0; index < count; index++) {
        if (pass->node_status[pass->unknown[index]] != UNKNOWN) continue;
        const int32_t length = find_group(pass, pass->unknown[index]);
        if (job->task == COLLECT_PATTERNS) collect_pattern(pass, length);
        if (job->task == COLLECT_PATTERNS || solve_group(pass, length, total)) continue;
        job->rejected_row = pass->start + row;
        for (int32_t entry = 0; entry < length; entry++)
            job->rejected_nodes[pass->key[entry] / 2] = pass->key[entry] & 1;
        return false;
    }
    for (int32_t index = 0; index < count; index++) pass->node_status[pass->unknown[index]] = KNOWN;
    if (*total > -INFINITY) return true;

    for (int32_t index = 0; index < result_width; index++) solver->result[index] = NAN;
    for (int32_t index = 0; index < count; index++) {
        if (nodes[pass->unknown[index]].size)
            get_codes(&solver->block, pass->unknown[index])[row] = -1;
        else
            get_values(&solver->block, pass->unknown[index])[row] = NAN;
    }
    return true;
}

#define ALLOCATE_ZEROED(type, count)                                                          \
    memset(arena_allocate(&pass->pages, (count) * sizeof(type), pass->planner.on_failure), 0, \
           (count) * sizeof(type))

static void init_pass(pass_t *pass) {
    const int64_t count = pass->model->count;
    if (!init_block(&pass->solver.block, pass->model)) longjmp(pass->planner.on_failure, 1);
    pass->scores.has_missing = ALLOCATE_ZEROED(bool, count);
    pass->scores.missing_bits = ALLOCATE_ZEROED(uint64_t, (count + 63) / 64 * BLOCK_ROWS);
    pass->node_status = ALLOCATE_ZEROED(uint8_t, count);
    pass->in_key = ALLOCATE_ZEROED(uint8_t, count);
    pass->unknown = ALLOCATE_ZEROED(int32_t, count);
    pass->members = ALLOCATE_ZEROED(int32_t, count + 1);
    pass->key = ALLOCATE_ZEROED(int32_t, count);
    pass->planner.is_pending = ALLOCATE_ZEROED(bool, count);
    pass->last_uses = ALLOCATE_ZEROED(int32_t, count);
    pass->filter_values = ALLOCATE_ZEROED(int32_t, count);
    if (can_use_blanket(pass->model, pass->job)) {
        pass->blanket_bits = ALLOCATE_ZEROED(uint64_t, (count + 63) / 64);
        mark_required_nodes(pass->model, pass->job->target, pass->blanket_bits);
    }
    pass->solver.on_failure = &pass->planner.on_failure;
    pass->solver.digits = ALLOCATE_ZEROED(int32_t, count);
    pass->solver.modes = ALLOCATE_ZEROED(int32_t, count);
    pass->solver.means = ALLOCATE_ZEROED(double, count);
    pass->solver.difference = ALLOCATE_ZEROED(double, count);
    pass->solver.positions = pass->planner.positions =
        memset(ALLOCATE_ZEROED(int32_t, count), -1, count * sizeof(int32_t));
}

static __attribute__((noinline)) status_t run_pass(pass_t *pass) {
    const job_t *job = pass->job;
    const model_t *model = pass->model;
    block_t *block = &pass->solver.block;
    pass->uses_joints = can_use_joints(model, job);
    init_pass(pass);
    if (job->task == EXPECTED_CELLS && job->patterns) return solve_patterns(pass);
    for (pass->start = 0; pass->start < job->row_count; pass->start += BLOCK_ROWS) {
        block->row_count = MIN(job->row_count - pass->start, BLOCK_ROWS);
        if (pass->uses_joints && score_joints(model, job, pass->start, block->row_count)) continue;
        const status_t status = score_complete(block, model, job, pass->start, &pass->scores);
        if (status != STATUS_OK) return status;
        bool is_solved[BLOCK_ROWS] = {0};
        if (pass->blanket_bits && pass->scores.any_missing) {
            reserve_scratch(pass, BLOCK_ROWS * model->nodes[job->target].size);
            predict_from_blanket(block, model, job, &pass->scores, pass->blanket_bits, pass->start,
                                 pass->scratch, is_solved);
        }
        for (int row = 0; row < block->row_count && pass->scores.any_missing; row++)
            if (!is_solved[row] && !solve_row(pass, row)) return STATUS_OK;
        if (job->totals)
            memcpy(job->totals + pass->start, pass->scores.totals,
                   block->row_count * sizeof(double));
        if (job->task == IMPUTE && job->target >= 0)
            store_column(block, job->target, job->outputs, pass->start);
        else if (job->task == IMPUTE || job->task == SAMPLE_POSTERIOR)
            for (int32_t node = 0; node < model->count; node++)
                store_column(block, node, &job->outputs[node], pass->start);
    }
    for (int32_t node = 0; node < model->count && job->task == EXPECTED_CELLS; node++) {
        const int p = model->nodes[node].family.value_count;
        for (int64_t index = job->offsets[node]; p && index < job->offsets[node + 1];
             index += get_cell_width(p))
            factor_scatter(job->out + index + MOMENTS_FACTOR(p), p);
    }
    return STATUS_OK;
}

static __attribute__((noinline)) status_t run_pass_guarded(pass_t *pass) {
    if (setjmp(pass->planner.on_failure)) return OUT_OF_MEMORY;
    return run_pass(pass);
}

static void free_pass(pass_t *pass) {
    free(pass->solver.block.memory);
    free(pass->scratch);
    free_pages(&pass->pages);
    free_pages(&pass->planner.scratch_pages);
}

status_t KERNEL(infer_rows)(const model_t *model, plan_cache_t *plan_cache, job_t *job) {
    pass_t pass = {.model = model, .job = job, .solver.job = job};
    pass.planner.nodes = model->nodes;
    pass.planner.plan_cache = plan_cache;
    if (plan_cache->max_cells != job->max_cells) KERNEL(clear_plan_cache)(plan_cache);
    plan_cache->max_cells = job->max_cells;
    const status_t status = run_pass_guarded(&pass);
    free_pass(&pass);
    return status;
}

#include "inference/query.h"
