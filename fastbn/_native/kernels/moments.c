#include "moments.h"

#include "moments/factor.h"
#include "moments/residuals.h"
#include "moments/row_major.h"
#include "moments/small.h"
#include "moments/sorting.h"
#include "moment_layout.h"

/* All families process a stripe while it is in cache. Stripes grow with the number of
 * configurations, so that each cell still gets a run of rows. */
#define MIN_STRIPE_ROWS 8192
#define MAX_STRIPE_ROWS 131072
#define ROWS_PER_CONFIGURATION 128
#define MAX_SORTED_BYTES (8 << 20)
#define MIN_TRANSPOSED_ROWS 2048
#define TRANSPOSED_BYTES (384 * 1024) /* of a stripe, if it has more rows than that */
#define MIN_REFERENCE_ROWS 32

typedef struct {
    bool has_missing_value, has_missing_code; /* in any row so far */
    residuals_t residuals;
    /* If the family omits rows: the moments of its last column, up to `marginal_stop`. */
    double marginal[MARGINAL_WIDTH];
    int64_t marginal_stop;
} family_state_t;

typedef struct {
    const tabulation_t *job;
    int64_t stripe_rows;
    row_major_t row_major;
    block_t block;
    double *r_factor, *shifts, *moments, *scratch;
    column_t *columns;
    family_state_t *families;
    /* The arguments of accumulate_with_marginals: */
    double *residuals;
    const int32_t *groups;
    int64_t group_stride;
    row_sorter_t sorter;
    double *sorted_weights, *gathered_column; /* each a stripe, if it is needed */
} workspace_t;

/* Merges the rows that `r_factor` summarizes into the moments at `destination`. */
static void merge_r_factor(workspace_t *workspace, int p, double row_count, double weight,
                           double *destination) {
    double *moments = workspace->moments, *factor = moments + MOMENTS_FACTOR(p);
    moments[MOMENTS_ROW_COUNT] = row_count;
    moments[MOMENTS_WEIGHT] = weight;
    for (int i = 0; i < p; i++) {
        set_mean(moments, p, i, workspace->shifts[i], workspace->r_factor[i + 1]);
        const double *row = workspace->r_factor + (int64_t)(i + 1) * (p + 1) + 1;
        double pivot = sqrt(row[i]);
        for (int j = 0; j < p; j++) *factor++ = j < i ? 0 : j == i ? pivot : row[j] * pivot;
    }
    merge_moments(destination, moments, p, workspace->scratch);
}

/* Shifts by the first finite row of positive weight, which is usually near the mean, and exact for
 * a constant column. */
static void choose_shifts(const segment_t *segment, double *shifts) {
    for (int64_t row = segment->start; row < segment->stop; row++) {
        bool is_usable = !segment->weights || segment->weights[row] > 0;
        for (int32_t column = 0; is_usable && column < segment->column_count; column++)
            is_usable = isfinite(shifts[column] = get_value(&segment->columns[column], row));
        if (is_usable) return;
    }
    memset(shifts, 0, segment->column_count * sizeof *shifts);
}

/* Writes the segment's products to `r_factor`. Returns false if they are not finite. */
static bool compute_products(workspace_t *workspace, const segment_t *segment, bool has_missing,
                             double *row_count, double *weight) {
    const int32_t width = segment->column_count + 1;
    const column_t *last = &segment->columns[width - 2];
    const int64_t bytes = last->type == FLOAT64 ? sizeof(double) : sizeof(float);
    memset(workspace->r_factor, 0, (size_t)width * width * sizeof(double));
    int64_t start = compute_small_products(segment, has_missing, workspace->shifts,
                                           workspace->r_factor, row_count);
    *weight = workspace->r_factor[0];
    for (; start < segment->stop; start += BLOCK_ROWS) {
        stage_block(&workspace->block, segment, start, workspace->shifts, has_missing);
        prefetch_range_t prefetch_range = {last->data, (start + BLOCK_ROWS) * bytes,
                                           DOUBLE_LANES * bytes};
        add_products(&workspace->block, width, workspace->r_factor, prefetch_range);
        *row_count += workspace->block.row_count;
        *weight += workspace->block.weight;
    }
    for (int32_t column = 1; column < width; column++)
        if (!isfinite(workspace->r_factor[(int64_t)column * (width + 1)])) return false;
    return true;
}

/* Merges the segment into `moments` by QR, when its products have lost too many digits. */
static void merge_by_qr(workspace_t *workspace, const segment_t *segment, bool has_missing,
                        double *moments) {
    const int p = segment->column_count;
    for (int column = 0; column < p; column++)
        workspace->shifts[column] += workspace->r_factor[column + 1];
    for (int64_t start = segment->start; start < segment->stop; start += BLOCK_ROWS) {
        stage_block(&workspace->block, segment, start, workspace->shifts, has_missing);
        factor_rows(&workspace->block, p + 1, workspace->r_factor);
        merge_r_factor(workspace, p, workspace->block.row_count, workspace->block.weight, moments);
    }
}

static status_t add_segment(workspace_t *workspace, const segment_t *segment,
                            family_state_t *state, double *moments) {
    const int p = segment->column_count;
    const double previous_rows = moments[MOMENTS_ROW_COUNT],
                 previous_squares = get_residual_squares(moments, p);
    bool *has_missing = &state->has_missing_value;
    double row_count, weight;
    choose_shifts(segment, workspace->shifts);
    while (!compute_products(workspace, segment, *has_missing, &row_count, &weight)) {
        if (*has_missing) return NOT_FINITE;
        *has_missing = true;
    }
    if (!row_count) return STATUS_OK;
    const bool is_factored = factor_products(workspace->r_factor, p + 1, workspace->scratch);
    if (is_factored)
        merge_r_factor(workspace, p, row_count, weight, moments);
    else
        merge_by_qr(workspace, segment, *has_missing, moments);
    if (state->residuals.summary) {
        const double squares = is_factored ? workspace->r_factor[p * (p + 2)]
                                           : get_residual_squares(moments, p) - previous_squares;
        const double previous_variance =
            previous_rows < MIN_REFERENCE_ROWS + p ? 0 : previous_squares / previous_rows;
        scan_residuals(&state->residuals, &workspace->block, segment, *has_missing,
                       moments, squares / row_count, previous_variance);
    }
    return STATUS_OK;
}

static residuals_t select_residuals(const workspace_t *workspace, const family_t *family,
                                    int32_t group) {
    if (!workspace->residuals || !family->value_count || group < 0) return (residuals_t){0};
    return (residuals_t){.summary = workspace->residuals + group * workspace->group_stride +
                                    RESIDUAL_WIDTH * family->values[family->value_count - 1]};
}

static const double *get_stripe_weights(const tabulation_t *job, int64_t start) {
    return job->weights ? job->weights + start : NULL;
}

static status_t add_stripe(workspace_t *workspace, int32_t family_index, int64_t start,
                           int64_t stop) {
    const tabulation_t *job = workspace->job;
    const family_t *family = &job->families[family_index];
    const int32_t p = family->value_count, row_count = stop - start;
    double *moment_array = job->out + job->offsets[family_index];
    segment_t segment = {workspace->columns, p, get_stripe_weights(job, start), 0, row_count};
    for (int32_t column = 0; column < p; column++)
        workspace->columns[column] =
            get_stripe_column(&workspace->row_major, job->values[family->values[column]], start);
    family_state_t *state = &workspace->families[family_index];
    if (!family->axis_count) return add_segment(workspace, &segment, state, moment_array);

    row_sorter_t *sorter = &workspace->sorter;
    int32_t *sorted_groups = sorter->cells; /* The sort is their last use. */
    if (!have_equal_axes(sorter->family, family)) {
        if (!sort_rows(sorter, job->codes, family, start, row_count)) return CODE_OUT_OF_RANGE;
        if (job->weights)
            permute_column(sorter, (column_t){segment.weights, FLOAT64, 0},
                           workspace->sorted_weights);
        for (int32_t row = 0; workspace->groups && row < row_count; row++)
            sorted_groups[sorter->sorted_indices[row]] = workspace->groups[start + row];
    }
    if (job->weights) segment.weights = workspace->sorted_weights;
    for (int32_t column = 0; column < p; column++)
        workspace->columns[column] =
            sort_column(sorter, family->values[column], workspace->columns[column]);

    status_t status = STATUS_OK;
    segment.stop = 0;
    for (int32_t bucket_index = 0; bucket_index < sorter->bucket_count; bucket_index++) {
        int32_t bucket = sorter->occupied[bucket_index];
        segment.start = segment.stop;
        segment.stop = sorter->ends[bucket];
        state->has_missing_code |= !bucket;
        if (workspace->groups)
            state->residuals = select_residuals(workspace, family, sorted_groups[segment.start]);
        if (bucket && !status)
            status = add_segment(workspace, &segment, state,
                                 moment_array + (bucket - 1) * get_cell_width(p));
        for (int64_t row = segment.start; !bucket && row < segment.stop; row++)
            if (isinf(get_value(&workspace->columns[p - 1], row))) status = NOT_FINITE;
    }
    return status;
}

/* Extends the marginal of a family that omits rows, while the stripe is in cache. This also rejects
 * an infinite value of its last column in an omitted row. */
static status_t extend_marginal(workspace_t *workspace, int32_t family_index, int64_t stop) {
    const tabulation_t *job = workspace->job;
    const family_t *family = &job->families[family_index];
    family_state_t *state = &workspace->families[family_index];
    if (!state->has_missing_value && !state->has_missing_code) return STATUS_OK;
    if (family->value_count == 1 && !family->axis_count) {
        memcpy(state->marginal, job->out + job->offsets[family_index], sizeof state->marginal);
        return STATUS_OK;
    }
    const column_t column = job->values[family->values[family->value_count - 1]];
    status_t status = STATUS_OK;
    while (!status && state->marginal_stop < stop) {
        const int64_t start = state->marginal_stop;
        state->marginal_stop = MIN(start + workspace->stripe_rows, stop);
        const column_t rows =
            state->marginal_stop == stop
                ? get_stripe_column(&workspace->row_major, column, start)
                : gather_column(&workspace->row_major, column, start, state->marginal_stop,
                                workspace->gathered_column);
        const segment_t segment = {&rows, 1, get_stripe_weights(job, start), 0,
                                   state->marginal_stop - start};
        status = add_segment(workspace, &segment, &(family_state_t){.has_missing_value = true},
                             state->marginal);
    }
    return status;
}

static bool needs_moments(const tabulation_t *job, int32_t family) {
    return job->families[family].value_count && job->offsets[family] < job->offsets[family + 1];
}

static int64_t choose_stripe_rows(const row_major_t *row_major, int64_t p, int64_t sorted_columns,
                                  int64_t configurations) {
    int64_t rows = MIN(ROWS_PER_CONFIGURATION * configurations, MAX_STRIPE_ROWS),
            min_rows = MIN_STRIPE_ROWS;
    if (sorted_columns) rows = MIN(rows, MAX_SORTED_BYTES / 8 / sorted_columns);
    if (row_major->output_count) {
        const int64_t row_bytes = (int64_t)row_major->output_count * row_major->item_bytes;
        const int64_t cached_rows = TRANSPOSED_BYTES / row_bytes / BLOCK_ROWS * BLOCK_ROWS;
        min_rows = MIN(MAX(cached_rows, MIN_TRANSPOSED_ROWS), MIN_STRIPE_ROWS);
        rows = MAX(rows, ROWS_PER_CONFIGURATION * p);
        return MAX(MIN(rows, MAX_SORTED_BYTES / row_bytes), min_rows);
    }
    return MAX(rows, MAX(min_rows, ROWS_PER_CONFIGURATION * p));
}

status_t KERNEL(accumulate_with_marginals)(const tabulation_t *job, double *residuals,
                                           double *marginals, const int32_t *groups,
                                           int64_t group_stride) {
    int64_t p = 0, sorted_columns = 0, shared_columns = 0, configurations = 0;
    const family_t *previous = NULL;
    for (int32_t family_index = 0; family_index < job->family_count; family_index++) {
        const family_t *family = &job->families[family_index];
        if (!needs_moments(job, family_index)) continue;
        p = MAX(p, family->value_count);
        if (!family->axis_count) continue;
        sorted_columns = MAX(sorted_columns, family->value_count + 1);
        if (have_equal_axes(previous, family)) shared_columns += family->value_count;
        previous = family;
        configurations = MAX(configurations, get_cell_count(job->codes, family));
    }
    if (!p || !job->row_count) return STATUS_OK;

    workspace_t workspace = {
        .job = job, .residuals = residuals, .groups = groups, .group_stride = group_stride};
    if (!find_interleaved_columns(&workspace.row_major, job)) return OUT_OF_MEMORY;
    int64_t stripe = choose_stripe_rows(&workspace.row_major, p, sorted_columns, configurations);
    workspace.stripe_rows = stripe = MIN(stripe, job->row_count);
    const int64_t gathered_columns = workspace.row_major.output_count > 0;
    shared_columns = MIN(MIN(shared_columns, MAX_SHARED_COLUMNS), MAX_SHARED_BYTES / 8 / stripe);
    const int64_t slot_count = MAX(sorted_columns - 1, shared_columns),
                  stripe_columns = slot_count + (sorted_columns > 0) + gathered_columns;
    row_sorter_t *sorter = &workspace.sorter;
    *sorter = (row_sorter_t){.stripe_rows = stripe, .slot_count = slot_count};
    int64_t doubles = (p + 1) * BLOCK_STRIDE + (p + 1) * (p + 1) + p + get_cell_width(p) +
                      get_merge_scratch_size(p) + stripe_columns * stripe;
    void *memory = malloc(CACHE_LINE + doubles * sizeof(double) +
                          slot_count * sizeof(sorted_slot_t) + 3 * stripe * sizeof(int32_t));
    workspace.columns = malloc(p * sizeof *workspace.columns);
    workspace.families = calloc(job->family_count, sizeof *workspace.families);
    sorter->ends = calloc(configurations + 1, sizeof *sorter->ends);

    status_t status = OUT_OF_MEMORY;
    if (memory && workspace.columns && workspace.families && sorter->ends &&
        allocate_stripes(&workspace.row_major, stripe)) {
        workspace.block.matrix = align_to_cache_line(memory);
        workspace.r_factor = workspace.block.matrix + (p + 1) * BLOCK_STRIDE;
        workspace.shifts = workspace.r_factor + (p + 1) * (p + 1);
        workspace.moments = workspace.shifts + p;
        workspace.scratch = workspace.moments + get_cell_width(p);
        workspace.gathered_column = workspace.scratch + get_merge_scratch_size(p);
        sorter->columns = workspace.gathered_column + gathered_columns * stripe;
        workspace.sorted_weights = sorter->columns + slot_count * stripe;
        sorter->slots = (sorted_slot_t *)(workspace.gathered_column + stripe_columns * stripe);
        sorter->cells = (int32_t *)(sorter->slots + slot_count);
        sorter->sorted_indices = sorter->cells + stripe;
        sorter->occupied = sorter->sorted_indices + stripe;
        for (int32_t index = 0; index < job->family_count; index++)
            workspace.families[index].residuals =
                select_residuals(&workspace, &job->families[index], 0);
        status = STATUS_OK;
    }
    for (int64_t start = 0; !status && start < job->row_count; start += stripe) {
        const int64_t stop = MIN(start + stripe, job->row_count);
        transpose_stripe(&workspace.row_major, start, stop);
        sorter->family = NULL;
        for (int32_t family = 0; !status && family < job->family_count; family++) {
            if (!needs_moments(job, family)) continue;
            status = add_stripe(&workspace, family, start, stop);
            if (!status) status = extend_marginal(&workspace, family, stop);
        }
    }
    for (int32_t index = 0; !status && marginals && index < job->family_count; index++) {
        const family_t *family = &job->families[index];
        const double *marginal = workspace.families[index].marginal;
        if (marginal[MOMENTS_ROW_COUNT])
            memcpy(marginals + MARGINAL_WIDTH * family->values[family->value_count - 1], marginal,
                   MARGINAL_WIDTH * sizeof *marginal);
    }
    free(memory);
    free(workspace.row_major.outputs);
    free(workspace.row_major.memory);
    free(workspace.columns);
    free(workspace.families);
    free(sorter->ends);
    return status;
}

status_t KERNEL(accumulate_moments)(const tabulation_t *job, double *residuals) {
    return KERNEL(accumulate_with_marginals)(job, residuals, NULL, NULL, 0);
}
