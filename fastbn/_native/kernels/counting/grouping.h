/* Sparse tables: assigns an index to each observed configuration, by hashing. */
#pragma once

#include "../cell_index.h"

#define KEY_ROWS 1024

/* Open addressing. A slot contains a group index plus one, or zero if it is empty. */
typedef struct {
    int32_t *slots;
    int64_t *keys; /* of each group */
    int32_t count, bits;
} key_table_t;

INLINE size_t get_home_slot(const key_table_t *table, int64_t key) {
    uint64_t mixed = (uint64_t)key * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> (64 - table->bits);
}

INLINE int32_t *find_slot(const key_table_t *table, int64_t key) {
    size_t slot = get_home_slot(table, key);
    while (table->slots[slot] && table->keys[table->slots[slot] - 1] != key)
        slot = (slot + 1) & (((size_t)1 << table->bits) - 1);
    return &table->slots[slot];
}

/* Grows the table so that its load factor stays under 0.5 after KEY_ROWS more insertions. */
static bool reserve_slots(key_table_t *table) {
    if (table->slots && table->count + KEY_ROWS <= (int64_t)1 << (table->bits - 1)) return true;
    free(table->slots);
    table->bits = table->bits ? table->bits + 2 : 12;
    table->slots = calloc((size_t)1 << table->bits, sizeof *table->slots);
    for (int32_t group = 0; table->slots && group < table->count; group++)
        *find_slot(table, table->keys[group]) = group + 1;
    return table->slots;
}

/* Splits the current groups by more columns. A group index and their codes must fit in one key. */
static status_t refine_groups(const column_t *codes, int32_t code_count, int64_t row_count,
                              int32_t *groups, int32_t *first_rows, key_table_t *table) {
    int64_t keys[KEY_ROWS];
    for (int64_t start = 0; start < row_count; start += KEY_ROWS) {
        int32_t block_rows = MIN(KEY_ROWS, row_count - start);
        for (int32_t row = 0; row < block_rows; row++) keys[row] = groups[start + row];
        for (int32_t column = 0; column < code_count; column++)
            if (!extend_keys(&codes[column], start, block_rows, keys)) return CODE_OUT_OF_RANGE;
        if (!reserve_slots(table)) return OUT_OF_MEMORY;
        for (int32_t row = 0; row < block_rows; row++) {
            if (row + 16 < block_rows)
                __builtin_prefetch(&table->slots[get_home_slot(table, keys[row + 16])]);
            groups[start + row] = -1;
            if (keys[row] < 0) continue;
            int32_t *slot = find_slot(table, keys[row]);
            if (!*slot) {
                table->keys[table->count] = keys[row];
                first_rows[table->count] = start + row;
                *slot = ++table->count;
            }
            groups[start + row] = *slot - 1;
        }
    }
    return STATUS_OK;
}
