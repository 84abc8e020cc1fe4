/* The step as a number, and draws.
 *
 * A sequence's clock is an input like any other. Its whole numbers are cut into pieces of 22 bits, which a real holds.
 * Draws come from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), which turns a counter and a key into four random
 * words and has no state. The counter is (element / 4, stream, the step's low word, its high word). */
#ifndef RNNGEN_CLOCK_H
#define RNNGEN_CLOCK_H

#include <stdbool.h>

#include "simd.h"

#define CLOCK_BITS 22
#define CLOCK_STEPS 0 /* two pieces: the steps before this call */
#define CLOCK_KEY 2   /* three pieces */
#define CLOCK_TRAINING 5

/* The pieces lie `stride` apart. */
ALWAYS_INLINE uint64_t clock_number(const real *pieces, ptrdiff_t stride, int count) {
    uint64_t number = 0;
    while (count--) number = number << CLOCK_BITS | (uint32_t)pieces[count * stride];
    return number;
}

/* t, at a step of this call that is counted from 0. The step -1 stands for the whole sequence, and gives 0. */
ALWAYS_INLINE int64_t clock_time(const real *pieces, ptrdiff_t stride, int64_t step) {
    return step < 0 ? 0 : (int64_t)clock_number(pieces + CLOCK_STEPS * stride, stride, 2) + step + 1;
}

#define PHILOX_BLOCKS (LANES > 8 ? LANES : 8)

/* Each row is one word of several blocks, so that the compiler can use vectors. */
struct philox {
    uint32_t counter[4][PHILOX_BLOCKS], key[2][PHILOX_BLOCKS];
};

/* The random words take the counters' place. */
ALWAYS_INLINE void philox_rounds(struct philox *blocks, int count) {
    for (int i = 0; i < count; i++) {
        uint32_t a = blocks->counter[0][i], b = blocks->counter[1][i], c = blocks->counter[2][i];
        uint32_t d = blocks->counter[3][i], low = blocks->key[0][i], high = blocks->key[1][i];
        VEC_UNROLL
        for (int done = 0; done < 10; done++, low += 0x9E3779B9u, high += 0xBB67AE85u) {
            const uint64_t p = (uint64_t)a * 0xD2511F53u, q = (uint64_t)c * 0xCD9E8D57u;
            a = (uint32_t)(q >> 32) ^ b ^ low, b = (uint32_t)q, c = (uint32_t)(p >> 32) ^ d ^ high, d = (uint32_t)p;
        }
        blocks->counter[0][i] = a, blocks->counter[1][i] = b, blocks->counter[2][i] = c, blocks->counter[3][i] = d;
    }
}

ALWAYS_INLINE void philox_set(struct philox *blocks, int i, ptrdiff_t block, uint32_t stream, int64_t t, uint64_t key) {
    blocks->counter[0][i] = (uint32_t)block, blocks->counter[1][i] = stream;
    blocks->counter[2][i] = (uint32_t)t, blocks->counter[3][i] = (uint32_t)(t >> 32);
    blocks->key[0][i] = (uint32_t)key, blocks->key[1][i] = (uint32_t)(key >> 32);
}

/* An odd multiple of 2^-24 below 1. */
ALWAYS_INLINE real philox_uniform(uint32_t word) { return (real)(int32_t)(word >> 8 | 1) * (real)0x1p-24f; }

/* n uniform draws. Those that serve only `in_training` are otherwise all 1. */
VEC_INLINE void draw_uniform(real *out, ptrdiff_t n, const real *pieces, int64_t step, uint32_t stream, bool in_training) {
    if (in_training && !(pieces[CLOCK_TRAINING] > 0)) {
        for (ptrdiff_t j = 0; j < n; j++) out[j] = 1;
        return;
    }
    const int64_t t = clock_time(pieces, 1, step);
    const uint64_t key = clock_number(pieces + CLOCK_KEY, 1, 3);
    struct philox blocks;
    ptrdiff_t j = 0;
    for (; j + 4 * PHILOX_BLOCKS <= n; j += 4 * PHILOX_BLOCKS) {
        for (int i = 0; i < PHILOX_BLOCKS; i++) philox_set(&blocks, i, j / 4 + i, stream, t, key);
        philox_rounds(&blocks, PHILOX_BLOCKS);
        for (int i = 0; i < PHILOX_BLOCKS; i++) {
            VEC_UNROLL
            for (int word = 0; word < 4; word++) out[j + 4 * i + word] = philox_uniform(blocks.counter[word][i]);
        }
    }
    for (; j < n; j += 4) {
        philox_set(&blocks, 0, j / 4, stream, t, key);
        philox_rounds(&blocks, 1);
        for (int word = 0; word < 4 && j + word < n; word++) out[j + word] = philox_uniform(blocks.counter[word][0]);
    }
}

#endif
