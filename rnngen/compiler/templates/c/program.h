/* What a generated program gives the engine, and what it may ask of it. */
#ifndef RNNGEN_PROGRAM_H
#define RNNGEN_PROGRAM_H

#include "rows.h"

/* How many rows a buffer has. */
enum scope {
    CALL,         /* one, shared by all groups */
    GRADIENT,     /* one, summed over all groups */
    SEQUENCE,     /* one for each sequence of the group */
    STEP,         /* those of the current step */
    DELAY,        /* those of the last few steps */
    CHUNK,        /* those of the current chunk of steps */
    WHOLE,        /* every step's, for a later pass */
    SAVED,        /* as WHOLE if gradients follow, else as CHUNK */
    RECOMPUTABLE, /* as SAVED, but past the memory budget it is recomputed, a segment at a time */
    SCOPES,
};

struct buffer {
    enum scope scope;
    bool backward; /* whether the backward pass is what writes it */
    int64_t stride;
    int64_t slots, checkpoint; /* a delay's steps, and the number of its pass if that can be replayed */
    int64_t classes, columns;  /* of a sparse table, which has a row only for each label in use; else 0 */
};

enum role {
    PARAM,
    INPUT,
    STATE,
    OUTPUT,
    FINAL_STATE,
    PARAM_GRADIENT,
    COTANGENT,
    STATE_COTANGENT,
    STATE_GRADIENT,
    INPUT_GRADIENT
};

#define MOST_PORT_RANK 7 /* a value's six axes, after the steps that a state holds of it */

/* One of the caller's arrays: [B][T] if `axes` is 2, [B] if it is 1, and then `shape`. */
struct port {
    enum role role;
    int axes, rank;
    int64_t shape[MOST_PORT_RANK];
    int64_t classes; /* if not 0, it holds labels below this */
    bool sparse;     /* whether it is zero but for the rows of sparse tables */
    bool has_gaps;   /* whether a label may be -1 */
};

/* In a state, labels are reals. */
static inline bool holds_integers(const struct port *port) { return port->classes && port->role == INPUT; }

/* In one step or one sequence. */
static inline int64_t port_bytes(const struct port *port) {
    int64_t bytes = holds_integers(port) ? sizeof(label_type) : sizeof(real);
    for (int axis = 0; axis < port->rank; axis++) bytes *= port->shape[axis];
    return bytes;
}

typedef void work_on_rows(const struct rows *);

/* A buffer [m][n] that goes from the common passes to the others, or back: see common.h. */
struct common_value {
    int buffer;
    int64_t m, n;
};

/* One way to lay a program's values out in memory, and its code for that. */
struct layout {
    const struct buffer *buffers; /* those of scope CALL and GRADIENT are the same in each layout of a program */
    int64_t buffer_count;
    work_on_rows *forward, *backward;  /* on the sequences of each group */
    const struct common_value *common; /* up to END */
    int64_t lanes;                     /* sequences in a row: 1, or LANES as in bundles.h */
    double row_cost;                   /* the time for a row, over the plain layout's; 0 if it has no code */
    int64_t least_width, most_width;   /* rows in a step that make an efficient group */
    int64_t chunk_rows;
    int64_t spill_rows;          /* rows to add up in `real` before moving the sum to doubles */
    int64_t row_work, step_work; /* in multiply-adds: a row, and its stepwise part */
    bool one_sequence;           /* whether the code takes a group to be one sequence or bundle, on one thread */
};

struct program {
    const struct port *ports;
    int64_t port_count;
    work_on_rows *prepare, *finish; /* once a call */
    struct layout plain;
    const struct layout *bundled;   /* NULL if it would never be the faster */
    work_on_rows *close_common;     /* NULL if no pass is common to all sequences */
    const int *common_states;       /* the ports that those passes start from, up to END */
    bool common_backward;           /* whether the backward pass has such a part too */
    int64_t sum_count;              /* elements in all the gradient sums */
    int64_t call_work;              /* in multiply-adds, for `prepare` */
    int64_t table_work, label_work; /* besides, to copy the look-up tables, or one row of each */
    bool any_label;                 /* whether a table may be read at a label that the caller did not pass */
};

#define PORT(name) (int)(offsetof(struct arrays, name) / sizeof(void *))
#define BUFFER(name) (int)(offsetof(struct memory, name) / sizeof(void *))
#define END (-1)

struct pass {
    work_on_rows *chunk;
    enum direction direction;
    int64_t number;
    const struct pass *replays; /* the pass that writes the RECOMPUTABLE buffers that this one reads */
    const int *ports, *buffers; /* those with a row for every step that it uses, each list up to END */
};

/* Takes a group's sequences through the pass, chunk by chunk. */
void sweep(const struct rows *sequences, const struct pass *pass);

#endif
