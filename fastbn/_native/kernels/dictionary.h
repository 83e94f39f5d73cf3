/* Encodes an Arrow dictionary array: the caller encodes its entries, and each row looks one up. */
#pragma once

#include <stdlib.h>

#include "arrow_buffers.h"
#include "strings.h"

#define INDEX_STRIPE_ROWS 2048
#define SMALL_INDEX_ROWS 128

/* The code of each entry of a dictionary. Zero-initialize it, and free `codes` after use. */
typedef struct {
    int32_t *codes; /* not to be read if `is_identity` */
    int32_t size;
    bool is_identity; /* whether each entry's code equals its index */
} entries_t;

/* Makes room for the codes of `dictionary`. Returns false if it is too large: an entry that no row
 * uses would become a label if `adds_labels`, and inflate the tables. */
static bool allocate_entries(entries_t *entries, const arrow_array_t *dictionary,
                             bool adds_labels) {
    if (dictionary->length > (adds_labels ? MAX_BYTE_LABELS : MAX_LABELS)) return false;
    free(entries->codes);
    entries->size = (int32_t)dictionary->length;
    return (entries->codes = malloc((entries->size + 1) * sizeof *entries->codes));
}

/* Sets `is_identity` once the codes are written. Returns false if one does not fit the output. */
static bool finish_entries(entries_t *entries, bool is_int32) {
    int32_t maximum = 0, difference = 0;
    for (int32_t entry = 0; entry < entries->size; entry++) {
        difference |= entries->codes[entry] ^ entry;
        maximum = MAX(maximum, entries->codes[entry]);
    }
    entries->is_identity = !difference;
    return is_int32 || maximum < MAX_BYTE_LABELS;
}

/* Copies indices of any width, with `size` for each that is out of range. */
#define COPY_INDICES(type, code_type)                                          \
    for (int64_t row = 0; row < row_count; row++) {                            \
        type index, maximum = (type)MIN((uint64_t)size, (uint64_t)(type)-1);   \
        memcpy(&index, indices + row * sizeof index, sizeof index);            \
        codes[row] = (code_type)MIN(index, maximum);                           \
    }

#define DEFINE_READ(name, code_type, mask_nulls)                                          \
    static bool name(const char *restrict indices, int bytes, validity_t validity,        \
                     int64_t row_count, int64_t size, code_type *restrict codes) {        \
        if (bytes == 1) COPY_INDICES(uint8_t, code_type)                                  \
        if (bytes == 2) COPY_INDICES(uint16_t, code_type)                                 \
        if (bytes == 4) COPY_INDICES(uint32_t, code_type)                                 \
        if (bytes == 8) COPY_INDICES(uint64_t, code_type)                                 \
        if (validity.bits) mask_nulls(validity, 0, row_count, codes);                     \
        code_type maximum = -1;                                                           \
        for (int64_t row = 0; row < row_count; row++) maximum = MAX(maximum, codes[row]); \
        return maximum < size;                                                            \
    }

DEFINE_READ(read_indices_int8, int8_t, mask_nulls_int8)
DEFINE_READ(read_indices_int32, int32_t, mask_nulls_int32)

/* Replaces each byte by its entry's code, sixteen entries to a vector. */
static void remap_codes_int8(const entries_t *entries, int64_t row_count, int8_t *restrict codes) {
    uint8_t xor_masks[MAX_BYTE_LABELS + 1] = {0};
    for (int entry = 0; entry < entries->size; entry++)
        xor_masks[entry] = entries->codes[entry] ^ entry;
    int64_t row = 0;
    for (; row + VECTOR_BYTES <= row_count; row += VECTOR_BYTES)
        *(bytes_v *)(codes + row) ^=
            lookup_128(xor_masks, entries->size, *(bytes_v *)(codes + row));
    for (; row < row_count; row++) codes[row] ^= codes[row] < 0 ? 0 : xor_masks[codes[row]];
}

/* The usual indices of a Parquet column: int32, without nulls, and below 16. It takes one pass.
 * `row_count` is a multiple of SMALL_INDEX_ROWS. */
static bool encode_small_indices(const char *restrict indices, int64_t row_count,
                                 const entries_t *entries, int8_t *restrict codes) {
    uint8_t lookup[16] = {0};
    for (int entry = 0; entry < entries->size; entry++)
        lookup[entry] = entries->is_identity ? entry : entries->codes[entry];
    uint32_t maximum = 0;
    for (int64_t start = 0; start < row_count; start += SMALL_INDEX_ROWS) {
        uint8_t narrow[SMALL_INDEX_ROWS];
        prefetch_ahead(indices + 4 * start, 4 * SMALL_INDEX_ROWS);
        for (int row = 0; row < SMALL_INDEX_ROWS; row++) {
            uint32_t index = (uint32_t)load_integer(indices, start + row, 4);
            maximum = MAX(maximum, index);
            narrow[row] = index & 15;
        }
        for (int row = 0; row < SMALL_INDEX_ROWS; row += VECTOR_BYTES)
            *(bytes_v *)(codes + start + row) = lookup_16(lookup, *(bytes_v *)(narrow + row));
    }
    return !row_count || maximum < (uint32_t)entries->size;
}

/* Writes the code of each row of `array`, whose indices have `format`, as int8 or int32. Returns
 * false if an index is outside the dictionary. */
static bool encode_indices(const char *format, const arrow_array_t *array, const entries_t *entries,
                           void *out, bool is_int32) {
    static const char INDEX_FORMATS[] = "cCsSiIlL";
    const char *format_match = strchr(INDEX_FORMATS, format[0]);
    if (!format_match) return false;
    const int bytes = 1 << (format_match - INDEX_FORMATS) / 2;
    const bool is_signed = (format_match - INDEX_FORMATS) % 2 == 0;
    /* Indices are read as unsigned, so a negative one must not fall within a large dictionary. */
    const int64_t size =
        is_signed && bytes < 4 ? MIN(entries->size, 1 << (8 * bytes - 1)) : entries->size;
    int64_t start = 0;
    if (bytes == 4 && !is_int32 && size <= 16 && !array->null_count && array->length) {
        start = array->length - array->length % SMALL_INDEX_ROWS;
        const char *indices = (const char *)array->buffers[1] + array->offset * bytes;
        if (!encode_small_indices(indices, start, entries, out)) return false;
    }
    for (; start < array->length; start += INDEX_STRIPE_ROWS) {
        const int64_t row_count = MIN(array->length - start, INDEX_STRIPE_ROWS);
        const char *indices = (const char *)array->buffers[1] + (array->offset + start) * bytes;
        const validity_t validity = get_validity(array, array->offset + start);
        if (!is_int32 && entries->size <= MAX_BYTE_LABELS) {
            int8_t *codes = (int8_t *)out + start;
            if (!read_indices_int8(indices, bytes, validity, row_count, size, codes)) return false;
            if (!entries->is_identity) remap_codes_int8(entries, row_count, codes);
            continue;
        }
        int32_t stripe[INDEX_STRIPE_ROWS], *codes = is_int32 ? (int32_t *)out + start : stripe;
        if (!read_indices_int32(indices, bytes, validity, row_count, size, codes)) return false;
        for (int64_t row = 0; !entries->is_identity && row < row_count; row++)
            codes[row] = entries->codes[MAX(codes[row], 0)] | -(codes[row] < 0);
        for (int64_t row = 0; !is_int32 && row < row_count; row++)
            ((int8_t *)out)[start + row] = (int8_t)codes[row];
    }
    return true;
}
