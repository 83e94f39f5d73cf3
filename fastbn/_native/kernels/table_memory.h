/* Zero-initialized memory for the cells of tables, which `free` releases. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#define HUGE_PAGE_BYTES (2 << 20)

static inline double *allocate_cells(int64_t count) {
    double *cells = calloc(count + 1, sizeof *cells);
#ifdef MADV_HUGEPAGE
    /* With small pages, the faults of a large table take longer than counting into it. */
    const uintptr_t start = ((uintptr_t)cells | (HUGE_PAGE_BYTES - 1)) + 1;
    const uintptr_t stop = (uintptr_t)cells + count * sizeof *cells;
    if (cells && stop >= start + HUGE_PAGE_BYTES)
        madvise((void *)start, stop - start, MADV_HUGEPAGE);
#endif
    return cells;
}
