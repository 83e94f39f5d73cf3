/* One view of a column's chunks, for NumPy and Arrow inputs, and the memory of the outputs. */
#pragma once

#include "../simd.h"
#include "arrow_input.h"

#define MAX_SLAB_BYTES (24 << 20)
#define CHUNK_PREFETCH_BYTES 4096

typedef struct {
    column_t numbers; /* `data` is NULL unless the chunk has aligned numbers */
    int64_t row_count;
    validity_t validity;
    arrow_array_t array; /* a shallow copy, restricted to the rows of the chunk */
} chunk_t;

static bool is_signed_integer(type_t type) { return type < FLOAT32 && type % 2 == 0; }

static type_t get_code_type(int64_t size) { return size <= MAX_BYTE_LABELS ? INT8 : INT32; }

static int64_t get_chunk_count(const column_job_t *column) {
    return column->arrow ? column->arrow->count : 1;
}

static chunk_t view_arrow_array(const arrow_schema_t *schema, arrow_array_t array) {
    chunk_t chunk = {.row_count = array.length, .array = array};
    chunk.validity = (validity_t){array.null_count ? array.buffers[0] : NULL, array.offset};
    if (parse_number_format(schema->format, &chunk.numbers.type) && array.buffers[1]) {
        const int item_bytes = get_item_bytes(chunk.numbers.type);
        if (!((uintptr_t)array.buffers[1] & (item_bytes - 1)))
            chunk.numbers.data = (const char *)array.buffers[1] + array.offset * item_bytes;
    }
    return chunk;
}

/* For a dictionary, the numbers are its indices. */
static chunk_t get_chunk(const block_job_t *block, const column_job_t *column, int64_t index) {
    if (!column->arrow)
        return (chunk_t){{column->data, column->type, 0}, block->row_count, column->validity, {0}};
    const arrow_array_t *parent = &column->arrow->chunks[index];
    if (column->child < 0) return view_arrow_array(column->schema, *parent);
    arrow_array_t array = *parent->children[column->child];
    array.offset += parent->offset, array.length = parent->length;
    return view_arrow_array(column->schema, array);
}

/* Starts to load the chunk after `index`, which the hardware prefetcher cannot predict. */
static void prefetch_next_chunk(const block_job_t *block, const column_job_t *column,
                                int64_t index) {
    if (index + 1 == get_chunk_count(column)) return;
    const chunk_t next = get_chunk(block, column, index + 1);
    const int64_t size = next.numbers.data ? next.row_count * get_item_bytes(next.numbers.type) : 0;
    for (int64_t offset = 0; offset < MIN(size, CHUNK_PREFETCH_BYTES); offset += CACHE_LINE)
        prefetch(next.numbers.data, offset);
}

static bool is_dictionary(const column_job_t *column) {
    return column->arrow && column->schema->dictionary;
}

/* Returns the entries of a dictionary chunk, and any other chunk itself. */
static chunk_t get_values(const column_job_t *column, chunk_t chunk) {
    if (!is_dictionary(column)) return chunk;
    return view_arrow_array(column->schema->dictionary, *chunk.array.dictionary);
}

/* Returns the column's numbers or indices if it is one chunk without nulls, or else no `data`. */
static column_t get_contiguous_numbers(const block_job_t *block, const column_job_t *column) {
    if (get_chunk_count(column) != 1) return (column_t){0};
    chunk_t chunk = get_chunk(block, column, 0);
    return chunk.validity.bits ? (column_t){0} : chunk.numbers;
}

/* Returns memory for a column of `type`, or NULL.
 *
 * It is part of a slab that also has room for the following columns, because the allocator reuses
 * one large buffer for the next block, whereas many small ones page-fault again. */
static void *allocate_column(block_job_t *block, type_t type) {
    const int item_bytes = get_item_bytes(type);
    /* An odd number of cache lines avoids cache set conflicts between columns. */
    const int64_t bytes = ((block->row_count * item_bytes / CACHE_LINE + 1) | 1) * CACHE_LINE;
    if (bytes > block->free_bytes) {
        int64_t count = MIN(block->column_count - block->column_index, MAX_SLAB_BYTES / bytes);
        int64_t slab_bytes = MAX(count, 1) * bytes;
        slab_t *slab = malloc(sizeof *slab + CACHE_LINE + slab_bytes);
        if (!slab) return NULL;
        slab->previous = block->slab, block->slab = slab;
        block->free_memory = align_to_cache_line(slab + 1), block->free_bytes = slab_bytes;
    }
    block->free_memory += bytes, block->free_bytes -= bytes;
    block->allocated_row_bytes += item_bytes;
    return block->free_memory - bytes;
}
