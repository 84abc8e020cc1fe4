"""Input past a limit is refused with that limit's figure, and input just inside it is accepted."""

import re
import subprocess
import sys

import pytest

from rnngen import limits
from rnngen.model import analyse
from rnngen.syntax import parse

# The caps are far above what a refusal needs, and far below what doing the work would.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from rnngen.errors import ModelError
from rnngen.model import analyse
from rnngen.syntax import parse
try:
    analyse(parse(sys.stdin.read(), "m.rnn"))
except ModelError as error:
    print(error)
"""


def doubling(body, levels=40):
    functions = "".join(f"def f{n + 1}(v): return {body.replace('f', f'f{n}')}\n" for n in range(levels))
    return f"x: input\ndef f0(v): return v\n{functions}a = f{levels}(x)"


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
    result = subprocess.run(command, input=text + "\nreturn a", capture_output=True, encoding="utf-8")
    assert result.stdout.startswith("m.rnn:"), result.stderr
    assert re.search(rf"limit of .*\b{limit}\b", result.stdout)
    assert len(result.stdout) < 1000


@pytest.mark.parametrize("case", INSIDE)
def test_inside_a_limit_is_accepted(case):
    assert list(analyse(parse(INSIDE[case] + "\nreturn a")).outputs) == ["a"]
