/* One call of a program: how its batch is divided, and where its memory is.
 *
 * The batch is dealt into groups, which share nothing but the weights, and the groups into shares. A team of threads,
 * usually of one, takes each group of a share through all passes. When gradients are wanted the shares depend only on
 * the batch and the model, and their sums are added in order, so the bits do not depend on the number of threads. */
#ifndef RNNGEN_JOB_H
#define RNNGEN_JOB_H

#include "program.h"

enum mode {
    EVALUATE,    /* the forward pass */
    TRAIN,       /* forward and backward, a group at a time */
    RECORD,      /* the forward pass, leaving on the tape what PULL needs */
    PULL,        /* the backward pass, which leaves the tape as it was */
    PULL_INPUTS, /* PULL, with the inputs' gradients too */
    PREPARE,     /* only lay the weights out on the tape */
    RESUME,      /* EVALUATE, with the weights from the tape */
};

/* Memory comes in two blocks, the tape and the scratch. These are their parts. */
enum area {
    WEIGHTS,  /* tape: values of the parameters alone */
    RECORDED, /* tape, for each group: what the forward pass leaves for the backward pass */
    FINISHED, /* scratch: values computed from the gradient sums */
    SUMS,     /* scratch, for the job and for each team: the gradient sums */
    WORKING,  /* scratch, for each team */
    AREAS,
};

/* A recording keeps this at the head of its tape. */
struct division {
    int64_t batch, steps;
    int64_t rows, longest;      /* in the whole batch */
    int64_t lanes;              /* the layout's. From here on, a whole bundle counts as one sequence. */
    int64_t sequences, all_rows;
    int64_t groups, width;      /* width: the most sequences in a group */
    int64_t shares;             /* the groups are dealt into so many, each with gradient sums of its own */
    int64_t group_rows, chunks; /* the most in a group */
    int64_t chunk_rows;
    enum duty duty;
    int64_t budget;  /* in bytes, for saved values */
    int64_t segment; /* chunks between checkpoints; 0 if everything is saved */
};

struct ranked {
    int64_t length, index;
};

struct job {
    const struct program *program;
    const struct layout *layout;
    enum mode mode;
    bool streams; /* whether each entry of the state is a history, which is at this turn */
    int turn;
    bool int8;              /* whether the tape has, or is to have, int8 weights */
    const int64_t *lengths; /* NULL if all are `steps` */
    void *const *arrays;
    struct division division;
    int64_t threads, teams, members;
    struct crew crew;
    bool share_steps, careful;
    bool long_chunks; /* whether a chunk is too long to go without checking in */
    int64_t scope_rows[SCOPES]; /* for a delay, in each slot */

    /* In bytes. If the mode has no tape, that block's parts lie at the start of the scratch. */
    int64_t tape_size, scratch_size;
    int64_t area_size[AREAS], checkpoint_size, team_size, private_size;
    char *area[AREAS], *team_memory, *private_memory;
    double *far_sums;
    int64_t classes; /* the most of any port */
    char *labels;    /* whether the call has each */
    int64_t most_labels;
    int32_t *slots, *in_use; /* as in `struct rows` */

    /* If one sequence runs the common passes for all: */
    const struct job *whole;    /* in its job, that of the batch */
    const struct group *common; /* and in that, its group */
    int64_t common_size, step_sum_count;
    char *common_memory;
    double *step_sums; /* of the gradients that go back to it */

    struct ranked *order, *unsorted; /* the sequences, longest first, and room to sort them */
    _Atomic int64_t shares_taken;
    struct counter shares_added;
    struct barrier barrier;
};

static inline bool prepares(enum mode mode) { return mode <= RECORD || mode == PREPARE; }
static inline bool runs_forward(enum mode mode) { return mode <= RECORD || mode == RESUME; }
static inline bool runs_backward(enum mode mode) { return mode == TRAIN || mode == PULL || mode == PULL_INPUTS; }
static inline bool wants_gradients(enum mode mode) { return mode >= TRAIN && mode <= PULL_INPUTS; }
static inline bool has_tape(enum mode mode) { return mode >= RECORD; }
static inline bool tapes_groups(enum mode mode) { return mode >= RECORD && mode <= PULL_INPUTS; }

/* Cuts `bytes` off the front of a block. */
static inline void *take(char **block, int64_t bytes) {
    *block += bytes;
    return *block - bytes;
}

#define DEFAULT_SAVED_BYTES ((int64_t)256 << 20)

/* In multiply-adds, for a batch of this many rows. */
int64_t work_to_prepare(const struct program *program, int64_t rows);

/* Whether any call with these sizes could use a second thread. */
bool is_worth_threads(const struct job *job, int64_t batch, int64_t steps);

/* Chooses the layout, and sets `division` for a new batch.
 * Past `budget` bytes of saved values, it plans to recompute them. */
void divide_batch(struct job *job, int64_t batch, int64_t steps, int64_t threads, int64_t budget);

/* How many different labels a divided batch can have, if the job sums sparse tables, and else 0. */
int64_t most_labels(const struct job *job);

/* Sets `threads`, `teams` and `members`. */
void form_teams(struct job *job, int64_t threads);

/* Does that, and sets the sizes. */
void measure_job(struct job *job, int64_t threads);

/* The job of the sequence that runs the common passes for a whole one, divided and measured. */
struct job common_job(const struct job *whole);

/* Sets the pointers into two blocks of those sizes, each aligned to a cache line. */
void place_job(struct job *job, char *tape, char *scratch);

/* Points `memory` at the buffers within `areas`, if both are given, and adds up the areas' sizes. */
void lay_out(const struct job *job, const struct layout *layout, char *const *areas, real **memory, int64_t *sizes);

/* A buffer's size in bytes. */
int64_t buffer_size(const struct job *job, const struct buffer *buffer);

int64_t step_sums_size(const struct job *job);

/* Returns false if it was interrupted, and then its results are unfinished. */
bool run_job(struct job *job);

#endif
