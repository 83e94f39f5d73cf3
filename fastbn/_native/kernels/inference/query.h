/* One row of evidence, solved as a single plan. The forward sweep is retained, so that it serves
 * marginals, a joint distribution, a mode or any number of samples. Included after pass_t. */
#pragma once

struct query {
    pass_t pass;
    job_t job;
    plan_cache_t plan_cache;
    const plan_t *plan;
};

/* Writes the evidence to the first `row_count` rows of the block. */
static void load_evidence(block_t *block, const query_t *query, int row_count) {
    block->row_count = row_count;
    for (int32_t node = 0; node < query->pass.model->count; node++) {
        const double value = query->job.evidence[node];
        for (int row = 0; row < row_count; row++)
            if (block->nodes[node].size)
                get_codes(block, node)[row] = value == value ? (int32_t)value : -1;
            else
                get_values(block, node)[row] = value;
    }
}

/* Returns whether no family that the evidence completes has probability zero. */
static bool are_complete_families_possible(const query_t *query) {
    const solver_t *solver = &query->pass.solver;
    for (int32_t node = 0; node < query->pass.model->count; node++) {
        const family_t *family = &solver->block.nodes[node].family;
        bool is_complete = true;
        for (int index = 0; index < family->axis_count + family->value_count; index++)
            is_complete &= query->pass.node_status[family->axes[index]] == KNOWN;
        if (is_complete && is_family_impossible(solver, node)) return false;
    }
    return true;
}

/* Concatenates the keys of the groups that have a requested node. With `checks_zeros`, also those
 * that could make the evidence impossible. */
static int32_t collect_groups(pass_t *pass, int32_t count, bool checks_zeros, int32_t *key) {
    const uint8_t *roles = pass->job->roles;
    int32_t total_length = 0;
    for (int32_t index = 0; index < count; index++)
        pass->node_status[pass->unknown[index]] = UNKNOWN;
    flag_barren(pass, count);
    for (int32_t index = 0; index < count; index++) {
        if (pass->node_status[pass->unknown[index]] != UNKNOWN) continue;
        const int32_t length = find_group(pass, pass->unknown[index]);
        bool is_required = false;
        for (const int32_t *entry = pass->key; entry < pass->key + length; entry++) {
            const int role = *entry & 1 ? roles[*entry / 2] : 0;
            is_required |= (role & (REQUESTED | RETAINED)) ||
                           (checks_zeros && (role || pass->model->nodes[*entry / 2].has_zeros));
        }
        if (!is_required) continue;
        memcpy(key + total_length, pass->key, length * sizeof *key);
        total_length += length;
    }
    return total_length;
}

static __attribute__((noinline)) void plan_query(query_t *query) {
    pass_t *pass = &query->pass;
    block_t *block = &pass->solver.block;
    init_pass(pass);
    load_evidence(block, query, 1);
    int32_t count = 0, *key = ALLOCATE_ZEROED(int32_t, pass->model->count);
    for (int32_t node = 0; node < pass->model->count; node++) {
        const family_t *family = &block->nodes[node].family;
        if (isnan(query->job.evidence[node])) pass->unknown[count++] = node;
        if (block->nodes[node].type == TABLE)
            compute_block_cells(block, family->axes, family->axis_count, get_cells(block, node));
    }
    const int32_t length = collect_groups(pass, count, query->job.checks_zeros, key);
    query->plan = build_plan(&pass->planner, key, length);
}

query_t *KERNEL(create_query)(const model_t *model, const job_t *job) {
    query_t *volatile query = calloc(1, sizeof *query);
    if (!query) return NULL;
    query->job = *job;
    query->plan_cache.max_cells = job->max_cells;
    query->pass.model = model;
    query->pass.solver.job = query->pass.job = &query->job;
    query->pass.planner.nodes = model->nodes;
    query->pass.planner.roles = job->roles;
    query->pass.planner.plan_cache = &query->plan_cache;
    if (setjmp(query->pass.planner.on_failure)) {
        KERNEL(free_query)(query);
        return NULL;
    }
    plan_query(query);
    return query;
}

void KERNEL(free_query)(query_t *query) {
    if (!query) return;
    free_pass(&query->pass);
    KERNEL(clear_plan_cache)(&query->plan_cache);
    free(query);
}

double KERNEL(describe_query)(const query_t *query, uint8_t *is_solved) {
    const plan_t *plan = query->plan;
    for (int32_t index = 0; index < plan->key_length; index++)
        is_solved[plan->key[index] / 2] = plan->key[index] & 1;
    return plan->exceeds_limit ? INFINITY : (double)plan->clique_cells + plan->component_cost;
}

/* Writes the posterior of each discrete node to `out`, if that is not NULL. */
static void propagate_backward(pass_t *pass, const plan_t *plan, double *out) {
    solver_t *solver = &pass->solver;
    int32_t max_cells = 1;
    for (int32_t step_index = 0; step_index < plan->step_count; step_index++)
        max_cells = MAX(max_cells, plan->steps[step_index].indexed_cells);
    double *sum = ALLOCATE_ZEROED(double, max_cells);
    memset(solver->posteriors, 0, plan->factor_cells * sizeof *solver->posteriors);
    for (int32_t step_index = plan->step_count; step_index--;) {
        const step_t *step = &plan->steps[step_index];
        poll_interrupt(solver, step->cells >= POLL_CELLS);
        step_backward(solver, step, memset(sum, 0, step->indexed_cells * sizeof *sum));
        if (!out) continue;
        double total = 0;
        for (int32_t cell = step->indexed_cells; cell-- > step->size;)
            sum[cell - step->size] += sum[cell];
        for (int32_t state = 0; state < step->size; state++) total += sum[state];
        for (int32_t state = 0; state < step->size; state++)
            out[solver->job->offsets[step->node] + state] = sum[state] / total;
    }
}

/* The moments of some of a component's values, mixed over its cells by Welford's update. */
typedef struct {
    const int32_t *nodes;
    int32_t count;
    bool has_covariances;
    double *means, *scatter; /* [count]; [count][count], or only the diagonal */
} mixture_t;

static void mix_moments(pass_t *pass, const component_t *component, const mixture_t *mixture) {
    solver_t *solver = &pass->solver;
    const int64_t k = component->value_count, count = mixture->count;
    const int64_t width = mixture->has_covariances ? count : 1;
    double *rows = ALLOCATE_ZEROED(double, k *width), *differences = solver->difference, total = 0;
    enter_component(solver, component);
    for (int32_t cell = 0; cell < component->cells; cell++) {
        const double probability =
            component->axis_count ? solver->posteriors[component->offset + cell] : 1;
        visit_cell(solver, component, cell);
        if (!(probability > 0)) continue;
        integrate_component(solver, component);
        solve_means(solver, component);
        const double fraction = probability / (total + probability);
        for (int64_t index = 0; index < count; index++) {
            poll_interrupt(solver, (cell * count + index) % 1024 == 1023);
            const int32_t position = solver->positions[mixture->nodes[index]];
            const int64_t first = mixture->has_covariances ? 0 : index;
            const double *row =
                solve_inverse_row(solver, component, position, rows + (index - first) * k);
            differences[index] = solver->means[position] - mixture->means[index];
            mixture->means[index] += fraction * differences[index];
            for (int64_t other = first; other <= index; other++)
                mixture->scatter[index * width + other - first] +=
                    probability * dot_product(row, rows + (other - first) * k, k) +
                    total * fraction * differences[index] * differences[other];
        }
        total += probability;
    }
    for (int64_t index = 0; index < count * width; index++) mixture->scatter[index] /= total;
    leave_component(solver, component);
}

static void write_marginals(pass_t *pass, const plan_t *plan, double *out) {
    propagate_backward(pass, plan, out);
    for (int index = 0; index < plan->component_count; index++) {
        const component_t *component = &plan->components[index];
        int32_t *nodes = ALLOCATE_ZEROED(int32_t, component->value_count), count = 0;
        for (int32_t position = 0; position < component->value_count; position++)
            if (pass->job->roles[component->values[position]] & REQUESTED)
                nodes[count++] = component->values[position];
        if (!count) continue;
        double *means = ALLOCATE_ZEROED(double, 2 * count);
        mix_moments(pass, component, &(mixture_t){nodes, count, false, means, means + count});
        for (int32_t member = 0; member < count; member++) {
            out[pass->job->offsets[nodes[member]]] = means[member];
            out[pass->job->offsets[nodes[member]] + 1] = means[count + member];
        }
    }
}

/* The planner puts all the retained values in one component. */
static void write_covariance(pass_t *pass, const plan_t *plan, const request_t *request) {
    const int32_t count = request->target_count;
    const mixture_t mixture = {request->targets, count, true, request->out, request->out + count};
    propagate_backward(pass, plan, NULL);
    for (const component_t *component = plan->components;
         component < plan->components + plan->component_count; component++)
        for (int32_t position = 0; position < component->value_count; position++)
            if (component->values[position] == request->targets[0])
                mix_moments(pass, component, &mixture);
}

/* Multiplies the conditionals of the retained steps, from `step_index` down, into the table. */
static void write_joint(const solver_t *solver, const plan_t *plan, int32_t step_index,
                        const int64_t *strides, int64_t cell_count, double probability,
                        double *out) {
    for (; step_index >= 0 && plan->steps[step_index].size == 1; step_index--)
        *get_codes(&solver->block, plan->steps[step_index].node) = 0;
    if (step_index < 0 || !(solver->job->roles[plan->steps[step_index].node] & RETAINED)) {
        *out = probability;
        return;
    }
    const step_t *step = &plan->steps[step_index];
    const int32_t configuration = get_step_configuration(solver, step);
    const double *states = solver->cliques + step->clique + configuration * step->size;
    poll_interrupt(solver, cell_count >= POLL_CELLS);
    for (int32_t state = 0; state < step->size; state++) {
        if (!(states[state] > 0)) continue;
        *get_codes(&solver->block, step->node) = state;
        write_joint(solver, plan, step_index - 1, strides, cell_count / step->size,
                    probability * (states[state] / solver->factors[step->message + configuration]),
                    out + state * strides[step->node]);
    }
}

/* Returns false if the search is abandoned. Targets are assigned in reverse elimination order. */
static bool write_searched_mode(pass_t *pass, const plan_t *plan, const request_t *request) {
    const int64_t count = pass->model->count, state_count = pass->job->offsets[count];
    int32_t *targets = ALLOCATE_ZEROED(int32_t, count);
    mode_search_t search = {&pass->solver, plan, targets, .best = -INFINITY};
    search.original_likelihoods = ALLOCATE_ZEROED(double, state_count);
    memcpy(search.original_likelihoods, pass->job->likelihoods, state_count * sizeof(double));
    search.bounds = ALLOCATE_ZEROED(double, state_count);
    search.codes = ALLOCATE_ZEROED(int32_t, count);
    search.best_codes = ALLOCATE_ZEROED(int32_t, count);
    for (int32_t step_index = plan->step_count; step_index--;)
        if (pass->job->roles[plan->steps[step_index].node] & REQUESTED)
            targets[search.target_count++] = plan->steps[step_index].node;
    if (search.target_count && !search_mode(&search, 0)) return false;
    for (int32_t index = 0; index < request->target_count; index++)
        request->out[index] = search.best_codes[request->targets[index]];
    return true;
}

static __attribute__((noinline)) query_status_t solve_request(query_t *query,
                                                               const request_t *request) {
    pass_t *pass = &query->pass;
    solver_t *solver = &pass->solver;
    const plan_t *plan = query->plan;
    if (!are_complete_families_possible(query)) return QUERY_IMPOSSIBLE;
    bind_scratch(pass, plan, 0);
    solver->maximizes = request->type == MODE || request->type == MODE_SEARCH;
    if (sweep_forward(solver, plan) == -INFINITY) return QUERY_IMPOSSIBLE;
    if (request->type == MODE_SEARCH && !write_searched_mode(pass, plan, request))
        return QUERY_ABANDONED;
    if (request->type == MARGINALS) write_marginals(pass, plan, request->out);
    if (request->type == COVARIANCE) write_covariance(pass, plan, request);
    if (request->type == JOINT)
        write_joint(solver, plan, plan->step_count - 1, request->strides,
                    count_cells(&pass->planner, request->targets, request->target_count), 1,
                    request->out);
    if (request->type != MODE) return QUERY_SOLVED;
    choose_modes(solver, plan);
    for (int32_t index = 0; index < request->target_count; index++)
        request->out[index] = *get_codes(&solver->block, request->targets[index]);
    return QUERY_SOLVED;
}

query_status_t KERNEL(solve_query)(query_t *query, const request_t *request) {
    if (setjmp(query->pass.planner.on_failure)) return QUERY_ABORTED;
    return solve_request(query, request);
}

/* Samples the step's node in every row of the block. */
static void sample_step(const solver_t *solver, const step_t *step, int64_t position) {
    const block_t *block = &solver->block;
    const int row_count = block->row_count;
    const uint64_t stream = solver->job->streams[step->node];
    int32_t configurations[BLOCK_ROWS] = {0}, *restrict sampled = get_codes(block, step->node);
    for (int axis = step->axis_count; axis--;) {
        const int32_t *restrict codes = get_codes(block, step->axes[axis]);
        const int32_t size = block->nodes[step->axes[axis]].size;
        for (int row = 0; row < row_count; row++)
            configurations[row] = configurations[row] * size + codes[row];
    }
    for (int row = 0; row < row_count; row++)
        sampled[row] = sample_state(solver, step, configurations[row],
                                    generate_random_bits(stream, position + row));
}

status_t KERNEL(sample_query)(const query_t *query, const job_t *job) {
    const plan_t *plan = query->plan;
    const int64_t count = query->pass.model->count;
    solver_t solver = query->pass.solver;
    solver.job = job;
    solver.block.memory = NULL;
    solver.means = malloc((2 * count + plan->system_cells + plan->max_value_count + 2) * 8);
    const bool has_memory = solver.means && init_block(&solver.block, query->pass.model);
    if (has_memory) {
        solver.positions = memset(solver.means + count, -1, count * sizeof(int32_t));
        solver.system = solver.means + 2 * count;
        load_evidence(&solver.block, query, MIN(job->row_count, BLOCK_ROWS));
    }
    for (int64_t start = 0; has_memory && start < job->row_count; start += BLOCK_ROWS) {
        solver.block.row_count = MIN(job->row_count - start, BLOCK_ROWS);
        for (int32_t step_index = plan->step_count; step_index--;)
            sample_step(&solver, &plan->steps[step_index], job->first_row + start);
        for (int index = 0; index < plan->component_count; index++)
            for (solver.row = 0; solver.row < solver.block.row_count; solver.row++)
                sample_component(&solver, &plan->components[index],
                                 job->first_row + start + solver.row);
        for (int32_t node = 0; node < count; node++)
            if (query->pass.node_status[node] != BARREN)
                store_column(&solver.block, node, &job->outputs[node], start);
    }
    free(solver.means);
    free(solver.block.memory);
    return has_memory ? STATUS_OK : OUT_OF_MEMORY;
}
