/* Arithmetic on counts of rows and bytes. */
#ifndef RNNGEN_COUNTING_H
#define RNNGEN_COUNTING_H

#include <stdint.h>

#define BEYOND_ANY_MEMORY ((int64_t)1 << 48) /* sizes stop growing here, so that none overflows */

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
static inline int64_t whole_cache_lines(int64_t bytes) { return (bytes + 63) & ~(int64_t)63; }

static inline int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? BEYOND_ANY_MEMORY : least(product, BEYOND_ANY_MEMORY);
}

#endif
