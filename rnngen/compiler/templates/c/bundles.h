/* The layout for small models, in which each lane of a vector is a sequence.
 *
 * A group is one bundle: LANES sequences of similar length, the longest in lane 0. A row is one step of it, and each
 * element of the row is a whole vec. The parameters and their gradient sums stay as they are.
 *
 * A chunk ends wherever a sequence does, and only its first `at->live` lanes have its steps. The others compute
 * anything at all, which at the end of the chunk is kept out of the delays, the sums and the caller's arrays.
 *
 * A sequence must get the same bits here as in the plain layout, so each sum takes its terms in that layout's order. */
#ifndef RNNGEN_BUNDLES_H
#define RNNGEN_BUNDLES_H

#include "../config.h"
#include "simd.h"
#include "unroll.h"

/* Here every loop that is to be unrolled is over a few elements, in the headers below too. */
#ifdef UNROLLS_FULLY
#undef VEC_UNROLL
#define VEC_UNROLL UNROLL
#endif

#include "dead_terms.h"
#include "clock.h"
#include "cumsum.h"
#include "delays.h"
#include "linear_algebra.h"
#include "row_sums.h"

#undef THIS_STEP
#define THIS_STEP (at->step + row)

#define BUNDLE(name) ((vec *)ROW(name))
#define LOCAL(name) local_##name /* what only the current step uses */

/* Inlines a function twice, on rows whose `careful` the C compiler knows, so that it is not tested at each product. */
#define WITH_CARE_OR_WITHOUT(steps) \
    do { \
        struct rows known = *at; \
        if (at->careful) known.careful = true, steps(&known); \
        if (!at->careful) known.careful = false, steps(&known); \
    } while (0)

/* What a generated program says of vectors with 2, 4, 8 and 16 lanes. */
#define BY_LANES(two, four, eight, sixteen) \
    (LANES == 1 ? 0 : LANES == 2 ? two : LANES == 4 ? four : LANES == 8 ? eight : sixteen)

/* Clang takes it that storing a vec may change anything, and would read each buffer's address again after each store.
 * So the next statement gets an `at` whose fields and addresses are local copies. */
#ifdef __clang__
#define WITH_LOCAL_ADDRESSES \
    for (const struct memory vec_memory = *at->memory, *vec_once = &vec_memory; vec_once; vec_once = NULL) \
        for (struct rows vec_rows = *at, *at = (vec_rows.memory = &vec_memory, &vec_rows); at; at = NULL)
#else
#define WITH_LOCAL_ADDRESSES
#endif

#define FOR_STEPS_FORWARD WITH_LOCAL_ADDRESSES for (int64_t row = 0, count = at->count; row < count; row++)
#define FOR_STEPS_BACKWARD WITH_LOCAL_ADDRESSES for (int64_t row = at->count - 1; row >= 0; row--)

/* ---- Delays. A ring holds `held` steps of n elements, the nearest first. ----
 * During a chunk they follow the current step in a local array. If they are few, they move along after each step, and
 * can stay in registers. Otherwise the current step moves, down through a longer array. */

#define MOST_MOVED 4
#define ROOM_FOR_DELAY(held, n) (((held) <= MOST_MOVED ? 1 : chunk_rows + 1) + (held)) * (n)

#define TAKE_UP(name, held, n) \
    vec room_##name[ROOM_FOR_DELAY(held, n)]; \
    vec *local_##name = room_##name + ROOM_FOR_DELAY(held, n) - (held + 1) * (n); \
    copy_vectors(local_##name + (n), (const vec *)at->memory->name, (held) * (n))
#define MOVE_ON(name, held, n) local_##name = moved_on(local_##name, held, n)
#define PUT_DOWN(name, held, n) store_live((vec *)at->memory->name, local_##name + (n), (held) * (n), at->live)

#define MOST_IN_REGISTERS 16

ALWAYS_INLINE void copy_vectors(vec *to, const vec *from, const int n) {
    if (n <= MOST_IN_REGISTERS) {
        VEC_UNROLL
        for (int i = n - 1; i >= 0; i--) to[i] = from[i];
    } else {
        for (int i = n - 1; i >= 0; i--) to[i] = from[i];
    }
}

ALWAYS_INLINE vec *moved_on(vec *now, const int held, const int n) {
    if (held > MOST_MOVED) return now - n;
    copy_vectors(now + n, now, held * n);
    return now;
}

/* A sequence that is over keeps its state, and so does one that has yet to start. */
ALWAYS_INLINE void store_live(vec *to, const vec *from, const int n, int64_t live) {
    if (n <= MOST_IN_REGISTERS) {
        VEC_UNROLL
        for (int i = 0; i < n; i++) to[i] = vec_select(vec_first(live), from[i], to[i]);
    } else {
        for (int i = 0; i < n; i++) to[i] = vec_select(vec_first(live), from[i], to[i]);
    }
}

/* ---- Reductions along the axis that the plain layout has in its lanes: a part for each lane, then by halving ---- */

struct parts {
    vec of[LANES];
};

#define PART(parts, index) (parts).of[(index) % LANES]

ALWAYS_INLINE struct parts parts_from(vec start) {
    struct parts parts;
    VEC_UNROLL
    for (int i = 0; i < LANES; i++) parts.of[i] = start;
    return parts;
}

/* Only the first n parts have any terms. */
ALWAYS_INLINE vec join_parts(struct parts parts, const int n, const bool add) {
    VEC_UNROLL
    for (int halving = 1; halving <= 4; halving++) {
        const int distance = LANES >> halving;
        VEC_UNROLL
        for (int i = 0; i < distance; i++) {
            const vec a = parts.of[i], b = parts.of[i + distance];
            if (i + distance < n) parts.of[i] = add ? a + b : vec_larger(a, b);
        }
    }
    return parts.of[0];
}

#define sum_of_parts(parts, n) join_parts(parts, n, true)
#define largest_of_parts(parts, n) join_parts(parts, n, false)

/* ---- Products ---- */

/* An operand. The element (i, j) is the `i * down + j * across`th vec from `start`, or real if it is shared. */
struct matrix {
    const real *start;
    ptrdiff_t down, across;
    bool shared;
};

#define own_matrix(start, down, across) ((struct matrix){(const real *)(start), down, across, false})
#define shared_matrix(start, down, across) ((struct matrix){start, down, across, true})

ALWAYS_INLINE const real *address_in(const struct matrix m, ptrdiff_t i, ptrdiff_t j) {
    return m.start + (i * m.down + j * m.across) * (m.shared ? 1 : LANES);
}

ALWAYS_INLINE vec element_of(const struct matrix m, ptrdiff_t i, ptrdiff_t j) {
    return m.shared ? vec_splat(*address_in(m, i, j)) : *(const vec *)address_in(m, i, j);
}

#define WIDEST_STRIP 12
#define MOST_UNROLLED 32 /* multiply-adds */

ALWAYS_INLINE void add_term(vec *sums, const struct matrix a, const struct matrix b, ptrdiff_t term, const int n,
                            const bool careful) {
    const vec left = element_of(a, 0, term);
    VEC_UNROLL
    for (int j = 0; j < n; j++) {
        const vec right = element_of(b, term, j);
        sums[j] = careful ? live_fma(left, right, sums[j]) : vec_fma(left, right, sums[j]);
    }
}

/* out[n] = a[0][k] @ b[k][n], in runs of `depth` terms. */
ALWAYS_INLINE void multiply_strip(vec *out, const struct matrix a, const struct matrix b, const int k, const int n,
                                  const int depth, const bool careful) {
    for (int first = 0; first < k; first += depth) {
        const int end = k < first + depth ? k : first + depth;
        vec sums[WIDEST_STRIP];
        VEC_UNROLL
        for (int j = 0; j < n; j++) sums[j] = vec_splat(0);
        if (k * n <= MOST_UNROLLED && k <= depth) {
            VEC_UNROLL
            for (int term = 0; term < k; term++) add_term(sums, a, b, term, n, careful);
        } else {
            for (ptrdiff_t term = first; term < end; term++) add_term(sums, a, b, term, n, careful);
        }
        VEC_UNROLL
        for (int j = 0; j < n; j++) out[j] = first ? sums[j] + out[j] : sums[j];
    }
}

ALWAYS_INLINE struct matrix from_element(struct matrix m, ptrdiff_t i, ptrdiff_t j) {
    return m.start = address_in(m, i, j), m;
}

/* The same for any n, in strips of `width`. The next strip of b is `further` on. */
ALWAYS_INLINE void multiply_strips(vec *out, const struct matrix a, const struct matrix b, const int k, const int n,
                                   const int depth, const int width, const ptrdiff_t further, const bool careful) {
    for (int j = 0; j + width <= n; j += width)
        multiply_strip(out + j, a, from_element(b, 0, j / width * further), k, width, depth, careful);
    if (n % width == 0) return;
    multiply_strip(out + n - n % width, a, from_element(b, 0, n / width * further), k, n % width, depth, careful);
}

/* out[m][n] = a[m][k] @ b[k][n] */
ALWAYS_INLINE void multiply_bundles(vec *out, ptrdiff_t pitch, const struct matrix a, const struct matrix b,
                                    const int m, const int k, const int n, const bool careful) {
    const int strips = (n + WIDEST_STRIP - 1) / WIDEST_STRIP, width = (n + strips - 1) / strips;
    for (int i = 0; i < m; i++)
        multiply_strips(out + i * pitch, from_element(a, i, 0), b, k, n, DEPTH, width, width, careful);
}

/* out[n] = in[k] @ packed[k][n]. A panel of 16 lanes is too wide for one strip. */
ALWAYS_INLINE void multiply_packed(vec *out, const vec *in, const real *packed, const int k, const int n,
                                   const int depth, const bool careful) {
    const struct matrix a = own_matrix(in, 0, 1);
#if LANES <= WIDEST_STRIP
    multiply_strips(out, a, shared_matrix(packed, LANES, 1), k, n, depth, LANES, PANEL(k), careful);
#else
    for (int j = 0; j + LANES <= n; j += LANES, packed += PANEL(k))
        multiply_strips(out + j, a, shared_matrix(packed, LANES, 1), k, LANES, depth, 8, 8, careful);
    multiply_strips(out + n - n % LANES, a, shared_matrix(packed, LANES, 1), k, n % LANES, depth, 8, 8, careful);
#endif
}

/* ---- Sums over the live lanes of all rows. The strides of `a`, `b` and `in` within a row count vecs. ---- */

/* sum[m][n] += transpose(a[k][m]) @ b[k][n] */
void add_bundled_products(const struct rows *at, real *sum, int64_t pitch, struct view a, int64_t a_down,
                          int64_t a_across, struct view b, int64_t b_pitch, int64_t m, int64_t k, int64_t n,
                          enum adjoint adjoint);

/* sum[m][n] += in[m][n] */
void add_bundles(const struct rows *at, real *sum, int64_t sum_pitch, struct view in, int64_t pitch, int64_t m,
                 int64_t n);

/* sum[label][n] += in[n] */
void add_bundles_by_label(const struct rows *at, real *sum, int64_t pitch, const int32_t *slots, struct view labels,
                          struct view in, int64_t classes, int64_t n);

/* totals[n][LANES] += in[n] */
void add_bundles_to_totals(const struct rows *at, struct view totals, struct view in, int64_t n);

/* ---- The rest of the routines, for one row ---- */

ALWAYS_INLINE void look_up_lanes(vec *out, const real *table, ptrdiff_t pitch, vec labels, ptrdiff_t classes,
                                 ptrdiff_t n) {
    for (int lane = 0; lane < LANES; lane++) {
        for (ptrdiff_t j = 0; j < n; j++)
            ((real *)(out + j))[lane] = element_at(table + j, pitch, vec_lane(labels, lane), classes);
    }
}

/* values[0][label] */
ALWAYS_INLINE vec pick_lanes(const struct matrix values, vec labels, ptrdiff_t classes) {
    vec picked = vec_splat(0);
    for (ptrdiff_t j = 0; j < classes; j++)
        picked = vec_select(vec_eq(labels, vec_splat((real)j)), element_of(values, 0, j), picked);
    return picked;
}

ALWAYS_INLINE void running_sum_lanes(vec *out, ptrdiff_t out_stride, const vec *in, ptrdiff_t in_stride, ptrdiff_t n) {
    for (int lane = 0; lane < LANES; lane++)
        running_sum((real *)out + lane, out_stride * LANES, (const real *)in + lane, in_stride * LANES, n);
}

/* ---- From the caller's arrays and to them, for all rows. NULL reads as zeros, and is not written. ---- */

void read_bundles(const struct rows *at, struct view to, const real *array, int64_t n);
void write_bundles(const struct rows *at, real *array, struct view from, int64_t n);
void read_bundled_labels(const struct rows *at, struct view to, const label_type *array);
void read_bundled_lengths(const struct rows *at, struct view to);

/* ---- As in delays.h. The boundary value, if there is one, is in the bundles' layout unless it is `shared`. ---- */

void open_bundled_delay(const struct rows *at, const struct delay *delay, const real *state, struct view boundary,
                        int64_t pitch, bool shared);
void close_bundled_delay(const struct rows *at, const struct delay *delay, real *state);
void bundled_final_value(const struct rows *at, vec *out, const struct delay *delay, int64_t first, int64_t n);

/* ---- The clock ---- */

/* t in each lane or, with no clock, the step itself. */
ALWAYS_INLINE vec time_of_lanes(const vec *pieces, int64_t step) {
    real lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (real)(pieces ? clock_time((const real *)pieces + lane, LANES, step) : step);
    return vec_load(lanes);
}

/* As draw_uniform, with a block of each lane at a time. All the sequences of a call are training, or none. */
VEC_INLINE void draw_lanes(vec *out, ptrdiff_t n, const vec *clock, int64_t step, uint32_t stream, bool in_training) {
    const real *pieces = (const real *)clock;
    if (in_training && !(pieces[CLOCK_TRAINING * LANES] > 0)) {
        for (ptrdiff_t j = 0; j < n; j++) out[j] = vec_splat(1);
        return;
    }
    struct philox first;
    for (int lane = 0; lane < LANES; lane++) {
        const uint64_t key = clock_number(pieces + CLOCK_KEY * LANES + lane, LANES, 3);
        philox_set(&first, lane, 0, stream, clock_time(pieces + lane, LANES, step), key);
    }
    for (ptrdiff_t j = 0; j < n; j += 4) {
        struct philox blocks = first;
        for (int lane = 0; lane < LANES; lane++) blocks.counter[0][lane] = (uint32_t)(j / 4);
        philox_rounds(&blocks, LANES);
        for (int word = 0; word < 4 && j + word < n; word++) {
            real lanes[LANES];
            for (int lane = 0; lane < LANES; lane++) lanes[lane] = philox_uniform(blocks.counter[word][lane]);
            out[j + word] = vec_load(lanes);
        }
    }
}

#endif
