/* The products of the backward pass, in which a zero gradient gives a zero term even if the other factor is not finite.
 *
 * That is how an infinity or a NaN in a branch not taken stays out of the gradients. Such a term is otherwise NaN, and
 * then so is a result. So a call first multiplies plainly, and only if a result is not finite does it run again with
 * `careful` set. Where all values are finite, both runs give the same bits. */
#ifndef RNNGEN_DEAD_TERMS_H
#define RNNGEN_DEAD_TERMS_H

#include "products.h"

ALWAYS_INLINE vec unless_dead(vec g, vec d) {
    return vec_select(vec_eq(g, vec_splat(0)) & ~vec_eq(d - d, vec_splat(0)), vec_splat(0), d);
}

/* A gradient times a derivative. */
ALWAYS_INLINE vec vec_times(const struct rows *at, vec g, vec d) {
    return g * (__builtin_expect(at->careful, 0) ? unless_dead(g, d) : d);
}

ALWAYS_INLINE vec vec_times_plus(const struct rows *at, vec g, vec d, vec sum) {
    return vec_fma(g, __builtin_expect(at->careful, 0) ? unless_dead(g, d) : d, sum);
}

/* Whether the first n values of each row are all finite. Only a finite number less itself has no bit set. */
ALWAYS_INLINE bool all_finite(const real *values, int64_t stride, int64_t rows, int64_t n) {
    vec_bits seen = vec_to_bits(vec_splat(0));
    for (int64_t row = 0; row < rows; row++, values += stride) {
        int64_t j = 0;
        for (; j + LANES <= n; j += LANES) seen |= vec_to_bits(vec_load(values + j) - vec_load(values + j));
        if (j < n) seen |= vec_to_bits(vec_load_first(values + j, n - j) - vec_load_first(values + j, n - j));
    }
    return vec_sum(vec_from_bits(seen)) == 0;
}

/* Sums each NaN among columns `first` to `end` of out[m][] = a[m][k] @ b[k][] again, without its dead terms.
 * In b the next row is `b_down` further on, and the next LANES columns `b_across`. */
void sum_live_terms(real *out, int64_t out_stride, const real *a, int64_t a_stride, const real *b, int64_t b_down,
                    int64_t b_across, int64_t m, int64_t k, int64_t first, int64_t end);

/* Follows a `multiply` or `multiply_step` with the same arguments. Each thread mends the columns that it wrote. */
ALWAYS_INLINE void drop_dead_terms(const struct rows *at, real *out, int64_t out_stride, const real *in,
                                   int64_t in_stride, const real *packed, const int64_t k, const int64_t n) {
    if (!at->careful) return;
    const int64_t first = team_first(&at->team, PAD(n) / LANES) * LANES;
    const int64_t end = team_end(&at->team, PAD(n) / LANES) * LANES;
    sum_live_terms(out, out_stride, in, in_stride, packed, LANES, PANEL(k), at->count, k, first, end < n ? end : n);
    team_wait(&at->team);
}

static inline void multiply_adjoint_matrices(const struct rows *at, real *out, const real *a, int64_t a_stride,
                                             const real *b, int64_t b_stride, int64_t m, int64_t k, int64_t n) {
    multiply_matrices(out, a, a_stride, b, b_stride, m, k, n);
    if (at->careful) sum_live_terms(out, PAD(n), a, a_stride, b, b_stride, LANES, m, k, 0, n);
}

enum adjoint { ADJOINT_LEFT, ADJOINT_RIGHT };

/* sum[m][n] += outer(a[row][m], b[row][n]), for all rows. */
void add_weight_gradients(const struct rows *at, real *sum, const real *a, int64_t a_stride, const real *b,
                          int64_t b_stride, int64_t m, int64_t n, enum adjoint adjoint);

#endif
