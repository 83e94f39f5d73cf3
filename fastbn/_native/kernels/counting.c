#include "counting.h"

#include "counting/bitmaps.h"
#include "counting/direct.h"
#include "counting/grouping.h"
#include "counting/increments.h"

/* All counting methods process a stripe while it is in cache. */
#define STRIPE_ROWS 65536
#define MISSING_PROBE_ROWS 1024

/* Counts every row in the increment counter's next groups. The first pass also runs the other
 * methods. */
static status_t run_pass(const plan_t *plan, bitmap_counter_t *bitmaps,
                         increment_counter_t *increments) {
    const tabulation_t *job = plan->job;
    status_t status = STATUS_OK;
    start_increment_pass(increments);
    for (int64_t start = 0; !status && start < job->row_count; start += STRIPE_ROWS) {
        int64_t stop = MIN(start + STRIPE_ROWS, job->row_count);
        status = count_by_increments(increments, start, stop);
        if (increments->first_group > 0) continue;
        if (!status) status = count_by_bitmaps(bitmaps, start, stop);
        for (int32_t family = 0; !status && family < job->family_count; family++)
            if (plan->choices[family].method == BY_DIRECT_INCREMENT)
                status = count_directly(plan, family, start, stop);
    }
    if (!status) finish_increments(increments);
    return status;
}

static status_t run_plan(plan_t *plan) {
    const tabulation_t *job = plan->job;
    bitmap_counter_t bitmaps = {0};
    increment_counter_t increments = {0};
    status_t status = init_bitmaps(&bitmaps, plan);
    if (!status) status = init_increments(&increments, plan);
    if (!status) status = run_pass(plan, &bitmaps, &increments);
    while (!status && increments.end_group < plan->group_count)
        status = run_pass(plan, &bitmaps, &increments);
    if (!status) {
        finish_bitmaps(plan);
        for (int32_t family = 0; family < job->family_count; family++)
            if (plan->choices[family].method == BY_MARGINALIZING) marginalize_source(plan, family);
    }
    free_bitmaps(&bitmaps);
    free(increments.memory);
    return status;
}

static bool column_has_missing(const column_t *column, int64_t row_count) {
    if (column->type != INT32) return column->type == INT8 && memchr(column->data, 0xff, row_count);
    int32_t found_missing = 0;
    for (int64_t row = 0; row < row_count; row++)
        found_missing |= ((const int32_t *)column->data)[row] == -1;
    return found_missing;
}

/* Flags the columns with a missing code in the first `row_count` rows. Returns true if a flag
 * changed. */
static bool detect_missing(plan_t *plan, int64_t row_count) {
    bool found_missing = false;
    for (int32_t column = 0; column < plan->job->code_count; column++)
        if (!plan->columns[column].has_missing &&
            column_has_missing(&plan->job->codes[column], row_count))
            found_missing = plan->columns[column].has_missing = true;
    return found_missing;
}

static void clear_tables(const plan_t *plan) {
    const int64_t *offsets = plan->job->offsets;
    for (int32_t family = 0; family < plan->job->family_count; family++)
        if (plan->choices[family].method != SKIPPED)
            memset(plan->job->out + offsets[family], 0,
                   (offsets[family + 1] - offsets[family]) * sizeof(double));
}

status_t KERNEL(count_tables)(const tabulation_t *job) {
    if (!job->row_count) return STATUS_OK;
    plan_t plan = {
        .job = job,
        .columns = calloc(job->code_count + 1, sizeof *plan.columns),
        .choices = malloc((job->family_count + 1) * sizeof *plan.choices),
        .groups = malloc((job->family_count + 1) * sizeof *plan.groups),
    };
    status_t status = OUT_OF_MEMORY;
    if (plan.columns && plan.choices && plan.groups) {
        /* Missing codes cost time, so the plan handles them only in columns where one was detected.
         * An undetected one aborts the run, which is then repeated with a new plan. */
        detect_missing(&plan, MIN(MISSING_PROBE_ROWS, job->row_count));
        for (;;) {
            status = build_plan(&plan);
            if (!status) status = run_plan(&plan);
            if (status != CODE_OUT_OF_RANGE || !detect_missing(&plan, job->row_count)) break;
            clear_tables(&plan);
        }
    }
    free(plan.columns);
    free(plan.choices);
    free(plan.groups);
    return status;
}

status_t KERNEL(group_rows)(const column_t *codes, int32_t code_count, int64_t row_count,
                            int32_t *groups, int32_t *first_rows, int32_t *group_count) {
    int64_t *keys = malloc((row_count + 1) * sizeof *keys);
    if (!keys) return OUT_OF_MEMORY;
    memset(groups, 0, row_count * sizeof *groups);
    *group_count = 1;
    status_t status;
    int32_t column_start = 0;
    do {
        int32_t column_count = 0;
        for (double key_range = MAX(*group_count, 1); column_start + column_count < code_count;
             column_count++)
            if ((key_range *= MAX(codes[column_start + column_count].size, 1)) > 0x1p62) break;
        key_table_t table = {.keys = keys};
        status = refine_groups(codes + column_start, column_count, row_count, groups, first_rows,
                               &table);
        free(table.slots);
        *group_count = table.count;
        column_start += column_count;
    } while (!status && column_start < code_count);
    free(keys);
    return status;
}
