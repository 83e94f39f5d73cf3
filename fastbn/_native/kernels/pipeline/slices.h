/* Restricts a block's job to a range of its rows. Threads can encode such slices at once. */
#pragma once

#include <pthread.h>

#include "arrow_input.h"

#define UNKNOWN_NULL_COUNT (-1)

/* A block whose inputs are bound, and which is encoded only in slices. */
typedef struct {
    const block_job_t *job;
    /* They protect the Arrow inputs: one for each column, and a last one for whole tables. */
    pthread_mutex_t *mutexes;
} shared_block_t;

typedef struct {
    int64_t start, stop;
    /* For each column, the Arrow chunks of the rows; then, for each, the views that `job` reads. */
    arrow_input_t *inputs;
    block_job_t job;
} block_slice_t;

/* Returns false if out of memory. */
static inline bool open_shared_block(shared_block_t *block, const block_job_t *job) {
    *block = (shared_block_t){job, malloc((job->column_count + 1) * sizeof *block->mutexes)};
    for (int32_t index = 0; block->mutexes && index <= job->column_count; index++)
        pthread_mutex_init(&block->mutexes[index], NULL);
    return block->mutexes;
}

static inline void close_shared_block(shared_block_t *block) {
    for (int32_t index = 0; block->mutexes && index <= block->job->column_count; index++)
        pthread_mutex_destroy(&block->mutexes[index]);
    free(block->mutexes);
}

/* Extends `last` by `next`, if that has the following rows of the same buffers, as consecutive
 * slices of one array do. Their rows then need no copy. */
static inline bool join_chunks(const arrow_schema_t *schema, arrow_array_t *last,
                               const arrow_array_t *next) {
    arrow_array_t following = *last;
    following.offset += last->length, following.length = next->length;
    if (!have_same_buffers(schema->format, &following, next)) return false;
    if (schema->dictionary &&
        !have_same_buffers(schema->dictionary->format, last->dictionary, next->dictionary))
        return false;
    last->length += next->length;
    if (last->null_count || next->null_count) last->null_count = UNKNOWN_NULL_COUNT;
    return true;
}

/* Appends the chunks of `column` from row `start` to `stop` to `taken`. A stream is read
 * only that far, and if `is_last_use`, the chunks that lie within those rows are moved. So each
 * chunk is exported, encoded and released by one thread, while it is in that thread's cache. */
static inline bool take_chunks(const column_job_t *column, int64_t start, int64_t stop,
                               bool is_last_use, arrow_input_t *taken) {
    arrow_input_t *input = column->arrow;
    if (input->stream && !append_chunks(input, input->stream, stop)) input->stream = NULL;
    if (input->row_count < stop) return false;
    int64_t index = input->count, row = input->row_count;
    while (row > start) row -= input->chunks[--index].length;
    for (; row < stop; row += input->chunks[index++].length) {
        arrow_array_t *source = &input->chunks[index], chunk = *source;
        const int64_t first = row < start ? start - row : 0;
        const int64_t last = row + source->length > stop ? stop - row : source->length;
        if (column->child >= 0) {
            chunk = *source->children[column->child];
            chunk.offset += source->offset;
        }
        if (is_last_use && column->child < 0 && last - first == source->length)
            source->release = NULL;
        else
            chunk.release = NULL;
        chunk.offset += first, chunk.length = last - first;
        if (taken->count && join_chunks(column->schema, &taken->chunks[taken->count - 1], &chunk)) {
            if (chunk.release) chunk.release(&chunk);
        } else if (!append_chunk(taken, &chunk)) {
            return false;
        }
    }
    return true;
}

/* Takes the Arrow chunks of the slice's rows. Returns false if they cannot be read. */
static inline bool open_slice(block_slice_t *slice, const shared_block_t *block, bool is_last_use) {
    const int32_t count = block->job->column_count;
    slice->inputs = calloc(2 * count + 1, sizeof *slice->inputs);
    slice->job = (block_job_t){.columns = calloc(count + 1, sizeof(column_job_t))};
    if (!slice->inputs || !slice->job.columns) return false;
    slice->job.column_count = count;
    bool succeeded = true;
    for (int32_t index = 0; succeeded && index < count; index++) {
        const column_job_t *column = &block->job->columns[index];
        if (!column->arrow) continue;
        pthread_mutex_t *mutex = &block->mutexes[column->child < 0 ? index : count];
        pthread_mutex_lock(mutex);
        succeeded =
            take_chunks(column, slice->start, slice->stop, is_last_use, &slice->inputs[index]);
        pthread_mutex_unlock(mutex);
    }
    return succeeded;
}

/* Releases the chunks that end at or before row `stop`. No slice may be open. */
static inline void release_read_chunks(const shared_block_t *block, int64_t stop) {
    for (int32_t index = 0; index < block->job->column_count; index++) {
        arrow_input_t *input = block->job->columns[index].arrow;
        if (!input || !input->count) continue;
        int64_t count = input->count;
        for (int64_t row = input->row_count; row > stop;) row -= input->chunks[--count].length;
        for (arrow_array_t *chunk = input->chunks; chunk < input->chunks + count; chunk++)
            if (chunk->release) chunk->release(chunk);
        input->count -= count;
        memmove(input->chunks, input->chunks + count, input->count * sizeof *input->chunks);
    }
}

/* Prepares `slice->job` for `encode_columns`, also after an earlier attempt. Returns false if out
 * of memory. */
static inline bool reset_slice_job(block_slice_t *slice, const shared_block_t *block) {
    block_job_t *job = &slice->job;
    column_job_t *columns = job->columns;
    free_slabs(job);
    *job = *block->job;
    job->columns = columns, job->row_count = slice->stop - slice->start;
    for (int32_t index = 0; index < job->column_count; index++) {
        column_job_t *column = &columns[index];
        free(column->used_codes);
        *column = block->job->columns[index];
        if (!column->arrow) {
            column->data += slice->start * column->stride;
            column->validity.offset += slice->start;
            continue;
        }
        /* The encoder releases what it reads, so it gets views. */
        const arrow_input_t *taken = &slice->inputs[index];
        column->arrow = &slice->inputs[job->column_count + index], column->child = -1;
        for (int64_t chunk = 0; chunk < taken->count; chunk++) {
            arrow_array_t view = taken->chunks[chunk];
            view.release = NULL;
            if (!append_chunk(column->arrow, &view)) return false;
        }
    }
    return true;
}

/* Returns the bytes that a longer slice allocates for each row, from an encoded `sample`. Such a
 * slice copies a column of several chunks, even if the sample has a view of the first. */
static inline int64_t estimate_allocated_row_bytes(const block_slice_t *sample,
                                                   const shared_block_t *block) {
    int64_t row_bytes = sample->job.allocated_row_bytes;
    for (int32_t index = 0; index < sample->job.column_count; index++) {
        const column_job_t *column = &sample->job.columns[index];
        const arrow_input_t *input = block->job->columns[index].arrow;
        const bool is_view = column->is_encoded && column->retained.length;
        if (is_view && input->chunks[0].length < block->job->row_count)
            row_bytes += get_item_bytes(column->out.type);
    }
    return row_bytes;
}

/* Frees the inputs and the encoded rows. The description of each column's labels remains. */
static inline void release_slice_rows(block_slice_t *slice) {
    for (int32_t index = 0; index < 2 * slice->job.column_count; index++)
        release_chunks(&slice->inputs[index]);
    free_slabs(&slice->job);
}

static inline void free_slice(block_slice_t *slice) {
    release_slice_rows(slice);
    for (int32_t index = 0; index < slice->job.column_count; index++)
        free(slice->job.columns[index].used_codes);
    free(slice->job.columns);
    free(slice->inputs);
}
