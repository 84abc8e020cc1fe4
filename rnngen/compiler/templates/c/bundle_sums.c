/* Sums over the live lanes of bundles. Each lane has a sum of its own until the end of the chunk. */
#include "bundles.h"

struct terms {
    const real *a, *b;
    int64_t a_stride, a_down, a_across, b_stride, b_down; /* in reals: to the next row, term and element */
    int64_t k;
};

ALWAYS_INLINE real sum_of_live(vec lanes, vec_mask live) { return vec_sum(vec_select(live, lanes, vec_splat(0))); }

/* sum[height][width] += outer(a, b), for each term of each row. */
ALWAYS_INLINE void add_tile(const int height, const int width, enum adjoint guarded, const struct rows *at, real *sum,
                            int64_t pitch, const struct terms *terms) {
    const struct terms t = *terms;
    const int64_t rows = at->count;
    vec sums[3][4];
    VEC_UNROLL for (int i = 0; i < height; i++) {
        VEC_UNROLL for (int j = 0; j < width; j++) sums[i][j] = vec_splat(0);
    }
    for (int64_t term = 0; term < t.k; term++) {
        const real *a = t.a + term * t.a_down, *b = t.b + term * t.b_down;
        for (int64_t row = 0; row < rows; row++, a += t.a_stride, b += t.b_stride) {
            vec left[3];
            VEC_UNROLL for (int i = 0; i < height; i++) left[i] = vec_load(a + i * t.a_across);
            VEC_UNROLL for (int j = 0; j < width; j++) {
                const vec right = vec_load(b + j * LANES);
                VEC_UNROLL for (int i = 0; i < height; i++) {
                    sums[i][j] = adjoint_fma(guarded, left[i], right, sums[i][j]);
                }
            }
        }
    }
    const vec_mask live = vec_first(at->live);
    VEC_UNROLL for (int i = 0; i < height; i++) {
        VEC_UNROLL for (int j = 0; j < width; j++) sum[i * pitch + j] += sum_of_live(sums[i][j], live);
    }
}

#define TILES(X) X(1, 1) X(1, 2) X(1, 3) X(1, 4) X(2, 1) X(2, 2) X(2, 3) X(2, 4) X(3, 1) X(3, 2) X(3, 3) X(3, 4)
#define DEFINE(height, width) \
    static void tile_##height##x##width(const struct rows *at, real *sum, int64_t pitch, const struct terms *terms) { \
        add_tile(height, width, ADJOINT_NEITHER, at, sum, pitch, terms); \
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
            if (careful) add_tile(1, 1, adjoint, at, sum + i * pitch + j, pitch, &terms);
            if (!careful) tiles[height][width](at, sum + i * pitch + j, pitch, &terms);
        }
    }
}

/* Four rows at a time, so that an addition need not wait for the one before. */
void add_bundles(const struct rows *at, real *sum, int64_t sum_pitch, struct view in, int64_t pitch, int64_t m,
                 int64_t n) {
    const vec_mask live = vec_first(at->live);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            const real *from = in.start + (i * pitch + j) * LANES;
            vec sums[4] = {vec_splat(0), vec_splat(0), vec_splat(0), vec_splat(0)};
            int64_t left = at->count;
            for (; left >= 4; left -= 4, from += 4 * in.stride) {
                VEC_UNROLL for (int row = 0; row < 4; row++) sums[row] = sums[row] + vec_load(from + row * in.stride);
            }
            for (; left > 0; left--, from += in.stride) sums[0] = sums[0] + vec_load(from);
            sum[i * sum_pitch + j] += sum_of_live((sums[0] + sums[1]) + (sums[2] + sums[3]), live);
        }
    }
}

#define SMALL_TABLE 512 /* elements */

static void add_to_small_table(const struct rows *at, real *sum, int64_t pitch, struct view labels, struct view in,
                               int64_t classes, int64_t n) {
    vec table[SMALL_TABLE];
    memset(table, 0, (size_t)(classes * n) * sizeof *table);
    for (int64_t row = 0; row < at->count; row++) {
        const real *label = row_of(labels, row), *terms = row_of(in, row);
        for (int64_t lane = 0; lane < at->live; lane++) {
            if (!is_class(label[lane], classes)) continue;
            real *entry = (real *)(table + (int64_t)label[lane] * n) + lane;
            for (int64_t j = 0; j < n * LANES; j += LANES) entry[j] += terms[j + lane];
        }
    }
    for (int64_t label = 0; label < classes; label++) {
        for (int64_t j = 0; j < n; j++) sum[label * pitch + j] += vec_sum(table[label * n + j]);
    }
}

/* Terms with one label are added up first, for accuracy. */
void add_bundles_by_label(const struct rows *at, real *sum, int64_t pitch, const int32_t *slots, struct view labels,
                          struct view in, int64_t classes, int64_t n) {
    if (!slots && classes * n <= SMALL_TABLE && classes <= 2 * at->count) {
        add_to_small_table(at, sum, pitch, labels, in, classes, n);
        return;
    }
    const int64_t rows = LABEL_BLOCK / LANES;
    for (int64_t start = 0; start < at->count; start += rows) {
        real waiting[LABEL_BLOCK];
        const real *terms[LABEL_BLOCK], *same[LABEL_BLOCK];
        int64_t count = 0;
        for (int64_t row = start; row < start + rows && row < at->count; row++) {
            for (int64_t lane = 0; lane < at->live; lane++, count++)
                waiting[count] = row_of(labels, row)[lane], terms[count] = row_of(in, row) + lane;
        }
        for (int64_t i = 0; i < count; i++) {
            if (!is_class(waiting[i], classes)) continue;
            real *entry = sum + slot_of(slots, waiting[i]) * pitch;
            const int64_t found = take_alike(same, waiting + i, terms + i, count - i);
            for (int64_t j = 0; j < n; j++) {
                real added = 0;
                for (int64_t k = 0; k < found; k++) added += same[k][j * LANES];
                entry[j] += added;
            }
        }
    }
}

void add_bundles_to_totals(const struct rows *at, struct view totals, struct view in, int64_t n) {
    for (int64_t j = 0; j < n; j++) {
        double *total = (double *)totals.start + j * LANES, sums[LANES];
        const real *terms = row_of(in, at->direction == FORWARD ? 0 : at->count - 1) + j * LANES;
        const int64_t stride = at->direction * in.stride;
        VEC_UNROLL for (int lane = 0; lane < LANES; lane++) sums[lane] = total[lane];
        for (int64_t row = 0; row < at->count; row++) {
            VEC_UNROLL for (int lane = 0; lane < LANES; lane++) sums[lane] += (double)terms[row * stride + lane];
        }
        memcpy(total, sums, (size_t)at->live * sizeof *total);
    }
}
