/* A thread's part in a call: it waits for the others, notices when that loses time, and leaves if the call stops. */
#include "task.h"

#include "../config.h"
#include "simd.h"

#define MILLISECOND INT64_C(1000000)
#define YIELDING_TIME MILLISECOND         /* after which waking up costs little beside the wait */
#define LONGEST_YIELD (MILLISECOND / 2)   /* any longer, and it gave the core to someone else's work */
#define LONGEST_SLEEP (10 * MILLISECOND)  /* between two check-ins */
#define QUESTION_TIME (50 * MILLISECOND)  /* between two questions to the caller */
#define MOST_CREDIT (10 * MILLISECOND)    /* enough to forgive the hiccups of an idle machine */
#define MOST_DEBT (50 * MILLISECOND)
#define REPAYMENT 64 /* time alone for each unit of time lost, so trying threads again costs this small a part */

struct member {
    const struct task *task;
    struct crew *crew;
    int64_t rank; /* 0 for the caller */
    bool working, shares_core;
    int64_t helpers, since; /* if it keeps the account: those who work beside it, and its last entry; else 0 */
    vec_mode mode;
    void *way_out;
};

static _Thread_local struct member *self;

/* ---- Whether threads pay ---- */

/* The time that threads saved, less the time spent waiting for them. A thread that has lost its core holds up the
 * others for milliseconds, so on a busy machine this turns into a debt, which working alone pays off. */
static _Atomic int64_t credit = MILLISECOND; /* pays for starting the workers */

bool is_crowded(void) { return atomic_load_explicit(&credit, memory_order_relaxed) < 0; }

/* Enters the member's work up to `worked`, and its wait from then to `now`. An entry lost in a race does no harm. */
static void keep_account(struct member *member, int64_t worked, int64_t now) {
    const int64_t work = worked - member->since, saved = member->helpers ? work * member->helpers : work / REPAYMENT;
    int64_t balance = atomic_load_explicit(&credit, memory_order_relaxed) + saved - (now - worked);
    balance = balance > MOST_CREDIT ? MOST_CREDIT : balance < -MOST_DEBT ? -MOST_DEBT : balance;
    atomic_store_explicit(&credit, balance, memory_order_relaxed);
    member->since = now;
}

/* ---- Stopping ---- */

static void ask_caller(struct member *member) {
    struct crew *crew = member->crew;
    const int64_t now = coarse_nanoseconds();
    if (!crew->next_question) crew->next_question = now + QUESTION_TIME;
    if (now < crew->next_question || atomic_load(&crew->stopped)) return;
    if (member->working) vec_restore_mode(member->mode); /* the answer may take any code to find */
    if (crew->interrupted(crew->caller)) atomic_store(&crew->stopped, true);
    if (member->working) member->mode = vec_flush_denormals();
    const int64_t answered = coarse_nanoseconds();
    crew->next_question = answered + (answered > now ? 2 : 1) * QUESTION_TIME; /* a slow answer is sought less often */
}

void check_in(void) {
    struct member *member = self;
    if (member->rank == 0 && member->crew->interrupted) ask_caller(member);
    if (member->working && atomic_load_explicit(&member->crew->stopped, memory_order_relaxed))
        escape(member->way_out);
}

static void do_work(void *argument) {
    const struct member *member = argument;
    member->task->work(member->task->context, member->rank, member->task->count);
}

void take_part(const struct task *task, int64_t rank) {
    struct member member = {.task = task, .crew = task->crew, .rank = rank, .working = true, .helpers = task->count - 1};
    struct member *outer = self; /* a signal handler may make a call within a call */
    self = &member;
    if (rank == 0 && task->crew->gives_way && (task->count > 1 || is_crowded())) member.since = nanoseconds();
    member.mode = vec_flush_denormals();
    run_with_way_out(do_work, &member, &member.way_out);
    vec_restore_mode(member.mode);
    member.working = false;
    if (rank == 0 && task->join) task->join(task->others);
    if (member.since) {
        const int64_t now = nanoseconds();
        keep_account(&member, now, now);
    }
    self = outer;
}

/* ---- Waiting ---- */

static void sleep_on(struct counter *counter, uint32_t seen) {
    atomic_fetch_add(&counter->sleepers, 1);
    sleep_while(&counter->value, seen, LONGEST_SLEEP);
    atomic_fetch_sub(&counter->sleepers, 1);
}

static void wake(struct counter *counter) {
    if (atomic_load(&counter->sleepers)) wake_sleepers(&counter->value);
}

void count_to(struct counter *counter, uint32_t value) {
    atomic_store(&counter->value, value);
    wake(counter);
}

void count_up(struct counter *counter) {
    atomic_fetch_add(&counter->value, 1);
    wake(counter);
}

/* Yielding costs nothing on a free core, and lets the awaited thread run should it share ours. But other work keeps
 * the core for a whole time slice, whereas a sleeper gets it back when it is woken. */
static void wait_for_change(struct counter *counter, uint32_t seen) {
    for (int spins = 0; spins < SPINS_BEFORE_YIELDING; spins++) {
        if (atomic_load(&counter->value) != seen) return;
        relax();
    }
    struct member *member = self;
    const int64_t start = nanoseconds();
    int64_t now = start;
    while (atomic_load(&counter->value) == seen) {
        const bool yields = !member->shares_core && now - start < YIELDING_TIME;
        yields ? yield_core() : sleep_on(counter, seen);
        const int64_t before = now;
        now = nanoseconds();
        if (yields && now - before > LONGEST_YIELD) member->shares_core = true;
        check_in();
    }
    if (member->since) keep_account(member, start, now);
}

void wait_for(struct counter *counter, uint32_t value) {
    for (uint32_t seen; (seen = atomic_load(&counter->value)) != value;) wait_for_change(counter, seen);
}

void barrier_wait(struct barrier *barrier, int64_t size) {
    check_in();
    if (size == 1) return;
    const uint32_t round = atomic_load(&barrier->round.value);
    if (atomic_fetch_add(&barrier->arrived, 1) == size - 1) {
        atomic_store(&barrier->arrived, 0);
        count_to(&barrier->round, round + 1);
    } else {
        wait_for_change(&barrier->round, round);
    }
}

/* Rank 0 announces only the turns that it shares, so it never waits for those who sit out. */
struct team team_for_turn(const struct team *team, uint32_t turn, bool all_needed) {
    struct member *member = self;
    struct counter *shared = &team->barrier->turn;
    member->shares_core = false; /* that may have passed */
    if (team->rank > 0) {
        uint32_t seen;
        while ((int32_t)((seen = atomic_load(&shared->value)) - turn) < 0) wait_for_change(shared, seen);
        return seen == turn ? *team : (struct team){team->rank, 0, NULL};
    }
    if (member->crew->gives_way) {
        const int64_t now = nanoseconds();
        if (member->since) keep_account(member, now, now);
        member->since = now;
        member->helpers = all_needed || !is_crowded() ? team->size - 1 : 0;
        if (!member->helpers) return (struct team){0, 1, team->barrier};
    }
    count_to(shared, turn);
    return *team;
}
