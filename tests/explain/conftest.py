"""Models for the tests of `derive`, and an oracle that shares only the parser and the shapes with it.

The oracle evaluates a file's equations step by step in NumPy, and takes each `grad` by a complex step.
"""

from pathlib import Path

import numpy as np
import pytest

from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from tests.explain.operations import OPERATIONS

AWKWARD = {path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("models/*.rnn"))}
CONVOLVED = {name: AWKWARD.pop(name) for name in list(AWKWARD) if "conv(" in AWKWARD[name]}  # not all lines are claims
READ_OUTS = {
    "labels": "target[t]: onehot[2]\nRead: param[2, H]\nout = Read @ h[t]\nloss[t] = -sum(target * log(softmax(out)))",
    "last": "target: input[H]\nloss = sum((h[T] - target)**2)",
}
STEP = 1e-40


class Oracle:
    """One random sequence of a model."""

    def __init__(self, source, length, shapes=None, given=None, nudge=(None, None)):
        self.source, self.length, self.nudge = source, length, nudge
        self.shapes = shapes or {name: node.shape for name, node in analyse(source).values.items()}
        self.given = given or dict(self.draw(np.random.default_rng(length)))
        self.known, self.gradients = {}, {}

    def draw(self, rng):
        for name, declared in self.source.declarations.items():
            for t in range(1, self.length + 1) if declared.per_step else [None]:
                if declared.kind == "onehot":
                    yield (name, t), np.eye(*declared.shape)[rng.integers(*declared.shape)]
                else:
                    yield (name, t), rng.uniform(-0.8, 0.8, declared.shape)

    def value(self, name, t):
        if t is not None and not 1 <= t <= self.length:
            boundary = (self.source.before if t < 1 else self.source.after).get(name)
            return np.zeros(self.shapes[name]) + (self.evaluate(boundary.value, None) if boundary else 0)
        found = self.given[name, t] if (name, t) in self.given else self.evaluate(self.source.equations[name].value, t)
        return found + self.nudge[1] if (name, t) == self.nudge[0] else found

    def loss(self):
        steps = range(1, self.length + 1) if self.source.is_series("loss") else [None]
        return sum(self.value("loss", t) for t in steps)

    def grad(self, name, t):
        if (name, t) not in self.gradients:
            self.gradients[name, t] = result = np.zeros(self.shapes[name])
            for index in np.ndindex(result.shape):
                nudge = np.zeros(result.shape, complex)
                nudge[index] = 1j * STEP
                nudged = Oracle(self.source, self.length, self.shapes, self.given, ((name, t), nudge))
                result[index] = nudged.loss().imag / STEP
        return self.gradients[name, t]

    def place(self, expr, t):
        if expr.op == "step":
            return expr.attr[0], t + expr.attr[1]
        return expr.attr, {"name": None, "first": 1, "last": self.length}[expr.op]

    def evaluate(self, expr, t):
        if (expr, t) not in self.known:
            with np.errstate(all="ignore"):
                self.known[expr, t] = np.asarray(self.compute(expr, t), complex)
        return self.known[expr, t]

    def compute(self, expr, t):
        match expr.op:
            case "name" | "step" | "first" | "last":
                return self.value(*self.place(expr, t))
            case "grad":
                return self.grad(*self.place(expr.args[0], t))
            case "total":
                return sum(self.evaluate(expr.args[0], step) for step in range(1, self.length + 1))
            case "number":
                return float(expr.attr)
            case "length":
                return self.length
            case "time":
                return self.length + 1 - t if expr.attr else t
            case "index":
                return self.evaluate(expr.args[0], t)[expr.attr]
        constants = expr.attr if isinstance(expr.attr, dict) else {}
        return OPERATIONS[expr.op](*(self.evaluate(arg, t) for arg in expr.args), **constants)

    def holds(self, claim):
        sides = ([self.evaluate(side, t) for side in (claim.left, claim.right)] for t in range(1, self.length + 1))
        return all(np.allclose(left, right, rtol=1e-8, atol=1e-10) for left, right in sides)


def pasted(text, claims, settings=None):
    return parse(text + "".join(f"\nassert {claim}" for claim in claims), settings=settings)


def false_claims(text, claims, settings=None, lengths=(1, 2, 4)):
    source = pasted(text, claims, settings)
    oracles = [Oracle(source, length) for length in lengths]
    return [claim.text for claim in source.claims if not all(oracle.holds(claim) for oracle in oracles)]


def cell_with_loss(name, read_out="labels"):
    text = read_model(name).text
    return text if name == "elman" else f"{text}\n{READ_OUTS[read_out]}\n"


def small_sizes(text):
    """Settings that make each of a catalogue cell's sizes tiny."""
    source = parse(text)
    whole = {name: source.equations[name].value for name in source.constants}
    sizes = [name for name, value in whole.items() if value.op == "number" and value.attr > 2 and value.attr % 1 == 0]
    return {name: {"H": 4, "D": 3}.get(name, 2) for name in sizes}


@pytest.fixture(scope="session")
def kit():
    """The helpers above. Test files cannot import one another."""
    return type("Kit", (), {name: staticmethod(value) for name, value in globals().items() if name[0] != "_"})


def pytest_generate_tests(metafunc):
    if "cell" in metafunc.fixturenames:
        # The gradient by a kernel has no spelling in the language, so `convolved` covers such models.
        metafunc.parametrize("cell", [name for name in shipped() if "conv(" not in read_model(name).text])
    if "awkward" in metafunc.fixturenames:
        metafunc.parametrize("awkward", AWKWARD.values(), ids=AWKWARD)
    if "convolved" in metafunc.fixturenames:
        metafunc.parametrize("convolved", CONVOLVED.values(), ids=CONVOLVED)
