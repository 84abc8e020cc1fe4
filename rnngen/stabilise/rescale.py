"""Computes what a logarithm or a quotient reads as a `Scaled` value, if it is built from exponentials.

Other readers of the same value keep to it as written.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Identity, Level, Model, Node, bare, with_args
from rnngen.model.operations import elementwise
from rnngen.stabilise import scaled
from rnngen.stabilise.across_steps import ScaledLines
from rnngen.stabilise.exponentials import Exponentials
from rnngen.stabilise.paths import MOVES, READS, has_a_constant_base, one_hot_pick, scaled_arguments
from rnngen.stabilise.scaled import ONE, Scaled, plain, where_above
from rnngen.ordering import postorder

_HALF = ops.number(Fraction(1, 2))


def rescale(model: Model, exponentials: Exponentials) -> Model:
    return _Rescaling(model, exponentials).result()


class _Rescaling:
    def __init__(self, model: Model, exponentials: Exponentials) -> None:
        self.model, self.exponentials, self.paths = model, exponentials, exponentials.paths
        self.notes = model.notes.copy()
        self.lines = ScaledLines(model)
        self.identities = list(model.identities)
        self.values: dict[Node, Node] = {}
        self.forms: dict[Node, Scaled] = {}
        self.restatements: set[Node] = set()
        self.restated = cache(self._restated)

    def result(self) -> Model:
        nodes = self.model.nodes()
        readers = {node: read for node in nodes if (read := self.read_by(node))}
        wanted = postorder((value for read in readers.values() for value in read), self.needs)
        handed_on = {self.model.lines[node.attr].source for node in wanted if node.op == "delayed"}
        is_wanted = set(wanted)

        def before(node: Node) -> Sequence[Node]:
            needed = self.needs(node) if node in is_wanted and not self.read_at_another_step(node) else ()
            return *node.args, *needed, *(read for read in readers.get(node, ()) if read is not node)

        for node in postorder([*nodes, *wanted], before):
            self.values[node] = with_args(node, [self.values[arg] for arg in node.args])
            if node in is_wanted and self.is_followed(node):
                self.forms[node] = self.form(node)
            if node in readers:
                self.values[node] = self.read(node, *readers[node])
            elif node in handed_on and node in self.forms and bare(node).op not in ("exp", "sigmoid", "softmax"):
                self.values[node] = with_args(node, [self.handed_on(self.forms[node], *self.values[node].args)])
            self.notes.inherit(self.values[node], node)
        for source, form in self.forms.items():
            for part in (form.factor, form.exponent):
                self.notes.attribute(part, self.notes.origins.get(source))
        lines = {line: Feed(self.values[f.source], self.values[f.boundary]) for line, f in self.model.lines.items()}
        added, identities = self.lines.feeds(self.form_of, self.notes)
        return replace(
            self.model,
            values={name: self.values[node] for name, node in self.model.values.items()},
            lines=lines | added,
            states={**self.model.states, **self.lines.states},
            notes=self.notes,
            identities=(*self.identities, *identities),
        )

    # ---- What is needed ----

    def read_by(self, node: Node) -> tuple[Node, ...]:
        """The values whose forms a logarithm or a quotient is computed from."""
        if self.exponentials.is_logarithm(node):
            complemented = self.paths.negated_probability(node.args[0]) if node.op == "log1p" else None
            return (_one_less(complemented) if complemented else node.args[0],)
        if self.exponentials.is_quotient(node):
            # A plain top has nothing to cancel, so a bottom that changes less often keeps a reciprocal of its own.
            is_apart = node.op == "div" and node.args[0] not in self.exponentials and node.args[1].level < node.level
            return node.args[1:] if is_apart else (node,)
        return ()

    def is_followed(self, node: Node) -> bool:
        """A value that is not in the model was made by restating one that is followed."""
        if node in self.exponentials or node in self.restatements or self.paths.complemented(node):
            return True
        return node not in self.exponentials.kinds and bool(scaled_arguments(node))

    def needs(self, node: Node) -> Sequence[Node]:
        if not self.is_followed(node) or _is_softmax_complement(node):
            return ()
        if read := self.read_at_another_step(node):
            return [value for value in self.source_and_boundary(node, read) if value]
        if restated := self.restated(node):
            return (restated,)
        pick = self.pick(node)
        return pick[1:] if pick else [node.args[place] for place in scaled_arguments(node)]

    def read_at_another_step(self, node: Node) -> Node | None:
        """The read in `p[t-1]`, `p[T]` or `1 - p[t-1]`."""
        read = node.args[1] if node.op == "sub" and node is _one_less(node.args[1]) else node
        return read if read.op in READS and (read is node or read in self.paths.probabilities) else None

    def source_and_boundary(self, node: Node, read: Node) -> tuple[Node, Node | None]:
        """What `node` is at the step that it reads, and outside the sequence if that is followed too."""
        source, boundary = self.model.lines[read.attr].source, self.paths.boundary(read)
        if node is not read:
            return _one_less(source), None
        return source, boundary if boundary in self.exponentials and not self.paths.for_reading else None

    def pick(self, node: Node) -> tuple[Node, Node] | None:
        """The y and the v of dot(y, v), or of a look-up v @ y, where y is one-hot for certain."""
        found = one_hot_pick(node)
        if node.op == "matmul" and node.args[0].level <= Level.CALL and min(node.args[0].shape) > 1:
            found = node.args[1], node.args[0]
        return found if found and self.paths.has_a_class(found[0]) else None

    def _restated(self, node: Node) -> Node | None:
        """An equal of a followed value, in operations that `scaled` has."""
        if (
            not self.is_followed(node)
            or self.read_at_another_step(node)
            or self.pick(node)
            or _is_softmax_complement(node)
        ):
            return None
        complemented = self.paths.complemented(node)
        restated, operands = (
            self.complement(complemented) if complemented else (_in_simpler_operations(node), node.args)
        )
        if restated:
            self.restatements.add(restated)
            self.identities.append(Identity(node, restated, operands))
        return restated

    def complement(self, p: Node) -> tuple[Node, tuple[Node, ...]]:
        """1 - p with the subtraction one step nearer the sigmoid or the softmax, and what that is made of."""
        if p.op == "sigmoid":
            return elementwise("sigmoid", ops.negated(p.args[0])), p.args
        if p.op in (*READS, "softmax"):
            return _one_less(p), (p,)
        (source,) = self.paths.picked_from(p)
        if p.op in MOVES:
            return _one_less(source) if p.op == "define" else with_args(p, [_one_less(source)]), (source,)
        hot = next(factor for factor in bare(p.args[0]).args if factor is not source)
        picked = ops.dot(hot, _one_less(source))
        if not self.paths.has_a_class(hot):
            picked = elementwise("add", picked, _one_less(ops.add_up(hot)))
        return picked, (source,)

    # ---- Forms, and the values that are computed from them ----

    def form_of(self, node: Node) -> Scaled:
        return self.forms.get(node) or plain(self.values[node], self.exponentials.is_only_weighed(node))

    def form(self, node: Node) -> Scaled:
        if read := self.read_at_another_step(node):
            source, boundary = self.source_and_boundary(node, read)
            if self.paths.for_reading:
                return self.lines.read_end(node, read, source)
            return self.lines.read(node, read, source, boundary)
        if restated := self.restated(node):
            return self.form_of(restated)
        if pick := self.pick(node):
            hot, value = bare(pick[0]), self.form_of(pick[1])

            def picked(parts: Sequence[Node]) -> Node:
                return ops.matmul(parts[0], hot) if node.op == "matmul" else ops.dot(hot, parts[0])

            self.identities.append(Identity(node, picked([pick[1]]), (pick[1],)))
            return self.noted(picked([value.as_written()]), scaled.move([value], picked), [value])
        if _is_softmax_complement(node):
            softmax = self.values[node.args[1]]
            return self.noted(_one_less(softmax), scaled.softmax_complement(*softmax.args), [plain(softmax.args[0])])
        followed = scaled_arguments(node)
        args = [self.form_of(a) if place in followed else plain(self.values[a]) for place, a in enumerate(node.args)]
        return self.noted(with_args(node, [arg.as_written() for arg in args]), self.operation(node, args), args)

    def operation(self, node: Node, args: Sequence[Scaled]) -> Scaled:
        a, b = args[0], args[-1]
        match node.op:
            case "exp":
                return scaled.exponential(a.as_written())
            case "sigmoid":
                return scaled.exponential(elementwise("logsigmoid", a.as_written()))
            case "softmax":
                return scaled.exponential(ops.over_vector("log_softmax", a.as_written()))
            case "expm1":
                return scaled.expm1(a.as_written())
            case "mul":
                return scaled.multiply(a, b)
            case "div":
                return scaled.divide(a, b)
            case "pow":
                return scaled.power(a, b.as_written())
            case "matmul":
                return scaled.multiply_matrices(a, b)
            case "add" | "sub":
                return scaled.add(a, b if node.op == "add" else scaled.negate(b))
            case "sum":
                return scaled.add_up(a, node.attr)
            case "total":
                return scaled.total(a, self.lines.largest_of_steps)
            case "neg" | "diag" | "stop_grad":
                return {"neg": scaled.negate, "diag": scaled.diag, "stop_grad": scaled.stop_grad}[node.op](a)
            case "abs" | "relu":
                return scaled.magnitude(node.op, a)
            case "max" | "min":
                return scaled.extreme(node.op, a, b)
            case "define":
                return a
            case "where":
                test = [arg.as_written() for arg in args[:2]]
                return scaled.move(args[2:], lambda parts: elementwise("where", *test, *parts, attr=node.attr))
        return scaled.move(args, lambda parts: with_args(node, parts))

    def read(self, node: Node, read: Node) -> Node:
        """The value of a logarithm or a quotient."""
        form = self.form_of(read)
        if read is node:
            return self.collapsed(form)
        if node.op == "div":
            top = plain(self.values[node.args[0]])
            value = elementwise("mul", top.as_written(), scaled.divide(plain(ONE), form).value())
            left, operands = elementwise("div", top.as_written(), form.as_written()), [top, form]
        else:
            op = "log1p" if node.op == "log1p" and read is node.args[0] else "log"
            value = form.log1p() if op == "log1p" else form.logarithm()
            left, operands = elementwise(op, form.as_written()), [form]
            if op != node.op:
                self.identities.append(Identity(node, elementwise("log", read), read.args[1:]))
        self.identities.append(Identity(left, value, _parts(operands)))
        if node.op == "log1p" and read is not node.args[0] and form.factor is not ONE:  # keep the digits of a small p
            return self.either(partial(where_above, self.values[read.args[1]], _HALF), value, self.values[node])
        return value

    def handed_on(self, form: Scaled, as_written: Node) -> Node:
        """What a series' own line carries must be right wherever its type can hold it. Plain readers take their
        gradient through it, and that overflows no sooner than it does as written."""
        return self.either(partial(elementwise, "surrogate"), self.collapsed(form), as_written)

    def either(self, choose: Callable[[Node, Node], Node], first: Node, second: Node) -> Node:
        """A choice between two equal values."""
        self.identities.append(Identity(choose(second, second), second, (second, *choose(second, second).args)))
        return choose(first, second)

    def collapsed(self, form: Scaled) -> Node:
        self.identities.append(Identity(form.as_written(), form.value(), _parts([form])))
        return form.value()

    def noted(self, left: Node, form: Scaled, operands: Sequence[Scaled]) -> Scaled:
        self.identities.append(Identity(left, form.as_written(), _parts(operands)))
        return form


def _parts(forms: Sequence[Scaled]) -> tuple[Node, ...]:
    return tuple(part for form in forms for part in (form.factor, form.exponent))


def _one_less(p: Node) -> Node:
    return elementwise("sub", ONE, p)


def _is_softmax_complement(node: Node) -> bool:
    return node.op == "sub" and node.args[0] is ONE and node.args[1].op == "softmax"


def _in_simpler_operations(node: Node) -> Node | None:
    match node.op, node.args:
        case "pow", (base, power) if has_a_constant_base(node):
            return elementwise("exp", elementwise("mul", power, elementwise("log", base)))
        case "sqrt", (a,):
            return elementwise("pow", a, _HALF)
        case "outer", (a, b):
            return elementwise("mul", ops.reshape(a, (a.size, 1)), ops.reshape(b, (1, b.size)))
        case "matmul", (a, b) if len(b.shape) == 1 and a.op == "transpose":
            return ops.add_up(elementwise("mul", a.args[0], ops.reshape(b, (b.size, 1))), 0)
        case "matmul", (a, b) if len(b.shape) == 1:
            return ops.add_up(elementwise("mul", a, ops.reshape(b, (1, b.size))), 1)
        case "cumsum", (sums,):
            for reach in (2**doublings for doublings in range((node.size - 1).bit_length())):
                later = elementwise("add", ops.take(sums, 0, reach, node.size), ops.take(sums, 0, 0, node.size - reach))
                sums = ops.concat([ops.take(sums, 0, 0, reach), later])
            return sums
    return None
