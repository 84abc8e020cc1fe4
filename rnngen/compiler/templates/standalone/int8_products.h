/* Products of one row with int8 weights.
 *
 * The levels of a matrix [k][n] are in panels, as packed weights are, with a quad in the place of each real. Then come,
 * for each piece of the terms, the totals of the levels if BYTE_PRODUCTS, and last the scales' top halves. */
#include "int8.h"
#include "one_row.h"

#define PIECES(k) (((k) + PIECE_TERMS - 1) / PIECE_TERMS)

/* In reals from a matrix's start: its totals, its scales and its end. */
#define TOTALS_AT(k, n) (QUADS(k) * PAD(n))
#define SCALES_AT(k, n) (TOTALS_AT(k, n) + BYTE_PRODUCTS * PIECES(k) * PAD(n))
#define PACKED_INT8(k, n) (SCALES_AT(k, n) + PAD((PIECES(k) * PAD(n) + 1) / 2))

#define INT8_SUMS (LANES == 1 || LANES == 16 ? 4 : 8) /* in a tile: what the registers or a panel have room for */

ALWAYS_INLINE vec load_scales(const uint8_t *from) {
    uint16_t halves[LANES];
    uint32_t bits[LANES];
    memcpy(halves, from, sizeof halves);
    for (int i = 0; i < LANES; i++) bits[i] = (uint32_t)halves[i] << 16;
    return vec_from_bits((vec_bits)ints_load(bits));
}

/* One piece of the terms. The pointers are to column 0. */
struct int8_piece {
    const uint8_t *bytes, *scales;
    const real *totals;
    struct levels levels;
    ptrdiff_t quads;
    bool add;
};

/* Of `width` vectors from `column` on, with rows of quads `down` bytes apart. A narrow tile has two sets of sums. */
ALWAYS_INLINE void int8_tile(real *out, struct int8_piece p, const int8_t *weights, ptrdiff_t down, ptrdiff_t column,
                             const int width) {
    const int ways = LANES > 1 && width <= 4 && p.quads % 2 == 0 ? 2 : 1;
    vec_ints sums[2][INT8_SUMS];
    VEC_UNROLL
    for (int j = 0; j < width; j++) {
        sums[0][j] = sums_start(p.totals + column + j * LANES, p.levels.zero);
        sums[1][j] = ints_splat(0);
    }
    for (ptrdiff_t i = 0; i < p.quads; i += ways) {
        VEC_UNROLL
        for (int way = 0; way < ways; way++) {
            const struct activation_quad quad = quad_at(p.bytes + 4 * (i + way), p.levels.zero);
            VEC_UNROLL
            for (int j = 0; j < width; j++)
                sums[way][j] = add_quad(sums[way][j], quad, weights + (i + way) * down + j * VECTOR_BYTES);
        }
    }
    VEC_UNROLL
    for (int j = 0; j < width; j++) {
        const ptrdiff_t first = column + j * LANES;
        const vec value = scaled_sum(sums[0][j] + sums[1][j], load_scales(p.scales + 2 * first), p.levels.step);
        vec_store(out + first, p.add ? vec_load(out + first) + value : value);
    }
}

ALWAYS_INLINE void int8_panel(real *out, struct int8_piece p, const real *quads, ptrdiff_t column, ptrdiff_t columns) {
    const ptrdiff_t rest = columns % (INT8_SUMS * LANES), whole = columns - rest;
    for (ptrdiff_t j = 0; j < whole; j += INT8_SUMS * LANES)
        int8_tile(out, p, (const int8_t *)(quads + j), 4 * columns, column + j, INT8_SUMS);
    if (rest) int8_tile(out, p, (const int8_t *)(quads + whole), 4 * columns, column + whole, (int)(rest / LANES));
}

/* `bytes` has room for one piece. As in `multiply`, large weights are walked up and down in turn. */
ALWAYS_INLINE void multiply_pieces(const struct rows *at, uint8_t *bytes, real *out, const real *in, const real *packed,
                                   ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t rest = n % PANEL_COLUMNS, whole = n - rest;
    const bool down = k * n > CACHE_BYTES && at->clock->modulo_2;
    for (ptrdiff_t piece = 0; piece < PIECES(k); piece++) {
        const ptrdiff_t first = piece * PIECE_TERMS, terms = k - first < PIECE_TERMS ? k - first : PIECE_TERMS;
        const struct int8_piece p = {
            bytes, (const uint8_t *)(packed + SCALES_AT(k, n)) + 2 * piece * PAD(n),
            packed + TOTALS_AT(k, n) + BYTE_PRODUCTS * piece * PAD(n),
            quantise_row(bytes, in + first, terms), QUADS(terms), piece > 0,
        };
        for (ptrdiff_t j = 0; j < whole; j += PANEL_COLUMNS) {
            const ptrdiff_t column = down ? whole - PANEL_COLUMNS - j : j;
            int8_panel(out, p, packed + column * QUADS(k) + first / 4 * PANEL_COLUMNS, column, PANEL_COLUMNS);
        }
        if (rest) int8_panel(out, p, packed + whole * QUADS(k) + first / 4 * PAD(rest), whole, PAD(rest));
    }
}

/* out[n] = in[k] @ packed[k][n] */
#define multiply_int8(at, out, in, packed, k, n) \
    do { \
        ALIGNED uint8_t vec_levels[PAD(4 * QUADS((k) < PIECE_TERMS ? (k) : PIECE_TERMS))]; \
        multiply_pieces(at, vec_levels, out, in, packed, k, n); \
    } while (0)

/* As `pack`, for a matrix that has all k terms. */
VEC_INLINE void pack_int8(real *to, ptrdiff_t k, ptrdiff_t n, ptrdiff_t column, const real *from, ptrdiff_t pitch,
                          ptrdiff_t rows, ptrdiff_t columns, bool transposed) {
    const ptrdiff_t rest = n % PANEL_COLUMNS, down = transposed ? 1 : pitch, across = transposed ? pitch : 1;
    for (ptrdiff_t j = column; j < column + (transposed ? rows : columns); j++, from += across) {
        const ptrdiff_t within = j % PANEL_COLUMNS, width = j < n - rest ? PANEL_COLUMNS : PAD(rest);
        for (ptrdiff_t first = 0, place = j; first < k; first += PIECE_TERMS, place += PAD(n)) {
            const ptrdiff_t terms = k - first < PIECE_TERMS ? k - first : PIECE_TERMS;
            const struct weight_columns one = {from + first * down, down, 1, terms, 1};
            int8_t *quads = (int8_t *)(to + (j - within) * QUADS(k) + first / 4 * width + within);
            vec_ints total;
            const vec scale = quantise_weights(quads, 4 * width, &total, one);
            const uint16_t half = (uint16_t)(ints_first((vec_ints)vec_to_bits(scale)) >> 16);
            if (BYTE_PRODUCTS) memcpy(to + TOTALS_AT(k, n) + place, &total, sizeof(int32_t));
            memcpy((uint8_t *)(to + SCALES_AT(k, n)) + 2 * place, &half, sizeof half);
        }
    }
}
