"""Input past a limit is refused with that limit's figure, and input just inside it is accepted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rnngen import limits
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse

# The caps are far above what a refusal needs, and far below what doing the work would.
CAPPED = """
import sys
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from rnngen.errors import ModelError
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
try:
    analyse(parse(sys.stdin.read(), "m.rnn"))
except ModelError as error:
    print(error)
"""


def doubling(body, levels=40):
    functions = "".join(f"def f{n + 1}(v): return {body.replace('f', f'f{n}')}\n" for n in range(levels))
    return f"x: input\ndef f0(v): return v\n{functions}a = f{levels}(x)"


LAYER = "x[t]: input\n@layer\ndef f0(v): return v\n"
ONCE, TWICE = "p = f(v); return p", "p = f(v); q = f(p); return q"


def layers(body, levels):
    above = "".join(f"@layer\ndef f{n + 1}(v): {body.replace('f', f'f{n}')}\n" for n in range(levels))
    return f"{LAYER}{above}a = f{levels}(x)"


def imports(body, levels):
    """The files are given as the copies that a compiled model holds."""
    texts = ["return v", *(f"from . import f{n}; {body.replace('f', f'f{n}')}" for n in range(levels))]
    copies = "".join(f"# /// ./f{n}.rnn\n#| v[t]: input\n#| {text}\n# ///\n" for n, text in enumerate(texts))
    return f"{copies}from . import f{levels}\nx[t]: input\na = f{levels}(x)"


def loops(*counts, body="v = v"):
    heads = "".join(f"{' ' * depth}for k in range({count}):\n" for depth, count in enumerate(counts, 1))
    return f"x: input\ndef f(v):\n{heads}{' ' * len(counts)} {body}\n return v\na = f(x)"


def names(count):
    return ", ".join(f"p{n}" for n in range(count))


PAST = {
    "long file": ("a = 1\n#" + "x" * limits.FILE_BYTES, limits.FILE_BYTES),
    "long file of wide characters": ("a = 1\n#" + "α" * (limits.FILE_BYTES // 2), limits.FILE_BYTES),
    "brackets": ("a = " + "(" * 10_000 + "1" + ")" * 10_000, limits.NESTING),
    "calls": ("a = " + "tanh(" * (limits.NESTING + 1) + "1" + ")" * (limits.NESTING + 1), limits.NESTING),
    "signs": ("a = " + "-" * 10_000 + "1", limits.NESTING),
    "indices": ("v: param[2]\na = " + "v[" * 190 + "0" + "]" * 190, limits.NESTING),
    "slices": ("v: param[2]\na = " + "v[" * 190 + "0" + ":]" * 190, limits.NESTING),
    "transposes": ("a = eye(2)" + ".T" * 1000, limits.NESTING),
    "chain of functions": (doubling("f(v)", 1000), limits.NESTING),
    "functions that double": (doubling("f(v) + f(v)"), limits.OPERATIONS),
    "functions that double and compute nothing": (doubling("f(f(v))"), limits.OPERATIONS),
    "many names for one long value": (
        f"x: input\n{names(5000)} = split(concat({'x, ' * 5000}), 5000)",
        limits.OPERATIONS,
    ),
    "many names for one long call": (
        doubling("f(v) + f(v)", 11) + f"\n{names(2000)} = split(repeat(f11(x), 2000), 2000)",
        limits.OPERATIONS,
    ),
    "long chain": (LAYER + "a = chain(f0, 10**9)(x)", limits.OPERATIONS),
    "chain of chains": (LAYER + "a = chain(chain(f0, 1000), 1000)(x)", limits.OPERATIONS),
    "chains of nothing": (LAYER + "a = chain(chain(chain(f0, 0), 1000), 1000)(x)", limits.OPERATIONS),
    "layers that double": (layers(TWICE, 30), limits.OPERATIONS),
    "imports that double": (imports(TWICE, 30), limits.OPERATIONS),
    "layers in layers": (layers(ONCE, 1000), limits.LAYER_DEPTH),
    "reversals in layers": (layers(f"p = {'reverse(' * 30}f{')' * 30}(v); return p", 30), limits.LAYER_DEPTH),
    "imports in imports": (imports(ONCE, 1000), limits.LAYER_DEPTH),
    "long loop": (loops(10**8), limits.OPERATIONS),
    "loops in loops": (loops(1000, 1000, 1000), limits.OPERATIONS),
    "loop of text": (loops(90_000, body="'';" * 50_000), limits.OPERATIONS),
    "boundary steps": ("a[t] = a[t-1]\na[-10**9:1] = 1", limits.DELAY),
    "elements of boundary steps": ("a[t] = a[t-2**16] + ones(2**20)\na[1 - 2**16:1] = 1", limits.ELEMENTS),
    "tower of powers": ("a = 9**9**9", limits.NUMBER_BITS),
    "tiny power": ("a = 0.5**10**9", limits.NUMBER_BITS),
    "one bit too many": (f"a = 2**{limits.NUMBER_BITS}", limits.NUMBER_BITS),
    "exponent": ("a = 1e999999999", limits.NUMBER_BITS),
    "digits": ("a = " + "9" * 10_000, limits.NUMBER_BITS),
    "squares": ("a0 = 3\n" + "".join(f"a{n + 1} = a{n} * a{n}\n" for n in range(60)), limits.NUMBER_BITS),
    "size": ("H = 10**9\na: param[H]", limits.AXIS),
    "one element too long": (f"v: input[{limits.AXIS}]\na = concat(v, 1)", limits.AXIS),
    "identity": ("a = eye(10**9)", limits.AXIS),
    "repeats": ("a = repeat(repeat(1, 2**20), 2**20)", limits.AXIS),
    "matrix": ("a: param[2**20, 2**20]", limits.ELEMENTS),
    "parameters together": ("a: param[2**14, 2**14]\nb: param[2]", limits.ELEMENTS),
    "outer product": ("v: input[2**20]\na = outer(v, v)", limits.ELEMENTS),
    "axes declared": ("a: param[1, 1, 1, 1, 1, 1, 1]", limits.RANK),
    "axes of a reshape": ("a = reshape(1, " + "1, " * 5000 + ")", limits.RANK),
    "axes added": ("a = eye(2)[" + "None, " * 5000 + "]", limits.RANK),
    "axes stacked": ("a = " + "[" * 7 + "1" + "]" * 7, limits.RANK),
    "axes of an einsum": ('S = ones(2, 2, 2, 2)\na = einsum("abcd,efgh", S, S)', limits.RANK),
    "operands of an einsum": (f'a = einsum("{"," * 4999}", {"1, " * 5000})', limits.EINSUM_OPERANDS),
    "a product inside an einsum": ('v = ones(2**15)\na = einsum("i,j,k->ijk", v, v, v)', limits.ELEMENTS),
    "zeros": ("a = zeros(2**10, 2**10, 2**10)", limits.ELEMENTS),
    "range": ("a = arange(-2**20, 2**20)", limits.AXIS),
    "padding": ("a = pad(ones(2), 2**20, 0)", limits.AXIS),
    "windows of a convolution": ("a = conv(ones(64, 512, 512), ones(1, 64, 31, 31))", limits.ELEMENTS),
    "a recurrence of many guesses": (
        "".join(f"p{n}[t] = ones(2**20, {2**10 + n}) @ p{n}[t-1]\n" for n in range(1000)) + "a = p0",
        limits.ELEMENTS,
    ),
    "delayed steps": ("x[t]: input[2**20]\na[t] = x[t-1000]", limits.ELEMENTS),
    "delay": ("x[t]: input\na[t] = x[t-10**6]", limits.DELAY),
    "look-ahead in two parts": (f"x[t]: input\na[t] = x[t+{limits.DELAY}+1]", limits.DELAY),
}
INSIDE = {
    "file": "a = 1\n#" + "x" * (limits.FILE_BYTES - 100),
    "calls": "a = " + "tanh(" * (limits.NESTING - 1) + "1" + ")" * (limits.NESTING - 1),
    "operations": doubling("f(v) + f(v)", 11),
    "chain": LAYER + "a = chain(f0, 1000)(x)",
    "layers": layers(ONCE, limits.LAYER_DEPTH - 1),
    "imports": imports(ONCE, limits.LAYER_DEPTH - 1),
    "loops": loops(30, 30, body="v = tanh(v)"),
    "number": f"a = 2**{limits.NUMBER_BITS - 1}",
    "axis": f"a: input[{limits.AXIS}]",
    "elements": f"a: param[2**14, {limits.ELEMENTS} // 2**14]",
    "axes": f"a = ones({'2, ' * limits.RANK})",
    "operands": f'v = [1]\na = einsum("{",".join("i" * limits.EINSUM_OPERANDS)}", {"v, " * limits.EINSUM_OPERANDS})',
    "delay": f"x[t]: input\na[t] = x[t-{limits.DELAY}]",
}


@pytest.mark.parametrize("case", PAST)
def test_past_a_limit_is_refused_within_caps_on_time_and_memory(case):
    text, limit = PAST[case]
    command = [sys.executable, "-X", "utf8", "-c", CAPPED]
    result = subprocess.run(command, input=text + "\nreturn a", capture_output=True, encoding="utf-8", timeout=600)
    assert re.match(r"\w+\.rnn:\d+:\d+: ", result.stdout), result.stderr
    assert re.search(rf"limit of .*\b{limit}\b", result.stdout)
    assert len(re.sub(".*which is called here\n", "", result.stdout)) < 1000


@pytest.mark.parametrize("case", INSIDE)
def test_inside_a_limit_is_accepted(case):
    assert list(analyse(parse(INSIDE[case] + "\nreturn a")).outputs) == ["a"]


def test_a_deep_language_model_is_inside_the_limits():
    text = (Path(__file__).parents[2] / "examples/models/language_model.rnn").read_text(encoding="utf-8")
    assert "blocks.23.channels.W" in parse(text, settings={"LAYERS": 24}).declarations
