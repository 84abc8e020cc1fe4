/* Products on int8 weights, for a model that is frozen with them. int8.h has the arithmetic.
 *
 * The weights take the place of the packed ones, in panels one vector wide. For each piece of the terms, a panel has a
 * vector for each quad, then the scales, and then the totals of the levels. */
#include "products.h"

#if REAL_BITS == 32
#include "int8.h"

#define HEIGHT 4                          /* rows of a tile, where there are so many */
#define WIDTH (REGISTERS == 32 ? 4 : 2)   /* and its vectors */
#define WIDEST 8                          /* vectors of a tile of one row */
#define MOST_ROWS 128                     /* quantised at a time */
#define LEVEL_BYTES (8 * PIECE_TERMS)     /* and the room for them */

/* Left to itself, clang keeps a tile in memory. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* it may not manage at -O1 */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL VEC_UNROLL
#endif

static int64_t least_of(int64_t a, int64_t b) { return a < b ? a : b; }

/* Of a panel's first k terms. */
static int64_t panel_bytes(int64_t k) { return (QUADS(k) + 2 * ((k + PIECE_TERMS - 1) / PIECE_TERMS)) * VECTOR_BYTES; }

void narrow_packed(real *packed, int64_t k, int64_t n) {
    int8_t *to = (int8_t *)packed; /* never ahead of what is read */
    for (int64_t panel = 0; panel < PAD(n) / LANES; panel++) {
        for (int64_t first = 0; first < k; first += PIECE_TERMS) {
            const int64_t terms = least_of(k - first, PIECE_TERMS);
            const struct weight_columns weights = {packed + panel * PANEL(k) + first * LANES, LANES, 1, terms, LANES};
            vec_ints totals;
            const vec scales = quantise_weights(to, VECTOR_BYTES, &totals, weights);
            to += panel_bytes(terms);
            memcpy(to - 2 * VECTOR_BYTES, &scales, VECTOR_BYTES);
            memcpy(to - VECTOR_BYTES, &totals, VECTOR_BYTES);
        }
    }
}

/* One piece of the terms, for some of the rows. */
struct piece {
    real *out;
    const int8_t *weights;
    const uint8_t *bytes;
    const struct levels *levels;
    int64_t out_stride, across, pitch; /* to the next row of the result, the next panel, and the next row of bytes */
    int64_t quads;
    bool add;
};

ALWAYS_INLINE void tile(const int height, const int width, const struct piece *p, int64_t row, int64_t panel) {
    const int64_t across = p->across, pitch = p->pitch, out_stride = p->out_stride;
    const int8_t *weights = p->weights + panel * across, *scales = weights + p->quads * VECTOR_BYTES;
    const uint8_t *bytes = p->bytes + row * pitch;
    const struct levels *levels = p->levels + row;
    vec_ints sums[HEIGHT][WIDEST];
    UNROLL for (int i = 0; i < height; i++) {
        UNROLL for (int j = 0; j < width; j++) sums[i][j] = sums_start(scales + VECTOR_BYTES + j * across, levels[i].zero);
    }
    do {
        UNROLL for (int i = 0; i < height; i++) {
            const struct activation_quad quad = quad_at(bytes + i * pitch, levels[i].zero);
            UNROLL for (int j = 0; j < width; j++) sums[i][j] = add_quad(sums[i][j], quad, weights + j * across);
        }
        bytes += 4, weights += VECTOR_BYTES;
    } while (weights < scales);
    real *out = p->out + row * out_stride + panel * LANES;
    const bool add = p->add;
    UNROLL for (int i = 0; i < height; i++, out += out_stride) {
        const real step = levels[i].step;
        UNROLL for (int j = 0; j < width; j++) {
            const vec value = scaled_sum(sums[i][j], (vec)ints_load(scales + j * across), step);
            vec_store(out + j * LANES, add ? vec_load(out + j * LANES) + value : value);
        }
    }
}

static NOT_INLINED void tall_tile(const struct piece *p, int64_t row, int64_t panel) { tile(HEIGHT, WIDTH, p, row, panel); }
static NOT_INLINED void thin_tile(const struct piece *p, int64_t row, int64_t panel) { tile(HEIGHT, 1, p, row, panel); }

static NOT_INLINED void one_row(const struct piece *p, int64_t row, int64_t panel, int64_t end) {
    if (end - panel == WIDEST) {
        tile(1, WIDEST, p, row, panel);
        return;
    }
    for (; panel + WIDTH <= end; panel += WIDTH) tile(1, WIDTH, p, row, panel);
    for (; panel < end; panel++) tile(1, 1, p, row, panel);
}

/* Every row uses a strip of panels while the cache has it. */
static void multiply_strip(const struct piece *p, int64_t rows, int64_t panel, int64_t end) {
    int64_t row = 0;
    for (; row + HEIGHT <= rows; row += HEIGHT) {
        if (end - panel == WIDTH) tall_tile(p, row, panel);
        for (int64_t each = panel; end - panel < WIDTH && each < end; each++) thin_tile(p, row, each);
    }
    for (; row < rows; row++) one_row(p, row, panel, end);
}

/* Members of a team share the panels. Each quantises all the rows for itself, which costs less than waiting. */
void multiply_int8(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                   const real *packed, int64_t k, int64_t n) {
    _Alignas(64) uint8_t bytes[LEVEL_BYTES];
    struct levels levels[MOST_ROWS];
    const int64_t first = team_first(&at->team, PAD(n) / LANES), end = team_end(&at->team, PAD(n) / LANES);
    for (int64_t term = 0; term < k && first < end; term += PIECE_TERMS) {
        const int64_t terms = least_of(k - term, PIECE_TERMS), pitch = PAD(QUADS(terms) * 4);
        const int64_t most = MOST_ROWS * pitch <= LEVEL_BYTES ? MOST_ROWS : LEVEL_BYTES / HEIGHT / pitch * HEIGHT;
        for (int64_t row = 0; row < at->count; row += most) {
            const int64_t rows = least_of(at->count - row, most);
            for (int64_t i = 0; i < rows; i++)
                levels[i] = quantise_row(bytes + i * pitch, in + (row + i) * in_stride + term, terms);
            const struct piece piece = {
                .out = out + row * out_stride, .out_stride = out_stride, .add = term > 0,
                .weights = (const int8_t *)packed + panel_bytes(term), .across = panel_bytes(k), .quads = QUADS(terms),
                .bytes = bytes, .pitch = pitch, .levels = levels,
            };
            /* Every other step goes backward, starting with the strips that the cache still has. */
            const int64_t width = rows < HEIGHT ? WIDEST : WIDTH, strips = (end - first + width - 1) / width;
            for (int64_t turn = 0; turn < strips; turn++) {
                const int64_t panel = first + (at->step & 1 ? strips - 1 - turn : turn) * width;
                multiply_strip(&piece, rows, panel, least_of(panel + width, end));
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
