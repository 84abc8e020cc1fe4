"""What verification says, of packages and exports alike."""

from collections.abc import Mapping, Sequence

from rnngen.compiler.syntax.tree import Source
from rnngen.errors import VerificationError

_MOST_SHOWN = 8


def passed(rows: Mapping[str, tuple[float, str]], condition: str = "") -> str:
    """Each row has a relative error, and the name of the array in which it was found, if that needs saying."""
    width = max(map(len, rows), default=0)
    lines = (f"  {title:{width}}  {error:.1e}  {name}".rstrip() for title, (error, name) in rows.items())
    return "\n".join([f"verified against the NumPy reference{condition}; largest relative errors:", *lines])


def unconfirmed(names: Sequence[str]) -> str:
    return (
        f"warning: could not verify {', '.join(names[:_MOST_SHOWN])}: on all values tried, the equations "
        "gave infinities or NaNs there, or lost their digits to rounding"
    )


def unrun(variants: Sequence[str]) -> str:
    return (
        f"warning: the code for {' and '.join(variants)} is in the package but is not verified, since neither this "
        "CPU nor qemu-user can run it; build on a CPU that has it to verify it"
    )


def nothing_confirmed(source: Source, dtype: str, tried: str) -> VerificationError:
    return VerificationError(
        f"could not verify {source.file}: {tried}, its equations gave infinities or NaNs, "
        f"or lost their digits to rounding in {dtype}; look at each log, sqrt, power and division"
    )


def failure(code: str, faults: Sequence[str]) -> VerificationError:
    more = [f"and {len(faults) - _MOST_SHOWN} more"] if len(faults) > _MOST_SHOWN else []
    heading = (
        f"verification failed: {code} disagrees with the NumPy reference, so nothing was written. "
        "This is a fault in rnngen or in the C compiler, not in the model."
    )
    return VerificationError("\n  ".join([heading, *faults[:_MOST_SHOWN], *more]))
