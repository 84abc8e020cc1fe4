/* Runs one call of a generated program without Python, so that sanitizers and emulators can watch it.
 *
 *     driver PROGRAM CALL BATCH STEPS THREADS SHARING BUDGET FILL LAYOUT < arrays > results
 *
 * SHARING is what a team shares: "chunks", "steps", or "crowded" for steps on a machine that seems busy.
 * LAYOUT is "plain", or "bundles" for that layout if the program has it.
 * Standard input has the lengths, then for each port a byte that says whether it is passed, and its data if
 * the program reads it. Standard output has how the job was divided, then the arrays that were written.
 * Every block is allocated at its exact size, starts full of the byte FILL, and is freed as soon as the
 * module's interface lets a caller free it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "job.h"

extern const struct program outputs_program, loss_program;
static const struct program *const programs[] = {&outputs_program, &loss_program};

#define MUCH_WORK 1000000000

static int fill;
static bool crowded;

static void *new_block(int64_t size, size_t alignment) {
    void *block;
    if (posix_memalign(&block, alignment, (size_t)size)) abort();
    return memset(block, fill, (size_t)size);
}

static void *read_block(int64_t size) {
    void *block = new_block(size, sizeof(void *));
    if (fread(block, 1, (size_t)size, stdin) != (size_t)size) abort();
    return block;
}

static bool is_written(enum role role) { return role >= OUTPUT && role != COTANGENT && role != STATE_COTANGENT; }

static int64_t port_size(const struct port *port, int64_t batch, int64_t steps) {
    return port_bytes(port) * (port->axes >= 1 ? batch : 1) * (port->axes == 2 ? steps : 1);
}

/* Small groups and chunks, and work that looks large, send a small batch down the paths of a large one. */
static struct layout magnified(struct layout layout, const char *sharing) {
    if (!layout.one_sequence) layout.least_width = layout.most_width = 8;
    layout.chunk_rows = layout.spill_rows = 16;
    layout.row_work = MUCH_WORK;
    layout.step_work = strcmp(sharing, "chunks") ? MUCH_WORK : 0;
    return layout;
}

static void come_late(void *context, int64_t rank, int64_t count) {
    (void)context, (void)count;
    if (rank) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* Returns the tape, which it makes if the mode needs one and none is given. */
static char *run(struct job *job, int64_t threads, char *tape) {
    job->crew.gives_way = crowded;
    while (crowded && !is_crowded()) in_parallel(&job->crew, 2, false, come_late, NULL);
    measure_job(job, threads);
    if (!tape && has_tape(job->mode)) tape = new_block(job->tape_size, 64);
    char *scratch = new_block(job->scratch_size, 64);
    place_job(job, tape, scratch);
    run_job(job);
    free(scratch);
    return tape;
}

/* Takes away what the second half of a call is not given, having written the results among it. */
static void release(const struct job *job, void **arrays, enum role first, enum role last) {
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (!arrays[index] || port->role < first || port->role > last) continue;
        if (is_written(port->role)) fwrite(arrays[index], 1, (size_t)port_size(port, job->division.batch, job->division.steps), stdout);
        free(arrays[index]);
        arrays[index] = NULL;
    }
}

int main(int count, char **words) {
    if (count != 10) return 2;
    struct program program = *programs[atoi(words[1])];
    struct layout bundled = magnified(program.bundled ? *program.bundled : program.plain, words[6]);
    bundled.row_cost = 0.01; /* so that any batch takes them */
    program.bundled = program.bundled && program.bundled->row_cost && !strcmp(words[9], "bundles") ? &bundled : NULL;
    program.plain = magnified(program.plain, words[6]);
    program.call_work = MUCH_WORK;
    const char *call = words[2];
    const int64_t batch = atoll(words[3]), steps = atoll(words[4]), threads = atoll(words[5]), budget = atoll(words[7]);
    fill = atoi(words[8]);
    crowded = !strcmp(words[6], "crowded");

    int64_t *lengths = read_block(batch * (int64_t)sizeof(int64_t));
    void **arrays = calloc((size_t)program.port_count, sizeof *arrays);
    for (int64_t index = 0; index < program.port_count; index++) {
        const struct port *port = &program.ports[index];
        const int64_t size = port_size(port, batch, steps);
        if (getchar() != 1) continue;
        arrays[index] = is_written(port->role) ? new_block(size, sizeof(void *)) : read_block(size);
    }

    const bool pulls = !strncmp(call, "pull", 4), resumes = !strcmp(call, "resume");
    const enum mode mode = pulls ? RECORD : resumes ? PREPARE : strcmp(call, "train") ? EVALUATE : TRAIN;
    struct job job = {.program = &program, .mode = mode, .lengths = lengths, .arrays = arrays};
    divide_batch(&job, batch, steps, threads, budget);
    char *tape = run(&job, threads, NULL);
    const int64_t shown[] = {job.teams, job.members, job.share_steps, job.division.segment, job.division.lanes};
    fwrite(shown, sizeof shown, 1, stdout);

    if (resumes) {
        release(&job, arrays, PARAM, PARAM);
        struct job rest = {.program = &program, .mode = RESUME, .lengths = lengths, .arrays = arrays};
        divide_batch(&rest, batch, steps, threads, budget);
        run(&rest, threads, tape);
    }
    free(lengths);
    if (pulls) {
        release(&job, arrays, PARAM, PARAM);
        release(&job, arrays, job.division.segment ? STATE : INPUT, FINAL_STATE);
        struct job rest = {.program = &program, .mode = strcmp(call, "pull") ? PULL_INPUTS : PULL, .arrays = arrays};
        rest.division = job.division;
        run(&rest, threads, tape);
    }
    release(&job, arrays, PARAM, INPUT_GRADIENT);
    free(tape);
    free(arrays);
    return 0;
}
