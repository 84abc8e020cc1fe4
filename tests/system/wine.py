"""Runs a Windows Python under Wine, with a Linux cross compiler behind the compiler that it finds.

    python -m tests.system.wine zig -m rnngen build lstm    # the compiler, zig or gcc, and then Python's arguments

Zig's own Windows build cannot lock its cache under Wine 8.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rnngen.compiler.native import zig

ROOT = Path(__file__).parents[2]
PYTHON = Path(sys.prefix, "wine", "python", "python.exe")
COMPILERS = {
    "zig": [*(zig.installed() or ["ziglang"]), "-target", "x86_64-windows-gnu"],
    "gcc": ["x86_64-w64-mingw32-gcc"],
}


def obstacle(compiler):
    missing = [tool for tool in ("wine", *COMPILERS["gcc"], COMPILERS[compiler][0]) if not shutil.which(tool)]
    return f"needs {missing[0]}" if missing else None if PYTHON.exists() else "needs .ci/windows-python to be run"


def windows_path(path):
    return f"Z:{path}".replace("/", "\\")


def python(compiler, arguments, folder, **options):
    """`folder` keeps the Windows system from one run to the next."""
    prefix, requests, programs = folder / "windows", folder / "requests", folder / compiler
    # Zig is found as its package, and GCC on the path.
    proxy = programs / ("ziglang/zig.exe" if compiler == "zig" else "gcc.exe")
    if not proxy.exists():
        proxy.parent.mkdir(parents=True)
        requests.mkdir(exist_ok=True)
        (proxy.parent / "__init__.py").touch()
        source = Path(__file__).with_name("compiler_proxy.c")
        subprocess.run([*COMPILERS["gcc"], "-municode", source, "-o", proxy], check=True)
    settings = {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEPATH": windows_path(programs),
        "PYTHONPATH": f"{windows_path(ROOT)};{windows_path(programs)}",
        "COMPILER_REQUESTS": windows_path(requests),
        "LC_ALL": "C.UTF-8",  # for the names of files. Windows' code page is then 1252
    }
    own = {
        name: text for name, text in os.environ.items() if not re.match("CC$|RNNGEN_|XDG_|ZIG_|PYTEST_|PYTHON", name)
    }
    try:
        with _serving(COMPILERS[compiler], requests, prefix, zig.environment(folder)):
            pipes = {"input": b"", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}  # Python takes no others
            return subprocess.run(["wine", PYTHON, *arguments], env=own | settings, **pipes, **options)
    finally:
        subprocess.run(["wineserver", "--kill"], env=own | settings)


@contextlib.contextmanager
def _serving(command, requests, prefix, environment):
    done = threading.Event()

    def linux_path(word):
        drive = re.match(r"(-I)?([A-Za-z]):[\\/](.*)", word)
        root = drive and (prefix / "dosdevices" / f"{drive[2].lower()}:").resolve()
        return f"{drive[1] or ''}{root / drive[3].replace(chr(92), '/')}" if drive else word

    def answer(request, words):
        arguments = map(linux_path, words[words[0] == "cc" :])
        result = subprocess.run(
            [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
        )
        request.with_suffix(".answer").write_bytes(bytes([result.returncode != 0]) + result.stdout)
        request.with_suffix(".answer").rename(request.with_suffix(".reply"))

    def listen():
        while not done.wait(0.005):
            for request in requests.glob("*.request"):
                words = request.read_bytes().decode("utf-16-le").split("\0")[:-1]
                request.unlink()
                pool.submit(answer, request, words)

    with ThreadPoolExecutor(8) as pool:
        pool.submit(listen)
        try:
            yield
        finally:
            done.set()


if __name__ == "__main__":
    if reason := obstacle(sys.argv[1]):
        sys.exit(reason)
    result = python(sys.argv[1], sys.argv[2:], PYTHON.parents[1])
    sys.stdout.buffer.write(result.stdout)
    sys.exit(result.returncode)
