/* Hands values over between the sequence that runs the common passes and the groups. */
#include "common.h"

#include "shares.h"

/* Where a value's element (i, j) is in a row of a plain buffer, or in vecs for a bundle. */
static int64_t element(const struct common_value *value, int64_t lanes, int64_t i, int64_t j) {
    return lanes > 1 ? (i * value->n + j) * LANES : i * PAD(value->n) + j;
}

static int64_t stride_of(const struct group *group, const struct common_value *value) {
    return group->job->layout->buffers[value->buffer].stride;
}

static void take_value(const struct group *group, const struct common_value *ours, const struct common_value *theirs) {
    const struct rows *sequences = &group->sequences;
    const struct group *common = group->job->common;
    const int64_t stride = stride_of(group, ours), their_stride = stride_of(common, theirs);
    const real *from = common->memory[theirs->buffer];
    real *to = group->memory[ours->buffer];
    if (group->job->division.lanes > 1) {
        for (int64_t step = 0; step < sequences->lengths[0]; step++, from += their_stride) {
            for (int64_t i = 0; i < ours->m; i++) {
                for (int64_t j = 0; j < ours->n; j++, to += LANES)
                    vec_store(to, vec_splat(from[element(ours, 1, i, j)]));
            }
        }
        return;
    }
    int64_t count = sequences->count;
    for (int64_t step = 0; (count = still_running(sequences, count, step)) > 0; step++, from += their_stride) {
        for (int64_t row = 0; row < count; row++, to += stride) {
            if (stride == 1) *to = *from;
            for (int64_t j = 0; stride > 1 && j < stride; j += LANES) vec_store(to + j, vec_load(from + j));
        }
    }
}

void take_common_values(const struct rows *sequences) {
    const struct group *group = sequences->group;
    const struct common_value *ours = group->job->layout->common, *theirs = group->job->program->plain.common;
    for (; ours->buffer != END; ours++, theirs++) {
        const struct buffer *buffer = &group->job->layout->buffers[ours->buffer];
        const bool is_wanted = !buffer->backward && (buffer->scope == WHOLE || sequences->gradients);
        if (is_wanted && sequences->count) take_value(group, ours, theirs);
    }
}

/* sums[step][m][n] += each sequence's gradient in that step */
static void give_gradient(const struct group *group, const struct common_value *value, double *sums) {
    const struct rows *sequences = &group->sequences;
    const int64_t lanes = group->job->division.lanes, stride = stride_of(group, value);
    const real *from = group->memory[value->buffer];
    int64_t count = sequences->count;
    for (int64_t step = 0; (count = still_running(sequences, count, step)) > 0; step++, from += count * stride) {
        const vec_mask live = vec_first(lanes > 1 ? live_lanes(group, step) : 1);
        for (int64_t i = 0; i < value->m; i++) {
            for (int64_t j = 0; j < value->n; j++) {
                const real *terms = from + element(value, lanes, i, j);
                real sum = lanes > 1 ? vec_sum(vec_select(live, vec_load(terms), vec_splat(0))) : 0;
                for (int64_t row = 0; lanes == 1 && row < count; row++) sum += terms[row * stride];
                *sums++ += (double)sum;
            }
        }
    }
}

void give_common_gradients(const struct rows *sequences) {
    const struct group *group = sequences->group;
    double *sums = group->step_sums;
    for (const struct common_value *value = group->job->layout->common; value->buffer != END; value++) {
        if (!group->job->layout->buffers[value->buffer].backward) continue;
        give_gradient(group, value, sums);
        sums += group->job->division.longest * value->m * value->n;
    }
}

static void receive_common_gradients(const struct group *common, const double *sums) {
    for (const struct common_value *value = common->job->layout->common; value->buffer != END; value++) {
        if (!common->job->layout->buffers[value->buffer].backward) continue;
        real *to = common->memory[value->buffer];
        for (int64_t step = 0; step < common->job->division.longest; step++, to += stride_of(common, value)) {
            for (int64_t i = 0; i < value->m; i++) {
                for (int64_t j = 0; j < value->n; j++) to[element(value, 1, i, j)] = (real)*sums++;
            }
        }
    }
}

void hand_out_common_states(struct group *common, int64_t steps) {
    const struct job *whole = common->job->whole;
    for (; common->unended > 0 && whole->order[common->unended - 1].length <= steps; common->unended--) {
        struct rows sequence = common->sequences;
        sequence.lengths = &whole->order[common->unended - 1].length;
        sequence.place = &whole->order[common->unended - 1].index;
        whole->program->close_common(&sequence);
    }
}

void run_common_forward(void *context, int64_t thread, int64_t threads) {
    (void)thread, (void)threads;
    struct common *common = context;
    struct job *job = &common->job;
    place_job(job, NULL, job->whole->common_memory);
    job->area[WEIGHTS] = job->whole->area[WEIGHTS];
    job->area[SUMS] = job->whole->area[SUMS];
    job->order[0] = job->whole->order[0];
    job->careful = job->whole->careful;
    open_only_group(&common->group, job);
    common->group.unended = job->whole->division.batch;
    job->layout->forward(&common->group.sequences);
}

/* It adds to the sums of the whole batch. */
void run_common_backward(void *context, int64_t thread, int64_t threads) {
    (void)thread, (void)threads;
    struct group *group = &((struct common *)context)->group;
    receive_common_gradients(group, group->job->whole->step_sums);
    group->backward = true;
    group->job->layout->backward(&group->sequences);
    settle(&group->sums, &group->sequences.team);
}
