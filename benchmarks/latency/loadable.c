/* Times the exports `baked` and `loadable`, in turns. Its input and output are as for timer.c. */
#include "timing.h"

#include "baked.h"
#include "loadable.h"

static _Alignas(64) baked_state theirs;
static _Alignas(64) loadable_state ours;
static float parameters[MOST_PARAMETERS], x[STEPS], our_y[STEPS], their_y[STEPS];

int main(int argc, char **argv) {
    loadable_weights *weights = malloc(sizeof *weights);
    const size_t count = fread(parameters, sizeof(float), MOST_PARAMETERS, stdin);
    if (argc != 2 || !weights || loadable_load(weights, parameters, count) != loadable_OK) return 2;
    fill_with_sound(x);
    loadable_reset(&ours);
    baked_reset(&theirs);
    loadable_run(weights, &ours, STEPS, x, our_y);
    baked_run(&theirs, STEPS, x, their_y);
    print_difference(our_y, their_y);
    for (int round = atoi(argv[1]); round > 0; round--) {
        TIME(1, loadable_step(weights, &ours, x + t, our_y + t));
        TIME(1, baked_step(&theirs, x + t, their_y + t));
        TIME(BLOCK, loadable_run(weights, &ours, BLOCK, x + t, our_y + t));
        TIME(BLOCK, baked_run(&theirs, BLOCK, x + t, their_y + t));
        printf("\n");
    }
    free(weights);
    return 0;
}
