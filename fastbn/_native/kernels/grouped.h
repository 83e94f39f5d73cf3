#pragma once

#include "columns.h"

/* A joint table of byte columns for each group, and the families that are summed out of it. */
typedef struct {
    int64_t row_count;
    const int32_t *groups;
    int32_t group_count;
    const column_t *codes;
    const uint8_t *has_missing; /* by column; if 1, its first slot is for the missing code */
    int32_t code_count, slot_count; /* the product of the columns' slots, at most 2**16 */
    int32_t family_count;
    const int32_t *cells; /* by family, the cell of each slot, or -1 if it omits the slot */
    const int64_t *offsets, *cell_counts;
    double *out; /* Cell c of group g of family f is at offsets[f] + g * cell_counts[f] + c. */
} joint_count_t;

DECLARE_KERNEL(status_t, count_joint, (const joint_count_t *job));
