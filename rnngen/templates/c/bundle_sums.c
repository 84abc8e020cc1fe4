/* Sums over the live lanes of bundles. Each lane has a sum of its own until the end of the chunk. */
#include "bundles.h"

struct terms {
    const real *a, *b;
    int64_t a_stride, a_down, a_across, b_stride, b_down; /* in reals: to the next row, term and element */
    int64_t k;
};

ALWAYS_INLINE vec unless_over(vec value, int64_t live) { return vec_select(vec_first(live), value, vec_splat(0)); }

/* sum[height][width] += outer(a, b), for each term of each row. */
ALWAYS_INLINE void add_tile(const int height, const int width, const bool careful, const struct rows *at, real *sum,
                            int64_t pitch, const struct terms *terms) {
    const struct terms t = *terms;
    const int64_t *live = at->live, rows = at->count;
    vec sums[3][4];
    VEC_UNROLL for (int i = 0; i < height; i++) {
        VEC_UNROLL for (int j = 0; j < width; j++) sums[i][j] = vec_splat(0);
    }
    for (int64_t term = 0; term < t.k; term++) {
        const real *a = t.a + term * t.a_down, *b = t.b + term * t.b_down;
        for (int64_t row = 0; row < rows; row++, a += t.a_stride, b += t.b_stride) {
            const bool whole = __builtin_expect(live[row] == LANES, 1);
            vec left[3];
            VEC_UNROLL for (int i = 0; i < height; i++) left[i] = vec_load(a + i * t.a_across);
            VEC_UNROLL for (int i = 0; i < height; i++) left[i] = whole ? left[i] : unless_over(left[i], live[row]);
            VEC_UNROLL for (int j = 0; j < width; j++) {
                const vec right = whole ? vec_load(b + j * LANES) : unless_over(vec_load(b + j * LANES), live[row]);
                VEC_UNROLL for (int i = 0; i < height; i++) {
                    sums[i][j] = careful ? vec_fma(unless_dead(right, left[i]), unless_dead(left[i], right), sums[i][j])
                                         : vec_fma(left[i], right, sums[i][j]);
                }
            }
        }
    }
    VEC_UNROLL for (int i = 0; i < height; i++) {
        VEC_UNROLL for (int j = 0; j < width; j++) sum[i * pitch + j] += vec_sum(sums[i][j]);
    }
}

#define TILES(X) X(1, 1) X(1, 2) X(1, 3) X(1, 4) X(2, 1) X(2, 2) X(2, 3) X(2, 4) X(3, 1) X(3, 2) X(3, 3) X(3, 4)
#define DEFINE(height, width) \
    static void tile_##height##x##width(const struct rows *at, real *sum, int64_t pitch, const struct terms *terms) { \
        add_tile(height, width, false, at, sum, pitch, terms); \
    }
#define ENTER(height, width) [height][width] = tile_##height##x##width,
TILES(DEFINE)
static void (*const tiles[4][5])(const struct rows *, real *, int64_t, const struct terms *) = {TILES(ENTER)};

/* The next piece of what is left, so that the pieces are as few and as even as can be. */
static int64_t piece(int64_t left, int64_t largest) {
    const int64_t pieces = (left + largest - 1) / largest;
    return (left + pieces - 1) / pieces;
}

void add_bundled_products(const struct rows *at, real *sum, int64_t pitch, struct view a, int64_t a_down,
                          int64_t a_across, struct view b, int64_t b_pitch, int64_t m, int64_t k, int64_t n,
                          enum adjoint adjoint) {
    const bool careful = at->careful && adjoint != ADJOINT_NEITHER;
    struct terms terms = {NULL, NULL, a.stride, a_down * LANES, a_across * LANES, b.stride, b_pitch * LANES, k};
    for (int64_t i = 0, height; i < m; i += height) {
        height = piece(m - i, careful ? 1 : 3);
        for (int64_t j = 0, width; j < n; j += width) {
            width = piece(n - j, careful ? 1 : 4);
            terms.a = a.start + i * terms.a_across, terms.b = b.start + j * LANES;
            if (careful) add_tile(1, 1, true, at, sum + i * pitch + j, pitch, &terms);
            if (!careful) tiles[height][width](at, sum + i * pitch + j, pitch, &terms);
        }
    }
}

ALWAYS_INLINE void add_elements(const int n, const struct rows *at, real *sum, const real *in, int64_t stride) {
    vec sums[4] = {vec_splat(0), vec_splat(0), vec_splat(0), vec_splat(0)};
    for (int64_t row = 0; row < at->count; row++, in += stride) {
        const int64_t live = at->live[row];
        VEC_UNROLL for (int j = 0; j < n; j++) {
            const vec term = vec_load(in + j * LANES);
            sums[j] = sums[j] + (__builtin_expect(live == LANES, 1) ? term : unless_over(term, live));
        }
    }
    VEC_UNROLL for (int j = 0; j < n; j++) sum[j] += vec_sum(sums[j]);
}

void add_bundles(const struct rows *at, real *sum, int64_t sum_pitch, struct view in, int64_t pitch, int64_t m,
                 int64_t n) {
    for (int64_t i = 0; i < m; i++, sum += sum_pitch) {
        for (int64_t j = 0; j < n; j += 4) {
            const real *from = in.start + (i * pitch + j) * LANES;
            if (n - j >= 4) add_elements(4, at, sum + j, from, in.stride);
            if (n - j == 3) add_elements(3, at, sum + j, from, in.stride);
            if (n - j == 2) add_elements(2, at, sum + j, from, in.stride);
            if (n - j == 1) add_elements(1, at, sum + j, from, in.stride);
        }
    }
}

void add_bundles_by_label(const struct rows *at, real *sum, int64_t pitch, struct view labels, struct view in,
                          int64_t classes, int64_t n) {
    for (int64_t row = 0; row < at->count; row++) {
        const real *label = row_of(labels, row), *terms = row_of(in, row);
        for (int64_t lane = 0; lane < at->live[row]; lane++) {
            if (!is_class(label[lane], classes)) continue;
            real *entry = sum + (int64_t)label[lane] * pitch;
            for (int64_t j = 0; j < n; j++) entry[j] += terms[j * LANES + lane];
        }
    }
}

void add_bundles_to_totals(const struct rows *at, struct view totals, struct view in, int64_t n) {
    for (int64_t index = 0; index < at->count; index++) {
        const int64_t row = at->direction == FORWARD ? index : at->count - 1 - index, live = at->live[row];
        double *restrict total = (double *)row_of(totals, row);
        for (int64_t j = 0; j < n; j++, total += LANES) {
            vec term = vec_load(row_of(in, row) + j * LANES);
            if (live < LANES) term = unless_over(term, live);
            VEC_UNROLL for (int lane = 0; lane < LANES; lane++) total[lane] += (double)vec_lane(term, lane);
        }
    }
}

void drop_dead_lanes(vec *out, struct matrix a, struct matrix b, int64_t k, int64_t n) {
    if (all_finite((const real *)out, 0, 1, n * LANES)) return;
    const int64_t a_lanes = a.shared ? 1 : LANES, b_lanes = b.shared ? 1 : LANES;
    for (int64_t j = 0; j < n; j++) {
        for (int lane = 0; lane < LANES; lane++) {
            mend_product((real *)(out + j) + lane, a.start + lane % a_lanes, a.across * a_lanes,
                         address_in(b, 0, j) + lane % b_lanes, b.down * b_lanes, k);
        }
    }
}
