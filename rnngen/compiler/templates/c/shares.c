/* Gives each share of the groups to a team, and adds up the shares' gradients. */
#include "shares.h"

#define SHARES_BEFORE_SPILLING 16
#define BYTES_TO_CHECK_IN (16 << 20)

/* Shares add their sums in order. The first has summed straight into the job's. */
static void add_to_job(struct job *job, const struct group *group, int64_t number) {
    const struct team *team = &group->sequences.team;
    struct sums all = {(real *)job->area[SUMS], job->far_sums, group->sums.count, number > SHARES_BEFORE_SPILLING};
    settle(&group->sums, team);
    wait_for(&job->shares_added, (uint32_t)number);
    if (number > 0 && number % SHARES_BEFORE_SPILLING == 0) spill(&all, team);
    if (number > 0) add_sums(&all, &group->sums, team);
    for (int64_t index = 0; number > 0 && index < job->step_sum_count; index++)
        job->step_sums[index] += group->step_sums[index];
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

struct rows rows_for(const struct job *job, struct team team, int64_t count, real **memory) {
    static const int32_t none = INT32_MAX;
    return (struct rows){
        .memory = (const struct memory *)memory,
        .arrays = (const struct arrays *)job->arrays,
        .count = count,
        .first = team_first(&team, count),
        .end = team_end(&team, count),
        .width = job->division.width,
        .longest = job->division.steps,
        .team = team,
        .slots = job->slots,
        .in_use = job->in_use ? job->in_use : &none,
        .turn = job->streams ? job->turn : -1,
        .duty = job->division.duty,
        .share_steps = job->share_steps,
        .careful = job->careful,
        .int8 = job->int8,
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

struct team team_of(const struct job *job, int64_t rank, int64_t size, struct barrier *barrier) {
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
    double *step_sums = take(&working, step_sums_size(job));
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

void open_only_group(struct group *group, const struct job *job) {
    const struct workplace place = open_share(group, job, 0, job->team_memory, 0);
    place_group(group, &place);
    gather_group(group, 0, (struct team){0, 1, NULL}, place.tables);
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

void run_shares(void *context, int64_t thread, int64_t threads) {
    struct job *job = context;
    const int64_t members = threads == job->teams * job->members ? job->members : 1, index = thread / members;
    if (index >= job->teams) return;
    char *memory = job->team_memory + index * job->team_size;
    const struct team team = team_of(job, thread % members, members, take(&memory, 64));
    if (members > 1) run_share(job, index, team, memory, thread); /* there is a team for each share */
    for (int64_t number; members == 1 && (number = atomic_fetch_add(&job->shares_taken, 1)) < job->division.shares;)
        run_share(job, number, team, memory, thread);
}
