/* What the headers promise, checked from C or C++ on the three exports of conftest.py, linked together. */
#include <assert.h>
#include <string.h>

#include "_2_layer.h"
#include "amp.h"
#include "random.h"

#ifdef __cplusplus
extern "C" {
#endif
int amp_selftest(void), _2_layer_selftest(void), random_selftest(void);
#ifdef __cplusplus
}
#endif

enum { STEPS = 3000, SOUND = 100, SHORT = 30 };

static int is_zero(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits << 1 == 0;
}

static int flushes_denormals(void) {
    volatile float least = 1.17549435e-38f;
    return is_zero(least * 0.5f);
}

/* Sound and then silence, in place, at several block sizes. */
static void check_blocks(void) {
    static const size_t blocks[] = {STEPS, 1, 3, 64};
    static float first[STEPS], samples[STEPS];
    const int flushed = flushes_denormals();
    for (int trial = 0; trial < 4; trial++) {
        amp_state state;
        memset(&state, 0xff, sizeof state);
        amp_reset(&state);
        for (int t = 0; t < STEPS; t++) samples[t] = t < SOUND ? (float)(t * 7 % 11 - 5) / 4 : 0;
        for (size_t t = 0, block = blocks[trial]; t < STEPS; t += block) {
            float *out = (trial ? samples : first) + t;
            const size_t count = STEPS - t < block ? STEPS - t : block;
            assert((count == 1 ? amp_step(&state, samples + t, out) : amp_run(&state, count, samples + t, out)) == amp_OK);
        }
        assert(!trial || !memcmp(first, samples, sizeof first));
        for (size_t i = 0; i < 2 * 20; i++) assert(is_zero(state.c_delay[i])); /* not stuck at a denormal */
    }
    assert(!is_zero(first[SOUND]) && is_zero(first[STEPS - 1]));
    assert(flushes_denormals() == flushed);
}

static void check_indices(void) {
    static _2_layer_state state, before;
    static float x[SHORT][_2_layer_memset_SIZE], out[SHORT], again[SHORT];
    const float context[3] = {1, -2, 0.5f};
    const int32_t wrong[] = {-1, _2_layer_flushing_CLASSES, INT32_MIN}, speaker = 3, stranger = 4;
    int32_t labels[SHORT];
    for (int t = 0; t < SHORT; t++) labels[t] = t * t % 5;
    _2_layer_reset(&state);
    assert(_2_layer_run(&state, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) == _2_layer_OK);
    assert(_2_layer_run(&state, SHORT, labels, context, &speaker, x[0], NULL, out, NULL, NULL, NULL) == _2_layer_OK);
    _2_layer_reset(&state);
    for (int t = 0; t < SHORT; t++) {
        const int32_t block[2] = {0, wrong[t % 3]};
        memcpy(&before, &state, sizeof state);
        assert(_2_layer_run(&state, 2, block, context, &speaker, x[0], NULL, again, NULL, NULL, NULL) == _2_layer_BAD_INDEX);
        assert(_2_layer_step(&state, block, context, &stranger, x[0], NULL, again, NULL, NULL, NULL) == _2_layer_BAD_INDEX);
        assert(!memcmp(&before, &state, sizeof state));
        assert(_2_layer_step(&state, labels + t, context, &speaker, x[t], NULL, again + t, NULL, NULL, NULL) == _2_layer_OK);
    }
    assert(!memcmp(out, again, sizeof out));
}

int main(void) {
    assert(amp_selftest() == 0 && _2_layer_selftest() == 0 && random_selftest() == 0);
    check_blocks();
    check_indices();
    return 0;
}
