/* Multiplies matrices of every small shape, so that each tile and each pairing of tiles runs. Prints the
 * number of products, having exited at the first wrong one. Small whole numbers keep the sums exact. */
#include <stdio.h>
#include <stdlib.h>

#include "products.h"

static real *matrix(int64_t size) {
    real *values = malloc((size_t)size * sizeof(real));
    for (int64_t index = 0; index < size; index++) values[index] = (real)(rand() % 7 - 3);
    return values;
}

static bool is_right(int64_t m, int64_t k, int64_t n, bool by_columns) {
    real *a = matrix(m * k), *b = matrix(k * n), *c = matrix(m * n);
    const int64_t down = by_columns ? 1 : k, across = by_columns ? m : 1;
    multiply_in_tiles(c, n, a, down, across, b, n, m, k, n);
    bool right = true;
    for (int64_t index = 0; index < m * n; index++) {
        real sum = 0;
        for (int64_t term = 0; term < k; term++) sum += a[index / n * down + term * across] * b[term * n + index % n];
        right &= c[index] == sum;
    }
    free(a);
    free(b);
    free(c);
    return right;
}

int main(void) {
    int count = 0;
    for (int m = 1; m <= 20; m++) {
        for (int vectors = 1; vectors <= 18; vectors++, count++) {
            const int k = m == vectors ? 130 : 3;
            if (!is_right(m, k, vectors * LANES, false) || !is_right(m, k, vectors * LANES, true))
                return fprintf(stderr, "wrong at %d rows, %d vectors\n", m, vectors);
        }
    }
    printf("%d\n", count);
    return 0;
}
