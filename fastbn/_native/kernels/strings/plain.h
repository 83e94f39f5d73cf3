/* Encodes an Arrow array of strings or bytes, in blocks of rows. */
#pragma once

#include "words.h"

#define KEY_ROWS 128
/* Fewer rows do not repay building a `word_table_t`. */
#define MIN_WORD_ROWS 1024
/* Up to this many labels, a vectorized linear search is faster than hashing. */
#define MAX_LINEAR_SEARCH_LABELS (VECTOR_BYTES >= 32 ? VECTOR_BYTES / 4 : 0)
/* A table with this many labels does not fit in the L2 cache. */
#define MIN_PREFETCHED_LABELS 16384
#define VIEW_BYTES 16
#define INLINE_VIEW_BYTES 12

typedef enum { VIEWS, OFFSETS = 4, LARGE_OFFSETS = 8 } layout_t;

/* Builds each row's key. Returns false if labels are long, or if a 16-byte load would be out of
 * bounds. */
INLINE bool load_strings(const arrow_array_t *array, int bytes, int64_t first, int64_t row_count,
                         key_v *restrict keys) {
    const char *offsets = (const char *)array->buffers[1] + first * bytes,
               *data = array->buffers[2];
    int64_t size = load_integer(array->buffers[1], array->offset + array->length, bytes);
    int64_t start = load_integer(offsets, 0, bytes), stop = load_integer(offsets, row_count, bytes);
    int is_unsorted = 0;
    for (int64_t row = 0; row < row_count; row++)
        is_unsorted |= load_integer(offsets, row, bytes) > load_integer(offsets, row + 1, bytes);
    if (is_unsorted || start < 0 || size < stop || size - stop < (int64_t)sizeof *keys)
        return false;
    prefetch_ahead(offsets, row_count * bytes);
    if (stop - start > row_count * 2 * MAX_SHORT_BYTES) return false;
    prefetch_ahead(data + start, stop - start);
#pragma GCC unroll 4
    for (int64_t row = 0; row < row_count; row++) {
        stop = load_integer(offsets, row + 1, bytes);
        keys[row] = make_short_key(*(const key_v *)(data + start), (uint64_t)(stop - start));
        start = stop;
    }
    return true;
}

/* A view contains a length and then the text or, if that is too long, its buffer index and
 * offset. */
INLINE bool load_views(const arrow_array_t *array, int64_t first, int64_t row_count,
                       key_v *restrict keys) {
    typedef VECTOR_OF(uint32_t, 16) view_v;
    const view_v *views = (const view_v *)array->buffers[1] + first;
    prefetch_ahead((const char *)views, row_count * VIEW_BYTES);
#pragma GCC unroll 4
    for (int64_t row = 0; row < row_count; row++) {
        view_v view = views[row];
        uint64_t length = view[0] <= INLINE_VIEW_BYTES ? view[0] : UNKNOWN_TAG;
        keys[row] = make_short_key((key_v)(view_v){view[1], view[2], view[3], view[0]}, length);
    }
    return true;
}

/* Whether the length is below 8, so that the XOR of the key's two words loses nothing. */
INLINE bool folds_to_word(uint64_t high) { return get_tag(high) < 8; }

/* Compares every key with every label, in vectors. */
INLINE void search_linear(const label_table_t *restrict labels, const key_v *restrict keys,
                          int64_t row_count, int32_t *restrict codes) {
    const uint64_t *words = (const uint64_t *)keys;
    uint64_t folded[KEY_ROWS], high[KEY_ROWS], any_high = 0;
    int64_t matches[KEY_ROWS];
    for (int64_t row = 0; row < row_count; row++) {
        any_high |= high[row] = words[2 * row + 1];
        folded[row] = words[2 * row] ^ high[row];
        matches[row] = UNKNOWN_CODE;
    }
    for (int64_t code = 0; code < labels->count; code++) {
        label_key_t key = labels->keys[code + FIRST_LABEL];
        uint64_t folded_key = key.low ^ key.high, xor_mask = (uint64_t)(code ^ UNKNOWN_CODE);
        if (!folds_to_word(any_high))
            for (int64_t row = 0; row < row_count; row++)
                matches[row] ^=
                    -(uint64_t)!((folded[row] ^ folded_key) | (high[row] ^ key.high)) & xor_mask;
        else if (folds_to_word(key.high))
            for (int64_t row = 0; row < row_count; row++)
                matches[row] ^= -(uint64_t)(folded[row] == folded_key) & xor_mask;
    }
    for (int64_t row = 0; row < row_count; row++) codes[row] = (int32_t)matches[row];
}

/* Writes the entry in each key's home slot. Prefetches the keys of that slot and of the next, which
 * is probed after a collision. */
static void load_distant_slots(const label_table_t *restrict labels, const key_v *restrict keys,
                               int64_t row_count, int32_t *restrict entries) {
    for (int64_t row = 0; row < row_count; row++) {
        entries[row] = get_home_slot(labels, vector_to_key(keys[row]));
        __builtin_prefetch(labels->slots + entries[row]);
    }
    for (int64_t row = 0; row < row_count; row++) {
        __builtin_prefetch(labels->keys + labels->slots[(entries[row] + 1) & labels->mask]);
        entries[row] = labels->slots[entries[row]];
        __builtin_prefetch(labels->keys + entries[row]);
    }
}

/* Writes the codes of short labels that are in their home slots, and UNKNOWN_CODE for the others.
 * In a large table both loads miss the cache, so each has a separate loop in which the misses
 * overlap. */
INLINE void lookup_keys(const label_table_t *restrict labels, const key_v *restrict keys,
                        int64_t row_count, int32_t *restrict codes) {
    if (labels->count <= MAX_LINEAR_SEARCH_LABELS) {
        search_linear(labels, keys, row_count, codes);
        return;
    }
    if (labels->count >= MIN_PREFETCHED_LABELS) {
        load_distant_slots(labels, keys, row_count, codes);
    } else {
#pragma GCC unroll 4
        for (int64_t row = 0; row < row_count; row++)
            codes[row] = labels->slots[get_home_slot(labels, vector_to_key(keys[row]))];
    }
#pragma GCC unroll 4
    for (int64_t row = 0; row < row_count; row++) {
        int32_t is_equal = are_keys_equal(labels->keys[codes[row]], vector_to_key(keys[row]));
        codes[row] = UNKNOWN_CODE + (-is_equal & (codes[row] - FIRST_LABEL - UNKNOWN_CODE));
    }
}

/* Returns a row's text after validating its offsets, or NULL if they are out of bounds. */
INLINE const char *get_text(const arrow_array_t *array, layout_t layout, int64_t row,
                            int64_t *length) {
    const char *data;
    int64_t start, size;
    if (layout == VIEWS) {
        const char *view = (const char *)array->buffers[1] + row * VIEW_BYTES;
        int64_t buffer = load_integer(view, 2, 4);
        *length = load_integer(view, 0, 4), start = load_integer(view, 3, 4);
        if (*length <= INLINE_VIEW_BYTES) return *length < 0 ? NULL : view + 4;
        if (buffer < 0 || buffer >= array->n_buffers - 3) return NULL;
        data = array->buffers[2 + buffer],
        size = load_integer(array->buffers[array->n_buffers - 1], buffer, 8);
    } else {
        int64_t stop = load_integer(array->buffers[1], row + 1, layout);
        start = load_integer(array->buffers[1], row, layout);
        if (start < 0 || stop < start) return NULL;
        *length = stop - start;
        data = array->buffers[2],
        size = load_integer(array->buffers[1], array->offset + array->length, layout);
    }
    if (start < 0 || start + *length > size) return NULL;
    return size ? data + start : "";
}

/* Finds or inserts the keys of `rows` until one is long or the table has no room. Returns how many
 * were encoded. A short key contains its text, so this loop keeps its whole state in registers. */
static int encode_short_keys(const encoder_t *encoder, const key_v *restrict keys,
                             const uint8_t *restrict rows, int row_count, int32_t *restrict codes) {
    label_table_t *labels = encoder->labels, table = *labels;
    const int32_t max_count = MIN(encoder->limit, table.capacity);
    int64_t size = table.starts[table.count];
    int index = 0;
    for (; index < row_count; index++) {
        const int row = rows[index];
        const label_key_t key = vector_to_key(keys[row]);
        if (get_tag(key.high) == UNKNOWN_TAG) break;
        uint32_t slot = get_home_slot(&table, key), entry;
        while ((entry = table.slots[slot]) && !are_keys_equal(table.keys[entry], key))
            slot = (slot + 1) & table.mask;
        if (!entry) {
            if (table.count >= max_count || size + (int64_t)sizeof key > table.text_capacity) break;
            *(key_v *)(table.texts + size) = keys[row];
            size += get_tag(key.high);
            entry = add_entry(&table, slot, key, size);
        }
        codes[row] = entry - FIRST_LABEL;
    }
    if (table.count != labels->count) labels->count = table.count; /* A full table is shared. */
    return index;
}

INLINE bool encode_rows(const encoder_t *encoder, const arrow_array_t *array, layout_t layout,
                        int64_t first, int64_t row_count, int32_t *codes) {
    key_v keys[KEY_ROWS];
    bool loaded = layout == VIEWS ? load_views(array, first, row_count, keys)
                                  : load_strings(array, layout, first, row_count, keys);
    if (loaded)
        lookup_keys(encoder->labels, keys, row_count, codes);
    else
        for (int64_t row = 0; row < row_count; row++) codes[row] = UNKNOWN_CODE;
    validity_t validity = get_validity(array, first);
    if (validity.bits) mask_nulls_int32(validity, 0, row_count, codes);

    int32_t minimum = 0;
    for (int64_t row = 0; row < row_count; row++) minimum = MIN(minimum, codes[row]);
    if (minimum != UNKNOWN_CODE) return true;
    /* Collect the unknown rows first, because a branch on each row would be mispredicted. */
    uint8_t unknown[KEY_ROWS];
    int count = 0;
    for (int64_t row = 0; row < row_count; row++) {
        unknown[count] = (uint8_t)row;
        count += codes[row] == UNKNOWN_CODE;
    }
    const int encoded_count = loaded ? encode_short_keys(encoder, keys, unknown, count, codes) : 0;
    for (const uint8_t *row = unknown + encoded_count; row < unknown + count; row++) {
        int64_t length;
        const char *text = get_text(array, layout, first + *row, &length);
        if (!text) return false;
        prefetch(text, PREFETCH_BYTES);
        bool has_key = loaded && get_tag(keys[*row][1]) != UNKNOWN_TAG;
        label_key_t key = has_key ? vector_to_key(keys[*row]) : make_key(text, length);
        if ((codes[*row] = find_or_insert_label(encoder->labels, encoder->limit, key, text,
                                                length)) == UNKNOWN_CODE)
            return false;
    }
    return true;
}

INLINE void store_codes(const encoder_t *encoder, int64_t start, int64_t row_count,
                        const int32_t *restrict codes) {
    if (encoder->is_int32) {
        memcpy((int32_t *)encoder->codes + start, codes, row_count * sizeof *codes);
        return;
    }
    int8_t *restrict bytes = (int8_t *)encoder->codes + start;
    for (int64_t row = 0; row < row_count; row++) bytes[row] = (int8_t)codes[row];
}

INLINE bool encode_layout(const encoder_t *encoder, const arrow_array_t *array, layout_t layout) {
    int32_t codes[KEY_ROWS];
    int64_t start = 0;
    const bool tries_words = layout != VIEWS && !encoder->is_int32 && !array->null_count &&
                             array->length >= MIN_WORD_ROWS;
    word_table_t words;
    words.label_count = 0, words.is_usable = false;
    /* A constant number of rows lets the compiler unroll each loop. */
    for (; start + KEY_ROWS <= array->length; start += KEY_ROWS) {
        if (tries_words && update_word_table(&words, encoder->labels) &&
            lookup_words(&words, array, layout, array->offset + start, KEY_ROWS,
                         (int8_t *)encoder->codes + start))
            continue;
        if (!encode_rows(encoder, array, layout, array->offset + start, KEY_ROWS, codes))
            return false;
        store_codes(encoder, start, KEY_ROWS, codes);
    }
    if (start == array->length) return true;
    if (!encode_rows(encoder, array, layout, array->offset + start, array->length - start, codes))
        return false;
    store_codes(encoder, start, array->length - start, codes);
    return true;
}

static bool encode_plain(const encoder_t *encoder, const char *format, const arrow_array_t *array) {
    if (!strcmp(format, "vu") || !strcmp(format, "vz")) return encode_layout(encoder, array, VIEWS);
    if (!strcmp(format, "u") || !strcmp(format, "z")) return encode_layout(encoder, array, OFFSETS);
    if (!strcmp(format, "U") || !strcmp(format, "Z"))
        return encode_layout(encoder, array, LARGE_OFFSETS);
    return false;
}
