/* Products with a one-hot vector, which is held as its label. The label -1 stands for a vector of zeros. */
#ifndef RNNGEN_LABELS_H
#define RNNGEN_LABELS_H

#include <stdbool.h>

#include "simd.h"

ALWAYS_INLINE bool is_class(real label, ptrdiff_t classes) { return label >= 0 && label < (real)classes; }

/* out[n] = table[label][n], where the table's rows are `pitch` apart. */
ALWAYS_INLINE void look_up(real *out, const real *table, ptrdiff_t pitch, real label, ptrdiff_t classes, ptrdiff_t n) {
    const real *entry = is_class(label, classes) ? table + (ptrdiff_t)label * pitch : NULL;
    for (ptrdiff_t j = 0; j < n; j += LANES) vec_store(out + j, entry ? vec_load(entry + j) : vec_splat(0));
}

/* values[label], where the values are `stride` apart. */
ALWAYS_INLINE real element_at(const real *values, ptrdiff_t stride, real label, ptrdiff_t classes) {
    return is_class(label, classes) ? values[(ptrdiff_t)label * stride] : 0;
}

#endif
