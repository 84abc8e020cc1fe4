/* The functions below rely on infinities, on NaNs and on each operation being rounded as written, whatever the
 * project's flags. Those are given back at the end of the file. */
#if defined(__clang__)
#if __clang_major__ < 12 && defined(__FAST_MATH__)
#error "this Clang cannot switch -ffast-math off for one file; compile this one with -fno-fast-math"
#endif
/* Clang ignores float_control on some processors, and heeds it only in part on the others. */
#define VEC_WARY __FINITE_MATH_ONLY__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma clang diagnostic ignored "-Wnan-infinity-disabled"
#if __clang_major__ >= 12
#pragma float_control(precise, on, push)
#pragma clang fp reassociate(off)
#endif
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#if __FINITE_MATH_ONLY__ /* on x86, the pragmas do not bring back comparisons that know of NaN */
#define VEC_WARY 1
#endif
#pragma GCC push_options
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math")
#pragma GCC optimize("no-finite-math-only", "signed-zeros", "fp-contract=off")
#elif defined(_MSC_VER)
#pragma float_control(precise, on, push)
#elif defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "this file needs IEEE arithmetic; compile it without -ffast-math or its like"
#endif

/* The NEON of 32-bit Arm has only float32. Since it flushes denormals, GCC gives it no arithmetic without the first of
 * these options. The others take back its liberties, except that a / c + b / c may become (a + b) / c. */
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_NEON) && REAL_BITS == 32 && !defined(RNNGEN_SCALAR)
#define VEC_MAY_USE_NEON32
#ifndef __clang__
#pragma GCC optimize("unsafe-math-optimizations")
#pragma GCC optimize("no-associative-math", "no-reciprocal-math", "signed-zeros", "trapping-math")
#endif
#endif

/* A step is a few long chains of instructions. On x86, GCC interleaves them only if it is asked to. */
#if defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__clang__) && __GNUC__ >= 9
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
