/* Memory that the next chunk will use, for this chunk's products to fetch while they work.
 *
 * Elementwise loops do too little to hide the wait for the caller's arrays and for saved values, and products
 * leave the path to memory idle. Addresses are integers here, since a prefetch may run past an array's end. */
#ifndef RNNGEN_AHEAD_H
#define RNNGEN_AHEAD_H

#include <stdint.h>

#define MOST_SPANS 128

struct ahead {
    int64_t done, count;
    struct span {
        uintptr_t next, end;
    } spans[MOST_SPANS];
};

static inline void expect(struct ahead *ahead, const void *array, int64_t offset, int64_t bytes) {
    const uintptr_t start = (uintptr_t)array + (uintptr_t)offset;
    if (ahead->count < MOST_SPANS) ahead->spans[ahead->count++] = (struct span){start, start + (uintptr_t)bytes};
}

/* Where the next `bytes` to fetch are, or 0 if there are none. */
static inline uintptr_t next_expected(struct ahead *ahead, int64_t bytes) {
    if (!ahead || ahead->done == ahead->count) return 0;
    struct span *span = &ahead->spans[ahead->done];
    span->next += (uintptr_t)bytes;
    ahead->done += span->next >= span->end;
    return span->next - (uintptr_t)bytes;
}

#endif
