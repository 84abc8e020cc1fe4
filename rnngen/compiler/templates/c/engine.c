/* Runs a job from start to end: what is done once a call, and in between the shares. */
#include "dead_terms.h"
#include "shares.h"

#define CALL_WORK_FOR_A_THREAD 2000000
#define CAREFUL_CALLS 64 /* after one that had to run twice, since data with gaps comes again */

static void run_once(struct job *job, work_on_rows *work, int64_t thread, int64_t threads) {
    real **memory = (real **)(job->private_memory + thread * job->private_size);
    char *const areas[AREAS] = {job->area[WEIGHTS], job->area[RECORDED], job->area[FINISHED], job->area[SUMS],
                                job->area[WORKING]};
    int64_t used[AREAS];
    lay_out(job, &job->program->plain, areas, memory, used);
    struct rows once = rows_for(job, team_of(job, thread, threads, &job->barrier), 1, memory);
    once.careful = true; /* a pullback cannot prepare again */
    once.labels = job->mode == PREPARE || job->program->any_label ? NULL : job->labels;
    work(&once);
}

static void run_prepare(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    run_once(job, job->program->prepare, thread, threads);
}

static void run_finish(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    run_once(job, job->program->finish, thread, threads);
}

/* Labels that are out of range are never looked up. */
static void mark_labels(const struct job *job) {
    const struct division *division = &job->division;
    memset(job->labels, 0, (size_t)job->classes);
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        const void *array = job->arrays[index];
        if (!port->classes || !array || port->role == FINAL_STATE) continue;
        const int64_t each = port->axes == 2 ? division->steps : port->rank ? port->shape[0] : 1;
        for (int64_t sequence = 0; sequence < division->batch; sequence++) {
            const int64_t count = port->axes == 2 && job->lengths ? job->lengths[sequence] : each;
            for (int64_t at = sequence * each; at < sequence * each + count; at++) {
                const double label = holds_integers(port) ? (double)((const label_type *)array)[at]
                                                          : (double)((const real *)array)[at];
                if (label >= 0 && label < (double)port->classes) job->labels[(int64_t)label] = 1;
            }
        }
    }
}

static void give_slots(const struct job *job) {
    int32_t used = 0;
    memset(job->slots, 0, (size_t)job->classes * sizeof *job->slots); /* another thread could change a label */
    const char *end = job->labels + job->classes;
    for (const char *mark = job->labels; (mark = memchr(mark, 1, (size_t)(end - mark))); mark++) {
        job->slots[mark - job->labels] = used;
        job->in_use[used++] = (int32_t)(mark - job->labels);
    }
    job->in_use[used] = INT32_MAX;
}

/* A stable sort, by one byte of the lengths at a time. Unlike qsort, it can be left half way. */
static void sort_longest_first(void *context, int64_t thread, int64_t threads) {
    (void)thread, (void)threads;
    const struct job *job = context;
    const int64_t batch = job->division.batch, longest = job->division.longest;
    for (int64_t index = 0; index < batch; index++) {
        check_in_seldom(index);
        job->order[index] = (struct ranked){job->lengths ? job->lengths[index] : longest, index};
    }
    for (int shift = 0; job->lengths && longest >> shift; shift += 8) {
        const int64_t top = longest >> shift < 255 ? longest >> shift : 255;
        int64_t next[256];
        memset(next, 0, (size_t)(top + 1) * sizeof *next);
        for (int64_t index = 0; index < batch; index++) {
            check_in_seldom(index);
            next[(job->unsorted[index] = job->order[index]).length >> shift & 255]++;
        }
        for (int64_t digit = 0, end = batch; digit <= top; digit++) next[digit] = end -= next[digit];
        for (int64_t index = 0; index < batch; index++) {
            check_in_seldom(index);
            job->order[next[job->unsorted[index].length >> shift & 255]++] = job->unsorted[index];
        }
    }
}

static int64_t array_bytes(const struct job *job, const struct port *port) {
    return port_bytes(port) * (port->axes > 0 ? job->division.batch : 1) * (port->axes > 1 ? job->division.steps : 1);
}

static bool has_finite_gradients(const struct job *job) {
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (port->role != PARAM_GRADIENT && port->role != STATE_GRADIENT && port->role != INPUT_GRADIENT) continue;
        const int64_t count = array_bytes(job, port) / (int64_t)sizeof(real);
        if (job->arrays[index] && !port->sparse && !all_finite(job->arrays[index], 0, 1, count)) return false;
    }
    const char *sums = job->area[SUMS];
    for (int64_t index = 0; index < job->layout->buffer_count; index++) {
        const struct buffer *buffer = &job->layout->buffers[index];
        const int64_t rows = buffer->classes < job->most_labels ? buffer->classes : job->most_labels;
        if (!all_finite((const real *)sums, buffer->stride, rows, buffer->columns)) return false;
        if (buffer->scope == GRADIENT) sums += buffer_size(job, buffer);
    }
    return true;
}

static void run_passes(struct job *job) {
    job->shares_taken = 0;
    memset(&job->shares_added, 0, sizeof job->shares_added);
    for (int64_t team = 0; team < job->teams; team++)
        memset(job->team_memory + team * job->team_size, 0, sizeof(struct barrier));
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (port->role != STATE_GRADIENT || !job->arrays[index]) continue;
        memset(job->arrays[index], 0, (size_t)array_bytes(job, port)); /* delays add to it */
    }
    struct common common;
    const bool has_common = job->division.duty == OWN_PART;
    if (has_common) {
        common.job = common_job(job);
        job->common = &common.group;
        in_parallel(&job->crew, 1, false, run_common_forward, &common);
    }
    in_parallel(&job->crew, job->teams * job->members, job->members == 1, run_shares, job);
    if (has_common && runs_backward(job->mode)) in_parallel(&job->crew, 1, false, run_common_backward, &common);
    job->common = NULL;
    if (runs_backward(job->mode)) in_parallel(&job->crew, 1, false, run_finish, job);
}

bool run_job(struct job *job) {
    const struct division *division = &job->division;
    if (prepares(job->mode)) {
        if (job->classes && job->mode != PREPARE) mark_labels(job);
        if (job->most_labels) give_slots(job);
        const int64_t useful = work_to_prepare(job->program, division->rows) / CALL_WORK_FOR_A_THREAD;
        in_parallel(&job->crew, useful < job->threads ? useful : job->threads, false, run_prepare, job);
    }
    if (job->mode == PREPARE) return !job->crew.stopped;
    if (runs_forward(job->mode) && division->batch < ROUNDS_TO_CHECK_IN) {
        sort_longest_first(job, 0, 1); /* never checks in, which spares a small call the setting up */
    } else if (runs_forward(job->mode)) {
        in_parallel(&job->crew, 1, false, sort_longest_first, job);
    }
    static _Atomic int careful_calls;
    job->careful = runs_backward(job->mode) && careful_calls > 0 && careful_calls-- > 0;
    run_passes(job);
    if (runs_backward(job->mode) && !job->careful && !job->crew.stopped && !has_finite_gradients(job)) {
        careful_calls = CAREFUL_CALLS;
        job->careful = true;
        run_passes(job);
    }
    return !job->crew.stopped;
}
