/* What the two timers share. Include it first. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 2048, BLOCK = 64, MOST_PARAMETERS = 1 << 20 };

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

static void fill_with_sound(float *x) {
    for (int t = 0; t < STEPS; t++) x[t] = sinf(0.05f * (float)t) * cosf(0.0031f * (float)t);
}

static void print_difference(const float *ours, const float *theirs) {
    float difference = 0;
    for (int t = 0; t < STEPS; t++) {
        const float here = fabsf(ours[t] - theirs[t]);
        if (here > difference || isnan(here)) difference = here;
    }
    printf("%g\n", difference);
}
