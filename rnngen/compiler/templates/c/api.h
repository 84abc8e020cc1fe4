/* What cffi calls. The Python list at this address holds the tuple that binding.c calls `link`;
 * the function that runs that link's program is appended to it. */
#include <stdint.h>

void rnngen_bind(uintptr_t list);
