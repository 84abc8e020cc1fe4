/* The two ends of a delay line: what it holds before a pass, and what is left in it afterwards. */
#ifndef RNNGEN_LINES_H
#define RNNGEN_LINES_H

#include "rows.h"

struct line {
    int64_t offset; /* -1 for h[t-1] */
    int64_t depth;  /* steps in the caller's state, which may be more than this line holds */
    int64_t m, n;   /* the value is [m][n] */
    int64_t stride; /* of the ring's rows */
};

/* Where a sequence's `index`th step, in time order, is in the ring before the pass or after it. */
ALWAYS_INLINE int64_t line_row(const struct rows *at, const struct line *line, int64_t row, int64_t index, bool after) {
    const int64_t delay = line->offset < 0 ? -line->offset : line->offset;
    const int64_t edge = (line->offset < 0) == after ? at->lengths[row] : 0;
    const int64_t step = line->offset < 0 ? edge - delay + index : edge + index;
    return ((step + delay + 1) % (delay + 1) * at->width + row) * line->stride;
}

/* Where that step is in the caller's state. A short line has the steps that are nearest the sequence. */
ALWAYS_INLINE int64_t state_row(const struct rows *at, const struct line *line, int64_t row, int64_t index,
                                bool adjoint) {
    const int64_t delay = line->offset < 0 ? -line->offset : line->offset;
    const bool looks_back = (line->offset < 0) != adjoint;
    return (at->place[row] * line->depth + (looks_back ? line->depth - delay : 0) + index) * line->m * line->n;
}

/* Fills the line with its boundary value plus the caller's state. Either may be NULL. */
static inline void open_line(const struct rows *at, const struct line *line, real *ring, const real *boundary,
                             int64_t boundary_stride, int64_t boundary_pitch, const real *state, bool adjoint) {
    const int64_t delay = line->offset < 0 ? -line->offset : line->offset, n = line->n;
    for (int64_t row = at->first; row < at->end; row++) {
        for (int64_t index = 0; index < delay; index++) {
            real *slot = ring + line_row(at, line, row, index, false);
            const real *given = optional(state, state_row(at, line, row, index, adjoint));
            const real *start = optional(boundary, row * boundary_stride);
            for (int64_t i = 0; i < line->m; i++) {
                for (int64_t j = 0; j < n; j += LANES) {
                    const vec a = load_optional(given, i * n + j, n - j),
                              b = load_optional(start, i * boundary_pitch + j, n - j);
                    vec_store_first(slot + i * PAD(n) + j, start ? a + b : a, n == 1 ? 1 : LANES);
                }
            }
        }
    }
    team_wait(&at->team);
}

/* Hands the caller what the line holds. Several adjoint lines may add to one gradient. */
static inline void close_line(const struct rows *at, const struct line *line, const real *ring, real *state,
                              bool adjoint) {
    const int64_t delay = line->offset < 0 ? -line->offset : line->offset, n = line->n;
    for (int64_t row = at->first; row < at->end; row++) {
        for (int64_t index = 0; index < delay; index++) {
            const real *slot = ring + line_row(at, line, row, index, true);
            real *out = state + state_row(at, line, row, index, adjoint);
            for (int64_t i = 0; i < line->m; i++, slot += PAD(n), out += n) {
                for (int64_t j = 0; j < n; j += LANES) {
                    const vec held = vec_load_first(slot + j, n - j);
                    vec_store_first(out + j, adjoint ? held + vec_load_first(out + j, n - j) : held, n - j);
                }
            }
        }
    }
    team_wait(&at->team);
}

/* out = the sum of what the line holds for one sequence. For a delay of 1 that is h[T], or h[1]. */
static inline void sum_line(real *out, const struct rows *at, const struct line *line, const real *ring, int64_t row) {
    const int64_t delay = line->offset < 0 ? -line->offset : line->offset;
    for (int64_t index = 0; index < delay; index++) {
        const real *slot = ring + line_row(at, line, row, index, true);
        for (int64_t i = 0; i < line->m * PAD(line->n); i += PAD(line->n)) {
            for (int64_t j = i; j < i + line->n; j++) out[j] = index ? out[j] + slot[j] : slot[j];
        }
    }
}

#endif
