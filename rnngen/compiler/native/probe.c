/* A compiler may be there without the C library's headers, or be for 32 bits beside a Python for 64. */
#include <stdint.h>

#if __SIZEOF_POINTER__ != PYTHON_POINTER_BYTES
#error "this compiler is not for the same word size as this Python"
#endif
