/* Runs a job: takes each group through the program's passes, and adds up the groups' gradients. */
#include <stdlib.h>

#include "job.h"

#define GROUPS_BEFORE_SPILLING 16
#define CALL_WORK_FOR_A_THREAD 2000000

/* Gradient sums. Adding a million terms in float32 loses 1%, so now and then they move to doubles. */
struct sums {
    real *near;
    double *far;
    int64_t count;
    bool spilled;
};

/* One member's view of the group that its team is working on. */
struct group {
    const struct job *job;
    real **memory;
    struct rows sequences;
    int64_t chunks, *chunk_step, *chunk_row; /* where each chunk starts, and then the end */
    int64_t *starts, *sequence, *place;      /* of the current chunk */
    char *checkpoints;
    struct sums sums;
    bool backward;
    int64_t unspilled_rows;
};

/* ---- Gradient sums ---- */

static void spill(struct sums *sums, const struct team *team) {
    real *restrict near = sums->near;
    double *restrict far = sums->far;
    const int64_t first = team_first(team, sums->count / LANES) * LANES,
                  end = team_end(team, sums->count / LANES) * LANES;
    if (!sums->spilled) memset(far + first, 0, (size_t)(end - first) * sizeof *far);
    for (int64_t i = first; i < end; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) far[i + lane] += (double)near[i + lane];
        vec_store(near + i, vec_splat(0));
    }
    sums->spilled = true;
    team_wait(team);
}

/* Brings all of the sum back to `near`. */
static void settle(const struct sums *sums, const struct team *team) {
    if (!sums->spilled) return;
    real *restrict near = sums->near;
    const double *restrict far = sums->far;
    for (int64_t i = team_first(team, sums->count / LANES) * LANES, end = team_end(team, sums->count / LANES) * LANES;
         i < end; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) near[i + lane] = (real)(far[i + lane] + (double)near[i + lane]);
    }
    team_wait(team);
}

/* Groups add their sums in order. The first has summed straight into the job's. */
static void add_to_job(struct job *job, const struct group *group, int64_t number) {
    const struct team *team = &group->sequences.team;
    struct sums all = {(real *)job->area[SUMS], job->far_sums, group->sums.count, number > GROUPS_BEFORE_SPILLING};
    settle(&group->sums, team);
    wait_for(&job->groups_added, number);
    if (number > 0 && number % GROUPS_BEFORE_SPILLING == 0) spill(&all, team);
    for (int64_t i = team_first(team, all.count / LANES) * LANES, end = team_end(team, all.count / LANES) * LANES;
         number > 0 && i < end; i += LANES) {
        vec_store(all.near + i, vec_load(all.near + i) + vec_load(group->sums.near + i));
    }
    if (number == job->division.groups - 1) settle(&all, team);
    team_wait(team);
    if (team->rank == 0) atomic_store(&job->groups_added, number + 1);
}

/* ---- Passes ---- */

static int64_t still_running(const struct rows *sequences, int64_t count, int64_t step) {
    while (count > 0 && sequences->lengths[count - 1] <= step) count--;
    return count;
}

static void cut_into_chunks(struct group *group) {
    const struct rows *sequences = &group->sequences;
    int64_t count = sequences->count, row = 0, step = 0, room = 0;
    group->chunks = 0;
    while ((count = still_running(sequences, count, step)) > 0) {
        if (room < count) {
            group->chunk_step[group->chunks] = step;
            group->chunk_row[group->chunks++] = row;
            room = group->job->division.chunk_rows;
        }
        const int64_t until_one_ends = sequences->lengths[count - 1] - step;
        const int64_t steps = until_one_ends < room / count ? until_one_ends : room / count;
        step += steps;
        row += steps * count;
        room -= steps * count;
    }
    group->chunk_step[group->chunks] = step;
    group->chunk_row[group->chunks] = row;
}

/* Fills in the tables of a chunk's rows, and returns their number. */
static int64_t list_rows(const struct group *group, int64_t first_step, int64_t steps) {
    int64_t *restrict starts = group->starts, *restrict sequence = group->sequence, *restrict place = group->place;
    const struct rows sequences = group->sequences;
    const int64_t longest = group->job->division.steps;
    int64_t row = 0, count = sequences.count;
    for (int64_t step = 0; step < steps; step++) {
        starts[step] = row;
        count = still_running(&sequences, count, first_step + step);
        for (int64_t index = 0; index < count; index++, row++) {
            sequence[row] = index;
            place[row] = sequences.place[index] * longest + first_step + step;
        }
    }
    return starts[steps] = row;
}

/* `segment` is the chunk whose rows come first in the SAVED buffers. */
static void run_chunk(struct group *group, const struct pass *pass, int64_t index, int64_t segment) {
    const struct rows *sequences = &group->sequences;
    struct rows chunk = *sequences;
    chunk.step = group->chunk_step[index];
    chunk.steps = group->chunk_step[index + 1] - chunk.step;
    chunk.count = chunk.live = list_rows(group, chunk.step, chunk.steps);
    chunk.first = team_first(&chunk.team, chunk.count);
    chunk.end = team_end(&chunk.team, chunk.count);
    chunk.whole = group->chunk_row[index];
    chunk.kept = chunk.gradients ? chunk.whole : 0;
    chunk.saved = chunk.gradients ? chunk.whole - group->chunk_row[segment] : 0;
    chunk.starts = group->starts;
    chunk.sequence = group->sequence;
    chunk.place = group->place;
    chunk.direction = pass->direction;
    pass->chunk((const struct memory *)group->memory, (const struct arrays *)group->job->arrays, &chunk);
}

/* A pass's lines are all that it carries from chunk to chunk, so they are its checkpoint. */
static void copy_lines(struct group *group, const struct pass *pass, int64_t segment, bool restore) {
    const struct job *job = group->job;
    char *checkpoint = group->checkpoints + segment * job->checkpoint_size;
    for (int64_t index = 0; group->sequences.team.rank == 0 && index < job->program->buffer_count; index++) {
        const struct buffer *buffer = &job->program->buffers[index];
        if (!buffer->checkpoint) continue;
        const size_t size = (size_t)buffer_size(job, buffer);
        char *line = (char *)group->memory[index];
        if (buffer->checkpoint == pass->number) memcpy(restore ? line : checkpoint, restore ? checkpoint : line, size);
        checkpoint += size;
    }
    team_wait(&group->sequences.team);
}

static int64_t in_order(int64_t index, int64_t count, const struct pass *pass) {
    return pass->direction == FORWARD ? index : count - 1 - index;
}

void sweep(struct group *group, const struct pass *pass) {
    const int64_t segment = group->job->division.segment, span = segment ? segment : group->chunks;
    const int64_t segments = span ? (group->chunks + span - 1) / span : 0;
    for (int64_t turn = 0; turn < segments; turn++) {
        const int64_t number = in_order(turn, segments, pass), first = number * span;
        const int64_t count = group->chunks - first < span ? group->chunks - first : span;
        if (segment && !group->backward) copy_lines(group, pass, number, false);
        if (segment && pass->replays) {
            copy_lines(group, pass->replays, number, true);
            for (int64_t i = 0; i < count; i++)
                run_chunk(group, pass->replays, first + in_order(i, count, pass->replays), first);
        }
        for (int64_t i = 0; i < count; i++) {
            if (group->unspilled_rows >= group->job->program->spill_rows) {
                spill(&group->sums, &group->sequences.team);
                group->unspilled_rows = 0;
            }
            const int64_t index = first + in_order(i, count, pass);
            run_chunk(group, pass, index, first);
            if (group->backward) group->unspilled_rows += group->chunk_row[index + 1] - group->chunk_row[index];
        }
    }
}

/* ---- Groups ---- */

static void clear_padding(const struct job *job, const struct rows *sequences) {
    const int64_t steps = job->division.steps;
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if ((port->role != OUTPUT && port->role != INPUT_GRADIENT) || port->axes < 2 || !job->arrays[index]) continue;
        int64_t size = 1;
        for (int axis = 0; axis < port->rank; axis++) size *= port->shape[axis];
        for (int64_t row = sequences->first; row < sequences->end; row++) {
            const int64_t length = sequences->lengths[row];
            real *end = (real *)job->arrays[index] + (sequences->place[row] * steps + length) * size;
            memset(end, 0, (size_t)((steps - length) * size) * sizeof(real));
        }
    }
}

static struct rows rows_for(const struct job *job, struct team team, int64_t count) {
    return (struct rows){
        .count = count,
        .first = team_first(&team, count),
        .end = team_end(&team, count),
        .live = count,
        .width = job->division.width,
        .team = team,
        .share_steps = job->share_steps,
        .gradients = wants_gradients(job->mode),
        .input_gradients = job->mode == PULL_INPUTS,
    };
}

/* Sets up the member's own tables, in its private memory. */
static struct group gather_group(const struct job *job, int64_t number, struct team team, int64_t thread) {
    const struct division *division = &job->division;
    char *own = job->private_memory + thread * job->private_size;
    const int64_t word = sizeof(int64_t);
    struct group group = {.job = job, .memory = take(&own, word * job->program->buffer_count)};
    int64_t *lengths = take(&own, word * division->width), *places = take(&own, word * division->width);
    int64_t *identity = take(&own, word * division->width), count = 0;
    for (int64_t rank = number; rank < division->batch; rank += division->groups, count++) {
        lengths[count] = job->order[rank].length;
        places[count] = job->order[rank].index;
        identity[count] = count;
    }
    group.sequences = rows_for(job, team, count);
    group.sequences.lengths = lengths;
    group.sequences.place = places;
    group.sequences.sequence = identity;
    group.sequences.live = still_running(&group.sequences, count, 0);
    group.starts = take(&own, word * (division->chunk_rows + 1));
    group.sequence = take(&own, word * division->chunk_rows);
    group.place = take(&own, word * division->chunk_rows);
    group.chunk_step = take(&own, word * (division->chunks + 1));
    group.chunk_row = take(&own, word * (division->chunks + 1));
    cut_into_chunks(&group);
    return group;
}

static void run_group(struct job *job, int64_t number, struct team team, int64_t thread) {
    struct group group = gather_group(job, number, team, thread);
    const int64_t *size = job->area_size, count = size[SUMS] / (int64_t)sizeof(real);
    char *working = (char *)team.barrier + 64, *sums = working + size[WORKING], *far = sums + size[SUMS];
    char *const areas[AREAS] = {
        [WEIGHTS] = job->area[WEIGHTS],
        [RECORDED] = tapes_groups(job->mode) ? job->area[RECORDED] + number * size[RECORDED] : far + count * 8,
        [FINISHED] = job->area[FINISHED],
        [SUMS] = number == 0 ? job->area[SUMS] : sums,
        [WORKING] = working,
    };
    int64_t used[AREAS];
    lay_out(job, areas, group.memory, used);
    group.checkpoints = areas[RECORDED] + used[RECORDED];
    group.sums = (struct sums){(real *)areas[SUMS], (double *)far, count, false};
    const struct memory *memory = (const struct memory *)group.memory;
    const struct arrays *arrays = (const struct arrays *)job->arrays;

    if (group.sequences.count && group.sequences.lengths[group.sequences.count - 1] < job->division.steps) {
        clear_padding(job, &group.sequences);
    }
    if (runs_forward(job->mode)) job->program->forward(memory, arrays, &group.sequences, &group);
    if (runs_backward(job->mode)) {
        const int64_t first = team_first(&team, count);
        memset(group.sums.near + first, 0, (size_t)(team_end(&team, count) - first) * sizeof(real));
        team_wait(&team);
        group.backward = true;
        job->program->backward(memory, arrays, &group.sequences, &group);
        add_to_job(job, &group, number);
    }
}

static void run_groups(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    const vec_mode mode = vec_flush_denormals();
    const int64_t members = threads == job->teams * job->members ? job->members : 1, index = thread / members;
    if (index < job->teams) {
        const struct team team = {thread % members, members,
                                  (struct barrier *)(job->team_memory + index * job->team_size)};
        if (members > 1) run_group(job, index, team, thread); /* there is a team for each group */
        for (int64_t number;
             members == 1 && (number = atomic_fetch_add(&job->groups_taken, 1)) < job->division.groups;) {
            run_group(job, number, team, thread);
        }
    }
    vec_restore_mode(mode);
}

/* ---- Once a call ---- */

static void run_once(struct job *job, work_on_rows *work, int64_t thread, int64_t threads) {
    const vec_mode mode = vec_flush_denormals();
    real **memory = (real **)(job->private_memory + thread * job->private_size);
    char *const areas[AREAS] = {job->area[WEIGHTS], job->area[RECORDED], job->area[FINISHED], job->area[SUMS],
                                job->area[WORKING]};
    int64_t used[AREAS];
    lay_out(job, areas, memory, used);
    const struct rows once = rows_for(job, (struct team){thread, threads, &job->barrier}, 1);
    work((const struct memory *)memory, (const struct arrays *)job->arrays, &once);
    vec_restore_mode(mode);
}

static void run_prepare(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    run_once(job, job->program->prepare, thread, threads);
}

static int longest_first(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    return a->length != b->length ? (a->length < b->length) - (a->length > b->length)
                                  : (a->index > b->index) - (a->index < b->index);
}

void run_job(struct job *job) {
    const struct division *division = &job->division;
    if (prepares(job->mode)) {
        const int64_t useful = job->program->call_work / CALL_WORK_FOR_A_THREAD;
        in_parallel(useful < job->threads ? useful : job->threads, false, run_prepare, job);
    }
    if (job->mode == PREPARE) return;
    if (runs_forward(job->mode)) {
        for (int64_t index = 0; index < division->batch; index++) {
            job->order[index] = (struct ranked){job->lengths ? job->lengths[index] : division->steps, index};
        }
        if (job->lengths) qsort(job->order, (size_t)division->batch, sizeof *job->order, longest_first);
    }
    for (int64_t team = 0; team < job->teams; team++)
        memset(job->team_memory + team * job->team_size, 0, sizeof(struct barrier));
    in_parallel(job->teams * job->members, job->members == 1, run_groups, job);
    if (runs_backward(job->mode)) run_once(job, job->program->finish, 0, 1);
}
