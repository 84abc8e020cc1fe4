/* The package's `pack` and `fill_table`, for the program that works out an export's constants. It has no vectors, and
 * each of its panels is one column, so packed weights [k][n] lie as [n][k]. */
#include "one_row.h"

enum orientation { AS_IT_IS, TRANSPOSED };

ALWAYS_INLINE void copy_matrix(real *to, ptrdiff_t down, ptrdiff_t across, const real *from, ptrdiff_t pitch,
                               ptrdiff_t rows, ptrdiff_t columns, enum orientation orientation) {
    for (ptrdiff_t i = 0; i < rows; i++) {
        for (ptrdiff_t j = 0; j < columns; j++)
            to[orientation == TRANSPOSED ? j * down + i * across : i * down + j * across] = from[i * pitch + j];
    }
}

#define pack(at, to, k, row, column, ...) copy_matrix((to) + (row) + (column) * (k), 1, k, __VA_ARGS__)
#define narrow_if_int8(at, packed, k, n) ((void)0) /* that is done in Python */
#define fill_table(at, to, n, column, ...) copy_matrix((to) + (column), n, 1, __VA_ARGS__)
