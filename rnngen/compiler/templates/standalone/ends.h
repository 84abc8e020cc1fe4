/* What a pass over a whole sequence leaves at its end: totals, and the last values of its delays. */
#include "one_row.h"

/* Totals are doubles, or a long sequence would lose its small terms. They lie among reals, and so are copied. */
#define DOUBLE ((int)(sizeof(double) / sizeof(real)))

ALWAYS_INLINE double read_total(const real *totals, ptrdiff_t j) {
    double total;
    memcpy(&total, totals + j * DOUBLE, sizeof total);
    return total;
}

ALWAYS_INLINE void add_to_totals(const struct rows *at, real *totals, const real *terms, ptrdiff_t n) {
    (void)at;
    for (ptrdiff_t j = 0; j < n; j++) {
        const double total = read_total(totals, j) + (double)terms[j];
        memcpy(totals + j * DOUBLE, &total, sizeof total);
    }
}

ALWAYS_INLINE void round_totals(real *out, const real *totals, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j++) out[j] = (real)read_total(totals, j);
}

/* out[n] = the sum of the steps that a ring holds, which are the sequence's last if it `looks_back`, else its first. */
ALWAYS_INLINE void final_value(const struct rows *at, real *out, const real *ring, size_t slots, size_t stride,
                               bool looks_back, ptrdiff_t n) {
    const size_t earliest = looks_back ? at->clock->steps % slots + 1 : 0;
    for (size_t i = 0; i + 1 < slots; i++) {
        const real *slot = ring + (earliest + i) % slots * stride;
        for (ptrdiff_t j = 0; j < n; j++) out[j] = i ? out[j] + slot[j] : slot[j];
    }
}
