/* LANES vectors as a square of numbers. */
#ifndef RNNGEN_SQUARES_H
#define RNNGEN_SQUARES_H

#include "simd.h"

#define KEPT_LANE(i, distance) ((i) & (distance) ? LANES + (i) - (distance) : (i))
#define MOVED_LANE(i, distance) ((i) & (distance) ? LANES + (i) : (i) + (distance))
#ifdef __clang__
#define MIX(a, b, lane, distance) __builtin_shufflevector(a, b, VEC_EACH(lane, distance))
#else
#define MIX(a, b, lane, distance) __builtin_shuffle(a, b, __extension__(vec_bits){VEC_EACH(lane, distance)})
#endif

/* STEP(distance), for LANES / 2 and each half of that. */
#if LANES == 1
#define BY_HALVING(STEP)
#elif LANES == 2
#define BY_HALVING(STEP) STEP(1)
#elif LANES == 4
#define BY_HALVING(STEP) STEP(2) STEP(1)
#elif LANES == 8
#define BY_HALVING(STEP) STEP(4) STEP(2) STEP(1)
#else
#define BY_HALVING(STEP) STEP(8) STEP(4) STEP(2) STEP(1)
#endif

/* In each square of twice this size, exchanges the two quarters that are off the diagonal. */
#define EXCHANGE(distance) \
    VEC_UNROLL for (int i = 0; i < LANES; i++) { \
        if (i & distance) continue; \
        const vec a = square[i], b = square[i + distance]; \
        square[i] = MIX(a, b, KEPT_LANE, distance), square[i + distance] = MIX(a, b, MOVED_LANE, distance); \
    }

ALWAYS_INLINE void transpose_square(vec square[LANES]) {
    BY_HALVING(EXCHANGE)
    (void)square;
}

/* ---- The vec_sum of each of many vectors, with the same bits, in a third of the instructions ---- */

struct sums_waiting {
    vec square[LANES];
};

#define NONE_WAITING ((struct sums_waiting){{vec_splat(0)}})

#define FOLD(distance) \
    VEC_UNROLL for (int i = 0; i < distance; i++) { \
        const vec a = square[i], b = square[i + distance]; \
        square[i] = MIX(a, b, KEPT_LANE, distance) + MIX(a, b, MOVED_LANE, distance); \
    }

/* *to = vec_sum(lanes), for the `index`th of n sums that lie side by side. It may wait for the later ones. */
ALWAYS_INLINE void store_sum(struct sums_waiting *waiting, vec lanes, real *to, ptrdiff_t index, ptrdiff_t n) {
    const ptrdiff_t place = (size_t)index % LANES;
    waiting->square[place] = lanes;
    if (place < LANES - 1 && (n % LANES == 0 || index < n - 1)) return;
    vec square[LANES];
    VEC_UNROLL for (int i = 0; i < LANES; i++) square[i] = waiting->square[i];
    BY_HALVING(FOLD)
    vec_store_first(to - place, square[0], place == LANES - 1 ? LANES : n % LANES);
}

#endif
