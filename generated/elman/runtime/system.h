/* What the runtime needs of the operating system. */
#ifndef RNNGEN_SYSTEM_H
#define RNNGEN_SYSTEM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* For what comes from another shared library. */
#ifdef _WIN32
#define IMPORTED extern __declspec(dllimport)
#else
#define IMPORTED extern __attribute__((visibility("default")))
#endif

/* For asking what the CPU has. macOS turns the AVX-512 registers on at their first use. */
#if defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif
#ifdef __APPLE__
#define XCR0_ON_DEMAND 0xE0
#else
#define XCR0_ON_DEMAND 0
#endif

/* Of a clock that never goes back. The coarse one is cheaper, and may be some milliseconds behind. */
int64_t nanoseconds(void);
int64_t coarse_nanoseconds(void);

/* Whether an environment variable holds any text. */
bool is_set(const char *variable);

/* ---- Waiting ---- */

void yield_core(void);

/* Sleeps if the word still holds `seen`, until `wake_sleepers` or for at most that long. It may also end early. */
void sleep_while(_Atomic uint32_t *word, uint32_t seen, int64_t longest_nanoseconds);
void wake_sleepers(_Atomic uint32_t *word);

/* ---- Threads ---- */

struct thread;

/* The one lock of the pool of workers. */
void lock_pool(void);
void unlock_pool(void);

/* Has `forget` called in the child of every fork, with the pool locked. Only the first call counts. */
void watch_forks(void (*forget)(void));

/* A thread that takes no signals, and is gone once `run` returns. NULL if the system has none to give. */
struct thread *start_thread(void (*run)(void *), void *argument);

/* For the thread itself, which lets go of the pool's lock meanwhile. False if a second passed with no `rouse`. */
bool doze(struct thread *self);
void rouse(struct thread *thread);

/* `cores` has a bit for each. This does nothing where a new thread may already run on all of the process's. */
void allow_cores(struct thread *thread, const unsigned char *cores, int bytes);

/* `known` is the id that the main thread had at some time, for a system that cannot tell and has no fork. */
bool is_main_thread(uint64_t known);

/* ---- Leaving work that is under way ---- */

/* Calls `work`, which may at any depth pass `*way_out` to `escape` in order to return from here at once. */
void run_with_way_out(void (*work)(void *), void *argument, void **way_out);
_Noreturn void escape(void *way_out);

#endif
