/* Each known node's term in a large group, by forward filtering in node order.
 *
 * The state is the joint distribution of the active unknown nodes given the known nodes so far. An
 * unknown discrete node is active until its last child. So the time is linear in the families if
 * few nodes are active at once, as with one class node and thousands of children.
 */
#pragma once

#include "components.h"

#define MIN_FILTER_FAMILIES 8
#define MAX_FILTER_DOUBLES (1 << 22)

typedef struct {
    const int32_t *key; /* ascending */
    int32_t key_length;
    int32_t *last_uses; /* by node: the last entry of the key whose family has it as an axis */
    component_t active; /* the active discrete nodes, and all the unknown values */
    /* For each configuration of the active nodes, a log weight and then the rows of [R | c]. */
    double *states;
    int64_t state_width;
} filter_t;

/* With unknown values the state is a mixture, from which no node can be summed out. */
INLINE bool is_last_use(const filter_t *filter, int32_t node, int32_t entry) {
    return !filter->active.value_count && filter->last_uses[node] == entry;
}

/* Completes `filter` except for its states. Returns how many doubles they need, or 0 if that
 * exceeds MAX_FILTER_DOUBLES or if more than `max_cost` doubles would be updated in total. */
static int64_t plan_filter(filter_t *filter, const node_t *nodes, double max_cost) {
    component_t *active = &filter->active;
    for (int32_t entry = filter->key_length; entry--;)
        if (filter->key[entry] & 1 && !nodes[filter->key[entry] / 2].size)
            active->values[active->value_count++] = filter->key[entry] / 2;
    /* A known node has no last use. An unknown one is first used in its own family. */
    for (int32_t entry = 0; entry < filter->key_length; entry++) {
        const family_t *family = &nodes[filter->key[entry] / 2].family;
        for (int axis = 0; axis < family->axis_count; axis++)
            filter->last_uses[family->axes[axis]] = -1;
    }
    for (int32_t entry = 0; entry < filter->key_length; entry++) {
        const family_t *family = &nodes[filter->key[entry] / 2].family;
        if (filter->key[entry] & 1) filter->last_uses[filter->key[entry] / 2] = entry;
        for (int axis = 0; axis < family->axis_count; axis++)
            if (filter->last_uses[family->axes[axis]] >= 0)
                filter->last_uses[family->axes[axis]] = entry;
    }

    active->bandwidth = active->value_count;
    filter->state_width = 1 + (int64_t)active->value_count * (active->value_count + 1);
    double size = filter->state_width, max_size = size, cost = 0;
    for (int32_t entry = 0; entry < filter->key_length; entry++) {
        const node_t *node = &nodes[filter->key[entry] / 2];
        if (filter->key[entry] & 1 && node->size) size *= node->size;
        if (size > MAX_FILTER_DOUBLES || (cost += size) > max_cost) return 0;
        max_size = MAX(max_size, size);
        for (int axis = 0; axis < node->family.axis_count; axis++)
            if (is_last_use(filter, node->family.axes[axis], entry))
                size /= nodes[node->family.axes[axis]].size;
    }
    return max_size;
}

static void activate_node(filter_t *filter, int32_t node, int32_t size) {
    const int64_t length = filter->active.cells * filter->state_width;
    for (int32_t code = 1; code < size; code++)
        memcpy(filter->states + code * length, filter->states, length * sizeof *filter->states);
    filter->active.axes[filter->active.axis_count++] = node;
    filter->active.cells *= size;
}

INLINE double add_logs(double left, double right) {
    const double larger = MAX(left, right);
    return larger == -INFINITY ? larger : larger + log1p(exp(MIN(left, right) - larger));
}

/* Only for states that are a log weight alone. */
static void sum_out_node(filter_t *filter, const node_t *nodes, int32_t node) {
    component_t *active = &filter->active;
    const int32_t size = nodes[node].size;
    int32_t axis = 0, stride = 1;
    while (active->axes[axis] != node) stride *= nodes[active->axes[axis++]].size;
    active->axis_count--;
    memmove(active->axes + axis, active->axes + axis + 1,
            (active->axis_count - axis) * sizeof *active->axes);
    active->cells /= size;
    for (int32_t cell = 0; cell < active->cells; cell++) {
        const double *log_table = filter->states + cell % stride + cell / stride * stride * size;
        double total = log_table[0];
        for (int32_t code = 1; code < size; code++)
            total = add_logs(total, log_table[code * stride]);
        filter->states[cell] = total;
    }
}

/* Multiplies the family of `node_index`, at the row's codes, into one state. */
static void multiply_family(const solver_t *solver, const component_t *active, int32_t node_index,
                            double *state) {
    const block_t *block = &solver->block;
    const node_t *node = &block->nodes[node_index];
    double *system = state + 1;
    if (node->type == TABLE) {
        const int64_t configuration = get_configuration(block, node, solver->row);
        *state +=
            node->log_table[configuration * node->size + get_codes(block, node_index)[solver->row]];
    } else if (node->type == SPARSE_TABLE) {
        *state += get_sparse_log_probability(block, node_index, solver->row);
    } else if (solver->positions[node_index] >= 0) {
        *state += write_row(solver, active, node_index, system) + LOG_ROOT_TWO_PI;
    } else {
        *state += write_residual(solver, node_index, 0, active->value_count, solver->system);
        *state -= rotate_residual(system, active, solver->system);
        if (isnan(*state)) *state = -INFINITY; /* the residual overflowed */
    }
}

/* Scales the states to a total probability of 1, and returns the log of their previous total. */
static double normalize_states(const filter_t *filter) {
    const int k = filter->active.value_count;
    const double *end = filter->states + filter->active.cells * filter->state_width;
    double total = -INFINITY;
    for (double *state = filter->states; state < end; state += filter->state_width) {
        double log_weight = *state;
        for (int pivot = 0; pivot < k && log_weight > -INFINITY; pivot++) {
            const double diagonal = get_row(state + 1, &filter->active, pivot)[pivot];
            if (diagonal != 0) log_weight -= log(diagonal); /* 0 until the value's own family */
        }
        total = add_logs(total, log_weight);
    }
    for (double *state = filter->states; state < end; state += filter->state_width) *state -= total;
    return total;
}

/* Stores each known node's term at `index` of its output. solver->system must have space for one
 * residual. */
static void run_filter(filter_t *filter, solver_t *solver, int64_t index) {
    const node_t *nodes = solver->block.nodes;
    component_t *active = &filter->active;
    active->cells = 1;
    memset(filter->states, 0, filter->state_width * sizeof *filter->states);
    enter_component(solver, active);
    for (int32_t entry = 0; entry < filter->key_length; entry++) {
        const int32_t node_index = filter->key[entry] / 2;
        const bool is_unknown = filter->key[entry] & 1;
        if (is_unknown && nodes[node_index].size)
            activate_node(filter, node_index, nodes[node_index].size);
        for (int32_t cell = 0; cell < active->cells; cell++) {
            visit_cell(solver, active, cell);
            multiply_family(solver, active, node_index,
                            filter->states + cell * filter->state_width);
        }
        if (!is_unknown) {
            double *terms = (double *)solver->job->outputs[node_index].data;
            if ((terms[index] = normalize_states(filter)) == -INFINITY) break;
        }
        const family_t *family = &nodes[node_index].family;
        for (int axis = 0; axis < family->axis_count; axis++)
            if (is_last_use(filter, family->axes[axis], entry))
                sum_out_node(filter, nodes, family->axes[axis]);
    }
    leave_component(solver, active);
}
