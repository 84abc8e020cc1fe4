/* A group of sequences on its way through the passes. */
#ifndef RNNGEN_GROUP_H
#define RNNGEN_GROUP_H

#include "job.h"
#include "sums.h"

/* One member's view of the group that its team is working on. */
struct group {
    const struct job *job;
    real **memory;
    struct rows sequences;
    int64_t chunks, *chunk_step, *chunk_row; /* where each chunk starts, and then the end */
    int64_t *starts, *sequence, *place;      /* of the current chunk */
    char *checkpoints;
    struct sums sums;
    bool backward;
    int64_t unspilled_rows, unchecked_work;
    uint32_t turns;   /* see team_for_turn */
    bool looks_ahead; /* in the current pass */
};

/* How many sequences have this step, given that at most `count` do. */
static inline int64_t still_running(const struct rows *sequences, int64_t count, int64_t step) {
    while (count > 0 && sequences->lengths[count - 1] <= step) count--;
    return count;
}

/* Sets `chunks` and where each starts, from `sequences`. */
void cut_into_chunks(struct group *group);

#endif
