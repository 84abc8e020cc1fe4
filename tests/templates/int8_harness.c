/* Reads cases of int8 products, and writes their results: int32 rows, k, n and members, weights[n][k], in[rows][k].
 * Each array has just its size, so that a sanitizer sees any access beyond it. */
#include <stdio.h>
#include <stdlib.h>

#include "products.h"

void barrier_wait(struct barrier *barrier, int64_t size) { (void)barrier, (void)size; }

static real *read_reals(size_t count) {
    real *values = malloc(count * sizeof(real));
    if (fread(values, sizeof(real), count, stdin) != count) exit(1);
    return values;
}

int main(void) {
    for (int32_t size[4], step = 0; fread(size, sizeof size, 1, stdin); step++) {
        const int rows = size[0], k = size[1], n = size[2], members = size[3];
        real *weights = read_reals((size_t)(n * k)), *in = read_reals((size_t)(rows * k));
        real *packed = calloc((size_t)PACKED(k, n), sizeof(real)), *out = malloc((size_t)(rows * PAD(n)) * sizeof(real));
        struct rows at = {.count = rows, .step = step, .int8 = true, .team = {0, 1, NULL}};
        pack(&at, packed, k, 0, 0, weights, k, n, k, TRANSPOSED);
        narrow_packed(packed, k, n);
        for (at.team.size = members; at.team.rank < members; at.team.rank++)
            multiply_int8(&at, out, PAD(n), in, k, packed, k, n);
        for (int row = 0; row < rows; row++) fwrite(out + row * PAD(n), sizeof(real), (size_t)n, stdout);
        free(weights), free(in), free(packed), free(out);
    }
    return 0;
}
