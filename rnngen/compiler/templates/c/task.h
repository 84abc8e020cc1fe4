/* What pool.c needs of threads.c. */
#ifndef RNNGEN_TASK_H
#define RNNGEN_TASK_H

#include "system.h"
#include "threads.h"

#define SPINS_BEFORE_YIELDING 200

/* Work for `count` threads. Rank 0 then calls `join`, if there is one, to wait for the others. */
struct task {
    struct crew *crew;
    shared_work *work;
    void *context;
    int64_t count;
    void (*join)(void *);
    void *others;
};

void take_part(const struct task *task, int64_t rank);

/* Adds one to the counter. */
void count_up(struct counter *counter);

/* One round of a busy wait. */
static inline void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ __volatile__("yield");
#endif
}

#endif
