/* The package's `pack` and `fill_table`, for the layouts of one_row.h. Each copies in a matrix [rows][columns], or its
 * transpose, and leaves the padding alone. */
#include "one_row.h"

#define AS_IT_IS false
#define TRANSPOSED true

/* Into packed weights [k][n], from their element (row, column) on. */
VEC_INLINE void pack(const struct rows *at, real *to, ptrdiff_t k, ptrdiff_t n, ptrdiff_t row, ptrdiff_t column,
                     const real *from, ptrdiff_t pitch, ptrdiff_t rows, ptrdiff_t columns, bool transposed) {
    const ptrdiff_t rest = n % PANEL_COLUMNS;
    (void)at;
    for (ptrdiff_t i = 0; i < rows; i++) {
        for (ptrdiff_t j = 0; j < columns; j++) {
            const ptrdiff_t down = row + (transposed ? j : i), across = column + (transposed ? i : j);
            const ptrdiff_t within = across % PANEL_COLUMNS, width = across < n - rest ? PANEL_COLUMNS : PAD(rest);
            to[(across - within) * k + down * width + within] = from[i * pitch + j];
        }
    }
}

/* Into a table with rows of n, from its `column` on. */
VEC_INLINE void fill_table(const struct rows *at, real *to, ptrdiff_t n, ptrdiff_t column, const real *from,
                           ptrdiff_t pitch, ptrdiff_t rows, ptrdiff_t columns, bool transposed) {
    (void)at;
    for (ptrdiff_t i = 0; i < rows; i++) {
        for (ptrdiff_t j = 0; j < columns; j++)
            to[column + (transposed ? j * PAD(n) + i : i * PAD(n) + j)] = from[i * pitch + j];
    }
}
