/* What cffi calls: appends the function in binding.c to the Python list at this address. */
#include <stdint.h>

void rnngen_bind(uintptr_t list);
