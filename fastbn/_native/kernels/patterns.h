/* The distinct groups of missing cells in rows of table nodes, each with its total row weight.
 *
 * A pattern contains all the inputs for solving a group. It is stored as its length, its weight,
 * and one item per family adjacent to the group. An item's high bits are the entry of the group's
 * key, and its low bits are the family's cell index with missing codes replaced by 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERN_LENGTH, PATTERN_WEIGHT, PATTERN_ITEMS = PATTERN_WEIGHT + 2 };

/* Must be zero-initialized, except for `cell_bits`. */
typedef struct {
    uint32_t *words;
    uint64_t *slots; /* 0 if empty; else a hash (high 32 bits) and the items' offset */
    int64_t word_count, capacity, count, slot_count;
    int32_t cell_bits;
} patterns_t;

static inline double get_pattern_weight(const uint32_t *entry) {
    double weight;
    memcpy(&weight, entry + PATTERN_WEIGHT, sizeof weight);
    return weight;
}

static inline int64_t get_pattern_length(const uint32_t *entry) {
    return PATTERN_ITEMS + entry[PATTERN_LENGTH];
}

/* Hashes the items without their lowest `ignored_bits` bits. */
static inline uint32_t hash_items(const uint32_t *items, uint32_t length, int ignored_bits) {
    uint64_t hash = 0;
    for (uint32_t index = 0; index < length; index++)
        hash =
            ((hash << 23 | hash >> 41) + (items[index] >> ignored_bits) + 1) * 0x9e3779b97f4a7c15;
    return hash >> 32;
}

static inline bool grow_slots(patterns_t *patterns) {
    int64_t count = 256;
    while (count < 4 * patterns->count) count *= 2;
    uint64_t *slots = calloc(count, sizeof *slots);
    if (!slots) return false;
    for (int64_t old = 0; old < patterns->slot_count; old++) {
        if (!patterns->slots[old]) continue;
        uint64_t slot = patterns->slots[old] >> 32;
        while (slots[slot & (count - 1)]) slot++;
        slots[slot & (count - 1)] = patterns->slots[old];
    }
    free(patterns->slots);
    patterns->slots = slots;
    patterns->slot_count = count;
    return true;
}

static inline bool grow_words(patterns_t *patterns, int64_t required_words) {
    uint32_t *words = required_words > INT32_MAX
                          ? NULL
                          : realloc(patterns->words, 2 * required_words * sizeof *words);
    if (!words) return false;
    patterns->words = words;
    patterns->capacity = 2 * required_words;
    return true;
}

/* Returns false if out of memory. */
static inline bool add_pattern(patterns_t *patterns, const uint32_t *items, uint32_t length,
                               double weight) {
    if (2 * patterns->count >= patterns->slot_count && !grow_slots(patterns)) return false;
    const uint64_t hash = hash_items(items, length, 0), mask = patterns->slot_count - 1;
    uint64_t slot = hash;
    for (uint64_t slot_value; (slot_value = patterns->slots[slot & mask]); slot++) {
        uint32_t *entry = patterns->words + (uint32_t)slot_value - PATTERN_ITEMS, differences = 0;
        if (slot_value >> 32 != hash || entry[PATTERN_LENGTH] != length) continue;
        for (uint32_t index = 0; index < length; index++)
            differences |= entry[PATTERN_ITEMS + index] ^ items[index];
        if (differences) continue;
        weight += get_pattern_weight(entry);
        memcpy(entry + PATTERN_WEIGHT, &weight, sizeof weight);
        return true;
    }
    const int64_t required_words = patterns->word_count + PATTERN_ITEMS + length;
    if (required_words > patterns->capacity && !grow_words(patterns, required_words)) return false;
    uint32_t *entry = patterns->words + patterns->word_count;
    entry[PATTERN_LENGTH] = length;
    memcpy(entry + PATTERN_WEIGHT, &weight, sizeof weight);
    memcpy(entry + PATTERN_ITEMS, items, length * sizeof *items);
    patterns->slots[slot & mask] = hash << 32 | (patterns->word_count + PATTERN_ITEMS);
    patterns->word_count = required_words;
    patterns->count++;
    return true;
}

static inline bool merge_pattern_sets(patterns_t *destination, const patterns_t *other) {
    for (int64_t offset = 0; offset < other->word_count;
         offset += get_pattern_length(other->words + offset)) {
        const uint32_t *entry = other->words + offset;
        if (!add_pattern(destination, entry + PATTERN_ITEMS, entry[PATTERN_LENGTH],
                         get_pattern_weight(entry)))
            return false;
    }
    return true;
}

/* Makes patterns with the same key, and thus the same plan, adjacent. No pattern can be added
 * afterwards. */
static inline bool sort_patterns(patterns_t *patterns) {
    const int64_t buckets = patterns->slot_count / 2 + 1;
    free(patterns->slots);
    patterns->slots = NULL;
    patterns->slot_count = 0;
    uint32_t *bucket_offsets = calloc(buckets + 1, sizeof *bucket_offsets);
    uint32_t *words = bucket_offsets ? malloc((patterns->word_count + 1) * sizeof *words) : NULL;
    for (int copying = 0; words && copying < 2; copying++) {
        for (int64_t offset = 0; offset < patterns->word_count;
             offset += get_pattern_length(patterns->words + offset)) {
            const uint32_t *entry = patterns->words + offset;
            const uint32_t length = entry[PATTERN_LENGTH];
            const int64_t key = hash_items(entry + PATTERN_ITEMS, length, patterns->cell_bits);
            const int64_t bucket = key * buckets >> 32;
            if (copying)
                memcpy(words + bucket_offsets[bucket], entry,
                       get_pattern_length(entry) * sizeof *entry);
            bucket_offsets[bucket + !copying] += get_pattern_length(entry);
        }
        for (int64_t bucket = 0; !copying && bucket < buckets; bucket++)
            bucket_offsets[bucket + 1] += bucket_offsets[bucket];
    }
    free(bucket_offsets);
    if (!words) return false;
    free(patterns->words);
    patterns->words = words;
    patterns->capacity = patterns->word_count;
    return true;
}
