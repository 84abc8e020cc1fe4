"""Other compilers, those for other processors among them, and what runs their programs here."""

from pathlib import Path

from rnngen.compiler.native import zig

ZIG = [*(zig.installed() or ["ziglang"]), *zig.FLAGS]
WASM = "clang --target=wasm32-wasi"
ARM32_GCC = "arm-linux-gnueabihf-gcc"
ARM32_CLANG = "clang --target=arm-linux-gnueabihf"
NODE = ["node", "--no-warnings", str(Path(__file__).with_name("run_wasi.cjs"))]


def emulator_for(command):
    """The words that go before a program that `command` linked statically."""
    emulators = {"aarch64": ["qemu-aarch64"], "arm-linux": ["qemu-arm"], "wasm32": NODE}
    return next((words for target, words in emulators.items() if target in command), [])
