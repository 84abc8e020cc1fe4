/* Products on int8 weights, for a model that is frozen with them. int8.h has the arithmetic.
 *
 * The weights take the place of the packed ones, in strips that are WIDTH vectors wide, or at the end fewer. For each
 * piece of the terms, a strip has a line for each quad, then one of scales, and then one with the levels' totals. */
#include "int8_vnni.h"

#if REAL_BITS == 32
#include "counting.h"
#include "int8.h"
#include "unroll.h"

#define HEIGHT 4                        /* rows of a tile, where there are so many */
#define WIDTH (REGISTERS == 32 ? 4 : 2) /* and its vectors */
#define WIDEST 8                        /* vectors of a tile of one row */
#define MOST_ROWS 128                   /* quantised at a time */
#define LEVEL_BYTES (8 * PIECE_TERMS)   /* and the room for them */

#if defined(CHOOSES_VNNI) && !defined(ASSUME_VNNI)
#define IF_VNNI(call) \
    if (cpu_has_vnni()) { \
        call; \
        return; \
    }
#else
#define IF_VNNI(call)
#endif

/* Of a strip's first k terms. */
static int64_t lines_for(int64_t k) { return QUADS(k) + 2 * parts(k, PIECE_TERMS); }

/* Each panel first becomes a strip of one vector, which is never ahead of what is read. That frees half of the room,
 * through which the panels of each strip are then interleaved. */
void narrow_packed(real *packed, int64_t k, int64_t n) {
    IF_VNNI(narrow_packed_with_vnni(packed, k, n))
    const int64_t panels = PAD(n) / LANES, lines = lines_for(k);
    int8_t *to = (int8_t *)packed;
    for (int64_t panel = 0; panel < panels; panel++) {
        for (int64_t first = 0; first < k; first += PIECE_TERMS) {
            const int64_t terms = least(k - first, PIECE_TERMS);
            const struct weight_columns weights = {packed + panel * PANEL(k) + first * LANES, LANES, 1, terms, LANES};
            vec_ints totals;
            const vec scales = quantise_weights(to, VECTOR_BYTES, &totals, weights);
            to += lines_for(terms) * VECTOR_BYTES;
            memcpy(to - 2 * VECTOR_BYTES, &scales, VECTOR_BYTES);
            memcpy(to - VECTOR_BYTES, &totals, VECTOR_BYTES);
        }
    }
    for (int64_t panel = 0; panel < panels; panel += WIDTH) {
        const int64_t width = least(panels - panel, WIDTH);
        int8_t *strip = (int8_t *)packed + panel * lines * VECTOR_BYTES;
        memcpy(to, strip, (size_t)(width * lines * VECTOR_BYTES));
        for (int64_t i = 0; i < width * lines; i++)
            memcpy(strip + i * VECTOR_BYTES, to + (i % width * lines + i / width) * VECTOR_BYTES, VECTOR_BYTES);
    }
}

/* One piece of the terms, for some of the rows. */
struct piece {
    real *out;
    const int8_t *weights;
    const uint8_t *bytes;
    const struct levels *levels;
    int64_t out_stride, pitch;   /* to the next row of the result, and of bytes */
    int64_t lines, first, quads; /* of a strip: all of them, and the piece's */
};

/* From that vector of the result on. A tile that is narrower than WIDTH is in the last strip, which is `wide`. */
ALWAYS_INLINE void tile(const int height, const int width, const struct piece *p, int64_t row, int64_t vector,
                        int64_t wide) {
    const int64_t down = wide * VECTOR_BYTES, pitch = p->pitch, out_stride = p->out_stride, within = vector % WIDTH;
    const int8_t *weights = p->weights + ((vector - within) * p->lines + within) * VECTOR_BYTES + p->first * down;
    const int8_t *scales = weights + p->quads * down;
    const uint8_t *bytes = p->bytes + row * pitch;
    const struct levels *levels = p->levels + row;
    int64_t across[WIDEST];
    UNROLL for (int j = 0; j < width; j++) across[j] = (j / WIDTH * WIDTH * p->lines + j % WIDTH) * VECTOR_BYTES;
    vec_ints sums[HEIGHT][WIDEST];
    UNROLL for (int i = 0; i < height; i++) {
        UNROLL for (int j = 0; j < width; j++) sums[i][j] = sums_start(scales + down + across[j], levels[i].zero);
    }
    do {
        UNROLL for (int i = 0; i < height; i++) {
            const struct activation_quad quad = quad_at(bytes + i * pitch, levels[i].zero);
            UNROLL for (int j = 0; j < width; j++) sums[i][j] = add_quad(sums[i][j], quad, weights + across[j]);
        }
        bytes += 4, weights += down;
    } while (weights < scales);
    real *out = p->out + row * out_stride + vector * LANES;
    const bool add = p->first > 0;
    UNROLL for (int i = 0; i < height; i++, out += out_stride) {
        const real step = levels[i].step;
        UNROLL for (int j = 0; j < width; j++) {
            const vec value = scaled_sum(sums[i][j], (vec)ints_load(scales + across[j]), step);
            vec_store(out + j * LANES, add ? vec_load(out + j * LANES) + value : value);
        }
    }
}

/* All the rows use a band of strips, from `vector` to `end`, while the cache has it. */
static NOT_INLINED void multiply_band(const struct piece *p, int64_t rows, int64_t vector, int64_t end) {
    const int64_t wide = end % WIDTH, whole = end - wide;
    int64_t row = 0;
    for (; row + HEIGHT <= rows; row += HEIGHT) {
        for (int64_t j = vector; j < whole; j += WIDTH) tile(HEIGHT, WIDTH, p, row, j, WIDTH);
        for (int64_t j = whole; j < end; j++) tile(HEIGHT, 1, p, row, j, wide);
    }
    for (; row < rows; row++) {
        if (end - vector == WIDEST) {
            tile(1, WIDEST, p, row, vector, WIDTH);
            continue;
        }
        for (int64_t j = vector; j < whole; j += WIDTH) tile(1, WIDTH, p, row, j, WIDTH);
        for (int64_t j = whole; j < end; j++) tile(1, 1, p, row, j, wide);
    }
}

/* Members of a team share the strips. Each quantises all the rows for itself, and so need not wait for that. */
void multiply_int8(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                   const real *packed, int64_t k, int64_t n) {
    IF_VNNI(multiply_int8_with_vnni(at, out, out_stride, in, in_stride, packed, k, n))
    _Alignas(64) uint8_t bytes[LEVEL_BYTES];
    struct levels levels[MOST_ROWS];
    const int64_t vectors = PAD(n) / LANES, strips = parts(vectors, WIDTH);
    const int64_t first = team_first(&at->team, strips) * WIDTH;
    const int64_t end = least(team_end(&at->team, strips) * WIDTH, vectors);
    for (int64_t term = 0; term < k && first < end; term += PIECE_TERMS) {
        const int64_t terms = least(k - term, PIECE_TERMS), pitch = PAD(QUADS(terms) * 4);
        const int64_t room = MOST_ROWS * pitch <= LEVEL_BYTES ? MOST_ROWS : LEVEL_BYTES / HEIGHT / pitch * HEIGHT;
        for (int64_t row = 0; row < at->count; row += room) {
            const int64_t rows = least(at->count - row, room);
            for (int64_t i = 0; i < rows; i++)
                levels[i] = quantise_row(bytes + i * pitch, in + (row + i) * in_stride + term, terms);
            const struct piece piece = {
                .out = out + row * out_stride, .out_stride = out_stride,
                .bytes = bytes, .pitch = pitch, .levels = levels,
                .weights = (const int8_t *)packed,
                .lines = lines_for(k), .first = lines_for(term), .quads = QUADS(terms),
            };
            /* Every other step goes backward, starting with the bands that the cache still has. */
            const int64_t band = rows < HEIGHT ? WIDEST : WIDTH, bands = parts(end - first, band);
            for (int64_t turn = 0; turn < bands; turn++) {
                const int64_t vector = first + (at->step & 1 ? bands - 1 - turn : turn) * band;
                multiply_band(&piece, rows, vector, least(vector + band, end));
            }
        }
    }
    team_wait(&at->team);
}
#else /* nothing calls them, but without optimisation that is not seen */
void narrow_packed(real *packed, int64_t k, int64_t n) { (void)packed, (void)k, (void)n; }

void multiply_int8(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                   const real *packed, int64_t k, int64_t n) {
    (void)at, (void)out, (void)out_stride, (void)in, (void)in_stride, (void)packed, (void)k, (void)n;
}
#endif
