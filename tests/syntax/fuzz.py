"""Fuzzes the front of the compiler: any text must give a model or a located `ModelError`, and quickly.

    pip install atheris
    python tests/syntax/fuzz.py /tmp/corpus -max_total_time=1800

The folder starts from the shipped models and keeps what the fuzzer learns. Any other outcome stops the run and
leaves its input in a `crash-*` or `timeout-*` file; add it to test_errors.py. Further flags are libFuzzer's.
"""

import ast
import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rnngen"]):
    from rnngen import limits
    from rnngen.compiler.adjoints import objectives
    from rnngen.compiler.derivation import differentiate
    from rnngen.compiler.derivation.check import check_adjoint
    from rnngen.compiler.model import analyse
    from rnngen.compiler.model.check import check_model
    from rnngen.compiler.stabilise import stabilise
    from rnngen.compiler.syntax import parse
    from rnngen.compiler.syntax.imports import shipped
    from rnngen.compiler.syntax.vocabulary import CALLABLE
    from rnngen.errors import ModelError

ROOT = Path(__file__).parents[2]
SEEDS = [*ROOT.glob("rnngen/models/*.rnn"), *ROOT.glob("examples/models/*.rnn")]
# Small, so that most mutations land on the construct. The copy at the end stands for a file beside the model.
LAYERED = """
from . import cell
x[t]: input[2] | None
y[t]: onehot[3] | None
E: param[3, 2](min=-1, max=1) = 0
def halve(v, n=2):
    for k in range(n):
        v += -v / (k + 2)
    return v
@layer
def both(a, w=1):
    W: param[len(a), a.shape[0]]
    s[-2:1] = w
    s[t] = halve(W @ a[t-1]) + s[t-3]
    r = reverse(cell)(s, G=2)
    return dropout(r, 0.5)
h = chain(both, 2)(x[t] * observed(x[t]) + E[y[t-1]], w=E[0][0])
i[t] = where(observed(y[t]) and 1 < t <= T, argmax(y[t]), sample(E @ h[t]))
loss[t] = dot(one_hot(i[t], 3), E @ h[t] + noise(3))
assert h.0.s[t] == h.1.s[t]
return i, h
# /// ./cell.rnn
#| D = 1
#| G = 1
#| u[t]: input[D] | None
#| c[t] = G * tanh(u[t] + c[t-1])
#| return c
# ///
"""
ATOMS = (
    *("0", "1", "-1", "2", "0.5", "1e50", "1e-400", "2**20", "10**400", "1j", "True", "None", "...", "''", "()"),
    *("t", "T", "pi", "loss", "eye(3)", "orthogonal()", "[]", "[[1, 2], [3, 4]]", "ones(2, 1, 3)", "arange(1, 4)"),
)
# Each $ becomes an expression that the file already has, each # one of its names, F a built-in function,
# ? a small whole number, ~ the subscripts of an einsum's operand, ^ a shipped model and & a layer.
EXPRESSIONS = (
    *("F($)", "F($, $)", "F($, 2)", "F($, $, $)", "F($, axis=$)", "sum($, axis=0)", "where($ > $, $, $)"),
    *("uniform($, $)", "normal($)", "#($)", "$ + $", "$ - $", "$ * $", "$ / $", "$ ** $", "$ @ $", "$ // $"),
    *("$ % $", "-$", "$.T", "$, $", "$[$]", "$[0]", "$[:$]", "$[1:]", "$[:, None]", "$[None, :]", "#", "#[t]"),
    *("#[t-1]", "#[t+1]", "#[t-$]", "#[T]", "#[1]", "*$", "1 / (1 + exp($))", "log(1 - $)", "split($, 2)[0]"),
    *("[$]", "[$, $]", "F([$, $])", "F($, $, axis=?)", "F($, axis=?)", "F($, axis=(?, ?), keepdims=True)", "F($, ?)"),
    *("F($, ?, ?)", "F($, ?, ?, ?)", "F(?, ?)", "$[..., None]", "$[None]", "$[..., ?]", "$[?:?:?]", "$[::?]"),
    *("reshape($, ?, -1)", "reshape($, -1)", "pad($, ?, ?, axis=?)", "split($, ?, axis=?)[0]", "arange(?, ?, ?)"),
    *("einsum('~->~', $)", "einsum('~,~->~', $, $)", "einsum('~,~', $, $)", "einsum('~,~,~->~', $, $, $)"),
    *("conv($, $, padding=?)", "conv($, $, ?, ?, ?, ?)", "conv($, ones(2, 1, 2), stride=(?,), padding='same')"),
    *("$ == $", "$ != $", "$ and $", "$ or $", "not $", "$ < $ <= $", "len($)", "$.shape[?]", "#.#", "#.?.#"),
    *("observed($)", "argmax($)", "$[argmax($)]", "$[?, sample($)]", "one_hot($, ?)", "noise(?)", "dropout($, $)"),
    *("&($)", "&($, $)", "&($, #=$)", "reverse($)", "chain($, ?)", "range($)", "range(?, ?, ?)", "$ | None"),
)
STATEMENTS = (
    *("# = $", "#[t] = $", "#[0] = $", "#[T+1] = $", "#, # = $", "loss = sum($)", "loss[t] = sum($)", "new = $"),
    *("new[t] = $", "return #, #", "#: param[$]", "new: param[$, $] = $", "new: fixed = $", "new[t]: onehot[$]"),
    *("new: input[$]", "assert $ == $", "assert grad($) == $", "def new(#, #=$): return $"),
    *("new: param[?, $, ?]", "#[0] = zeros(?, $, ?)", "[#, new] = [$, $]", "F = $", "def F(new): return $"),
    *("import ^", "import ^ as #", "from . import #", "import ^ as cell; new = cell($)", "new = &($)", "# += $"),
    *("new, #[t] = &($, $)", "new = reverse(&)($)", "new = chain(&, ?)($, #=$)", "#[?:1] = $", "#[-$:$] = $"),
    *("new[t]: input[$] | None", "new: param[?](min=$, max=$) = $", "for # in range($): # = $", "assert #.# == $"),
    *("@layer\ndef new(#): return $", "@layer\ndef new(#, #=$):\n    #[t] = $\n    return #, $"),
    "def new(#):\n    for k in range(?, ?):\n        # = $\n    return $",
)


def check(data):
    try:
        written = analyse(parse(data.decode(errors="surrogateescape"), "m.rnn"))
        check_model(written)
        stable = stabilise(written)
        for objective in objectives(written):
            check_adjoint(differentiate(stable, objective))
    except ModelError as error:
        assert error.span and error.span.file.endswith(".rnn") and str(error).startswith(f"{error.span}: ")


def mutate(data, max_size, seed):
    """Random bytes rarely get past Python's grammar, so most mutations swap whole expressions and statements."""
    rng = random.Random(seed)
    try:
        tree = ast.parse(re.sub(rb"(?<=[a-z])\.\d", b"._", data))  # Python cannot read h.0.W
        parts = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
        names = [node.id for node in parts if isinstance(node, ast.Name)]
        if not names or rng.random() < 0.2:
            return atheris.Mutate(data, max_size)
        part = rng.choice(parts)
        layers = [node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
        layers += [node.name for node in ast.walk(tree) if getattr(node, "decorator_list", None)]
        fillers = {
            "$": lambda: (
                f"({rng.choice(ATOMS) if rng.random() < 0.2 else ast.unparse(rng.choice([part, *parts[-9:]]))})"
            ),
            "#": lambda: rng.choice(names),
            "?": lambda: str(rng.randint(-2, 3)),
            "~": lambda: rng.choice(["", "...", "..."]) + "".join(rng.choices("ijk", k=rng.randint(0, 3))),
            "^": lambda: rng.choice(shipped()),
            "&": lambda: rng.choice(layers or names),
            "F": lambda: rng.choice(list(CALLABLE)),
        }

        def fill(forms):
            return "".join(fillers[c]() if c in fillers else c for c in rng.choice(forms)).encode()

        lines = data.split(b"\n")
        if rng.random() < 0.1:
            del lines[rng.randrange(len(lines))]
        elif rng.random() < 0.2:
            place = rng.choice([node for node in ast.walk(tree) if isinstance(node, ast.stmt)])
            lines[place.lineno - 1 : place.lineno - 1] = [
                b" " * place.col_offset + line for line in fill(STATEMENTS).split(b"\n")
            ]
        else:
            line = lines[part.lineno - 1]
            lines[part.lineno - 1] = line[: part.col_offset] + fill([*EXPRESSIONS, "$"]) + line[part.end_col_offset :]
        return b"\n".join(lines)[:max_size]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return atheris.Mutate(data, max_size)


if __name__ == "__main__":
    limits.OPERATIONS = 2000  # so that a timeout is a fault, and not a chain of a hundred layers
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for path in SEEDS:
        (corpus / path.name).write_bytes(path.read_bytes())
    (corpus / "layered.rnn").write_text(LAYERED, "utf-8")
    atheris.Setup([sys.argv[0], "-timeout=30", "-max_len=4096", *sys.argv[1:]], check, custom_mutator=mutate)
    atheris.Fuzz()
