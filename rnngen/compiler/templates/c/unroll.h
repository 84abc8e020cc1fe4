/* UNROLL, for a short loop whose values must stay in registers. Left to itself, clang keeps them in memory. */
#ifndef RNNGEN_UNROLL_H
#define RNNGEN_UNROLL_H

#ifdef __clang__
#if !__has_feature(undefined_behavior_sanitizer) /* under which this pragma takes it very long */
#pragma clang diagnostic ignored "-Wpass-failed" /* it may not manage at -O1 */
#define UNROLL _Pragma("clang loop unroll(full)")
#define UNROLLS_FULLY
#endif
#endif
#ifndef UNROLL
#define UNROLL VEC_UNROLL
#endif

#endif
