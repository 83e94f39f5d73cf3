#include "sequences.h"

#include "inference/random.h"

/* Small enough for 8-bit counters, which use the narrowest SIMD lanes. */
#define RUN_ROWS 128
/* Several concurrent streams get more memory bandwidth than one. */
#define STREAM_COUNT 3
#define PREFETCH_BYTES 2048
#define MAX_LINEAR_SEARCH_STATES 8

#define COMPARE_RUN(id_type)                                                               \
    {                                                                                      \
        const id_type *previous = (const id_type *)ids + start, *current = previous + lag; \
        id_type has_decrease = 0;                                                          \
        for (size_t offset = 0; offset < RUN_ROWS * sizeof(id_type); offset += CACHE_LINE) \
            prefetch(current, PREFETCH_BYTES + offset);                                    \
        for (int row = 0; row < count; row++) {                                            \
            transition_mask[row] = -(current[row] != previous[row]);                       \
            initial_mask[row] = ~transition_mask[row];                                     \
            change_count -= transition_mask[row];                                          \
            has_decrease |= -(id_type)(current[row] < previous[row]);                      \
        }                                                                                  \
        comparison->has_decrease |= has_decrease != 0;                                     \
    }                                                                                      \
    break

INLINE void compare_run(const void *ids, type_t type, int64_t lag, int64_t start, int count,
                        int8_t *restrict transition_mask, int8_t *restrict initial_mask,
                        id_comparison_t *comparison) {
    uint8_t change_count = 0;
    switch (type) {
        case INT8: COMPARE_RUN(int8_t);
        case INT16: COMPARE_RUN(int16_t);
        case INT32: COMPARE_RUN(int32_t);
        default: COMPARE_RUN(int64_t);
    }
    comparison->change_count += change_count;
}

id_comparison_t KERNEL(compare_ids)(const column_t *ids, int64_t lag, int64_t row_count,
                                    int8_t *transition_mask, int8_t *initial_mask) {
    id_comparison_t comparison = {0};
    const int64_t stream_rows = row_count / (STREAM_COUNT * RUN_ROWS) * RUN_ROWS;
    for (int64_t start = 0; start < stream_rows; start += RUN_ROWS)
        for (int64_t offset = start; offset < STREAM_COUNT * stream_rows; offset += stream_rows)
            compare_run(ids->data, ids->type, lag, offset, RUN_ROWS, transition_mask + offset,
                        initial_mask + offset, &comparison);
    int64_t offset = STREAM_COUNT * stream_rows;
    for (; offset + RUN_ROWS <= row_count; offset += RUN_ROWS)
        compare_run(ids->data, ids->type, lag, offset, RUN_ROWS, transition_mask + offset,
                    initial_mask + offset, &comparison);
    compare_run(ids->data, ids->type, lag, offset, row_count - offset, transition_mask + offset,
                initial_mask + offset, &comparison);
    return comparison;
}

/* Returns the first state whose cumulative sum exceeds `uniform`. The last sum is 1, so one
 * exists. */
INLINE int32_t search_cumulative(const double *cumulative, int32_t size, double uniform) {
    int32_t state = 0;
    for (; size > MAX_LINEAR_SEARCH_STATES; size -= size / 2)
        state += cumulative[state + size / 2 - 1] <= uniform ? size / 2 : 0;
    const double *remaining = cumulative + state;
    for (int32_t offset = 0; offset < size - 1; offset++) {
        state += remaining[offset] <= uniform;
        /* Prevent vectorization, which would lengthen the dependency chain between steps. */
        __asm__("" : "+r"(state));
    }
    return state;
}

INLINE int32_t get_code(const parent_t *parent, int64_t row) {
    return parent->type == INT8 ? ((const int8_t *)parent->data)[row - parent->lag]
                                : ((const int32_t *)parent->data)[row - parent->lag];
}

static int32_t find_configuration(const sampling_factor_t *factor, int64_t row) {
    const int32_t width = factor->discrete_count;
    for (int64_t low = 0, high = factor->stored_count; low < high;) {
        const int64_t middle = (low + high) / 2;
        const int32_t *key = factor->keys + middle * (width + 1);
        int32_t axis = 0;
        while (axis < width && key[axis] == get_code(&factor->parents[axis], row)) axis++;
        if (axis == width) return key[width];
        if (key[axis] < get_code(&factor->parents[axis], row))
            low = middle + 1;
        else
            high = middle;
    }
    return factor->stored_count;
}

static int32_t sample_sparse_state(const sampling_factor_t *factor, int64_t configuration,
                                   double uniform) {
    const int32_t first_cell = factor->first_cells[configuration];
    const double *cumulative = factor->parameters + first_cell;
    const int32_t cell =
        search_cumulative(cumulative, factor->first_cells[configuration + 1] - first_cell, uniform);
    if (cell) return factor->cell_states[first_cell + cell];
    return MIN(uniform / *cumulative * factor->width, factor->width - 1);
}

INLINE int32_t sample_state(const sampling_factor_t *factor, int64_t configuration, uint64_t bits) {
    if (factor->keys) return sample_sparse_state(factor, configuration, bits_to_uniform(bits));
    return search_cumulative(factor->parameters + configuration * factor->width, factor->width,
                             bits_to_uniform(bits));
}

INLINE void sample_step(const sequence_node_t *node, const sampling_factor_t *factor, int64_t row,
                        uint64_t bits) {
    const parent_t *parent = factor->parents + factor->discrete_count;
    const parent_t *end = factor->parents + factor->parent_count;
    int64_t configuration = 0;
    if (factor->keys)
        configuration = find_configuration(factor, row);
    else
        for (const parent_t *discrete = factor->parents; discrete < parent; discrete++)
            configuration = configuration * discrete->size + get_code(discrete, row);
    if (node->type == INT8) {
        ((int8_t *)node->out)[row] = sample_state(factor, configuration, bits);
    } else if (node->type == INT32) {
        ((int32_t *)node->out)[row] = sample_state(factor, configuration, bits);
    } else {
        const double *parameters = factor->parameters + configuration * factor->width;
        float direction, unused;
        compute_direction(bits, &direction, &unused);
        double value =
            *parameters + parameters[factor->width - 1] * compute_radius(bits) * direction;
        for (; parent < end; parent++)
            value += *++parameters * ((const double *)parent->data)[row - parent->lag];
        ((double *)node->out)[row] = value;
    }
}

void KERNEL(sample_steps)(const sequence_node_t *nodes, int32_t count, int64_t start, int64_t stop,
                          int64_t origin, int64_t length) {
    int64_t step = (origin + start) % length;
    for (int64_t row = start; row < stop; row++, step = step + 1 < length ? step + 1 : 0)
        for (const sequence_node_t *node = nodes; node < nodes + count; node++)
            sample_step(node, step < node->max_lag ? &node->initial : &node->transition, row,
                        generate_random_bits(node->stream, origin + row));
}
