"""What a plan is made for. Every choice that depends on the machine, or on how the code is called, reads it here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """It names no one CPU: a plan fixes the order of sums, and that should not change with the machine."""

    dtype: str
    gradients: bool = True
    one_row: bool = False  # one step of one sequence at a time, so that latency counts and not throughput
    fast_math: bool = False  # whether it may meet a C compiler that takes every value for finite
    widest_vector: int = 16  # elements; a multiple of this has no partial vector at its end, on any machine
    cache_elements: int = 2**17  # 512 KiB of float32: the L2 cache of the smaller of today's cores
    most_unrolled: int = 0  # elements in a loop that is marked for unrolling

    @property
    def widest_lanes(self) -> int:
        return self.widest_vector if self.dtype == "float32" else self.widest_vector // 2

    @property
    def safe_exponent(self) -> int:
        """The largest that leaves a gradient eight digits of room."""
        return {"float32": 70, "float64": 690}[self.dtype]


def live_target(dtype: str) -> Target:
    """That of a standalone export. At -O2, GCC keeps even a loop of two vectors, and so cannot interleave them."""
    return Target(dtype, gradients=False, one_row=True, fast_math=True, most_unrolled=32)
