/* The loops are written for a batch of rows and a team of threads. Here there is one row, the current step
 * of one sequence, and one thread, so once they are inlined all of that folds away. */
#include <stdbool.h>

#include "simd.h"

#define STRIDE(n) PAD(n)
#define team_wait(team) ((void)(team))

#ifdef __cplusplus
#define ALIGNED alignas(VECTOR_BYTES)
#else
#define ALIGNED _Alignas(VECTOR_BYTES)
#endif

/* One copy of a step's code serves every block size, so all give the same bits. */
#if defined(__clang__)
#define ONE_COPY __attribute__((noinline, flatten))
#elif defined(__GNUC__)
#define ONE_COPY __attribute__((noinline, noclone, flatten))
#else
#define ONE_COPY
#endif

#if LANES > 1
#define UNROLL_VECTORS VEC_UNROLL
#else
#define UNROLL_VECTORS
#endif

typedef int32_t label_type;

struct rows {
    int first, end, chunk, team;
    int sequence[1], place[1], lengths[1];
    const struct clock *clock;
};

#define ONE_ROW(clock) {0, 1, 0, 0, {0}, {0}, {1}, clock}

/* A line is a ring of `slots` steps, one more than its delay. The clock counts steps modulo each such number. */
#define line_slot(at, offset, slots) (((at)->clock->modulo_##slots + (uint32_t)((offset) + (slots))) % (slots))

/* The same address, with nothing known of what lies there. A weight may be infinite, as log(0) is. */
ALWAYS_INLINE const char *opaque_address(const void *address) {
#ifdef VEC_WARY
    if (vec_is_wary()) __asm__("" : "+r"(address));
#endif
    return (const char *)address;
}

/* The caller may leave out an output. */
ALWAYS_INLINE real *optional(real *array, size_t offset) { return array ? array + offset : NULL; }

/* A scalar is in every lane. */
#define load_across(base, stride, index, row, n) vec_splat(*(base))
#define store_across(base, stride, index, row, n, v) ((void)(*(base) = vec_lane(v, 0)))

ALWAYS_INLINE void copy_values(real *to, const real *from, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j += LANES) vec_store_first(to + j, vec_load_first(from + j, n - j), n - j);
}

/* Puts the boundary value, [m][n] with its lines `pitch` apart, in every slot. */
ALWAYS_INLINE void fill_ring(real *ring, ptrdiff_t slots, ptrdiff_t stride, const real *boundary, ptrdiff_t pitch,
                             ptrdiff_t m, ptrdiff_t n) {
    for (ptrdiff_t slot = 0; slot < slots; slot++) {
        for (ptrdiff_t i = 0; i < m; i++) copy_values(ring + slot * stride + i * PAD(n), boundary + i * pitch, n);
    }
}
