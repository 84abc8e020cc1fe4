/* One register-tiled product serves the forward pass, the backward pass and the weight gradients.
 *
 * Each element is summed in the same order whatever tile it falls in, so results do not depend on the
 * number of rows or on how threads share the work.
 *
 * On a core that is shared with another thread, the number of instructions sets the pace. So the loop over
 * terms is unrolled, its steps are constants where they can be, and only what is far away is prefetched. */
#include "products.h"
#include "unroll.h"

#define TALLEST (REGISTERS == 32 ? 6 : 4) /* rows of a tile, where there are several */
#define NEAR_BYTES (256 << 10) /* weights up to this size stay in the L2 cache */
#define FEW_ROWS 3             /* with more, arithmetic sets the pace */
#define BAND 8                 /* vectors: whole tiles, for so few rows */
#define TRICKLE 16             /* bytes a term: at more, what is fetched for later holds up what is needed now */

/* c[m][vectors * LANES] = (or +=) a[m][k] @ b[k][vectors * LANES] */
struct product {
    real *c;
    const real *a, *b;
    int64_t c_down, a_down, a_across, b_down, b_across; /* to the next row, and the next column or vector */
    int64_t m, k, vectors, depth;
    bool add;
    bool packed; /* whether b is packed weights; then a's rows are plain too */
    struct ahead *ahead;
};

/* Tiles of one size, `down` by `across` of them, and `depth` of their terms. A column of tiles is a strip. */
struct block {
    real *c;
    const real *a, *b;
    int64_t down, across, depth;
    bool add;
    bool fetch; /* whether each strip fetches the next one's part of b */
};

/* Only GCC on x86 unrolls a tile that needs every register without spilling, and only when a pragma asks it to.
 * The larger tiles of 32 registers have less to gain, and would add a second to a build. */
#if defined(VEC_REGISTER) && REGISTERS == 16 && VEC_FUSED && __GNUC__ >= 8 && !defined(__clang__)
#define UNROLL_TERMS _Pragma("GCC unroll 4")
#else
#define UNROLL_TERMS
#endif

/* GCC would otherwise load it again for each row of a tile, and then loads set the pace. */
ALWAYS_INLINE vec load_once(const real *from) {
    vec value = vec_load(from);
#ifdef VEC_REGISTER
    __asm__("" : "+" VEC_REGISTER(value));
#endif
    return value;
}

/* Where a tile needs every register, clang would reorder the terms and so spill a sum. `volatile` keeps the order. */
ALWAYS_INLINE vec add_in_place(vec a, vec b, vec sum) {
#if defined(__clang__) && defined(VEC_AVX) && VEC_FUSED
    __asm__ volatile(VEC_X86("fmadd231") "{%2,%1,%0|%0,%1,%2}" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* Adds one term to each of a tile's sums. The shorter side is held in registers while the longer one streams past. */
ALWAYS_INLINE void add_term(const int height, const int width, vec sums[6][8], const real *a, int64_t a_down,
                            const real *b, int64_t b_across) {
    if (width <= height) {
        vec right[8];
        UNROLL for (int j = 0; j < width; j++) right[j] = load_once(b + j * b_across);
        UNROLL for (int i = 0; i < height; i++) {
            const vec left = vec_splat(a[i * a_down]);
            UNROLL for (int j = 0; j < width; j++) sums[i][j] = add_in_place(left, right[j], sums[i][j]);
        }
    } else {
        vec left[6];
        UNROLL for (int i = 0; i < height; i++) left[i] = vec_splat(a[i * a_down]);
        UNROLL for (int j = 0; j < width; j++) {
            const vec right = height > 1 ? load_once(b + j * b_across) : vec_load(b + j * b_across);
            UNROLL for (int i = 0; i < height; i++) sums[i][j] = add_in_place(left[i], right, sums[i][j]);
        }
    }
}

/* The other tiles only take what is left over, and are kept plain so that they compile quickly. */
ALWAYS_INLINE bool is_main(const int height, const int width) { return height >= 4 && height <= TALLEST && width >= 2; }

/* With each term, `pace` more bytes are fetched from `fetched` on. */
ALWAYS_INLINE void add_terms(const int height, const int width, const bool packed, const struct product *p,
                             vec sums[6][8], const real *a, const real *b, int64_t depth, uintptr_t fetched,
                             const unsigned pace) {
    const int64_t a_down = p->a_down, a_across = packed ? 1 : p->a_across;
    const int64_t b_down = packed ? LANES : p->b_down, b_across = packed ? p->b_across : LANES;
    if (!is_main(height, width)) {
        for (; depth > 0; depth--, a += a_across, b += b_down) add_term(height, width, sums, a, a_down, b, b_across);
        return;
    }
    UNROLL_TERMS do {
        if (pace) __builtin_prefetch((const void *)fetched);
        add_term(height, width, sums, a, a_down, b, b_across);
        a += a_across, b += b_down, fetched += pace;
    } while (--depth);
}

/* While it works, a tile fetches its part of a gradient sum, and the given panel of b or else what is expected. */
ALWAYS_INLINE void tile(const int height, const int width, const bool packed, const struct product *p, real *c,
                        const real *a, const real *b, int64_t depth, bool add, uintptr_t panel) {
    vec sums[6][8];
    UNROLL for (int i = 0; i < height; i++) {
        UNROLL for (int j = 0; j < width; j++) sums[i][j] = vec_splat(0);
        if (packed) continue;
        UNROLL for (int j = 0; j < width * LANES; j += CACHE_LINE) __builtin_prefetch(c + i * p->c_down + j, 1);
    }
    uintptr_t expected;
    if (panel) {
        add_terms(height, width, packed, p, sums, a, b, depth, panel, VECTOR_BYTES);
    } else if (is_main(height, width) && (expected = next_expected(p->ahead, depth * TRICKLE))) {
        add_terms(height, width, packed, p, sums, a, b, depth, expected, TRICKLE);
    } else {
        add_terms(height, width, packed, p, sums, a, b, depth, 0, 0);
    }
    const int64_t c_down = p->c_down;
    UNROLL for (int i = 0; i < height; i++, c += c_down) {
        UNROLL for (int j = 0; j < width; j++) {
            vec_store(c + j * LANES, add ? sums[i][j] + vec_load(c + j * LANES) : sums[i][j]);
        }
    }
}

ALWAYS_INLINE void tiles_of(const int height, const int width, const bool packed, const struct product *p,
                            const struct block *block) {
    for (int64_t strip = 0; strip < block->across; strip++) {
        real *c = block->c + strip * width * LANES;
        const real *a = block->a, *b = block->b + strip * width * p->b_across;
        /* The first few tiles each fetch one panel of the next strip. */
        const int64_t fetching = packed && is_main(height, width) && block->fetch ? width : 0;
        for (int64_t index = 0; index < block->down; index++, c += height * p->c_down, a += height * p->a_down) {
            const uintptr_t panel = (uintptr_t)b + (uintptr_t)((width + index) * p->b_across) * sizeof(real);
            tile(height, width, packed, p, c, a, b, block->depth, block->add, index < fetching ? panel : 0);
        }
    }
}

/* Tiles of (rows, vectors). Fewer rows take more vectors, to keep enough sums in flight to hide latency.
 * From 4 rows on, each width must also exist for one row fewer. */
#if REGISTERS == 32
#define TILES(X) \
    X(1, 1) X(1, 2) X(1, 4) X(1, 8) X(2, 1) X(2, 2) X(2, 4) X(2, 8) X(3, 1) X(3, 2) X(3, 3) X(3, 4) X(3, 8) \
    X(4, 1) X(4, 2) X(4, 3) X(4, 4) X(5, 1) X(5, 2) X(5, 3) X(5, 4) X(6, 1) X(6, 2) X(6, 3) X(6, 4)
#else
#define TILES(X) \
    X(1, 1) X(1, 2) X(1, 4) X(1, 8) X(2, 1) X(2, 2) X(2, 4) X(3, 1) X(3, 2) X(3, 3) X(3, 4) \
    X(4, 1) X(4, 2) X(4, 3) X(5, 1) X(5, 2) X(6, 1) X(6, 2)
#endif

#define DEFINE(height, width) \
    static void tiles_##height##x##width(const struct product *p, const struct block *block) { \
        p->packed ? tiles_of(height, width, true, p, block) : tiles_of(height, width, false, p, block); \
    }
#define ENTER(height, width) [height][width] = tiles_##height##x##width,
TILES(DEFINE)
static void (*const tiles[7][9])(const struct product *, const struct block *) = {TILES(ENTER)};

static void product(const struct product *p) {
    if (p->m == 0) return;
    /* Rows are dealt evenly, so `taller` tiles have `height` rows and the others one fewer. */
    const int64_t count = p->m <= 6 ? 1 : (p->m + TALLEST - 1) / TALLEST;
    const int64_t height = count == 1 ? p->m : (p->m + count - 1) / count;
    const int64_t taller = p->m - count * (height - 1);
    int64_t widest = 8;
    while (!tiles[height][widest]) widest--;
    for (int64_t from = 0; from < p->k; from += p->depth) {
        for (int64_t j = 0; j < p->vectors;) {
            const int64_t left = p->vectors - j;
            int64_t width = left == widest + 1 && widest <= 4 ? (left + 1) / 2 : left < widest ? left : widest;
            while (!tiles[height][width]) width--;
            struct block block = {
                .c = p->c + j * LANES,
                .a = p->a + from * p->a_across,
                .b = p->b + from * p->b_down + j * p->b_across,
                .down = taller,
                /* No lone vector is left over. With tiles of two heights, both use a strip while it is in cache. */
                .across = taller < count ? 1 : left / width - (left % width == 1 && left > width + 1),
                .depth = p->k - from < p->depth ? p->k - from : p->depth,
                .add = p->add || from > 0,
                .fetch = p->k * p->vectors * VECTOR_BYTES > NEAR_BYTES,
            };
            tiles[height][width](p, &block);
            j += width * block.across;
            if (taller == count) continue;
            block.c += taller * height * p->c_down;
            block.a += taller * height * p->a_down;
            block.down = count - taller;
            tiles[height - 1][width](p, &block);
        }
    }
}

void multiply_tiled(const struct rows *at, real *out, int64_t out_stride, const real *in, int64_t in_stride,
                    const real *packed, int64_t k, int64_t n, int64_t depth) {
    const int64_t first = team_first(&at->team, PAD(n) / LANES), end = team_end(&at->team, PAD(n) / LANES);
    /* Few rows wait for weights that are far away. So they take a band of panels at a time, and every other step
     * goes backward, starting with the bands that the cache still has. */
    const bool waits = at->count <= FEW_ROWS && k * (end - first) * VECTOR_BYTES > NEAR_BYTES;
    const int64_t bands = waits ? (end - first + BAND - 1) / BAND : 1;
    for (int64_t turn = 0; turn < bands; turn++) {
        const int64_t band = at->step & 1 ? bands - 1 - turn : turn, from = first + band * BAND;
        product(&(struct product){
            .c = out + from * LANES, .c_down = out_stride,
            .a = in, .a_down = in_stride, .a_across = 1,
            .b = packed + from * PANEL(k), .b_down = LANES, .b_across = PANEL(k), .packed = true,
            .m = at->count, .k = k, .vectors = band < bands - 1 ? BAND : end - from, .depth = depth, .ahead = at->ahead,
        });
    }
    team_wait(&at->team);
}

void add_outer_sum(const struct rows *at, const struct outer_sum *s) {
    const int64_t block = 128; /* columns of a at a time: they are read once for each strip of b */
    const int64_t end = team_end(&at->team, s->m);
    for (int64_t first = team_first(&at->team, s->m); first < end; first += block) {
        product(&(struct product){
            .c = s->sum + first * s->pitch, .c_down = s->pitch, .add = true, .ahead = at->ahead,
            .a = s->a + first * s->a_across, .a_down = s->a_across, .a_across = s->a_down,
            .b = s->b, .b_down = s->b_down, .b_across = LANES,
            .m = end - first < block ? end - first : block, .k = s->terms, .vectors = PAD(s->n) / LANES, .depth = DEPTH,
        });
    }
}

void multiply_in_tiles(real *out, int64_t out_pitch, const real *a, int64_t a_down, int64_t a_across, const real *b,
                       int64_t b_pitch, int64_t m, int64_t k, int64_t n) {
    product(&(struct product){
        .c = out, .c_down = out_pitch,
        .a = a, .a_down = a_down, .a_across = a_across,
        .b = b, .b_down = b_pitch, .b_across = LANES,
        .m = m, .k = k, .vectors = PAD(n) / LANES, .depth = DEPTH,
    });
}
