"""Models that between them use every kind of memory and routine, exported once, and a way to run C against them."""

import shutil
import subprocess

import numpy as np
import pytest

import rnngen
from rnngen.compiler.syntax import parse
from tests.emulators import emulator_for

MODELS = {
    "amp": """
H = 20
x[t]: input
U: param[4 * H]
W: param[4 * H, H]
v: param[H]
i, f, g, o = split(U * x[t] + W @ h[t-1], 4)
c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)
h[t] = sigmoid(o) * tanh(c[t])
y[t] = dot(v, h[t])
return y
""",
    "2-layer": '''
"""Awkward names, and text that must stay text: */ ??/ {{ 1 }}"""
flushing[t]: onehot[5]
steps: input[3]
I: onehot[4]
memset[t]: input[6]
target[t]: input
weights: param[3, 5]
int: param[3, 4]
y0: param[3, 3]
gamma: fixed[3]
σ: param
skew = y0 - y0.T
clock = tanh(y0 @ steps + int @ I)
step[0] = gamma * clock
step[t] = tanh(weights @ flushing[t] - weights @ flushing[t-2] + skew @ step[t-1] + 0.3 * step[t-5] * softplus(gamma))
class_[0] = σ
class_[t] = sigmoid(σ) * class_[t-1] + sum(step[t])
S[0] = skew
S[t] = 0.5 * S[t-1].T @ tanh(y0) + outer(step[t], memset[t-1][3:])
advance[t] = softmax(concat(cumsum(S[t] @ step[t]), repeat(sin(memset[t][1:3]), 2), abs(step[t])**1.5))
late[t] = 0.5 * late[t+1] + class_[t]
loss[t] = (late[t] - target[t])**2
return advance, class_, S, clock, skew
''',
}


def draw_weights(text, seed=0):
    random = np.random.default_rng(seed)
    declared = [each for each in parse(text, "m.rnn", {}).declarations.values() if each.kind in ("param", "fixed")]
    return {d.name: (random.uniform(-1, 1, d.shape) / np.sqrt(np.prod(d.shape[1:]))).astype("f4") for d in declared}


@pytest.fixture(scope="session")
def export_text(tmp_path_factory):
    def export(name, text, folder, weights=None, **options):
        file = tmp_path_factory.mktemp("model") / f"{name}.rnn"
        file.write_text(text, "utf-8")
        return rnngen.export(file, draw_weights(text) if weights is None else weights, folder, **options)

    return export


@pytest.fixture(scope="session")
def exports(tmp_path_factory, export_text):
    """A folder with amp and _2_layer, and the latter in float64 as random."""
    folder = tmp_path_factory.mktemp("exports")
    for name, text in MODELS.items():
        export_text(name, text, folder)
    export_text("random", MODELS["2-layer"], folder, dtype="float64")
    return folder


@pytest.fixture
def compiler(tool, tmp_path):
    """Given a command, gives a function that builds and runs a program. Skips where an empty one cannot be."""

    def checked(command):
        words = command.split()
        emulator = emulator_for(command)
        words += ["-static"] * bool(emulator)
        (tmp_path / "empty.c").write_text("#include <math.h>\nint main(void) { return 0; }\n", "utf-8")
        for trial in ([*words, "empty.c", "-o", "empty", "-lm"], [*emulator, tmp_path / "empty"]):
            if not shutil.which(trial[0]) or subprocess.run(trial, cwd=tmp_path, capture_output=True).returncode:
                pytest.skip(f"`{command}` does not work on this machine")

        def run(*arguments, given=b""):
            tool(*words, "-Wall", "-Wextra", "-Wpedantic", "-Werror", *arguments, "-o", "program", "-lm")
            return subprocess.run(
                [*emulator, tmp_path / "program"], input=given, capture_output=True, check=True
            ).stdout

        return run

    return checked


@pytest.fixture
def tool(tmp_path):
    """Runs a command in a scratch folder, requires that it succeeds with no warning, and returns what it printed."""

    def run(*command):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
        assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
        return result.stdout

    return run
