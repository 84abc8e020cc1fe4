/* Gradient sums. Adding a million terms in float32 loses 1%, so now and then they move to doubles. */
#ifndef RNNGEN_SUMS_H
#define RNNGEN_SUMS_H

#include "rows.h"

struct sums {
    real *near;
    double *far;
    int64_t count; /* a multiple of LANES */
    bool spilled;
};

/* A member's share of the elements. */
static inline int64_t first_sum(const struct sums *sums, const struct team *team) {
    return team_first(team, sums->count / LANES) * LANES;
}

static inline int64_t end_of_sums(const struct sums *sums, const struct team *team) {
    return team_end(team, sums->count / LANES) * LANES;
}

static inline void clear_sums(const struct sums *sums, const struct team *team) {
    const int64_t first = first_sum(sums, team);
    memset(sums->near + first, 0, (size_t)(end_of_sums(sums, team) - first) * sizeof(real));
    team_wait(team);
}

/* Moves what is in `near` to `far`. */
static inline void spill(struct sums *sums, const struct team *team) {
    real *restrict near = sums->near;
    double *restrict far = sums->far;
    const int64_t first = first_sum(sums, team), end = end_of_sums(sums, team);
    if (!sums->spilled) memset(far + first, 0, (size_t)(end - first) * sizeof *far);
    for (int64_t i = first; i < end; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) far[i + lane] += (double)near[i + lane];
        vec_store(near + i, vec_splat(0));
    }
    sums->spilled = true;
    team_wait(team);
}

/* Brings all of the sum back to `near`. */
static inline void settle(const struct sums *sums, const struct team *team) {
    if (!sums->spilled) return;
    real *restrict near = sums->near;
    const double *restrict far = sums->far;
    for (int64_t i = first_sum(sums, team), end = end_of_sums(sums, team); i < end; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) near[i + lane] = (real)(far[i + lane] + (double)near[i + lane]);
    }
    team_wait(team);
}

/* Adds settled sums to others. */
static inline void add_sums(const struct sums *to, const struct sums *from, const struct team *team) {
    for (int64_t i = first_sum(to, team), end = end_of_sums(to, team); i < end; i += LANES)
        vec_store(to->near + i, vec_load(to->near + i) + vec_load(from->near + i));
}

#endif
