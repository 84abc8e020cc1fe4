"""Exports under other compilers, flags and processors: no warnings, right results, and the memory that they state."""

import platform
import re
import sys
from pathlib import Path

import pytest

from tests.emulators import ARM32_GCC

CONTRACT = Path(__file__).with_name("contract.c")
NAMES = ("amp", "_2_layer", "random")
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror", "-DRNNGEN_NO_MAIN")
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
SYMBOL_PREFIX = "_" if sys.platform == "darwin" else ""
CORTEX_M4 = ("arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")


def build(tool, exports, *command):
    tool(
        command[0],
        *STRICT,
        *command[1:],
        "-iquote",
        exports,
        CONTRACT,
        *sorted(exports.glob("*.c")),
        "-o",
        "contract",
        "-lm",
    )


def stated(exports, name, macro):
    """The bytes that the header gives for no vectors, aarch64 and x86."""
    before = (exports / f"{name}.h").read_text("utf-8").partition(f"#define {name}_{macro}")[0]
    return [
        *map(
            int,
            re.findall(r"(\d+) bytes without vectors, (\d+) with NEON or on WebAssembly and (\d+) on x86", before)[-1],
        )
    ]


@pytest.mark.parametrize(
    "command",
    [
        f"gcc -std=c11 -O3 {NATIVE}",
        f"gcc -Ofast {NATIVE}",
        "gcc -O1 -fsanitize=address",
        "g++ -std=c++17 -O2",
        f"clang -O2 {NATIVE}",
        f"clang -O2 -ffast-math {NATIVE}",
        "clang -std=c11 -O1 -fgnuc-version=0 -Wno-unused-function -Wno-literal-range",  # not as GNU C
    ],
)
def test_contract(tool, exports, tmp_path, command):
    build(tool, exports, *command.split())
    tool(tmp_path / "contract")


def test_contract_on_aarch64(tool, exports):
    build(tool, exports, "aarch64-linux-gnu-gcc", "-O2", "-static")
    tool("qemu-aarch64", "./contract")


def test_cpp_may_include_the_headers_with_other_flags(tool, exports, tmp_path):
    tool("gcc", "-O1", NATIVE, *STRICT, "-c", *exports.glob("*.c"))
    tool("g++", "-std=c++11", *STRICT, "-iquote", exports, CONTRACT, *tmp_path.glob("*.o"), "-o", "contract")
    tool(tmp_path / "contract")
    for name in NAMES:
        symbols = [line.split()[-2:] for line in tool("nm", f"{name}.o").splitlines()]
        public = {f"{SYMBOL_PREFIX}{name}_{function}" for function in ("reset", "run", "step")}
        assert {symbol for kind, symbol in symbols if kind == "T"} == public
        assert not [symbol for kind, symbol in symbols if kind in "bBdDC"]
        needed = {symbol for kind, symbol in symbols if kind == "U"}
        assert all(re.fullmatch(r"mem(set|cpy)|(sin|cos)f?|_.*", symbol) for symbol in needed), needed


def test_links_for_a_cortex_m4_without_padding(tool, exports, tmp_path):
    tool(*CORTEX_M4, *STRICT, "-Wdouble-promotion", "-c", exports / "amp.c")
    assert re.search(
        rf"^\S+ 0*{4 * (80 + 80 * 20 + 20)} r rnngen_amp_weights$", tool("arm-none-eabi-nm", "-S", "-td", "amp.o"), re.M
    )
    (tmp_path / "main.c").write_text("int amp_selftest(void);\nint main(void) { return amp_selftest(); }", "utf-8")
    tool(*CORTEX_M4, *STRICT, "--specs=nosys.specs", "main.c", "amp.o", exports / "amp_selftest.c", "-lm")
    assert "malloc" not in tool("arm-none-eabi-nm", "a.out")


@pytest.mark.parametrize(
    ("target", "command"),
    [
        (0, CORTEX_M4),
        (1, ("aarch64-linux-gnu-gcc", "-O2")),
        (1, (ARM32_GCC, "-O2", "-mfpu=neon")),
        (2, ("x86_64-linux-gnu-gcc", "-O3", "-march=x86-64-v4")),
    ],
)
def test_headers_state_the_memory(tool, exports, tmp_path, target, command):
    for name in NAMES[:2]:
        size = stated(exports, name, "STATE_BYTES")[target]
        (tmp_path / "sized.c").write_text(
            f'#include "{name}.c"\n_Static_assert({name}_STATE_BYTES == {size}, "");\n', "utf-8"
        )
        tool(*command, *STRICT, "-iquote", exports, "-fstack-usage", "-c", "sized.c")
        frames = [int(line.split("\t")[1]) for line in (tmp_path / "sized.su").read_text("utf-8").splitlines()]
        assert 0 < sum(frames) <= stated(exports, name, "STACK_BYTES")[target]
