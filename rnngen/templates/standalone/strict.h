/* The functions below rely on each operation being rounded as written, whatever the project's flags. */
#if defined(__clang__)
#if __clang_major__ >= 12
#pragma clang fp reassociate(off)
#endif
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__) && (defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__)
#pragma GCC optimize("no-fast-math", "fp-contract=off")
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER)
#pragma float_control(precise, on)
#endif

/* A step is a few long chains of instructions. On x86, GCC interleaves them only if it is asked to. */
#if defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__clang__) && __GNUC__ >= 9
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
