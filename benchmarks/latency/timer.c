/* Times an export named `model` and its peer in eigen.cpp, in turns. Reads the peer's parameters from stdin.
 * Prints the largest difference between their outputs, and then a line of nanoseconds a step for each round. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

enum { STEPS = 2048, BLOCK = 64, MOST_PARAMETERS = 1 << 20 };

void eigen_reset(const float *parameters);
void eigen_step(const float *x, float *y);
void eigen_run(size_t steps, const float *x, float *y);

static _Alignas(64) model_state state;
static float parameters[MOST_PARAMETERS], x[STEPS], silence[STEPS], ours[STEPS], theirs[STEPS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

#define TIME(block, call) \
    do { \
        const double start = now(); \
        for (int t = 0; t < STEPS; t += block) call; \
        printf("%f ", (now() - start) / STEPS); \
    } while (0)

int main(int argc, char **argv) {
    if (argc != 2 || !fread(parameters, sizeof(float), MOST_PARAMETERS, stdin)) return 2;
    for (int t = 0; t < STEPS; t++) x[t] = sinf(0.05f * (float)t) * cosf(0.0031f * (float)t);
    model_reset(&state);
    eigen_reset(parameters);
    model_run(&state, STEPS, x, ours);
    eigen_run(STEPS, x, theirs);
    float difference = 0;
    for (int t = 0; t < STEPS; t++) {
        const float here = fabsf(ours[t] - theirs[t]);
        if (here > difference || isnan(here)) difference = here;
    }
    printf("%g\n", difference);
    for (int round = atoi(argv[1]); round > 0; round--) {
        TIME(1, model_step(&state, x + t, ours + t));
        TIME(1, eigen_step(x + t, theirs + t));
        TIME(BLOCK, model_run(&state, BLOCK, x + t, ours + t));
        TIME(BLOCK, eigen_run(BLOCK, x + t, theirs + t));
        TIME(1, model_step(&state, silence + t, ours + t));
        printf("\n");
    }
    return 0;
}
