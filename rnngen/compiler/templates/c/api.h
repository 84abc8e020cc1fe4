/* What cffi calls. A binary holds the model's code for one kind of CPU, or if it is portable for several: its
 * variants, the fastest first. _api.py is what cffi makes of this file. */
#include <stdint.h>

/* Its name, or NULL after the last. */
const char *rnngen_variant(int variant);

/* The first instruction set that it needs and this CPU lacks, or NULL. */
const char *rnngen_cpu_lacks(int variant);

/* The Python list at this address holds the tuple that binding.c calls `link`. The function that runs that link's
 * program is appended to it. */
void rnngen_bind(int variant, uintptr_t list);
