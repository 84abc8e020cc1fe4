/* The delays of scalars, for a chunk `at` of one sequence. */
#ifndef RNNGEN_CARRIED_H
#define RNNGEN_CARRIED_H

#include "delays.h"

/* A recurrence keeps its delays in registers, and so waits for nothing but its own arithmetic. Only lane 0 of its
 * vectors counts. Here t is the current row: before the steps it is the first, and after them the next. */
#define WITH_STEPS_FORWARD for (int64_t t = 0, stop = at->count, turn = 1, once = 1; once; once = 0)
#define WITH_STEPS_BACKWARD for (int64_t t = at->count - 1, stop = -1, turn = -1, once = 1; once; once = 0)
#define FOR_EACH_OF_THEM for (int64_t row __attribute__((unused)); row = t, t != stop; t += turn)

#define HELD(name) row_of(VIEW_##name, 0)

/* For a delay that is on no cycle: out = in, as many steps earlier or later. */
void shift_rows(const struct rows *at, struct view out, struct view in, const struct delay *delay);

#endif
