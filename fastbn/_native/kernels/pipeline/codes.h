/* Reads the chunks of a discrete column, plain or dictionary-encoded, as one array of codes. */
#pragma once

#include "../dictionary.h"
#include "numbers.h"

static int get_min_code(const column_job_t *column) {
    return is_signed_integer(column->type) ? column->min_code : 0;
}

/* Encodes the values of a chunk that is not a dictionary. */
static bool read_values(const block_job_t *block, const column_job_t *column, chunk_t chunk,
                        void *out, type_t type, int32_t label_limit) {
    if (!chunk.row_count) return true;
    if (column->storage == STRING_STORAGE) {
        encoder_t encoder = {column->labels, label_limit, type == INT32, out, chunk.row_count};
        return block->encode_strings(
            encoder, is_dictionary(column) ? column->schema->dictionary : column->schema,
            &chunk.array);
    }
    if (column->storage == BIT_STORAGE) {
        if (type == INT8) unpack_booleans(chunk, out);
        return type == INT8;
    }
    return chunk.numbers.data &&
           KERNEL(downcast_values)(chunk.numbers, chunk.row_count, column->low,
                                   get_min_code(column), chunk.validity, out, type);
}

/* Whether a dictionary with offsets has the bytes of `labels`, which is faster than hashing it. */
static bool has_labels(const char *format, const arrow_array_t *dictionary,
                       const label_table_t *labels) {
    if (format[0] == 'v' || dictionary->null_count || dictionary->length != labels->count ||
        !labels->count)
        return false;
    const int offset_bytes = get_offset_bytes(format);
    for (int32_t code = 0; code <= labels->count; code++)
        if (load_offset(dictionary, offset_bytes, code) != labels->starts[code]) return false;
    const int64_t size = labels->starts[labels->count];
    return !size || !memcmp(dictionary->buffers[2], labels->texts, size);
}

/* Updates `entries`, which are those of the dictionary `previous` unless that is NULL, for `chunk`.
 * Each entry's code must fit in `type`. */
static bool read_entries(const block_job_t *block, const column_job_t *column, chunk_t chunk,
                         type_t type, int32_t label_limit, const arrow_array_t *previous,
                         entries_t *entries) {
    const arrow_array_t *dictionary = chunk.array.dictionary;
    const char *format = column->schema->dictionary->format;
    if (previous && have_same_buffers(format, previous, dictionary)) return true;
    if (column->is_declared && has_labels(format, dictionary, column->labels)) {
        entries->size = column->labels->count, entries->is_identity = true;
        return true;
    }
    const bool adds_labels = column->labels && !column->is_declared;
    const bool has_same_size = !previous || entries->size == dictionary->length;
    return allocate_entries(entries, dictionary, adds_labels) &&
           read_values(block, column, get_values(column, chunk), entries->codes, INT32,
                       label_limit) &&
           finish_entries(entries, type == INT32) &&
           (!(adds_labels && column->is_ordered) || (has_same_size && entries->is_identity));
}

/* Whether the next kernel would detect an index that is outside the dictionary. */
static bool is_index_check_deferred(const block_job_t *block, const column_job_t *column,
                                    const entries_t *entries) {
    return !block->validate && column->labels && entries->size == column->labels->count &&
           (column->is_declared || get_chunk_count(column) == 1);
}

/* Makes the indices of a dictionary of strings the output, if they are its codes already. */
static bool view_indices(const block_job_t *block, column_job_t *column, const entries_t *entries,
                         type_t type) {
    column_t indices = get_contiguous_numbers(block, column);
    if (!column->labels || !entries->is_identity || !indices.data ||
        get_item_bytes(indices.type) != get_item_bytes(type))
        return false;
    indices.size = entries->size;
    if (indices.type == UINT32) indices.type = INT32;
    if (!is_index_check_deferred(block, column, entries)) {
        if (!are_codes_in_range(indices, block->row_count, -1)) return false;
        indices.type = type;
    }
    column->out.data = indices.data, column->out.type = indices.type;
    return true;
}

/* Sets the data and the type of `column->out`. Returns false if a code does not fit in `type`. */
static bool read_codes(block_job_t *block, column_job_t *column, type_t type, int32_t label_limit) {
    entries_t entries = {0};
    const arrow_array_t *previous = NULL;
    char *out = NULL;
    bool succeeded = true;
    for (int64_t index = 0; succeeded && index < get_chunk_count(column); index++) {
        const chunk_t chunk = get_chunk(block, column, index);
        prefetch_next_chunk(block, column, index);
        if (is_dictionary(column)) {
            succeeded = read_entries(block, column, chunk, type, label_limit, previous, &entries);
            previous = chunk.array.dictionary;
            if (!succeeded || view_indices(block, column, &entries, type)) break;
        }
        if (!out) {
            if (!(succeeded = (out = allocate_column(block, type)))) break;
            column->out.data = out, column->out.type = type;
        }
        succeeded = is_dictionary(column)
                        ? encode_indices(column->schema->format, &chunk.array, &entries, out,
                                         type == INT32)
                        : read_values(block, column, chunk, out, type, label_limit);
        out += chunk.row_count * get_item_bytes(type);
    }
    free(entries.codes);
    return succeeded;
}

/* Makes the column's numbers the output if they are stored as `type`, signed or not. */
static bool view_numbers(const block_job_t *block, column_job_t *column, type_t type) {
    if (is_dictionary(column) || column->low) return false;
    const column_t numbers = get_contiguous_numbers(block, column);
    if (!numbers.data || !(numbers.type == type || (type == INT8 && numbers.type == UINT8)))
        return false;
    column->out.data = numbers.data, column->out.type = numbers.type;
    return true;
}

/* Replaces each of the output's codes by its entry in `lookup`, among `size` labels. */
static bool remap_output(block_job_t *block, column_job_t *column, bool is_view,
                         const int32_t *lookup, int32_t lookup_size, int32_t size) {
    const column_t codes = {column->out.data, get_code_type(lookup_size), lookup_size};
    const type_t type = get_code_type(size);
    void *out = is_view || type != codes.type ? allocate_column(block, type) : (void *)codes.data;
    column->out = (column_t){out, type, size};
    return out && KERNEL(remap_codes)(codes, block->row_count, lookup, out, type) < 0;
}
