/* What the export of a whole sequence promises. Reads its inputs and any weights, and writes the outputs of several
 * lengths. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "m.h"

#ifdef __cplusplus
extern "C"
#endif
int m_selftest(void);

enum { MOST = 40 };

static float x[MOST][2], m[3], h[MOST][6], pooled[3];
static int32_t c[MOST], tag[MOST], best;

#ifdef m_WEIGHT_COUNT
static m_weights weights;
#define RUN(...) m_run(&weights, __VA_ARGS__)
#else
#define RUN m_run
#endif

static int run(void *workspace, size_t bytes, size_t steps, const int32_t *labels) {
    return RUN(workspace, bytes, steps, (1ull << 63) + 11, 1, steps ? x[0] : NULL, labels, m, h[0], tag, pooled, &best);
}

int main(void) {
    static const size_t lengths[] = {MOST, 0, 1, 2, 7};
    static const int32_t wrong[MOST + 1] = {0, 5};
    if (!fread(x, sizeof x, 1, stdin) || !fread(c, sizeof c, 1, stdin) || !fread(m, sizeof m, 1, stdin)) return 1;
#ifdef m_WEIGHT_COUNT
    static float flat[m_WEIGHT_COUNT];
    assert(run(NULL, 0, 0, c) == m_NOT_LOADED);
    assert(m_load(&weights, flat, fread(flat, sizeof(float), m_WEIGHT_COUNT, stdin)) == m_OK);
#endif
    assert(m_selftest() == 0 && m_workspace_bytes(SIZE_MAX / 2) == SIZE_MAX);
    for (size_t i = 0; i < 5; i++) {
        const size_t steps = lengths[i], bytes = m_workspace_bytes(steps);
        char *memory = (char *)malloc(i + bytes), *workspace = memory + i; /* unaligned, dirty, and with none to spare */
        memset(workspace, 0xff, bytes);
        assert(bytes == m_WORKSPACE_BYTES(steps));
        best = -7;
        assert(run(workspace, bytes - 1, steps, c) == m_SMALL_WORKSPACE);
        assert(run(NULL, bytes, steps, c) == m_SMALL_WORKSPACE);
        assert(run(workspace, SIZE_MAX, SIZE_MAX / 2, c) == m_SMALL_WORKSPACE);
        assert(steps < 2 || run(workspace, bytes, steps, wrong) == m_BAD_INDEX);
        assert(best == -7);
        assert(RUN(workspace, bytes, steps, 0, 0, x[0], c, m, NULL, NULL, NULL, NULL) == m_OK);
        assert(run(workspace, bytes, steps, steps ? c : NULL) == m_OK);
        fwrite(h, sizeof h[0], steps, stdout), fwrite(tag, sizeof tag[0], steps, stdout);
        fwrite(pooled, sizeof pooled, 1, stdout), fwrite(&best, sizeof best, 1, stdout);
        free(memory);
    }
    return 0;
}
