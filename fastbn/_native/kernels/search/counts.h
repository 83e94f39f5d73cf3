/* Counts a set of columns together with every candidate, in one pass.
 *
 * The only rows counted are those in which no column of the set is at its mode. The other cells
 * follow by subtraction from the same counts of the subsets, most of which are cached. This is the
 * elision of the most common value in Moore and Lee's ADtree. */
#pragma once

#include "row_index.h"

#define MAX_SET_COLUMNS 10
#define MAX_SET_DOUBLES (1 << 19)
#define BUFFER_ROWS 2048
#define MAX_FULL_BATCHES 2048
/* A field of 2 bits can sum 3 rows, one of 4 bits 15, and a byte 255. */
#define NIBBLE_ROWS 15
#define BYTE_ROWS 255

/* Adds at most BYTE_ROWS rows to the fields of one vector. */
INLINE void add_vector(const row_index_t *index, int32_t vector, const int32_t *rows, int32_t count,
                       int32_t zero_row, double *restrict sums) {
    const bytes_v *vectors = index->rows + vector;
    const int64_t stride = index->row_vectors;
    const uint64_t pairs = 0x3333333333333333, nibbles = 0x0f0f0f0f0f0f0f0f;
    words_v bytes[4] = {0};
    for (int32_t start = 0; start < count; start += NIBBLE_ROWS) {
        int32_t padded[NIBBLE_ROWS];
        const int32_t *group = rows + start;
        if (count - start < NIBBLE_ROWS) {
            for (int32_t row = 0; row < NIBBLE_ROWS; row++)
                padded[row] = row < count - start ? group[row] : zero_row;
            group = padded;
        }
        words_v even = {0}, odd = {0};
#pragma GCC unroll 5
        for (int row = 0; row < NIBBLE_ROWS; row += 3) {
            const words_v sum = (words_v)vectors[group[row] * stride] +
                                (words_v)vectors[group[row + 1] * stride] +
                                (words_v)vectors[group[row + 2] * stride];
            even += sum & pairs;
            odd += sum >> 2 & pairs;
        }
        bytes[0] += even & nibbles;
        bytes[1] += odd & nibbles;
        bytes[2] += even >> 4 & nibbles;
        bytes[3] += odd >> 4 & nibbles;
    }
    uint8_t fields[FIELDS_PER_VECTOR];
    memcpy(fields, bytes, sizeof fields);
    const int32_t first_field = vector * FIELDS_PER_VECTOR;
    const int32_t field_count = MIN(FIELDS_PER_VECTOR, index->field_count - first_field);
    for (int32_t field = 0; field < field_count; field++)
        sums[first_field + field] += fields[field];
}

static void add_weighted_row(const row_index_t *index, int32_t row, double weight, double *sums) {
    const char *bytes = (const char *)(index->rows + (int64_t)row * index->row_vectors);
    for (int32_t offset = 0; offset < index->row_vectors * VECTOR_BYTES; offset += 8) {
        double *fields = sums + offset / VECTOR_BYTES * FIELDS_PER_VECTOR + offset % VECTOR_BYTES;
        uint64_t bits;
        for (memcpy(&bits, bytes + offset, 8); bits; bits &= bits - 1) {
            const unsigned bit = __builtin_ctzll(bits);
            fields[bit / 8 + bit % 8 / 2 * VECTOR_BYTES] += weight;
        }
    }
}

/* Adds the one-hot `rows` to `sums`. Unless `weights` is NULL, it has each row's weight. */
static void add_rows(const search_t *search, const int32_t *rows, int32_t count,
                     const double *weights, double *sums) {
    const row_index_t *index = search->index;
    if (weights) {
        for (int32_t row = 0; row < count; row++)
            add_weighted_row(index, rows[row], weights[rows[row]], sums);
        return;
    }
    for (int32_t start = 0; start < count; start += BYTE_ROWS)
        for (int32_t vector = 0; vector < index->row_vectors; vector++)
            add_vector(index, vector, rows + start, MIN(BYTE_ROWS, count - start),
                       search->problem->row_count, sums);
}

/* Collects the rows of each cell, whose axes have the slots from 1 up, until a batch is full. */
typedef struct {
    int32_t axis_count, capacity;
    const int8_t *codes[MAX_SET_COLUMNS];
    int32_t offsets[MAX_SET_COLUMNS][MAX_BYTE_STATES + 1]; /* by code + 1 */
    int32_t *rows, *counts;
} cell_batches_t;

static cell_batches_t *create_cell_batches(worker_t *worker, const int32_t *columns,
                                           int32_t column_count, int32_t cell_count) {
    cell_batches_t *batches = SCRATCH(cell_batches_t, 1);
    batches->axis_count = 0;
    batches->capacity = cell_count <= MAX_FULL_BATCHES ? BYTE_ROWS : NIBBLE_ROWS;
    batches->rows = SCRATCH(int32_t, (int64_t)cell_count * batches->capacity);
    batches->counts = ZEROED(int32_t, cell_count);
    for (int32_t axis = 0, stride = 1; axis < column_count; axis++) {
        const indexed_column_t *indexed = &worker->search->index->columns[columns[axis]];
        const column_t *column = &worker->problem->codes[columns[axis]];
        if (indexed->slot_count == 2) continue;
        int32_t *offsets = batches->offsets[batches->axis_count];
        batches->codes[batches->axis_count++] = column->data;
        offsets[0] = (column->size - 1) * stride;
        for (int32_t state = 0; state < column->size; state++)
            offsets[state + 1] = (get_slot(indexed, state) - 1) * stride;
        stride *= indexed->slot_count - 1;
    }
    return batches;
}

static void add_rows_by_cell(const search_t *search, cell_batches_t *batches, const int32_t *rows,
                             int32_t count, const double *weights, double *sums) {
    const int32_t capacity = batches->capacity;
    int32_t *restrict batch_rows = batches->rows, *restrict counts = batches->counts;
    for (; count > 0; count -= BUFFER_ROWS, rows += BUFFER_ROWS) {
        const int32_t stop = MIN(count, BUFFER_ROWS);
        int32_t cells[BUFFER_ROWS];
        memset(cells, 0, stop * sizeof *cells);
        for (int32_t axis = 0; axis < batches->axis_count; axis++) {
            const int8_t *codes = batches->codes[axis];
            const int32_t *offsets = batches->offsets[axis] + 1;
#pragma GCC unroll 4
            for (int32_t row = 0; row < stop; row++) cells[row] += offsets[codes[rows[row]]];
        }
        for (int32_t row = 0; row < stop; row++) {
            const int64_t cell = cells[row];
            batch_rows[cell * capacity + counts[cell]] = rows[row];
            if (++counts[cell] < capacity) continue;
            add_rows(search, batch_rows + cell * capacity, capacity, weights,
                     sums + cell * search->index->field_count);
            counts[cell] = 0;
        }
    }
}

/* Appends the rows of the set bits. It may write 4 entries past the returned end. */
INLINE int32_t *append_rows(uint64_t bits, int32_t first_row, const uint8_t *repeats,
                            int32_t *rows) {
    if (repeats) {
        for (; bits; bits &= bits - 1) {
            const int32_t row = first_row + __builtin_ctzll(bits), repeat_count = repeats[row];
            for (int copy = 0; copy < 4; copy++) rows[copy] = row;
            for (int copy = 4; copy < repeat_count; copy++) rows[copy] = row;
            rows += repeat_count;
        }
        return rows;
    }
    int32_t *end = rows + __builtin_popcountll(bits);
    /* Groups of 4 make the loop's branch more predictable. */
    do {
        for (int step = 0; step < 4; step++, bits &= bits - 1)
            *rows++ = first_row + __builtin_ctzll(bits | 1ull << 63);
    } while (bits);
    return end;
}

static void count_nonmodal_rows(worker_t *worker, const int32_t *columns, int32_t column_count,
                                int32_t cell_count, double *sums) {
    const row_index_t *index = worker->search->index;
    const scratch_mark_t mark = mark_scratch(worker);
    uint64_t *restrict selected = SCRATCH(uint64_t, index->word_count);
    memset(selected, 0xff, index->word_count * sizeof *selected);
    if (worker->problem->row_count % 64)
        selected[index->word_count - 1] >>= 64 - worker->problem->row_count % 64;
    for (int32_t axis = 0; axis < column_count; axis++) {
        const uint64_t *bitmap = index->columns[columns[axis]].nonmodal_rows;
        for (int64_t word = 0, stop = index->word_count; word < stop; word++)
            selected[word] &= bitmap[word];
    }
    const search_t *search = worker->search;
    const double *weights = has_real_weights(search) ? worker->problem->weights : NULL;
    cell_batches_t *batches = create_cell_batches(worker, columns, column_count, cell_count);
    int32_t *rows = SCRATCH(int32_t, BUFFER_ROWS + 64 * MAX_REPEATS + 4), *end = rows;
    for (int64_t word = 0; word < index->word_count; word++) {
        end = append_rows(selected[word], 64 * word, index->repeats, end);
        if (end - rows < BUFFER_ROWS - 64 && word + 1 < index->word_count) continue;
        if (cell_count == 1)
            add_rows(search, rows, end - rows, weights, sums);
        else
            add_rows_by_cell(search, batches, rows, end - rows, weights, sums);
        end = rows;
    }
    for (int64_t cell = 0; cell < cell_count; cell++)
        add_rows(search, batches->rows + cell * batches->capacity, batches->counts[cell], weights,
                 sums + cell * index->field_count);
    release_scratch(worker, mark);
}

enum { COUNTS_TAG, MOMENTS_TAG };

/* A score reads only the key and the totals, so these share a few cache lines. */
typedef struct {
    cache_entry_t key;
    int32_t columns[MAX_SET_COLUMNS];
    double totals[]; /* the total field of each cell, followed by all the fields of each */
} cached_counts_t;

/* Returns the sums of each cell in which none of the ascending `columns` is at its mode. The first
 * column varies fastest. If the cache is full, the result is scratch memory. */
static const cached_counts_t *get_nonmodal_counts(worker_t *worker, const int32_t *columns,
                                                  int32_t count, int32_t cell_count) {
    search_t *search = worker->search;
    cached_counts_t *entry = find_entry(search, TABLE_CACHE, COUNTS_TAG, columns, count);
    if (entry) return entry;
    abort_if_stopped(worker);
    const int64_t field_count = search->index->field_count;
    const int64_t bytes = sizeof *entry + sizeof(double) * cell_count * (1 + field_count);
    const bool is_cached = !is_cache_full(search, TABLE_CACHE);
    entry =
        is_cached ? allocate_cached(worker, TABLE_CACHE, bytes) : allocate_scratch(worker, bytes);
    memset(entry, 0, bytes);
    double *sums = entry->totals + cell_count;
    count_nonmodal_rows(worker, columns, count, cell_count, sums);
    for (int32_t cell = 0; cell < cell_count; cell++)
        entry->totals[cell] = sums[cell * field_count + search->index->total_field];
    memcpy(entry->columns, columns, count * sizeof *columns);
    if (is_cached)
        publish_entry(worker, TABLE_CACHE, &entry->key, COUNTS_TAG, entry->columns, count);
    return entry;
}

/* A dense table of a discrete family, whose axes have each column's slots. */
typedef struct {
    /* The child, which varies fastest, its parents, and its row mask if it has one. */
    int32_t columns[MAX_SET_COLUMNS], slot_counts[MAX_SET_COLUMNS], strides[MAX_SET_COLUMNS];
    int32_t column_count, cell_count;
} slot_table_t;

/* Returns false if the family is too large for count_slot_table, or has a column that is not
 * indexed. */
static bool plan_slot_table(const search_t *search, int32_t child, const int32_t *parents,
                            int32_t parent_count, slot_table_t *table) {
    const int32_t mask = search->problem->mask_columns[child];
    *table = (slot_table_t){.column_count = 1 + parent_count + (mask >= 0), .cell_count = 1};
    if (table->column_count > MAX_SET_COLUMNS) return false;
    const int32_t max_cells =
        MIN(MAX_SET_DOUBLES / search->index->field_count, MAX(search->problem->row_count, 256));
    for (int32_t axis = 0; axis < table->column_count; axis++) {
        const int32_t column = !axis ? child : axis <= parent_count ? parents[axis - 1] : mask;
        table->columns[axis] = column;
        table->slot_counts[axis] = search->index->columns[column].slot_count;
        table->strides[axis] = table->cell_count;
        table->cell_count *= table->slot_counts[axis];
        if (!table->cell_count || table->cell_count > max_cells) return false;
    }
    return true;
}

/* Returns, in scratch memory, each cell's total or the sums of all its fields. With real weights,
 * an empty cell may have a rounding error of either sign. */
INLINE double *count_slot_table(worker_t *worker, const slot_table_t *table, bool is_total_only) {
    const int32_t column_count = table->column_count;
    const int64_t width = is_total_only ? 1 : worker->search->index->field_count;
    double *sums = SCRATCH(double, (int64_t)table->cell_count *width);
    int32_t *cells = SCRATCH(int32_t, table->cell_count), axes[MAX_SET_COLUMNS];
    for (int32_t axis = 0; axis < column_count; axis++) {
        int32_t rank = 0;
        for (int32_t other = 0; other < column_count; other++)
            rank += table->columns[other] < table->columns[axis];
        axes[rank] = axis;
    }
    /* First, slot 0 of an axis gets the sum over that axis. */
    for (uint32_t subset = 0; subset < 1u << column_count; subset++) {
        int32_t columns[MAX_SET_COLUMNS], count = 0, cell_count = 1;
        cells[0] = 0;
        for (uint32_t bits = subset; bits; bits &= bits - 1) {
            const int32_t axis = axes[__builtin_ctz(bits)];
            columns[count++] = table->columns[axis];
            for (int32_t slot = table->slot_counts[axis] - 1; slot > 0; slot--)
                for (int32_t cell = 0; cell < cell_count; cell++)
                    cells[(slot - 1) * cell_count + cell] =
                        cells[cell] + slot * table->strides[axis];
            cell_count *= table->slot_counts[axis] - 1;
        }
        if (!cell_count) continue;
        const double *totals = get_nonmodal_counts(worker, columns, count, cell_count)->totals;
        const double *source = is_total_only ? totals : totals + cell_count;
        for (int32_t cell = 0; cell < cell_count; cell++)
            memcpy(sums + cells[cell] * width, source + cell * width, width * sizeof *sums);
    }
    for (int32_t axis = 0; axis < column_count; axis++) {
        const int64_t length = (int64_t)table->strides[axis] * width;
        const double *end = sums + (int64_t)table->cell_count * width;
        for (double *modal = sums; modal < end; modal += length * table->slot_counts[axis])
            for (int32_t slot = 1; slot < table->slot_counts[axis]; slot++) {
                const double *restrict other = modal + slot * length;
                for (int64_t index = 0; index < length; index++) modal[index] -= other[index];
            }
    }
    return sums;
}

/* Advances `slots` to the next cell along the axes from `first_axis`. Returns whether none of that
 * cell's values is missing. */
INLINE bool advance_slots(const problem_t *problem, const slot_table_t *table, int32_t first_axis,
                          int32_t *slots) {
    bool carry = true, is_observed = true;
    for (int32_t axis = first_axis; axis < table->column_count; axis++) {
        slots[axis] += carry;
        carry = slots[axis] == table->slot_counts[axis];
        if (carry) slots[axis] = 0;
        is_observed &= slots[axis] < problem->codes[table->columns[axis]].size;
    }
    return is_observed;
}
