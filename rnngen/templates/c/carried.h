/* A recurrence of scalars on its own. Each sequence goes through the chunk `at` in turn, with its delays in registers,
 * so the loop waits for nothing but its own arithmetic. Only lane 0 of its vectors counts.
 *
 * Here t is the current step within the chunk. Before the steps it is the first, and after them the next. */
#ifndef RNNGEN_CARRIED_H
#define RNNGEN_CARRIED_H

#include "views.h"

#define FOR_EACH_SEQUENCE for (int64_t t, walk = 0; next_walk(at, walk, &t); walk++)

#define FOR_ITS_STEPS \
    for (int64_t row, walk_end = at->direction == FORWARD ? steps_in_chunk(at, walk) : -1; \
         t != walk_end && (row = at->starts[t] + walk, true); t += at->direction)

/* What a delay holds for this sequence. */
#define HELD(name) row_of(VIEW_##name, walk)

ALWAYS_INLINE int64_t steps_in_chunk(const struct rows *at, int64_t sequence) {
    const int64_t left = at->lengths[sequence] - at->step;
    return left < at->steps ? left : at->steps;
}

ALWAYS_INLINE bool next_walk(const struct rows *at, int64_t sequence, int64_t *first) {
    if (at->team.rank > 0 || sequence == at->starts[1]) {
        team_wait(&at->team);
        return false;
    }
    *first = at->direction == FORWARD ? 0 : steps_in_chunk(at, sequence) - 1;
    return true;
}

#endif
