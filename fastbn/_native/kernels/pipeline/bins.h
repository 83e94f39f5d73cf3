/* Encodes numbers as the count of thresholds that they exceed, a cached strip at a time. */
#pragma once

#include <float.h>

#include "codes.h"

#define STRIP_ROWS 256
/* Vectors that are compared with each threshold at once. */
#define GROUP_VECTORS 4
/* With more thresholds than this many for each lane, a binary search is faster. */
#define MAX_COMPARED_PER_LANE 12
#define MAX_COMPARED (MAX_COMPARED_PER_LANE * VECTOR_BYTES / 4)
/* Distant strips that are read at once, so that their cache misses overlap. */
#define STREAM_COUNT 4
#define STREAM_PREFETCH_BYTES 2048

/* Writes the slot of each value of `strip_count` strips, `strip_stride` rows apart; -1 for NaN. */
#define DEFINE_COUNT_EXCEEDED(name, number_t, slot_t)                                        \
    static void name(const number_t *first_strip, int strip_count, int64_t strip_stride,     \
                     const number_t *thresholds, int32_t threshold_count, slot_t *slots) {   \
        typedef VECTOR_OF(number_t, VECTOR_BYTES) numbers_v;                                 \
        typedef VECTOR_OF(slot_t, VECTOR_BYTES) slots_v;                                     \
        const int64_t group_rows = GROUP_VECTORS * VECTOR_BYTES / sizeof(number_t);          \
        for (int64_t row = 0; row < STRIP_ROWS; row += group_rows)                           \
            for (int64_t strip = 0; strip < strip_count; strip++) {                          \
                const number_t *values = first_strip + strip * strip_stride + row;           \
                numbers_v group[GROUP_VECTORS];                                              \
                slots_v sums[GROUP_VECTORS];                                                 \
                for (int line = 0; line < GROUP_VECTORS * VECTOR_BYTES / CACHE_LINE; line++) \
                    prefetch(values, STREAM_PREFETCH_BYTES + line * CACHE_LINE);             \
                for (int index = 0; index < GROUP_VECTORS; index++) {                        \
                    group[index] = ((const numbers_v *)values)[index];                       \
                    sums[index] = (slots_v)(group[index] != group[index]);                   \
                }                                                                            \
                for (int32_t threshold = 0; threshold < threshold_count; threshold++)        \
                    for (int index = 0; index < GROUP_VECTORS; index++)                      \
                        sums[index] -= (slots_v)(group[index] > thresholds[threshold]);      \
                for (int index = 0; index < GROUP_VECTORS; index++)                          \
                    ((slots_v *)(slots + strip * STRIP_ROWS + row))[index] = sums[index];    \
            }                                                                                \
    }

DEFINE_COUNT_EXCEEDED(count_exceeded_floats, float, int32_t)
DEFINE_COUNT_EXCEEDED(count_exceeded_doubles, double, int64_t)

/* A binary search without branches, whose steps are independent between rows. */
static void search_thresholds(const double *values, const double *thresholds, int32_t size,
                              int64_t *restrict slots) {
    memset(slots, 0, STRIP_ROWS * sizeof *slots);
    for (int64_t half; (half = size / 2); size -= half)
        for (int64_t row = 0; row < STRIP_ROWS; row++)
            slots[row] += half & -(int64_t)(values[row] > thresholds[slots[row] + half - 1]);
    for (int64_t row = 0; row < STRIP_ROWS; row++)
        slots[row] = (slots[row] + (values[row] > thresholds[slots[row]])) | -!!isnan(values[row]);
}

/* Returns the largest float32 that is at most `threshold`: the same float32 values exceed both. */
static float round_down_to_float(double threshold) {
    if (fabs(threshold) > FLT_MAX) return threshold > 0 ? FLT_MAX : -INFINITY;
    const float nearest = (float)threshold;
    return nearest > threshold ? nextafterf(nearest, -INFINITY) : nearest;
}

/* Returns a full strip of `chunk`, which has at most that many rows, as `type`. */
static const void *load_strip(chunk_t chunk, type_t type, void *out) {
    if (chunk.numbers.type == type && chunk.row_count == STRIP_ROWS) return chunk.numbers.data;
    if (chunk.row_count < STRIP_ROWS) memset(out, 0, STRIP_ROWS * sizeof(double));
    if (chunk.numbers.type == type)
        memcpy(out, chunk.numbers.data, chunk.row_count * get_item_bytes(type));
    else
        SWITCH_NUMBER_TYPE(chunk.numbers.type, CONVERT_TO_DOUBLES)
    return out;
}

#define STORE_SLOTS(slots)                                                  \
    for (int64_t index = 0; index < strip_count; index++) {                 \
        const int64_t first = start + index * stream_rows;                  \
        if (code_type == INT8)                                              \
            for (int64_t row = 0; row < strip.row_count; row++)             \
                ((int8_t *restrict)out)[first + row] = slots[index][row];   \
        else                                                                \
            for (int64_t row = 0; row < strip.row_count; row++)             \
                ((int32_t *restrict)out)[first + row] = slots[index][row];  \
    }

static void bin_chunk(const column_job_t *column, chunk_t chunk, void *out, type_t code_type) {
    const int32_t count = column->threshold_count;
    const bool is_float = chunk.numbers.type == FLOAT32 && count <= MAX_COMPARED,
               is_compared = is_float || count <= MAX_COMPARED_PER_LANE * DOUBLE_LANES;
    const type_t type = is_float ? FLOAT32 : FLOAT64;
    float float_thresholds[MAX_COMPARED];
    for (int32_t index = 0; is_float && index < count; index++)
        float_thresholds[index] = round_down_to_float(column->thresholds[index]);
    union {
        float floats[STRIP_ROWS];
        double doubles[STRIP_ROWS];
    } buffer;
    _Alignas(CACHE_LINE) int32_t float_slots[STREAM_COUNT][STRIP_ROWS];
    _Alignas(CACHE_LINE) int64_t double_slots[STREAM_COUNT][STRIP_ROWS];
    /* Values that are compared in place are read as equal streams, and then the remaining rows. */
    const int64_t stream_rows = is_compared && chunk.numbers.type == type
                                    ? chunk.row_count / (STREAM_COUNT * STRIP_ROWS) * STRIP_ROWS
                                    : 0;
    for (int64_t start = 0; start < chunk.row_count;) {
        const int strip_count = start < stream_rows ? STREAM_COUNT : 1;
        chunk_t strip = {chunk.numbers, MIN(STRIP_ROWS, chunk.row_count - start), {0}, {0}};
        strip.numbers.data =
            (const char *)chunk.numbers.data + start * get_item_bytes(chunk.numbers.type);
        const void *values = load_strip(strip, type, &buffer);
        if (is_float) {
            count_exceeded_floats(values, strip_count, stream_rows, float_thresholds, count,
                                  (int32_t *)float_slots);
            STORE_SLOTS(float_slots)
        } else {
            if (is_compared)
                count_exceeded_doubles(values, strip_count, stream_rows, column->thresholds, count,
                                       (int64_t *)double_slots);
            else
                search_thresholds(values, column->thresholds, count, double_slots[0]);
            STORE_SLOTS(double_slots)
        }
        start += STRIP_ROWS;
        if (start == stream_rows) start *= STREAM_COUNT;
    }
    if (!chunk.validity.bits) return;
    if (code_type == INT8)
        mask_nulls_int8(chunk.validity, 0, chunk.row_count, out);
    else
        mask_nulls_int32(chunk.validity, 0, chunk.row_count, out);
}

static bool encode_binned_numbers(block_job_t *block, column_job_t *column) {
    if (is_dictionary(column)) return false;
    const int32_t slot_count = column->threshold_count + 1;
    const type_t type = get_code_type(slot_count);
    char *out = allocate_column(block, type);
    column->out.data = out, column->out.type = type;
    for (int64_t index = 0; index < get_chunk_count(column); index++) {
        const chunk_t chunk = get_chunk(block, column, index);
        if (!out || !chunk.numbers.data) return false;
        bin_chunk(column, chunk, out, type);
        out += chunk.row_count * get_item_bytes(type);
    }
    return !column->lookup ||
           remap_output(block, column, false, column->lookup, slot_count, column->out.size);
}
