/* Takes a group through a pass, chunk by chunk, and recomputes from checkpoints what was not saved. */
#include "group.h"

#ifndef FAR_BYTES
#define FAR_BYTES (4 << 20) /* with less in a pass, fetching ahead costs more than it saves */
#endif
#define LEAST_COUNTED 16            /* rows, towards a spill: a chunk rounds the sums once, however short it is */
#define WORK_BETWEEN_CHECKS 1000000 /* in multiply-adds: the chunks of a tiny model are too short to check in each */

/* The sequences that a group of one stands for, longest first: those of a bundle, or the whole batch. */
static int64_t represented(const struct group *group, const struct ranked **sequences) {
    const struct job *job = group->job;
    if (job->whole) return *sequences = job->whole->order, job->whole->division.batch;
    return job->division.lanes > 1 ? *sequences = job->order + group->sequences.place[0], group->sequences.live : 0;
}

/* A chunk also ends wherever one of those does. */
void cut_into_chunks(struct group *group) {
    const struct rows *sequences = &group->sequences;
    const struct ranked *others = NULL;
    int64_t count = sequences->count, row = 0, step = 0, room = 0, running = count ? represented(group, &others) : 0;
    group->chunks = 0;
    while ((count = still_running(sequences, count, step)) > 0) {
        if (room < count || others) {
            check_in_seldom(group->chunks);
            group->chunk_step[group->chunks] = step;
            group->chunk_row[group->chunks++] = row;
            room = group->job->division.chunk_rows;
        }
        while (others && others[running - 1].length <= step) running--;
        const int64_t until_one_ends = (others ? others[running - 1].length : sequences->lengths[count - 1]) - step;
        const int64_t steps = until_one_ends < room / count ? until_one_ends : room / count;
        step += steps;
        row += steps * count;
        room -= steps * count;
    }
    group->chunk_step[group->chunks] = step;
    group->chunk_row[group->chunks] = row;
}

/* Fills in the tables of a chunk's rows. */
static void list_rows(const struct group *group, struct rows *chunk) {
    int64_t *restrict starts = group->starts, *restrict sequence = group->sequence, *restrict place = group->place;
    const struct rows sequences = group->sequences;
    const int64_t longest = group->job->division.steps, first_step = chunk->step;
    const int64_t steps = group->job->layout->one_sequence ? 1 : chunk->steps; /* its code needs only the first row's */
    chunk->starts = starts, chunk->sequence = sequence, chunk->place = place;
    int64_t row = 0, count = sequences.count;
    for (int64_t step = 0; step < steps; step++) {
        starts[step] = row;
        count = still_running(&sequences, count, first_step + step);
        for (int64_t index = 0; index < count; index++, row++) {
            sequence[row] = index;
            place[row] = sequences.place[index] * longest + first_step + step;
        }
    }
    starts[steps] = row;
}

static bool is_whole(const struct job *job, const struct buffer *buffer) {
    return buffer->scope == WHOLE || wants_gradients(job->mode);
}

/* How much memory the whole batch goes through in a pass. */
static int64_t pass_bytes(const struct job *job, const struct pass *pass) {
    int64_t bytes = 0;
    for (const int *port = pass->ports; *port != END; port++) {
        if (job->arrays[*port]) bytes += port_bytes(&job->program->ports[*port]);
    }
    for (const int *number = pass->buffers; *number != END; number++) {
        const struct buffer *buffer = &job->layout->buffers[*number];
        if (is_whole(job, buffer)) bytes += buffer->stride * (int64_t)sizeof(real);
    }
    return bytes * job->division.rows;
}

/* Lists what the chunk at `index` will use of the caller's arrays, and of the buffers that hold many chunks. */
static void expect_chunk(struct ahead *ahead, const struct group *group, const struct pass *pass, int64_t index,
                         int64_t segment) {
    const struct job *job = group->job;
    const struct rows *sequences = &group->sequences;
    const int64_t step = group->chunk_step[index], steps = group->chunk_step[index + 1] - step;
    const int64_t row = group->chunk_row[index], rows = group->chunk_row[index + 1] - row;
    const int64_t running = still_running(sequences, sequences->count, step);
    for (const int *port = pass->ports; *port != END; port++) {
        const int64_t bytes = port_bytes(&job->program->ports[*port]);
        for (int64_t sequence = 0; job->arrays[*port] && sequence < running; sequence++) {
            const int64_t place = sequences->place[sequence] * job->division.steps + step;
            expect(ahead, job->arrays[*port], place * bytes, steps * bytes);
        }
    }
    for (const int *number = pass->buffers; *number != END; number++) {
        const struct buffer *buffer = &job->layout->buffers[*number];
        const int64_t bytes = buffer->stride * (int64_t)sizeof(real);
        const int64_t first = buffer->scope == RECOMPUTABLE ? row - group->chunk_row[segment] : row;
        if (is_whole(job, buffer)) expect(ahead, group->memory[*number], first * bytes, rows * bytes);
    }
}

static struct team next_turn(struct group *group, bool all_needed) {
    const struct team *team = &group->sequences.team;
    return team->size > 1 ? team_for_turn(team, ++group->turns, all_needed) : *team;
}

/* `segment` is the chunk whose rows come first in the RECOMPUTABLE buffers. */
static void run_chunk(struct group *group, const struct pass *pass, int64_t index, int64_t segment) {
    const struct rows *sequences = &group->sequences;
    struct rows chunk = *sequences;
    chunk.team = next_turn(group, false);
    if (group->unspilled_rows >= group->job->layout->spill_rows) {
        if (chunk.team.size) spill(&group->sums, &chunk.team);
        group->sums.spilled = true; /* also for a member that sits out */
        group->unspilled_rows = 0;
    }
    if (!chunk.team.size) return;
    chunk.step = group->chunk_step[index];
    chunk.steps = group->chunk_step[index + 1] - chunk.step;
    chunk.count = group->chunk_row[index + 1] - group->chunk_row[index];
    chunk.alone = chunk.count == chunk.steps;
    if (group->job->division.lanes > 1) {
        chunk.live = live_lanes(group, chunk.step);
    } else {
        list_rows(group, &chunk);
    }
    group->unchecked_work += chunk.count * (group->job->layout->row_work + 1);
    if (group->unchecked_work >= WORK_BETWEEN_CHECKS) check_in(), group->unchecked_work = 0;
    chunk.first = team_first(&chunk.team, chunk.count);
    chunk.end = team_end(&chunk.team, chunk.count);
    chunk.whole = group->chunk_row[index];
    chunk.saved = chunk.gradients ? chunk.whole : 0;
    chunk.recomputable = chunk.gradients ? chunk.whole - group->chunk_row[segment] : 0;
    chunk.direction = pass->direction;
    struct ahead ahead;
    const int64_t next = index + pass->direction;
    if (group->looks_ahead && next >= segment && next < group->chunks) {
        ahead.done = ahead.count = 0;
        expect_chunk(chunk.ahead = &ahead, group, pass, next, segment);
    }
    pass->chunk(&chunk);
}

/* A pass's delays are all that it carries from chunk to chunk, so they are its checkpoint.
 * Rank 0 copies them, while the others wait for their next turn. */
static void copy_delays(struct group *group, const struct pass *pass, int64_t segment, bool restore) {
    const struct job *job = group->job;
    char *checkpoint = group->checkpoints + segment * job->checkpoint_size;
    for (int64_t index = 0; group->sequences.team.rank == 0 && index < job->layout->buffer_count; index++) {
        const struct buffer *buffer = &job->layout->buffers[index];
        if (!buffer->checkpoint) continue;
        const size_t size = (size_t)buffer_size(job, buffer);
        char *ring = (char *)group->memory[index];
        if (buffer->checkpoint == pass->number) memcpy(restore ? ring : checkpoint, restore ? checkpoint : ring, size);
        checkpoint += size;
    }
}

static int64_t in_order(int64_t index, int64_t count, const struct pass *pass) {
    return pass->direction == FORWARD ? index : count - 1 - index;
}

void sweep(const struct rows *sequences, const struct pass *pass) {
    struct group *group = sequences->group;
    const int64_t segment = group->job->division.segment, span = segment ? segment : group->chunks;
    const int64_t segments = span ? (group->chunks + span - 1) / span : 0;
    const bool hands_out = group->job->whole && !group->backward;
    const bool can_look_ahead = group->sequences.team.size == 1 && group->job->layout->lanes == 1;
    group->looks_ahead = can_look_ahead && group->chunks > 1 && pass_bytes(group->job, pass) > FAR_BYTES;
    for (int64_t turn = 0; turn < segments; turn++) {
        const int64_t number = in_order(turn, segments, pass), first = number * span;
        const int64_t count = group->chunks - first < span ? group->chunks - first : span;
        if (segment && !group->backward) copy_delays(group, pass, number, false);
        if (segment && pass->replays) {
            copy_delays(group, pass->replays, number, true);
            for (int64_t i = 0; i < count; i++)
                run_chunk(group, pass->replays, first + in_order(i, count, pass->replays), first);
        }
        for (int64_t i = 0; i < count; i++) {
            const int64_t index = first + in_order(i, count, pass);
            if (hands_out) hand_out_common_states(group, group->chunk_step[index]);
            run_chunk(group, pass, index, first);
            const int64_t rows = group->chunk_row[index + 1] - group->chunk_row[index];
            if (group->backward) group->unspilled_rows += rows > LEAST_COUNTED ? rows : LEAST_COUNTED;
        }
    }
    if (hands_out) hand_out_common_states(group, group->chunk_step[group->chunks]);
    next_turn(group, true); /* those who sat out wait here */
}
