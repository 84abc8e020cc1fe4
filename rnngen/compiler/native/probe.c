/* A compiler may be there without the C library's headers, or be for 32 bits beside a Python for 64. */
#include <stdint.h>

#if __SIZEOF_POINTER__ != PYTHON_POINTER_BYTES
#error "this compiler is not for the same word size as this Python"
#endif

/* Without GNU C the code would have no vectors. Clang leaves it out where it stands in for Microsoft's compiler. */
#if !defined(__GNUC__) || defined(__CYGWIN__)
#error "rnngen needs GCC or Clang, and on Windows one for MinGW"
#endif
