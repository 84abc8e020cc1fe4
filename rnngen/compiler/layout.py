"""Where the files of a generated package go.

The model's own files and the binary are at the top, and the runtime that all models share is in one subfolder.
A file's name is its path within the package, with `/`.
"""

from collections.abc import Mapping
from pathlib import Path

RUNTIME = "runtime"
CONFIG = "config.h"  # the only file of the model's that the runtime includes


def in_runtime(name: str) -> bool:
    return name.startswith(f"{RUNTIME}/")


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
