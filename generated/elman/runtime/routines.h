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
    real earlier = 0, recent = 0; /* two levels keep a long sum accurate */
    for (int64_t j = 0; j < n; j++) {
        const int64_t index = from_end ? n - 1 - j : j;
        recent += in[index];
        out[index] = earlier + recent;
        if (j % 256 == 255) earlier = out[index], recent = 0;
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

ALWAYS_INLINE void add_columns(real *sum, const real *in, int64_t stride, int64_t rows, const int vectors) {
    vec sums[4] = {vec_splat(0), vec_splat(0), vec_splat(0), vec_splat(0)};
    for (int64_t row = 0; row < rows; row++) {
        VEC_UNROLL
        for (int j = 0; j < vectors; j++) sums[j] = sums[j] + vec_load(in + row * stride + j * LANES);
    }
    VEC_UNROLL
    for (int j = 0; j < vectors; j++) vec_store(sum + j * LANES, vec_load(sum + j * LANES) + sums[j]);
}

/* sum += each row */
ALWAYS_INLINE void add_rows(const struct rows *at, real *sum, const real *in, int64_t stride, int64_t pitch, int64_t m,
                            int64_t n) {
    const int64_t block = 4 * LANES, blocks = (n + block - 1) / block, last = PAD(n) - (blocks - 1) * block;
    for (int64_t index = team_first(&at->team, m * blocks); index < team_end(&at->team, m * blocks); index++) {
        const int64_t i = index / blocks, j = index % blocks * block;
        if (j + block <= PAD(n)) {
            add_columns(sum + i * PAD(n) + j, in + i * pitch + j, stride, at->count, 4);
        } else {
            add_columns(sum + i * PAD(n) + j, in + i * pitch + j, stride, at->count, (int)(last / LANES));
        }
    }
    team_wait(&at->team);
}

/* sum[label] += each row: the gradient of look_up. Rows with one label are added up first, for accuracy. */
static inline void add_by_label(const struct rows *at, real *sum, const real *labels, int64_t label_stride,
                                const real *in, int64_t stride, int64_t classes, int64_t n) {
    enum { BLOCK = 64 };
    const int64_t first = team_first(&at->team, PAD(n) / LANES), end = team_end(&at->team, PAD(n) / LANES);
    for (int64_t start = 0; start < at->count; start += BLOCK) {
        const int64_t count = at->count - start < BLOCK ? at->count - start : BLOCK;
        real waiting[BLOCK];
        for (int64_t i = 0; i < count; i++) waiting[i] = labels[(start + i) * label_stride];
        for (int64_t i = 0; i < count; i++) {
            const real label = waiting[i], *same[BLOCK];
            if (!is_class(label, classes)) continue;
            int64_t found = 0;
            for (int64_t other = i; other < count; other++) {
                if (waiting[other] != label) continue;
                same[found++] = in + (start + other) * stride;
                waiting[other] = -1;
            }
            real *entry = sum + (int64_t)label * PAD(n);
            for (int64_t j = first * LANES; j < end * LANES; j += LANES) {
                vec added = vec_splat(0);
                for (int64_t k = 0; k < found; k++) added = added + vec_load(same[k] + j);
                vec_store(entry + j, vec_load(entry + j) + added);
            }
        }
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
