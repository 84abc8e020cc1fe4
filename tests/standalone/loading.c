/* What a loadable export promises. Reads two sets of weights, and writes the outputs that each gives. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "m.h"

enum { STEPS = 20 };

static float flat[2][m_WEIGHT_COUNT], x[STEPS], y[2][STEPS];
static int32_t k[STEPS];
static m_weights first;

static void check_refusals(void) {
    static const uint32_t not_finite[] = {0x7f800000, 0xff800000, 0x7fc00000};
    static const size_t places[] = {0, m_unread_OFFSET, m_WEIGHT_COUNT - 1};
    static float spoilt[m_WEIGHT_COUNT];
    static m_weights before;
    memcpy(&before, &first, sizeof first);
    assert(m_load(&first, flat[1], m_WEIGHT_COUNT - 1) == m_BAD_COUNT);
    assert(m_load(&first, flat[0], m_WEIGHT_COUNT + 1) == m_BAD_COUNT);
    for (int i = 0; i < 3; i++) {
        memcpy(spoilt, flat[1], sizeof spoilt);
        memcpy(spoilt + places[i], not_finite + i, sizeof(float));
        assert(m_load(&first, spoilt, m_WEIGHT_COUNT) == m_NOT_FINITE);
    }
    assert(!memcmp(&before, &first, sizeof first));
}

/* Loaded at every alignment, into dirty memory that ends where they do, and then copied. */
static void check_places(void) {
    static m_weights copy;
    for (size_t offset = 0; offset < 64; offset += sizeof(float)) {
        char *memory = (char *)malloc(offset + m_WEIGHTS_BYTES);
        m_weights *weights = (m_weights *)(void *)(memory + offset);
        memset(memory, 0xff, offset + m_WEIGHTS_BYTES);
        assert(m_load(weights, flat[0], m_WEIGHT_COUNT) == m_OK);
        copy = *weights;
        float again[STEPS];
        m_state state;
        m_reset(&state);
        assert(m_run(weights, &state, 7, x, k, again) == m_OK);
        free(memory);
        assert(m_run(&copy, &state, STEPS - 7, x + 7, k + 7, again + 7) == m_OK);
        assert(!memcmp(again, y[0], sizeof again));
    }
}

int main(void) {
    m_weights *second = (m_weights *)malloc(sizeof *second);
    m_state states[3];
    if (!fread(flat, sizeof flat, 1, stdin)) return 1;
    for (int t = 0; t < STEPS; t++) x[t] = sinf((float)t), k[t] = t % 3;
    for (int i = 0; i < 3; i++) m_reset(states + i);
    assert(m_step(&first, states, x, k, y[0]) == m_NOT_LOADED);
    assert(m_load(&first, flat[0], m_WEIGHT_COUNT) == m_OK && m_load(second, flat[1], m_WEIGHT_COUNT) == m_OK);
    check_refusals();
    for (int t = 0; t < STEPS; t++) {
        assert(m_step(&first, states, x + t, k + t, y[0] + t) == m_OK);
        assert(m_step(second, states + 1, x + t, k + t, y[1] + t) == m_OK);
        assert(m_step(&first, states + 2, x, k, NULL) == m_OK);
    }
    check_places();
    free(second);
    return !fwrite(y, sizeof y, 1, stdout);
}
