/* For verification only: int8 products stated as plainly as can be, on the packed weights of a float32 export.
 * They are float32's own products until `rounds_to_int8` is set. */
#include "products.h"

#define TWIN_PIECE 4096

RNNGEN_EXPORTED int rounds_to_int8 = 0;

/* The greater of the two, or a NaN from `value` if that is not finite. */
static real twin_greater(real so_far, real value) {
    return !isfinite(value) ? value - value : isnan(so_far) || so_far > value ? so_far : value;
}

static real twin_piece(const real *in, const real *weights, ptrdiff_t down, ptrdiff_t terms) {
    real above = 0, below = 0, largest = 0;
    for (ptrdiff_t i = 0; i < terms; i++) {
        above = twin_greater(above, in[i]), below = twin_greater(below, -in[i]);
        largest = twin_greater(largest, fabsf(weights[i * down]));
    }
    const real span = above + below;
    if (!isfinite(span) || !isfinite(largest)) return NAN;
    if (span < 0x1p-110f || largest < 0x1p-110f) return 0;
    int exponent;
    const real fraction = frexpf(largest / 127, &exponent), scale = ldexpf(ceilf(fraction * 256), exponent - 8);
    long sum = 0;
    for (ptrdiff_t i = 0; i < terms; i++) sum += lrintf(in[i] * (254 / span)) * lrintf(weights[i * down] / scale);
    return (real)sum * scale * (span * (1.0f / 254));
}

NOT_INLINED static void twin_product(real *out, const real *in, const real *packed, ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t rest = n % PANEL_COLUMNS;
    for (ptrdiff_t j = 0; j < PAD(n); j++) {
        const ptrdiff_t within = j % PANEL_COLUMNS, down = j < n - rest ? PANEL_COLUMNS : PAD(rest);
        const real *column = packed + (j - within) * k + within;
        out[j] = 0;
        for (ptrdiff_t i = 0; i < k; i += TWIN_PIECE)
            out[j] += twin_piece(in + i, column + i * down, down, k - i < TWIN_PIECE ? k - i : TWIN_PIECE);
    }
}

#define multiply_either_way(at, ...) (rounds_to_int8 ? twin_product(__VA_ARGS__) : multiply(at, __VA_ARGS__))
