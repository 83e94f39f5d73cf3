/* A hash table of labels. Its load factor is low, so most lookups hit the home slot without a
 * branch. */
#pragma once

#include "keys.h"

#define FIRST_LABEL 1
#define UNKNOWN_CODE (-2)
#define LARGE_CAPACITY 65536

INLINE uint32_t get_home_slot(const label_table_t *labels, label_key_t key) {
    uint64_t hash = hash_words(key.low, key.high);
    return (uint32_t)(hash ^ hash >> 32) & labels->mask;
}

static bool resize_buffer(void *pointer, size_t bytes) {
    void *old, *resized;
    memcpy(&old, pointer, sizeof old);
    if ((resized = realloc(old, bytes))) memcpy(pointer, &resized, sizeof resized);
    return resized;
}

INLINE uint32_t find_empty_slot(const label_table_t *labels, label_key_t key) {
    uint32_t slot = get_home_slot(labels, key);
    while (labels->slots[slot]) slot = (slot + 1) & labels->mask;
    return slot;
}

/* Resizes the buffers for `capacity` labels. The slots are then uninitialized. */
static bool allocate_table(label_table_t *labels, size_t capacity) {
    size_t slots = MAX(4 * capacity, MIN(32 * capacity, 32768));
    if (!resize_buffer(&labels->keys, (capacity + FIRST_LABEL) * sizeof *labels->keys) ||
        !resize_buffer(&labels->starts, (capacity + 1) * sizeof *labels->starts) ||
        !resize_buffer(&labels->slots, slots * sizeof *labels->slots))
        return false;
    labels->capacity = (int32_t)capacity, labels->mask = (uint32_t)(slots - 1);
    return true;
}

static bool grow_table(label_table_t *labels) {
    /* Growth rehashes every label, so it takes larger steps while the memory is insignificant. */
    const bool is_medium = labels->capacity >= 256 && labels->capacity < LARGE_CAPACITY;
    const int32_t capacity = MAX((is_medium ? 4 : 2) * labels->capacity, 16);
    if (!allocate_table(labels, capacity)) return false;
    memset(labels->slots, 0, (labels->mask + (size_t)1) * sizeof *labels->slots);
    for (int32_t entry = FIRST_LABEL; entry < labels->count + FIRST_LABEL; entry++)
        labels->slots[find_empty_slot(labels, labels->keys[entry])] = entry;
    return true;
}

/* Fills the empty `slot` with a label whose text ends at `stop`. Returns its index in `keys`. */
INLINE uint32_t add_entry(label_table_t *labels, uint32_t slot, label_key_t key, int64_t stop) {
    const uint32_t entry = labels->count++ + FIRST_LABEL;
    labels->starts[labels->count] = stop;
    labels->keys[entry] = key;
    return labels->slots[slot] = entry;
}

static int32_t insert_label(label_table_t *labels, label_key_t key, const char *text,
                            int64_t length) {
    int64_t start = labels->starts[labels->count], stop = start + length;
    if (labels->count == labels->capacity && !grow_table(labels)) return UNKNOWN_CODE;
    if (stop >= labels->text_capacity) {
        if (!resize_buffer(&labels->texts, 2 * stop + 256)) return UNKNOWN_CODE;
        labels->text_capacity = 2 * stop + 256;
    }
    memcpy(labels->texts + start, text, length);
    return add_entry(labels, find_empty_slot(labels, key), key, stop) - FIRST_LABEL;
}

/* Returns the label's code, inserting it if new, or UNKNOWN_CODE if it cannot be inserted. */
INLINE int32_t find_or_insert_label(label_table_t *labels, int32_t limit, label_key_t key,
                                    const char *text, int64_t length) {
    for (uint32_t slot = get_home_slot(labels, key); labels->slots[slot];
         slot = (slot + 1) & labels->mask) {
        int32_t code = labels->slots[slot] - FIRST_LABEL;
        if (are_keys_equal(labels->keys[code + FIRST_LABEL], key) &&
            (length <= MAX_SHORT_BYTES ||
             are_long_texts_equal(text, labels->texts + labels->starts[code], length)))
            return code;
    }
    return labels->count < limit ? insert_label(labels, key, text, length) : UNKNOWN_CODE;
}
