/* A pool of POSIX threads that any number of callers may draw on at once.
 *
 * A worker spins briefly for its next job, since calls come in bursts, then sleeps, and ends after a
 * second of sleep, so that a model that is no longer used holds no threads. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "task.h"

#define SPIN_NANOSECONDS 200000 /* a few times what it costs to wake a sleeping thread */

enum { IDLE, OFFERED, RUNNING };

struct worker {
    struct counter state;
    const struct task *task;
    int64_t rank;
    pthread_t thread;
    unsigned char cores[CORE_BYTES]; /* as last set */
    pthread_cond_t wake;
    struct worker *next; /* in the list of spare workers, or of those that a caller has hired */
};

static pthread_mutex_t pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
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
        spins < SPINS_BEFORE_YIELDING ? relax() : (void)sched_yield();
    }
    bool left = false;
    pthread_mutex_lock(&pool);
    if (atomic_load(&self->state.value) != OFFERED) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += 1;
        left = pthread_cond_timedwait(&self->wake, &pool, &limit) != 0 && leave_pool(self);
    }
    pthread_mutex_unlock(&pool);
    return !left;
}

static void *serve(void *argument) {
    struct worker *self = argument;
    while (await_offer(self)) {
        uint32_t offered = OFFERED;
        if (atomic_compare_exchange_strong(&self->state.value, &offered, RUNNING)) {
            take_part(self->task, self->rank);
            count_to(&self->state, IDLE);
        }
    }
    pthread_cond_destroy(&self->wake);
    free(self);
    return NULL;
}

/* Returns NULL if the system has no thread to give; the work is then shared among fewer. */
static struct worker *start_worker(void) {
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) return NULL;
    pthread_cond_init(&worker->wake, NULL);
    sigset_t all, before; /* signals are for the caller's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failed = pthread_create(&worker->thread, NULL, serve, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed) {
        pthread_cond_destroy(&worker->wake);
        free(worker);
        return NULL;
    }
    pthread_detach(worker->thread);
    return worker;
}

/* A new thread is confined to the cores of the one that starts it, which may be pinned to a single core. */
static void allow_cores(struct worker *worker, const unsigned char *cores) {
    if (!cores || !memcmp(worker->cores, cores, CORE_BYTES)) return;
    memcpy(worker->cores, cores, CORE_BYTES);
#ifdef __linux__
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int core = 0; core < 8 * CORE_BYTES; core++) {
        if (cores[core / 8] >> core % 8 & 1) CPU_SET(core, &set);
    }
    pthread_setaffinity_np(worker->thread, sizeof set, &set);
#endif
}

static void lock_pool(void) { pthread_mutex_lock(&pool); }
static void unlock_pool(void) { pthread_mutex_unlock(&pool); }

static void forget_workers(void) { /* the child of a fork has none of them */
    spare = NULL;
    unlock_pool();
}

static void watch_forks(void) { pthread_atfork(lock_pool, unlock_pool, forget_workers); }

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
    pthread_once(&fork_handlers, watch_forks);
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
        allow_cores(worker, task.crew->cores);
        worker->task = &task;
        worker->rank = --rank;
        atomic_store(&worker->state.value, OFFERED);
        pthread_cond_signal(&worker->wake);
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
