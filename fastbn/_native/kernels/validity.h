/* Arrow's validity bitmap, which has a set bit for each non-null row. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *bits; /* NULL if no row is null */
    int64_t offset;
} validity_t;

static inline bool is_valid(validity_t validity, int64_t row) {
    int64_t bit = validity.offset + row;
    return !validity.bits || validity.bits[bit >> 3] >> (bit & 7) & 1;
}

/* These set the codes of null rows to -1, eight rows at a time for each full bitmap byte. */
static inline void mask_nulls_int8(validity_t validity, int64_t row, int64_t stop, int8_t *codes) {
    for (; row < stop && (validity.offset + row) % 8; row++)
        codes[row] |= is_valid(validity, row) - 1;
    const uint8_t *bits = validity.bits + (validity.offset + row) / 8;
    for (; row + 8 <= stop; row += 8) {
        uint64_t nulls = (uint8_t)~*bits++ * 0x0101010101010101u & 0x8040201008040201u,
                 packed_codes;
        memcpy(&packed_codes, codes + row, 8);
        packed_codes |= ((nulls + 0x7f7f7f7f7f7f7f7fu) >> 7 & 0x0101010101010101u) * 0xff;
        memcpy(codes + row, &packed_codes, 8);
    }
    for (; row < stop; row++) codes[row] |= is_valid(validity, row) - 1;
}

static inline void mask_nulls_int32(validity_t validity, int64_t row, int64_t stop,
                                    int32_t *codes) {
    typedef int32_t int32x4_v __attribute__((vector_size(16), aligned(1), may_alias));
    for (; row < stop && (validity.offset + row) % 8; row++)
        codes[row] |= is_valid(validity, row) - 1;
    const uint8_t *bits = validity.bits + (validity.offset + row) / 8;
    for (; row + 8 <= stop; row += 8) {
        int32_t valid = *bits++;
        *(int32x4_v *)(codes + row) |= ((int32x4_v){1, 2, 4, 8} & valid) == 0;
        *(int32x4_v *)(codes + row + 4) |= ((int32x4_v){16, 32, 64, 128} & valid) == 0;
    }
    for (; row < stop; row++) codes[row] |= is_valid(validity, row) - 1;
}
