/* The caller may leave out an array: it is then not written, or reads as zero. */
#ifndef RNNGEN_OPTIONAL_H
#define RNNGEN_OPTIONAL_H

#include "simd.h"

ALWAYS_INLINE real *optional(const real *array, ptrdiff_t offset) { return array ? (real *)array + offset : NULL; }

/* The first n lanes, which lie `stride` apart from `offset` on. */
ALWAYS_INLINE vec load_optional(const real *array, ptrdiff_t offset, ptrdiff_t stride, ptrdiff_t n) {
    if (!array) return vec_splat(0);
    if (stride == 0) return vec_splat(array[offset]);
    return stride == 1 ? vec_load_first(array + offset, n) : vec_gather(array + offset, stride, n);
}

ALWAYS_INLINE void store_optional(real *array, ptrdiff_t offset, ptrdiff_t stride, vec v, ptrdiff_t n) {
    if (array && stride == 1) vec_store_first(array + offset, v, n);
    if (array && stride != 1) vec_scatter(array + offset, stride, v, n);
}

#endif
