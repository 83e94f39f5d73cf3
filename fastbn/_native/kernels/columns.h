/* Kernel inputs: contiguous columns, and the families of columns to tabulate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dispatch.h"

typedef enum { INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT32, FLOAT64 } type_t;

/* Codes are INT8 or INT32, where -1 is missing, or UINT8, which has no missing value. Every kernel
 * checks that codes are below `size`. Values are FLOAT32 or FLOAT64, where NaN is missing. */
typedef struct {
    const void *data;
    type_t type;
    int32_t size;
} column_t;

/* A table with one axis per code column in `axes`. A cell contains a count or, if the family has
 * value columns, their moments (moment_layout.h). */
typedef struct {
    const int32_t *axes, *values;
    int32_t axis_count, value_count;
} family_t;

typedef struct {
    int64_t row_count; /* below 2**31 */
    const column_t *codes, *values;
    int32_t code_count;
    const double *weights; /* or NULL */
    const family_t *families;
    int32_t family_count;
    /* Family f fills out[offsets[f] .. offsets[f + 1]); if empty, it is skipped. */
    const int64_t *offsets;
    double *out; /* zeroed */
} tabulation_t;

typedef enum { STATUS_OK, CODE_OUT_OF_RANGE, NOT_FINITE, OUT_OF_MEMORY } status_t;

#define MAX_AXES 60
