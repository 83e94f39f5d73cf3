/* Small tables: a bitmap of rows for each state, then an AND and a bit count for each cell.
 *
 * A column's last state has no bitmap. It is replaced by "any state", which is free in a column
 * without missing codes, and its counts are recovered by subtraction at the end. */
#pragma once

#include "builder.h"
#include "plan.h"

#define CACHED_BITMAP_BYTES (512 * 1024) /* blocks are lengthened while the live ones fit in this */
#define PADDING_VECTORS 2                /* so that bitmaps do not share cache sets */
#define RATE_UNIT 256                    /* the fixed-point scale of the builder's rate */

typedef struct {
    bitmap_builder_t builder;
    const plan_t *plan;
    void *memory;
    words_v *products;        /* one bitmap for each axis */
    bitmap_column_t *columns; /* in order of first use */
    int32_t *positions;       /* of each code column in `columns` */
    /* Per family: how many entries of `columns` must be built first. */
    int32_t *required_columns;
    int64_t vector_count; /* of a bitmap in the current block */
    /* The builder's vectors per step, from the previous block's step count, and those due. */
    int64_t build_rate, build_credit, step_count;
    int64_t build_limit; /* the first sequence number that must not be built yet */
    int64_t build_end;   /* the limit that admits the last streams */
} bitmap_counter_t;

INLINE int32_t count_step(bitmap_counter_t *counter, const words_v *left, const words_v *right,
                          words_v *product) {
    counter->step_count++;
    if ((counter->build_credit += counter->build_rate) >= RATE_UNIT) {
        bitmap_builder_t *builder = &counter->builder;
        if (builder->built_count + STREAM_COUNT <= counter->build_limit)
            advance_builder(builder, (uint64_t)counter->build_credit / RATE_UNIT);
        counter->build_credit &= RATE_UNIT - 1;
    }
    return count_common_bits(left, right, product, counter->vector_count);
}

/* Completes a column's bitmaps, and counts them. Returns false if a code is out of range. */
static bool prepare_column(bitmap_counter_t *counter, int64_t block, int32_t position) {
    bitmap_builder_t *builder = &counter->builder;
    const int64_t sequence_number = block * builder->column_count + position;
    while (builder->built_count <= sequence_number)
        advance_builder(builder, builder->block_vectors);
    if (builder->is_out_of_range) return false;
    const int64_t lookahead = MIN(LOOKAHEAD_COLUMNS, builder->column_count);
    counter->build_limit = MIN(sequence_number + 1 + lookahead, counter->build_end);
    bitmap_column_t *column = &counter->columns[position];
    column->bitmaps = column->buffers[block % 2];
    for (int32_t state = 0; state < get_bitmap_count(column); state++) {
        const words_v *bitmap = column->bitmaps + state * builder->stride;
        column->counts[state] = count_step(counter, bitmap, bitmap, NULL);
    }
    return true;
}

/* Counts the `row_count` rows of `selection` (NULL for the full block) along the last axis. */
INLINE void count_last_axis(bitmap_counter_t *counter, const bitmap_column_t *column,
                            const words_v *selection, int32_t row_count, double *cells) {
    const int32_t state_count = column->state_count;
    const int64_t stride = counter->builder.stride;
    int32_t remaining_rows = row_count;
    for (int32_t state = 0; state < state_count && remaining_rows; state++) {
        int32_t count = column->counts[state];
        if (selection && count)
            count = count_step(counter, selection, column->bitmaps + state * stride, NULL);
        cells[state] += count;
        remaining_rows -= count;
    }
    if (column->has_missing && remaining_rows)
        row_count = selection ? count_step(counter, selection,
                                           column->bitmaps + state_count * stride, NULL)
                              : column->counts[state_count];
    cells[state_count] += row_count;
}

static void count_axes(bitmap_counter_t *counter, const int32_t *axes, int32_t remaining_axes,
                       const words_v *selection, int32_t row_count, double *table, int64_t cell) {
    const bitmap_column_t *column = &counter->columns[counter->positions[*axes]];
    cell *= column->state_count + 1;
    if (remaining_axes == 1) {
        count_last_axis(counter, column, selection, row_count, table + cell);
        return;
    }
    words_v *product = counter->products + (remaining_axes - 1) * counter->builder.stride;
    if (!product) __builtin_unreachable(); /* removes the test from count_common_bits */
    for (int32_t state = 0; state <= column->state_count; state++) {
        const words_v *subselection = selection;
        int32_t count = row_count;
        if (state < column->state_count || column->has_missing) {
            subselection = column->bitmaps + state * counter->builder.stride;
            count = column->counts[state];
            if (selection && count) {
                count = count_step(counter, selection, subselection, product);
                subselection = product;
            }
        }
        if (count)
            count_axes(counter, axes + 1, remaining_axes - 1, subselection, count, table,
                       cell + state);
    }
}

static void release_columns(bitmap_counter_t *counter, int32_t family_index) {
    const family_t *family = &counter->plan->job->families[family_index];
    for (int axis = 0; axis < family->axis_count; axis++) {
        bitmap_column_t *column = &counter->columns[counter->positions[family->axes[axis]]];
        if (column->last_family != family_index || !column->bitmaps) continue;
        release_buffer(&counter->builder, column);
        column->bitmaps = NULL;
    }
}

static status_t count_by_bitmaps(bitmap_counter_t *counter, int64_t start, int64_t stop) {
    const tabulation_t *job = counter->plan->job;
    const bitmap_builder_t *builder = &counter->builder;
    const int32_t block_rows = builder->block_vectors * VECTOR_ROWS;
    for (; builder->column_count && start < stop; start += block_rows) {
        int32_t row_count = MIN(block_rows, stop - start), prepared_columns = 0;
        const int64_t block = start / block_rows;
        counter->vector_count = (row_count + VECTOR_ROWS - 1) / VECTOR_ROWS;
        counter->step_count = 0;
        for (int32_t family_index = 0; family_index < job->family_count; family_index++) {
            if (counter->plan->choices[family_index].method != BY_BITMAPS) continue;
            while (prepared_columns < counter->required_columns[family_index])
                if (!prepare_column(counter, block, prepared_columns++)) return CODE_OUT_OF_RANGE;
            const family_t *family = &job->families[family_index];
            count_axes(counter, family->axes, family->axis_count, NULL, row_count,
                       job->out + job->offsets[family_index], 0);
            release_columns(counter, family_index);
        }
        const int64_t advances =
            (builder->column_count + STREAM_COUNT - 1) / STREAM_COUNT * builder->block_vectors;
        counter->build_rate = RATE_UNIT * advances / MAX(counter->step_count, 1) + 1;
    }
    return STATUS_OK;
}

/* Converts "any state" counts to last-state counts, along each axis of each table. */
static void finish_bitmaps(const plan_t *plan) {
    const tabulation_t *job = plan->job;
    for (int32_t family_index = 0; family_index < job->family_count; family_index++) {
        if (plan->choices[family_index].method != BY_BITMAPS) continue;
        const family_t *family = &job->families[family_index];
        double *table = job->out + job->offsets[family_index];
        int64_t cells = get_cell_count(job->codes, family), span = cells;
        for (int axis = 0; axis < family->axis_count; axis++) {
            int64_t stride = span / job->codes[family->axes[axis]].size;
            for (double *first = table; first < table + cells; first += span)
                for (double *state = first, *last = first + span - stride; state < last;
                     state += stride)
                    for (int64_t cell = 0; cell < stride; cell++) last[cell] -= state[cell];
            span = stride;
        }
    }
}

/* Lists the columns in order of first use. Returns the number of bitmaps that they need. */
static size_t list_bitmap_columns(bitmap_counter_t *counter) {
    const plan_t *plan = counter->plan;
    const tabulation_t *job = plan->job;
    size_t bitmap_count = 0;
    int32_t count = 0;
    for (int32_t column = 0; column < job->code_count; column++) counter->positions[column] = -1;
    for (int32_t family_index = 0; family_index < job->family_count; family_index++) {
        if (plan->choices[family_index].method != BY_BITMAPS) continue;
        for (int axis = 0; axis < job->families[family_index].axis_count; axis++) {
            const int32_t column = job->families[family_index].axes[axis];
            if (counter->positions[column] >= 0) {
                counter->columns[counter->positions[column]].last_family = family_index;
                continue;
            }
            counter->positions[column] = count;
            counter->columns[count++] = (bitmap_column_t){
                .codes = job->codes[column].data,
                .state_count = job->codes[column].size - 1,
                .last_family = family_index,
                .has_missing = plan->columns[column].has_missing,
            };
            bitmap_count += get_slot_count(plan, column) - 1;
        }
        counter->required_columns[family_index] = count;
    }
    counter->builder.columns = counter->columns;
    counter->builder.column_count = count;
    return bitmap_count;
}

/* Returns the maximum number of bitmaps that have been built and are still required. */
static size_t count_live_bitmaps(const bitmap_counter_t *counter) {
    const tabulation_t *job = counter->plan->job;
    const int32_t column_count = counter->builder.column_count;
    int64_t live_count = 0, maximum = 0;
    for (int32_t index = 0, built_count = 0; index < job->family_count; index++) {
        if (counter->plan->choices[index].method != BY_BITMAPS) continue;
        for (; built_count < counter->required_columns[index] + LOOKAHEAD_COLUMNS; built_count++)
            live_count += get_bitmap_count(&counter->columns[built_count % column_count]);
        maximum = MAX(maximum, live_count);
        for (int axis = 0; axis < job->families[index].axis_count; axis++) {
            const bitmap_column_t *column =
                &counter->columns[counter->positions[job->families[index].axes[axis]]];
            if (column->last_family == index) live_count -= get_bitmap_count(column);
        }
    }
    return maximum;
}

static status_t allocate_bitmaps(bitmap_counter_t *counter, size_t bitmap_count) {
    const tabulation_t *job = counter->plan->job;
    bitmap_builder_t *builder = &counter->builder;
    int32_t max_axes = 0;
    for (int32_t family = 0; family < job->family_count; family++)
        if (counter->plan->choices[family].method == BY_BITMAPS)
            max_axes = MAX(max_axes, job->families[family].axis_count);
    const int64_t total_vectors = (job->row_count + VECTOR_ROWS - 1) / VECTOR_ROWS;
    int64_t vectors = BITMAP_VECTORS;
    if (total_vectors > vectors) {
        const size_t live_count = count_live_bitmaps(counter);
        while (vectors < MAX_BITMAP_VECTORS &&
               2 * vectors * VECTOR_BYTES * live_count <= CACHED_BITMAP_BYTES)
            vectors *= 2;
    }
    builder->total_rows = job->row_count;
    builder->block_vectors = MIN(vectors, total_vectors);
    builder->stride = builder->block_vectors + PADDING_VECTORS;
    const int64_t block_count = (total_vectors + vectors - 1) / vectors;
    counter->build_end = block_count * builder->column_count + STREAM_COUNT - 1;

    /* The most that can be live: a block, and the lookahead in the next one. */
    size_t buffer_count = max_axes + bitmap_count;
    for (int32_t position = 0;
         block_count > 1 && position < MIN(LOOKAHEAD_COLUMNS, builder->column_count); position++)
        buffer_count += get_bitmap_count(&counter->columns[position]);
    counter->memory = malloc(bitmap_count * sizeof(int32_t) + CACHE_LINE +
                             buffer_count * builder->stride * VECTOR_BYTES);
    if (!counter->memory) return OUT_OF_MEMORY;
    int32_t *counts = counter->memory;
    for (int32_t position = 0; position < builder->column_count; position++) {
        counter->columns[position].counts = counts;
        counts += get_bitmap_count(&counter->columns[position]);
    }
    counter->products = align_to_cache_line(counts);
    builder->unused_buffers = counter->products + max_axes * builder->stride;
    return STATUS_OK;
}

static status_t init_bitmaps(bitmap_counter_t *counter, const plan_t *plan) {
    const tabulation_t *job = plan->job;
    counter->plan = plan;
    counter->columns = malloc(job->code_count * (sizeof(bitmap_column_t) + sizeof(int32_t)) +
                              (job->family_count + 1) * sizeof(int32_t));
    if (!counter->columns) return OUT_OF_MEMORY;
    counter->positions = (int32_t *)(counter->columns + job->code_count);
    counter->required_columns = counter->positions + job->code_count;
    return allocate_bitmaps(counter, list_bitmap_columns(counter));
}

static void free_bitmaps(bitmap_counter_t *counter) {
    free(counter->memory);
    free(counter->columns);
}
