/* Runs simd.h and maths.h on arrays, for test_maths.py and benchmarks/accuracy.py.
 *
 * As a library it offers apply_NAME(a, b, out, count), where count is a multiple of 16. As a program, so
 * that it also runs under an emulator, `harness COUNT FLUSH` first checks simd.h, then reads a and b from
 * standard input and writes the results of every function in the order of FUNCTIONS. */
#define _DEFAULT_SOURCE /* MAP_ANONYMOUS */
#include <stdio.h>
#include <stdlib.h>
#ifndef __wasm__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "maths.h"

#define FUNCTIONS(ONE, TWO) \
    ONE(exp) ONE(log) ONE(tanh) ONE(sigmoid) ONE(expm1) ONE(log1p) ONE(softplus) ONE(logsigmoid) \
    ONE(sqrt) ONE(abs) ONE(relu) ONE(sin) ONE(cos) ONE(erf) TWO(pow) TWO(min) TWO(max) \
    ONE(tan) ONE(atan) TWO(atan2) ONE(sinh) ONE(cosh) ONE(asinh) TWO(hypot) ONE(silu) ONE(gelu) ONE(ndtr) \
    ONE(lgamma) ONE(digamma) ONE(trigamma) ONE(sign) ONE(floor)

#define DEFINE(name, call) \
    void apply_##name(const real *a, const real *b, real *out, ptrdiff_t count) { \
        (void)b; \
        for (ptrdiff_t i = 0; i < count; i += LANES) vec_store(out + i, call); \
    }
#define DEFINE_ONE(name) DEFINE(name, vec_##name(vec_load(a + i)))
#define DEFINE_TWO(name) DEFINE(name, vec_##name(vec_load(a + i), vec_load(b + i)))
FUNCTIONS(DEFINE_ONE, DEFINE_TWO)

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static void fail(int line, const char *condition) {
    fprintf(stderr, "line %d: %s\n", line, condition);
    exit(1);
}

/* The n values end at a page that may not be touched. */
ALWAYS_INLINE void check_first(real *end, ptrdiff_t n) {
    const ptrdiff_t used = n < LANES ? n : LANES;
    real *p = end - used;
    for (ptrdiff_t i = -1; i < used; i++) p[i] = -1;
    vec_store_first(p, vec_iota() + vec_splat(1), n);
    CHECK(p[-1] == -1);
    for (ptrdiff_t i = 0; i < used; i++) CHECK(p[i] == (real)(i + 1));
    const vec loaded = vec_load_first(p, n), masked = vec_select(vec_first(n), vec_splat(1), vec_splat(2));
    for (int i = 0; i < LANES; i++) {
        CHECK(vec_lane(loaded, i) == (real)(i < n ? i + 1 : 0));
        CHECK(vec_lane(masked, i) == (real)(i < n ? 1 : 2));
    }
}

static void check_memory(void) {
#ifdef __wasm__ /* its memory ends with the newest page */
    real *end = (real *)((__builtin_wasm_memory_grow(0, 1) + 1) << 16);
#else
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    real *end = (real *)pages + page / sizeof(real);
    CHECK(mprotect(end, page, PROT_NONE) == 0);
#endif
    for (volatile ptrdiff_t n = 1; n <= LANES + 1; n = n + 1) check_first(end, n);
    check_first(end, 3);
    check_first(end, PTRDIFF_MAX);
    vec_store(end - LANES - 1, vec_iota());
    CHECK(vec_lane(vec_load(end - LANES - 1), LANES - 1) == LANES - 1);
}

static int count_set(vec_mask mask) { return (int)vec_sum(vec_select(mask, vec_splat(1), vec_splat(0))); }

static void check_lanes(void) {
    const vec iota = vec_iota();
    for (int i = 0; i < LANES; i++) {
        const vec here = vec_splat((real)i);
        CHECK(signbit(vec_lane(vec_splat(-(real)0), i)));
        CHECK(vec_lane(vec_fma(iota, vec_splat(3), vec_splat(5)), i) == (real)(3 * i + 5));
        CHECK(count_set(vec_lt(iota, here)) == i && count_set(vec_le(iota, here)) == i + 1);
        CHECK(count_set(vec_gt(here, iota)) == i && count_set(vec_ge(here, iota)) == i + 1);
        CHECK(vec_sum(vec_select(vec_eq(iota, here), iota, vec_splat(0))) == (real)i);
        CHECK(vec_largest(vec_select(vec_eq(iota, here), vec_splat(-2), vec_splat(-3))) == -2);
    }
    CHECK(PAD(0) == 0 && PAD(1) == LANES && PAD(LANES) == LANES && PAD(LANES + 1) == 2 * LANES);
}

static void check_flushing(void) {
    volatile real smallest = VEC_BY_PRECISION(0x1p-126f, 0x1p-1022), flushed, kept;
    const vec_mode mode = vec_flush_denormals();
    const volatile vec halved = vec_splat(smallest) / vec_splat(2); /* a real alone may go to the x87 */
    flushed = vec_lane(halved, 0);
    vec_restore_mode(mode);
    kept = smallest / 2;
    CHECK(kept > 0 && flushed == (VEC_FLUSH_BITS == 0 ? kept : 0));
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    check_memory();
    check_lanes();
    check_flushing();

    const size_t count = (size_t)atol(argv[1]);
    real *a = (real *)malloc(3 * count * sizeof(real));
    CHECK(a && fread(a, sizeof(real), 2 * count, stdin) == 2 * count);
    real *b = a + count, *out = b + count;
    if (atoi(argv[2])) vec_flush_denormals();
#define RUN(name) \
    apply_##name(a, b, out, (ptrdiff_t)count); \
    CHECK(fwrite(out, sizeof(real), count, stdout) == count);
    FUNCTIONS(RUN, RUN)
    free(a);
    return 0;
}
