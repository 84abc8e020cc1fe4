/* int8.c once more: see int8_vnni.h. The instruction is written in assembly, so this needs no other flags. */
#include "int8_vnni.h"

#ifdef CHOOSES_VNNI
#include <cpuid.h>

bool cpu_has_vnni(void) {
    static _Atomic int answer = -1; /* asking takes microseconds in a virtual machine */
    if (answer < 0) {
        unsigned a = 0, b, c = 0, d;
        __get_cpuid_count(7, VECTOR_BYTES == 64 ? 0 : 1, &a, &b, &c, &d);
        answer = (VECTOR_BYTES == 64 ? c >> 11 : a >> 4) & 1; /* AVX512_VNNI, or AVX-VNNI */
    }
    return answer;
}

#define ASSUME_VNNI
#define narrow_packed narrow_packed_with_vnni
#define multiply_int8 multiply_int8_with_vnni
#include "int8.c"
#endif
