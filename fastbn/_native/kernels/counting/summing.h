/* Sums a group's joint table out to the tables of its families. */
#pragma once

#include "plan.h"

/* Sums the middle axis of a table of shape [outer][size][inner]. `sums` must not overlap it. */
#define DEFINE_SUM_AXIS(name, type)                                                          \
    static void name(const type *restrict table, int64_t outer, int64_t size, int64_t inner, \
                     type *restrict sums) {                                                  \
        typedef VECTOR_OF(type, VECTOR_BYTES) lanes_v;                                       \
        const int64_t lane_count = VECTOR_BYTES / sizeof(type);                              \
        for (; outer; outer--, table += size * inner, sums += inner) {                       \
            if (inner == 1) {                                                                \
                type sum = 0;                                                                \
                for (int64_t state = 0; state < size; state++) sum += table[state];          \
                *sums = sum;                                                                 \
                continue;                                                                    \
            }                                                                                \
            /* Lanes past `inner` are overwritten later, or are in the buffers' padding. */  \
            for (int64_t cell = 0; cell < inner; cell += lane_count) {                       \
                lanes_v sum = {0};                                                           \
                for (int64_t state = 0; state < size; state++)                               \
                    sum += *(const lanes_v *)(table + state * inner + cell);                 \
                *(lanes_v *)(sums + cell) = sum;                                             \
            }                                                                                \
        }                                                                                    \
    }

DEFINE_SUM_AXIS(sum_count_axis, uint32_t)
DEFINE_SUM_AXIS(sum_weight_axis, double)

static size_t get_counter_size(const plan_t *plan) {
    return plan->job->weights ? sizeof(double) : sizeof(uint32_t);
}

/* Both buffers must be followed by VECTOR_BYTES of padding. */
static void sum_axis(const plan_t *plan, const void *table, int64_t outer, int64_t size,
                     int64_t inner, void *sums) {
    if (plan->job->weights)
        sum_weight_axis(table, outer, size, inner, sums);
    else
        sum_count_axis(table, outer, size, inner, sums);
}

/* The axes that remain of a group's table, and where each one is in a family's table. */
typedef struct {
    int32_t sizes[MAX_GROUP_COLUMNS], strides[MAX_GROUP_COLUMNS];
    int32_t slot_strides[MAX_GROUP_COLUMNS], axis_count;
} axis_map_t;

/* Adds `table`, from `slot` on, to `out`, along the axes from `axis` on. */
static void add_slots(const axis_map_t *map, int axis, const void *table, bool is_weighted,
                      int64_t slot, double *restrict out) {
    const int64_t size = map->sizes[axis], stride = map->strides[axis],
                  slot_stride = map->slot_strides[axis];
    if (axis < map->axis_count - 1)
        for (int64_t state = 0; state < size; state++)
            add_slots(map, axis + 1, table, is_weighted, slot + state * slot_stride,
                      out + state * stride);
    else if (is_weighted)
        for (int64_t state = 0; state < size; state++)
            out[state * stride] += ((const double *)table)[slot + state];
    else if (stride == 1)
        for (int64_t state = 0; state < size; state++)
            out[state] += ((const int32_t *)table)[slot + state];
    else
        for (int64_t state = 0; state < size; state++)
            out[state * stride] += ((const int32_t *)table)[slot + state];
}

/* Adds the group's `table` to that of `member`. Each of `scratch` has room for half of it. */
static void add_to_member(const plan_t *plan, const group_t *group, int32_t member,
                          const void *table, char *const scratch[2]) {
    const tabulation_t *job = plan->job;
    const family_t *family = &job->families[member];
    int32_t strides[MAX_GROUP_COLUMNS] = {0}; /* 0 for a column that is summed out */
    for (int32_t axis = family->axis_count - 1, stride = 1; axis >= 0; axis--) {
        strides[find_column_position(group, family->axes[axis])] += stride;
        stride *= job->codes[family->axes[axis]].size;
    }
    int64_t outer = 1, size = 1, inner = group->slots;
    for (int position = 0; position < group->column_count; position++) {
        const int32_t slots = get_slot_count(plan, group->columns[position]);
        inner /= slots;
        *(strides[position] ? &outer : &size) *= slots;
        if (size == 1 || (position + 1 < group->column_count && !strides[position + 1])) continue;
        char *sums = scratch[table == scratch[0]];
        sum_axis(plan, table, outer, size, inner, sums);
        table = sums, size = 1;
    }

    axis_map_t map = {0};
    int64_t first_slot = 0, slot_stride = outer;
    for (int position = 0; position < group->column_count; position++) {
        if (!strides[position]) continue;
        const int32_t column = group->columns[position], states = job->codes[column].size;
        slot_stride /= get_slot_count(plan, column);
        first_slot += plan->columns[column].has_missing * slot_stride;
        /* An axis that is contiguous with the previous one in both tables extends it. */
        int axis = map.axis_count - 1;
        if (axis >= 0 && map.strides[axis] == states * strides[position] &&
            map.slot_strides[axis] == states * slot_stride)
            map.sizes[axis] *= states;
        else
            map.sizes[axis = map.axis_count++] = states;
        map.strides[axis] = strides[position], map.slot_strides[axis] = slot_stride;
    }
    add_slots(&map, 0, table, job->weights, first_slot, job->out + job->offsets[member]);
}
