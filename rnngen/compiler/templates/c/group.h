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
    double *step_sums; /* its share's, for the common part */
    int64_t unended;   /* in that part, the sequences of the whole batch that have yet to get their state */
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

/* How many of a bundle's lanes have this step. */
static inline int64_t live_lanes(const struct group *group, int64_t step) {
    const struct ranked *lanes = group->job->order + group->sequences.place[0];
    int64_t live = group->sequences.live;
    while (lanes[live - 1].length <= step) live--;
    return live;
}

/* From the group that runs the common passes, to the sequences that have at most so many steps. */
void hand_out_common_states(struct group *common, int64_t steps);

/* Sets `chunks` and where each starts, from `sequences`. */
void cut_into_chunks(struct group *group);

#endif
