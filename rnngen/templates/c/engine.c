/* Runs a job: gives each group to a team, and adds up the groups' gradients. */
#include "dead_terms.h"
#include "group.h"

#define SHARES_BEFORE_SPILLING 16
#define CALL_WORK_FOR_A_THREAD 2000000
#define BYTES_TO_CHECK_IN (16 << 20)
#define CAREFUL_CALLS 64 /* after one that had to run twice, since data with gaps comes again */

/* ---- Groups ---- */

/* Shares add their sums in order. The first has summed straight into the job's. */
static void add_to_job(struct job *job, const struct group *group, int64_t number) {
    const struct team *team = &group->sequences.team;
    struct sums all = {(real *)job->area[SUMS], job->far_sums, group->sums.count, number > SHARES_BEFORE_SPILLING};
    settle(&group->sums, team);
    wait_for(&job->shares_added, (uint32_t)number);
    if (number > 0 && number % SHARES_BEFORE_SPILLING == 0) spill(&all, team);
    if (number > 0) add_sums(&all, &group->sums, team);
    for (int64_t index = 0; number > 0 && index < job->step_sum_count; index++) job->step_sums[index] += group->step_sums[index];
    if (number == job->division.shares - 1) settle(&all, team);
    team_wait(team);
    if (team->rank == 0) count_to(&job->shares_added, (uint32_t)number + 1);
}

/* Of one sequence's outputs and input gradients. `cleared` counts the bytes since the last check. */
static void clear_after(const struct job *job, struct ranked sequence, int64_t *cleared) {
    const int64_t steps = job->division.steps;
    for (int64_t index = 0; sequence.length < steps && index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if ((port->role != OUTPUT && port->role != INPUT_GRADIENT) || port->axes < 2 || !job->arrays[index]) continue;
        const int64_t bytes = port_bytes(port);
        char *end = (char *)job->arrays[index] + (sequence.index * steps + sequence.length) * bytes;
        for (int64_t left = (steps - sequence.length) * bytes, part; left > 0; left -= part) {
            part = left < BYTES_TO_CHECK_IN ? left : BYTES_TO_CHECK_IN;
            memset(take(&end, part), 0, (size_t)part);
            if ((*cleared += part) >= BYTES_TO_CHECK_IN) check_in(), *cleared = 0;
        }
    }
}

static void clear_padding(const struct job *job, int64_t number, const struct rows *sequences) {
    int64_t cleared = 0;
    for (int64_t row = sequences->first; row < sequences->end; row++) {
        const struct ranked *lanes = job->order + (number + row * job->division.groups) * job->division.lanes;
        for (int64_t lane = 0; lane < sequences->live; lane++) clear_after(job, lanes[lane], &cleared);
    }
}

static struct rows rows_for(const struct job *job, struct team team, int64_t count, real **memory) {
    static const int32_t none = INT32_MAX;
    return (struct rows){
        .memory = (const struct memory *)memory,
        .arrays = (const struct arrays *)job->arrays,
        .count = count,
        .first = team_first(&team, count),
        .end = team_end(&team, count),
        .width = job->division.width,
        .team = team,
        .slots = job->slots,
        .in_use = job->in_use ? job->in_use : &none,
        .turn = job->streams ? job->turn : -1,
        .duty = job->division.duty,
        .share_steps = job->share_steps,
        .careful = job->careful,
        .gradients = wants_gradients(job->mode),
        .input_gradients = job->mode == PULL_INPUTS,
    };
}

/* Sets up the member's own tables, in its private memory. */
static void gather_group(struct group *group, int64_t number, struct team team, char *own) {
    const struct job *job = group->job;
    const struct division *division = &job->division;
    const int64_t word = sizeof(int64_t), lanes = division->lanes, left = division->batch - number * lanes;
    int64_t *lengths = take(&own, word * division->width), *places = take(&own, word * division->width);
    int64_t *identity = take(&own, word * division->width), count = 0;
    for (int64_t rank = number * lanes; rank < division->batch; rank += division->groups * lanes, count++) {
        lengths[count] = job->order[rank].length;
        places[count] = lanes > 1 ? rank : job->order[rank].index; /* a bundle's place is in the sorted order */
        identity[count] = count;
    }
    group->sequences = rows_for(job, team, count, group->memory);
    group->sequences.group = group;
    group->sequences.lengths = lengths;
    group->sequences.place = places;
    group->sequences.sequence = identity;
    group->sequences.live = left < lanes ? left : lanes;
    group->starts = take(&own, word * (division->chunk_rows + 1));
    group->sequence = take(&own, word * division->chunk_rows);
    group->place = take(&own, word * division->chunk_rows);
    group->chunk_step = take(&own, word * (division->chunks + 1));
    group->chunk_row = take(&own, word * (division->chunks + 1));
    cut_into_chunks(group);
}

static struct team team_of(const struct job *job, int64_t rank, int64_t size, struct barrier *barrier) {
    return (struct team){rank, size, size > 1 || job->long_chunks ? barrier : NULL};
}

/* Where a team has the memory for its share. */
struct workplace {
    char *areas[AREAS], *tables;
};

static struct workplace open_share(struct group *group, const struct job *job, int64_t share, char *working,
                                   int64_t thread) {
    const int64_t *size = job->area_size, count = size[SUMS] / (int64_t)sizeof(real);
    char *own = job->private_memory + thread * job->private_size;
    double *step_sums = take(&working, (job->step_sum_count * 8 + 63) & ~63);
    char *sums = working + size[WORKING], *far = sums + size[SUMS];
    if (share == 0) sums = job->area[SUMS], step_sums = job->step_sums;
    *group = (struct group){.job = job, .sums = {(real *)sums, (double *)far, count, false}, .step_sums = step_sums};
    group->memory = take(&own, job->layout->buffer_count * (int64_t)sizeof(real *));
    memset(step_sums, 0, (size_t)job->step_sum_count * sizeof *step_sums);
    return (struct workplace){{job->area[WEIGHTS], far + count * 8, job->area[FINISHED], sums, working}, own};
}

static void place_group(struct group *group, const struct workplace *place) {
    int64_t used[AREAS];
    lay_out(group->job, group->job->layout, place->areas, group->memory, used);
    group->checkpoints = place->areas[RECORDED] + used[RECORDED];
}

static void run_share(struct job *job, int64_t share, struct team team, char *working, int64_t thread) {
    if (share > 0) check_in();
    const struct division *division = &job->division;
    struct group group;
    struct workplace place = open_share(&group, job, share, working, thread);
    for (int64_t number = share; number < division->groups; number += division->shares) {
        if (tapes_groups(job->mode)) place.areas[RECORDED] = job->area[RECORDED] + number * job->area_size[RECORDED];
        if (number == share || tapes_groups(job->mode)) place_group(&group, &place);
        check_in_seldom(number / division->shares);
        gather_group(&group, number, team, place.tables);
        if (division->rows < division->batch * division->steps) clear_padding(job, number, &group.sequences);
        group.backward = false;
        if (runs_forward(job->mode)) job->layout->forward(&group.sequences);
        if (!runs_backward(job->mode)) continue;
        if (number == share) clear_sums(&group.sums, &team);
        group.backward = true;
        job->layout->backward(&group.sequences);
    }
    if (runs_backward(job->mode)) add_to_job(job, &group, share);
}

static void run_shares(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    const int64_t members = threads == job->teams * job->members ? job->members : 1, index = thread / members;
    if (index >= job->teams) return;
    char *memory = job->team_memory + index * job->team_size;
    const struct team team = team_of(job, thread % members, members, take(&memory, 64));
    if (members > 1) run_share(job, index, team, memory, thread); /* there is a team for each share */
    for (int64_t number; members == 1 && (number = atomic_fetch_add(&job->shares_taken, 1)) < job->division.shares;)
        run_share(job, number, team, memory, thread);
}

/* ---- What is common to all sequences ---- */

struct common {
    struct job job;
    struct group group;
};

static void run_common_forward(void *context, int64_t thread, int64_t threads) {
    (void)thread, (void)threads;
    struct common *common = context;
    struct job *job = &common->job;
    place_job(job, NULL, job->whole->common_memory);
    job->area[WEIGHTS] = job->whole->area[WEIGHTS];
    job->area[SUMS] = job->whole->area[SUMS];
    job->order[0] = job->whole->order[0];
    job->careful = job->whole->careful;
    const struct workplace place = open_share(&common->group, job, 0, job->team_memory, 0);
    place_group(&common->group, &place);
    gather_group(&common->group, 0, (struct team){0, 1, NULL}, place.tables);
    common->group.unended = job->whole->division.batch;
    job->layout->forward(&common->group.sequences);
}

/* It adds to the sums of the whole batch. */
static void run_common_backward(void *context, int64_t thread, int64_t threads) {
    (void)thread, (void)threads;
    struct group *group = &((struct common *)context)->group;
    receive_common_gradients(group, group->job->whole->step_sums);
    group->backward = true;
    group->job->layout->backward(&group->sequences);
    settle(&group->sums, &group->sequences.team);
}

/* ---- Once a call ---- */

static void run_once(struct job *job, work_on_rows *work, int64_t thread, int64_t threads) {
    real **memory = (real **)(job->private_memory + thread * job->private_size);
    char *const areas[AREAS] = {job->area[WEIGHTS], job->area[RECORDED], job->area[FINISHED], job->area[SUMS],
                                job->area[WORKING]};
    int64_t used[AREAS];
    lay_out(job, &job->program->plain, areas, memory, used);
    struct rows once = rows_for(job, team_of(job, thread, threads, &job->barrier), 1, memory);
    once.careful = true; /* a pullback cannot prepare again */
    once.labels = job->mode == PREPARE ? NULL : job->labels;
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
    const bool shares = job->division.duty == OWN_PART;
    if (shares) {
        common.job = common_job(job);
        job->common = &common.group;
        in_parallel(&job->crew, 1, false, run_common_forward, &common);
    }
    in_parallel(&job->crew, job->teams * job->members, job->members == 1, run_shares, job);
    if (shares && runs_backward(job->mode)) in_parallel(&job->crew, 1, false, run_common_backward, &common);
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
