/* The operations that are neither elementwise nor products. They are inlined, to know their sizes. */
#ifndef RNNGEN_ROUTINES_H
#define RNNGEN_ROUTINES_H

#include "rows.h"

/* ---- On one row ---- */

/* The label -1 stands for a vector of zeros. */
ALWAYS_INLINE bool is_class(real label, int64_t classes) { return label >= 0 && label < (real)classes; }

ALWAYS_INLINE void look_up(real *out, const real *table, const real *label, int64_t classes, int64_t n) {
    const real *entry = is_class(*label, classes) ? table + (int64_t)*label * PAD(n) : NULL;
    for (int64_t j = 0; j < n; j += LANES) vec_store(out + j, entry ? vec_load(entry + j) : vec_splat(0));
}

ALWAYS_INLINE void running_sum(real *out, const real *in, int64_t n, bool from_end) {
    real sum = 0;
    for (int64_t j = 0; j < n; j++) {
        const int64_t index = from_end ? n - 1 - j : j;
        out[index] = sum += in[index];
    }
}

ALWAYS_INLINE void repeat_each(real *out, const real *in, int64_t n, int64_t times) {
    for (int64_t j = 0; j < n; j++) {
        for (int64_t copy = 0; copy < times; copy++) out[j * times + copy] = in[j];
    }
}

/* The transpose of repeat_each. */
ALWAYS_INLINE void sum_runs(real *out, const real *in, int64_t n, int64_t times) {
    for (int64_t j = 0; j < n; j++) {
        real sum = 0;
        for (int64_t copy = 0; copy < times; copy++) sum += in[j * times + copy];
        out[j] = sum;
    }
}

/* ---- Over rows. A value is [m][n] with its lines `pitch` apart; for a vector m is 1. ---- */

/* sum += each row */
ALWAYS_INLINE void add_rows(const struct rows *at, real *sum, const real *in, int64_t stride, int64_t pitch, int64_t m,
                            int64_t n) {
    const int64_t vectors = PAD(n) / LANES, rows = at->live;
    for (int64_t index = team_first(&at->team, m * vectors); index < team_end(&at->team, m * vectors); index++) {
        const real *column = in + index / vectors * pitch + index % vectors * LANES;
        vec even = vec_splat(0), odd = vec_splat(0);
        for (int64_t row = 0; row + 1 < rows; row += 2) {
            even = even + vec_load(column + row * stride);
            odd = odd + vec_load(column + (row + 1) * stride);
        }
        if (rows % 2) even = even + vec_load(column + (rows - 1) * stride);
        vec_store(sum + index * LANES, vec_load(sum + index * LANES) + (even + odd));
    }
    team_wait(&at->team);
}

/* sum[label] += each row: the gradient of look_up. */
ALWAYS_INLINE void add_by_label(const struct rows *at, real *sum, const real *labels, int64_t label_stride,
                                const real *in, int64_t stride, int64_t classes, int64_t n) {
    const int64_t first = team_first(&at->team, PAD(n) / LANES) * LANES, end = team_end(&at->team, PAD(n) / LANES) * LANES;
    for (int64_t row = 0; row < at->live; row++) {
        if (!is_class(labels[row * label_stride], classes)) continue;
        real *entry = sum + (int64_t)labels[row * label_stride] * PAD(n);
        for (int64_t j = first; j < end; j += LANES) vec_store(entry + j, vec_load(entry + j) + vec_load(in + row * stride + j));
    }
    team_wait(&at->team);
}

/* totals[sequence] += each row. Doubles keep a sum of a million steps accurate. */
ALWAYS_INLINE void add_to_totals(const struct rows *at, double *totals, const real *in, int64_t stride, int64_t pitch,
                                 int64_t m, int64_t n) {
    for (int64_t index = 0; index < at->count; index++) {
        const int64_t row = at->direction == FORWARD ? index : at->count - 1 - index;
        if (at->team.size > 1 && at->sequence[row] % at->team.size != at->team.rank) continue;
        double *total = totals + at->sequence[row] * m * n;
        for (int64_t i = 0; i < m; i++) {
            for (int64_t j = 0; j < n; j++) total[i * n + j] += (double)in[row * stride + i * pitch + j];
        }
    }
    team_wait(&at->team);
}

ALWAYS_INLINE void clear_totals(const struct rows *at, double *totals, int64_t size) {
    for (int64_t index = at->first * size; index < at->end * size; index++) totals[index] = 0;
    team_wait(&at->team);
}

ALWAYS_INLINE void round_total(real *out, const double *total, int64_t m, int64_t n) {
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) out[i * PAD(n) + j] = (real)total[i * n + j];
    }
}

#endif
