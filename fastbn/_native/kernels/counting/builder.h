/* Builds the bitmaps of each block of rows, a few vectors at a time, ahead of their use.
 *
 * This is the only part of bitmap counting that reads main memory. It runs between the counting
 * steps at a constant rate, and reads several columns at once, so that its cache misses overlap
 * with the counting and with each other. */
#pragma once

#include "../columns.h"
#include "matching.h"

#define STREAM_COUNT 4       /* columns that are read at once */
#define PREFETCH_VECTORS (1024 / VECTOR_ROWS) /* ahead of each stream */
#define LOOKAHEAD_COLUMNS 16 /* at most this many are built before they are required */

typedef struct {
    const uint8_t *codes;
    words_v *buffers[2]; /* being built or built, for an even and an odd block */
    words_v *bitmaps;    /* the buffer of the block being counted */
    int32_t *counts;     /* of each bitmap */
    int32_t state_count; /* states with a bitmap; if has_missing, the "any state" bitmap follows */
    int32_t last_family; /* that uses the column */
    bool has_missing;
} bitmap_column_t;

typedef struct {
    _Alignas(VECTOR_BYTES) bytes_v maximum; /* of the slots */
    const uint8_t *codes, *next_codes;
    words_v *bitmaps;
    int32_t state_count;
    int32_t variant; /* twice the number of bit planes, plus has_missing */
} code_stream_t;

/* The columns of successive blocks have consecutive sequence numbers. */
typedef struct {
    code_stream_t streams[STREAM_COUNT];
    bitmap_column_t *columns; /* in order of first use */
    int32_t column_count, stream_count;
    int64_t total_rows, block_vectors, stride; /* a column's bitmaps are `stride` vectors apart */
    int64_t built_count;                       /* the first stream's sequence number */
    int64_t block;
    int32_t position, vector, row_count; /* the first stream's column, next vector and rows */
    bool is_out_of_range;
    /* A buffer is reused after its column's last family, while it is in cache. The free buffers of
     * each bitmap count form a stack, linked through their first bytes. */
    words_v *free_buffers[MAX_BITMAP_SLOTS], *unused_buffers;
} bitmap_builder_t;

static int32_t get_bitmap_count(const bitmap_column_t *column) {
    return column->state_count + column->has_missing;
}

static words_v *acquire_buffer(bitmap_builder_t *builder, int32_t bitmap_count) {
    words_v *buffer = builder->free_buffers[bitmap_count];
    if (buffer) {
        memcpy(&builder->free_buffers[bitmap_count], buffer, sizeof buffer);
        return buffer;
    }
    buffer = builder->unused_buffers;
    builder->unused_buffers += bitmap_count * builder->stride;
    return buffer;
}

static void release_buffer(bitmap_builder_t *builder, const bitmap_column_t *column) {
    const int32_t bitmap_count = get_bitmap_count(column);
    if (!bitmap_count) return;
    memcpy(column->bitmaps, &builder->free_buffers[bitmap_count], sizeof column->bitmaps);
    builder->free_buffers[bitmap_count] = column->bitmaps;
}

/* Starts the streams at `position` of `block`. */
static void open_streams(bitmap_builder_t *builder) {
    const int64_t block_rows = builder->block_vectors * VECTOR_ROWS,
                  start = builder->block * block_rows;
    builder->vector = 0;
    builder->row_count = MIN(block_rows, builder->total_rows - start);
    builder->stream_count = MIN(STREAM_COUNT, builder->column_count - builder->position);
    const bool ends_block = builder->position + STREAM_COUNT >= builder->column_count;
    const int32_t next_position = ends_block ? 0 : builder->position + STREAM_COUNT;
    const int64_t next_start = MIN(ends_block ? start + block_rows : start, builder->total_rows);
    for (int index = 0; index < builder->stream_count; index++) {
        bitmap_column_t *column = &builder->columns[builder->position + index];
        const int32_t bitmap_count = get_bitmap_count(column),
                      next = MIN(next_position + index, builder->column_count - 1);
        const int plane_count = bitmap_count < 2 ? 1 : bitmap_count < 4 ? 2 : 4;
        column->buffers[builder->block % 2] = acquire_buffer(builder, bitmap_count);
        builder->streams[index] = (code_stream_t){
            .codes = column->codes + start,
            .next_codes = builder->columns[next].codes + next_start,
            .bitmaps = column->buffers[builder->block % 2],
            .state_count = column->state_count,
            .variant = 2 * plane_count + column->has_missing,
        };
    }
}

static void close_streams(bitmap_builder_t *builder) {
    for (int index = 0; index < builder->stream_count; index++) {
        const code_stream_t *stream = &builder->streams[index];
        const uint8_t last_slot = stream->state_count + stream->variant % 2;
        builder->is_out_of_range |= has_set_bit((words_v)(stream->maximum > last_slot));
    }
    builder->built_count += builder->stream_count;
    builder->position += builder->stream_count;
    builder->stream_count = 0;
    if (builder->position == builder->column_count) builder->position = 0, builder->block++;
}

INLINE void match_stream(code_stream_t *stream, const void *codes, int64_t vector, int64_t stride) {
    bytes_v maximum = stream->maximum;
    /* Each case is specialized for constant arguments. */
#define MATCH(plane_count, has_missing)                                                          \
    match_vector(codes, plane_count, stream->state_count, has_missing, stream->bitmaps + vector, \
                 stride, &maximum)
    if (stream->variant == 4) MATCH(2, false);
    else if (stream->variant == 2) MATCH(1, false);
    else if (stream->variant == 8) MATCH(4, false);
    else if (stream->variant == 5) MATCH(2, true);
    else if (stream->variant == 9) MATCH(4, true);
    else MATCH(1, true);
#undef MATCH
    stream->maximum = maximum;
}

/* Matches the last rows of the streams, padded with a code that is in no bitmap: missing, or the
 * last state. */
static __attribute__((noinline)) void match_partial_vector(bitmap_builder_t *builder) {
    const int64_t offset = builder->vector * VECTOR_ROWS;
    for (int index = 0; index < builder->stream_count; index++) {
        code_stream_t *stream = &builder->streams[index];
        uint8_t padded[VECTOR_ROWS];
        memset(padded, stream->variant % 2 ? UINT8_MAX : stream->state_count, VECTOR_ROWS);
        memcpy(padded, stream->codes + offset, builder->row_count - offset);
        match_stream(stream, padded, builder->vector, builder->stride);
    }
}

/* Builds up to `vector_count` more vectors of each stream, which it opens if necessary. */
static __attribute__((noinline)) void advance_builder(bitmap_builder_t *builder,
                                                      int64_t vector_count) {
    if (!builder->stream_count) open_streams(builder);
    const int64_t stride = builder->stride,
                  full_vectors = (uint32_t)builder->row_count / VECTOR_ROWS,
                  stop = MIN(builder->vector + vector_count, full_vectors);
    code_stream_t *end = builder->streams + builder->stream_count;
    for (int64_t vector = builder->vector; vector < stop; vector++) {
        const bool prefetches_next = vector + PREFETCH_VECTORS >= full_vectors;
        const int64_t prefetch_offset =
            (vector + PREFETCH_VECTORS - (prefetches_next ? full_vectors : 0)) * VECTOR_ROWS;
        for (code_stream_t *stream = builder->streams; stream < end; stream++) {
            const uint8_t *prefetched = prefetches_next ? stream->next_codes : stream->codes;
            for (int line = 0; line < VECTOR_ROWS; line += CACHE_LINE)
                prefetch(prefetched, prefetch_offset + line);
            match_stream(stream, stream->codes + vector * VECTOR_ROWS, vector, stride);
        }
    }
    builder->vector = stop;
    if (stop < full_vectors) return;
    if (builder->row_count % VECTOR_ROWS) match_partial_vector(builder);
    close_streams(builder);
}
