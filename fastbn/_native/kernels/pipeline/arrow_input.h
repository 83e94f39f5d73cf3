/* Reads the schemas and the chunks of Arrow's C data interface. */
#pragma once

#include <stdlib.h>

#include "../pipeline.h"

#define DICTIONARY_ORDERED 1

static inline int get_item_bytes(type_t type) {
    return type == FLOAT32 ? 4 : type == FLOAT64 ? 8 : 1 << type / 2;
}

/* Returns false unless `format` is that of an integer, a float32 or a float64. */
static inline bool parse_number_format(const char *format, type_t *type) {
    static const char FORMATS[] = "cCsSiIlLfg"; /* in the order of type_t */
    const char *match = format[0] && !format[1] ? strchr(FORMATS, format[0]) : NULL;
    if (match) *type = (type_t)(match - FORMATS);
    return match;
}

/* For the formats of strings and bytes other than views. */
static inline int get_offset_bytes(const char *format) {
    return format[0] == 'u' || format[0] == 'z' ? 4 : 8;
}

/* Buffers that came from a file need not be aligned. */
static inline int64_t load_offset(const arrow_array_t *array, int offset_bytes, int64_t row) {
    const char *offset = (const char *)array->buffers[1] + (array->offset + row) * offset_bytes;
    int32_t small;
    int64_t large;
    if (offset_bytes == 4) return memcpy(&small, offset, 4), small;
    return memcpy(&large, offset, 8), large;
}

/* The metadata is a pair count, followed by each key and each value with its length. */
static inline bool is_extension_type(const arrow_schema_t *schema) {
    static const char KEY[] = "ARROW:extension:name";
    const char *position = schema->metadata;
    int32_t pair_count = 0, length;
    if (position) memcpy(&pair_count, position, 4), position += 4;
    for (int32_t item = 0; item < 2 * pair_count; item++, position += length) {
        memcpy(&length, position, 4), position += 4;
        if (item % 2 == 0 && length == sizeof KEY - 1 && !memcmp(position, KEY, length))
            return true;
    }
    return false;
}

/* Sets the input of `column` to field `child` of `schema`, or to all of it if `child` is -1.
 * An unsupported type leaves `column` unchanged, so the caller may then free `arrow`. */
static inline void set_arrow_input(column_job_t *column, arrow_input_t *arrow,
                                   const arrow_schema_t *schema, int64_t child) {
    if (child >= schema->n_children) return;
    if (child >= 0) schema = schema->children[child];
    const arrow_schema_t *values = schema->dictionary ? schema->dictionary : schema;
    const char *format = values->format;
    if (values->dictionary || is_extension_type(schema) || is_extension_type(values)) return;
    if (parse_number_format(format, &column->type))
        column->storage = NUMBER_STORAGE;
    else if (!strcmp(format, "b"))
        column->storage = BIT_STORAGE;
    else if (format[0] && strchr("uUzZv", format[0]) && !format[1 + (format[0] == 'v')])
        column->storage = STRING_STORAGE;
    else
        return;
    column->arrow = arrow, column->schema = schema, column->child = child;
    column->is_ordered = schema->dictionary && schema->flags & DICTIONARY_ORDERED;
}

/* Moves `chunk` to the end of `input`. Returns false, and releases it, if out of memory. */
static inline bool append_chunk(arrow_input_t *input, arrow_array_t *chunk) {
    if (input->count == input->capacity) {
        int64_t capacity = 2 * input->capacity + 1;
        arrow_array_t *chunks = realloc(input->chunks, capacity * sizeof *chunks);
        if (!chunks) {
            if (chunk->release) chunk->release(chunk); /* A view has none. */
            return false;
        }
        input->chunks = chunks, input->capacity = capacity;
    }
    input->chunks[input->count++] = *chunk;
    input->row_count += chunk->length;
    chunk->release = NULL;
    return true;
}

/* Appends chunks until `input` has `row_count` rows or `stream` ends. Returns false on an error. */
static inline bool append_chunks(arrow_input_t *input, arrow_stream_t *stream, int64_t row_count) {
    while (input->row_count < row_count) {
        arrow_array_t chunk;
        if (stream->get_next(stream, &chunk)) return false;
        if (!chunk.release) break;
        if (!chunk.length)
            chunk.release(&chunk);
        else if (!append_chunk(input, &chunk))
            return false;
    }
    return true;
}

static inline void release_chunks(arrow_input_t *input) {
    for (arrow_array_t *chunk = input->chunks; input->count; input->count--, chunk++)
        if (chunk->release) chunk->release(chunk);
    free(input->chunks);
    *input = (arrow_input_t){0};
}

static inline void free_slabs(block_job_t *block) {
    for (slab_t *slab; (slab = block->slab); free(slab)) block->slab = slab->previous;
}

static inline void free_block(block_job_t *block) {
    for (int32_t index = 0; index < block->column_count; index++) {
        column_job_t *column = &block->columns[index];
        if (column->retained.release) column->retained.release(&column->retained);
        free(column->lookup);
        free(column->used_codes);
    }
    free(block->columns);
    free_slabs(block);
}
