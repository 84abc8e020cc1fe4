/* Divides a batch among groups and threads, and lays out the memory that they need. */
#include "job.h"

/* In multiply-adds. A core does about 50,000 a microsecond. */
#define WORK_FOR_A_THREAD 4000000 /* a few times the cost of waking it */
#define WORK_FOR_A_STEP 100000    /* a few times the cost of the barriers in one step */
#define WORK_FOR_A_CHUNK 4000000  /* and of moving a chunk's rows between cores */
#define WORK_FOR_A_SUM 16         /* forward work that pays for one element of a group's gradient sums */
#define WORK_FOR_A_SHARE 500000    /* many times the cost of taking turns with other threads */
#define WORK_TO_CHECK_IN 50000000 /* a chunk with less is over in a few milliseconds, however slow its memory */
#define WORK_IN_A_CROWD 2000000000 /* many times the time slice that a thread may have to wait for its core */

#define BEYOND_ANY_MEMORY ((int64_t)1 << 48) /* sizes stop growing here, so that none overflows */

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
static int64_t whole_cache_lines(int64_t bytes) { return (bytes + 63) & ~(int64_t)63; }

static int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? BEYOND_ANY_MEMORY : least(product, BEYOND_ANY_MEMORY);
}

int64_t work_to_prepare(const struct program *program, int64_t rows) {
    return program->call_work + least(program->table_work, times(rows, program->label_work));
}

static int64_t work_of(const struct job *job, const struct layout *layout, int64_t rows) {
    const int64_t passes = runs_forward(job->mode) + 2 * runs_backward(job->mode);
    const int64_t once = prepares(job->mode) ? work_to_prepare(job->program, times(rows, layout->lanes)) : 0;
    return times(rows, layout->row_work * passes) + once;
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
    const bool pays = bundled && bundled->row_cost > 0 && division->batch > 1 && (double)rows * bundled->row_cost < (double)division->rows;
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
    if (!program->close_common || job->division.rows < 2 * job->division.longest || !job->division.rows) return ALL_PARTS;
    const bool can = wants_gradients(job->mode) ? job->mode == TRAIN && program->common_backward : true;
    return can && starts_alike(job) ? OWN_PART : ALL_PARTS;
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

static void count_scope_rows(struct job *job) {
    const struct division *division = &job->division;
    int64_t *rows = job->scope_rows;
    rows[CALL] = rows[GRADIENT] = 1;
    rows[SEQUENCE] = rows[STEP] = rows[DELAY] = division->width;
    rows[CHUNK] = division->chunk_rows;
    rows[WHOLE] = division->group_rows;
    rows[SAVED] = wants_gradients(job->mode) ? rows[WHOLE] : rows[CHUNK];
    rows[RECOMPUTABLE] = division->segment ? division->segment * rows[CHUNK] : rows[SAVED];
}

int64_t buffer_size(const struct job *job, const struct buffer *buffer) {
    const int64_t row = buffer->stride * most(buffer->slots, 1) * (int64_t)sizeof(real);
    const int64_t rows = buffer->classes ? least(buffer->classes, job->most_labels) : job->scope_rows[buffer->scope];
    /* One more cache line, since a slice may be read a whole vector at a time past its end. */
    return whole_cache_lines(times(rows, row)) + 64;
}

static enum area area_of(const struct job *job, const struct buffer *buffer) {
    switch (buffer->scope) {
    case CALL: return buffer->backward ? FINISHED : WEIGHTS;
    case GRADIENT: return SUMS;
    case SEQUENCE:
    case WHOLE:
    case SAVED: return buffer->backward ? WORKING : RECORDED;
    case RECOMPUTABLE: return job->division.segment ? WORKING : RECORDED;
    default: return WORKING;
    }
}

void lay_out(const struct job *job, const struct layout *layout, char *const *areas, real **memory, int64_t *sizes) {
    for (int area = 0; area < AREAS; area++) sizes[area] = 0;
    for (int64_t index = 0; index < layout->buffer_count; index++) {
        const struct buffer *buffer = &layout->buffers[index];
        const enum area area = area_of(job, buffer);
        if (memory) memory[index] = (real *)(areas[area] + sizes[area]);
        if (!buffer->backward || runs_backward(job->mode))
            sizes[area] = least(sizes[area] + buffer_size(job, buffer), BEYOND_ANY_MEMORY);
    }
}

/* Threads beyond the number of groups help within one, by sharing each operation. */
static void form_teams(struct job *job, int64_t threads) {
    const struct layout *layout = job->layout;
    const struct division *division = &job->division;
    job->threads = useful_threads(job, threads);
    job->teams = least(job->threads, division->shares);
    /* With few rows a product waits for its weights, and takes as long as it would for more. */
    const int64_t by_step = most(division->width, 3) * layout->step_work / WORK_FOR_A_STEP;
    const int64_t by_chunk = division->chunk_rows * (layout->row_work - layout->step_work) / WORK_FOR_A_CHUNK;
    job->share_steps = by_step >= 2;
    job->members = most(1, least(job->threads / job->teams, job->share_steps ? by_step : by_chunk));
    if (layout->one_sequence || division->duty != ALL_PARTS) job->members = 1;
    job->long_chunks = times(division->chunk_rows, layout->row_work) + job->program->call_work >= WORK_TO_CHECK_IN;
}

static int64_t order_size(const struct job *job) {
    return whole_cache_lines(times(job->division.batch, sizeof(struct ranked)));
}

static int64_t slots_size(const struct job *job) {
    return job->most_labels ? whole_cache_lines((job->classes + job->most_labels + 1) * (int64_t)sizeof(int32_t)) : 0;
}

static int64_t head_size(const struct job *job) {
    return whole_cache_lines(sizeof(struct division)) + order_size(job) + slots_size(job);
}

struct job common_job(const struct job *whole) {
    struct job job = {.program = whole->program, .mode = whole->mode == TRAIN ? TRAIN : EVALUATE, .whole = whole};
    job.arrays = whole->arrays;
    divide_batch(&job, 1, whole->division.longest, 1, whole->division.budget);
    measure_job(&job, 1);
    return job;
}

static void measure_common(struct job *job) {
    job->common_size = job->step_sum_count = 0;
    if (job->division.duty != OWN_PART) return;
    job->common_size = common_job(job).scratch_size;
    for (const struct common_value *value = job->layout->common; job->mode == TRAIN && value->buffer != END; value++) {
        if (job->layout->buffers[value->buffer].backward) job->step_sum_count += job->division.longest * value->m * value->n;
    }
}

static int64_t step_sums_size(const struct job *job) { return whole_cache_lines(job->step_sum_count * 8); }

void measure_job(struct job *job, int64_t threads) {
    const struct division *division = &job->division;
    job->layout = division->lanes > 1 ? job->program->bundled : &job->program->plain;
    job->most_labels = wants_gradients(job->mode) && sparse_elements(job) ? count_labels(job) : 0;
    form_teams(job, threads);
    count_scope_rows(job);
    lay_out(job, job->layout, NULL, NULL, job->area_size);
    const int64_t *size = job->area_size;
    job->classes = job->checkpoint_size = 0;
    for (int64_t index = 0; index < job->program->port_count; index++)
        job->classes = most(job->classes, job->program->ports[index].classes);
    for (int64_t index = 0; division->segment && index < job->layout->buffer_count; index++) {
        if (job->layout->buffers[index].checkpoint)
            job->checkpoint_size += buffer_size(job, &job->layout->buffers[index]);
    }
    const int64_t checkpoints =
        division->segment ? times(parts(division->chunks, division->segment), job->checkpoint_size) : 0;
    const int64_t recorded = size[RECORDED] + checkpoints, doubles = size[SUMS] / (int64_t)sizeof(real) * 8;
    job->area_size[RECORDED] = recorded;
    measure_common(job);
    job->team_size = 64 + step_sums_size(job) + size[WORKING] + size[SUMS] + doubles + (tapes_groups(job->mode) ? 0 : recorded);
    const int64_t buffers = most(job->layout->buffer_count, job->program->plain.buffer_count);
    job->private_size = whole_cache_lines(
        8 * (buffers + 3 * division->width + 3 * division->chunk_rows + 2 * division->chunks + 3));
    job->tape_size = size[WEIGHTS] + (tapes_groups(job->mode) ? head_size(job) + times(division->groups, recorded) : 0);
    job->scratch_size = job->common_size + step_sums_size(job) + size[FINISHED] + size[SUMS] + doubles + times(job->teams, job->team_size) +
                        times(job->threads, job->private_size) + whole_cache_lines(job->classes) +
                        (tapes_groups(job->mode) ? 0 : head_size(job)) + (job->lengths ? order_size(job) : 0);
    if (!has_tape(job->mode)) {
        job->scratch_size += job->tape_size;
        job->tape_size = 0;
    }
}

void place_job(struct job *job, char *tape, char *scratch) {
    const int64_t *size = job->area_size;
    char *head = take(tapes_groups(job->mode) ? &tape : &scratch, head_size(job));
    if (job->mode == RECORD) memcpy(head, &job->division, sizeof job->division);
    job->order = (struct ranked *)(head + whole_cache_lines(sizeof job->division));
    job->slots = (int32_t *)((char *)job->order + order_size(job));
    job->in_use = job->most_labels ? job->slots + job->classes : NULL;
    job->area[WEIGHTS] = take(has_tape(job->mode) ? &tape : &scratch, size[WEIGHTS]);
    job->area[RECORDED] = tapes_groups(job->mode) ? tape : scratch;
    job->area[FINISHED] = take(&scratch, size[FINISHED]);
    job->area[SUMS] = take(&scratch, size[SUMS]);
    job->far_sums = take(&scratch, size[SUMS] / (int64_t)sizeof(real) * 8);
    job->common_memory = take(&scratch, job->common_size);
    job->step_sums = take(&scratch, step_sums_size(job));
    job->labels = take(&scratch, whole_cache_lines(job->classes));
    job->unsorted = take(&scratch, job->lengths ? order_size(job) : 0);
    job->private_memory = take(&scratch, job->threads * job->private_size);
    job->team_memory = job->area[WORKING] = scratch;
}
