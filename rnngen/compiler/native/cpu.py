"""Which instruction sets a binary must find, as it loads, in order to run on this CPU. entry.c.j2 does the asking.

The compiler's predefined macros say which instruction sets it may have used. The tables say where a
CPU reports each of them; they leave out those that only an intrinsic reaches, such as AES.
"""

from collections.abc import Collection

# Macro -> CPUID's leaf, subleaf, register (0 to 3 for EAX to EDX) and bit, then the bits of XCR0 by which
# the operating system promises to save the registers.
_YMM, _ZMM, _APX = 0x6, 0xE6, 1 << 19
_X86 = {
    "__AVX512F__": (7, 0, 1, 16, _ZMM),
    "__AVX512DQ__": (7, 0, 1, 17, _ZMM),
    "__AVX512CD__": (7, 0, 1, 28, _ZMM),
    "__AVX512BW__": (7, 0, 1, 30, _ZMM),
    "__AVX512VL__": (7, 0, 1, 31, _ZMM),
    "__AVX512VBMI__": (7, 0, 2, 1, _ZMM),
    "__AVX512VBMI2__": (7, 0, 2, 6, _ZMM),
    "__AVX512VNNI__": (7, 0, 2, 11, _ZMM),
    "__AVX512BITALG__": (7, 0, 2, 12, _ZMM),
    "__AVX512VPOPCNTDQ__": (7, 0, 2, 14, _ZMM),
    "__AVX512FP16__": (7, 0, 3, 23, _ZMM),
    "__AVX10_2__": (0x24, 0, 1, 1, _ZMM),  # the low byte is a version number, and 2 and 3 have this bit
    "__AVX2__": (7, 0, 1, 5, _YMM),
    "__AVXVNNI__": (7, 1, 0, 4, _YMM),
    "__AVX__": (1, 0, 2, 28, _YMM),
    "__FMA__": (1, 0, 2, 12, _YMM),
    "__F16C__": (1, 0, 2, 29, _YMM),
    "__FMA4__": (0x80000001, 0, 2, 16, _YMM),
    "__XOP__": (0x80000001, 0, 2, 11, _YMM),
    "__APX_F__": (7, 1, 3, 21, _APX),
    "__BMI__": (7, 0, 1, 3, 0),
    "__BMI2__": (7, 0, 1, 8, 0),
    "__GFNI__": (7, 0, 2, 8, 0),
    "__LZCNT__": (0x80000001, 0, 2, 5, 0),
    "__TBM__": (0x80000001, 0, 2, 21, 0),
    "__MOVBE__": (1, 0, 2, 22, 0),
    "__POPCNT__": (1, 0, 2, 23, 0),
    "__SSE4_2__": (1, 0, 2, 20, 0),
    "__SSE4_1__": (1, 0, 2, 19, 0),
    "__SSSE3__": (1, 0, 2, 9, 0),
    "__SSE3__": (1, 0, 2, 0, 0),
    "__SSE4A__": (0x80000001, 0, 2, 6, 0),
}

# Macro -> the entry of Linux's auxiliary vector, and the bit.
_AARCH64 = {
    "__ARM_FEATURE_SVE": ("AT_HWCAP", 22),
    "__ARM_FEATURE_SVE2": ("AT_HWCAP2", 1),
    "__ARM_FEATURE_ATOMICS": ("AT_HWCAP", 8),
    "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC": ("AT_HWCAP", 10),
    "__ARM_FEATURE_QRDMX": ("AT_HWCAP", 12),
    "__ARM_FEATURE_COMPLEX": ("AT_HWCAP", 14),
    "__ARM_FEATURE_RCPC": ("AT_HWCAP", 15),
    "__ARM_FEATURE_SHA3": ("AT_HWCAP", 17),
    "__ARM_FEATURE_DOTPROD": ("AT_HWCAP", 20),
    "__ARM_FEATURE_FRINT": ("AT_HWCAP2", 8),
}


def needs(macros: Collection[str]) -> dict[str, tuple]:
    """The name of each feature that code compiled with these macros may use, and the arguments that ask for it."""
    return {macro.strip("_"): place for macro, place in (_X86 | _AARCH64).items() if macro in macros}
