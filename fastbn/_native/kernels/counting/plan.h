/* Chooses, by estimated cycles per row, how each family is counted. */
#pragma once

#include <math.h>

#include "../cell_index.h"
#include "matching.h"

#define MAX_GROUP_COLUMNS 16              /* in one fused table */
#define MAX_FUSED_SLOTS 16384             /* so that hot cells stay in L2 cache */
#define CACHED_SLOTS 4096                 /* such a table fits in L1 cache */
#define MAX_GROUP_SLOTS 65536             /* a group's cell indices fit in 16 bits */
#define INDEX_ROWS 1024                   /* rows indexed at a time */
#define MAX_CANDIDATES 12                 /* groups tried per column, which keeps planning linear */
#define INCREMENT_CYCLES 1.3              /* per row, for a group */
#define CACHE_MISS_CYCLES 0.3             /* per row, for each doubling of CACHED_SLOTS */
#define INDEX_CYCLES (2.5 / VECTOR_BYTES) /* per row, for each column of a group */
#define SLOT_CYCLES 2.0                   /* once, to clear a slot and sum it out */
#define STEP_OVERHEAD_CYCLES 15.0         /* once, for each bit count */
#define MEMBER_CYCLES 500.0               /* once, to plan and sum out a family of a group */
#define NEW_GROUP_FRACTION 0.25           /* least fraction of an increment charged to a family */

typedef enum { SKIPPED, BY_BITMAPS, BY_GROUP, BY_DIRECT_INCREMENT, BY_MARGINALIZING } method_t;

/* A joint table over the columns of several families. A column with missing codes has an extra
 * slot. */
typedef struct {
    int32_t columns[MAX_GROUP_COLUMNS], column_count;
    /* For each column, the previous link of its chain of groups. */
    int32_t previous_links[MAX_GROUP_COLUMNS];
    int32_t slots, first_member;
    bool has_int32;
} group_t;

typedef struct {
    method_t method;
    int32_t next_member;
} choice_t;

typedef struct {
    bool has_missing, has_bitmaps;
    int32_t last_link;      /* group * MAX_GROUP_COLUMNS + position, or -1 */
    int32_t current_family; /* the family being planned, if it has this column */
    /* The smallest family whose marginal is this column's counts, or -1. */
    int32_t source_family;
} column_plan_t;

typedef struct {
    const tabulation_t *job;
    column_plan_t *columns;
    choice_t *choices;
    group_t *groups;
    int32_t group_count;
} plan_t;

typedef struct {
    double slots;
    int32_t family;
} ranked_family_t;

static int32_t get_slot_count(const plan_t *plan, int32_t column) {
    return plan->job->codes[column].size + plan->columns[column].has_missing;
}

/* Returns the slot count of a group that contains only this family. */
static double count_family_slots(const plan_t *plan, const family_t *family) {
    double slots = 1;
    for (int axis = 0; axis < family->axis_count; axis++) {
        const column_t *column = &plan->job->codes[family->axes[axis]];
        if (column->type != INT32 && column->size > INT8_MAX) return INFINITY;
        slots *= get_slot_count(plan, family->axes[axis]);
    }
    return slots;
}

static double estimate_bitmap_cycles(const plan_t *plan, const family_t *family) {
    if (plan->job->weights) return INFINITY;
    double products = 1, steps = 0, matches = 0;
    for (int axis = 0; axis < family->axis_count; axis++) {
        int32_t column = family->axes[axis], bitmaps = get_slot_count(plan, column) - 1;
        if (plan->job->codes[column].type == INT32 || bitmaps >= MAX_BITMAP_SLOTS)
            return INFINITY;
        if (axis) steps += products * bitmaps;
        if (!plan->columns[column].has_bitmaps)
            matches += MATCH_CYCLES(bitmaps + 1) + bitmaps * BITMAP_STEP_CYCLES;
        products *= plan->job->codes[column].size;
    }
    return steps * (BITMAP_STEP_CYCLES + STEP_OVERHEAD_CYCLES / plan->job->row_count) + matches;
}

static double estimate_miss_cycles(const plan_t *plan, double slots) {
    const double scale = plan->job->weights ? 2 : 1; /* a weight takes twice a count's bytes */
    const double overflow = scale * slots / CACHED_SLOTS;
    return overflow > 1 ? scale * CACHE_MISS_CYCLES * log2(overflow) : 0;
}

static double estimate_merge_cycles(const plan_t *plan, const group_t *group,
                                    ranked_family_t ranked) {
    double slots = group->slots * ranked.slots;
    int32_t added_columns = plan->job->families[ranked.family].axis_count;
    for (int position = 0; position < group->column_count; position++) {
        int32_t column = group->columns[position];
        if (plan->columns[column].current_family != ranked.family) continue;
        slots /= get_slot_count(plan, column);
        added_columns--;
    }
    if (added_columns &&
        (slots > MAX_FUSED_SLOTS || group->column_count + added_columns > MAX_GROUP_COLUMNS))
        return INFINITY;
    return added_columns * INDEX_CYCLES + estimate_miss_cycles(plan, slots) -
           estimate_miss_cycles(plan, group->slots) +
           (slots - 0.75 * group->slots) * SLOT_CYCLES / plan->job->row_count;
}

/* Finds the cheapest group to add the family to, among the newest groups and those with a common
 * column. */
static double find_best_group(const plan_t *plan, ranked_family_t ranked, int32_t *best) {
    const family_t *family = &plan->job->families[ranked.family];
    int32_t candidates[(MAX_GROUP_COLUMNS + 1) * MAX_CANDIDATES], count = 0;
    for (int axis = 0; axis < family->axis_count; axis++) {
        int32_t link = plan->columns[family->axes[axis]].last_link;
        for (int tried = 0; link >= 0 && tried < MAX_CANDIDATES; tried++) {
            candidates[count++] = link / MAX_GROUP_COLUMNS;
            link = plan->groups[link / MAX_GROUP_COLUMNS].previous_links[link % MAX_GROUP_COLUMNS];
        }
    }
    for (int32_t group = MAX(plan->group_count - MAX_CANDIDATES, 0); group < plan->group_count;
         group++)
        candidates[count++] = group;

    double min_cycles = INFINITY;
    for (int candidate = 0; candidate < count; candidate++) {
        double cycles = estimate_merge_cycles(plan, &plan->groups[candidates[candidate]], ranked);
        if (cycles < min_cycles) min_cycles = cycles, *best = candidates[candidate];
    }
    return min_cycles;
}

static int find_column_position(const group_t *group, int32_t column) {
    int position = 0;
    while (position < group->column_count && group->columns[position] != column) position++;
    return position;
}

static void add_to_group(plan_t *plan, int32_t group_index, int32_t member) {
    group_t *group = &plan->groups[group_index];
    if (group_index == plan->group_count) {
        *group = (group_t){.slots = 1, .first_member = -1};
        plan->group_count++;
    }
    const family_t *family = &plan->job->families[member];
    for (int axis = 0; axis < family->axis_count; axis++) {
        int32_t column = family->axes[axis], position = find_column_position(group, column);
        if (position < group->column_count) continue;
        group->columns[group->column_count++] = column;
        group->previous_links[position] = plan->columns[column].last_link;
        plan->columns[column].last_link = group_index * MAX_GROUP_COLUMNS + position;
        group->slots *= get_slot_count(plan, column);
        group->has_int32 |= plan->job->codes[column].type == INT32;
    }
    plan->choices[member].next_member = group->first_member;
    group->first_member = member;
}

static bool family_has_missing(const plan_t *plan, const family_t *family) {
    bool has_missing = false;
    for (int axis = 0; axis < family->axis_count; axis++)
        has_missing |= plan->columns[family->axes[axis]].has_missing;
    return has_missing;
}

/* If a table covers every row and has at most two cells per row, marginalizing it is faster than
 * counting its columns again. */
static void record_source_family(plan_t *plan, ranked_family_t ranked) {
    const family_t *family = &plan->job->families[ranked.family];
    if (ranked.slots <= 2.0 * plan->job->row_count && !family_has_missing(plan, family))
        for (int axis = 0; axis < family->axis_count; axis++)
            plan->columns[family->axes[axis]].source_family = ranked.family;
}

static method_t choose_method(plan_t *plan, ranked_family_t ranked) {
    const family_t *family = &plan->job->families[ranked.family];
    if (isinf(ranked.slots) || !family->axis_count) return BY_DIRECT_INCREMENT;
    const column_plan_t *first = &plan->columns[family->axes[0]];
    if (family->axis_count == 1 && first->has_bitmaps) return BY_BITMAPS;
    if (family->axis_count == 1 && first->source_family >= 0) return BY_MARGINALIZING;
    for (int axis = 0; axis < family->axis_count; axis++)
        plan->columns[family->axes[axis]].current_family = ranked.family;

    double indexing = family->axis_count * INDEX_CYCLES;
    double direct = 2.5 * INCREMENT_CYCLES + 8 * indexing, grouped = INFINITY;
    double bitmaps = estimate_bitmap_cycles(plan, family);
    int32_t group = plan->group_count;
    const double member_cycles = MEMBER_CYCLES / plan->job->row_count;
    if (ranked.slots <= MAX_GROUP_SLOTS && family->axis_count <= MAX_GROUP_COLUMNS &&
        bitmaps > member_cycles) {
        /* Smaller families will be added to a new group, which amortizes its increment. */
        double cost_fraction =
            MIN(1, NEW_GROUP_FRACTION + log2(ranked.slots) / log2(2 * CACHED_SLOTS));
        grouped = cost_fraction * INCREMENT_CYCLES + indexing +
                  estimate_miss_cycles(plan, ranked.slots) +
                  ranked.slots * SLOT_CYCLES / plan->job->row_count;
        int32_t existing = group;
        double merge_cycles = find_best_group(plan, ranked, &existing);
        if (merge_cycles < grouped) grouped = merge_cycles, group = existing;
        grouped += member_cycles;
    }
    if (bitmaps <= MIN(grouped, direct)) {
        for (int axis = 0; axis < family->axis_count; axis++)
            plan->columns[family->axes[axis]].has_bitmaps = true;
        return BY_BITMAPS;
    }
    if (direct < grouped) return BY_DIRECT_INCREMENT;
    add_to_group(plan, group, ranked.family);
    return BY_GROUP;
}

static int compare_slots_descending(const void *left, const void *right) {
    const ranked_family_t *a = left, *b = right;
    return a->slots != b->slots ? (a->slots < b->slots ? 1 : -1) : a->family - b->family;
}

/* Builds the plan. The has_missing flags of its columns must already be set. */
static status_t build_plan(plan_t *plan) {
    const tabulation_t *job = plan->job;
    ranked_family_t *ranking = malloc((job->family_count + 1) * sizeof *ranking);
    if (!ranking) return OUT_OF_MEMORY;
    for (int32_t column = 0; column < job->code_count; column++)
        plan->columns[column] =
            (column_plan_t){plan->columns[column].has_missing, false, -1, -1, -1};
    plan->group_count = 0;

    int32_t count = 0;
    for (int32_t family = 0; family < job->family_count; family++) {
        plan->choices[family].method = SKIPPED;
        if (!job->families[family].value_count && job->offsets[family] < job->offsets[family + 1])
            ranking[count++] =
                (ranked_family_t){count_family_slots(plan, &job->families[family]), family};
    }
    qsort(ranking, count, sizeof *ranking, compare_slots_descending);
    for (int32_t rank = 0; rank < count; rank++) {
        const method_t method = choose_method(plan, ranking[rank]);
        plan->choices[ranking[rank].family].method = method;
        if (method != BY_MARGINALIZING) record_source_family(plan, ranking[rank]);
    }
    free(ranking);
    return STATUS_OK;
}
