/* The arithmetic of int8 products, for packages and exports alike. It needs float32.
 *
 * A weight is a level from -127 to 127, times a scale for its element of the result. A row of activations is 256
 * levels, a step apart, of which one is exactly zero. Their products are summed in integers, so the result has the
 * same bits whichever instructions do that. Terms go four at a time: a quad is the four bytes of one 32-bit lane. */
#ifndef RNNGEN_INT8_H
#define RNNGEN_INT8_H

#include "simd.h"

/* A longer product is a sum of pieces, each with scales of its own. So no sum overflows, and the stack has room. */
#define PIECE_TERMS 4096
#define QUADS(k) (((k) + 3) / 4)

/* In float32's bits. A row that spans less than 2^-110 counts as zero, and so no scale is denormal. */
#define LEAST_SPAN_BITS 0x08800000
#define INFINITY_BITS 0x7f800000
#define NAN_BITS 0x7fc00000

/* ---- Vectors of integers ---- */

#if LANES == 1
typedef int32_t vec_ints;
#define VEC_SPREAD(x) (x)
#else
typedef int32_t vec_ints __attribute__((vector_size(VECTOR_BYTES)));
#define VEC_SPREAD(x) {VEC_EACH(VEC_SAME, x)}
#endif

ALWAYS_INLINE vec_ints ints_splat(int32_t x) {
    const vec_ints v = VEC_SPREAD(x);
    return v;
}

ALWAYS_INLINE vec_ints ints_load(const void *p) {
    vec_ints v;
    memcpy(&v, p, sizeof v);
    return v;
}

ALWAYS_INLINE int32_t ints_first(vec_ints v) {
    int32_t first;
    memcpy(&first, &v, sizeof first);
    return first;
}

ALWAYS_INLINE vec_ints ints_larger(vec_ints a, vec_ints b) {
#if defined(VEC_AVX512) || (defined(VEC_AVX) && defined(__AVX2__))
    __asm__("vpmaxsd {%2,%1,%0|%0,%1,%2}" : "=" VEC_REGISTER(a) : VEC_REGISTER(a), VEC_REGISTER(b));
    return a;
#else
    const vec_ints greater = (vec_ints)VEC_MASK(a > b);
    return (a & greater) | (b & ~greater);
#endif
}

/* In every lane. */
ALWAYS_INLINE vec_ints ints_largest(vec_ints v) {
#if LANES > 8
    v = ints_larger(v, VEC_SWAP(v, 8));
#endif
#if LANES > 4
    v = ints_larger(v, VEC_SWAP(v, 4));
#endif
#if LANES > 1
    v = ints_larger(v, VEC_SWAP(v, 2));
    v = ints_larger(v, VEC_SWAP(v, 1));
#endif
    return v;
}

ALWAYS_INLINE vec ints_to_reals(vec_ints v) {
#if LANES == 1
    return vec_rounded((real)v);
#elif VEC_HAS_BUILTIN(__builtin_convertvector)
    return vec_rounded(__builtin_convertvector(v, vec));
#else
    vec reals = vec_splat(0);
    for (int i = 0; i < LANES; i++) reals[i] = (real)v[i];
    return reals;
#endif
}

/* The nearest integer, and the even one at a tie, of what is below 2^22 in size. */
ALWAYS_INLINE vec_bits ints_nearest(vec x) {
    return vec_to_bits(vec_opaque(vec_opaque(x) + vec_splat(12582912))) - 0x4b400000u;
}

/* The low byte of each lane. */
ALWAYS_INLINE void store_bytes(uint8_t *to, vec_bits v) {
#if LANES == 1
    *to = (uint8_t)v;
#elif defined(VEC_AVX) && defined(__AVX2__)
    const vec_bits order = {0x0c080400, 0, 0, 0, 0x0c080400, 0, 0, 0};
    __asm__("vpshufb {%2,%1,%0|%0,%1,%2}" : "=x"(v) : "x"(v), "x"(order));
    const uint32_t halves[2] = {v[0], v[4]};
    memcpy(to, halves, sizeof halves);
#elif VEC_HAS_BUILTIN(__builtin_convertvector)
    typedef uint8_t vec_bytes __attribute__((vector_size(LANES)));
    const vec_bytes bytes = __builtin_convertvector(v, vec_bytes);
    memcpy(to, &bytes, sizeof bytes);
#else
    for (int i = 0; i < LANES; i++) to[i] = (uint8_t)v[i];
#endif
}

/* ---- Each lane's sum of four products ----
 *
 * `quad_at` prepares four activations, and `add_quad` multiplies them by a vector of weights. An activation's byte is
 * its level, counted up from FIRST_LEVEL. With BYTE_PRODUCTS the bytes are multiplied as they are, so a sum
 * starts from `sums_start`, which takes the zero's byte off. Otherwise `quad_at` takes it off. */

#if defined(ASSUME_VNNI) || (defined(VEC_AVX512) && defined(__AVX512VNNI__)) || \
    (defined(VEC_AVX) && (defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))))
#define BYTE_PRODUCTS 1
#define FIRST_LEVEL 0
#if defined(VEC_AVX) && (defined(__AVXVNNI__) || defined(ASSUME_VNNI))
#define VEC_ENCODING "%{vex%} "
#else
#define VEC_ENCODING ""
#endif

ALWAYS_INLINE vec_ints add_byte_products(vec_ints sum, vec_ints a, vec_ints w) {
    __asm__(VEC_ENCODING "vpdpbusd {%2,%1,%0|%0,%1,%2}" : "+" VEC_REGISTER(sum) : VEC_REGISTER(a), VEC_REGISTER(w));
    return sum;
}

#elif defined(VEC_AVX) && defined(__AVX2__)
#define BYTE_PRODUCTS 1
#define FIRST_LEVEL (-128)

/* vpmaddubsw saturates a pair of products at 32767. With the signs on the weights, a pair is at most 2 * 128 * 127. */
ALWAYS_INLINE vec_ints add_byte_products(vec_ints sum, vec_ints a, vec_ints w) {
    vec_ints size, terms;
    __asm__("vpabsb {%1,%0|%0,%1}" : "=x"(size) : "x"(a));
    __asm__("vpsignb {%2,%1,%0|%0,%1,%2}" : "=x"(terms) : "x"(w), "x"(a));
    __asm__("vpmaddubsw {%0,%1,%0|%0,%1,%0}" : "+x"(terms) : "x"(size));
    __asm__("vpmaddwd {%1,%0,%0|%0,%0,%1}" : "+x"(terms) : "x"(ints_splat(0x10001)));
    __asm__("vpaddd {%1,%0,%0|%0,%0,%1}" : "+x"(sum) : "x"(terms));
    return sum;
}

#elif defined(VEC_NEON) && defined(__aarch64__)
#define BYTE_PRODUCTS 1
#define FIRST_LEVEL (-128)

ALWAYS_INLINE vec_ints add_byte_products(vec_ints sum, vec_ints a, vec_ints w) {
#ifdef __ARM_FEATURE_DOTPROD
    __asm__("sdot %0.4s,%1.16b,%2.16b" : "+w"(sum) : "w"(a), "w"(w));
#else
    vec_ints low, high; /* in 16 bits, which hold a pair of products */
    __asm__("smull %0.8h,%1.8b,%2.8b" : "=w"(low) : "w"(a), "w"(w));
    __asm__("smull2 %0.8h,%1.16b,%2.16b" : "=w"(high) : "w"(a), "w"(w));
    __asm__("addp %0.8h,%0.8h,%1.8h" : "+w"(low) : "w"(high));
    __asm__("sadalp %0.4s,%1.8h" : "+w"(sum) : "w"(low));
#endif
    return sum;
}

#else
#define BYTE_PRODUCTS 0
#define FIRST_LEVEL 0
#endif

#if BYTE_PRODUCTS
struct activation_quad {
    vec_ints bytes;
};

ALWAYS_INLINE struct activation_quad quad_at(const uint8_t *levels, int32_t zero) {
    int32_t bytes;
    memcpy(&bytes, levels, sizeof bytes);
    const struct activation_quad quad = {ints_splat(bytes)};
    return (void)zero, quad;
}

ALWAYS_INLINE vec_ints add_quad(vec_ints sum, struct activation_quad a, const int8_t *weights) {
    return add_byte_products(sum, a.bytes, ints_load(weights));
}

#elif defined(VEC_SSE) || (defined(VEC_AVX512) && defined(__AVX512BW__))
typedef int16_t vec_shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vec_short_bits __attribute__((vector_size(VECTOR_BYTES)));

struct activation_quad {
    vec_shorts even, odd;
};

ALWAYS_INLINE struct activation_quad quad_at(const uint8_t *levels, int32_t zero) {
    int32_t bytes;
    memcpy(&bytes, levels, sizeof bytes);
    const vec_short_bits pairs = (vec_short_bits)ints_splat(bytes);
    const vec_shorts zeros = (vec_shorts)ints_splat(zero * 0x10001);
    const struct activation_quad quad = {(vec_shorts)(pairs & 255) - zeros, (vec_shorts)(pairs >> 8) - zeros};
    return quad;
}

ALWAYS_INLINE vec_ints pair_products(vec_shorts a, vec_shorts b) {
    vec_ints out;
#ifdef __AVX__
    __asm__("vpmaddwd {%2,%1,%0|%0,%1,%2}" : "=" VEC_REGISTER(out) : VEC_REGISTER(a), VEC_REGISTER(b));
#else
    __asm__("pmaddwd {%2,%0|%0,%2}" : "=x"(out) : "0"((vec_ints)a), "x"(b));
#endif
    return out;
}

ALWAYS_INLINE vec_ints add_quad(vec_ints sum, struct activation_quad a, const int8_t *weights) {
    const vec_short_bits w = (vec_short_bits)ints_load(weights);
    return sum + (pair_products((vec_shorts)(w << 8) >> 8, a.even) + pair_products((vec_shorts)w >> 8, a.odd));
}

#else
struct activation_quad {
    int32_t level[4];
};

ALWAYS_INLINE struct activation_quad quad_at(const uint8_t *levels, int32_t zero) {
    const struct activation_quad quad = {{levels[0] - zero, levels[1] - zero, levels[2] - zero, levels[3] - zero}};
    return quad;
}

/* That weight of each lane's quad. */
ALWAYS_INLINE vec_ints weights_of_term(const int8_t *weights, const int term) {
#if LANES == 1
    return weights[term];
#else
    const int above = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? term : 3 - term;
    return (vec_ints)((vec_bits)ints_load(weights) << 8 * above) >> 24;
#endif
}

ALWAYS_INLINE vec_ints add_quad(vec_ints sum, struct activation_quad a, const int8_t *weights) {
    return sum + weights_of_term(weights, 0) * a.level[0] + weights_of_term(weights, 1) * a.level[1] +
           weights_of_term(weights, 2) * a.level[2] + weights_of_term(weights, 3) * a.level[3];
}
#endif

/* `totals` has the sum of the levels of each lane's weights. */
ALWAYS_INLINE vec_ints sums_start(const void *totals, int32_t zero) {
    return BYTE_PRODUCTS ? ints_load(totals) * -zero : ints_splat(0);
}

/* ---- Between reals and levels. Sizes are compared by their bits, in which a NaN is the largest of all. ---- */

struct levels {
    real step;    /* NaN if any activation is not finite, so that all the results are */
    int32_t zero; /* the byte that stands for 0 */
};

/* Writes the bytes of in[k], and any at all up to the next whole vector or quad. */
ALWAYS_INLINE struct levels quantise_row(uint8_t *to, const real *in, ptrdiff_t k) {
    const ptrdiff_t whole = k - k % LANES;
    const vec last = whole < k ? vec_load_first(in + whole, k - whole) : vec_splat(0);
    vec_ints above = ints_larger(ints_splat(0), (vec_ints)vec_to_bits(last));
    vec_ints below = ints_larger(ints_splat(0), (vec_ints)(vec_to_bits(last) ^ 0x80000000u));
    for (ptrdiff_t j = 0; j < whole; j += LANES) {
        const vec_bits bits = vec_to_bits(vec_load(in + j));
        above = ints_larger(above, (vec_ints)bits);
        below = ints_larger(below, (vec_ints)(bits ^ 0x80000000u));
    }
    const vec depth = vec_from_bits((vec_bits)ints_largest(below));
    const vec span = vec_opaque(vec_from_bits((vec_bits)ints_largest(above)) + depth);
    const int32_t span_bits = ints_first((vec_ints)vec_to_bits(span)) & 0x7fffffff;
    if (span_bits < LEAST_SPAN_BITS || span_bits >= INFINITY_BITS) {
        const vec step = vec_from_bits((vec_bits)ints_splat(span_bits < LEAST_SPAN_BITS ? 0 : NAN_BITS));
        const struct levels none = {vec_lane(step, 0), 0};
        memset(to, 0, (size_t)QUADS(k) * 4);
        return none;
    }
    /* 254 steps, since both ends may round outward. */
    const vec inverse = vec_opaque(vec_splat(254) / span);
    const vec_bits zero = ints_nearest(depth * inverse) + (uint32_t)FIRST_LEVEL;
    for (ptrdiff_t j = 0; j < whole; j += LANES) store_bytes(to + j, ints_nearest(vec_load(in + j) * inverse) + zero);
    if (whole < k) store_bytes(to + whole, ints_nearest(last * inverse) + zero);
    for (ptrdiff_t j = PAD(k); j < QUADS(k) * 4; j++) to[j] = 0;
    const struct levels levels = {vec_lane(vec_opaque(span * vec_splat(1.0f / 254)), 0), ints_first((vec_ints)zero)};
    return levels;
}

ALWAYS_INLINE vec scaled_sum(vec_ints sum, vec scale, real step) {
    return vec_opaque(vec_opaque(ints_to_reals(sum) * scale) * vec_splat(step));
}

/* Of a matrix [k][lanes], with at most LANES columns. */
struct weight_columns {
    const real *start;
    ptrdiff_t down, across, k, lanes;
};

ALWAYS_INLINE vec weights_in_row(struct weight_columns from, ptrdiff_t i) {
    const real *row = from.start + i * from.down;
    return from.across == 1 ? vec_load_first(row, from.lanes) : vec_gather(row, from.across, from.lanes);
}

/* Rounds the weights to rows of quads that are `down` bytes apart, and that may overwrite them. Returns the scales,
 * each rounded up to a float32 whose low half is zero, so that 16 bits hold it. */
ALWAYS_INLINE vec quantise_weights(int8_t *to, ptrdiff_t down, vec_ints *totals, struct weight_columns from) {
    vec_ints largest = ints_splat(0);
    for (ptrdiff_t i = 0; i < from.k; i++)
        largest = ints_larger(largest, (vec_ints)(vec_to_bits(weights_in_row(from, i)) & 0x7fffffffu));
    const vec_mask finite = VEC_MASK(largest < INFINITY_BITS), usual = finite & VEC_MASK(largest >= LEAST_SPAN_BITS);
    const vec size = vec_select(usual, vec_from_bits((vec_bits)largest), vec_splat(1));
    const vec scale = vec_from_bits((vec_to_bits(vec_opaque(size / vec_splat(127))) + 0xffffu) & 0xffff0000u);
    const uint32_t one = 1;
    const int low_byte_first = *(const uint8_t *)&one;
    *totals = ints_splat(0);
    for (ptrdiff_t i = 0; i < from.k; i += 4, to += down) {
        vec_bits quad = (vec_bits)ints_splat(0);
        for (int term = 0; term < 4 && i + term < from.k; term++) {
            const vec_bits level = usual & ints_nearest(weights_in_row(from, i + term) / scale);
            quad |= (level & 255u) << 8 * (low_byte_first ? term : 3 - term);
            *totals += (vec_ints)level;
        }
        memcpy(to, &quad, (size_t)from.lanes * 4);
    }
    return vec_from_bits((usual & vec_to_bits(scale)) | (~finite & (uint32_t)NAN_BITS));
}

#endif
