/* A few hundred rows in cache, as int32 codes and doubles, and each node's density in one row. */
#pragma once

#include <math.h>

#include "../inference.h"
#include "../simd.h"

#define BLOCK_ROWS 256
/* One cache line of padding avoids cache set conflicts between the cells of a row. */
#define BLOCK_STRIDE (BLOCK_ROWS + CACHE_LINE / 8)

/* Prevents vectorization of a lookup loop, which is slower with gather instructions. */
#define KEEP_SCALAR __asm__("")

typedef struct {
    const node_t *nodes;
    int row_count;
    /* For each node, BLOCK_STRIDE doubles: its values, or its codes followed by its cells. */
    double *data;
    void *memory;
} block_t;

static bool init_block(block_t *block, const model_t *model) {
    block->nodes = model->nodes;
    block->memory = calloc(model->count * sizeof(double[BLOCK_STRIDE]) + CACHE_LINE, 1);
    block->data = block->memory ? align_to_cache_line(block->memory) : NULL;
    return block->memory;
}

INLINE double *get_values(const block_t *block, int32_t node) {
    return block->data + (int64_t)node * BLOCK_STRIDE;
}

INLINE int32_t *get_codes(const block_t *block, int32_t node) {
    return (int32_t *)get_values(block, node);
}

/* Each row's cell in a dense table, with missing codes replaced by 0. */
INLINE int32_t *get_cells(const block_t *block, int32_t node) {
    return get_codes(block, node) + BLOCK_ROWS;
}

INLINE void compute_block_cells(const block_t *block, const int32_t *axes, int count,
                                int32_t *restrict cells) {
    const int row_count = block->row_count;
    if (!count) memset(cells, 0, row_count * sizeof *cells);
    for (int axis = 0; axis < count; axis++) {
        const int32_t *restrict codes = get_codes(block, axes[axis]);
        const int32_t size = block->nodes[axes[axis]].size;
        if (axis)
            for (int row = 0; row < row_count; row++)
                cells[row] = cells[row] * size + MAX(codes[row], 0);
        else
            for (int row = 0; row < row_count; row++) cells[row] = MAX(codes[row], 0);
    }
}

INLINE int get_item_size(const column_t *column) {
    return column->type <= UINT8 ? 1 : column->type == FLOAT64 ? 8 : 4;
}

/* The hardware prefetcher cannot track dozens of short streams. */
INLINE void prefetch_block(const column_t *column, int64_t start) {
    for (int line = 0; line < BLOCK_ROWS * get_item_size(column); line += CACHE_LINE)
        prefetch(column->data, start * get_item_size(column) + line);
}

static void store_column(const block_t *block, int32_t node, const column_t *column,
                         int64_t start) {
    const int row_count = block->row_count;
    const int32_t *restrict codes = get_codes(block, node);
    if (column->type == INT8) {
        int8_t *restrict out = (int8_t *)column->data + start;
        for (int row = 0; row < row_count; row++) out[row] = (int8_t)codes[row];
    } else {
        const int64_t width = get_item_size(column);
        memcpy((char *)column->data + start * width, codes, row_count * width);
    }
}

INLINE uint64_t mix_hash(uint64_t hash, int32_t item) {
    hash = (hash + (uint32_t)item + 1) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

void KERNEL(build_sparse_index)(sparse_index_t *sparse_index, int32_t width) {
    for (int32_t node_index = 0; node_index < sparse_index->count; node_index++) {
        uint64_t slot = 0;
        for (int axis = 0; axis < width; axis++)
            slot = mix_hash(slot, sparse_index->keys[(int64_t)node_index * width + axis]);
        while (sparse_index->slots[slot & sparse_index->mask] >= 0) slot++;
        sparse_index->slots[slot & sparse_index->mask] = node_index;
    }
}

/* Returns the discrete parents' configuration index. In a sparse family, the last index represents
 * all unstored configurations. */
static inline int64_t get_configuration(const block_t *block, const node_t *node, int row) {
    const int32_t *axes = node->family.axes, width = node->family.axis_count - (node->size > 0);
    const sparse_index_t *sparse_index = &node->sparse_index;
    uint64_t key = 0;
    for (int axis = 0; axis < width; axis++) {
        int32_t code = MAX(get_codes(block, axes[axis])[row], 0);
        key =
            sparse_index->slots ? mix_hash(key, code) : key * block->nodes[axes[axis]].size + code;
    }
    if (!sparse_index->slots) return key;
    for (int64_t entry; (entry = sparse_index->slots[key & sparse_index->mask]) >= 0; key++) {
        int axis = 0;
        while (axis < width &&
               sparse_index->keys[entry * width + axis] == get_codes(block, axes[axis])[row])
            axis++;
        if (axis == width) return entry;
    }
    return sparse_index->count;
}

static double get_sparse_log_probability(const block_t *block, int32_t node_index, int row) {
    const node_t *node = &block->nodes[node_index];
    const int64_t configuration = get_configuration(block, node, row);
    const int32_t state = get_codes(block, node_index)[row];
    int32_t low = node->first_cells[configuration], high = node->first_cells[configuration + 1];
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (node->cell_states[middle] == state) return node->parameters[middle];
        if (node->cell_states[middle] < state)
            low = middle + 1;
        else
            high = middle;
    }
    return node->log_table[configuration];
}

/* Layout of a regression on p value columns: p coefficients, then these entries. */
#define PRECISION_ROOT(p) (p)
#define LOG_CONSTANT(p) ((p) + 1)
#define REGRESSION_WIDTH(p) ((p) + 2)

/* Returns the offset of each row's regression, or NULL if there is only one regression. */
INLINE const int32_t *compute_regression_offsets(const block_t *block, const node_t *node,
                                                 int32_t *scratch) {
    if (!node->family.axis_count) return NULL;
    if (node->sparse_index.slots)
        for (int row = 0; row < block->row_count; row++)
            scratch[row] = get_configuration(block, node, row);
    else
        compute_block_cells(block, node->family.axes, node->family.axis_count, scratch);
    for (int row = 0; row < block->row_count; row++)
        scratch[row] *= REGRESSION_WIDTH(node->family.value_count);
    return scratch;
}

/* Runs a statement for each row, with `regression` pointing at its parameters. */
#define FOR_EACH_REGRESSION(block, node, offsets, statement)                          \
    do {                                                                              \
        const double *restrict const all_parameters = (node)->parameters;             \
        const int row_count = (block)->row_count;                                     \
        if (offsets) _Pragma("GCC ivdep") for (int row = 0; row < row_count; row++) { \
                const double *regression = all_parameters + (offsets)[row];           \
                statement;                                                            \
            }                                                                         \
        else                                                                          \
            _Pragma("GCC ivdep") for (int row = 0; row < row_count; row++) {          \
                const double *regression = all_parameters;                            \
                statement;                                                            \
            }                                                                         \
    } while (0)

#define TILE_VECTORS 8
#define TILE_ROWS (TILE_VECTORS * DOUBLE_LANES)

/* Returns the node's values from `row` on: in `columns` (float64), or in the block if that is
 * NULL. */
INLINE const doubles_v *get_tile(const block_t *block, const column_t *columns, int32_t node,
                                 int64_t row) {
    const double *values = columns ? columns[node].data : get_values(block, node);
    return (const doubles_v *)(values + row);
}

/* For a node without discrete parents. */
INLINE void compute_tile_means(const block_t *block, const column_t *columns, const node_t *node,
                               int64_t row, doubles_v *restrict means) {
    for (int index = 0; index < TILE_VECTORS; index++)
        means[index] = (doubles_v){0} + node->parameters[0];
    for (int term = 1; term < node->family.value_count; term++) {
        const doubles_v *parent = get_tile(block, columns, node->family.values[term - 1], row);
        for (int index = 0; index < TILE_VECTORS; index++)
            means[index] += node->parameters[term] * parent[index];
    }
}

/* It may write past the block's rows, up to BLOCK_ROWS. */
INLINE void compute_regression_means(const block_t *block, const node_t *node,
                                     const int32_t *offsets, double *restrict means) {
    const int32_t p = node->family.value_count, *parents = node->family.values;
    if (offsets) {
        FOR_EACH_REGRESSION(block, node, offsets, means[row] = regression[0]);
        for (int term = 1; term < p; term++) {
            const double *restrict parent = get_values(block, parents[term - 1]);
            FOR_EACH_REGRESSION(block, node, offsets, means[row] += regression[term] * parent[row]);
        }
        return;
    }
    for (int row = 0; row < block->row_count; row += TILE_ROWS) {
        doubles_v sums[TILE_VECTORS];
        compute_tile_means(block, NULL, node, row, sums);
        for (int index = 0; index < TILE_VECTORS; index++)
            ((doubles_v *)(means + row))[index] = sums[index];
    }
}
