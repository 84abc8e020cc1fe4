/* What the backward pass does about values that are not finite. Nothing here needs to be fast. */
#include "dead_terms.h"

static real live_term(real a, real b) { return a == 0 || b == 0 ? 0 : a * b; }

void sum_live_terms(real *out, int64_t out_stride, const real *a, int64_t a_stride, const real *b, int64_t b_down,
                    int64_t b_across, int64_t m, int64_t k, int64_t first, int64_t end) {
    if (first >= end || all_finite(out + first, out_stride, m, end - first)) return;
    for (int64_t i = 0; i < m; i++, out += out_stride, a += a_stride) {
        for (int64_t j = first; j < end; j++) {
            if (out[j] == out[j]) continue;
            const real *column = b + j / LANES * b_across + j % LANES;
            double sum = 0;
            for (int64_t term = 0; term < k && sum == sum; term++) sum += live_term(a[term], column[term * b_down]);
            out[j] = (real)sum;
        }
    }
}

static void add_live_terms(const struct team *team, real *sum, const real *a, const real *b, int64_t m, int64_t n) {
    for (int64_t i = team_first(team, m); i < team_end(team, m); i++) {
        for (int64_t j = 0; a[i] != 0 && j < n; j += LANES) {
            real *to = sum + i * PAD(n) + j;
            const vec right = vec_load(b + j);
            vec_store(to, vec_fma(right, unless_dead(right, vec_splat(a[i])), vec_load(to)));
        }
    }
}

/* A sum cannot be mended afterwards, so the forward values are looked at first. Each run of finite rows is a product. */
void add_weight_gradients(const struct rows *at, real *sum, const real *a, int64_t a_stride, const real *b,
                          int64_t b_stride, int64_t m, int64_t n, enum adjoint adjoint) {
    const real *values = adjoint == ADJOINT_LEFT ? b : a;
    const int64_t stride = adjoint == ADJOINT_LEFT ? b_stride : a_stride, size = adjoint == ADJOINT_LEFT ? n : m;
    int64_t end = !at->careful || all_finite(values, stride, at->count, size) ? at->count : 0;
    for (int64_t first = 0; first < at->count; first = ++end) {
        while (end < at->count && all_finite(values + end * stride, stride, 1, size)) end++;
        add_outer_products(at, sum, a + first * a_stride, a_stride, b + first * b_stride, b_stride, end - first, m, n);
        if (end < at->count) add_live_terms(&at->team, sum, a + end * a_stride, b + end * b_stride, m, n);
    }
    team_wait(&at->team);
}
