#include "dictionary.h"
#include "strings/plain.h"
#include "strings/sort.h"

bool KERNEL(init_labels)(label_table_t *labels) {
    if (!grow_table(labels)) return false;
    labels->keys[0] = (label_key_t){0, (uint64_t)EMPTY_TAG << 56};
    labels->starts[0] = 0;
    return true;
}

void KERNEL(free_labels)(label_table_t *labels) {
    free(labels->slots);
    free(labels->keys);
    free(labels->starts);
    free(labels->texts);
}

bool KERNEL(copy_labels)(label_table_t *destination, const label_table_t *source) {
    if (!allocate_table(destination, source->capacity) ||
        !resize_buffer(&destination->texts, source->text_capacity + 1))
        return false;
    size_t count = destination->count = source->count;
    destination->text_capacity = source->text_capacity;
    memcpy(destination->slots, source->slots, (source->mask + (size_t)1) * sizeof *source->slots);
    memcpy(destination->keys, source->keys, (count + FIRST_LABEL) * sizeof *source->keys);
    memcpy(destination->starts, source->starts, (count + 1) * sizeof *source->starts);
    if (count) memcpy(destination->texts, source->texts, source->starts[count]);
    return true;
}

bool KERNEL(sort_labels)(const label_table_t *labels, int32_t *codes, int32_t count) {
    if (count < 2) return true;
    sort_item_t *items = malloc(count * sizeof *items);
    sort_scratch_t scratch = {malloc(count * sizeof *items),
                              malloc(RADIX_OFFSET_COUNT * sizeof *scratch.offsets),
                              malloc(count / 2 * sizeof *scratch.pending)};
    bool is_allocated = items && scratch.items && scratch.offsets && scratch.pending;
    if (is_allocated) {
        for (int32_t index = 0; index < count; index++) items[index].code = codes[index];
        sort_items(labels, items, scratch, count);
        for (int32_t index = 0; index < count; index++) codes[index] = items[index].code;
    }
    free(items);
    free(scratch.items);
    free(scratch.offsets);
    free(scratch.pending);
    return is_allocated;
}

static bool encode_entries(const encoder_t *encoder, const arrow_schema_t *schema,
                           const arrow_array_t *dictionary, entries_t *entries) {
    const bool adds_labels = encoder->labels->count < encoder->limit;
    if (schema->dictionary || !allocate_entries(entries, dictionary, adds_labels)) return false;
    encoder_t entry_encoder = {encoder->labels, encoder->limit, true, entries->codes,
                               entries->size};
    return encode_plain(&entry_encoder, schema->format, dictionary) &&
           finish_entries(entries, encoder->is_int32);
}

/* `previous` is the chunk for which `entries` was computed, or NULL. */
static bool encode_chunk(const encoder_t *encoder, const arrow_schema_t *schema,
                         const arrow_array_t *chunk, const arrow_array_t *previous,
                         entries_t *entries) {
    if (!schema->dictionary) return encode_plain(encoder, schema->format, chunk);
    bool is_encoded = previous && have_same_buffers(schema->dictionary->format,
                                                    previous->dictionary, chunk->dictionary);
    return (is_encoded ||
            encode_entries(encoder, schema->dictionary, chunk->dictionary, entries)) &&
           encode_indices(schema->format, chunk, entries, encoder->codes, encoder->is_int32);
}

bool KERNEL(encode_array)(encoder_t encoder, const arrow_schema_t *schema,
                          const arrow_array_t *array) {
    entries_t entries = {0};
    bool succeeded =
        array->length == encoder.row_count && encode_chunk(&encoder, schema, array, NULL, &entries);
    free(entries.codes);
    return succeeded;
}

/* Encodes the part of `chunk` that `field` selects, and advances the output past it. */
static bool encode_field(field_encoder_t *field, const arrow_schema_t *schema,
                         const arrow_array_t *chunk, const arrow_array_t *previous,
                         entries_t *entries) {
    encoder_t *encoder = &field->encoder;
    if (chunk->length > encoder->row_count || field->index >= chunk->n_children) return false;
    arrow_array_t array = *chunk;
    if (field->index >= 0) {
        array = *chunk->children[field->index];
        array.offset += chunk->offset, array.length = chunk->length;
        schema = schema->children[field->index];
        previous = previous ? previous->children[field->index] : NULL;
    }
    if (!encode_chunk(encoder, schema, &array, previous, entries)) return false;
    encoder->codes = (char *)encoder->codes + chunk->length * (encoder->is_int32 ? 4 : 1);
    encoder->row_count -= chunk->length;
    return true;
}

void KERNEL(encode_stream)(field_encoder_t *fields, int32_t count, arrow_stream_t *stream) {
    arrow_schema_t schema;
    arrow_array_t chunk, previous = {0};
    entries_t *entries = calloc(count + 1, sizeof *entries);
    const bool is_open = entries && !stream->get_schema(stream, &schema);
    bool is_active = is_open;
    while (is_active && !stream->get_next(stream, &chunk) && chunk.release) {
        is_active = false;
        for (int32_t index = 0; index < count; index++) {
            field_encoder_t *field = &fields[index];
            field->has_failed =
                field->has_failed || !encode_field(field, &schema, &chunk,
                                                   previous.release ? &previous : NULL,
                                                   &entries[index]);
            is_active |= !field->has_failed;
        }
        if (previous.release) previous.release(&previous);
        previous = chunk;
    }
    if (previous.release) previous.release(&previous);
    if (is_open) schema.release(&schema);
    for (int32_t index = 0; index < count; index++) {
        fields[index].has_failed |= !is_open || fields[index].encoder.row_count;
        if (entries) free(entries[index].codes);
    }
    free(entries);
}

bool KERNEL(encode_fixed_width)(encoder_t encoder, const char *items, int64_t width,
                                int64_t stride) {
    for (int64_t row = 0; row < encoder.row_count; row++) {
        prefetch(items, (row + 32) * stride);
        const char *text = items + row * stride;
        int32_t code =
            find_or_insert_label(encoder.labels, encoder.limit, make_key(text, width), text, width);
        if (code == UNKNOWN_CODE) return false;
        store_codes(&encoder, row, 1, &code);
    }
    return true;
}

int64_t KERNEL(count_byte)(const char *text, int64_t size, char byte) {
    int64_t count = 0, offset = 0;
    while (size - offset >= VECTOR_BYTES) {
        /* Each lane counts in one byte, which must not overflow. */
        const int64_t stop = offset + MIN((size - offset) / VECTOR_BYTES, UINT8_MAX) * VECTOR_BYTES;
        bytes_v counts = {0};
        for (; offset < stop; offset += VECTOR_BYTES)
            counts -= (bytes_v)(*(const bytes_v *)(text + offset) == (uint8_t)byte);
        for (int lane = 0; lane < VECTOR_BYTES; lane++) count += counts[lane];
    }
    for (; offset < size; offset++) count += text[offset] == byte;
    return count;
}
