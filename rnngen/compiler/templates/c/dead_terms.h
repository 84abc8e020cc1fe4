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

/* For where either factor may be the gradient. */
ALWAYS_INLINE vec live_fma(vec a, vec b, vec sum) { return vec_fma(unless_dead(b, a), unless_dead(a, b), sum); }

/* A gradient times a derivative, and the same plus a sum. */
#define vec_mul_no_nan(g, d) guarded_product(at->careful, g, d)
#define vec_fma_no_nan(g, d, sum) guarded_fma(at->careful, g, d, sum)

ALWAYS_INLINE vec guarded_product(bool careful, vec g, vec d) {
    return g * (__builtin_expect(careful, 0) ? unless_dead(g, d) : d);
}

ALWAYS_INLINE vec guarded_fma(bool careful, vec g, vec d, vec sum) {
    return vec_fma(g, __builtin_expect(careful, 0) ? unless_dead(g, d) : d, sum);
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

/* ---- The products of products.h, for where one operand is an adjoint ---- */

/* Sums each NaN among the results of a `multiply` again, without its dead terms. */
void drop_dead_terms(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                     const real *packed, int64_t k, int64_t n, int64_t depth);

ALWAYS_INLINE void multiply_adjoint(const struct rows *at, struct view out, struct view in, const real *packed,
                                    int64_t k, int64_t n) {
    multiply(at, out, in, packed, k, n);
    if (at->careful) drop_dead_terms(at, out.start, out.stride, in.start, in.stride, packed, k, n, DEPTH);
}

ALWAYS_INLINE void multiply_adjoint_step(const struct rows *at, struct view out, struct view in, const real *packed,
                                         const int k, const int n) {
    multiply_step(at, out, in, packed, k, n);
    if (at->careful) drop_dead_terms(at, out.start, out.stride, in.start, in.stride, packed, k, n, step_depth(k, n));
}

void drop_dead_matrix_terms(real *out, int64_t out_pitch, const real *a, int64_t a_down, int64_t a_across,
                            const real *b, int64_t b_pitch, int64_t m, int64_t k, int64_t n);

ALWAYS_INLINE void multiply_adjoint_matrices(const struct rows *at, real *out, int64_t out_pitch, const real *a,
                                             int64_t a_down, int64_t a_across, const real *b, int64_t b_pitch,
                                             const int m, const int k, const int n) {
    multiply_matrices(out, out_pitch, a, a_down, a_across, b, b_pitch, m, k, n);
    if (at->careful) drop_dead_matrix_terms(out, out_pitch, a, a_down, a_across, b, b_pitch, m, k, n);
}

enum adjoint { ADJOINT_LEFT, ADJOINT_RIGHT, ADJOINT_NEITHER };

/* Only a zero gradient kills a term. A zero value does not hide a gradient that is not finite. */
ALWAYS_INLINE vec adjoint_fma(enum adjoint adjoint, vec left, vec right, vec sum) {
    return vec_fma(adjoint == ADJOINT_RIGHT ? unless_dead(right, left) : left,
                   adjoint == ADJOINT_LEFT ? unless_dead(left, right) : right, sum);
}

/* As add_outer_sum. */
void add_live_outer_sum(const struct rows *at, const struct outer_sum *terms, enum adjoint adjoint);

/* sum[m][n] += outer(a[m], b[n]), for all rows: the gradient by a matrix of weights. */
ALWAYS_INLINE void add_outer_products(const struct rows *at, real *sum, struct view a, struct view b, int64_t m,
                                      int64_t n, enum adjoint adjoint) {
    const struct outer_sum terms = {sum, a.start, b.start, PAD(n), a.stride, 1, b.stride, at->count, m, n};
    add_live_outer_sum(at, &terms, adjoint);
    team_wait(&at->team);
}

/* What the terms of one tuned product are: all the rows at one of the k, or all the k in one row. */
enum term_order { ACROSS_ROWS, ROW_BY_ROW };

/* sum[m][n] += transpose(a[k][m]) @ b[k][n], for all rows. The elements of a may lie at any two strides. */
void add_matrix_products(const struct rows *at, real *sum, int64_t pitch, struct view a, int64_t a_down,
                         int64_t a_across, struct view b, int64_t b_pitch, int64_t m, int64_t k, int64_t n,
                         enum adjoint adjoint, enum term_order order);

#endif
