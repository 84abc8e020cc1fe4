/* Running sums within one row. */
#ifndef RNNGEN_CUMSUM_H
#define RNNGEN_CUMSUM_H

#include "simd.h"

/* Of n values. With negative strides it runs from the end. */
ALWAYS_INLINE void running_sum(real *out, ptrdiff_t out_stride, const real *in, ptrdiff_t in_stride, ptrdiff_t n) {
    real earlier = 0, recent = 0; /* two levels keep a long sum accurate */
    for (ptrdiff_t j = 0; j < n; j++) {
        recent += in[j * in_stride];
        out[j * out_stride] = earlier + recent;
        if (j % 256 == 255) earlier = out[j * out_stride], recent = 0;
    }
}

#endif
