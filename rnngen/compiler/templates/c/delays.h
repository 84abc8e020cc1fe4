/* The two ends of a delay: what it holds before a pass, and what is left in it afterwards. */
#ifndef RNNGEN_DELAYS_H
#define RNNGEN_DELAYS_H

#include "views.h"
#include "optional.h"

struct delay {
    int buffer;     /* the number of its ring */
    int64_t offset; /* -1 for h[t-1] */
    bool adjoint;   /* whether it carries a gradient */
    int64_t depth;  /* steps in the caller's state, which may be more than this delay holds */
    int64_t m, n;   /* the value is [m][n] */
    int64_t stride; /* of the ring's rows */
    int64_t slots;  /* in the ring */
};

/* A stream's state stays in place, so that a call costs only as much as its own steps, however long the delay.
 *
 * Each entry is a circle with room for twice its steps, and is both the initial state and the final one. A call reads
 * the steps from oldest[turn] on, writes its own after them, and sets oldest[!turn]. So until the caller changes the
 * turn, the state is as it was. */
struct history {
    int64_t oldest[2];
    real values[];
};

ALWAYS_INLINE int64_t steps_held(const struct delay *delay) {
    return delay->offset < 0 ? -delay->offset : delay->offset;
}

/* Where a sequence's `index`th step, in time order, is in the ring before the pass or after it. */
ALWAYS_INLINE real *ring_row(const struct rows *at, const struct delay *delay, int64_t row, int64_t index, bool after) {
    const int64_t held = steps_held(delay), edge = (delay->offset < 0) == after ? at->lengths[row] : 0;
    const int64_t step = delay->offset < 0 ? edge - held + index : edge + index;
    real *ring = ((real *const *)at->memory)[delay->buffer];
    return ring + ((step + delay->slots) % delay->slots * at->width + row) * delay->stride;
}

/* Where that step is in the caller's state. A short delay has the steps that are nearest the sequence. */
ALWAYS_INLINE int64_t place_in_state(const struct delay *delay, int64_t sequence, int64_t index) {
    const bool looks_back = (delay->offset < 0) != delay->adjoint;
    const int64_t skipped = looks_back ? delay->depth - steps_held(delay) : 0;
    return (sequence * delay->depth + skipped + index) * delay->m * delay->n;
}

ALWAYS_INLINE int64_t on_circle(const struct delay *delay, int64_t place) {
    const int64_t circle = 2 * delay->depth * delay->m * delay->n;
    return place < circle ? place : place - circle;
}

/* Where what is `offset` into a plain state is in a history. */
ALWAYS_INLINE int64_t history_offset(const struct delay *delay, const real *state, int turn, int64_t offset) {
    const struct history *history = (const struct history *)state;
    return history->values - state + on_circle(delay, history->oldest[turn] + offset);
}

/* How many of the oldest steps a stream's call reads. */
ALWAYS_INLINE int64_t steps_read(const struct rows *at, const struct delay *delay) {
    return at->lengths[0] < steps_held(delay) ? at->lengths[0] : steps_held(delay);
}

/* Sets where the next turn's history starts, and returns how many steps it keeps of this one's. */
ALWAYS_INLINE int64_t move_history(const struct rows *at, const struct delay *delay, real *state, int turn) {
    struct history *history = (struct history *)state;
    const int64_t held = steps_held(delay), added = at->lengths[0] < held ? at->lengths[0] : held;
    history->oldest[!turn] = on_circle(delay, history->oldest[turn] + added * delay->m * delay->n);
    return held - added;
}

/* Fills the delay with the caller's state, if there is one, plus a boundary value whose rows are `pitch` apart. */
static inline void open_delay_with(const struct rows *at, const struct delay *delay, const real *state,
                                   struct view boundary, int64_t pitch) {
    const int turn = at->turn;
    const int64_t n = delay->n, count = turn < 0 ? steps_held(delay) : steps_read(at, delay);
    FOR_EACH_ROW {
        for (int64_t index = 0; index < count; index++) {
            real *slot = ring_row(at, delay, row, index, false);
            int64_t offset = place_in_state(delay, at->place[row], index);
            if (state && turn >= 0) offset = history_offset(delay, state, turn, offset);
            const real *passed = optional(state, offset), *start = row_of(boundary, row);
            for (int64_t i = 0; i < delay->m; i++) {
                for (int64_t j = 0; j < n; j += LANES) {
                    const vec a = load_optional(passed, i * n + j, 1, n - j);
                    const vec b = load_optional(start, i * pitch + j, 1, n - j);
                    vec_store_first(slot + i * PAD(n) + j, start ? a + b : a, n == 1 ? 1 : LANES);
                }
            }
        }
    }
}

/* The same where the boundary value is zero. */
ALWAYS_INLINE void open_delay(const struct rows *at, const struct delay *delay, const real *state) {
    open_delay_with(at, delay, state, (struct view){.optional = true}, 0);
}

/* Hands the caller what the delay holds. Several adjoint delays may add to one gradient. */
static inline void close_delay(const struct rows *at, const struct delay *delay, real *state) {
    const int turn = at->turn;
    const int64_t n = delay->n;
    FOR_EACH_ROW {
        for (int64_t index = turn < 0 ? 0 : move_history(at, delay, state, turn); index < steps_held(delay); index++) {
            const real *slot = ring_row(at, delay, row, index, true);
            const int64_t offset = place_in_state(delay, at->place[row], index);
            real *out = state + (turn < 0 ? offset : history_offset(delay, state, !turn, offset));
            for (int64_t i = 0; i < delay->m; i++, slot += PAD(n), out += n) {
                for (int64_t j = 0; j < n; j += LANES) {
                    const vec held = vec_load_first(slot + j, n - j);
                    vec_store_first(out + j, delay->adjoint ? held + vec_load_first(out + j, n - j) : held, n - j);
                }
            }
        }
    }
}

/* out[n] = the sum of what the delay holds for one sequence, from element `first` on: h[T], for a delay of one step. */
static inline void final_value(const struct rows *at, int64_t row, real *out, const struct delay *delay, int64_t first,
                               int64_t n) {
    for (int64_t index = 0; index < steps_held(delay); index++) {
        const real *slot = ring_row(at, delay, row, index, true) + first;
        for (int64_t j = 0; j < n; j++) out[j] = index ? out[j] + slot[j] : slot[j];
    }
}

#endif
