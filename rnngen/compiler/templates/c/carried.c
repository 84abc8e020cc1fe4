/* Delays of scalars that are on no cycle. */
#include "carried.h"

static void copy_scalars(real *to, int64_t to_stride, const real *from, int64_t from_stride, int64_t n) {
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, (size_t)n * sizeof *to);
    } else {
        for (int64_t i = 0; i < n; i++) to[i * to_stride] = from[i * from_stride];
    }
}

void shift_rows(const struct rows *at, struct view out, struct view in, const struct delay *delay) {
    real *ring = ((real *const *)at->memory)[delay->buffer];
    const int64_t slots = steps_held(delay) + 1, held = slots - 1 < at->count ? slots - 1 : at->count;
    const int64_t rest = at->count - held;
    /* `held` rows come out of the ring, and as many go in. They wrap around its end at most once. */
    const int64_t leaving = delay->offset < 0 ? 0 : rest, entering = rest - leaving;
    int64_t slot = (at->step + leaving + delay->offset + slots) % slots;
    int64_t part = slots - slot < held ? slots - slot : held;
    copy_scalars(row_of(out, leaving), out.stride, ring + slot, 1, part);
    copy_scalars(row_of(out, leaving + part), out.stride, ring, 1, held - part);
    copy_scalars(row_of(out, leaving ? 0 : held), out.stride, row_of(in, leaving ? held : 0), in.stride, rest);
    slot = (at->step + entering) % slots, part = slots - slot < held ? slots - slot : held;
    copy_scalars(ring + slot, 1, row_of(in, entering), in.stride, part);
    copy_scalars(ring, 1, row_of(in, entering + part), in.stride, held - part);
}
