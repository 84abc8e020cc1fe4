/* A team of two, whose helper once comes late as if it had lost its core. Prints who took the turns: each run of
 * shared turns as S, and each run of turns that rank 0 took alone as A.
 *
 *     crowd GIVES_WAY */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "threads.h"

static struct barrier barrier;

static void nap(long milliseconds) { nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL); }

static void work(void *context, int64_t rank, int64_t count) {
    (void)context;
    const struct team team = {rank, count, &barrier};
    const uint32_t turns = 2000;
    int64_t last = 0, runs = 0;
    for (uint32_t turn = 1; turn <= turns; turn++) {
        const struct team now = team_for_turn(&team, turn, turn == 1 || turn == turns);
        if (rank == 0 && turn < turns && now.size != last && runs++ < 3) putchar((last = now.size) > 1 ? 'S' : 'A');
        if (rank == 1 && turn == 1) nap(200);
        if (rank == 0 && now.size == 1 && runs == 2) nap(20);
        team_wait(&now);
    }
}

int main(int count, char **words) {
    struct crew crew = {.gives_way = count > 1 && atoi(words[1])};
    in_parallel(&crew, 2, false, work, NULL);
    return 0;
}
