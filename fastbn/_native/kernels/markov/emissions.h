/* The factors of a model with one hidden chain, rearranged with the hidden state as the last axis.
 * That axis is padded to `width`, and fills the vector lanes. */
#pragma once

#include "workspace.h"

/* A factor has one slot for each configuration of its observed parents. That of an output table
 * also depends on the node's code plus 1, so that a missing value has a slot of its own. */
typedef struct {
    const markov_factor_t *factor;
    int64_t hidden_stride; /* 0 if the hidden node is not a parent */
    int64_t first_slot, configuration_count;
} slots_t;

typedef struct {
    const markov_node_t *node;
    slots_t stages[2]; /* transition, initial */
    int64_t slots_per_configuration, slot_count;
    int64_t parameter_rows, sum_rows; /* in a slot, each of `width` doubles */
    double *parameters, *sums;
    double *centers; /* in a slot, a row for each continuous parent and for the residual */
    int32_t *slots;  /* of each row of the tile */
    double *parents; /* the continuous ones, in each row of the tile */
} term_t;

typedef struct {
    workspace_t *workspace;
    const markov_job_t *job;
    int32_t hidden, state_count, width, output_count;
    int64_t capacity; /* the rows of a tile */
    /* The tile: its rows, and the sequences that have them. */
    int64_t first_row, row_count, first_sequence, stop_sequence;
    term_t *outputs;
    double *emissions, *shifts;
} tile_t;

/* The log of an emission is at least this, relative to the row's greatest. See chain_state.h. */
#define MIN_LOG_EMISSION (-460)

static term_t create_term(const tile_t *tile, const markov_node_t *node,
                          int64_t slots_per_configuration) {
    term_t term = {.node = node, .slots_per_configuration = slots_per_configuration};
    for (int stage = 0; stage < (node->max_lag ? 2 : 1); stage++) {
        const markov_factor_t *factor = stage ? &node->initial : &node->transition;
        slots_t slots = {factor, 0, term.slot_count, factor->configuration_count};
        for (int32_t index = 0; index < factor->discrete_count; index++)
            if (factor->parents[index].node == tile->hidden) {
                slots.hidden_stride = factor->parents[index].stride;
                slots.configuration_count /= tile->state_count;
            }
        term.stages[stage] = slots;
        term.slot_count += slots.configuration_count * slots_per_configuration;
    }
    term.slots = (int32_t *)allocate_doubles(tile->workspace, tile->capacity / 2 + 1);
    return term;
}

/* Returns the factor's configuration for one of its observed parents and a hidden state. */
INLINE int64_t get_configuration(const tile_t *tile, const slots_t *slots, int64_t observed,
                                 int64_t state) {
    const int64_t stride = slots->hidden_stride;
    if (!stride) return observed;
    return (observed / stride * tile->state_count + state) * stride + observed % stride;
}

INLINE void add_codes(const column_t *column, int64_t first_row, int64_t count, int32_t stride,
                      int32_t *restrict slots) {
    if (column->type == INT8) {
        const int8_t *codes = (const int8_t *)column->data + first_row;
        for (int64_t row = 0; row < count; row++) slots[row] += stride * codes[row];
    } else {
        const int32_t *codes = (const int32_t *)column->data + first_row;
        for (int64_t row = 0; row < count; row++) slots[row] += stride * codes[row];
    }
}

/* Writes the slots and the continuous parents of `count` rows, all in one stage. */
INLINE void locate_rows(const tile_t *tile, term_t *term, const slots_t *stage, int64_t first_row,
                        int64_t count) {
    const markov_factor_t *factor = stage->factor;
    const bool has_code = term->slots_per_configuration > 1;
    int32_t *slots = term->slots + (first_row - tile->first_row);
    for (int64_t row = 0; row < count; row++) slots[row] = (int32_t)stage->first_slot + has_code;
    if (has_code) add_codes(&term->node->column, first_row, count, 1, slots);
    for (int32_t index = 0; index < factor->discrete_count; index++) {
        const markov_parent_t *parent = &factor->parents[index];
        const column_t *column = &tile->job->nodes[parent->node].column;
        if (parent->node == tile->hidden || column->size == 1) continue;
        int64_t stride = parent->stride;
        if (stage->hidden_stride && stride > stage->hidden_stride) stride /= tile->state_count;
        add_codes(column, first_row - parent->lag, count,
                  (int32_t)(stride * term->slots_per_configuration), slots);
    }
    const int64_t parent_count = term->node->transition.continuous_count;
    for (int64_t index = 0; index < parent_count; index++) {
        double *values = term->parents + (first_row - tile->first_row) * parent_count + index;
        const markov_parent_t *parent = factor->parents + factor->discrete_count;
        for (int64_t row = 0; row < count; row++)
            values[row * parent_count] =
                index < factor->continuous_count
                    ? read_value(&tile->job->nodes[parent[index].node].column,
                                 first_row + row - parent[index].lag)
                    : 0;
    }
}

typedef struct {
    int64_t start, stop;
} row_range_t;

/* Returns the rows of the tile that are among the first `max_lag` of a sequence. */
INLINE row_range_t get_initial_rows(const tile_t *tile, int64_t sequence, int64_t max_lag) {
    const int64_t *starts = tile->job->starts + sequence,
                  stop = MIN(starts[0] + max_lag, starts[1]);
    return (row_range_t){MAX(starts[0], tile->first_row),
                         MIN(stop, tile->first_row + tile->row_count)};
}

static void locate_tile(const tile_t *tile, term_t *term) {
    const int64_t stop_row = tile->first_row + tile->row_count, max_lag = term->node->max_lag,
                  first_row = MAX(tile->first_row, max_lag);
    if (first_row < stop_row)
        locate_rows(tile, term, &term->stages[0], first_row, stop_row - first_row);
    for (int64_t sequence = tile->first_sequence; max_lag && sequence < tile->stop_sequence;
         sequence++) {
        const row_range_t rows = get_initial_rows(tile, sequence, max_lag);
        if (rows.start < rows.stop)
            locate_rows(tile, term, &term->stages[1], rows.start, rows.stop - rows.start);
    }
}

/* Returns the output's term. A table has probabilities, or for decoding their logs. A regression's
 * rows are its intercept, 1 / sqrt(2 * variance), log constant and coefficients. */
static term_t create_output(const tile_t *tile, const markov_node_t *node) {
    const int64_t size = node->column.size, width = tile->width,
                  parent_count = node->transition.continuous_count;
    const bool is_log = tile->job->mode == MODE_DECODE;
    term_t term = create_term(tile, node, size + 1);
    term.parameter_rows = size ? 1 : parent_count + 3;
    term.sum_rows = size ? 1 : get_product_count(parent_count);
    term.parameters =
        allocate_zeros(tile->workspace, term.slot_count * term.parameter_rows * width);
    term.parents = allocate_doubles(tile->workspace, tile->capacity * parent_count);
    if (tile->job->mode == MODE_EXPECT) {
        term.sums = allocate_zeros(tile->workspace, term.slot_count * term.sum_rows * width);
        if (!size)
            term.centers =
                allocate_zeros(tile->workspace, term.slot_count * (parent_count + 1) * width);
    }
    for (const slots_t *stage = term.stages; stage < term.stages + 2 && stage->factor; stage++) {
        const int64_t count = stage->factor->continuous_count;
        for (int64_t observed = 0; observed < stage->configuration_count; observed++)
            for (int64_t state = 0; state < width; state++) {
                const int64_t slot = stage->first_slot + observed * (size + 1);
                double *out = term.parameters + slot * term.parameter_rows * width + state;
                /* The padding repeats state 0, so that it never has the greatest emission alone. */
                const int64_t configuration =
                    get_configuration(tile, stage, observed, state < tile->state_count ? state : 0);
                const double *parameters =
                    stage->factor->parameters + (size ? size : count + 3) * configuration;
                if (size) {
                    out[0] = !is_log;
                    for (int64_t code = 0; code < size; code++)
                        out[(code + 1) * width] = is_log ? parameters[code] : exp(parameters[code]);
                    continue;
                }
                out[0] = parameters[0];
                out[width] = M_SQRT1_2 * parameters[count + 1];
                out[2 * width] = parameters[count + 2];
                for (int64_t index = 0; index < count; index++)
                    out[(3 + index) * width] = parameters[1 + index];
                for (int64_t index = 0; term.centers && index <= count; index++)
                    term.centers[(slot * (parent_count + 1) + index) * width + state] =
                        get_centers(tile->job, stage->factor, configuration)[index];
            }
    }
    return term;
}

INLINE doubles_v compute_residuals(const doubles_v *parameters, int64_t vector_count, double value,
                                   const double *parents, int64_t parent_count) {
    doubles_v residuals = value - parameters[0];
    for (int64_t index = 0; index < parent_count; index++)
        residuals -= parents[index] * parameters[(3 + index) * vector_count];
    return residuals;
}

INLINE void add_log_densities(const tile_t *tile, const term_t *term, int64_t vector_count,
                              int64_t parent_count, bool is_first) {
    const double *values = (const double *)term->node->column.data + tile->first_row,
                 *parents = term->parents;
    const doubles_v *all_parameters = (doubles_v *)term->parameters;
    const int32_t *slots = term->slots;
    doubles_v *out = (doubles_v *)tile->emissions;
    for (int64_t row = 0, count = tile->row_count; row < count; row++) {
        const doubles_v *parameters =
            all_parameters + slots[row] * (parent_count + 3) * vector_count;
        const double value = values[row];
        for (int64_t vector = 0; vector < vector_count; vector++, parameters++, out++) {
            const doubles_v scores = parameters[vector_count] *
                                     compute_residuals(parameters, vector_count, value,
                                                       parents + row * parent_count, parent_count);
            doubles_v logs = parameters[2 * vector_count] - scores * scores;
            if (__builtin_expect(isnan(value), 0)) logs = (doubles_v){0};
            if (!is_first) logs += *out;
            *out = logs;
        }
    }
}

/* Writes each row's emission probabilities, divided by the exp of its shift; or their logs. Returns
 * whether there are shifts. */
INLINE bool compute_emissions(tile_t *tile, int64_t vector_count) {
    const bool is_log = tile->job->mode == MODE_DECODE;
    const int64_t row_count = tile->row_count;
    doubles_v *emissions = (doubles_v *)tile->emissions;
    bool is_first = true;
    for (term_t *term = tile->outputs; term < tile->outputs + tile->output_count; term++) {
        locate_tile(tile, term);
        if (term->node->column.size) continue;
        if (term->node->transition.continuous_count)
            add_log_densities(tile, term, vector_count, term->node->transition.continuous_count,
                              is_first);
        else
            add_log_densities(tile, term, vector_count, 0, is_first);
        is_first = false;
    }
    const bool has_shifts = !is_first && !is_log;
    if (has_shifts) {
        double *shifts = tile->shifts;
        for (int64_t row = 0; row < row_count; row++) {
            doubles_v *logs = emissions + row * vector_count, maximum = logs[0];
            for (int64_t vector = 1; vector < vector_count; vector++)
                maximum = max_doubles(maximum, logs[vector]);
            maximum = broadcast_maximum(maximum);
            shifts[row] = maximum[0];
            for (int64_t vector = 0; vector < vector_count; vector++)
                logs[vector] =
                    max_doubles(logs[vector] - maximum, broadcast_double(MIN_LOG_EMISSION));
        }
#pragma GCC unroll 2
        for (int64_t index = 0; index < row_count * vector_count; index++)
            emissions[index] = compute_exponentials(emissions[index]);
    }
    for (term_t *term = tile->outputs; term < tile->outputs + tile->output_count; term++) {
        if (!term->node->column.size) continue;
        const int32_t *slots = term->slots;
        const doubles_v *table = (doubles_v *)term->parameters;
        for (int64_t row = 0; row < row_count; row++)
            for (int64_t vector = 0; vector < vector_count; vector++) {
                doubles_v factor = table[slots[row] * vector_count + vector];
                doubles_v *out = emissions + row * vector_count + vector;
                if (!is_first) factor = multiply_terms(*out, factor, is_log);
                *out = factor;
            }
        is_first = false;
    }
    for (int64_t index = 0; is_first && index < row_count * vector_count; index++)
        emissions[index] = broadcast_double(!is_log);
    return has_shifts;
}

/* Adds the statistics of a regression with a single slot and no parents, in registers. */
INLINE void add_root_moments(const tile_t *tile, term_t *term, const doubles_v *posteriors,
                             int64_t vector_count) {
    const double *values = (const double *)term->node->column.data + tile->first_row;
    const int64_t row_count = tile->row_count;
    for (int64_t vector = 0; vector < vector_count; vector++) {
        const doubles_v means =
            ((doubles_v *)term->parameters)[vector] + ((doubles_v *)term->centers)[vector];
        /* Of the even and the odd rows, to halve the latency. */
        doubles_v count[2] = {0}, first[2] = {0}, second[2] = {0};
        for (int64_t pair = 0; pair < row_count; pair += 2)
#pragma GCC unroll 2
            for (int64_t parity = 0; parity < 2; parity++) {
                const int64_t row = pair + parity;
                if (row == row_count) break;
                const doubles_v posterior = posteriors[row * vector_count + vector],
                                residuals = values[row] - means, weighted = posterior * residuals;
                count[parity] += posterior, first[parity] += weighted;
                second[parity] += weighted * residuals;
            }
        doubles_v *sums = (doubles_v *)term->sums + vector;
        sums[0] += count[0] + count[1], sums[vector_count] += count[0] + count[1];
        sums[2 * vector_count] += first[0] + first[1];
        sums[4 * vector_count] += second[0] + second[1];
    }
}

static void add_regression_products(const tile_t *tile, term_t *term, const doubles_v *posteriors) {
    const markov_job_t *job = tile->job;
    const int64_t vector_count = tile->width / DOUBLE_LANES,
                  parent_count = term->node->transition.continuous_count;
    const slots_t *initial = &term->stages[1];
    for (int64_t row = 0; row < tile->row_count; row++) {
        const int64_t slot = term->slots[row];
        const markov_factor_t *factor =
            term->stages[initial->factor && slot >= initial->first_slot].factor;
        const double value = read_value(&term->node->column, tile->first_row + row),
                     weight = job->weights ? job->weights[tile->first_row + row] : 1,
                     *parents = term->parents + row * parent_count;
        const int64_t count = factor->continuous_count, stride = (count + 2) * vector_count;
        for (int64_t vector = 0; vector < vector_count; vector++) {
            const doubles_v
                *parameters = (doubles_v *)term->parameters +
                              slot * term->parameter_rows * vector_count + vector,
                *centers =
                    (doubles_v *)term->centers + slot * (parent_count + 1) * vector_count + vector;
            doubles_v *sums =
                (doubles_v *)term->sums + slot * term->sum_rows * vector_count + vector;
            const doubles_v weighted = posteriors[row * vector_count + vector],
                            scales = parameters[vector_count];
            doubles_v residuals = -centers[count * vector_count], variances = {0};
            if (isnan(value))
                variances = 0.5 / (scales * scales);
            else
                residuals += compute_residuals(parameters, vector_count, value, parents, count);
            *sums += (weight ? 1 / weight : 0) * weighted;
            sums += vector_count;
            *sums += weighted;
            /* Each row of the matrix starts with the column of the constant term. */
            for (int64_t left = -1; left < count; left++, sums += stride) {
                doubles_v scaled = weighted;
                if (left >= 0) scaled *= parents[left] - centers[left * vector_count];
                for (int64_t right = MAX(left, 0); right < count; right++)
                    sums[(right + 1) * vector_count] +=
                        scaled * (parents[right] - centers[right * vector_count]);
                sums[(count + 1) * vector_count] += scaled * residuals;
            }
            sums[(count + 1) * vector_count] += weighted * (residuals * residuals + variances);
        }
    }
}

INLINE void add_output_statistics(const tile_t *tile, const doubles_v *posteriors,
                                  int64_t vector_count) {
    for (term_t *term = tile->outputs; term < tile->outputs + tile->output_count; term++) {
        const markov_node_t *node = term->node;
        if (node->column.size) {
            const int32_t *slots = term->slots;
            doubles_v *sums = (doubles_v *)term->sums;
            for (int64_t row = 0, count = tile->row_count; row < count; row++)
                for (int64_t vector = 0; vector < vector_count; vector++)
                    sums[slots[row] * vector_count + vector] +=
                        posteriors[row * vector_count + vector];
        } else if (term->slot_count > 1 || node->transition.continuous_count || node->has_missing ||
                   tile->job->weights) {
            add_regression_products(tile, term, posteriors);
        } else {
            add_root_moments(tile, term, posteriors, vector_count);
        }
    }
}

/* Adds the output's sums to the job's. A missing code is distributed over the states by its table.
 */
static void write_output_statistics(const tile_t *tile, const term_t *term) {
    const int64_t size = term->node->column.size, width = tile->width;
    for (const slots_t *stage = term->stages; stage < term->stages + 2 && stage->factor; stage++) {
        const int64_t count = size ? size : get_product_count(stage->factor->continuous_count);
        for (int64_t observed = 0; observed < stage->configuration_count; observed++)
            for (int64_t state = 0; state < tile->state_count; state++) {
                const int64_t slot = stage->first_slot + observed * (size + 1);
                const double *sums = term->sums + slot * term->sum_rows * width + state;
                double *out = tile->job->out + stage->factor->offset +
                              count * get_configuration(tile, stage, observed, state);
                for (int64_t index = 0; index < count; index++)
                    out[index] +=
                        size ? sums[(index + 1) * width] +
                                   sums[0] * term->parameters[(slot + index + 1) * width + state]
                             : sums[index * width];
            }
    }
}
