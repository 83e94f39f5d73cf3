/* Sorts labels by their bytes, which for UTF-8 is the order of their code points. */
#pragma once

#include "keys.h"

#define SORT_KEY_BYTES 7
#define MAX_INSERTION_SORT_ITEMS 48
#define MIN_COMPRESSED_ITEMS 2048
#define NARROW_DIGIT_BITS 8
#define WIDE_DIGIT_BITS 11
#define RADIX_OFFSET_COUNT ((1 << WIDE_DIGIT_BITS) + 1)

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t key;
    int32_t code;
} sort_item_t;

/* Items that are equal in their first `depth` bytes, and not yet sorted by the others. */
typedef struct {
    int32_t start, count;
    int64_t depth;
} sort_range_t;

typedef struct {
    sort_item_t *items;    /* as many as are sorted */
    int32_t *offsets;      /* RADIX_OFFSET_COUNT */
    sort_range_t *pending; /* a stack of disjoint ranges of two or more items */
} sort_scratch_t;

/* Returns 7 bytes of a label from `depth` on, big-endian, and then the number of bytes that remain,
 * up to 8. Distinct labels have equal keys only if both continue. */
INLINE uint64_t make_sort_key(const label_table_t *labels, int32_t code, int64_t depth) {
    int64_t start = labels->starts[code] + depth, length = labels->starts[code + 1] - start;
    uint64_t word = 0;
    if (start + 8 <= labels->starts[labels->count])
        word = load_uint64(labels->texts + start);
    else
        memcpy(&word, labels->texts + start, MIN(length, SORT_KEY_BYTES));
    word &= KEY_MASKS[MIN(length, SORT_KEY_BYTES)].text_mask[0];
    return __builtin_bswap64(word) | (uint64_t)MIN(length, SORT_KEY_BYTES + 1);
}

static void sort_by_insertion(sort_item_t *items, int32_t count) {
    for (int32_t next = 1; next < count; next++) {
        sort_item_t item = items[next];
        int32_t index = next;
        for (; index && items[index - 1].key > item.key; index--) items[index] = items[index - 1];
        items[index] = item;
    }
}

/* Replaces each key by the mixed-radix number whose digits are the ranks of its bytes among those
 * at the same offset. That preserves the order, and text has few distinct bytes: five decimal
 * digits take 17 bits in place of 40. */
static void compress_keys(sort_item_t *items, int32_t count) {
    uint8_t is_used[sizeof items->key][UINT8_MAX + 1] = {0};
    uint64_t terms[sizeof items->key][UINT8_MAX + 1], stride = 1;
    for (int32_t index = 0; index < count; index++) {
        const uint64_t key = items[index].key;
        for (size_t offset = 0; offset < sizeof key; offset++)
            is_used[offset][(uint8_t)(key >> 8 * offset)] = true;
    }
    for (size_t offset = 0; offset < sizeof items->key; offset++) {
        uint64_t term = 0;
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            terms[offset][byte] = term;
            term += is_used[offset][byte] * stride;
        }
        stride = term;
    }
    for (int32_t index = 0; index < count; index++) {
        const uint64_t key = items[index].key;
        uint64_t sum = 0;
        for (size_t offset = 0; offset < sizeof key; offset++)
            sum += terms[offset][(uint8_t)(key >> 8 * offset)];
        items[index].key = sum;
    }
}

/* A least-significant-digit radix sort, which skips the bits that are equal in all keys. */
static void sort_by_radix(sort_item_t *items, sort_scratch_t scratch, int32_t count) {
    const bool is_large = count >= MIN_COMPRESSED_ITEMS;
    if (is_large) compress_keys(items, count);
    uint64_t differing_bits = 0;
    for (int32_t index = 0; index < count; index++)
        differing_bits |= items[index].key ^ items[0].key;
    const uint64_t digit_mask = (1 << (is_large ? WIDE_DIGIT_BITS : NARROW_DIGIT_BITS)) - 1;
    sort_item_t *source = items, *destination = scratch.items;
    int32_t *offsets = scratch.offsets;
    while (differing_bits) {
        const int shift = __builtin_ctzll(differing_bits);
        const uint64_t mask = differing_bits >> shift & digit_mask;
        differing_bits ^= mask << shift;
        memset(offsets, 0, (mask + 2) * sizeof *offsets);
        for (int32_t index = 0; index < count; index++)
            offsets[(source[index].key >> shift & mask) + 1]++;
        for (uint64_t digit = 0; digit < mask; digit++) offsets[digit + 1] += offsets[digit];
        for (int32_t index = 0; index < count; index++)
            destination[offsets[source[index].key >> shift & mask]++] = source[index];
        sort_item_t *sorted = destination;
        destination = source, source = sorted;
    }
    if (source != items) memcpy(items, source, count * sizeof *items);
}

static void sort_items(const label_table_t *labels, sort_item_t *items, sort_scratch_t scratch,
                       int32_t count) {
    sort_range_t *pending = scratch.pending;
    int32_t pending_count = 0;
    pending[pending_count++] = (sort_range_t){0, count, 0};
    while (pending_count) {
        sort_range_t range = pending[--pending_count];
        sort_item_t *first = items + range.start;
        for (int32_t index = 0; index < range.count; index++)
            first[index].key = make_sort_key(labels, first[index].code, range.depth);
        if (range.count <= MAX_INSERTION_SORT_ITEMS)
            sort_by_insertion(first, range.count);
        else
            sort_by_radix(first, scratch, range.count);
        for (int32_t start = 0, stop; start < range.count; start = stop) {
            stop = start + 1;
            while (stop < range.count && first[stop].key == first[start].key) stop++;
            if (stop - start > 1)
                pending[pending_count++] =
                    (sort_range_t){range.start + start, stop - start, range.depth + SORT_KEY_BYTES};
        }
    }
}
