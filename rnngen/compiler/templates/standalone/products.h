/* Matrix products for one row. Vectors run along the columns of the result, and the left operand is broadcast. */
#include "one_row.h"

#define SUMS 8            /* in flight, to keep two multiply-add units with a latency of four busy */
#define CACHE_BYTES 32768 /* of a common L1 cache */

/* out[width vectors] = in[k] @ b[k][width vectors]. A narrow tile deals its terms among several sums. */
ALWAYS_INLINE void multiply_tile(real *out, const real *in, ptrdiff_t stride, const real *b, ptrdiff_t pitch,
                                 ptrdiff_t k, int width) {
    const int ways = LANES == 1 || k < 8 || width > 6 ? 1 : width > 2 ? 2 : 4;
    vec sums[4][SUMS];
    VEC_UNROLL
    for (int way = 0; way < ways; way++) {
        VEC_UNROLL
        for (int j = 0; j < width; j++)
            sums[way][j] = vec_splat(in[way * stride]) * vec_load(b + way * pitch + j * LANES);
    }
    for (ptrdiff_t i = ways; i < k - k % ways; i += ways) {
        VEC_UNROLL
        for (int way = 0; way < ways; way++) {
            const vec left = vec_splat(in[(i + way) * stride]);
            VEC_UNROLL
            for (int j = 0; j < width; j++) {
                sums[way][j] = vec_fma(left, vec_load(b + (i + way) * pitch + j * LANES), sums[way][j]);
            }
        }
    }
    VEC_UNROLL
    for (int j = 0; j < width; j++) {
        vec sum = ways == 1 ? sums[0][j] : sums[0][j] + sums[1][j];
        if (ways == 4) sum = sum + (sums[2][j] + sums[3][j]);
        for (ptrdiff_t i = k - k % ways; i < k; i++)
            sum = vec_fma(vec_splat(in[i * stride]), vec_load(b + i * pitch + j * LANES), sum);
        vec_store(out + j * LANES, sum);
    }
}

/* out[n] = in[k] @ b[k][n], where the elements of `in` are `stride` apart. */
ALWAYS_INLINE void multiply_panel(real *out, const real *in, ptrdiff_t stride, const real *b, ptrdiff_t pitch,
                                  ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t rest = PAD(n) % (SUMS * LANES), whole = PAD(n) - rest;
    VEC_KEEP_LOOP
    for (ptrdiff_t j = 0; j < whole; j += SUMS * LANES) multiply_tile(out + j, in, stride, b + j, pitch, k, SUMS);
    if (rest) multiply_tile(out + whole, in, stride, b + whole, pitch, k, (int)(rest / LANES));
}

/* out[n] = in[k] @ packed[k][n]. Weights that overflow the cache are walked up and down in turn, so that each
 * step starts on the panels that the last one left there. No sum changes its order. */
ALWAYS_INLINE void multiply(const struct rows *at, real *out, const real *in, const real *packed, ptrdiff_t k,
                            ptrdiff_t n) {
    const ptrdiff_t rest = n % PANEL_COLUMNS, whole = n - rest;
    const bool down = k * n > CACHE_BYTES / (ptrdiff_t)sizeof(real) && at->clock->modulo_2;
    VEC_KEEP_LOOP
    for (ptrdiff_t j = 0; j < whole; j += PANEL_COLUMNS) {
        const ptrdiff_t column = down ? whole - PANEL_COLUMNS - j : j;
        multiply_panel(out + column, in, 1, packed + column * k, PANEL_COLUMNS, k, PANEL_COLUMNS);
    }
    if (rest) multiply_panel(out + whole, in, 1, packed + whole * k, PAD(rest), k, rest);
}

#define TILE_HEIGHT 5
#define TILE_WIDTH (PANEL_COLUMNS == 1 ? 1 : REGISTERS == 32 ? 4 : 2) /* vectors, within one panel */

/* out[height][width vectors] = in[height][k] @ b[k][width vectors] */
ALWAYS_INLINE void multiply_tall_tile(real *out, ptrdiff_t out_down, const real *in, ptrdiff_t in_down, const real *b,
                                      ptrdiff_t pitch, ptrdiff_t k, int height, int width) {
    vec sums[TILE_HEIGHT][TILE_WIDTH];
    VEC_UNROLL
    for (int i = 0; i < height; i++) {
        VEC_UNROLL
        for (int j = 0; j < width; j++) sums[i][j] = vec_splat(0);
    }
    for (ptrdiff_t term = 0; term < k; term++) {
        VEC_UNROLL
        for (int i = 0; i < height; i++) {
            const vec left = vec_splat(in[i * in_down + term]);
            VEC_UNROLL
            for (int j = 0; j < width; j++)
                sums[i][j] = vec_fma(left, vec_load(b + term * pitch + j * LANES), sums[i][j]);
        }
    }
    VEC_UNROLL
    for (int i = 0; i < height; i++) {
        VEC_UNROLL
        for (int j = 0; j < width; j++) vec_store(out + i * out_down + j * LANES, sums[i][j]);
    }
}

/* out[m][vectors] = in[m][k] @ b[k][vectors] */
ALWAYS_INLINE void multiply_strip(real *out, ptrdiff_t out_down, const real *in, ptrdiff_t in_down, const real *b,
                                  ptrdiff_t pitch, ptrdiff_t m, ptrdiff_t k, int vectors) {
    const ptrdiff_t rest = m % TILE_HEIGHT, whole = m - rest;
    VEC_KEEP_LOOP
    for (ptrdiff_t i = 0; i < whole; i += TILE_HEIGHT)
        multiply_tall_tile(out + i * out_down, out_down, in + i * in_down, in_down, b, pitch, k, TILE_HEIGHT, vectors);
    out += whole * out_down, in += whole * in_down;
    if (rest) multiply_tall_tile(out, out_down, in, in_down, b, pitch, k, (int)rest, vectors);
}

/* out[m][n] = in[m][k] @ packed[k][n], as for the positions of a convolution. The weights pass the cache only once. */
ALWAYS_INLINE void multiply_several(real *out, ptrdiff_t out_down, const real *in, ptrdiff_t in_down,
                                    const real *packed, ptrdiff_t m, ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t strip = TILE_WIDTH * LANES, rest = PAD(n) % strip, whole = PAD(n) - rest;
    const ptrdiff_t in_panels = n - n % PANEL_COLUMNS, last_pitch = PAD(n % PANEL_COLUMNS);
    VEC_KEEP_LOOP
    for (ptrdiff_t j = 0; j < whole; j += strip) {
        const real *b = packed + (j - j % PANEL_COLUMNS) * k + j % PANEL_COLUMNS;
        multiply_strip(out + j, out_down, in, in_down, b, j < in_panels ? PANEL_COLUMNS : last_pitch, m, k, TILE_WIDTH);
    }
    const real *last = packed + in_panels * k + (whole - in_panels);
    if (rest) multiply_strip(out + whole, out_down, in, in_down, last, last_pitch, m, k, (int)(rest / LANES));
}

/* out[m][n] = a[m][k] @ b[k][n] */
ALWAYS_INLINE void multiply_matrices(real *out, ptrdiff_t out_pitch, const real *a, ptrdiff_t a_down,
                                     ptrdiff_t a_across, const real *b, ptrdiff_t b_pitch, ptrdiff_t m, ptrdiff_t k,
                                     ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < m; i++) multiply_panel(out + i * out_pitch, a + i * a_down, a_across, b, b_pitch, k, n);
}
