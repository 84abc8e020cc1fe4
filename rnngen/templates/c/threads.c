/* A pool of POSIX threads that any number of callers may draw on at once.
 *
 * A worker spins briefly for its next job, since calls come in bursts, then sleeps, and ends after a
 * second of sleep, so that a model that is no longer used holds no threads. */
#define _DEFAULT_SOURCE
#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SPIN_NANOSECONDS 200000 /* a few times what it costs to wake a sleeping thread */
#define SPINS_BEFORE_YIELDING 200

enum { IDLE, OFFERED, RUNNING };

struct worker {
    _Atomic int64_t state;
    shared_work *work;
    void *context;
    int64_t rank, count;
    pthread_cond_t wake;
    struct worker *next; /* in the list of spare workers, or in a caller's crew */
};

static pthread_mutex_t pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
static struct worker *spare;

/* Yielding lets the thread that we wait for run, should it share our core. */
static void relax(int64_t spins) {
    if (spins >= SPINS_BEFORE_YIELDING) sched_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ __volatile__("yield");
#endif
}

void wait_for(_Atomic int64_t *counter, int64_t value) {
    for (int64_t spins = 0; atomic_load(counter) != value; spins++) relax(spins);
}

void barrier_wait(struct barrier *barrier, int64_t size) {
    const int64_t round = atomic_load(&barrier->round);
    if (atomic_fetch_add(&barrier->arrived, 1) == size - 1) {
        atomic_store(&barrier->arrived, 0);
        atomic_store(&barrier->round, round + 1);
    } else {
        wait_for(&barrier->round, round + 1);
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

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
        if (atomic_load(&self->state) == OFFERED) return true;
        relax(spins);
    }
    bool left = false;
    pthread_mutex_lock(&pool);
    if (atomic_load(&self->state) != OFFERED) {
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
        int64_t offered = OFFERED;
        if (atomic_compare_exchange_strong(&self->state, &offered, RUNNING)) {
            self->work(self->context, self->rank, self->count);
            atomic_store(&self->state, IDLE);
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
    pthread_t thread;
    const int failed = pthread_create(&thread, NULL, serve, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed) {
        pthread_cond_destroy(&worker->wake);
        free(worker);
        return NULL;
    }
    pthread_detach(thread);
    return worker;
}

static void lock_pool(void) { pthread_mutex_lock(&pool); }
static void unlock_pool(void) { pthread_mutex_unlock(&pool); }

static void forget_workers(void) { /* the child of a fork has none of them */
    spare = NULL;
    unlock_pool();
}

static void watch_forks(void) { pthread_atfork(lock_pool, unlock_pool, forget_workers); }

static void on_own_threads(int64_t wanted, bool optional, shared_work *work, void *context) {
    pthread_once(&fork_handlers, watch_forks);
    struct worker *crew = NULL;
    int64_t count = 1;
    lock_pool();
    for (; count < wanted; count++) {
        struct worker *hired = spare ? spare : start_worker();
        if (!hired) break;
        spare = hired->next;
        hired->next = crew;
        crew = hired;
    }
    int64_t rank = count;
    for (struct worker *worker = crew; worker; worker = worker->next) {
        worker->work = work;
        worker->context = context;
        worker->rank = --rank;
        worker->count = count;
        atomic_store(&worker->state, OFFERED);
        pthread_cond_signal(&worker->wake);
    }
    unlock_pool();

    work(context, 0, count);

    for (struct worker *worker = crew; worker; worker = worker->next) {
        int64_t offered = OFFERED;
        if (optional) atomic_compare_exchange_strong(&worker->state, &offered, IDLE);
        wait_for(&worker->state, IDLE);
    }
    lock_pool();
    while (crew) {
        struct worker *done = crew;
        crew = done->next;
        done->next = spare;
        spare = done;
    }
    unlock_pool();
}

struct loan {
    const struct openmp *from;
    int64_t wanted;
    shared_work *work;
    void *context;
};

static void on_lent_thread(void *argument) {
    const struct loan *loan = argument;
    const int64_t rank = loan->from->rank(), lent = loan->from->count();
    if (rank < loan->wanted) loan->work(loan->context, rank, lent < loan->wanted ? lent : loan->wanted);
}

void in_parallel(const struct openmp *lent, int64_t wanted, bool optional, shared_work *work, void *context) {
    if (wanted <= 1) {
        work(context, 0, 1);
    } else if (lent->parallel) { /* 0 takes all its threads: asked for fewer, it would end the others */
        lent->parallel(on_lent_thread, &(struct loan){lent, wanted, work, context}, 0, 0);
    } else {
        on_own_threads(wanted, optional, work, context);
    }
}
