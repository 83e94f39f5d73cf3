/* The table of one family, in scratch memory. */
#pragma once

#include "counts.h"
#include "scores.h"

/* Up to this many complete continuous columns, the moments of all are accumulated for each set of
 * discrete parents, and shared by every family that has that set. */
#define MAX_SHARED_COLUMNS 24
#define MAX_SHARED_DOUBLES (1 << 18)

/* The occupied cells over some code columns. The cells are counts, or scatter cells. */
typedef struct {
    cache_entry_t key;
    int32_t cell_count;
    int32_t *codes; /* [axis][cell] */
    double *cells;
} cell_table_t;

static column_t *gather_code_columns(worker_t *worker, const int32_t *axes, int32_t axis_count) {
    column_t *columns = SCRATCH(column_t, axis_count);
    for (int32_t axis = 0; axis < axis_count; axis++)
        columns[axis] = worker->problem->codes[axes[axis]];
    return columns;
}

/* Reads all rows with the kernels of `fit`. `values` are indices in the problem's value columns. */
static cell_table_t tabulate_rows(worker_t *worker, const int32_t *axes, int32_t axis_count,
                                  const int32_t *values, int32_t p) {
    const problem_t *problem = worker->problem;
    const int32_t row_count = problem->row_count;
    abort_if_stopped(worker);
    const column_t *columns = gather_code_columns(worker, axes, axis_count);
    int32_t *indices = SCRATCH(int32_t, axis_count + 1), *first_rows = NULL;
    double key_count = 1;
    for (int32_t axis = 0; axis < axis_count; axis++) {
        indices[axis] = axis;
        key_count *= columns[axis].size;
    }
    family_t family = {indices, values, axis_count, p};
    tabulation_t job = {.row_count = row_count,
                        .codes = columns,
                        .code_count = axis_count,
                        .values = problem->values,
                        .weights = problem->weights,
                        .families = &family,
                        .family_count = 1};
    column_t groups = {.type = INT32};
    if (key_count > MAX(MIN_DENSE_KEYS, row_count / 4) || axis_count >= MAX_AXES) {
        int32_t *numbers = SCRATCH(int32_t, row_count + 1);
        first_rows = SCRATCH(int32_t, row_count + 1);
        check_status(worker, problem->kernels.group_rows(columns, axis_count, row_count, numbers,
                                                         first_rows, &groups.size));
        groups.data = numbers;
        key_count = groups.size;
        job.codes = &groups;
        job.code_count = family.axis_count = 1;
    }
    const int64_t width = get_cell_width(p), offsets[] = {0, (int64_t)key_count * width};
    job.offsets = offsets;
    job.out = ZEROED(double, offsets[1]);
    if (key_count)
        check_status(worker, p ? problem->kernels.accumulate_moments(&job)
                               : problem->kernels.count_tables(&job));

    cell_table_t table = {.cells = job.out};
    int32_t *keys = SCRATCH(int32_t, (int64_t)key_count);
    for (int32_t key = 0; key < key_count; key++) {
        if (!(job.out[key * width + (p ? MOMENTS_WEIGHT : 0)] > 0)) continue;
        double *cell = table.cells + table.cell_count * width;
        memmove(cell, job.out + key * width, width * sizeof *cell);
        if (p) convert_to_scatter(cell, p);
        keys[table.cell_count++] = key;
    }
    table.codes = SCRATCH(int32_t, (int64_t)axis_count *table.cell_count);
    for (int64_t axis = axis_count - 1; axis >= 0; axis--) {
        const column_t column = columns[axis];
        int32_t *codes = table.codes + axis * table.cell_count;
        for (int32_t cell = 0; cell < table.cell_count; cell++) {
            if (!first_rows) {
                codes[cell] = keys[cell] % column.size;
                keys[cell] /= column.size;
            } else if (column.type == INT8) {
                codes[cell] = ((const int8_t *)column.data)[first_rows[keys[cell]]];
            } else {
                codes[cell] = ((const int32_t *)column.data)[first_rows[keys[cell]]];
            }
        }
    }
    return table;
}

/* The axes are the parents and then the child. They have slots, which permute the states. */
static cell_table_t tabulate_slots(worker_t *worker, const slot_table_t *plan,
                                   int32_t parent_count) {
    const double *counts = count_slot_table(worker, plan, true);
    int32_t *cell_slots = SCRATCH(int32_t, plan->cell_count *(parent_count + 1));
    cell_table_t table = {.cells = SCRATCH(double, plan->cell_count)};
    int32_t slots[MAX_SET_COLUMNS] = {0};
    bool is_observed = true;
    for (int32_t cell = 0; cell < plan->cell_count; cell++) {
        if (is_observed && counts[cell] > 0) {
            for (int32_t axis = 0; axis <= parent_count; axis++)
                cell_slots[axis * plan->cell_count + table.cell_count] =
                    slots[axis < parent_count ? axis + 1 : 0];
            table.cells[table.cell_count++] = counts[cell];
        }
        is_observed = advance_slots(worker->problem, plan, 0, slots);
    }
    for (int32_t axis = 1; axis <= parent_count; axis++)
        memmove(cell_slots + axis * table.cell_count, cell_slots + axis * plan->cell_count,
                table.cell_count * sizeof *cell_slots);
    table.codes = cell_slots;
    return table;
}

/* Returns the moments of all complete continuous columns. */
static cell_table_t get_shared_moments(worker_t *worker, const int32_t *axes, int32_t axis_count) {
    search_t *search = worker->search;
    if (!axis_count && search->complete_moments)
        return (cell_table_t){.cell_count = 1, .cells = search->complete_moments};
    cell_table_t *entry = find_entry(search, TABLE_CACHE, MOMENTS_TAG, axes, axis_count);
    if (entry) return *entry;
    const cell_table_t table =
        tabulate_rows(worker, axes, axis_count, search->complete_columns, search->complete_count);
    if (is_cache_full(search, TABLE_CACHE)) return table;
    const int64_t code_bytes = sizeof *table.codes * axis_count * table.cell_count;
    const int64_t cell_bytes =
        sizeof *table.cells * get_cell_width(search->complete_count) * table.cell_count;
    entry = allocate_cached(worker, TABLE_CACHE, sizeof *entry);
    entry->cell_count = table.cell_count;
    entry->codes =
        memcpy(allocate_cached(worker, TABLE_CACHE, code_bytes), table.codes, code_bytes);
    entry->cells =
        memcpy(allocate_cached(worker, TABLE_CACHE, cell_bytes), table.cells, cell_bytes);
    insert_entry(worker, TABLE_CACHE, &entry->key, MOMENTS_TAG, axes, axis_count);
    return table;
}

/* The columns of a family, with the child last among those of its type. */
typedef struct {
    int32_t *axes, axis_count; /* followed by the child's row mask, which axis_count includes */
    int32_t *values, value_count;
    int32_t *shared_values; /* the indices in the shared moments, or NULL if these do not apply */
    int32_t discrete_parent_count;
} family_columns_t;

static family_columns_t list_family_columns(worker_t *worker, int32_t child, const int32_t *parents,
                                            int32_t count) {
    const search_t *search = worker->search;
    const problem_t *problem = worker->problem;
    family_columns_t columns = {.axes = SCRATCH(int32_t, count + 2),
                                .values = SCRATCH(int32_t, count + 1),
                                .shared_values = SCRATCH(int32_t, count + 1)};
    bool is_shared = true;
    for (int32_t index = 0; index <= count; index++) {
        const int32_t node = index < count ? parents[index] : child;
        if (is_discrete(problem, node)) {
            columns.axes[columns.axis_count++] = node;
            columns.discrete_parent_count += index < count;
            continue;
        }
        const int32_t value = node - problem->discrete_count;
        columns.shared_values[columns.value_count] = search->complete_indices[value];
        columns.values[columns.value_count++] = value;
        is_shared &= search->complete_indices[value] >= 0;
    }
    if (columns.axis_count)
        is_shared &= count_configurations(problem, parents, count) *
                         get_cell_width(search->complete_count) <=
                     MAX_SHARED_DOUBLES;
    if (!is_shared) columns.shared_values = NULL;
    if (problem->mask_columns[child] >= 0)
        columns.axes[columns.axis_count++] = problem->mask_columns[child];
    return columns;
}

static family_table_t tabulate_family(worker_t *worker, int32_t child, const int32_t *parents,
                                      int32_t count) {
    const search_t *search = worker->search;
    const family_columns_t columns = list_family_columns(worker, child, parents, count);
    const bool has_few_columns = search->complete_count <= MAX_SHARED_COLUMNS;
    slot_table_t plan;
    cell_table_t table;
    if (!columns.value_count && plan_slot_table(search, child, parents, count, &plan)) {
        table = tabulate_slots(worker, &plan, count);
    } else if (columns.value_count && columns.shared_values &&
               (has_few_columns || !columns.discrete_parent_count)) {
        table = get_shared_moments(worker, columns.axes, columns.axis_count);
        table.cells = select_columns(worker, table.cells, table.cell_count, search->complete_count,
                                     columns.shared_values, columns.value_count);
    } else {
        table = tabulate_rows(worker, columns.axes, columns.axis_count, columns.values,
                              columns.value_count);
    }
    const int32_t key_count = columns.discrete_parent_count + !columns.value_count;
    column_t *keys = gather_code_columns(worker, columns.axes, key_count);
    for (int64_t axis = 0; axis < key_count; axis++)
        keys[axis] = (column_t){table.codes + axis * table.cell_count, INT32, keys[axis].size};
    return (family_table_t){
        child, count, columns.discrete_parent_count, table.cell_count, parents, keys, table.cells};
}
