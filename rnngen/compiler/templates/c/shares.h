/* What a thread does with the groups of a job. */
#ifndef RNNGEN_SHARES_H
#define RNNGEN_SHARES_H

#include "group.h"

struct rows rows_for(const struct job *job, struct team team, int64_t count, real **memory);
struct team team_of(const struct job *job, int64_t rank, int64_t size, struct barrier *barrier);

/* Sets a group up as the first of a job's first share, for one thread. */
void open_only_group(struct group *group, const struct job *job);

/* Takes a job, and runs its shares. */
shared_work run_shares;

/* The sequence that runs the common passes for a whole batch: see common.h. Both functions take one of these. */
struct common {
    struct job job;
    struct group group;
};

shared_work run_common_forward, run_common_backward;

#endif
