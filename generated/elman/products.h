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

/* out[columns][rows] = the transpose of one row's matrix. */
static inline void transpose_matrix(real *out, const real *from, int64_t from_stride, int64_t rows, int64_t columns) {
    pack(&(struct team){0, 1, NULL}, out, PAD(rows), LANES, 0, 0, from, from_stride, rows, columns, true);
}

/* out[row][n] = in[row][k] @ packed[k][n], for all rows. */
void multiply(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
              const real *packed, int64_t k, int64_t n);

/* sum[m][n] += outer(a[row][m], b[row][n]), for all rows. */
void add_outer_products(const struct rows *at, real *sum, const real *a, int64_t a_stride, const real *b,
                        int64_t b_stride, int64_t m, int64_t n);

/* out[m][n] = a[m][k] @ b[k][n], for one row's matrices. */
void multiply_matrices(real *out, const real *a, int64_t a_stride, const real *b, int64_t b_stride, int64_t m,
                       int64_t k, int64_t n);

#endif
