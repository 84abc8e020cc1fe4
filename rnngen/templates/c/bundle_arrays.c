/* Between the caller's arrays, which have one sequence after another, and bundles, which have them side by side. */
#include "bundles.h"
#include "group.h"

/* The sequences of a group's `number`th bundle. The batch's last bundle may have fewer than LANES. */
static const struct ranked *lanes_of(const struct rows *at, int64_t number) {
    return at->group->job->order + at->group->sequences.place[number];
}

static int64_t lane_count(const struct rows *at, int64_t number) { return at->group->sequences.live[number]; }

/* ---- Inputs, outputs and their gradients ---- */

#if LANES == 1
#define EXCHANGE(block, distance)
#else
#define KEPT_LANE(i, distance) ((i) & (distance) ? LANES + (i) - (distance) : (i))
#define MOVED_LANE(i, distance) ((i) & (distance) ? LANES + (i) : (i) + (distance))
#ifdef __clang__
#define MIX(a, b, lane, distance) __builtin_shufflevector(a, b, VEC_EACH(lane, distance))
#else
#define MIX(a, b, lane, distance) __builtin_shuffle(a, b, __extension__(vec_bits){VEC_EACH(lane, distance)})
#endif
/* In each square of twice this size, exchanges the two quarters that are off the diagonal. */
#define EXCHANGE(block, distance) \
    VEC_UNROLL for (int i = 0; i < LANES; i++) { \
        if (i & distance) continue; \
        const vec a = block[i], b = block[i + distance]; \
        block[i] = MIX(a, b, KEPT_LANE, distance), block[i + distance] = MIX(a, b, MOVED_LANE, distance); \
    }
#endif

ALWAYS_INLINE void transpose_block(vec block[LANES]) {
#if LANES > 8
    EXCHANGE(block, 8)
#endif
#if LANES > 4
    EXCHANGE(block, 4)
#endif
#if LANES > 2
    EXCHANGE(block, 2)
#endif
    EXCHANGE(block, 1)
    (void)block;
}

/* Where the rows `at` of one bundle are in an array with n values a row: each lane's are consecutive. */
struct spans {
    int64_t start[LANES], count[LANES];
};

static struct spans spans_of(const struct rows *at, int64_t number, int64_t n) {
    const struct ranked *lanes = lanes_of(at, number);
    struct spans spans = {{0}, {0}};
    for (int64_t lane = 0; lane < lane_count(at, number); lane++) {
        const int64_t left = lanes[lane].length - at->step, steps = left < at->steps ? left : at->steps;
        spans.start[lane] = n * (at->steps ? lanes[lane].index * at->group->job->division.steps + at->step
                                           : lanes[lane].index);
        spans.count[lane] = n * (!at->steps ? 1 : steps > 0 ? steps : 0);
    }
    return spans;
}

static int64_t bundle_count(const struct rows *at) { return at->steps ? at->starts[1] : at->count; }

/* Goes through one bundle's elements, step after step. */
struct cursor {
    real *first, *next, *end;
    const int64_t *start;
    int64_t stride, n;
};

ALWAYS_INLINE struct cursor cursor_at(const struct rows *at, struct view view, int64_t number, int64_t n) {
    real *first = view.start + number * view.stride;
    return (struct cursor){first, first, first + n * LANES, at->starts, view.stride, n};
}

ALWAYS_INLINE vec *advance(struct cursor *cursor) {
    if (cursor->next == cursor->end) {
        cursor->next = cursor->first + *++cursor->start * cursor->stride;
        cursor->end = cursor->next + cursor->n * LANES;
    }
    cursor->next += LANES;
    return (vec *)cursor->next - 1;
}

void read_bundles(const struct rows *at, struct view to, const real *array, int64_t n) {
    if (!array) memset(to.start, 0, (size_t)(at->count * to.stride) * sizeof(real));
    for (int64_t number = 0; array && number < bundle_count(at); number++) {
        const struct spans spans = spans_of(at, number, n);
        struct cursor cursor = cursor_at(at, to, number, n);
        int64_t done = 0;
        for (; done + LANES <= spans.count[0]; done += LANES) {
            vec block[LANES];
            VEC_UNROLL for (int lane = 0; lane < LANES; lane++) {
                const int64_t left = spans.count[lane] - done;
                const real *from = array + spans.start[lane] + (left > 0 ? done : 0);
                block[lane] = left >= LANES ? vec_load(from) : left > 0 ? vec_load_first(from, left) : vec_splat(0);
            }
            transpose_block(block);
            VEC_UNROLL for (int i = 0; i < LANES; i++) *advance(&cursor) = block[i];
        }
        for (; done < spans.count[0]; done++) {
            real *element = (real *)advance(&cursor);
            for (int lane = 0; lane < LANES; lane++)
                element[lane] = done < spans.count[lane] ? array[spans.start[lane] + done] : 0;
        }
    }
}

static NOT_INLINED void store_last(real *to, vec values, int64_t n) { vec_store_first(to, values, n); }

void write_bundles(const struct rows *at, real *array, struct view from, int64_t n) {
    for (int64_t number = 0; array && number < bundle_count(at); number++) {
        const struct spans spans = spans_of(at, number, n);
        struct cursor cursor = cursor_at(at, from, number, n);
        int64_t done = 0;
        for (; done + LANES <= spans.count[0]; done += LANES) {
            vec block[LANES];
            VEC_UNROLL for (int i = 0; i < LANES; i++) block[i] = *advance(&cursor);
            transpose_block(block);
            VEC_UNROLL for (int lane = 0; lane < LANES; lane++) {
                const int64_t left = spans.count[lane] - done;
                if (__builtin_expect(left >= LANES, 1)) {
                    vec_store(array + spans.start[lane] + done, block[lane]);
                } else if (left > 0) {
                    store_last(array + spans.start[lane] + done, block[lane], left);
                }
            }
        }
        for (; done < spans.count[0]; done++) {
            const real *element = (const real *)advance(&cursor);
            for (int lane = 0; lane < LANES && done < spans.count[lane]; lane++)
                array[spans.start[lane] + done] = element[lane];
        }
    }
}

void read_bundled_labels(const struct rows *at, struct view to, const label_type *array) {
    for (int64_t number = 0; number < bundle_count(at); number++) {
        const struct spans spans = spans_of(at, number, 1);
        struct cursor cursor = cursor_at(at, to, number, 1);
        for (int64_t done = 0; done < spans.count[0]; done++) {
            real *element = (real *)advance(&cursor);
            for (int lane = 0; lane < LANES; lane++)
                element[lane] = done < spans.count[lane] ? (real)array[spans.start[lane] + done] : -1;
        }
    }
}

void read_bundled_lengths(const struct rows *at, struct view to) {
    for (int64_t row = 0; row < at->count; row++) {
        for (int lane = 0; lane < LANES; lane++)
            row_of(to, row)[lane] = lane < at->live[row] ? (real)lanes_of(at, row)[lane].length : 0;
    }
}

/* ---- Delays. Each lane has a length of its own, and so its own slots at the end of the sequence. ---- */

static real *ring_slot(const struct rows *at, const struct delay *delay, int64_t length, int64_t index, bool after) {
    const int64_t held = steps_held(delay), edge = (delay->offset < 0) == after ? length : 0;
    const int64_t step = delay->offset < 0 ? edge - held + index : edge + index;
    real *ring = ((real *const *)at->memory)[delay->buffer];
    return ring + (step + held + 1) % (held + 1) * at->width * delay->stride;
}

static int64_t place_in_state(const struct delay *delay, int64_t sequence, int64_t index) {
    const bool looks_back = (delay->offset < 0) != delay->adjoint;
    const int64_t skipped = looks_back ? delay->depth - steps_held(delay) : 0;
    return (sequence * delay->depth + skipped + index) * delay->m * delay->n;
}

static real *ring_lane(const struct rows *at, const struct delay *delay, int64_t row, int64_t lane, int64_t index,
                       bool after) {
    return ring_slot(at, delay, lanes_of(at, row)[lane].length, index, after) + row * delay->stride + lane;
}

void open_bundled_delay(const struct rows *at, const struct delay *delay, const real *state, struct view boundary,
                        int64_t pitch, bool shared) {
    const int64_t apart = shared ? 1 : LANES;
    for (int64_t row = 0; row < at->count; row++) {
        const real *start = row_of(boundary, row);
        for (int64_t lane = 0; lane < at->live[row]; lane++) {
            for (int64_t index = 0; index < steps_held(delay); index++) {
                real *slot = ring_lane(at, delay, row, lane, index, false);
                const real *passed = optional(state, place_in_state(delay, lanes_of(at, row)[lane].index, index));
                for (int64_t i = 0; i < delay->m; i++) {
                    for (int64_t j = 0; j < delay->n; j++, slot += LANES) {
                        *slot = passed ? passed[i * delay->n + j] : 0;
                        if (start) *slot += start[(i * pitch + j) * apart + lane % apart];
                    }
                }
            }
        }
    }
}

void close_bundled_delay(const struct rows *at, const struct delay *delay, real *state) {
    for (int64_t row = 0; row < at->count; row++) {
        for (int64_t lane = 0; lane < at->live[row]; lane++) {
            for (int64_t index = 0; index < steps_held(delay); index++) {
                const real *slot = ring_lane(at, delay, row, lane, index, true);
                real *out = state + place_in_state(delay, lanes_of(at, row)[lane].index, index);
                for (int64_t j = 0; j < delay->m * delay->n; j++)
                    out[j] = delay->adjoint ? slot[j * LANES] + out[j] : slot[j * LANES];
            }
        }
    }
}

void bundled_final_value(const struct rows *at, int64_t row, vec *out, const struct delay *delay, int64_t first,
                         int64_t n) {
    for (int64_t lane = 0; lane < at->live[row]; lane++) {
        for (int64_t index = 0; index < steps_held(delay); index++) {
            const real *slot = ring_lane(at, delay, row, lane, index, true) + first * LANES;
            real *sum = (real *)out + lane;
            for (int64_t j = 0; j < n * LANES; j += LANES) sum[j] = index ? sum[j] + slot[j] : slot[j];
        }
    }
}
