"""What makes a built package an entry of the cache: its warning, its bytecode, and a checksum of every file.

An entry is checked before any of it runs, since loading a binary that is cut short ends the process.
"""

import contextlib
import hashlib
import json
from pathlib import Path

_WARNING, CHECKSUMS, _BYTECODE = "warning.txt", "checksums.json", "__pycache__"


def seal(folder: Path, warning: str | None) -> None:
    import compileall
    from py_compile import PycInvalidationMode

    (folder / _WARNING).write_text(warning or "", "utf-8")
    # Hits are then quick even where Python writes no bytecode itself, and Python never rewrites this kind.
    compileall.compile_dir(folder, force=True, quiet=2, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in folder.rglob("*") if path.is_file()}
    (folder / CHECKSUMS).write_text(json.dumps(checksums, indent=0), "utf-8")


def is_sound(folder: Path) -> bool:
    """Whether its files are as they were sealed. Other bytecode is removed, and Python does without."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        checksums = dict(json.loads((folder / CHECKSUMS).read_bytes()))
        for path in folder.glob(f"**/{_BYTECODE}/*.pyc"):
            with contextlib.suppress(FileNotFoundError):  # another process has removed it
                if _checksum(path) != checksums.get(path.relative_to(folder).as_posix()):
                    path.unlink()
        needed = {name: checksum for name, checksum in checksums.items() if _BYTECODE not in Path(name).parts}
        return bool(needed) and all(_checksum(folder / name) == checksum for name, checksum in needed.items())
    return False


def warning_of(folder: Path) -> str:
    """What its verification warned of, which holds for every hit."""
    return (folder / _WARNING).read_text("utf-8")


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
