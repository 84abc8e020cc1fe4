/* Worker threads, teams of them that share one group of sequences, and how a call is stopped.
 *
 * pool.c has the workers, and threads.c what a thread does while it takes part in a call. */
#ifndef RNNGEN_THREADS_H
#define RNNGEN_THREADS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A number that threads can wait on. It may wrap around. */
struct counter {
    _Atomic uint32_t value, sleepers;
};

struct barrier {
    _Atomic int64_t arrived;
    struct counter round, turn;
};

/* All members run the same code, each on its share, and wait for one another between operations. */
struct team {
    int64_t rank, size;
    struct barrier *barrier; /* a team of one has it only to check in between operations */
};

/* The entry points of an OpenMP runtime that the caller already runs, and whose threads it lends. */
struct openmp {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags); /* NULL if there is none */
    int (*rank)(void), (*count)(void);
};

#define CORE_BYTES 128

/* The threads of one call. */
struct crew {
    struct openmp lent;
    const unsigned char *cores;  /* a bit for each that workers may run on; NULL for those of the caller */
    bool gives_way;              /* whether to use fewer threads while more of them lose time */
    bool (*interrupted)(void *); /* asked now and then, on the caller's thread; may be NULL */
    void *caller;
    int64_t next_question;
    _Atomic bool stopped;
};

typedef void shared_work(void *context, int64_t rank, int64_t count);

/* Calls `work` on up to `wanted` threads, this one as rank 0, with denormals flushed, and waits for them.
 * Does nothing once the call is stopped.
 * If `optional`, rank 0 can do everything alone, so a worker that has not started by then may be let off. */
void in_parallel(struct crew *crew, int64_t wanted, bool optional, shared_work *work, void *context);

/* Whether threads have lately lost more time waiting for one another than they saved. */
bool is_crowded(void);

/* The rest is for use within `work`. Once the call is stopped, what checks in or waits jumps out of the work,
 * which therefore must hold nothing that needs releasing. */
void check_in(void);
void count_to(struct counter *counter, uint32_t value);
void wait_for(struct counter *counter, uint32_t value);
void barrier_wait(struct barrier *barrier, int64_t size);

/* Who does the team's next piece of work: all of it, or on a crowded machine only rank 0, unless `all_needed`.
 * Members count the pieces alike, in `turn`. One that sits the piece out gets a team of size 0. */
struct team team_for_turn(const struct team *team, uint32_t turn, bool all_needed);

#define ROUNDS_TO_CHECK_IN 65536

/* For a loop whose rounds take nanoseconds. */
static inline void check_in_seldom(int64_t round) {
    if ((round + 1) % ROUNDS_TO_CHECK_IN == 0) check_in();
}

static inline void team_wait(const struct team *team) {
    if (team->barrier) barrier_wait(team->barrier, team->size);
}

/* A member's share of `count` things is [team_first, team_end). */
static inline int64_t team_first(const struct team *team, int64_t count) {
    return team->size > 1 ? count * team->rank / team->size : 0;
}

static inline int64_t team_end(const struct team *team, int64_t count) {
    return team->size > 1 ? count * (team->rank + 1) / team->size : count;
}

#endif
