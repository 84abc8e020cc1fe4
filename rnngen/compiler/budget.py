"""The clock of a proof. It runs through the compiler's stages too, since on a large model those take seconds.

Every walk over a graph calls `check_time`, and so does every loop whose work is not bounded by the file's size.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """The time that was allowed has passed."""


class TooLarge(Exception):
    """A polynomial has passed `limits.PROOF_TERMS`, or a sample is too large to run."""


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


def check_time() -> None:
    if seconds_left() <= 0:
        raise OutOfTime


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Allow this long, or what an enclosing block has left if that is less."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)
