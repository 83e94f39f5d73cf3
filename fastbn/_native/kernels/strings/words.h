/* A perfect hash table for a few labels of up to 7 bytes, each of which is one word. */
#pragma once

#include "../arrow_buffers.h"
#include "table.h"

#define MAX_WORD_BYTES 7
#define MAX_WORD_LABELS 32
#define WORD_SLOT_BITS 8
#define MAX_MULTIPLIER_ATTEMPTS 32
/* A key is a label's bytes below one set bit, so it leaves these high bits for a code. */
#define WORD_CODE_BITS 7

typedef struct {
    int32_t label_count; /* of the table that it was last built from */
    bool is_usable;
    uint64_t multiplier, slots[1 << WORD_SLOT_BITS]; /* an empty slot is 0 */
} word_table_t;

INLINE uint64_t make_word_key(uint64_t word, uint64_t length) {
    static const uint64_t BITS[2][MAX_WORD_BYTES + 1] = {
        {0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff},
        {1, 1ull << 8, 1ull << 16, 1ull << 24, 1ull << 32, 1ull << 40, 1ull << 48, 1ull << 56}};
    return (word & BITS[0][length]) | BITS[1][length];
}

INLINE uint64_t get_word_slot(uint64_t key, uint64_t multiplier) {
    return key * multiplier >> (64 - WORD_SLOT_BITS);
}

/* Returns false if a label is too long, or if no multiplier gives each label its own slot. */
static bool fill_word_table(word_table_t *words, const label_table_t *labels) {
    if (labels->count > MAX_WORD_LABELS) return false;
    for (int attempt = 0; attempt < MAX_MULTIPLIER_ATTEMPTS; attempt++) {
        words->multiplier = hash_words(attempt, 0) | 1;
        memset(words->slots, 0, sizeof words->slots);
        int32_t code = 0;
        for (; code < labels->count; code++) {
            const label_key_t label = labels->keys[code + FIRST_LABEL];
            if (get_tag(label.high) > MAX_WORD_BYTES) return false;
            const uint64_t key = make_word_key(label.low, get_tag(label.high));
            uint64_t *slot = &words->slots[get_word_slot(key, words->multiplier)];
            if (*slot) break;
            *slot = key | (uint64_t)code << (64 - WORD_CODE_BITS);
        }
        if (code == labels->count) return true;
    }
    return false;
}

/* Rebuilds `words` if `labels` has grown, and returns whether it can be used. */
INLINE bool update_word_table(word_table_t *words, const label_table_t *labels) {
    if (words->label_count != labels->count) {
        words->label_count = labels->count;
        words->is_usable = fill_word_table(words, labels);
    }
    return words->is_usable;
}

/* Writes the codes of rows with offsets of `bytes` bytes. Returns false unless `words` has every
 * label, and each can be read with an 8-byte load. */
INLINE bool lookup_words(const word_table_t *restrict words, const arrow_array_t *array, int bytes,
                         int64_t first, int64_t row_count, int8_t *restrict codes) {
    const char *offsets = (const char *)array->buffers[1] + first * bytes,
               *data = array->buffers[2];
    const int64_t size = load_integer(array->buffers[1], array->offset + array->length, bytes);
    int64_t start = load_integer(offsets, 0, bytes), stop = load_integer(offsets, row_count, bytes);
    if (start < 0 || stop < start || size < stop || size - stop < 8) return false;
    uint32_t small_lengths = 0;
    uint64_t lengths = 0;
    for (int64_t row = 0; row < row_count; row++) {
        const uint64_t length = (uint64_t)load_integer(offsets, row + 1, bytes) -
                                (uint64_t)load_integer(offsets, row, bytes);
        if (bytes == 4)
            small_lengths |= (uint32_t)length;
        else
            lengths |= length;
    }
    if ((lengths | small_lengths) > MAX_WORD_BYTES) return false;
    prefetch_ahead(offsets, row_count * bytes);
    prefetch_ahead(data + start, stop - start);
    uint64_t differences = 0;
#pragma GCC unroll 4
    for (int64_t row = 0; row < row_count; row++) {
        stop = load_integer(offsets, row + 1, bytes);
        const uint64_t key = make_word_key(load_uint64(data + start), stop - start);
        const uint64_t difference = words->slots[get_word_slot(key, words->multiplier)] ^ key;
        differences |= difference;
        codes[row] = (int8_t)(difference >> (64 - WORD_CODE_BITS));
        start = stop;
    }
    return !(differences << WORD_CODE_BITS);
}
