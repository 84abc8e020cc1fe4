/* The VNNI instructions make int8 products twice as fast, but only some CPUs of each vector width have them. So a
 * portable binary has int8.c twice for each width, and asks the CPU. The bits are the same. */
#ifndef RNNGEN_INT8_VNNI_H
#define RNNGEN_INT8_VNNI_H

#include "products.h"

#if defined(RNNGEN_CHOOSE_VNNI) && REAL_BITS == 32 && (defined(VEC_AVX512) || defined(VEC_AVX))
#define CHOOSES_VNNI

bool cpu_has_vnni(void);
void narrow_packed_with_vnni(real *packed, int64_t k, int64_t n);
void multiply_int8_with_vnni(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                             const real *packed, int64_t k, int64_t n);
#endif

#endif
