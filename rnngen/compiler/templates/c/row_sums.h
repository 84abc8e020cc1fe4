/* Sums over rows, other than those of products. They are inlined, to know their sizes. */
#ifndef RNNGEN_ROW_SUMS_H
#define RNNGEN_ROW_SUMS_H

#include "views.h"
#include "labels.h"

ALWAYS_INLINE void add_columns(real *sum, const real *in, int64_t stride, int64_t rows, const int vectors) {
    vec sums[4] = {vec_splat(0), vec_splat(0), vec_splat(0), vec_splat(0)};
    for (int64_t row = 0; row < rows; row++) {
        VEC_UNROLL
        for (int j = 0; j < vectors; j++) sums[j] = sums[j] + vec_load(in + row * stride + j * LANES);
    }
    VEC_UNROLL
    for (int j = 0; j < vectors; j++) vec_store(sum + j * LANES, vec_load(sum + j * LANES) + sums[j]);
}

static inline void add_scalars(const struct rows *at, real *sum, const real *in) {
    if (at->team.rank == 0 && at->count) {
        vec lanes = vec_splat(0);
        for (int64_t row = 0; row < at->count; row += LANES) lanes = lanes + vec_load_first(in + row, at->count - row);
        *sum += vec_sum(lanes);
    }
    team_wait(&at->team);
}

/* sum[m][n] += each row's matrix */
ALWAYS_INLINE void add_matrices(const struct rows *at, real *sum, int64_t sum_pitch, struct view in, int64_t pitch,
                                int64_t m, int64_t n) {
    const int64_t block = 4 * LANES, blocks = (n + block - 1) / block, last = PAD(n) - (blocks - 1) * block;
    for (int64_t index = team_first(&at->team, m * blocks); index < team_end(&at->team, m * blocks); index++) {
        const int64_t i = index / blocks, j = index % blocks * block;
        if (j + block <= PAD(n)) {
            add_columns(sum + i * sum_pitch + j, in.start + i * pitch + j, in.stride, at->count, 4);
        } else {
            add_columns(sum + i * sum_pitch + j, in.start + i * pitch + j, in.stride, at->count, (int)(last / LANES));
        }
    }
    team_wait(&at->team);
}

/* sum[n] += each row. Scalars that lie side by side fill vectors of their own. */
ALWAYS_INLINE void add_rows(const struct rows *at, real *sum, struct view in, int64_t n) {
    if (in.stride == 1) {
        add_scalars(at, sum, in.start);
    } else {
        add_matrices(at, sum, 0, in, 0, 1, n);
    }
}

#define LABEL_BLOCK 64

ALWAYS_INLINE int64_t slot_of(const int32_t *slots, real label) {
    return slots ? slots[(int64_t)label] : (int64_t)label;
}

/* Lists the terms that have the first one's label, strikes their labels out, and returns how many they are. */
ALWAYS_INLINE int64_t take_alike(const real **same, real *labels, const real *const *terms, int64_t count) {
    const real label = labels[0];
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool is_alike = labels[i] == label;
        same[found] = terms[i], found += is_alike;
        labels[i] = is_alike ? -1 : labels[i];
    }
    return found;
}

/* sum[label] += each row: the gradient of look_up. Rows with one label are added up first, for accuracy.
 * A sparse table has `slots`. */
static inline void add_by_label(const struct rows *at, real *sum, int64_t pitch, const int32_t *slots,
                                struct view labels, struct view in, int64_t classes, int64_t n) {
    const int64_t first = team_first(&at->team, PAD(n) / LANES), end = team_end(&at->team, PAD(n) / LANES);
    for (int64_t start = 0; start < at->count; start += LABEL_BLOCK) {
        const int64_t count = at->count - start < LABEL_BLOCK ? at->count - start : LABEL_BLOCK;
        real waiting[LABEL_BLOCK];
        const real *terms[LABEL_BLOCK], *same[LABEL_BLOCK];
        for (int64_t i = 0; i < count; i++) waiting[i] = *row_of(labels, start + i), terms[i] = row_of(in, start + i);
        for (int64_t i = 0; i < count; i++) {
            if (!is_class(waiting[i], classes)) continue;
            real *entry = sum + slot_of(slots, waiting[i]) * pitch;
            const int64_t found = take_alike(same, waiting + i, terms + i, count - i);
            for (int64_t j = first * LANES; j < end * LANES; j += LANES) {
                vec added = vec_splat(0);
                for (int64_t k = 0; k < found; k++) added = added + vec_load(same[k] + j);
                vec_store(entry + j, vec_load(entry + j) + added);
            }
        }
    }
    team_wait(&at->team);
}

static inline void clear_array(real *array, int64_t count) {
    const int64_t far_bytes = 16 << 20; /* with the table itself, more than a last cache holds */
    int64_t i = 0;
    if (count * (int64_t)sizeof(real) >= far_bytes) {
        for (; (uintptr_t)(array + i) % 64; i++) array[i] = 0;
        for (; i + LANES <= count; i += LANES) vec_store_far(array + i, vec_splat(0));
        vec_far_stores_done();
    }
    memset(array + i, 0, (size_t)(count - i) * sizeof(real));
}

/* out[classes][n] += a sparse table. The inner loop takes the shorter strides. */
static inline void add_rows_in_use(const struct rows *at, real *out, int64_t down, int64_t across, const real *table,
                                   int64_t pitch, int64_t classes, int64_t n) {
    const int32_t *labels = at->in_use;
    for (int64_t slot = 0; across < down && labels[slot] < classes; slot++) {
        for (int64_t j = 0; j < n; j++) out[labels[slot] * down + j * across] += table[slot * pitch + j];
    }
    for (int64_t j = 0; across >= down && j < n; j++) {
        for (int64_t slot = 0; labels[slot] < classes; slot++)
            out[labels[slot] * down + j * across] += table[slot * pitch + j];
    }
}

/* ---- Totals over a sequence's steps. Doubles keep a sum of a million steps accurate. ---- */

#define DOUBLE ((int)(sizeof(double) / sizeof(real))) /* the room that one takes in a buffer */

/* Those of one sequence, which take the room of so many reals. */
ALWAYS_INLINE void clear_totals(real *totals, int64_t room) { memset(totals, 0, (size_t)room * sizeof(real)); }

/* For the steps of one sequence, whose sum can stay in a register. */
ALWAYS_INLINE void add_to_one_total(const struct rows *at, double *total, struct view in) {
    const real *first = row_of(in, at->direction == FORWARD ? 0 : at->count - 1);
    double sum = *total;
    for (int64_t index = 0; index < at->count; index++) sum += (double)first[index * at->direction * in.stride];
    *total = sum;
    team_wait(&at->team);
}

/* totals[n] of each row's sequence += that row */
ALWAYS_INLINE void add_to_totals(const struct rows *at, struct view totals, struct view in, int64_t n) {
    if (n == 1 && at->alone && at->team.size == 1) {
        add_to_one_total(at, (double *)row_of(totals, 0), in);
        return;
    }
    for (int64_t index = 0; index < at->count; index++) {
        const int64_t row = at->direction == FORWARD ? index : at->count - 1 - index;
        if (at->team.size > 1 && at->sequence[row] % at->team.size != at->team.rank) continue;
        double *total = (double *)row_of(totals, row);
        const real *terms = row_of(in, row);
        for (int64_t j = 0; j < n; j++) total[j] += (double)terms[j];
    }
    team_wait(&at->team);
}

ALWAYS_INLINE void round_totals(real *out, const real *totals, int64_t n) {
    for (int64_t j = 0; j < n; j++) out[j] = (real)((const double *)totals)[j];
}

#endif
