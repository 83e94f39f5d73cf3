#include "recode.c"

#include "pipeline/bins.h"
#include "pipeline/ranges.h"
#include "pipeline/strided.h"

#define VIEW_BYTES 16
/* Caps the estimated size of a string, so that a few long values cannot shrink the blocks. */
#define MAX_ITEM_BYTES 128

static bool encode_mapped_numbers(block_job_t *block, column_job_t *column) {
    const int32_t size = column->out.size, raw_size = column->lookup ? column->lookup_size : size;
    const type_t type = get_code_type(raw_size);
    const bool is_view = view_numbers(block, column, type);
    if (!is_view && !read_codes(block, column, type, 0)) return false;
    const int min_code = is_view ? get_min_code(column) : -1;
    /* In a view, -1 may be a number that is not a state. Only uint8 makes a kernel reject it. */
    if (column->lookup ? !min_code : block->validate || (!min_code && type == INT32)) {
        column_t codes = {column->out.data, column->out.type, raw_size};
        if (!are_codes_in_range(codes, block->row_count, min_code)) return false;
        column->out.type = type;
    } else if (!min_code) {
        column->out.type = UINT8;
    }
    return !column->lookup || remap_output(block, column, is_view, column->lookup, raw_size, size);
}

static bool encode_string_labels(block_job_t *block, column_job_t *column) {
    const label_table_t *labels = column->labels;
    bool succeeded;
    if (column->is_declared)
        succeeded = read_codes(block, column, get_code_type(labels->count), labels->count);
    else
        succeeded =
            read_codes(block, column, INT8, MAX_BYTE_LABELS) ||
            (labels->count == MAX_BYTE_LABELS && read_codes(block, column, INT32, MAX_LABELS));
    column->out.size = labels->count;
    return succeeded;
}

static bool encode_float_values(block_job_t *block, column_job_t *column) {
    if (column->storage != NUMBER_STORAGE || is_dictionary(column)) return false;
    if (is_interleaved(column)) return true;
    const type_t type = column->type == FLOAT32 ? FLOAT32 : FLOAT64;
    if (!view_numbers(block, column, type)) {
        char *out = allocate_column(block, type);
        column->out = (column_t){out, type, 0};
        for (int64_t index = 0; index < get_chunk_count(column); index++) {
            const chunk_t chunk = get_chunk(block, column, index);
            if (!out || !chunk.numbers.data) return false;
            copy_as_floats(chunk, out);
            out += chunk.row_count * get_item_bytes(type);
        }
    }
    return !block->validate || !has_infinity(column->out, block->row_count);
}

/* Each sets `column->out`, or returns false to leave the column to the validating encoder. */
static bool (*const ENCODERS[])(block_job_t *block, column_job_t *column) = {
    [MAPPED_NUMBERS] = encode_mapped_numbers,
    [INFERRED_RANGE] = encode_inferred_range,
    [STRING_LABELS] = encode_string_labels,
    [FLOAT_VALUES] = encode_float_values,
    [BINNED_NUMBERS] = encode_binned_numbers,
};

/* Returns the bytes of a value, or for strings an estimate from the first chunk. */
static int64_t estimate_item_bytes(const block_job_t *block, const column_job_t *column) {
    const chunk_t chunk = get_chunk(block, column, 0);
    if (column->storage != STRING_STORAGE || is_dictionary(column))
        return get_item_bytes(chunk.numbers.type);
    if (column->schema->format[0] == 'v') return VIEW_BYTES;
    const int offset_bytes = get_offset_bytes(column->schema->format);
    const uint64_t size = (uint64_t)load_offset(&chunk.array, offset_bytes, chunk.row_count) -
                          (uint64_t)load_offset(&chunk.array, offset_bytes, 0);
    return offset_bytes + MIN(size / chunk.row_count, MAX_ITEM_BYTES);
}

/* Reads the remaining chunks. Returns whether `arrow` then has the rows of the block. */
static bool read_stream(const block_job_t *block, arrow_input_t *arrow) {
    if (arrow->stream && !append_chunks(arrow, arrow->stream, INT64_MAX)) release_chunks(arrow);
    arrow->stream = NULL;
    return arrow->row_count == block->row_count;
}

/* Takes ownership of the Arrow array that the output points into, so the others can be freed. */
static void retain_viewed_array(const block_job_t *block, column_job_t *column) {
    if (column->out.data != get_contiguous_numbers(block, column).data) return;
    arrow_array_t *array = column->arrow->chunks;
    if (column->child >= 0) array = array->children[column->child];
    column->retained = *array;
    array->release = NULL;
}

void KERNEL(encode_columns)(block_job_t *block) {
    column_job_t *columns = block->columns, *end = columns + block->column_count;
    for (column_job_t *column = columns; column < end; column++) {
        if (column->kind != UNSUPPORTED && column->arrow && !read_stream(block, column->arrow))
            column->kind = UNSUPPORTED;
        if (column->kind != UNSUPPORTED)
            block->input_row_bytes += estimate_item_bytes(block, column);
    }
    for (column_job_t *column = columns; column < end; column++) {
        block->column_index = column - columns;
        if (is_strided(column) && !make_contiguous(block, column)) column->kind = UNSUPPORTED;
    }
    block->scans_all_rows =
        block->validate || block->row_count < MIN_SAMPLED_ROWS || do_samples_miss_labels(block);
    for (column_job_t *column = columns; column < end; column++) {
        block->column_index = column - columns;
        column->is_encoded = column->kind != UNSUPPORTED && ENCODERS[column->kind](block, column);
        if (column->is_encoded && column->arrow) retain_viewed_array(block, column);
        /* The column's own chunks are released while they are in cache. */
        if (column->arrow && column->child < 0) release_chunks(column->arrow);
    }
    for (column_job_t *column = columns; column < end; column++)
        if (column->arrow) release_chunks(column->arrow);
}
