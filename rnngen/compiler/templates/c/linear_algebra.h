/* Factors of square matrices, and solutions from them, within one row. They need no memory but their result.
 *
 * One text serves every layout, so that a sequence gets the same bits in each. In a bundle an element is a vec, and
 * each lane has its own pivots. Elsewhere it is a real, which is read into all lanes and written from the first.
 * Products are rounded before they are subtracted, so that rows which are multiples of one another mostly do cancel. */
#ifndef RNNGEN_LINEAR_ALGEBRA_H
#define RNNGEN_LINEAR_ALGEBRA_H

#include <stdbool.h>

#include "maths.h"

/* From one row of a matrix to the next and from one column to the next, in reals. */
struct spacing {
    ptrdiff_t down, across;
    bool bundled;
};

ALWAYS_INLINE struct spacing spaced_reals(ptrdiff_t down, ptrdiff_t across) {
    const struct spacing s = {down, across, false};
    return s;
}

ALWAYS_INLINE struct spacing spaced_vecs(ptrdiff_t down, ptrdiff_t across) {
    const struct spacing s = {down * LANES, across * LANES, true};
    return s;
}

ALWAYS_INLINE struct spacing spaced_crosswise(const struct spacing s) {
    const struct spacing turned = {s.across, s.down, s.bundled};
    return turned;
}

#define ENTRY_AT(start, s, i, j) ((start) + (i) * (s).down + (j) * (s).across)

ALWAYS_INLINE vec get_entry(const real *a, const struct spacing s, ptrdiff_t i, ptrdiff_t j) {
    return s.bundled ? vec_load(ENTRY_AT(a, s, i, j)) : vec_splat(*ENTRY_AT(a, s, i, j));
}

ALWAYS_INLINE void set_entry(real *a, const struct spacing s, ptrdiff_t i, ptrdiff_t j, vec value) {
    if (s.bundled) vec_store(ENTRY_AT(a, s, i, j), value);
    if (!s.bundled) *ENTRY_AT(a, s, i, j) = vec_lane(value, 0);
}

/* a[0][j] -= scale * b[0][j], for j from `first` to before `end`. */
ALWAYS_INLINE void subtract_scaled(real *a, const struct spacing s, vec scale, const real *b, const struct spacing of_b,
                                   ptrdiff_t first, ptrdiff_t end) {
    const ptrdiff_t whole = !s.bundled && s.across == 1 ? (end - first) / LANES * LANES : 0;
    for (ptrdiff_t j = first; j < first + whole; j += LANES) {
        const vec term = of_b.across == 1 ? vec_load(b + j) : vec_gather(b + j * of_b.across, of_b.across, LANES);
        vec_store(a + j, vec_load(a + j) - vec_opaque(scale * term));
    }
    for (ptrdiff_t j = first + whole; j < end; j++)
        set_entry(a, s, 0, j, get_entry(a, s, 0, j) - vec_opaque(scale * get_entry(b, of_b, 0, j)));
}

ALWAYS_INLINE void exchange_where(vec_mask chosen, real *a, const struct spacing s, ptrdiff_t i, ptrdiff_t other,
                                  ptrdiff_t columns) {
    for (ptrdiff_t j = 0; j < columns; j++) {
        const vec upper = get_entry(a, s, i, j), lower = get_entry(a, s, other, j);
        set_entry(a, s, i, j, vec_select(chosen, lower, upper));
        set_entry(a, s, other, j, vec_select(chosen, upper, lower));
    }
}

/* Exchanges row i of a[n][columns] with the row `pivot`, which is i or a later one. */
ALWAYS_INLINE void exchange_rows(real *a, const struct spacing s, ptrdiff_t i, vec pivot, ptrdiff_t n,
                                 ptrdiff_t columns) {
    if (vec_surely_all(vec_eq(pivot, vec_splat((real)i)))) return;
    const ptrdiff_t first = s.bundled ? i + 1 : (ptrdiff_t)vec_lane(pivot, 0), end = s.bundled ? n : first + 1;
    for (ptrdiff_t other = first; other < end && other < n; other++)
        exchange_where(vec_eq(pivot, vec_splat((real)other)), a, s, i, other, columns);
}

/* factors[n + 1][n] = U, with L below its diagonal, and then the row that each row of a[n][n] was exchanged with. */
ALWAYS_INLINE void factor_lu(void *factors, const struct spacing s, const void *a, const struct spacing of_a,
                             const ptrdiff_t n) {
    real *const lu = (real *)factors;
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < n; j++) set_entry(lu, s, i, j, get_entry((const real *)a, of_a, i, j));
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        vec largest = vec_abs(get_entry(lu, s, j, j)), pivot = vec_splat((real)j);
        for (ptrdiff_t i = j + 1; i < n; i++) {
            const vec size = vec_abs(get_entry(lu, s, i, j));
            const vec_mask is_larger = vec_gt(size, largest);
            largest = vec_select(is_larger, size, largest);
            pivot = vec_select(is_larger, vec_splat((real)i), pivot);
        }
        set_entry(lu, s, n, j, pivot);
        exchange_rows(lu, s, j, pivot, n, n);
        /* A column of zeros has nothing to eliminate, and must leave the determinant 0 and not NaN. */
        const vec divisor = vec_select(vec_eq(largest, vec_splat(0)), vec_splat(1), get_entry(lu, s, j, j));
        for (ptrdiff_t i = j + 1; i < n; i++) {
            const vec multiple = vec_opaque(get_entry(lu, s, i, j) / divisor);
            set_entry(lu, s, i, j, multiple);
            subtract_scaled(ENTRY_AT(lu, s, i, 0), s, multiple, ENTRY_AT(lu, s, j, 0), s, j + 1, n);
        }
    }
}

/* Solves in place for x[n][k], with the lower or the upper triangle of t[n][n], whose diagonal may stand for ones. */
ALWAYS_INLINE void solve_triangle(real *x, const struct spacing s, const real *t, const struct spacing of_t,
                                  const ptrdiff_t n, const ptrdiff_t k, const bool lower, const bool unit) {
    for (ptrdiff_t done = 0; done < n; done++) {
        const ptrdiff_t j = lower ? done : n - 1 - done, first = lower ? j + 1 : 0, end = lower ? n : j;
        for (ptrdiff_t column = 0; column < k && !unit; column++)
            set_entry(x, s, j, column, get_entry(x, s, j, column) / get_entry(t, of_t, j, j));
        if (s.across == 1) { /* along whichever axis lies in order */
            for (ptrdiff_t i = first; i < end; i++)
                subtract_scaled(ENTRY_AT(x, s, i, 0), s, get_entry(t, of_t, i, j), ENTRY_AT(x, s, j, 0), s, 0, k);
        } else {
            for (ptrdiff_t column = 0; column < k; column++)
                subtract_scaled(ENTRY_AT(x, s, 0, column), spaced_crosswise(s), get_entry(x, s, j, column),
                                ENTRY_AT(t, of_t, 0, j), spaced_crosswise(of_t), first, end);
        }
    }
}

/* solution[n][k] = the inverse of the matrix that has these factors, or of its transpose, times b[n][k].
 * If `careful`, b is a gradient, and a column of zeros gives zeros whatever the factors are: see dead_terms.h. */
ALWAYS_INLINE void solve_lu(void *solution, const struct spacing s, const void *factors, const struct spacing of_lu,
                            const void *right_side, const struct spacing of_b, const ptrdiff_t n, const ptrdiff_t k,
                            const bool transposed, const bool careful) {
    real *const x = (real *)solution;
    const real *const lu = (const real *)factors, *const b = (const real *)right_side;
    const vec zero = vec_splat(0);
    vec_mask is_singular = vec_to_bits(zero);
    for (ptrdiff_t i = 0; i < n; i++) is_singular |= vec_eq(get_entry(lu, of_lu, i, i), zero);
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < k; j++) set_entry(x, s, i, j, vec_nan_where(is_singular, get_entry(b, of_b, i, j)));
    }
    const struct spacing of_t = transposed ? spaced_crosswise(of_lu) : of_lu;
    for (ptrdiff_t i = 0; i < n && !transposed; i++) exchange_rows(x, s, i, get_entry(lu, of_lu, n, i), n, k);
    solve_triangle(x, s, lu, of_t, n, k, true, !transposed);
    solve_triangle(x, s, lu, of_t, n, k, false, transposed);
    for (ptrdiff_t i = n - 1; i >= 0 && transposed; i--) exchange_rows(x, s, i, get_entry(lu, of_lu, n, i), n, k);
    for (ptrdiff_t j = 0; j < k && careful; j++) {
        vec_mask is_live = vec_to_bits(zero);
        for (ptrdiff_t i = 0; i < n; i++) is_live |= ~vec_eq(get_entry(b, of_b, i, j), zero);
        for (ptrdiff_t i = 0; i < n; i++) {
            const vec value = get_entry(x, s, i, j); /* a zero keeps its sign, as in a run without care */
            set_entry(x, s, i, j, vec_select(is_live | vec_eq(value, zero), value, zero));
        }
    }
}

/* factor[n][n] = the lower Cholesky factor of the symmetric part of a[n][n]. */
ALWAYS_INLINE void factor_cholesky(void *factor, const struct spacing s, const void *matrix, const struct spacing of_a,
                                   const ptrdiff_t n) {
    real *const l = (real *)factor;
    const real *const a = (const real *)matrix;
    const vec zero = vec_splat(0), half = vec_splat((real)0.5);
    vec_mask has_failed = vec_to_bits(zero);
    /* It is worked out transposed, in the upper triangle, where its columns lie in order. */
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = i; j < n; j++)
            set_entry(l, s, i, j, half * (get_entry(a, of_a, i, j) + get_entry(a, of_a, j, i)));
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        has_failed |= ~vec_gt(get_entry(l, s, j, j), zero);
        const vec root = vec_sqrt(get_entry(l, s, j, j));
        set_entry(l, s, j, j, root);
        for (ptrdiff_t i = j + 1; i < n; i++) set_entry(l, s, j, i, get_entry(l, s, j, i) / root);
        for (ptrdiff_t i = j + 1; i < n; i++)
            subtract_scaled(ENTRY_AT(l, s, i, 0), s, get_entry(l, s, j, i), ENTRY_AT(l, s, j, 0), s, i, n);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = i; j < n; j++) {
            const vec value = get_entry(l, s, i, j);
            set_entry(l, s, i, j, zero);
            set_entry(l, s, j, i, vec_nan_where(has_failed, value));
        }
    }
}

#endif
