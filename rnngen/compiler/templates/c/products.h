/* Matrix products. Vectors run along the columns of the result, and the left operand is broadcast. */
#ifndef RNNGEN_PRODUCTS_H
#define RNNGEN_PRODUCTS_H

#include "views.h"

/* Packed weights [k][n] are panels one vector wide, [n / LANES][k][LANES], a cache line apart. */
#define PANEL(k) ((int64_t)(k) * LANES + CACHE_LINE)
#define PACKED(k, n) (PAD(n) / LANES * PANEL(k))

enum orientation { AS_IT_IS, TRANSPOSED };

/* Copies from[rows][columns], whose rows are `pitch` apart, to (row, column) of the packed weights [k][]. */
void pack(const struct rows *at, real *to, int64_t k, int64_t row, int64_t column, const real *from, int64_t pitch,
          int64_t rows, int64_t columns, enum orientation orientation);

/* Whether a product is in int8. The sizes are as in rnngen's schedule/int8.py. */
ALWAYS_INLINE bool is_int8(const struct rows *at, int64_t k, int64_t n) {
    return REAL_BITS == 32 && k >= 8 && k * n >= 256 && __builtin_expect(at->int8, 0);
}

void narrow_packed(real *packed, int64_t k, int64_t n);
void multiply_int8(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                   const real *packed, int64_t k, int64_t n);

/* Once all of it is packed. Weights are frozen by one thread. */
ALWAYS_INLINE void narrow_if_int8(const struct rows *at, real *packed, int64_t k, int64_t n) {
    if (is_int8(at, k, n)) narrow_packed(packed, k, n);
}

/* As `pack`, into a table [][n] with a row for each label, but only the rows that the call will look up. */
void fill_table(const struct rows *at, real *to, int64_t n, int64_t column, const real *from, int64_t pitch,
                int64_t rows, int64_t columns, enum orientation orientation);

/* out[columns][rows] = the transpose of one row's matrix. */
void transpose_matrix(real *out, int64_t out_pitch, const real *from, int64_t pitch, int64_t rows, int64_t columns);

/* How many terms of a product are summed at a time, before that sum is added to the earlier ones.
 * That much of a strip of weights stays in the L1 cache. */
#define DEPTH 128
#define SUMS_IN_FLIGHT 12

void multiply_tiled(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                    const real *packed, int64_t k, int64_t n, int64_t depth);

/* out[row][n] = in[row][k] @ packed[k][n], for all rows of a chunk. */
ALWAYS_INLINE void multiply(const struct rows *at, struct view out, struct view in, const real *packed, int64_t k,
                            int64_t n) {
    if (is_int8(at, k, n)) {
        multiply_int8(at, out.start, out.stride, in.start, in.stride, packed, k, n);
    } else {
        multiply_tiled(at, out.start, out.stride, in.start, in.stride, packed, k, n, DEPTH);
    }
}

/* One row times `vectors` panels, with all `runs` runs of `depth` terms side by side. */
ALWAYS_INLINE void multiply_row(real *out, const real *in, const real *packed, const int k, const int depth,
                                const int runs, const int vectors) {
    vec sums[SUMS_IN_FLIGHT];
    VEC_UNROLL
    for (int i = 0; i < runs * vectors; i++) sums[i] = vec_splat(0);
    for (int64_t term = 0; term < depth && term < k; term++) {
        VEC_UNROLL
        for (int run = 0; run < runs; run++) {
            if (k % depth && term + run * depth >= k) break;
            const vec left = vec_splat(in[term + run * depth]);
            const real *right = packed + (term + run * depth) * LANES;
            vec *sum = sums + run * vectors;
            VEC_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = vec_fma(left, vec_load(right + j * PANEL(k)), sum[j]);
        }
    }
    VEC_UNROLL
    for (int i = vectors; i < runs * vectors; i++) sums[i % vectors] = sums[i] + sums[i % vectors];
    VEC_UNROLL
    for (int j = 0; j < vectors; j++) vec_store(out + j * LANES, sums[j]);
}

/* A lone sequence waits for each result of a step, so a narrow product is cut into runs that can be in flight
 * together. Many rows use the same runs, for the same bits. */
ALWAYS_INLINE int step_depth(const int k, const int n) {
    const int vectors = PAD(n) / LANES, runs = vectors > 4 ? 1 : vectors > 2 ? 2 : 4, share = (k + runs - 1) / runs;
    return share < 16 ? 16 : share > DEPTH ? DEPTH : share;
}

/* As `multiply`, for the rows of a step. For one row, a small product is inlined. */
ALWAYS_INLINE void multiply_step(const struct rows *at, struct view out, struct view in, const real *packed,
                                 const int k, const int n) {
    const int vectors = PAD(n) / LANES, depth = step_depth(k, n), runs = (k + depth - 1) / depth;
    if (is_int8(at, k, n)) {
        multiply_int8(at, out.start, out.stride, in.start, in.stride, packed, k, n);
        return;
    }
    if (at->count > 1 || at->team.size > 1 || (int64_t)k * n > 16384 || runs > 4) {
        multiply_tiled(at, out.start, out.stride, in.start, in.stride, packed, k, n, depth);
        return;
    }
    const int widest = SUMS_IN_FLIGHT / runs, strips = (vectors + widest - 1) / widest;
    const int width = (vectors + strips - 1) / strips, whole = vectors - vectors % width;
    for (int j = 0; j < whole; j += width)
        multiply_row(out.start + j * LANES, in.start, packed + j * PANEL(k), k, depth, runs, width);
    if (whole < vectors)
        multiply_row(out.start + whole * LANES, in.start, packed + whole * PANEL(k), k, depth, runs, vectors - whole);
}

/* sum[m][n] += outer(a[term][m], b[term][n]) for each term. Rows of the sum are `pitch` apart. */
struct outer_sum {
    real *sum;
    const real *a, *b;
    int64_t pitch, a_down, a_across, b_down; /* to the next term, and within a to the next element */
    int64_t terms, m, n;
};

/* Does this thread's share of the m rows, and does not wait for the others. */
void add_outer_sum(const struct rows *at, const struct outer_sum *terms);

void multiply_in_tiles(real *out, int64_t out_pitch, const real *a, int64_t a_down, int64_t a_across, const real *b,
                       int64_t b_pitch, int64_t m, int64_t k, int64_t n);

/* out[m][n] = a[m][k] @ b[k][n], for one row's matrices. The elements of a may lie at any two strides.
 * Choosing tiles would take a tiny product longer than its arithmetic. */
ALWAYS_INLINE void multiply_matrices(real *out, int64_t out_pitch, const real *a, int64_t a_down, int64_t a_across,
                                     const real *b, int64_t b_pitch, const int m, const int k, const int n) {
    if (m > 8 || k > 8 || n > 2 * LANES) {
        multiply_in_tiles(out, out_pitch, a, a_down, a_across, b, b_pitch, m, k, n);
        return;
    }
    for (int j = 0; j < n; j += LANES) {
        for (int i = 0; i < m; i++) {
            vec sum = vec_splat(0);
            VEC_UNROLL
            for (int term = 0; term < k; term++)
                sum = vec_fma(vec_splat(a[i * a_down + term * a_across]), vec_load(b + term * b_pitch + j), sum);
            vec_store(out + i * out_pitch + j, sum);
        }
    }
}

#endif
