/* The rows that generated code works on, and how they lie in memory.
 *
 * A group's sequences are sorted, longest first, so those still running at any step come first. Its rows
 * are numbered step by step with no gaps, and that is why padding costs nothing. */
#ifndef RNNGEN_ROWS_H
#define RNNGEN_ROWS_H

#include <stdbool.h>

#include "ahead.h"
#include "../config.h"
#include "simd.h"
#include "threads.h"

#define CACHE_LINE (64 / (int)sizeof(real))

/* From one row of n values to the next. Rows a large power of two apart would fight for cache sets. */
#define STRIDE(n) (PAD(n) + (PAD(n) % (4 * CACHE_LINE) == 0 ? CACHE_LINE : 0))

typedef int64_t label_type;

enum direction { BACKWARD = -1, FORWARD = 1 };

/* A chunk of steps, one step, the sequences of a group, or the single row of a whole call. */
struct rows {
    int64_t count;
    int64_t first, end;                /* this thread's share of them */
    int64_t chunk, saved, kept, whole; /* where row 0 is in a buffer of each scope */
    const int64_t *sequence;           /* each row's sequence within the group */
    const int64_t *place;              /* each row's position in the caller's arrays */
    int64_t step, steps;               /* from step `step`, counting from 0, there are `steps` */
    const int64_t *starts;             /* the first row of each of them, and then the end */
    int64_t width;                     /* the most sequences in a group */
    const int64_t *lengths;            /* of the group's sequences */
    enum direction direction;
    bool gradients, input_gradients; /* whether this call is after them */
    bool careful;                    /* whether to keep out what is dead: see dead_terms.h */
    bool share_steps;                /* whether one step is enough work for the whole team */
    struct team team;
    const char *labels;  /* in `prepare`, 1 for each label that the call has; NULL if it may have any */
    struct ahead *ahead; /* may be NULL */
};

/* The caller may leave out an array: it is then not written, or reads as zero. */
ALWAYS_INLINE real *optional(const real *array, int64_t offset) { return array ? (real *)array + offset : NULL; }

ALWAYS_INLINE vec load_optional(const real *row, int64_t offset, int64_t n) {
    return row ? vec_load_first(row + offset, n) : vec_splat(0);
}

/* Scalars fill a vector from n rows, `stride` apart and in the order of `index` if there is one. */
ALWAYS_INLINE vec load_across(const real *base, int64_t stride, const int64_t *index, int64_t row, int64_t n) {
    if (!base) return vec_splat(0);
    if (n == 1) return vec_splat(base[(index ? index[row] : row) * stride]);
    if (stride == 1 && !index) return vec_load_first(base + row, n);
    real lanes[LANES] = {0};
    for (int64_t i = 0; i < n && i < LANES; i++) lanes[i] = base[(index ? index[row + i] : row + i) * stride];
    return vec_load(lanes);
}

ALWAYS_INLINE void store_across(real *base, int64_t stride, const int64_t *index, int64_t row, int64_t n, vec v) {
    if (stride == 1 && !index) {
        vec_store_first(base + row, v, n);
        return;
    }
    real lanes[LANES];
    vec_store(lanes, v);
    for (int64_t i = 0; i < n && i < LANES; i++) base[(index ? index[row + i] : row + i) * stride] = lanes[i];
}

/* A line is a ring of `slots` steps, one more than its delay. This is the first row of a step's slot. */
ALWAYS_INLINE int64_t line_slot(const struct rows *at, int64_t offset, int64_t slots) {
    return (int64_t)((uint64_t)(at->step + offset + slots) % (uint64_t)slots) * at->width;
}

/* for (struct rows step = steps_of(chunk); next_step(&step, chunk);) visits a chunk step by step. */
ALWAYS_INLINE struct rows steps_of(const struct rows *chunk) {
    struct rows step = *chunk;
    step.steps = chunk->share_steps || chunk->team.rank == 0 ? chunk->steps : 0; /* counts down */
    step.step = chunk->direction == FORWARD ? chunk->step - 1 : chunk->step + chunk->steps;
    if (!chunk->share_steps) step.team = (struct team){0, 1, NULL};
    return step;
}

ALWAYS_INLINE bool next_step(struct rows *step, const struct rows *chunk) {
    if (step->steps-- == 0) {
        team_wait(&chunk->team);
        return false;
    }
    step->step += chunk->direction;
    const int64_t *start = chunk->starts + (step->step - chunk->step);
    step->count = start[1] - start[0];
    step->first = team_first(&step->team, step->count);
    step->end = team_end(&step->team, step->count);
    step->chunk = start[0];
    step->saved = chunk->saved + start[0];
    step->kept = chunk->kept + start[0];
    step->whole = chunk->whole + start[0];
    step->sequence = chunk->sequence + start[0];
    step->place = chunk->place + start[0];
    return true;
}

#endif
