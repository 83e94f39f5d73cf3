#pragma once

#include "columns.h"

/* Fills the table of every family that has no value columns. */
DECLARE_KERNEL(status_t, count_tables, (const tabulation_t *job));

/* Indexes the distinct rows of `codes` in order of first appearance; a row with a missing code gets
 * -1. `first_rows` receives each group's first row, and `group_count` the number of groups. */
DECLARE_KERNEL(status_t, group_rows,
               (const column_t *codes, int32_t code_count, int64_t row_count, int32_t *groups,
                int32_t *first_rows, int32_t *group_count));
