/* Large or weighted tables: one increment per row in a joint table, marginalized at the end.
 *
 * An increment waits for the previous one to the same slot. If a group's rows often repeat a slot,
 * four tables are filled at once: those of four such groups, or four copies of the table of a
 * remaining one. Any other group is counted alone, which needs a quarter of the cache. */
#pragma once

#include "slots.h"
#include "summing.h"

#define INTERLEAVED_TABLES 4
#define MAX_PASS_BYTES (1 << 20) /* of tables; further groups reuse them in another pass */
#define SEGMENT_ROWS 64          /* counted while INDEX_ROWS codes of two columns are prefetched */
#define SEGMENT_COUNT (INDEX_ROWS / SEGMENT_ROWS)
#define PROBE_ROWS 256           /* in each of PROBE_COUNT samples for repeated slots */
#define PROBE_COUNT 3
#define MAX_REPEAT_RATE (1.0 / 64) /* of consecutive rows, in a group that is counted alone */

typedef struct {
    const plan_t *plan;
    void *memory;
    int32_t first_group, end_group; /* of the current pass */
    /* The groups are ordered: interleaved with others, then copied, then alone. */
    int32_t interleaved_end, copied_end;
    char **tables; /* of each group: uint32_t, or double with weights */
    char *pass_tables, *merged_copies, *scratch[2];
} increment_counter_t;

static int get_copy_count(const increment_counter_t *counter, int32_t group) {
    const bool is_copied = counter->interleaved_end <= group && group < counter->copied_end;
    return is_copied ? INTERLEAVED_TABLES : 1;
}

static size_t get_table_bytes(const increment_counter_t *counter, int32_t group) {
    const plan_t *plan = counter->plan;
    return plan->groups[group].slots * get_copy_count(counter, group) * get_counter_size(plan);
}

INLINE void increment_slot(char *table, uint16_t slot, const double *weights, int64_t row) {
    if (weights)
        ((double *)table)[slot] += weights[row];
    else
        ((uint32_t *)table)[slot]++;
}

/* Makes `row_count` increments in each of four tables. Meanwhile it prefetches INDEX_ROWS codes
 * from `next_row` of each of `columns`, which has two entries per segment. */
INLINE void increment_tables(char *const tables[INTERLEAVED_TABLES], const uint16_t *index,
                             int64_t table_stride, int64_t row_count, const double *weights,
                             int64_t weight_stride, const void *const *columns, int64_t next_row) {
    int64_t row = 0;
    for (; row + SEGMENT_ROWS <= row_count; columns += 2) {
        const void *first_column = columns[0], *second_column = columns[1];
#pragma GCC unroll 1
        for (int64_t line = next_row; line < next_row + INDEX_ROWS; line += CACHE_LINE, row += 4) {
            prefetch(first_column, line);
            if (second_column) prefetch(second_column, line);
            /* Loads limit the rate of increments, so each one fetches four slot indices. */
            uint64_t packed[INTERLEAVED_TABLES];
            for (int table = 0; table < INTERLEAVED_TABLES; table++)
                memcpy(&packed[table], &index[table * table_stride + row], sizeof *packed);
            for (int offset = 0; offset < 4; offset++)
                for (int table = 0; table < INTERLEAVED_TABLES; table++)
                    increment_slot(tables[table], packed[table] >> 16 * offset, weights,
                                   table * weight_stride + row + offset);
        }
    }
    for (; row < row_count; row++)
        for (int table = 0; table < INTERLEAVED_TABLES; table++)
            increment_slot(tables[table], index[table * table_stride + row], weights,
                           table * weight_stride + row);
}
_Static_assert(SEGMENT_ROWS / 4 == INDEX_ROWS / CACHE_LINE, "four rows per prefetched line");

/* Lists byte columns of the groups for increment_tables. The first entry of a segment is never
 * NULL. */
static void list_prefetch_columns(const plan_t *plan, const group_t *groups, int group_count,
                                  int segment_count, const void **columns) {
    for (int segment = 0; segment < segment_count; segment++) {
        columns[2 * segment] = plan->job->codes[groups->columns[0]].data;
        columns[2 * segment + 1] = NULL;
    }
    int count = 0;
    for (const group_t *group = groups; group < groups + group_count; group++)
        for (int position = 0; position < group->column_count; position++) {
            const column_t *column = &plan->job->codes[group->columns[position]];
            if (column->type == INT32 || count == 2 * segment_count) continue;
            columns[count % segment_count * 2 + count / segment_count] = column->data;
            count++;
        }
}

/* Counts rows in four groups, or in one group as four parts, each in its copy of the table. */
INLINE bool count_groups(const increment_counter_t *counter, int32_t first, int part_count,
                         int64_t start, int64_t stop, const double *weights) {
    const plan_t *plan = counter->plan;
    const group_t *groups = plan->groups + first;
    const int group_count = INTERLEAVED_TABLES / part_count,
              copy_count = get_copy_count(counter, first);
    uint16_t index[INTERLEAVED_TABLES * INDEX_ROWS] __attribute__((aligned(CACHE_LINE)));
    char *tables[INTERLEAVED_TABLES];
    for (int table = 0; table < INTERLEAVED_TABLES; table++)
        tables[table] = counter->tables[first + table / part_count] +
                        table % copy_count * groups->slots * get_counter_size(plan);
    const void *columns[2 * SEGMENT_COUNT];
    list_prefetch_columns(plan, groups, group_count, SEGMENT_COUNT / part_count, columns);
    for (; start < stop; start += INDEX_ROWS) {
        const int32_t row_count = MIN(INDEX_ROWS, stop - start);
        const int32_t table_rows = row_count / part_count;
        const double *chunk_weights = weights ? weights + start : NULL;
        for (int group = 0; group < group_count; group++)
            if (!compute_slot_indices(plan, &groups[group], start, row_count,
                                      index + group * INDEX_ROWS))
                return false;
        increment_tables(tables, index, part_count == 1 ? INDEX_ROWS : table_rows, table_rows,
                         chunk_weights, part_count == 1 ? 0 : table_rows, columns,
                         start + 2 * INDEX_ROWS);
        for (int32_t row = table_rows * part_count; row < row_count; row++)
            increment_slot(tables[0], index[row], chunk_weights, row);
    }
    return true;
}

static status_t count_by_increments(const increment_counter_t *counter, int64_t start,
                                    int64_t stop) {
    const double *weights = counter->plan->job->weights;
    for (int32_t group = counter->first_group; group < counter->end_group;) {
        const bool is_interleaved = group < counter->interleaved_end;
        /* Each case is specialized for constant arguments. */
#define COUNT(part_count)                                                     \
    (weights ? count_groups(counter, group, part_count, start, stop, weights) \
             : count_groups(counter, group, part_count, start, stop, NULL))
        if (!(is_interleaved ? COUNT(1) : COUNT(INTERLEAVED_TABLES))) return CODE_OUT_OF_RANGE;
#undef COUNT
        group += is_interleaved ? INTERLEAVED_TABLES : 1;
    }
    return STATUS_OK;
}

/* Marginalizes the tables of the current pass to those of their families. */
static void finish_increments(const increment_counter_t *counter) {
    const plan_t *plan = counter->plan;
    for (int32_t index = counter->first_group; index < counter->end_group; index++) {
        const group_t *group = &plan->groups[index];
        const char *table = counter->tables[index];
        if (get_copy_count(counter, index) > 1) {
            sum_axis(plan, table, 1, INTERLEAVED_TABLES, group->slots, counter->merged_copies);
            table = counter->merged_copies;
        }
        for (int32_t member = group->first_member; member >= 0;
             member = plan->choices[member].next_member)
            add_to_member(plan, group, member, table, counter->scratch);
    }
}

/* Returns the end of the pass that starts at `group`, and writes the size of its tables. */
static int32_t find_pass_end(const increment_counter_t *counter, int32_t group, size_t *bytes) {
    for (*bytes = 0; group < counter->plan->group_count; group++) {
        if (*bytes >= MAX_PASS_BYTES && group % INTERLEAVED_TABLES == 0) break;
        *bytes += get_table_bytes(counter, group);
    }
    return group;
}

/* Advances to the next groups, and clears their tables. */
static void start_increment_pass(increment_counter_t *counter) {
    size_t bytes;
    counter->first_group = counter->end_group;
    counter->end_group = find_pass_end(counter, counter->first_group, &bytes);
    char *table = memset(counter->pass_tables, 0, bytes + VECTOR_BYTES);
    for (int32_t group = counter->first_group; group < counter->end_group; group++) {
        counter->tables[group] = table;
        table += get_table_bytes(counter, group);
    }
}

/* Returns whether nearby rows often have the same slot, in a sample. With too few rows to pay for
 * the sample, returns whether copies of the table would cost little. */
static bool has_repeated_slots(const plan_t *plan, const group_t *group) {
    const int64_t row_count = plan->job->row_count;
    if (row_count < 8 * PROBE_COUNT * PROBE_ROWS) return 16 * group->slots <= row_count;
    uint16_t index[PROBE_ROWS] __attribute__((aligned(CACHE_LINE)));
    int32_t repeat_count = 0;
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        const int64_t start = (row_count - PROBE_ROWS) * probe / (PROBE_COUNT - 1);
        if (!compute_slot_indices(plan, group, start, PROBE_ROWS, index)) return false;
        for (int row = 1; row < PROBE_ROWS; row++) repeat_count += index[row] == index[row - 1];
    }
    return repeat_count > MAX_REPEAT_RATE * PROBE_COUNT * PROBE_ROWS;
}

/* Moves the groups with repeated slots to the front. Returns their number. */
static int32_t partition_groups(plan_t *plan) {
    int32_t count = 0;
    for (int32_t index = 0; index < plan->group_count; index++) {
        const group_t group = plan->groups[index];
        if (!has_repeated_slots(plan, &group)) continue;
        plan->groups[index] = plan->groups[count];
        plan->groups[count++] = group;
    }
    return count;
}

static status_t init_increments(increment_counter_t *counter, plan_t *plan) {
    *counter = (increment_counter_t){.plan = plan, .copied_end = partition_groups(plan)};
    counter->interleaved_end = counter->copied_end / INTERLEAVED_TABLES * INTERLEAVED_TABLES;
    size_t max_slots = 0, max_pass_bytes = 0, bytes;
    for (int32_t group = 0; group < plan->group_count; group++)
        max_slots = MAX(max_slots, (size_t)plan->groups[group].slots);
    for (int32_t group = 0; group < plan->group_count; max_pass_bytes = MAX(max_pass_bytes, bytes))
        group = find_pass_end(counter, group, &bytes);
    const size_t half_bytes = (max_slots / 2 + 1) * get_counter_size(plan) + VECTOR_BYTES;
    counter->memory = malloc(plan->group_count * sizeof(char *) + max_pass_bytes + VECTOR_BYTES +
                             4 * half_bytes);
    if (!counter->memory) return OUT_OF_MEMORY;
    counter->tables = counter->memory;
    counter->pass_tables = (char *)(counter->tables + plan->group_count);
    counter->scratch[0] = counter->pass_tables + max_pass_bytes + VECTOR_BYTES;
    counter->scratch[1] = counter->scratch[0] + half_bytes;
    counter->merged_copies = counter->scratch[1] + half_bytes;
    return STATUS_OK;
}
