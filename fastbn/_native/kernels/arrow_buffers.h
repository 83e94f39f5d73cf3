/* Reads the buffers of an Arrow array. */
#pragma once

#include "arrow.h"
#include "simd.h"
#include "validity.h"

#define PREFETCH_BYTES 4096

INLINE validity_t get_validity(const arrow_array_t *array, int64_t row) {
    return (validity_t){array->null_count ? array->buffers[0] : NULL, row};
}

/* Buffers that came from a file need not be aligned. */
INLINE int64_t load_integer(const char *integers, int64_t row, int bytes) {
    int32_t small;
    int64_t large;
    if (bytes == 4) return memcpy(&small, integers + 4 * row, 4), small;
    return memcpy(&large, integers + 8 * row, 8), large;
}

INLINE void prefetch_ahead(const char *start, int64_t bytes) {
    for (int64_t offset = 0; offset < bytes; offset += CACHE_LINE)
        prefetch(start, PREFETCH_BYTES + offset);
}
