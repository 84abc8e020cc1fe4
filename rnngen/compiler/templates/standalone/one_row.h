/* The package's rows.h and views.h for an export. There is one row, the current step of one sequence, and one thread,
 * so a view is only a pointer. */
#include <stdbool.h>

#include "simd.h"

#define STRIDE(n) PAD(n)

/* Packed weights [k][n] are panels [k][PANEL_COLUMNS], and then what is left as [k][PAD(n % PANEL_COLUMNS)]. */
#define PACKED(k, n) ((k) * PAD(n))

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

/* A long step stays in pieces, since one huge function would take too long to compile. */
#ifdef __GNUC__
#define NOT_INLINED __attribute__((noinline))
#else
#define NOT_INLINED
#endif

#if LANES > 1
#define UNROLL_VECTORS VEC_UNROLL
#else
#define UNROLL_VECTORS
#endif

struct rows {
    const struct memory *memory;
    const struct arrays *arrays;
    const struct clock *clock;
};

#define FOR_EACH_ROW
#define ONCE
#define FOR_ROWS_IN_LANES
#define INDEPENDENTLY(each) for (const struct rows *each = at; each; each = NULL)

#define ROW(name) (VIEW_##name)
#define ROWS(name) (VIEW_##name)
#define SHARED(name) (VIEW_##name)
#define ARRAY(name) (at->arrays->name)
#define LABEL(name) ((real)(*at->arrays->name < 0 ? -1 : *at->arrays->name))
#define THIS_STEP (at->clock->step)
#define WAS_PASSED(name) 0 /* a sequence starts from its boundary values */

#define shared_row(start) (start)
#define rows_from(start, first, stride) (start)
#define rows_by_place(start, stride) (start)
#define rows_by_sequence(start, stride) (start)
#define rows_of_step(start, step, slots, stride) ((start) + delay_slot(at, step, slots) * (stride))
#define optional_rows(view) (view)
#define shifted(view, offset) ((view) + (offset))

/* A delay is a ring of `slots` steps, one more than it looks back. The clock counts steps modulo each such number. */
#define delay_slot(at, step, slots) (((at)->clock->modulo_##slots + (uint32_t)((step) + (slots))) % (slots))

/* The one row is in every lane. */
#define load_rows(view) vec_splat(*(view))
#define store_rows(view, v) ((void)(*(view) = vec_lane(v, 0)))

/* The same address, with nothing known of what lies there. A weight may be infinite, as log(0) is. */
ALWAYS_INLINE const char *opaque_address(const void *address) {
#ifdef VEC_WARY
    if (vec_is_wary()) __asm__("" : "+r"(address));
#endif
    return (const char *)address;
}

ALWAYS_INLINE void copy_values(real *to, const real *from, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j += LANES) vec_store_first(to + j, vec_load_first(from + j, n - j), n - j);
}

/* To one step of an output, which may be NULL. */
ALWAYS_INLINE void copy_indices(int32_t *to, size_t step, const real *from, size_t n) {
    for (size_t j = 0; to && j < n; j++) to[step * n + j] = (int32_t)from[j];
}

/* Puts the boundary value, [m][n] with its rows `pitch` apart, in every slot. */
ALWAYS_INLINE void fill_ring(real *ring, ptrdiff_t slots, ptrdiff_t stride, const real *boundary, ptrdiff_t pitch,
                             ptrdiff_t m, ptrdiff_t n) {
    for (ptrdiff_t slot = 0; slot < slots; slot++) {
        for (ptrdiff_t i = 0; i < m; i++) copy_values(ring + slot * stride + i * PAD(n), boundary + i * pitch, n);
    }
}
