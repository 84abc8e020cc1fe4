/* What the backward pass does about values that are not finite. Nothing here needs to be fast. */
#include "dead_terms.h"

/* a[k] @ b[k] without its dead terms, in runs of `depth` terms as the tuned product has them. */
static real live_product(const real *a, int64_t a_stride, const real *b, int64_t b_stride, int64_t k, int64_t depth) {
    real total = 0;
    for (int64_t first = 0; first < k && total == total; first += depth) {
        vec sum = vec_splat(0);
        for (int64_t term = first; term < k && term < first + depth; term++)
            sum = live_fma(vec_splat(a[term * a_stride]), vec_splat(b[term * b_stride]), sum);
        total += vec_lane(sum, 0);
    }
    return total;
}

/* Sums each NaN among columns `first` to `end` of out[m][] = a[m][k] @ b[k][] again, without its dead terms.
 * In b the next row is `b_down` further on, and the next LANES columns `b_across`. */
static void sum_live_terms(real *out, int64_t out_down, const real *a, int64_t a_down, int64_t a_across, const real *b,
                           int64_t b_down, int64_t b_across, int64_t m, int64_t k, int64_t first, int64_t end,
                           int64_t depth) {
    if (first >= end || all_finite(out + first, out_down, m, end - first)) return;
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = first; j < end; j++) {
            real *result = out + i * out_down + j;
            const real *column = b + j / LANES * b_across + j % LANES;
            if (*result != *result) *result = live_product(a + i * a_down, a_across, column, b_down, k, depth);
        }
    }
}

/* Each thread takes the columns that it wrote. */
void drop_dead_terms(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                     const real *packed, int64_t k, int64_t n, int64_t depth) {
    const int64_t first = team_first(&at->team, PAD(n) / LANES) * LANES;
    const int64_t end = team_end(&at->team, PAD(n) / LANES) * LANES;
    sum_live_terms(out, out_stride, in, in_stride, 1, packed, LANES, PANEL(k), at->count, k, first, end < n ? end : n,
                   depth);
    team_wait(&at->team);
}

void drop_dead_matrix_terms(real *out, int64_t out_pitch, const real *a, int64_t a_down, int64_t a_across,
                            const real *b, int64_t b_pitch, int64_t m, int64_t k, int64_t n) {
    sum_live_terms(out, out_pitch, a, a_down, a_across, b, b_pitch, LANES, m, k, 0, n, DEPTH);
}

static void add_live_term(const struct team *team, const struct outer_sum *s, int64_t term, enum adjoint adjoint) {
    for (int64_t i = team_first(team, s->m); i < team_end(team, s->m); i++) {
        const real left = s->a[term * s->a_down + i * s->a_across];
        for (int64_t j = 0; j < s->n; j += LANES) {
            real *to = s->sum + i * s->pitch + j;
            const vec right = vec_load(s->b + term * s->b_down + j);
            vec_store(to, adjoint_fma(adjoint, vec_splat(left), right, vec_load(to)));
        }
    }
}

/* Whether the operand that is not the adjoint is finite in one term. */
static bool is_finite_term(const struct outer_sum *s, int64_t term, enum adjoint adjoint) {
    if (adjoint == ADJOINT_LEFT) return all_finite(s->b + term * s->b_down, 0, 1, s->n);
    const real *a = s->a + term * s->a_down;
    if (s->a_across == 1) return all_finite(a, 0, 1, s->m);
    for (int64_t i = 0; i < s->m; i++) {
        if (!isfinite(a[i * s->a_across])) return false;
    }
    return true;
}

/* A sum cannot be put right afterwards, so the forward values are looked at first. Each finite run is a product. */
void add_live_outer_sum(const struct rows *at, const struct outer_sum *s, enum adjoint adjoint) {
    int64_t end = at->careful && adjoint != ADJOINT_NEITHER ? 0 : s->terms;
    for (int64_t first = 0; first < s->terms; first = ++end) {
        while (end < s->terms && is_finite_term(s, end, adjoint)) end++;
        struct outer_sum run = *s;
        run.a += first * s->a_down, run.b += first * s->b_down, run.terms = end - first;
        add_outer_sum(at, &run);
        if (end < s->terms) add_live_term(&at->team, s, end, adjoint);
    }
}

void add_matrix_products(const struct rows *at, real *sum, int64_t pitch, struct view a, int64_t a_down,
                         int64_t a_across, struct view b, int64_t b_pitch, int64_t m, int64_t k, int64_t n,
                         enum adjoint adjoint, enum term_order order) {
    for (int64_t row = 0; order == ROW_BY_ROW && row < at->count; row++) {
        const struct outer_sum terms = {sum, row_of(a, row), row_of(b, row), pitch, a_down, a_across, b_pitch, k, m, n};
        add_live_outer_sum(at, &terms, adjoint);
    }
    for (int64_t i = 0; order == ACROSS_ROWS && i < k; i++) {
        const real *left = a.start + i * a_down, *right = b.start + i * b_pitch;
        const struct outer_sum terms = {sum, left, right, pitch, a.stride, a_across, b.stride, at->count, m, n};
        add_live_outer_sum(at, &terms, adjoint);
    }
    team_wait(&at->team);
}
