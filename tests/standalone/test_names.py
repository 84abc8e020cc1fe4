"""An export beside other code: in one translation unit, and with names that C or C++ already has."""

import re

import pytest

KEYWORDS = """typename concept requires decltype noexcept typeid consteval constinit co_await co_yield bitand compl
xor_eq not_eq static_cast char8_t typeof_unqual defined offsetof"""
MACROS = "I PI B0 small near CR0 EOF errno"
OWN = "weights advance clock fill a_forward a_delay open read_inputs VIEW_x run OK"
HOST = """#ifndef __cplusplus
#include <complex.h>
#endif
#include <stdio.h>
#include <termios.h>
#include <time.h>
#define PI 3.14
#define small char
#define near
#define PAD(n) (n + 1)
typedef int real;
"""


@pytest.mark.parametrize("command", ["gcc -std=c11", "clang", "g++ -std=c++17"])
def test_exports_share_a_translation_unit_with_each_other_and_with_other_code(compiler, exports, tmp_path, command):
    files = [*sorted(exports.glob("*.h")), *sorted(exports.glob("*.c"), reverse=command == "clang")]
    (tmp_path / "all.c").write_text(
        HOST
        + "".join(f'#include "{file}"\n' for file in files)
        + "enum { LANES = 1, VECTOR_BYTES, STEPS }; static const real vec = PAD(1), begin = 3;\n"
        + "static const double endless = INFINITY;\n"
        + "int main(void) { return amp_selftest() + _2_layer_selftest() + random_selftest() + (vec + begin != 5) + "
        + "(endless < 0); }\n",
        "utf-8",
    )
    compiler(command)("-DRNNGEN_NO_MAIN", "all.c")


def test_so_do_exports_with_draws_gaps_indices_and_matrix_functions(export_text, compiler, tmp_path):
    text = "x[t]: input[2] | None\nS = eye(2) + outer(x, x)\ny = solve(S, noise(2)) + logdet(S) * cholesky(S)[0] / t\n"
    exports = [export_text(name, f"{text}i = sample(dropout(y, 0.5))\nreturn y, i", tmp_path) for name in "ab"]
    includes = "".join(f'#include "{export.source}"\n#include "{export.selftest}"\n' for export in exports)
    (tmp_path / "all.c").write_text(
        HOST + includes + "int main(void) { return a_selftest() + b_selftest(); }\n", "utf-8"
    )
    compiler("gcc")("-DRNNGEN_NO_MAIN", "all.c")


@pytest.mark.parametrize("compiler_name", ["gcc", "clang"])
def test_code_after_an_export_keeps_its_own_flags(tool, exports, tmp_path, compiler_name):
    (tmp_path / "after.c").write_text(
        f'#include "{exports}/amp.c"\nfloat after(float x) {{ return x - x; }}\n', "utf-8"
    )
    assembly = tool(compiler_name, "-O1", "-ffast-math", "-S", "-o", "-", "after.c")
    assert not re.search(r"\t(v?subss|fsub)", assembly.partition("after:")[2].partition("ret")[0])


@pytest.mark.parametrize(("name", "role"), [("typename", "output"), ("output", "output"), ("concept", "input")])
def test_any_name_compiles_as_c_and_as_cpp(export_text, compiler, tmp_path, name, role):
    words = f"{KEYWORDS} {MACROS} {OWN}".split()
    if role == "output":
        lines = ["x[t]: input[2]", *(f"{word}[t] = x[t] + {word}[t-1] / 2" for word in words)]
        text = "\n".join([*lines, f"return {', '.join(words)}"])
    else:
        text = "\n".join([*(f"{word}[t]: input" for word in words), f"y[t] = {' + '.join(words)}", "return y"])
    export = export_text(name, text, tmp_path)
    sizes = " + ".join(f"{name}_{word}_SIZE" for word in words)
    (tmp_path / "all.c").write_text(
        f'{HOST}#include "{export.source}"\n#include "{export.selftest}"\n'
        f"int main(void) {{ small wrong = PI < 3 || {sizes} == 0; return wrong || {name}_selftest(); }}\n",
        "utf-8",
    )
    compiler("gcc")("-DRNNGEN_NO_MAIN", "all.c")
    compiler("g++ -std=c++20")("-Wno-pedantic", export.source, export.selftest)


def test_sizes_may_have_any_name_and_differ_between_exports(export_text, compiler, tmp_path):
    words = f"H n i x_run floor y0 index weights multiply LANES STEP {MACROS}".split()
    for name, size in (("x", 2), ("y", 3)):
        inputs = (f"{word} = {size}\nu{number}[t]: input[{word}]" for number, word in enumerate(words))
        terms = " + ".join(f"u{number}[t]" for number in range(len(words)))
        export_text(name, "\n".join([*inputs, f"h[t] = h[t-1] / 2 + {terms}", "return h"]), tmp_path)
    includes = "".join(f'#include "{file}.c"\n' for file in ("x", "y", "x_selftest", "y_selftest"))
    main = "enum { H = 7 };\nint main(void) { return x_selftest() + y_selftest() + (PI < 3) + H - 7; }\n"
    (tmp_path / "all.c").write_text(HOST + includes + main, "utf-8")
    compiler("gcc")("-DRNNGEN_NO_MAIN", "all.c")


@pytest.mark.parametrize("flags", ["-fvisibility=hidden", "-flto -fvisibility=internal"])
def test_hidden_symbols_do_not_stop_verification(export_text, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("CFLAGS", flags)
    assert export_text("m", "x[t]: input\ny[t] = 2 * x[t]\nreturn y", tmp_path).errors == {"y": 0}


def test_steps_too_long_for_one_function_share_a_translation_unit(export_text, compiler, tmp_path):
    layers = "".join(f"W{n}: param[3, 3]\nh{n + 1}[t] = W{n} @ h{n}[t] + h{n + 1}[t-1] / 4\n" for n in range(30))
    text = f"h0[t]: input[3]\n{layers}return h30"
    exports = [export_text(name, text, tmp_path, loadable=name == "b") for name in "ab"]
    assert "NOT_INLINED static" in exports[0].source.read_text("utf-8")
    includes = "".join(f'#include "{export.source}"\n#include "{export.selftest}"\n' for export in exports)
    (tmp_path / "all.c").write_text(includes + "int main(void) { return a_selftest() + b_selftest(); }\n", "utf-8")
    compiler("gcc -O2")("-DRNNGEN_NO_MAIN", "all.c")
