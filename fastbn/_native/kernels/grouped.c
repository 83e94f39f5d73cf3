#include "grouped.h"

#include "simd.h"

#define STRIPE_ROWS 2048

/* Counters of one byte keep the table in cache. Each overflow appends its index to `carries`. */
typedef struct {
    uint8_t *counters;
    uint32_t *carries;
    int64_t carry_count;
    bool *is_occupied; /* by slot: whether a counter is not 0 */
} joint_table_t;

/* Writes each row's index in a table whose last axis is the group. Returns false if a code is
 * out of range, or missing in a column that has no slot for that. */
static bool compute_indices(const joint_count_t *job, int64_t start, int32_t row_count,
                            uint32_t *restrict indices) {
    uint16_t slots[STRIPE_ROWS] = {0};
    for (int32_t column = 0; column < job->code_count; column++) {
        const uint8_t *restrict codes = (const uint8_t *)job->codes[column].data + start;
        const uint8_t shift = job->has_missing[column];
        const uint16_t size = job->codes[column].size + shift;
        uint8_t max_code = 0;
        for (int32_t row = 0; row < row_count; row++) {
            const uint8_t code = codes[row] + shift;
            max_code = MAX(max_code, code);
            slots[row] = slots[row] * size + code;
        }
        if (max_code >= MIN(size, INT8_MAX + 1 + shift)) return false;
    }
    const uint32_t *restrict groups = (const uint32_t *)job->groups + start;
    const uint32_t group_count = job->group_count;
    uint32_t max_group = 0;
    for (int32_t row = 0; row < row_count; row++) {
        max_group = MAX(max_group, groups[row]);
        indices[row] = slots[row] * group_count + groups[row];
    }
    return max_group < group_count;
}

static void prefetch_rows(const joint_count_t *job, int64_t start) {
    if (start + CACHE_LINE > job->row_count) return;
    for (int32_t column = 0; column < job->code_count; column++)
        __builtin_prefetch((const uint8_t *)job->codes[column].data + start, 0, 2);
    for (int32_t row = 0; row < CACHE_LINE; row += CACHE_LINE / sizeof *job->groups)
        __builtin_prefetch(job->groups + start + row, 0, 2);
}

/* Also prefetches the stripe after the one at `start`, so that the loads overlap the increments. */
static void increment_counters(const joint_count_t *job, int64_t start, int32_t row_count,
                               const uint32_t *restrict indices, joint_table_t *table) {
    uint8_t *restrict counters = table->counters;
    for (int32_t first = 0; first < row_count; first += CACHE_LINE) {
        prefetch_rows(job, start + STRIPE_ROWS + first);
        const int32_t stop = MIN(first + CACHE_LINE, row_count);
#pragma GCC unroll 4
        for (int32_t row = first; row < stop; row++)
            if (__builtin_expect(!++counters[indices[row]], 0))
                table->carries[table->carry_count++] = indices[row];
    }
}

/* `sums` has room for the family's counts. With the group last, each sum is of vectors. */
static void write_family(const joint_count_t *job, int32_t family, const joint_table_t *table,
                         uint32_t *restrict sums) {
    const int64_t group_count = job->group_count, cell_count = job->cell_counts[family];
    const int32_t *cells = job->cells + (int64_t)family * job->slot_count;
    memset(sums, 0, cell_count * group_count * sizeof *sums);
    for (int64_t slot = 0; slot < job->slot_count; slot++) {
        if (!table->is_occupied[slot] || cells[slot] < 0) continue;
        const uint8_t *restrict counters = table->counters + slot * group_count;
        uint32_t *restrict target = sums + cells[slot] * group_count;
        for (int64_t group = 0; group < group_count; group++) target[group] += counters[group];
    }
    for (int64_t carry = 0; carry < table->carry_count; carry++) {
        const uint32_t index = table->carries[carry], slot = index / (uint32_t)group_count;
        if (cells[slot] >= 0)
            sums[cells[slot] * group_count + index - slot * group_count] += UINT8_MAX + 1;
    }
    double *out = job->out + job->offsets[family];
    for (int64_t group = 0; group < group_count; group++)
        for (int64_t cell = 0; cell < cell_count; cell++)
            *out++ = sums[cell * group_count + group];
}

status_t KERNEL(count_joint)(const joint_count_t *job) {
    const int64_t group_count = job->group_count, size = job->slot_count * group_count;
    int64_t sum_count = 0;
    for (int32_t family = 0; family < job->family_count; family++)
        sum_count = MAX(sum_count, job->cell_counts[family] * group_count);
    const int64_t word_count = sum_count + job->row_count / (UINT8_MAX + 1);
    uint32_t *sums = malloc(word_count * sizeof *sums + size + job->slot_count * sizeof(bool));
    if (!sums) return OUT_OF_MEMORY;
    joint_table_t table = {.counters = (uint8_t *)(sums + word_count), .carries = sums + sum_count};
    table.is_occupied = (bool *)(table.counters + size);
    memset(table.counters, 0, size);
    uint32_t indices[STRIPE_ROWS];
    for (int64_t start = 0; start < job->row_count; start += STRIPE_ROWS) {
        const int32_t row_count = MIN(STRIPE_ROWS, job->row_count - start);
        if (!compute_indices(job, start, row_count, indices)) {
            free(sums);
            return CODE_OUT_OF_RANGE;
        }
        increment_counters(job, start, row_count, indices, &table);
    }
    for (int64_t slot = 0; slot < job->slot_count; slot++) {
        uint8_t bits = 0;
        for (int64_t group = 0; group < group_count; group++)
            bits |= table.counters[slot * group_count + group];
        table.is_occupied[slot] = bits;
    }
    for (int32_t family = 0; family < job->family_count; family++)
        write_family(job, family, &table, sums);
    free(sums);
    return STATUS_OK;
}
