/* For a discrete child, the gain of adding each indexed candidate to its parents. */
#pragma once

#include "tables.h"

/* Sums a term of the score over the cells, less that over the parents' configurations, for each of:
 *
 *   the planes' fields; each candidate's mode; the rows in which each candidate is observed
 *
 * Without missing values, the last section has a single entry. */
typedef struct {
    const row_index_t *index;
    int32_t mode_term, observed_term, term_count;
    double *sums, *counts;
    double *configuration; /* the fields' sums over the cells of the current configuration */
    /* For a marginal likelihood, each term's pseudo-count in a cell and then in a configuration,
     * and their log gammas. Otherwise NULL. */
    double *alphas, *log_gammas;
} gain_sums_t;

/* Stirling's series at x + 4, without its constant. The error is under 1e-9. */
INLINE double approximate_log_gamma(double x) {
    const double y = x + 4, r = 1 / y, s = r * r;
    const double series = 1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s / 1188)));
    return (y - 4.5) * approximate_log(y) - y + r * series -
           approximate_log(x * r * ((x + 1) * r) * ((x + 2) * r) * ((x + 3) * r));
}

static void add_terms(const gain_sums_t *gains, const double *restrict fields,
                      bool is_configuration) {
    const row_index_t *index = gains->index;
    const int32_t candidate_count = index->candidate_count, term_count = gains->term_count;
    double *restrict counts = gains->counts, *restrict sums = gains->sums;
    const double total = fields[index->total_field], sign = is_configuration ? -1 : 1;
    memcpy(counts, fields, index->missing_field * sizeof *counts);
    double *modes = counts + gains->mode_term, *observed = counts + gains->observed_term;
    if (index->missing_field < index->total_field) {
        for (int32_t candidate = 0; candidate < candidate_count; candidate++)
            modes[candidate] = observed[candidate] =
                total - fields[index->missing_field + candidate];
    } else {
        for (int32_t candidate = 0; candidate < candidate_count; candidate++)
            modes[candidate] = total;
        observed[0] = total;
    }
    for (int32_t plane = 0; plane < index->plane_count; fields += index->plane_sizes[plane++])
        for (int32_t candidate = 0, stop = index->plane_sizes[plane]; candidate < stop; candidate++)
            modes[candidate] -= fields[candidate];
    if (!gains->alphas) {
        for (int32_t term = 0; term < term_count; term++)
            sums[term] += sign * counts[term] * approximate_log(MAX(counts[term], DBL_MIN));
        return;
    }
    const double *alphas = gains->alphas + is_configuration * term_count;
    const double *log_gammas = gains->log_gammas + is_configuration * term_count;
    for (int32_t term = 0; term < term_count; term++)
        sums[term] +=
            sign * (approximate_log_gamma(alphas[term] + MAX(counts[term], 0)) - log_gammas[term]);
}

/* Adds the `cell_count` cells of one configuration of the parents. */
static void add_configuration(const gain_sums_t *gains, const double *cells, int32_t cell_count) {
    const int32_t width = gains->index->field_count, total_field = gains->index->total_field;
    int32_t occupied_count = 0;
    for (int64_t cell = 0; cell < cell_count; cell++)
        occupied_count += cells[cell * width + total_field] > 0;
    /* The likelihood's terms of a single cell cancel those of its configuration. */
    if (occupied_count < (gains->alphas ? 1 : 2)) return;
    double *restrict configuration = memset(gains->configuration, 0, width * sizeof(double));
    for (int32_t cell = 0; cell < cell_count; cell++, cells += width) {
        if (!(cells[total_field] > 0)) continue;
        add_terms(gains, cells, false);
        for (int32_t field = 0; field < width; field++) configuration[field] += cells[field];
    }
    add_terms(gains, configuration, true);
}

static void add_slot_table(worker_t *worker, const gain_sums_t *gains, const slot_table_t *plan) {
    const int64_t width = gains->index->field_count;
    const double *cells = count_slot_table(worker, plan, false);
    const int32_t state_count = worker->problem->codes[plan->columns[0]].size;
    int32_t slots[MAX_SET_COLUMNS] = {0};
    bool is_observed = true;
    for (int32_t cell = 0; cell < plan->cell_count; cell += plan->slot_counts[0]) {
        if (is_observed) add_configuration(gains, cells + cell * width, state_count);
        is_observed = advance_slots(worker->problem, plan, 1, slots);
    }
}

/* Sorts all rows by cell, so that the table of a large family is never stored. */
static void add_sorted_rows(worker_t *worker, const gain_sums_t *gains, int32_t child,
                            const int32_t *parents, int32_t count) {
    const problem_t *problem = worker->problem;
    const int32_t row_count = problem->row_count, width = gains->index->field_count;
    const family_columns_t family = list_family_columns(worker, child, parents, count);
    const column_t *columns = gather_code_columns(worker, family.axes, family.axis_count);
    int32_t cell_count, configuration_count;
    const int32_t *cells =
        number_groups(worker, columns, family.axis_count, row_count, &cell_count);
    const int32_t *configurations =
        number_groups(worker, columns, count, row_count, &configuration_count);
    int32_t *row_ends = SCRATCH(int32_t, cell_count + 2), *owners = SCRATCH(int32_t, cell_count);
    const int32_t *rows = sort_by_key(worker, cells, row_count, cell_count, row_ends);
    for (int32_t cell = 0, start = 0; cell < cell_count; start = row_ends[cell++])
        owners[cell] = start < row_ends[cell] ? configurations[rows[start]] : -1;
    int32_t *ends = SCRATCH(int32_t, configuration_count + 2);
    const int32_t *sorted = sort_by_key(worker, owners, cell_count, configuration_count, ends);
    double *fields = SCRATCH(double, width);
    for (int32_t owner = 0, start = 0; owner < configuration_count; start = ends[owner++]) {
        if (ends[owner] - start < (gains->alphas ? 1 : 2)) continue;
        abort_if_stopped(worker);
        memset(gains->configuration, 0, width * sizeof *fields);
        for (int32_t index = start; index < ends[owner]; index++) {
            const int32_t cell = sorted[index], first_row = cell ? row_ends[cell - 1] : 0;
            memset(fields, 0, width * sizeof *fields);
            add_rows(worker->search, rows + first_row, row_ends[cell] - first_row, problem->weights,
                     fields);
            add_terms(gains, fields, false);
            for (int32_t field = 0; field < width; field++)
                gains->configuration[field] += fields[field];
        }
        add_terms(gains, gains->configuration, true);
    }
}

static void set_pseudo_counts(worker_t *worker, gain_sums_t *gains, int32_t child,
                              double configurations) {
    const problem_t *problem = worker->problem;
    const row_index_t *index = gains->index;
    const criterion_t *criterion = &problem->criteria[child];
    const int32_t state_count = problem->codes[child].size, term_count = gains->term_count;
    const double cell_count = configurations * state_count;
    double *alphas = gains->alphas = SCRATCH(double, 2 * term_count), *next = alphas;
    for (int32_t plane = 0; plane <= index->plane_count; plane++) {
        const bool is_mode = plane == index->plane_count;
        for (int32_t candidate = 0; candidate < index->plane_sizes[is_mode ? 0 : plane];
             candidate++)
            *next++ = get_pseudo_count(
                criterion, cell_count * problem->codes[index->candidates[candidate]].size);
    }
    while (next < alphas + term_count) *next++ = get_pseudo_count(criterion, cell_count);
    for (int32_t term = 0; term < term_count; term++) *next++ = alphas[term] * state_count;
    gains->log_gammas = SCRATCH(double, 2 * term_count);
    for (int32_t term = 0; term < 2 * term_count; term++)
        gains->log_gammas[term] = approximate_log_gamma(alphas[term]);
}

/* Writes each indexed candidate's gain, on the rows in which it is observed, to its node's entry.
 */
static void compute_table_gains(worker_t *worker, int32_t child, const int32_t *parents,
                                int32_t count, double *node_gains) {
    const problem_t *problem = worker->problem;
    const row_index_t *index = worker->search->index;
    const bool has_missing = index->missing_field < index->total_field;
    gain_sums_t gains = {.index = index, .mode_term = index->missing_field};
    gains.observed_term = gains.mode_term + index->candidate_count;
    gains.term_count = gains.observed_term + (has_missing ? index->candidate_count : 1);
    gains.sums = ZEROED(double, gains.term_count);
    gains.counts = SCRATCH(double, gains.term_count);
    gains.configuration = SCRATCH(double, index->field_count);
    const double configurations = count_configurations(problem, parents, count);
    const criterion_t *criterion = &problem->criteria[child];
    if (!is_penalized(criterion)) set_pseudo_counts(worker, &gains, child, configurations);
    slot_table_t plan;
    if (plan_slot_table(worker->search, child, parents, count, &plan))
        add_slot_table(worker, &gains, &plan);
    else
        add_sorted_rows(worker, &gains, child, parents, count);

    double *totals = gains.sums + gains.mode_term;
    const double *planes = gains.sums;
    for (int32_t plane = 0; plane < index->plane_count; planes += index->plane_sizes[plane++])
        for (int32_t candidate = 0; candidate < index->plane_sizes[plane]; candidate++)
            totals[candidate] += planes[candidate];
    const double penalty = configurations * (problem->codes[child].size - 1) *
                           get_unit_penalty(criterion, worker->search->baselines[child].weight);
    for (int32_t candidate = 0; candidate < index->candidate_count; candidate++) {
        const int32_t node = index->candidates[candidate];
        node_gains[node] = totals[candidate] -
                           gains.sums[gains.observed_term + has_missing * candidate] -
                           penalty * (problem->codes[node].size - 1);
    }
}
