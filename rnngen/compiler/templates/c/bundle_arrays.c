/* Between the caller's arrays, which have one sequence after another, and bundles, which have them side by side. */
#include "bundles.h"
#include "group.h"
#include "squares.h"

static const struct ranked *lanes_of(const struct rows *at) { return at->group->job->order + at->place[0]; }

/* ---- Inputs, outputs and their gradients ---- */

/* A lane's rows `at` are consecutive in an array with n values a row, from this offset on. */
static int64_t offset_of(const struct rows *at, int64_t lane, int64_t n) {
    const int64_t sequence = lanes_of(at)[lane].index;
    return n * (at->steps ? sequence * at->group->job->division.steps + at->step : sequence);
}

/* Whole squares of LANES values from each lane. The last overlaps the one before it, unless there are too few values.
 * Lanes that are not live repeat the last that is. */
#define FOR_EACH_SQUARE(first, count) \
    for (int64_t next = 0, first; next < count && (first = next + LANES <= count ? next : count - LANES, true); \
         next += LANES)

void read_bundles(const struct rows *at, struct view to, const real *array, int64_t n) {
    const int64_t count = at->count * n;
    if (!array) {
        memset(to.start, 0, (size_t)count * sizeof(vec));
        return;
    }
    const real *from[LANES];
    for (int lane = 0; lane < LANES; lane++)
        from[lane] = lane < at->live ? array + offset_of(at, lane, n) : from[lane - 1];
    if (count < LANES) {
        for (int64_t i = 0; i < count * LANES; i++) to.start[i] = from[i % LANES][i / LANES];
        return;
    }
    FOR_EACH_SQUARE(first, count) {
        vec square[LANES];
        VEC_UNROLL for (int lane = 0; lane < LANES; lane++) square[lane] = vec_load(from[lane] + first);
        transpose_square(square);
        VEC_UNROLL for (int i = 0; i < LANES; i++) vec_store(to.start + (first + i) * LANES, square[i]);
    }
}

void write_bundles(const struct rows *at, real *array, struct view from, int64_t n) {
    if (!array) return;
    const int64_t count = at->count * n, live = at->live;
    real *to[LANES];
    for (int lane = 0; lane < LANES; lane++) to[lane] = lane < live ? array + offset_of(at, lane, n) : NULL;
    if (count < LANES) {
        for (int64_t lane = 0; lane < live; lane++) {
            for (int64_t i = 0; i < count; i++) to[lane][i] = from.start[i * LANES + lane];
        }
        return;
    }
    FOR_EACH_SQUARE(first, count) {
        vec square[LANES];
        VEC_UNROLL for (int i = 0; i < LANES; i++) square[i] = vec_load(from.start + (first + i) * LANES);
        transpose_square(square);
        VEC_UNROLL for (int lane = 0; lane < LANES; lane++) {
            if (lane < live) vec_store(to[lane] + first, square[lane]);
        }
    }
}

void read_bundled_labels(const struct rows *at, struct view to, const label_type *array) {
    for (int lane = 0; lane < LANES; lane++) {
        const label_type *labels = lane < at->live ? array + offset_of(at, lane, 1) : NULL;
        for (int64_t row = 0; row < at->count; row++) to.start[row * LANES + lane] = labels ? (real)labels[row] : -1;
    }
}

void read_bundled_lengths(const struct rows *at, struct view to) {
    for (int lane = 0; lane < LANES; lane++) to.start[lane] = lane < at->live ? (real)lanes_of(at)[lane].length : 0;
}

/* ---- Delays ---- */

/* Where the `index`th step that a delay holds, in time order, is in its ring. */
static real *held_step(const struct rows *at, const struct delay *delay, int64_t index) {
    real *ring = ((real *const *)at->memory)[delay->buffer];
    return ring + (delay->offset < 0 ? steps_held(delay) - 1 - index : index) * delay->stride;
}

void open_bundled_delay(const struct rows *at, const struct delay *delay, const real *state, struct view boundary,
                        int64_t pitch, bool shared) {
    const struct matrix start = {boundary.start, pitch, 1, shared};
    const int64_t size = delay->m * delay->n;
    for (int64_t index = 0; index < steps_held(delay); index++) {
        real *held = held_step(at, delay, index);
        memset(held, 0, (size_t)size * sizeof(vec));
        for (int64_t lane = 0; state && lane < at->live; lane++) {
            const real *passed = state + place_in_state(delay, lanes_of(at)[lane].index, index);
            for (int64_t j = 0; j < size; j++) held[j * LANES + lane] = passed[j];
        }
        for (int64_t i = 0; boundary.start && i < delay->m; i++) {
            for (int64_t j = 0; j < delay->n; j++, held += LANES)
                vec_store(held, vec_load(held) + element_of(start, i, j));
        }
    }
}

void close_bundled_delay(const struct rows *at, const struct delay *delay, real *state) {
    for (int64_t index = 0; index < steps_held(delay); index++) {
        for (int64_t lane = 0; lane < at->live; lane++) {
            const real *held = held_step(at, delay, index) + lane;
            real *out = state + place_in_state(delay, lanes_of(at)[lane].index, index);
            for (int64_t j = 0; j < delay->m * delay->n; j++)
                out[j] = delay->adjoint ? held[j * LANES] + out[j] : held[j * LANES];
        }
    }
}

void bundled_final_value(const struct rows *at, vec *out, const struct delay *delay, int64_t first, int64_t n) {
    for (int64_t index = 0; index < steps_held(delay); index++) {
        const vec *held = (const vec *)held_step(at, delay, index) + first;
        for (int64_t j = 0; j < n; j++) out[j] = index ? out[j] + held[j] : held[j];
    }
}
