/* All that the runtime does differently on Windows, on Linux and on other POSIX systems. */
#define _GNU_SOURCE
#define __USE_MINGW_SETJMP_NON_SEH /* a jump out of work has nothing to unwind */
#include "system.h"

#include <setjmp.h>
#include <stdlib.h>

#define SECOND INT64_C(1000000000)

#ifdef _WIN32
/* ================ Windows ================ */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define MILLISECOND (SECOND / 1000)
#define STACK_BYTES (8 << 20) /* as on Linux */

int64_t nanoseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return now.QuadPart / rate.QuadPart * SECOND + now.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

int64_t coarse_nanoseconds(void) { return (int64_t)GetTickCount64() * MILLISECOND; }

/* Not getenv: a C library other than Python's has a copy of the environment, which os.environ does not change. */
bool is_set(const char *variable) { return GetEnvironmentVariableA(variable, NULL, 0) > 1; }

void yield_core(void) { SwitchToThread(); }

/* Sleepers are few, so all of them share one condition. */
static SRWLOCK sleeping = SRWLOCK_INIT;
static CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;

void sleep_while(_Atomic uint32_t *word, uint32_t seen, int64_t longest_nanoseconds) {
    AcquireSRWLockExclusive(&sleeping);
    if (atomic_load(word) == seen)
        SleepConditionVariableSRW(&changed, &sleeping, (DWORD)(longest_nanoseconds / MILLISECOND), 0);
    ReleaseSRWLockExclusive(&sleeping);
}

void wake_sleepers(_Atomic uint32_t *word) {
    (void)word;
    AcquireSRWLockExclusive(&sleeping);
    WakeAllConditionVariable(&changed);
    ReleaseSRWLockExclusive(&sleeping);
}

struct thread {
    void (*run)(void *);
    void *argument;
    CONDITION_VARIABLE roused;
};

static SRWLOCK pool = SRWLOCK_INIT;

void lock_pool(void) { AcquireSRWLockExclusive(&pool); }
void unlock_pool(void) { ReleaseSRWLockExclusive(&pool); }
void watch_forks(void (*forget)(void)) { (void)forget; }

static DWORD WINAPI live(void *argument) {
    struct thread *self = argument;
    self->run(self->argument);
    free(self);
    return 0;
}

struct thread *start_thread(void (*run)(void *), void *argument) {
    struct thread *thread = malloc(sizeof *thread);
    if (!thread) return NULL;
    *thread = (struct thread){run, argument, CONDITION_VARIABLE_INIT};
    const HANDLE handle = CreateThread(NULL, STACK_BYTES, live, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!handle) return free(thread), NULL;
    CloseHandle(handle);
    return thread;
}

bool doze(struct thread *self) { return SleepConditionVariableSRW(&self->roused, &pool, SECOND / MILLISECOND, 0); }
void rouse(struct thread *thread) { WakeConditionVariable(&thread->roused); }
void allow_cores(struct thread *thread, const unsigned char *cores, int bytes) { (void)thread, (void)cores, (void)bytes; }
bool is_main_thread(uint64_t known) { return GetCurrentThreadId() == known; }

void run_with_way_out(void (*work)(void *), void *argument, void **way_out) {
    jmp_buf here;
    *way_out = &here;
    if (!setjmp(here)) work(argument);
    *way_out = NULL;
}

void escape(void *way_out) { longjmp(*(jmp_buf *)way_out, 1); }

#else
/* ================ POSIX ================ */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

int64_t nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t coarse_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

bool is_set(const char *variable) {
    const char *text = getenv(variable);
    return text && *text;
}

void yield_core(void) { sched_yield(); }

struct thread {
    void (*run)(void *);
    void *argument;
    pthread_t id;
    pthread_cond_t roused;
};

static pthread_mutex_t pool = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic forget_workers)(void);

void lock_pool(void) { pthread_mutex_lock(&pool); }
void unlock_pool(void) { pthread_mutex_unlock(&pool); }

static void after_fork(void) {
    atomic_load(&forget_workers)();
    unlock_pool();
}

static void register_for_forks(void) { pthread_atfork(lock_pool, unlock_pool, after_fork); }

void watch_forks(void (*forget)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load(&forget_workers)) atomic_store(&forget_workers, forget);
    pthread_once(&once, register_for_forks);
}

static void end_thread(struct thread *thread) {
    pthread_cond_destroy(&thread->roused);
    free(thread);
}

static void *live(void *argument) {
    struct thread *self = argument;
    self->run(self->argument);
    end_thread(self);
    return NULL;
}

struct thread *start_thread(void (*run)(void *), void *argument) {
    struct thread *thread = malloc(sizeof *thread);
    if (!thread) return NULL;
    *thread = (struct thread){.run = run, .argument = argument};
    pthread_cond_init(&thread->roused, NULL);
    sigset_t all, before; /* signals are for the caller's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failed = pthread_create(&thread->id, NULL, live, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed) return end_thread(thread), NULL;
    pthread_detach(thread->id);
    return thread;
}

bool doze(struct thread *self) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 1;
    return pthread_cond_timedwait(&self->roused, &pool, &limit) == 0;
}

void rouse(struct thread *thread) { pthread_cond_signal(&thread->roused); }

void run_with_way_out(void (*work)(void *), void *argument, void **way_out) {
    sigjmp_buf here;
    *way_out = &here;
    if (!sigsetjmp(here, 0)) work(argument);
    *way_out = NULL;
}

void escape(void *way_out) { siglongjmp(*(sigjmp_buf *)way_out, 1); }

#ifdef __linux__
/* ---- Linux ---- */
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE }; /* not every system has the kernel's headers installed */

void sleep_while(_Atomic uint32_t *word, uint32_t seen, int64_t longest_nanoseconds) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){.tv_nsec = longest_nanoseconds});
}

void wake_sleepers(_Atomic uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

void allow_cores(struct thread *thread, const unsigned char *cores, int bytes) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int core = 0; core < 8 * bytes; core++) {
        if (cores[core / 8] >> core % 8 & 1) CPU_SET(core, &set);
    }
    pthread_setaffinity_np(thread->id, sizeof set, &set);
}

bool is_main_thread(uint64_t known) { return (void)known, syscall(SYS_gettid) == getpid(); }

#else
/* ---- macOS ---- */

/* With nothing to wake a sleeper, it naps. */
void sleep_while(_Atomic uint32_t *word, uint32_t seen, int64_t longest_nanoseconds) {
    (void)longest_nanoseconds;
    if (atomic_load(word) == seen) nanosleep(&(struct timespec){.tv_nsec = SECOND / 20000}, NULL);
}

void wake_sleepers(_Atomic uint32_t *word) { (void)word; }
void allow_cores(struct thread *thread, const unsigned char *cores, int bytes) { (void)thread, (void)cores, (void)bytes; }
bool is_main_thread(uint64_t known) { return (void)known, pthread_main_np(); }
#endif
#endif
