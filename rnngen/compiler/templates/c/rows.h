/* The rows that generated code works on, and its loops over them.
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

#define UNROLL_VECTORS VEC_UNROLL
#define NOT_INLINED __attribute__((noinline))

typedef int64_t label_type;

enum direction { BACKWARD = -1, FORWARD = 1 };

/* Which passes a group runs: see common.h. */
enum duty { ALL_PARTS, COMMON_PART, OWN_PART };

/* Each program defines these two for itself. To the engine they are lists of pointers. */
struct memory; /* one for each of its buffers */
struct arrays; /* one for each of its ports */

struct group;

/* A chunk of steps, one step, the sequences of a group, or the single row of a whole call. */
struct rows {
    const struct memory *memory;
    const struct arrays *arrays;
    struct group *group;
    int64_t count;
    int64_t first, end;                        /* this thread's share of them */
    int64_t chunk, recomputable, saved, whole; /* where row 0 is in a buffer of each scope */
    const int64_t *sequence;                   /* each row's sequence within the group */
    const int64_t *place;                      /* each row's position in the caller's arrays */
    int64_t longest;                           /* the steps that those have for each sequence */
    int64_t live;                              /* for a bundle, how many of its lanes have these rows */
    int64_t step, steps;                       /* from step `step`, counting from 0, there are `steps` */
    const int64_t *starts;                     /* the first row of each of them, and then the end */
    int64_t width;                             /* the most sequences in a group */
    const int64_t *lengths;                    /* of the group's sequences */
    enum direction direction;
    enum duty duty;
    int turn; /* 0 or 1 in a stream's call, which has one sequence and only looks back, and else -1: see delays.h */
    bool gradients, input_gradients; /* whether this call is after them */
    bool careful;                    /* whether to keep out what is dead: see dead_terms.h */
    bool int8;                       /* whether products are on int8 weights: see int8.c */
    bool alone;                      /* whether these are consecutive steps of one sequence */
    bool share_steps;                /* whether one step is enough work for the whole team */
    struct team team;
    const char *labels;    /* in `prepare`, 1 for each label that the call has; NULL if it may have any */
    const int32_t *slots;  /* for each label that it has, its row in a sparse table; they are in the labels' order */
    const int32_t *in_use; /* those labels, and then INT32_MAX */
    struct ahead *ahead;   /* may be NULL */
};

/* ---- Loops. A team of threads shares the rows `at`, and its members wait for one another at the end of each. ---- */

#define FOR_EACH_ROW for (int64_t row = at->first; has_row(at, row); row++)

/* Where there is only the one row of the whole call. */
#define ONCE FOR_EACH_ROW

/* For values too short to fill a vector: each lane takes one row. */
#define FOR_ROWS_IN_LANES for (int64_t row = at->first; has_row(at, row); row += LANES)

/* In the direction of the pass. `step` names the rows of each step in turn. */
#define FOR_EACH_STEP(step, chunk) \
    for (struct rows step##_rows = steps_of(chunk), *step = &step##_rows; next_step(step, chunk);)

/* Routines that are given the rows `each` do not wait for one another, so none may read what another writes. */
#define INDEPENDENTLY(each) \
    for (struct rows each##_rows = without_waits(at), *each = &each##_rows; each; each = NULL, team_wait(&at->team))

ALWAYS_INLINE bool has_row(const struct rows *at, int64_t row) {
    if (row < at->end) return true;
    team_wait(&at->team);
    return false;
}

ALWAYS_INLINE struct rows without_waits(const struct rows *at) {
    struct rows rows = *at;
    rows.team.barrier = NULL;
    return rows;
}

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
    step->recomputable = chunk->recomputable + start[0];
    step->saved = chunk->saved + start[0];
    step->whole = chunk->whole + start[0];
    step->sequence = chunk->sequence + start[0];
    step->place = chunk->place + start[0];
    return true;
}

#endif
