"""Spells an `Adjoint` out in the operations of `lowered`, and connects it to the caller's arrays."""

import operator
from collections.abc import Sequence
from fractions import Fraction

from rnngen.derivation import Adjoint
from rnngen.errors import Span
from rnngen.model.graph import ELEMENTWISE, Feed, Level, Line, Node, Notes, Shape, make, reachable
from rnngen.model.operations import LENGTH, delayed, number
from rnngen.schedule import constants, products
from rnngen.schedule.lowered import (
    Graph,
    apply,
    fill,
    reduce,
    select,
    spread,
    squeeze,
    transposed,
    window,
)
from rnngen.schedule.naming import with_made_up_names
from rnngen.schedule.plan import Port
from rnngen.schedule.ports import ports_of

_MOST_MULTIPLIED = 16  # whole powers up to this are products; their error stays below that of exp(b log a)
_CAPS = {"float32": 70, "float64": 690}  # exponents that leave a gradient eight digits of room


def lower(adjoint: Adjoint, dtype: str, gradients: bool) -> Graph:
    ports = [port for port in ports_of(adjoint) if gradients or not port.backward]
    lowering = _Lowering(adjoint, {(port.role, port.name): port for port in ports}, dtype)
    written = {port: adjoint.results[port.name] for port in ports if port.role == "output"}
    written |= {port: adjoint.gradient(port.name) for port in ports if port.role in ("gradient", "input_gradient")}
    flows = {line: lowering.flow(line) for line in adjoint.lines}
    leaving = [delayed(line, adjoint.lines[line].source.shape) for line, (_, port) in flows.items() if port]
    nodes = reachable([*written.values(), *leaving], adjoint.lines)
    names = with_made_up_names(adjoint, nodes)
    for node in nodes:
        lowering.visit(node, names.get(node))
    new = lowering.new
    lines = {}
    for line in dict.fromkeys(node.attr for node in nodes if node.op in ("delayed", "leftover")):
        lines[line] = Feed(new[adjoint.lines[line].source], new[adjoint.lines[line].boundary])
    puts = tuple(lowering.put(new[value], port) for port, value in written.items())
    graph = Graph(tuple(ports), puts, lines, {line: flows[line] for line in lines}, lowering.notes)
    for node in graph.nodes():
        for arg in (arg for arg in node.args if arg.op == "number"):
            origin = graph.notes.origins.get(node) or graph.notes.origins.get(arg)
            if origin and origin.backward and abs(arg.attr) < 1:
                continue  # a product of constants that the user did not write; it flushes to zero, as its factors would
            constants.check_range(arg.attr, dtype, origin.span if origin else None)
    return graph


class _Lowering:
    def __init__(self, adjoint: Adjoint, ports: dict[tuple[str, str], Port], dtype: str) -> None:
        self.adjoint = adjoint
        self.cap = number(_CAPS[dtype])
        self.ports = ports
        self.notes = Notes()
        # The adjoint of a concat is read only in parts.
        self.of_concats = {g for value, g in adjoint.adjoints.items() if value.op == "concat"}
        self.new: dict[Node, Node] = {}

    def flow(self, line: Line) -> tuple[Port | None, Port | None]:
        state = self.adjoint.states.get(line.series)
        if not (state and state.covers(line)):
            return None, None
        roles = ("state_cotangent", "state_gradient") if line.adjoint else ("state", "final_state")
        entering, leaving = (self.ports.get((role, line.series)) for role in roles)
        if abs(line.offset) == abs(state.line.offset) and not line.probe:
            return entering, leaving
        return (None, leaving) if line.adjoint else (entering, None)

    def put(self, value: Node, port: Port) -> Node:
        if port.level == Level.SEQUENCE and port.role == "output":
            value = select(LENGTH, value)
        put = make("put", [value], value.shape, port, port.level)
        self.notes.attribute(put, self.notes.origins.get(value))
        return put

    def visit(self, node: Node, name: str | None) -> None:
        origin = self.adjoint.notes.origins.get(node)
        new = self.new[node] = self.lowered(node, [self.new[arg] for arg in node.args], origin.span if origin else None)
        assert new.shape == squeeze(node.shape), node
        self.notes.attribute(new, origin)
        if name:
            self.notes.names.setdefault(new, name)
            if new.op == "summed":
                self.notes.names.setdefault(new.args[0], name)

    def lowered(self, node: Node, args: list[Node], span: Span | None) -> Node:
        shape = squeeze(node.shape)
        match node.op:
            case "number" | "length":
                return node
            case "pi":
                return number(constants.evaluate("pi", (), span))
            case "eye":
                return node if shape else number(1)
            case "param" | "fixed" | "input" | "cotangent":
                port = self.ports["param" if node.op == "fixed" else node.op, node.attr]
                load = make("load", (), shape, port, node.level)
                return select(LENGTH, load) if port.backward and node.level == Level.SEQUENCE else load
            case "label":
                return make("label", (), (), self.ports["input", node.attr], node.level)
            case "given":
                return make("given", (), (), self.ports["state", node.attr], node.level)
            case "delayed" | "leftover":
                return make(node.op, (), shape, node.attr, node.level)
            case "define" | "reshape":
                return args[0]
            case "onehot":
                return make("onehot", args, shape) if shape else apply("add", args[0], number(1))
            case "broadcast" | "stop_grad" | "surrogate":
                return _broadcast(args[0], node.args[0].shape, node.shape)
            case op if op in ELEMENTWISE:
                operands = [_broadcast(new, old.shape, node.shape) for new, old in zip(args, node.args, strict=True)]
                return _capped(self.cap, *operands) if op == "capped" else _elementwise(node, operands, span)
            case "softmax" | "log_softmax" | "logsumexp":
                return _softmax(node.op, args[0])
            case "sum" | "largest":
                if node.attr is not None and node.args[0].shape[node.attr] == 1:
                    return args[0]
                return reduce(args[0], node.attr if len(args[0].shape) == 2 else None, node.op)
            case "argmax":
                return _argmax(args[0])
            case "transpose":
                return transposed(args[0])
            case "diag":
                return select(make("eye", (), shape), spread("rows", args[0], shape)) if shape else args[0]
            case "diagonal":
                return reduce(select(make("eye", (), args[0].shape), args[0]), 0) if shape else args[0]
            case "slice":
                axis, start = node.attr
                is_split = node.args[0] in self.of_concats and len(node.shape) == 1
                narrowed = products.part_of_products(args[0], start, node.size) if is_split else None
                return narrowed or _slice(args[0], axis, start, node.shape)
            case "concat":
                return _concat(args, node.attr, shape)
            case "cumsum" | "repeat" | "pool":
                return make(node.op, args, shape, node.attr) if shape or args[0].shape else args[0]
            case "outer":
                return products.outer(args[0], args[1], node.attr)
            case "matmul":
                return products.matmul(args[0], args[1], node.args[0].shape, node.args[1].shape, node.attr)
            case "total":
                running = make("accumulate", args, shape, level=Level.STEP)
                return make("total", [running], shape, level=Level.SEQUENCE)
            case "batch_sum":
                if node.args[0].op == "total":
                    return products.gradient_sum(self.new[node.args[0].args[0]], Level.STEP)
                # An empty sequence has no loss. Its final state is its boundary, and that can have a cotangent.
                counted = LENGTH if self.adjoint.objective == "loss" else None
                return products.gradient_sum(args[0], Level.SEQUENCE, counted)
        raise AssertionError(f"cannot lower {node.op}")


def _broadcast(value: Node, own: Shape, wanted: Shape) -> Node:
    shape = squeeze(wanted)
    if not value.shape or value.shape == shape:
        return fill(value, shape)
    return spread("rows" if own[0] == 1 else "columns", value, shape)


def _number_in(node: Node) -> Fraction | None:
    node = node.args[0] if node.op == "fill" else node
    return node.attr if node.op == "number" else None


def _elementwise(node: Node, args: Sequence[Node], span: Span | None) -> Node:
    known = [_number_in(arg) for arg in args]
    if node.op == "where":
        if known[0] is not None and known[1] is not None:
            return args[2] if getattr(operator, node.attr)(known[0], known[1]) else args[3]
    elif None not in known:
        return fill(number(constants.evaluate(node.op, [k for k in known if k is not None], span)), args[0].shape)
    if node.op == "pow" and known[1] is not None:
        return _power(args[0], known[1])
    for hot, other in (args, args[::-1]) if node.op in ("mul", "times") else ():
        if hot.op == "onehot":  # selecting keeps a logit of -inf in another class out of the loss
            return select(hot, other)
    return apply(node.op, *args, attr=node.attr)


def _capped(cap: Node, exponent: Node, factor: Node) -> Node:
    return apply("where", apply("abs", factor), number(0), exponent, apply("min", exponent, cap), attr="gt")


def _power(base: Node, exponent: Fraction) -> Node:
    if exponent == 0:
        return fill(number(1), base.shape)
    if abs(exponent) == Fraction(1, 2):
        root = apply("sqrt", base)
        return root if exponent > 0 else apply("div", number(1), root)
    if exponent.denominator != 1 or abs(exponent) > _MOST_MULTIPLIED:
        return apply("pow", base, number(exponent))
    factor = result = base if exponent > 0 else apply("div", number(1), base)
    for bit in f"{abs(exponent.numerator):b}"[1:]:
        result = apply("mul", result, result)
        if bit == "1":
            result = apply("mul", result, factor)
    return result


def _softmax(op: str, scores: Node) -> Node:
    largest = reduce(scores, op="largest")
    if op == "logsumexp":  # which has a value even if all are -inf; only a finite number less itself is 0
        largest = apply("where", apply("sub", largest, largest), number(0), largest, number(0), attr="le")
    shifted = apply("sub", scores, largest)
    weights = apply("exp", shifted)
    summed = reduce(weights)
    if op == "softmax":
        return apply("mul", weights, apply("div", number(1), summed))
    logarithm = apply("log", summed)
    return apply("sub", shifted, logarithm) if op == "log_softmax" else apply("add", largest, logarithm)


def _argmax(scores: Node) -> Node:
    if not scores.shape:
        return number(0)
    places = make("cumsum", [fill(number(1), scores.shape)], scores.shape, False)  # from 1
    chosen = apply("where", scores, reduce(scores, op="largest"), places, number(1), attr="ge")
    return apply("sub", reduce(chosen, op="largest"), number(1))


def _slice(value: Node, axis: int, start: int, shape: Shape) -> Node:
    if len(value.shape) < 2:
        return window(value, (start,), squeeze(shape))
    if shape[1] == 1:  # a column is not contiguous, but it is a row of the transpose
        return window(transposed(value), (start, 0), squeeze(shape))
    return window(value, (0, start) if axis else (start, 0), squeeze(shape))


def _concat(parts: Sequence[Node], axis: int, shape: Shape) -> Node:
    if len(shape) == 2 and axis == 1:
        return transposed(make("concat", [transposed(part) for part in parts], shape[::-1]))
    return make("concat", parts, shape)
