/* Chooses a batch's layout, and divides it among groups, shares and threads. */
#include "counting.h"
#include "job.h"

/* In multiply-adds. A core does about 50,000 a microsecond. */
#define WORK_FOR_A_THREAD 4000000 /* a few times the cost of waking it */
#define WORK_FOR_A_STEP 100000    /* a few times the cost of the barriers in one step */
#define WORK_FOR_A_CHUNK 4000000  /* and of moving a chunk's rows between cores */
#define WORK_FOR_A_SUM 16         /* forward work that pays for one element of a group's gradient sums */
#define WORK_FOR_A_SHARE 500000    /* many times the cost of taking turns with other threads */
#define WORK_TO_CHECK_IN 50000000 /* a chunk with less is over in a few milliseconds, however slow its memory */
#define WORK_IN_A_CROWD 2000000000 /* many times the time slice that a thread may have to wait for its core */

int64_t work_to_prepare(const struct program *program, int64_t rows) {
    return program->call_work + least(program->table_work, times(rows, program->label_work));
}

/* An int8 product takes about a third of the time. */
static int64_t in_time(const struct job *job, int64_t work) { return job->int8 ? work / 3 : work; }

static int64_t work_of(const struct job *job, const struct layout *layout, int64_t rows) {
    const int64_t passes = runs_forward(job->mode) + 2 * runs_backward(job->mode);
    const int64_t once = prepares(job->mode) ? work_to_prepare(job->program, times(rows, layout->lanes)) : 0;
    return times(rows, in_time(job, layout->row_work) * passes) + once;
}

bool is_worth_threads(const struct job *job, int64_t batch, int64_t steps) {
    return work_of(job, &job->program->plain, times(batch, steps)) >= 2 * WORK_FOR_A_THREAD;
}

static int64_t useful_threads(const struct job *job, int64_t threads) {
    const int64_t work = work_of(job, job->layout, job->division.all_rows);
    if (job->crew.gives_way && work < WORK_IN_A_CROWD && is_crowded()) return 1;
    return most(1, least(threads, work / WORK_FOR_A_THREAD));
}

static int64_t count_labels(const struct job *job) {
    int64_t labels = 0;
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (!port->classes || port->role == FINAL_STATE) continue;
        const int64_t held = times(job->division.batch, port->rank ? port->shape[0] : 1);
        labels += least(port->classes, port->axes == 2 ? job->division.rows : held);
    }
    return labels;
}

/* In the sparse tables of one share. */
static int64_t sparse_elements(const struct job *job) {
    int64_t elements = 0;
    for (int64_t index = 0; index < job->layout->buffer_count; index++) {
        const struct buffer *buffer = &job->layout->buffers[index];
        if (buffer->classes) elements += least(buffer->classes, count_labels(job)) * buffer->stride;
    }
    return elements;
}

int64_t most_labels(const struct job *job) {
    return wants_gradients(job->mode) && sparse_elements(job) ? count_labels(job) : 0;
}

static void count_groups(struct job *job, int64_t threads) {
    const struct layout *layout = job->layout;
    struct division *division = &job->division;
    const int64_t batch = division->sequences, efficient = most(1, batch / layout->least_width);
    const int64_t work = times(division->all_rows, layout->row_work);
    if (!wants_gradients(job->mode)) { /* rows are independent, so any division gives the same bits */
        const int64_t teams = least(threads, efficient);
        division->groups = most(1, least(batch, teams * parts(batch, teams * layout->most_width)));
        division->shares = least(division->groups, most(teams, work / WORK_FOR_A_SHARE));
        return;
    }
    /* Each share clears and adds up sums of its own, which should cost a small part of its work. */
    const int64_t sums = job->program->sum_count + sparse_elements(job);
    const int64_t affordable = work / (WORK_FOR_A_SUM * sums + WORK_FOR_A_SHARE);
    division->shares = 1; /* a power of two, which most thread counts divide */
    while (2 * division->shares <= least(efficient, affordable)) division->shares *= 2;
    division->groups = layout->most_width == 1 ? most(1, batch) : division->shares;
}

/* The segment that needs least memory: its own rows, and a checkpoint for each. */
static int64_t choose_segment(const struct job *job, int64_t threads, int64_t budget) {
    const struct division *division = &job->division;
    int64_t saved = 0, delays = 0;
    for (int64_t index = 0; index < job->layout->buffer_count; index++) {
        const struct buffer *buffer = &job->layout->buffers[index];
        if (buffer->scope == RECOMPUTABLE) saved += buffer->stride * (int64_t)sizeof(real);
        if (buffer->checkpoint) delays += buffer->stride * buffer->slots * (int64_t)sizeof(real);
    }
    const int64_t at_once = job->mode == RECORD ? division->groups : least(division->groups, threads);
    if (times(times(saved, division->group_rows), at_once) <= budget) return 0;
    const double balance =
        (double)division->chunks * (double)(delays * division->width) / (double)(saved * division->chunk_rows);
    return most(1, least(division->chunks, (int64_t)sqrt(balance * (double)at_once)));
}

/* Of sorted sequences, a bundle is no longer than the shortest in the bundle before it. */
static void choose_layout(struct job *job) {
    struct division *division = &job->division;
    const struct layout *bundled = job->program->bundled;
    const int64_t bundles = parts(division->batch, LANES);
    const int64_t rows = least(times(bundles, division->longest), division->rows / LANES + division->longest);
    const bool can = bundled && bundled->row_cost > 0 && division->batch > 1 && !job->int8; /* they have no int8 */
    const bool pays = can && (double)rows * bundled->row_cost < (double)division->rows;
    job->layout = pays ? bundled : &job->program->plain;
    division->lanes = job->layout->lanes;
    division->sequences = pays ? bundles : division->batch;
    division->all_rows = pays ? rows : division->rows;
}

static bool starts_alike(const struct job *job) {
    for (const int *port = job->program->common_states; *port != END; port++) {
        const char *state = job->arrays[*port];
        const int64_t bytes = port_bytes(&job->program->ports[*port]);
        if (state && memcmp(state, state + bytes, (size_t)((job->division.batch - 1) * bytes))) return false;
    }
    return true;
}

static enum duty duty_of(const struct job *job) {
    const struct program *program = job->program;
    if (job->whole) return COMMON_PART;
    const bool pays = job->division.rows >= 2 * most(job->division.longest, 1);
    const bool can = wants_gradients(job->mode) ? job->mode == TRAIN && program->common_backward : true;
    return program->close_common && pays && can && starts_alike(job) ? OWN_PART : ALL_PARTS;
}

void divide_batch(struct job *job, int64_t batch, int64_t steps, int64_t threads, int64_t budget) {
    struct division *division = &job->division;
    *division = (struct division){.batch = batch, .steps = steps};
    if (!job->lengths) {
        division->rows = times(batch, steps);
        division->longest = batch ? steps : 0;
    }
    for (int64_t index = 0; job->lengths && index < batch; index++) {
        division->rows += job->lengths[index];
        division->longest = most(division->longest, job->lengths[index]);
    }
    division->duty = duty_of(job);
    division->budget = budget;
    choose_layout(job);
    threads = useful_threads(job, threads);
    count_groups(job, threads);
    division->width = most(1, parts(division->sequences, division->groups));
    /* Sorted sequences are dealt in turn, so no group has more than its share and one more. */
    division->group_rows =
        least(division->width * division->longest, division->all_rows / division->groups + division->longest);
    division->chunk_rows = most(division->width, least(job->layout->chunk_rows, division->group_rows));
    division->chunks = least(division->longest,
                             division->group_rows / (division->chunk_rows - division->width + 1) + division->lanes);
    if (job->whole) division->chunks = least(steps, division->chunks + job->whole->division.batch);
    if (wants_gradients(job->mode)) division->segment = choose_segment(job, threads, budget);
}

/* Threads beyond the number of groups help within one, by sharing each operation. */
void form_teams(struct job *job, int64_t threads) {
    const struct layout *layout = job->layout;
    const struct division *division = &job->division;
    job->threads = useful_threads(job, threads);
    job->teams = least(job->threads, division->shares);
    /* With few rows a product waits for its weights, and takes as long as it would for more. */
    const int64_t by_step = most(division->width, 3) * in_time(job, layout->step_work) / WORK_FOR_A_STEP;
    const int64_t chunk_work = division->chunk_rows * in_time(job, layout->row_work - layout->step_work);
    const int64_t by_chunk = chunk_work / WORK_FOR_A_CHUNK;
    job->share_steps = by_step >= 2;
    job->members = most(1, least(job->threads / job->teams, job->share_steps ? by_step : by_chunk));
    if (layout->one_sequence || division->duty != ALL_PARTS) job->members = 1;
    job->long_chunks = times(division->chunk_rows, layout->row_work) + job->program->call_work >= WORK_TO_CHECK_IN;
}
