/* Plans for solving a group of unknown cells. A plan depends only on the group's key and the
 * model's shape, not on the parameters or the known cells.
 *
 * A key lists the nodes whose families intersect the group, each as 2 * node + is_unknown. */
#pragma once

#include "plan_order.h"

#define MAX_PLAN_CACHE_BYTES (24 << 20)
#define PLAN_SLOTS (1 << 17)
/* A step has an index for this many cells; the remaining (outer) axes are iterated. */
#define INDEXED_CELLS 128
/* A large clique has a longer index: up to this many cells, and 1 / 32 of the clique. */
#define MAX_INDEXED_CELLS 1024

static int compare_ascending(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}
static int compare_descending(const void *a, const void *b) { return compare_ascending(b, a); }

static factor_t make_table_factor(planner_t *planner, int32_t node_index) {
    const family_t *family = &planner->nodes[node_index].family;
    int32_t *axes = ALLOCATE_SCRATCH(int32_t, 2 * family->axis_count);
    factor_t factor = {NULL, node_index, 0, 0, axes, axes + family->axis_count};
    for (int32_t axis = family->axis_count, stride = 1; axis--;) {
        factor.axes[factor.count] = family->axes[axis];
        factor.strides[factor.count] = stride;
        factor.count += planner->positions[family->axes[axis]] >= 0;
        stride *= planner->nodes[family->axes[axis]].size;
    }
    return factor;
}

/* A new factor over the axes, of which the first changes fastest. */
static factor_t allocate_factor(planner_t *planner, plan_t *plan, int32_t *axes, int32_t count) {
    factor_t factor = {NULL, -1, plan->factor_cells, count, axes, ALLOCATE_SCRATCH(int32_t, count)};
    int32_t cells = 1;
    for (int axis = 0; axis < count; cells *= planner->nodes[axes[axis++]].size)
        factor.strides[axis] = cells;
    plan->factor_cells += cells;
    return factor;
}

/* Appends `node` to the component's families, if it is in the key and in no component yet. */
INLINE void claim_family(const planner_t *planner, int32_t node, int32_t *families,
                         component_t *component) {
    if (!planner->is_pending[node]) return;
    planner->is_pending[node] = false;
    families[component->family_count++] = node;
}

/* The maximum number of columns that one of the component's families spans, from its first unknown
 * value on. */
static int32_t compute_bandwidth(const planner_t *planner, const component_t *component) {
    int32_t bandwidth = 0;
    for (int32_t column = 0; column < component->value_count; column++)
        planner->positions[component->values[column]] = column;
    for (int32_t index = 0; index < component->family_count; index++) {
        const family_t *family = &planner->nodes[component->families[index]].family;
        int32_t first = INT32_MAX, last = -1;
        for (int member = 0; member < family->value_count; member++) {
            const int32_t column = planner->positions[family->values[member]];
            if (column >= 0) first = MIN(first, column), last = MAX(last, column);
        }
        if (last >= 0) bandwidth = MAX(bandwidth, last - first + 1);
    }
    return bandwidth;
}

/* Builds the component that contains the family of `first`, and returns its cost in cells. */
static double plan_component(planner_t *planner, const plan_t *plan, int32_t first,
                             int32_t *scratch, component_t *component) {
    const int32_t length = plan->key_length;
    int32_t *families = scratch, *values = scratch + length, *axes = scratch + 2 * length;
    double cells = 1;
    bool has_retained = false;
    *component = (component_t){0};
    claim_family(planner, first, families, component);
    for (int32_t processed = 0; processed < component->family_count; processed++) {
        const node_t *owner = &planner->nodes[families[processed]];
        const family_t *family = &owner->family;
        for (int axis = 0; axis < family->axis_count; axis++) {
            int32_t node = family->axes[axis];
            if (planner->positions[node] >= 0 && append_unique(axes, &component->axis_count, node))
                cells *= planner->nodes[node].size;
        }
        for (int member = 0; member < family->value_count; member++)
            if (planner->positions[family->values[member]] >= 0)
                claim_family(planner, family->values[member], families, component);
        if (owner->size || planner->positions[families[processed]] < 0) continue;
        values[component->value_count++] = families[processed];
        for (int32_t child = 0; child < owner->child_count; child++)
            claim_family(planner, owner->children[child], families, component);
        /* Retained values share one component, since their discrete parents correlate them. */
        if (has_retained || !(has_retained = is_retained(planner, families[processed]))) continue;
        for (const int32_t *entry = plan->key; entry < plan->key + length; entry++)
            if (!planner->nodes[*entry / 2].size && is_retained(planner, *entry / 2))
                claim_family(planner, *entry / 2, families, component);
    }
    qsort(values, component->value_count, sizeof *values, compare_descending);
    component->families = COPY_TO_CACHE(families, component->family_count);
    component->values = COPY_TO_CACHE(values, component->value_count);
    component->axes = COPY_TO_CACHE(axes, component->axis_count);
    component->cells = MIN(cells, MAX_GROUP_CELLS);
    component->bandwidth = compute_bandwidth(planner, component);
    return cells * (1 + (double)component->value_count * component->bandwidth);
}

static void plan_step(planner_t *planner, plan_t *plan, int32_t node, const factor_t *bucket,
                      int32_t *axes, step_t *step) {
    int32_t count = 1, inner = 1, size = planner->nodes[node].size;
    *step = (step_t){.node = node, .size = size, .indexed_cells = size, .cells = size};
    axes[0] = node;
    for (const factor_t *factor = bucket; factor; factor = factor->next, step->input_count++)
        for (int axis = 0; axis < factor->count; axis++)
            append_unique(axes, &count, factor->axes[axis]);
    /* With the axes of all cliques in elimination order, messages are read almost sequentially. */
    for (int axis = 2; axis < count; axis++) {
        const int32_t inserted = axes[axis];
        int index = axis;
        for (; planner->positions[axes[index - 1]] > planner->positions[inserted]; index--)
            axes[index] = axes[index - 1];
        axes[index] = inserted;
    }
    const int32_t max_indexed_cells =
        MIN(MAX(count_cells(planner, axes, count) / 32, INDEXED_CELLS), MAX_INDEXED_CELLS);
    for (int axis = 1; axis < count; axis++)
        if ((step->cells *= planner->nodes[axes[axis]].size) <= max_indexed_cells)
            step->indexed_cells = step->cells, inner++;
    step->axis_count = count - 1;
    step->outer_count = count - inner;
    step->clique = plan->clique_cells;
    plan->clique_cells += step->cells;
    input_t *input = step->inputs = ALLOCATE_CACHED(input_t, step->input_count);
    step->axes = COPY_TO_CACHE(axes + 1, count - 1);
    for (const factor_t *factor = bucket; factor; factor = factor->next) {
        int32_t *index = ALLOCATE_CACHED(int32_t, step->indexed_cells + step->outer_count),
                filled = 1;
        *input++ = (input_t){factor->node, factor->offset, index};
        index[0] = 0;
        for (int axis = 0; axis < count; axis++) {
            int32_t stride = 0;
            for (int factor_axis = 0; factor_axis < factor->count; factor_axis++)
                stride =
                    factor->axes[factor_axis] == axes[axis] ? factor->strides[factor_axis] : stride;
            if (axis >= inner) {
                index[step->indexed_cells + axis - inner] = stride;
                continue;
            }
            const int32_t period = filled, end = filled * planner->nodes[axes[axis]].size;
            for (; filled < end; filled++) index[filled] = index[filled - period] + stride;
        }
    }
}

/* Returns false if the group exceeds the size limits. `discrete` lists its unknown discrete nodes,
 * with the retained ones first. */
static bool plan_group(planner_t *planner, plan_t *plan, const int32_t *discrete, int32_t count) {
    const int32_t length = plan->key_length, max_cells = planner->plan_cache->max_cells;
    factor_t *factors = ALLOCATE_SCRATCH(factor_t, length + count), *last = factors;
    int32_t *scratch = ALLOCATE_SCRATCH(int32_t, 3 * length), computed_count = 0;
    double cost = 0;
    for (int32_t index = 0; index < length; index++)
        computed_count += planner->nodes[plan->key[index] / 2].type != TABLE;
    plan->components = ALLOCATE_CACHED(component_t, computed_count);
    for (int32_t index = 0; index < length; index++) {
        if (planner->nodes[plan->key[index] / 2].type == TABLE) {
            *last++ = make_table_factor(planner, plan->key[index] / 2);
        } else if (planner->is_pending[plan->key[index] / 2]) {
            component_t *component = &plan->components[plan->component_count++];
            cost += plan_component(planner, plan, plan->key[index] / 2, scratch, component);
            if (cost > max_cells) return false;
            plan->component_cost = cost;
            const int32_t system_cells = component->value_count * (component->bandwidth + 2);
            plan->system_cells = MAX(plan->system_cells, system_cells);
            component->offset = plan->factor_cells;
            plan->max_value_count = MAX(plan->max_value_count, component->value_count);
            *last++ = allocate_factor(planner, plan, component->axes, component->axis_count);
        }
    }

    int32_t *order = ALLOCATE_SCRATCH(int32_t, count);
    const group_t group = {discrete, count, factors, last - factors, max_cells - cost};
    if (!(count >= MIN_LARGE_GROUP_NODES && order_in_reverse(planner, &group, scratch, order)) &&
        !order_by_search(planner, &group, order))
        return false;

    factor_t **buckets = memset(ALLOCATE_SCRATCH(factor_t *, count), 0, count * sizeof *buckets);
    for (int32_t step_index = 0; step_index < count; step_index++)
        planner->positions[discrete[order[step_index]]] = step_index;
    for (factor_t *factor = factors; factor < last; factor++)
        put_in_bucket(planner, factor, buckets);
    plan->steps = ALLOCATE_CACHED(step_t, count);
    plan->step_count = count;
    for (int32_t step_index = 0; step_index < count; step_index++) {
        step_t *step = &plan->steps[step_index];
        plan_step(planner, plan, discrete[order[step_index]], buckets[step_index], scratch, step);
        step->message = plan->factor_cells;
        *last = allocate_factor(planner, plan, step->axes, step->axis_count);
        put_in_bucket(planner, last++, buckets);
    }
    return true;
}

static plan_t *build_plan(planner_t *planner, const int32_t *key, int32_t length) {
    rewind_pages(planner->scratch_pages);
    plan_t *plan = ALLOCATE_CACHED(plan_t, 1);
    *plan = (plan_t){.key = COPY_TO_CACHE(key, length), .key_length = length};
    int32_t *discrete = ALLOCATE_SCRATCH(int32_t, length), count = 0;
    for (int32_t index = 0; index < length; index++) {
        planner->is_pending[key[index] / 2] = true;
        if (!(key[index] & 1)) continue;
        planner->positions[key[index] / 2] = 0;
        if (planner->nodes[key[index] / 2].size && is_retained(planner, key[index] / 2))
            discrete[count++] = key[index] / 2;
    }
    for (int32_t index = 0; index < length; index++) {
        const int32_t node = key[index] / 2;
        if (key[index] & 1 && planner->nodes[node].size && !is_retained(planner, node))
            discrete[count++] = node;
    }
    plan->exceeds_limit = !plan_group(planner, plan, discrete, count);
    for (int32_t index = 0; index < length; index++) {
        planner->positions[key[index] / 2] = -1;
        planner->is_pending[key[index] / 2] = false;
    }
    return plan;
}

void KERNEL(clear_plan_cache)(plan_cache_t *plan_cache) {
    free_pages(&plan_cache->pages);
    free(plan_cache->slots);
    *plan_cache = (plan_cache_t){.max_cells = plan_cache->max_cells};
}

/* The plan is valid until the next call. When the cache is full, it is cleared. */
static inline const plan_t *get_plan(planner_t *planner, const int32_t *key, int32_t length) {
    plan_cache_t *plan_cache = planner->plan_cache;
    if (plan_cache->bytes > MAX_PLAN_CACHE_BYTES || plan_cache->count > PLAN_SLOTS / 2)
        KERNEL(clear_plan_cache)(plan_cache);
    if (!plan_cache->slots && !(plan_cache->slots = calloc(PLAN_SLOTS, sizeof *plan_cache->slots)))
        longjmp(planner->on_failure, 1);
    uint64_t slot = 0;
    for (int32_t index = 0; index < length; index++) slot = mix_hash(slot, key[index]);
    for (const plan_t *plan; (plan = plan_cache->slots[slot % PLAN_SLOTS]); slot++)
        if (plan->key_length == length && !memcmp(plan->key, key, length * sizeof *key))
            return plan;
    plan_cache->count++;
    return plan_cache->slots[slot % PLAN_SLOTS] = build_plan(planner, key, length);
}
