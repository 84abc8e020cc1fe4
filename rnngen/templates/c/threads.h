/* Worker threads, and teams of them that share one group of sequences. */
#ifndef RNNGEN_THREADS_H
#define RNNGEN_THREADS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct barrier {
    _Atomic int64_t arrived, round;
};

/* All members run the same code, each on its share, and wait for one another between operations. */
struct team {
    int64_t rank, size;
    struct barrier *barrier;
};

/* The entry points of an OpenMP runtime that the caller already runs, and whose threads it lends. */
struct openmp {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags); /* NULL if there is none */
    int (*rank)(void), (*count)(void);
};

typedef void shared_work(void *context, int64_t rank, int64_t count);

/* Calls `work` on up to `wanted` threads, this one as rank 0, and waits for them.
 * If `optional`, rank 0 can do everything alone, so a worker that has not started by then may be let off. */
void in_parallel(const struct openmp *lent, int64_t wanted, bool optional, shared_work *work, void *context);

void wait_for(_Atomic int64_t *counter, int64_t value);
void barrier_wait(struct barrier *barrier, int64_t size);

static inline void team_wait(const struct team *team) {
    if (team->size > 1) barrier_wait(team->barrier, team->size);
}

/* A member's share of `count` things is [team_first, team_end). */
static inline int64_t team_first(const struct team *team, int64_t count) {
    return team->size > 1 ? count * team->rank / team->size : 0;
}

static inline int64_t team_end(const struct team *team, int64_t count) {
    return team->size > 1 ? count * (team->rank + 1) / team->size : count;
}

#endif
