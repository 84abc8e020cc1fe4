/* Times an export named `model` and its peer in eigen.cpp, in turns. Reads the peer's parameters from stdin.
 * Prints the largest difference between their outputs, and then a line of nanoseconds a step for each round. */
#include "timing.h"

#include "model.h"

void eigen_reset(const float *parameters);
void eigen_step(const float *x, float *y);
void eigen_run(size_t steps, const float *x, float *y);

static _Alignas(64) model_state state;
static float parameters[MOST_PARAMETERS], x[STEPS], silence[STEPS], ours[STEPS], theirs[STEPS];

int main(int argc, char **argv) {
    if (argc != 2 || !fread(parameters, sizeof(float), MOST_PARAMETERS, stdin)) return 2;
    fill_with_sound(x);
    model_reset(&state);
    eigen_reset(parameters);
    model_run(&state, STEPS, x, ours);
    eigen_run(STEPS, x, theirs);
    print_difference(ours, theirs);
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
