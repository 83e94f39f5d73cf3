/* Downcasts numbers of any type to codes, one block at a time. */
#pragma once

#include "../recode.h"
#include "../simd.h"

#define DOWNCAST_ROWS 512

/* These convert rows [start, stop), and clear `in_range` if a value is out of range. An integer is
 * compared at its source width, and is in range if neither it nor its successor has a bit set above
 * `code_mask`. */
#define DOWNCAST_INTEGERS(type, unsigned_type, code_type, code_mask)                        \
    {                                                                                       \
        const type *restrict source = values.data;                                          \
        unsigned_type bits = 0;                                                             \
        const unsigned_type origin = (unsigned_type)low, bias = (unsigned_type)-min_code;   \
        for (int64_t row = start; row < stop; row++) {                                      \
            unsigned_type code = (unsigned_type)source[row] - origin;                       \
            bits |= (unsigned_type)(code + bias) | (unsigned_type)(code + 1);               \
            codes[row] = (code_type)code;                                                   \
        }                                                                                   \
        in_range = bits <= MIN((unsigned_type)-1 / 2, code_mask);                           \
    }

#define DOWNCAST_FLOATS(type, code_type, code_mask)                                             \
    {                                                                                           \
        const type *restrict source = values.data;                                              \
        int32_t invalid = 0;                                                                    \
        for (int64_t row = start; row < stop; row++) {                                          \
            type value = source[row], shifted = value - (type)low;                              \
            int32_t code = (int32_t)((shifted >= 0) & (shifted < code_mask) ? shifted : -1);    \
            invalid |= (value == value) &                                                       \
                       ((code < 0) | ((type)code != shifted) | (shifted + (type)low != value)); \
            codes[row] = (code_type)code;                                                       \
        }                                                                                       \
        in_range = !invalid;                                                                    \
    }

#define DEFINE_DOWNCAST(name, code_type, code_mask, mask_nulls)                             \
    static bool name##_run(column_t values, int64_t start, int64_t stop, int64_t low,       \
                           int min_code, code_type *restrict codes) {                       \
        bool in_range = false;                                                              \
        switch (values.type) {                                                              \
            case INT8: DOWNCAST_INTEGERS(int8_t, uint8_t, code_type, code_mask) break;      \
            case UINT8: DOWNCAST_INTEGERS(uint8_t, uint16_t, code_type, code_mask) break;   \
            case INT16: DOWNCAST_INTEGERS(int16_t, uint32_t, code_type, code_mask) break;   \
            case UINT16: DOWNCAST_INTEGERS(uint16_t, uint32_t, code_type, code_mask) break; \
            case INT32: DOWNCAST_INTEGERS(int32_t, uint32_t, code_type, code_mask) break;   \
            case UINT32: DOWNCAST_INTEGERS(uint32_t, uint64_t, code_type, code_mask) break; \
            case INT64: DOWNCAST_INTEGERS(int64_t, uint64_t, code_type, code_mask) break;   \
            case UINT64: DOWNCAST_INTEGERS(uint64_t, uint64_t, code_type, code_mask) break; \
            case FLOAT32: DOWNCAST_FLOATS(float, code_type, code_mask) break;               \
            case FLOAT64: DOWNCAST_FLOATS(double, code_type, code_mask) break;              \
        }                                                                                   \
        return in_range;                                                                    \
    }                                                                                       \
                                                                                            \
    static bool name(column_t values, int64_t row_count, int64_t low, int min_code,         \
                     validity_t validity, code_type *codes) {                               \
        for (int64_t start = 0; start < row_count; start += DOWNCAST_ROWS) {                \
            int64_t stop = MIN(start + DOWNCAST_ROWS, row_count);                           \
            /* A null row can contain any value, so retry a failed block row by row. */     \
            if (!name##_run(values, start, stop, low, min_code, codes))                     \
                for (int64_t row = start; row < stop; row++)                                \
                    if (is_valid(validity, row) &&                                          \
                        !name##_run(values, row, row + 1, low, min_code, codes))            \
                        return false;                                                       \
            if (validity.bits) mask_nulls(validity, start, stop, codes);                    \
        }                                                                                   \
        return true;                                                                        \
    }

DEFINE_DOWNCAST(downcast_to_int8, int8_t, 0x7f, mask_nulls_int8)
DEFINE_DOWNCAST(downcast_to_int32, int32_t, 0x3fffffff, mask_nulls_int32)
