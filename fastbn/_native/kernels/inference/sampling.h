/* Ancestral sampling, a node at a time over a block of rows. */
#pragma once

#include "block.h"
#include "complete.h"
#include "random.h"

/* Walker's alias method, on 2**b equal slots, which is fewer than two for each state. The low b
 * bits of a slot are the alias state, and the other bits are the threshold below which the slot's
 * primary state is chosen. */
INLINE int get_slot_bits(int32_t size) { return size > 1 ? 32 - __builtin_clz(size - 1) : 0; }

/* `scaled_probabilities` and `stack` are scratch arrays with one element per slot of a row. */
void KERNEL(build_aliases)(const double *table, int64_t row_count, int32_t size, uint32_t *slots,
                           double *scaled_probabilities, int32_t *stack) {
    const int32_t count = 1 << get_slot_bits(size);
    for (; row_count--; table += size, slots += count) {
        int32_t small_end = 0, large_start = count, mode = 0;
        for (int32_t state = 0; state < size; state++)
            mode = table[state] > table[mode] ? state : mode;
        for (int32_t state = 0; state < count; state++) {
            scaled_probabilities[state] = state < size ? table[state] * count : 0;
            stack[scaled_probabilities[state] < 1 ? small_end++ : --large_start] = state;
            /* A state that gets no alias below fills its slot, up to rounding error. */
            slots[state] = scaled_probabilities[state] > 0 ? state : mode;
        }
        while (small_end && large_start < count) {
            const int32_t small_state = stack[--small_end], large_state = stack[large_start];
            slots[small_state] =
                ((uint32_t)(MAX(scaled_probabilities[small_state], 0) * 0x1p32) & -count) |
                large_state;
            if ((scaled_probabilities[large_state] -= 1 - scaled_probabilities[small_state]) < 1)
                stack[small_end++] = stack[large_start++];
        }
    }
}

#define BLOCK_PAIRS (BLOCK_ROWS / 2 + 1)

/* Rows 2n and 2n + 1 share 64 random bits. Returns how many such pairs the block touches. */
INLINE int generate_pair_bits(const block_t *block, uint64_t stream, int64_t first,
                              uint64_t *bits) {
    const int pairs = (block->row_count + first % 2 + 1) / 2;
    uint64_t counter = stream + (uint64_t)(first / 2) * RANDOM_STEP;
    for (int pair = 0; pair < pairs; pair++, counter += RANDOM_STEP) bits[pair] = mix_bits(counter);
    return pairs;
}

static void sample_table(const block_t *block, int32_t node_index, const uint32_t *slots,
                         uint64_t stream, int64_t first) {
    const node_t *node = &block->nodes[node_index];
    const uint32_t row_count = block->row_count, shift = get_slot_bits(node->size),
                   mask = (1u << shift) - 1;
    int32_t *restrict codes = get_codes(block, node_index);
    uint32_t *restrict cells = (uint32_t *)get_cells(block, node_index);
    _Alignas(CACHE_LINE) union {
        uint64_t pairs[BLOCK_PAIRS];
        uint32_t halves[2 * BLOCK_PAIRS];
    } bits;
    const int skipped = first % 2;
    generate_pair_bits(block, stream, first, bits.pairs);
    compute_block_cells(block, node->family.axes, node->family.axis_count - 1, (int32_t *)cells);
    for (int64_t row = 0; row < row_count; row++)
        cells[row] = cells[row] << shift | (bits.halves[skipped + row] & mask);
#pragma GCC unroll 8
    for (int64_t row = 0; row < row_count; row++) {
        cells[row] = slots[cells[row]];
        KEEP_SCALAR;
    }
    for (int64_t row = 0; row < row_count; row++) {
        const uint32_t sampled = bits.halves[skipped + row];
        codes[row] = ((sampled | mask) < cells[row] ? sampled : cells[row]) & mask;
    }
}

/* Every state has at least the probability of an unstored cell; the stored cells have an excess. */
static int32_t sample_sparse_table(const block_t *block, const node_t *node, int row,
                                   double remaining) {
    const int64_t configuration = get_configuration(block, node, row);
    const int32_t first = node->first_cells[configuration];
    const int32_t end = node->first_cells[configuration + 1];
    const double unstored_probability = exp(node->log_table[configuration]);
    if (remaining < unstored_probability * node->size || first == end)
        return MIN(remaining / unstored_probability, node->size - 1);
    int32_t sampled = first;
    remaining -= unstored_probability * node->size;
    for (int32_t cell = first; cell < end && remaining >= 0;
         remaining -= exp(node->parameters[cell++]) - unstored_probability)
        sampled = node->parameters[cell] > -INFINITY ? cell : sampled;
    return node->cell_states[sampled];
}

static void sample_gaussian(const block_t *block, int32_t node_index, uint64_t stream,
                            int64_t first) {
    const node_t *node = &block->nodes[node_index];
    _Alignas(CACHE_LINE) uint64_t bits[BLOCK_PAIRS];
    _Alignas(CACHE_LINE) double radii[BLOCK_PAIRS], normals[2 * BLOCK_PAIRS];
    _Alignas(CACHE_LINE) float xs[BLOCK_PAIRS], ys[BLOCK_PAIRS];
    int32_t scratch[BLOCK_ROWS];
    /* Short loops let the processor overlap their long dependency chains. */
    const int p = node->family.value_count, pairs = generate_pair_bits(block, stream, first, bits);
    for (int pair = 0; pair < pairs; pair++) radii[pair] = compute_radius(bits[pair]);
    for (int pair = 0; pair < pairs; pair++) compute_direction(bits[pair], &xs[pair], &ys[pair]);
    for (int pair = 0; pair < pairs; pair++) {
        normals[2 * pair] = radii[pair] * xs[pair];
        normals[2 * pair + 1] = radii[pair] * ys[pair];
    }
    const double *noise = normals + first % 2;
    const int32_t *offsets = compute_regression_offsets(block, node, scratch);
    double *restrict values = get_values(block, node_index);
    compute_regression_means(block, node, offsets, values);
    FOR_EACH_REGRESSION(block, node, offsets,
                        values[row] += noise[row] * (1 / regression[PRECISION_ROOT(p)]));
}

/* Fills the job's outputs. A table's slots start at twice its offset. */
status_t KERNEL(sample_rows)(const model_t *model, const uint32_t *slots, const char *is_fixed,
                             const job_t *job) {
    block_t block;
    if (!init_block(&block, model)) return OUT_OF_MEMORY;
    for (int64_t start = 0; start < job->row_count; start += BLOCK_ROWS) {
        const int64_t first = job->first_row + start;
        block.row_count = MIN(job->row_count - start, BLOCK_ROWS);
        for (int32_t node_index = 0; node_index < model->count; node_index++) {
            const node_t *node = &model->nodes[node_index];
            const uint64_t stream = job->streams[node_index];
            if (is_fixed && is_fixed[node_index]) {
                bool has_missing;
                if (load_column(&block, node_index, &job->outputs[node_index], start,
                                &has_missing) == STATUS_OK &&
                    !has_missing)
                    continue;
                free(block.memory);
                return CODE_OUT_OF_RANGE;
            }
            prefetch_block(&job->outputs[node_index], start);
            if (node->type == TABLE)
                sample_table(&block, node_index, slots + 2 * job->offsets[node_index], stream,
                             first);
            else if (node->type == GAUSSIAN)
                sample_gaussian(&block, node_index, stream, first);
            else
                for (int row = 0; row < block.row_count; row++)
                    get_codes(&block, node_index)[row] = sample_sparse_table(
                        &block, node, row,
                        bits_to_uniform(generate_random_bits(stream, first + row)));
            store_column(&block, node_index, &job->outputs[node_index], start);
        }
    }
    free(block.memory);
    return STATUS_OK;
}
