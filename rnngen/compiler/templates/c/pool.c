/* A pool of threads that any number of callers may draw on at once.
 *
 * A worker spins briefly for its next job, since calls come in bursts, then sleeps, and ends after a
 * second of sleep, so that a model that is no longer used holds no threads. */
#include <stdlib.h>
#include <string.h>

#include "task.h"

#define SPIN_NANOSECONDS 200000 /* a few times what it costs to wake a sleeping thread */

enum { IDLE, OFFERED, RUNNING };

struct worker {
    struct counter state;
    const struct task *task;
    int64_t rank;
    struct thread *thread;
    unsigned char cores[CORE_BYTES]; /* as last set */
    struct worker *next; /* in the list of spare workers, or of those that a caller has hired */
};

static struct worker *spare;

static bool leave_pool(struct worker *self) {
    struct worker **link = &spare;
    while (*link && *link != self) link = &(*link)->next;
    if (!*link) return false; /* a caller has hired it meanwhile */
    *link = self->next;
    return true;
}

/* Returns false if none came and the worker has left the pool. */
static bool await_offer(struct worker *self) {
    const int64_t until = nanoseconds() + SPIN_NANOSECONDS;
    for (int64_t spins = 0; spins < SPINS_BEFORE_YIELDING || nanoseconds() < until; spins++) {
        if (atomic_load(&self->state.value) == OFFERED) return true;
        spins < SPINS_BEFORE_YIELDING ? relax() : yield_core();
    }
    lock_pool();
    const bool left = atomic_load(&self->state.value) != OFFERED && !doze(self->thread) && leave_pool(self);
    unlock_pool();
    return !left;
}

static void serve(void *argument) {
    struct worker *self = argument;
    while (await_offer(self)) {
        uint32_t offered = OFFERED;
        if (atomic_compare_exchange_strong(&self->state.value, &offered, RUNNING)) {
            take_part(self->task, self->rank);
            count_to(&self->state, IDLE);
        }
    }
    free(self);
}

/* Returns NULL if the system has no thread to give; the work is then shared among fewer. */
static struct worker *start_worker(void) {
    struct worker *worker = calloc(1, sizeof *worker);
    if (worker && (worker->thread = start_thread(serve, worker))) return worker;
    free(worker);
    return NULL;
}

/* A new thread is confined to the cores of the one that starts it, which may be pinned to a single core. */
static void update_cores(struct worker *worker, const unsigned char *cores) {
    if (!cores || !memcmp(worker->cores, cores, CORE_BYTES)) return;
    memcpy(worker->cores, cores, CORE_BYTES);
    allow_cores(worker->thread, cores, CORE_BYTES);
}

static void forget_workers(void) { spare = NULL; } /* the child of a fork has none of them */

struct hire {
    struct worker *workers;
    bool optional;
};

static void join_hired(void *argument) {
    const struct hire *hire = argument;
    for (struct worker *worker = hire->workers; worker; worker = worker->next) {
        uint32_t offered = OFFERED;
        if (hire->optional) atomic_compare_exchange_strong(&worker->state.value, &offered, IDLE);
        wait_for(&worker->state, IDLE);
    }
}

static void on_own_threads(struct task task, int64_t wanted, bool optional) {
    watch_forks(forget_workers);
    struct hire hire = {NULL, optional};
    task.join = join_hired;
    task.others = &hire;
    lock_pool();
    for (; task.count < wanted; task.count++) {
        struct worker *hired = spare ? spare : start_worker();
        if (!hired) break;
        spare = hired->next;
        hired->next = hire.workers;
        hire.workers = hired;
    }
    int64_t rank = task.count;
    for (struct worker *worker = hire.workers; worker; worker = worker->next) {
        update_cores(worker, task.crew->cores);
        worker->task = &task;
        worker->rank = --rank;
        atomic_store(&worker->state.value, OFFERED);
        rouse(worker->thread);
    }
    unlock_pool();

    take_part(&task, 0);

    lock_pool();
    while (hire.workers) {
        struct worker *done = hire.workers;
        hire.workers = done->next;
        done->next = spare;
        spare = done;
    }
    unlock_pool();
}

struct loan {
    struct task task;
    int64_t wanted;
    uint32_t helpers;
    struct counter finished;
};

/* The runtime would wait for its threads too, but without checking in. */
static void join_lent(void *argument) {
    struct loan *loan = argument;
    wait_for(&loan->finished, loan->helpers);
}

static void on_lent_thread(void *argument) {
    struct loan *loan = argument;
    struct task task = loan->task;
    const int64_t rank = task.crew->lent.rank(), lent = task.crew->lent.count();
    task.count = lent < loan->wanted ? lent : loan->wanted;
    task.join = join_lent;
    task.others = loan;
    if (rank >= task.count) return;
    if (rank == 0) loan->helpers = (uint32_t)task.count - 1;
    take_part(&task, rank);
    if (rank > 0) count_up(&loan->finished);
}

void in_parallel(struct crew *crew, int64_t wanted, bool optional, shared_work *work, void *context) {
    const struct task task = {.crew = crew, .work = work, .context = context, .count = 1};
    if (atomic_load(&crew->stopped)) return;
    if (wanted <= 1) {
        take_part(&task, 0);
    } else if (crew->lent.parallel) { /* 0 takes all its threads: asked for fewer, it would end the others */
        crew->lent.parallel(on_lent_thread, &(struct loan){.task = task, .wanted = wanted}, 0, 0);
    } else {
        on_own_threads(task, wanted, optional);
    }
}
