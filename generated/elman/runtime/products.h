/* Matrix products. Vectors run along the columns of the result, and the left operand is broadcast. */
#ifndef RNNGEN_PRODUCTS_H
#define RNNGEN_PRODUCTS_H

#include "rows.h"

/* Packed weights [k][n] are panels one vector wide, [n / LANES][k][LANES], a cache line apart. */
#define PANEL(k) ((int64_t)(k) * LANES + CACHE_LINE)
#define PACKED(k, n) (PAD(n) / LANES * PANEL(k))

/* Copies the matrix from[rows][columns], or its transpose, to (row, column) of another. In that one the
 * next row is `down` further on and the next LANES columns `across`: (LANES, PANEL(k)) packs it, and
 * (its row stride, LANES) leaves it plain. */
void pack(const struct team *team, real *to, int64_t down, int64_t across, int64_t row, int64_t column,
          const real *from, int64_t from_stride, int64_t rows, int64_t columns, bool transpose);

/* Likewise into a table with a row for each label, but only the rows that the call will look up. */
void pack_table(const struct rows *at, real *to, int64_t down, int64_t column, const real *from, int64_t from_stride,
                int64_t rows, int64_t columns, bool transpose);

/* out[columns][rows] = the transpose of one row's matrix. */
static inline void transpose_matrix(real *out, int64_t out_stride, const real *from, int64_t from_stride, int64_t rows,
                                    int64_t columns) {
    pack(&(struct team){0, 1, NULL}, out, out_stride, LANES, 0, 0, from, from_stride, rows, columns, true);
}

/* How many terms of a product are summed at a time, before that sum is added to the earlier ones.
 * That much of a strip of weights stays in the L1 cache. */
#define DEPTH 128
#define SUMS_IN_FLIGHT 12

void multiply_tiled(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                    const real *packed, int64_t k, int64_t n, int64_t depth);

/* out[row][n] = in[row][k] @ packed[k][n], for all rows of a chunk. */
static inline void multiply(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                            const real *packed, int64_t k, int64_t n) {
    multiply_tiled(at, out, out_stride, in, in_stride, packed, k, n, DEPTH);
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

/* The same for the rows of a step. A lone sequence waits for each result, so there a small product is inlined,
 * and a narrow one is cut into runs that can be in flight together. Many rows use the same runs, for the same bits. */
ALWAYS_INLINE void multiply_step(const struct rows *at, real *out, int64_t out_stride, const real *in,
                                 int64_t in_stride, const real *packed, const int k, const int n) {
    const int vectors = PAD(n) / LANES,
              wanted = vectors > 4   ? 1
                       : vectors > 2 ? 2
                                     : 4,
              share = (k + wanted - 1) / wanted;
    const int depth = share < 16 ? 16 : share > DEPTH ? DEPTH : share, runs = (k + depth - 1) / depth;
    if (at->count > 1 || at->team.size > 1 || (int64_t)k * n > 16384 || runs > 4) {
        multiply_tiled(at, out, out_stride, in, in_stride, packed, k, n, depth);
        return;
    }
    const int widest = SUMS_IN_FLIGHT / runs, strips = (vectors + widest - 1) / widest;
    const int width = (vectors + strips - 1) / strips, whole = vectors - vectors % width;
    for (int j = 0; j < whole; j += width)
        multiply_row(out + j * LANES, in, packed + j * PANEL(k), k, depth, runs, width);
    if (whole < vectors)
        multiply_row(out + whole * LANES, in, packed + whole * PANEL(k), k, depth, runs, vectors - whole);
}

/* sum[m][n] += outer(a[row][m], b[row][n]) for so many rows, in this thread's share of the m lines. */
void add_outer_products(const struct rows *at, real *sum, const real *a, int64_t a_stride, const real *b,
                        int64_t b_stride, int64_t rows, int64_t m, int64_t n);

/* out[m][n] = a[m][k] @ b[k][n], for one row's matrices. */
void multiply_matrices(real *out, const real *a, int64_t a_stride, const real *b, int64_t b_stride, int64_t m,
                       int64_t k, int64_t n);

#endif
