/* An arena allocator: small allocations from pages that are freed together. */
#pragma once

#include <setjmp.h>

#include "../simd.h"

#define PAGE_BYTES (64 * 1024)

typedef struct page {
    struct page *previous;
    int64_t used, size;
    char bytes[];
} page_t;

/* Jumps to `on_failure` if out of memory. */
static inline void *arena_allocate(page_t **pages, int64_t bytes, jmp_buf on_failure) {
    page_t *page = *pages;
    bytes = (bytes + 7) & -8;
    if (!page || page->used + bytes > page->size) {
        const int64_t size = MAX(bytes, PAGE_BYTES);
        if (!(page = malloc(sizeof *page + size))) longjmp(on_failure, 1);
        *page = (page_t){*pages, 0, size};
        *pages = page;
    }
    page->used += bytes;
    return page->bytes + page->used - bytes;
}

static inline void free_pages(page_t **pages) {
    for (page_t *page; (page = *pages); free(page)) *pages = page->previous;
}

/* Releases all allocations, but retains the newest page for reuse. */
static inline void rewind_pages(page_t *pages) {
    if (!pages) return;
    free_pages(&pages->previous);
    pages->used = 0;
}
