/* The loops are written for a batch of rows and a team of threads. Here there is one row, the current step
 * of one sequence, and one thread, so once they are inlined all of that folds away. */
#include "simd.h"

#define STRIDE(n) PAD(n)
#define team_wait(team) ((void)(team))

#ifdef __cplusplus
#define ALIGNED alignas(VECTOR_BYTES)
#else
#include <stdbool.h>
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

typedef int32_t label_type;

struct rows {
    int first, end, chunk, team;
    int sequence[1], place[1], lengths[1];
    const struct clock *clock;
};

#define ONE_ROW(clock) {0, 1, 0, 0, {0}, {0}, {1}, clock}

/* A line is a ring of `slots` steps, one more than its delay. The clock counts steps modulo each such number. */
#define line_slot(at, offset, slots) (((at)->clock->modulo_##slots + (uint32_t)((offset) + (slots))) % (slots))

/* The caller may leave out an output. */
ALWAYS_INLINE real *optional(real *array, size_t offset) { return array ? array + offset : NULL; }

/* A scalar is in every lane. */
#define load_across(base, stride, index, row, n) vec_splat(*(base))
#define store_across(base, stride, index, row, n, v) ((void)(*(base) = vec_lane(v, 0)))

ALWAYS_INLINE void copy_values(real *to, const real *from, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j += LANES) vec_store_first(to + j, vec_load_first(from + j, n - j), n - j);
}

/* Puts the boundary value, [m][n] with its lines `pitch` apart, in every slot. */
ALWAYS_INLINE void fill_line(real *ring, ptrdiff_t slots, ptrdiff_t stride, const real *boundary, ptrdiff_t pitch,
                             ptrdiff_t m, ptrdiff_t n) {
    for (ptrdiff_t slot = 0; slot < slots; slot++) {
        for (ptrdiff_t i = 0; i < m; i++) copy_values(ring + slot * stride + i * PAD(n), boundary + i * pitch, n);
    }
}

/* Where the processor's mode is out of reach, this keeps a decaying state from staying denormal. */
ALWAYS_INLINE void flush_slot(real *slot, ptrdiff_t n) {
    const real least = VEC_BY_PRECISION(0x1p-126f, 0x1p-1022);
    for (ptrdiff_t j = 0; j < n; j++) slot[j] = slot[j] > -least && slot[j] < least ? 0 : slot[j];
}

/* Changing the mode takes time, and audio hosts have often set it already. */
ALWAYS_INLINE vec_mode begin_flushing(void) {
    vec_mode mode;
    VEC_GET_MODE(mode);
    if (~mode & VEC_FLUSH_BITS) vec_restore_mode(mode | VEC_FLUSH_BITS);
    return mode;
}

ALWAYS_INLINE void end_flushing(vec_mode mode) {
    if (~mode & VEC_FLUSH_BITS) vec_restore_mode(mode);
}
