/* Lays weights out for products. This is done on every call, so it has to run at the speed of a copy. */
#include "products.h"

typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef vec_lane_bits quad_order __attribute__((vector_size(4 * sizeof(real))));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_order){__VA_ARGS__})
#endif

ALWAYS_INLINE void transpose_four(real *to, int64_t down, const real *from, int64_t stride) {
    const quad a = *(const quad *)from, b = *(const quad *)(from + stride);
    const quad c = *(const quad *)(from + 2 * stride), d = *(const quad *)(from + 3 * stride);
    const quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    const quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    *(quad *)to = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)(to + down) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)(to + 2 * down) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)(to + 3 * down) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

/* `lanes` columns of one panel, `length` long, from as many rows of the source. */
ALWAYS_INLINE void pack_rows(real *to, int64_t down, const real *from, int64_t stride, int64_t lanes, int64_t length) {
    const int64_t whole_lanes = lanes & ~3, whole_length = length & ~3;
    for (int64_t i = 0; i < whole_length; i += 4) {
        for (int64_t j = 0; j < whole_lanes; j += 4)
            transpose_four(to + i * down + j, down, from + j * stride + i, stride);
    }
    for (int64_t j = 0; j < lanes; j++) {
        for (int64_t i = j < whole_lanes ? whole_length : 0; i < length; i++) to[i * down + j] = from[j * stride + i];
    }
}

/* The same, from as many columns of the source. */
ALWAYS_INLINE void pack_columns(real *to, int64_t down, const real *from, int64_t stride, int64_t lanes,
                                int64_t length) {
    for (int64_t i = 0; i < length; i++)
        vec_store_first(to + i * down, vec_load_first(from + i * stride, lanes), lanes);
}

/* Copies the matrix from[rows][columns], or its transpose, to (row, column) of another. In that one the next row is
 * `down` further on, and the next LANES columns `across`. */
static void copy_matrix(const struct team *team, real *to, int64_t down, int64_t across, int64_t row, int64_t column,
                        const real *from, int64_t from_stride, int64_t rows, int64_t columns, bool transpose) {
    const int64_t length = transpose ? columns : rows, width = transpose ? rows : columns;
    const int64_t band = transpose ? 256 : 8; /* rows at a time, so that cache lines are used whole */
    const int64_t end = column + team_end(team, width);
    for (int64_t i = 0; i < length; i += band) {
        const int64_t count = length - i < band ? length - i : band;
        for (int64_t j = column + team_first(team, width), lanes; j < end; j += lanes) {
            lanes = LANES - j % LANES < end - j ? LANES - j % LANES : end - j;
            real *panel = to + j / LANES * across + j % LANES + (row + i) * down;
            if (transpose) {
                pack_rows(panel, down, from + (j - column) * from_stride + i, from_stride, lanes, count);
            } else {
                pack_columns(panel, down, from + i * from_stride + (j - column), from_stride, lanes, count);
            }
        }
    }
    team_wait(team);
}

void pack(const struct rows *at, real *to, int64_t k, int64_t row, int64_t column, const real *from, int64_t pitch,
          int64_t rows, int64_t columns, enum orientation orientation) {
    copy_matrix(&at->team, to, LANES, PANEL(k), row, column, from, pitch, rows, columns, orientation == TRANSPOSED);
}

void transpose_matrix(real *out, int64_t out_pitch, const real *from, int64_t pitch, int64_t rows, int64_t columns) {
    copy_matrix(&(struct team){0, 1, NULL}, out, out_pitch, LANES, 0, 0, from, pitch, rows, columns, true);
}

/* The first label from `first` on that the call has, or else `end`. */
static int64_t next_label(const struct rows *at, int64_t first, int64_t end) {
    const char *found = at->labels ? memchr(at->labels + first, 1, (size_t)(end - first)) : NULL;
    return found ? found - at->labels : at->labels ? end : first;
}

void fill_table(const struct rows *at, real *to, int64_t n, int64_t column, const real *from, int64_t pitch,
                int64_t rows, int64_t columns, enum orientation orientation) {
    const bool transpose = orientation == TRANSPOSED;
    const int64_t gap = 8; /* fewer unused rows than this are quicker to copy than to skip */
    const int64_t classes = transpose ? columns : rows, end = team_end(&at->team, classes);
    for (int64_t next = next_label(at, team_first(&at->team, classes), end); next < end;) {
        const int64_t first = next;
        int64_t last = first;
        while ((next = next_label(at, last + 1, end)) < end && next - last <= gap) last = next;
        const int64_t count = last + 1 - first;
        const real *part = from + first * (transpose ? 1 : pitch);
        copy_matrix(&(struct team){0, 1, NULL}, to, PAD(n), LANES, first, column, part, pitch, transpose ? rows : count,
                    transpose ? count : columns, transpose);
    }
    team_wait(&at->team);
}
