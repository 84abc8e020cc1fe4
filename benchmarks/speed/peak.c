/* Independent multiply-adds on registers: the most that one core can do. */
#define REAL_BITS 32
#include "simd.h"

#define SUMS (REGISTERS * 3 / 4)

/* Returns the number of floating-point operations done. */
double multiply_adds(int64_t rounds, real *result) {
    const vec a = vec_splat(result[0]), b = vec_splat(result[1]);
    vec sums[SUMS];
#pragma GCC unroll 32
    for (int i = 0; i < SUMS; i++) sums[i] = vec_splat(result[0] + (real)i);
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 32
        for (int i = 0; i < SUMS; i++) sums[i] = vec_fma(sums[i], a, b);
    }
#pragma GCC unroll 32
    for (int i = 0; i < SUMS; i++) result[2] += vec_sum(sums[i]);
    return 2.0 * LANES * SUMS * (double)rounds;
}
