/* Lays out the memory that a divided batch needs. */
#include "job.h"

#include "counting.h"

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
    job.int8 = whole->int8;
    divide_batch(&job, 1, whole->division.longest, 1, whole->division.budget);
    measure_job(&job, 1);
    return job;
}

static void measure_common(struct job *job) {
    job->common_size = job->step_sum_count = 0;
    if (job->division.duty != OWN_PART) return;
    job->common_size = common_job(job).scratch_size;
    for (const struct common_value *value = job->layout->common; job->mode == TRAIN && value->buffer != END; value++) {
        if (job->layout->buffers[value->buffer].backward)
            job->step_sum_count += job->division.longest * value->m * value->n;
    }
}

int64_t step_sums_size(const struct job *job) { return whole_cache_lines(job->step_sum_count * 8); }

void measure_job(struct job *job, int64_t threads) {
    const struct division *division = &job->division;
    job->layout = division->lanes > 1 ? job->program->bundled : &job->program->plain;
    job->most_labels = job->whole ? job->whole->most_labels : most_labels(job); /* they share their sums */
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
    const int64_t sums = size[SUMS] + doubles + step_sums_size(job);
    job->team_size = 64 + size[WORKING] + sums + (tapes_groups(job->mode) ? 0 : recorded);
    const int64_t buffers = most(job->layout->buffer_count, job->program->plain.buffer_count);
    job->private_size = whole_cache_lines(
        8 * (buffers + 3 * division->width + 3 * division->chunk_rows + 2 * division->chunks + 3));
    job->tape_size = size[WEIGHTS] + (tapes_groups(job->mode) ? head_size(job) + times(division->groups, recorded) : 0);
    job->scratch_size = job->common_size + size[FINISHED] + sums + times(job->teams, job->team_size) +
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
