"""The tree of C, and its text. Python's arithmetic has the same precedence, so it can read that text back."""

import ast
import random

from rnngen.compiler.emit import c
from rnngen.compiler.emit.symbols import Symbols
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.sizes import named
from rnngen.compiler.schedule.memory import Port, Role
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.target import Target

SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def draw(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice("abc")
    a, b = draw(rng, depth - 1), draw(rng, depth - 1)
    return rng.choice([c.Unary("-", a), c.call("f", a, b), *(c.Binary(sign, a, b) for sign in SIGNS.values())])


def read(node):
    match node:
        case ast.BinOp(left, op, right):
            return c.Binary(SIGNS[type(op)], read(left), read(right))
        case ast.UnaryOp(_, operand):
            return c.Unary("-", read(operand))
        case ast.Call(function, args):
            return c.call(function.id, *map(read, args))
    return node.id


def test_text_keeps_the_order_of_every_operation():
    rng = random.Random(0)
    for tree in (c.call("f", draw(rng, 7)) for _ in range(300)):
        lines = list(c.lines([tree], "    "))
        text = "\n".join(lines).strip()
        assert read(ast.parse(text).body[0].value) == tree
        assert "--" not in text
        assert max(map(len, lines)) <= c.WIDTH


def test_a_size_has_its_value_in_c():
    rng, constants = random.Random(0), {"H": 12, "D": 5, "K": 7}
    sizes = [named(*item) for item in constants.items()]
    port = Port(Role.PARAM, "W", tuple(sizes), Level.CALL)
    symbols = Symbols.of_plan(Plan(Target("float32"), (port,), (), (), (), (), ()))
    for _ in range(300):
        a, b = rng.choice(sizes), rng.choice([*sizes, 2, 3])
        size = rng.choice([a + b, a - b, a * b, abs(b) and a // b])
        text = c.spell(c.plus(1, c.product(-2, symbols.size(size))))
        assert eval(text.replace("/", "//"), constants.copy()) == 1 - 2 * size, text
        sizes += [size] * (0 < size < 1000)
