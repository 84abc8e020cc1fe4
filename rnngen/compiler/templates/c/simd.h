/* The SIMD vocabulary of all generated C. Define REAL_BITS as 32 or 64 before including it.
 *
 * A `vec` holds LANES values of type `real` and takes + - * / and unary minus. Under GNU C the
 * preprocessor picks the widest vector of the target: AVX-512, AVX2 with FMA, SSE2, aarch64 NEON or
 * WebAssembly's SIMD128, and 32-bit Arm's NEON where an export has prepared the compiler for it.
 * Anywhere else, or with -DRNNGEN_SCALAR, a `vec` is one `real`. -DVECTOR_BYTES=16, 32 or 64 forces a
 * width, even one that the CPU lacks. Vector extensions say most things; the few instructions that they
 * cannot say are builtins or assembly, because parsing <immintrin.h> would slow down every build. */
#ifndef RNNGEN_SIMD_H
#define RNNGEN_SIMD_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* ---- Types and target ---- */

#if REAL_BITS == 32
typedef float real;
typedef uint32_t vec_lane_bits;
#define VEC_BY_PRECISION(float32, float64) float32
#elif REAL_BITS == 64
typedef double real;
typedef uint64_t vec_lane_bits;
#define VEC_BY_PRECISION(float32, float64) float64
#else
#error "define REAL_BITS as 32 or 64 before including simd.h"
#endif

/* Refuses float64 where a double has 32 bits, or its constants do, as under -fsingle-precision-constant. */
typedef char vec_float64_needs_64_bit_constants[sizeof(VEC_BY_PRECISION(1.0f, 1.0)) * 8 == REAL_BITS ? 1 : -1];

#if defined(RNNGEN_SCALAR) || !defined(__GNUC__)
#undef VECTOR_BYTES
#elif defined(VECTOR_BYTES)
#if VECTOR_BYTES != 16 && VECTOR_BYTES != 32 && VECTOR_BYTES != 64
#error "VECTOR_BYTES must be 16, 32 or 64"
#endif
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__)
#define VECTOR_BYTES 32
#elif defined(__SSE2__) || (defined(__aarch64__) && defined(__ARM_NEON)) || defined(__wasm_simd128__)
#define VECTOR_BYTES 16
#elif defined(VEC_MAY_USE_NEON32)
#define VECTOR_BYTES 16
#endif

/* At most one of these says whose instructions fit a whole vec. */
#ifndef VECTOR_BYTES
#define VECTOR_BYTES (REAL_BITS / 8)
#elif VECTOR_BYTES == 64 && defined(__AVX512F__)
#define VEC_AVX512
#elif VECTOR_BYTES == 32 && defined(__AVX__)
#define VEC_AVX
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
#define VEC_SSE
#elif VECTOR_BYTES == 16 && defined(__aarch64__) && defined(__ARM_NEON)
#define VEC_NEON
#elif VECTOR_BYTES == 16 && defined(VEC_MAY_USE_NEON32)
#define VEC_NEON32 /* it flushes denormals in any mode, and leaves division and square roots to the scalar unit */
#elif VECTOR_BYTES == 16 && defined(__wasm_simd128__)
#define VEC_WASM
#endif

#define LANES (VECTOR_BYTES * 8 / REAL_BITS)
#define PAD(n) (((n) + (LANES - 1)) / LANES * LANES)

#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* Whether vec_fma rounds once. Bit 3 of __ARM_FP says that the FPU has float64. */
#if defined(__GNUC__) && (defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__))
#define VEC_FUSED 1
#elif defined(__GNUC__) && defined(__ARM_FEATURE_FMA) && defined(__ARM_FP)
#define VEC_FUSED (REAL_BITS == 32 || (__ARM_FP & 8))
#elif defined(__GNUC__) && VEC_BY_PRECISION(__FP_FAST_FMAF, __FP_FAST_FMA) + 0
#define VEC_FUSED 1
#else
#define VEC_FUSED 0
#endif

/* `unused`, because clang warns of idle inline functions once this text is pasted into a .c file. */
#ifdef __GNUC__
#define ALWAYS_INLINE static inline __attribute__((always_inline, unused))
#define VEC_INLINE static inline __attribute__((unused))
#else
#define ALWAYS_INLINE static inline
#define VEC_INLINE static inline
#endif

/* Unrolls the next loop.
 * Not for clang, which unrolls by itself, but with a pragma tries before inlining and then gives up. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define VEC_UNROLL _Pragma("GCC unroll 16")
#else
#define VEC_UNROLL
#endif

/* Keeps the next loop a loop. Clang takes WebAssembly's registers for endless, so once it has unrolled the tiles of a
 * product it holds every broadcast for the next tile, and the engine spills them. */
#if defined(VEC_WASM) && defined(__clang__)
#define VEC_KEEP_LOOP _Pragma("clang loop unroll(disable)")
#else
#define VEC_KEEP_LOOP
#endif

/* A vec_mask has all bits of a lane set or none, so masks combine with & | ~. */
#if LANES == 1
typedef real vec;
typedef vec_lane_bits vec_mask;
#define VEC_MASK(comparison) ((vec_mask)0 - (vec_mask)(comparison))
#else
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real vec_unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));
typedef vec_lane_bits vec_mask __attribute__((vector_size(VECTOR_BYTES)));
#define VEC_MASK(comparison) ((vec_mask)(comparison))
#endif
typedef vec_mask vec_bits; /* a vec's bit patterns; unsigned, so no arithmetic on them is undefined */

/* VEC_EACH(f, x) is the list f(0, x), f(1, x), ... with one entry for each lane. */
#define VEC_EACH_2(f, x, i) f(i, x), f(i + 1, x)
#define VEC_EACH_4(f, x, i) VEC_EACH_2(f, x, i), VEC_EACH_2(f, x, i + 2)
#define VEC_EACH_8(f, x, i) VEC_EACH_4(f, x, i), VEC_EACH_4(f, x, i + 4)
#if LANES == 1
#define VEC_EACH(f, x) f(0, x)
#elif LANES == 2
#define VEC_EACH(f, x) VEC_EACH_2(f, x, 0)
#elif LANES == 4
#define VEC_EACH(f, x) VEC_EACH_4(f, x, 0)
#elif LANES == 8
#define VEC_EACH(f, x) VEC_EACH_8(f, x, 0)
#else
#define VEC_EACH(f, x) VEC_EACH_8(f, x, 0), VEC_EACH_8(f, x, 8)
#endif
#define VEC_SAME(i, x) x
#define VEC_XOR(i, x) ((i) ^ (x))

/* VEC_UNARY and VEC_BINARY set `out` by one instruction. {a|b} is AT&T or Intel syntax. */
#if defined(VEC_NEON)
#define VEC_ARM(n) "%" #n VEC_BY_PRECISION(".4s", ".2d")
#define VEC_UNARY(op, out, a) __asm__("f" op " " VEC_ARM(0) "," VEC_ARM(1) : "=w"(out) : "w"(a))
#define VEC_BINARY(op, out, a, b) \
    __asm__("f" op " " VEC_ARM(0) "," VEC_ARM(1) "," VEC_ARM(2) : "=w"(out) : "w"(a), "w"(b))
#elif defined(VEC_NEON32)
#define VEC_BINARY(op, out, a, b) __asm__("v" op ".f32 %q0,%q1,%q2" : "=w"(out) : "w"(a), "w"(b))
#elif defined(VEC_SSE) && !defined(__AVX__)
#define VEC_X86(op) op VEC_BY_PRECISION("ps ", "pd ")
#define VEC_UNARY(op, out, a) __asm__(VEC_X86(op) "{%1,%0|%0,%1}" : "=x"(out) : "x"(a))
#define VEC_BINARY(op, out, a, b) __asm__(VEC_X86(op) "{%2,%0|%0,%2}" : "=x"(out) : "0"(a), "x"(b))
#elif defined(VEC_SSE) || defined(VEC_AVX) || defined(VEC_AVX512)
#ifdef VEC_AVX512
#define VEC_REGISTER "v"
#else
#define VEC_REGISTER "x"
#endif
#define VEC_X86(op) "v" op VEC_BY_PRECISION("ps ", "pd ")
#define VEC_UNARY(op, out, a) __asm__(VEC_X86(op) "{%1,%0|%0,%1}" : "=" VEC_REGISTER(out) : VEC_REGISTER(a))
#define VEC_BINARY(op, out, a, b) \
    __asm__(VEC_X86(op) "{%2,%1,%0|%0,%1,%2}" : "=" VEC_REGISTER(out) : VEC_REGISTER(a), VEC_REGISTER(b))
#endif

#ifdef __has_builtin
#define VEC_HAS_BUILTIN(name) __has_builtin(name)
#else
#define VEC_HAS_BUILTIN(name) 0
#endif

/* ---- Holding the compiler to IEEE arithmetic. In a module's own build, none of this costs an instruction. ---- */

/* The x87 keeps more digits in a register than a real has, and drops them whenever it pleases. */
#if !defined(VEC_BINARY) && (FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2 || \
                             ((defined(__i386__) || defined(__x86_64__)) && (FLT_EVAL_METHOD < 0 || !defined(__SSE2_MATH__))))
#define VEC_EXCESS_PRECISION
#endif

/* x with the digits of a real and no more, for where the rounding itself is what is wanted. */
ALWAYS_INLINE vec vec_rounded(vec x) {
#ifdef VEC_EXCESS_PRECISION
    const volatile vec stored = x;
    return stored;
#else
    return x;
#endif
}

/* An export defines VEC_WARY where the compiler may take every value for finite whatever it is told, as 1 if its
 * macros say so. Wariness costs vectors little, so they always have it. It would slow scalars and WebAssembly, so there
 * the flags that leave no macro are told by what the compiler claims to know of an unknown value. */
#ifdef VEC_WARY
ALWAYS_INLINE int vec_taken_for_finite(float x) {
    const float infinity = __builtin_inff();
    return __builtin_constant_p(x == x) || __builtin_constant_p(x == infinity) || __builtin_constant_p(x + infinity);
}

ALWAYS_INLINE int vec_is_wary(void) {
    uint32_t bits;
    float unknown;
    __asm__("" : "=r"(bits));
    memcpy(&unknown, &bits, sizeof unknown);
#ifndef VEC_WASM
    if (LANES > 1) return 1;
#endif
    return VEC_WARY || vec_taken_for_finite(unknown);
}
#endif

/* x, rounded. Such a compiler learns nothing about it, so that infinities and NaNs are left to the processor. */
ALWAYS_INLINE vec vec_opaque(vec x) {
#if defined(VEC_WARY) && !defined(VEC_EXCESS_PRECISION)
    if (!vec_is_wary()) return x;
#if defined(VEC_AVX512)
    __asm__("" : "+v"(x));
#elif defined(__SSE2__) && (LANES == 1 || defined(VEC_BINARY))
    __asm__("" : "+x"(x));
#elif defined(VEC_NEON) || defined(VEC_NEON32) || (LANES == 1 && defined(__ARM_FP) && (__ARM_FP & REAL_BITS / 8))
    __asm__("" : "+w"(x));
#elif defined(VEC_WASM)
    vec_lane_bits zero = 0; /* Clang 19 crashes on assembly that takes a vector */
    __asm__("" : "+r"(zero));
    x = (vec)((vec_bits)x + zero);
#else
    __asm__("" : "+m"(x));
#endif
#endif
    return vec_rounded(x);
}

/* ---- Lanes and masks ---- */

/* A value on its way into a vec. For WebAssembly, Clang 14 joins its load to the broadcast, and may then move both past
 * a store to the same place. Clang 19 does not. */
#if defined(VEC_WASM) && __clang_major__ < 19
#define VEC_LOADED vec_loaded
ALWAYS_INLINE real vec_loaded(real x) {
    if (!__builtin_constant_p(x)) __asm__("" : "+r"(x));
    return x;
}
#else
#define VEC_LOADED(x) (x)
#endif

ALWAYS_INLINE vec vec_splat(real x) {
    const vec v = {VEC_EACH(VEC_SAME, VEC_LOADED(x))};
#if defined(VEC_NEON32) && !defined(__clang__)
    /* With the option that gives it these vectors, GCC would multiply out (a + 1) * b, if it could see the 1. */
    if (__builtin_constant_p(x * x == 1) && x * x == 1) {
        vec hidden = v;
        __asm__("" : "+w"(hidden));
        return hidden;
    }
#endif
    return v;
}

ALWAYS_INLINE vec vec_iota(void) {
    const vec v = {VEC_EACH(VEC_XOR, 0)};
    return v;
}

/* first, first + step, first + 2 * step, ... */
ALWAYS_INLINE vec vec_positions(ptrdiff_t first, ptrdiff_t step) {
    return vec_splat((real)first) + vec_iota() * vec_splat((real)step);
}

#if LANES == 1
ALWAYS_INLINE real vec_lane(vec v, ptrdiff_t i) { return (void)i, v; }
ALWAYS_INLINE vec vec_select(vec_mask mask, vec a, vec b) { return mask ? a : b; }

ALWAYS_INLINE vec_bits vec_to_bits(vec v) {
    vec_bits bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

ALWAYS_INLINE vec vec_from_bits(vec_bits bits) {
    vec v;
    memcpy(&v, &bits, sizeof v);
    return vec_opaque(v);
}
#else
ALWAYS_INLINE real vec_lane(vec v, ptrdiff_t i) { return v[i]; }
ALWAYS_INLINE vec_bits vec_to_bits(vec v) { return (vec_bits)v; }
ALWAYS_INLINE vec vec_from_bits(vec_bits bits) { return vec_opaque((vec)bits); }

/* Beside a zero it is one `and`. */
ALWAYS_INLINE vec vec_select(vec_mask mask, vec a, vec b) {
#ifdef VEC_AVX
    if (!(__builtin_constant_p(a[0] == 0) && a[0] == 0) && !(__builtin_constant_p(b[0] == 0) && b[0] == 0)) {
        vec out;
        __asm__(VEC_X86("blendv") "{%3,%2,%1,%0|%0,%1,%2,%3}" : "=x"(out) : "x"(b), "x"(a), "x"(mask));
        return out;
    }
#endif
    return (vec)((mask & (vec_bits)a) | (~mask & (vec_bits)b));
}
#endif

#ifdef VEC_WARY
/* A compiler that believes in no NaN may compare one wrongly. The bits tell. */
ALWAYS_INLINE vec_mask vec_unless_nan(vec x, vec_mask mask) {
    if (!vec_is_wary()) return mask;
    return mask & VEC_MASK(vec_to_bits(vec_opaque(x)) << 1 <= ~(vec_lane_bits)0 << VEC_BY_PRECISION(24, 53));
}
#define VEC_COMPARE(a, sign, b) vec_unless_nan(a, vec_unless_nan(b, VEC_MASK(vec_opaque(a) sign vec_opaque(b))))
#else
#define VEC_COMPARE(a, sign, b) VEC_MASK(vec_rounded(a) sign vec_rounded(b))
#endif

ALWAYS_INLINE vec_mask vec_lt(vec a, vec b) { return VEC_COMPARE(a, <, b); }
ALWAYS_INLINE vec_mask vec_le(vec a, vec b) { return VEC_COMPARE(a, <=, b); }
ALWAYS_INLINE vec_mask vec_gt(vec a, vec b) { return VEC_COMPARE(a, >, b); }
ALWAYS_INLINE vec_mask vec_ge(vec a, vec b) { return VEC_COMPARE(a, >=, b); }
ALWAYS_INLINE vec_mask vec_eq(vec a, vec b) { return VEC_COMPARE(a, ==, b); }

/* True only if every lane is set. Where that would take more than an instruction or two, it is always false. */
ALWAYS_INLINE int vec_surely_all(vec_mask mask) {
#if defined(VEC_AVX)
    return VEC_BY_PRECISION(__builtin_ia32_movmskps256, __builtin_ia32_movmskpd256)((vec)mask) == (1 << LANES) - 1;
#elif defined(VEC_SSE)
    return VEC_BY_PRECISION(__builtin_ia32_movmskps, __builtin_ia32_movmskpd)((vec)mask) == (1 << LANES) - 1;
#elif defined(VEC_WASM) && VEC_HAS_BUILTIN(__builtin_wasm_all_true_i32x4)
    typedef int words __attribute__((vector_size(16)));
    return __builtin_wasm_all_true_i32x4((words)mask);
#else
    return (void)mask, 0;
#endif
}

/* The lanes below n. */
ALWAYS_INLINE vec_mask vec_first(ptrdiff_t n) { return vec_lt(vec_iota(), vec_splat((real)n)); }

/* ---- Memory: any address that a real may have ---- */

#if LANES == 1
ALWAYS_INLINE vec vec_load(const real *p) { return *p; }
ALWAYS_INLINE void vec_store(real *p, vec v) { *p = v; }
ALWAYS_INLINE vec vec_load_first(const real *p, ptrdiff_t n) { return (void)n, *p; }
ALWAYS_INLINE void vec_store_first(real *p, vec v, ptrdiff_t n) { (void)n, *p = v; }
#else
ALWAYS_INLINE vec vec_load(const real *p) { return *(const vec_unaligned *)p; }
ALWAYS_INLINE void vec_store(real *p, vec v) { *(vec_unaligned *)p = v; }

#define VEC_LANE_OR_ZERO(i, p) ((i) < n ? VEC_LOADED((p)[i]) : 0)

/* The first n >= 1 values at p, then zeros. Nothing past them is read. */
ALWAYS_INLINE vec vec_load_first(const real *p, ptrdiff_t n) {
    if (n >= LANES) return vec_load(p);
    if (n == 1) {
        const vec v = {VEC_LOADED(p[0])};
        return v;
    }
#if defined(VEC_AVX512)
    return VEC_BY_PRECISION(__builtin_ia32_loadups512_mask, __builtin_ia32_loadupd512_mask)(
        p, vec_splat(0), (VEC_BY_PRECISION(uint16_t, uint8_t))((1u << n) - 1));
#elif defined(VEC_AVX)
    typedef VEC_BY_PRECISION(int, long long) signed_mask __attribute__((vector_size(32)));
    return VEC_BY_PRECISION(__builtin_ia32_maskloadps256, __builtin_ia32_maskloadpd256)(
        (const vec *)(const void *)p, (signed_mask)vec_first(n));
#else
    const vec v = {VEC_EACH(VEC_LANE_OR_ZERO, p)};
    return v;
#endif
}

/* Stores the first n >= 1 lanes. Nothing past them is written. */
ALWAYS_INLINE void vec_store_first(real *p, vec v, ptrdiff_t n) {
    if (n >= LANES) {
        vec_store(p, v);
    } else if (n == 1) {
        p[0] = v[0];
    } else {
#if defined(VEC_AVX512)
        VEC_BY_PRECISION(__builtin_ia32_storeups512_mask, __builtin_ia32_storeupd512_mask)(
            p, v, (VEC_BY_PRECISION(uint16_t, uint8_t))((1u << n) - 1));
#elif defined(VEC_NEON32) /* without optimisation, GCC warns there of copies that never run */
        p[0] = v[0], p[1] = v[1];
        if (n > 2) p[2] = v[2];
#else
        /* One piece for each bit of n: AVX's masked store is microcoded on AMD. */
        real lanes[LANES];
        vec_store(lanes, v);
        if (LANES > 8 && (n & 8)) memcpy(p, lanes, 8 % LANES * sizeof(real));
        if (LANES > 4 && (n & 4)) memcpy(p + (n & 8), lanes + (n & 8), 4 % LANES * sizeof(real));
        if (LANES > 2 && (n & 2)) memcpy(p + (n & 12), lanes + (n & 12), 2 * sizeof(real));
        if (n & 1) p[n & (LANES - 2)] = lanes[n & (LANES - 2)];
#endif
    }
}
#endif

/* Stores to an aligned place without first reading its cache line, for memory that will not stay in the caches.
 * Such stores are in no order until vec_far_stores_done. */
ALWAYS_INLINE void vec_store_far(real *p, vec v) {
#ifdef VEC_REGISTER
    __asm__(VEC_X86("movnt") "{%1,%0|%0,%1}" : "=m"(*(vec *)(void *)p) : VEC_REGISTER(v));
#else
    vec_store(p, v);
#endif
}

ALWAYS_INLINE void vec_far_stores_done(void) {
#ifdef VEC_REGISTER
    __asm__ __volatile__("sfence" ::: "memory");
#endif
}

#define VEC_STRIDED_LANE(i, p) ((i) < n ? VEC_LOADED((p)[(i) * stride]) : 0)

/* As vec_load_first and vec_store_first, for values that lie `stride` apart. Nothing between them is touched. */
ALWAYS_INLINE vec vec_gather(const real *p, ptrdiff_t stride, ptrdiff_t n) {
    const vec v = {VEC_EACH(VEC_STRIDED_LANE, p)};
    return v;
}

ALWAYS_INLINE void vec_scatter(real *p, ptrdiff_t stride, vec v, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n && i < LANES; i++) p[i * stride] = vec_lane(v, i);
}

/* ---- Arithmetic ---- */

/* a * b + c, rounded once if VEC_FUSED. The 4 in AVX-512's builtins means the current rounding mode. */
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c) {
#if !VEC_FUSED
    return a * b + c;
#elif LANES == 1
    return VEC_BY_PRECISION(__builtin_fmaf, __builtin_fma)(a, b, c);
#elif VEC_HAS_BUILTIN(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif defined(VEC_AVX512) && REAL_BITS == 32
    return __builtin_ia32_vfmaddps512_mask(a, b, c, (uint16_t)-1, 4);
#elif defined(VEC_AVX512)
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, (uint8_t)-1, 4);
#elif defined(VEC_AVX) && defined(__FMA__)
    return VEC_BY_PRECISION(__builtin_ia32_vfmaddps256, __builtin_ia32_vfmaddpd256)(a, b, c);
#elif defined(VEC_SSE) && defined(__FMA__)
    return VEC_BY_PRECISION(__builtin_ia32_vfmaddps, __builtin_ia32_vfmaddpd)(a, b, c);
#elif defined(VEC_NEON)
    __asm__("fmla " VEC_ARM(0) "," VEC_ARM(1) "," VEC_ARM(2) : "+w"(c) : "w"(a), "w"(b));
    return c;
#elif defined(VEC_NEON32)
    __asm__("vfma.f32 %q0,%q1,%q2" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    for (int i = 0; i < LANES; i++) c[i] = VEC_BY_PRECISION(__builtin_fmaf, __builtin_fma)(a[i], b[i], c[i]);
    return c;
#endif
}

/* a / b, for the functions that every cell calls. Left to itself, GCC takes each lane of 32-bit Arm's vectors through
 * an integer register and the stack, although the scalar unit can divide them where they are. */
#if defined(VEC_NEON32) && !defined(__clang__)
#define VEC_DIVIDE vec_divide
ALWAYS_INLINE vec vec_divide(vec a, vec b) {
    __asm__("vmov q0,%q0; vmov q1,%q1\n"
            "vdiv.f32 s0,s0,s4; vdiv.f32 s1,s1,s5; vdiv.f32 s2,s2,s6; vdiv.f32 s3,s3,s7\n"
            "vmov %q0,q0"
            : "+w"(a)
            : "w"(b)
            : "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7");
    return a;
}
#else
#define VEC_DIVIDE(a, b) ((a) / (b))
#endif

/* Maximum and minimum in one instruction. A NaN in b is kept; one in a may be dropped. */
#ifdef VEC_BINARY
ALWAYS_INLINE vec vec_larger(vec a, vec b) {
    vec out;
    VEC_BINARY("max", out, a, b);
    return out;
}

ALWAYS_INLINE vec vec_smaller(vec a, vec b) {
    vec out;
    VEC_BINARY("min", out, a, b);
    return out;
}
#elif defined(VEC_WASM) && VEC_HAS_BUILTIN(__builtin_wasm_pmax_f32x4)
/* WebAssembly's own max and min take many instructions on x86. These are x86's, with the operands exchanged. */
ALWAYS_INLINE vec vec_larger(vec a, vec b) {
    return vec_opaque(VEC_BY_PRECISION(__builtin_wasm_pmax_f32x4, __builtin_wasm_pmax_f64x2)(b, a));
}

ALWAYS_INLINE vec vec_smaller(vec a, vec b) {
    return vec_opaque(VEC_BY_PRECISION(__builtin_wasm_pmin_f32x4, __builtin_wasm_pmin_f64x2)(b, a));
}
#else
ALWAYS_INLINE vec vec_larger(vec a, vec b) { return vec_select(vec_gt(a, b), a, b); }
ALWAYS_INLINE vec vec_smaller(vec a, vec b) { return vec_select(vec_lt(a, b), a, b); }
#endif

/* ---- Across the lanes, by halving ---- */

/* Lane i changes places with lane i ^ distance. */
#if LANES == 1
#elif defined(__clang__)
#define VEC_SWAP(v, distance) __builtin_shufflevector(v, v, VEC_EACH(VEC_XOR, distance))
#else
#define VEC_SWAP(v, distance) __builtin_shuffle(v, __extension__(vec_bits){VEC_EACH(VEC_XOR, distance)})
#endif

ALWAYS_INLINE real vec_sum(vec v) {
#if LANES > 8
    v = v + VEC_SWAP(v, 8);
#endif
#if LANES > 4
    v = v + VEC_SWAP(v, 4);
#endif
#if LANES > 2
    v = v + VEC_SWAP(v, 2);
#endif
#if LANES > 1
    v = v + VEC_SWAP(v, 1);
#endif
    return vec_lane(v, 0);
}

/* A NaN may be dropped. */
ALWAYS_INLINE real vec_largest(vec v) {
#if LANES > 8
    v = vec_larger(v, VEC_SWAP(v, 8));
#endif
#if LANES > 4
    v = vec_larger(v, VEC_SWAP(v, 4));
#endif
#if LANES > 2
    v = vec_larger(v, VEC_SWAP(v, 2));
#endif
#if LANES > 1
    v = vec_larger(v, VEC_SWAP(v, 1));
#endif
    return vec_lane(v, 0);
}

/* ---- Denormals ----
 * Decaying states and gradients end up denormal, which can be a hundred times slower. The mode belongs
 * to the thread. No load or store moves across either function. */

#if defined(__GNUC__) && defined(__SSE2__) && !defined(VEC_EXCESS_PRECISION) /* the x87 has no such mode */
typedef uint32_t vec_mode;
#define VEC_FLUSH_BITS 0x8040u /* MXCSR: flush to zero (bit 15), denormals are zero (bit 6) */
#define VEC_GET_MODE(mode) __asm__ __volatile__("stmxcsr %0" : "=m"(mode) : : "memory")
#define VEC_SET_MODE(mode) __asm__ __volatile__("ldmxcsr %0" : : "m"(mode) : "memory")
#elif defined(__GNUC__) && defined(__aarch64__)
typedef uint64_t vec_mode;
#define VEC_FLUSH_BITS (1u << 24) /* FPCR.FZ */
#define VEC_GET_MODE(mode) __asm__ __volatile__("mrs %0, fpcr" : "=r"(mode) : : "memory")
#define VEC_SET_MODE(mode) __asm__ __volatile__("msr fpcr, %0" : : "r"(mode) : "memory")
#elif defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
typedef uint32_t vec_mode;
#define VEC_FLUSH_BITS (1u << 24) /* FPSCR.FZ */
#define VEC_GET_MODE(mode) __asm__ __volatile__("vmrs %0, fpscr" : "=r"(mode) : : "memory")
#define VEC_SET_MODE(mode) __asm__ __volatile__("vmsr fpscr, %0" : : "r"(mode) : "memory")
#else
typedef uint32_t vec_mode;
#define VEC_FLUSH_BITS 0u
#define VEC_GET_MODE(mode) ((mode) = 0)
#define VEC_SET_MODE(mode) ((void)(mode))
#endif

ALWAYS_INLINE void vec_restore_mode(vec_mode mode) { VEC_SET_MODE(mode); }

/* Returns the mode to restore. */
ALWAYS_INLINE vec_mode vec_flush_denormals(void) {
    vec_mode before;
    VEC_GET_MODE(before);
    vec_restore_mode(before | VEC_FLUSH_BITS);
    return before;
}

#endif
