"""Computes what a logarithm or a quotient reads as a `Scaled` value, if it is built from exponentials.

Other readers of the same value keep to it as written.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import delay_of
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import ONE, bare
from rnngen.compiler.model.graph import Identity, Model
from rnngen.compiler.ordering import postorder
from rnngen.compiler.stabilise import products, scaled
from rnngen.compiler.stabilise.across_steps import ScaledDelays
from rnngen.compiler.stabilise.exponentials import Exponentials
from rnngen.compiler.stabilise.paths import (
    delay_read,
    has_a_constant_base,
    has_a_tail,
    is_move,
    is_probability,
    one_hot_pick,
    picked_like,
    scaled_arguments,
)
from rnngen.compiler.stabilise.scaled import Scaled, plain, where_above

_HALF = ops.number(Fraction(1, 2))


def rescale(model: Model, exponentials: Exponentials) -> Model:
    return _Rescaling(model, exponentials).result()


class _Rescaling:
    def __init__(self, model: Model, exponentials: Exponentials) -> None:
        self.model, self.exponentials, self.paths = model, exponentials, exponentials.paths
        self.notes = model.notes.copy()
        self.delays = ScaledDelays(model)
        self.identities = list(model.identities)
        self.values: dict[Node, Node] = {}
        self.forms: dict[Node, Scaled] = {}
        self.restatements: set[Node] = set()
        self.restated = cache(self._restated)

    def result(self) -> Model:
        nodes = self.model.nodes()
        readers = {node: read for node in nodes if (read := self.read_by(node))}
        wanted = postorder((value for read in readers.values() for value in read), self.needs)
        handed_on = {self.model.delays[node.op.delay].source for node in wanted if isinstance(node.op, ops.Delayed)}
        is_wanted = set(wanted)

        def before(node: Node) -> Sequence[Node]:
            needed = self.needs(node) if node in is_wanted and not self.read_at_another_step(node) else ()
            return *node.args, *needed, *(read for read in readers.get(node, ()) if read is not node)

        for node in postorder([*nodes, *wanted], before):
            self.values[node] = node.op(*(self.values[arg] for arg in node.args))
            if node in is_wanted and self.is_followed(node):
                self.forms[node] = self.form(node)
            if node in readers:
                self.values[node] = self.read(node, *readers[node])
            elif node in handed_on and node in self.forms and not _is_one_function(bare(node)):
                self.values[node] = node.op(self.handed_on(self.forms[node], *self.values[node].args))
            self.notes.inherit(self.values[node], node)
        for source, form in self.forms.items():
            for part in (form.factor, form.exponent):
                self.notes.attribute(part, self.notes.origins.get(source))
        added, identities = self.delays.feeds(self.form_of, self.notes)
        model = self.model.rewritten(self.values, self.notes)
        return replace(
            model,
            delays={**model.delays, **added},
            states={**self.model.states, **self.delays.states},
            identities=(*self.identities, *identities),
        )

    # ---- What is needed ----

    def read_by(self, node: Node) -> tuple[Node, ...]:
        """The values whose forms a logarithm or a quotient is computed from."""
        if self.exponentials.is_logarithm(node):
            complemented = self.paths.negated_probability(node.args[0]) if node.op is ops.LOG1P else None
            return (_one_less(complemented) if complemented else node.args[0],)
        if self.exponentials.is_quotient(node):
            # A plain top has nothing to cancel, so a bottom that changes less often keeps a reciprocal of its own.
            is_apart = node.op is ops.DIV and node.args[0] not in self.exponentials and node.args[1].level < node.level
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
            return (restated, *node.args) if products.weights_in(node) is not None else (restated,)
        pick = self.pick(node)
        return pick[1:] if pick else [node.args[place] for place in scaled_arguments(node)]

    def read_at_another_step(self, node: Node) -> Node | None:
        """The read in `p[t-1]`, `p[T]` or `1 - p[t-1]`."""
        read = node.args[1] if node.op is ops.SUB and node is _one_less(node.args[1]) else node
        return read if delay_of(read) and (read is node or read in self.paths.probabilities) else None

    def source_and_boundary(self, node: Node, read: Node) -> tuple[Node, Node | None]:
        """What `node` is at the step that it reads, and outside the sequence if that is followed too."""
        source, boundary = self.model.delays[delay_read(read)].source, self.paths.boundary(read)
        if node is not read:
            return _one_less(source), None
        return source, boundary if boundary in self.exponentials and not self.paths.for_reading else None

    def pick(self, node: Node) -> tuple[Node, Node] | None:
        """The y and the v of dot(y, v), or of a look-up v @ y, where y is one-hot for certain."""
        found = one_hot_pick(node)
        if isinstance(node.op, ops.MatMul) and _is_a_look_up(node, node.args[0]):
            found = node.args[1], node.args[0]
        elif found and isinstance(node.op, ops.Contract) and not self.paths.for_reading:
            found = found if _is_a_look_up(node, found[1]) else None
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
        if complemented := self.paths.complemented(node):
            restated, operands = self.complement(complemented)
        else:
            restated, operands = _in_simpler_operations(node, any(map(self.is_weighed, node.args))), node.args
        if restated:
            self.restatements.add(restated)
            self.identities.append(Identity(node, restated, operands))
        return restated

    def is_weighed(self, node: Node) -> bool:
        return node not in self.exponentials and self.exponentials.is_only_weighed(node)

    def complement(self, p: Node) -> tuple[Node | None, tuple[Node, ...]]:
        """1 - p with the subtraction one step nearer the sigmoid or the softmax, and what that is made of."""
        if p.op is ops.SIGMOID:
            return ops.SIGMOID(ops.negated(p.args[0])), p.args
        if isinstance(p.op, ops.DelayRead | ops.Softmax):
            return _one_less(p), (p,)
        (source,) = self.paths.picked_from(p)
        if is_move(p):
            return _one_less(source) if isinstance(p.op, ops.Define) else p.op(_one_less(source)), (source,)
        pick = one_hot_pick(p)
        assert pick
        hot, picked = pick[0], picked_like(p, pick[0], _one_less(source))
        if not self.paths.has_a_class(hot):
            picked = ops.ADD(picked, _one_less(ops.add_up(hot)))
        return picked, (source,)

    # ---- Forms, and the values that are computed from them ----

    def form_of(self, node: Node) -> Scaled:
        return self.forms.get(node) or plain(self.values[node], self.exponentials.is_only_weighed(node))

    def form(self, node: Node) -> Scaled:
        if read := self.read_at_another_step(node):
            source, boundary = self.source_and_boundary(node, read)
            if self.paths.for_reading:
                return self.delays.read_end(node, read, source)
            return self.delays.read(node, read, source, boundary)
        if restated := self.restated(node):
            place = None if self.paths.for_reading else products.weights_in(node)
            return self.form_of(restated) if place is None else self.quickly(node, place, self.form_of(restated))
        if pick := self.pick(node):
            hot, value = bare(pick[0]), self.form_of(pick[1])

            def picked(parts: Sequence[Node]) -> Node:
                return picked_like(node, hot, parts[0])

            self.identities.append(Identity(node, picked([pick[1]]), (pick[1],)))
            return self.noted(picked([value.as_written()]), scaled.move([value], picked), [value])
        if _is_softmax_complement(node):
            softmax = self.values[node.args[1]]
            assert isinstance(softmax.op, ops.Softmax)
            form = scaled.softmax_complement(softmax.args[0], softmax.op.axes)
            return self.noted(_one_less(softmax), form, [plain(softmax.args[0])])
        followed = scaled_arguments(node)
        args = [self.form_of(a) if place in followed else plain(self.values[a]) for place, a in enumerate(node.args)]
        return self.noted(node.op(*(arg.as_written() for arg in args)), self.operation(node, args), args)

    def quickly(self, product: Node, place: int, by_terms: Scaled) -> Scaled:
        """Weights times a vector stays a product, in a call whose weights allow that."""
        weights, vector = plain(self.values[product.args[place]]), self.form_of(product.args[1 - place])
        if not vector.exponent.shape:
            return by_terms
        if self.adds_up_to_one(product.args[1 - place]):  # so what it is too small to hold cannot count
            quick = plain(self.values[product])
        else:
            operands = [vector, weights] if place else [weights, vector]
            left = product.op(*(operand.as_written() for operand in operands))
            quick = self.noted(left, products.at_one_scale(product, place, weights.factor, vector), operands)
        allowed = products.are_moderate(weights.factor)

        def chosen(parts: Sequence[Node]) -> Node:
            return where_above(allowed, ops.ZERO, *parts)

        self.identities.append(Identity(chosen([product, product]), product, (product, allowed)))
        left = chosen([quick.as_written(), by_terms.as_written()])
        return self.noted(left, scaled.move([quick, by_terms], chosen), [quick, by_terms, plain(allowed)])

    def adds_up_to_one(self, vector: Node) -> bool:
        """As a filter's probabilities do, at this step or at another."""
        vector = bare(vector)
        if isinstance(vector.op, ops.Delayed) and self.paths.boundary(vector) not in self.exponentials:
            vector = bare(self.model.delays[vector.op.delay].source)
        if vector.op is not ops.DIV:
            return isinstance(vector.op, ops.Softmax)
        top, bottom = map(bare, vector.args)
        return isinstance(bottom.op, ops.Sum) and not bottom.shape and bare(bottom.args[0]) is top

    def operation(self, node: Node, args: Sequence[Scaled]) -> Scaled:
        a, b = args[0], args[-1]
        match node.op:
            case ops.EXP:
                return scaled.exponential(a.as_written())
            case ops.SIGMOID:
                return scaled.exponential(ops.LOGSIGMOID(a.as_written()))
            case ops.Softmax(axes):
                return scaled.exponential(ops.LogSoftmax(axes)(a.as_written()))
            case ops.EXPM1:
                return scaled.expm1(a.as_written())
            case ops.Function() if node.op.tail:
                return scaled.fading(node.op, a.as_written())
            case ops.MUL:
                return scaled.multiply(a, b)
            case ops.DIV:
                return scaled.divide(a, b)
            case ops.POW:
                return scaled.power(a, b.as_written())
            case ops.MatrixProduct() | ops.Contract():
                return products.contract(products.as_contraction(node)[0], a, b)
            case ops.ADD | ops.SUB:
                return scaled.add(a, b if node.op is ops.ADD else scaled.negate(b))
            case ops.Sum(axes):
                return scaled.add_up(a, axes)
            case ops.Total():
                return scaled.total(a, self.delays.largest_of_steps)
            case ops.NEG:
                return scaled.negate(a)
            case ops.STOP_GRAD:
                return scaled.stop_grad(a)
            case ops.ABS | ops.RELU:
                return scaled.magnitude(node.op, a)
            case ops.MAX | ops.MIN:
                return scaled.extreme(node.op, a, b)
            case ops.Extreme():
                return scaled.extreme_along(node.op, a)
            case ops.Define():
                return a
        if node.op.pads_with_zeros:
            return scaled.pad_with_zeros(node.op, a)
        places = scaled_arguments(node)

        def picked(parts: Sequence[Node]) -> Node:
            moved = dict(zip(places, parts, strict=True))
            return node.op(*(moved.get(place, arg.factor) for place, arg in enumerate(args)))

        return scaled.move([args[place] for place in places], picked)

    def read(self, node: Node, read: Node) -> Node:
        """The value of a logarithm or a quotient."""
        form = self.form_of(read)
        if read is node:
            return self.collapsed(form)
        if node.op is ops.DIV:
            top = plain(self.values[node.args[0]])
            value = ops.MUL(top.as_written(), scaled.divide(plain(ONE), form).value())
            left, operands = ops.DIV(top.as_written(), form.as_written()), [top, form]
        else:
            op = ops.LOG1P if node.op is ops.LOG1P and read is node.args[0] else ops.LOG
            value = form.log1p() if op is ops.LOG1P else form.logarithm()
            left, operands = op(form.as_written()), [form]
            if op is not node.op:
                self.identities.append(Identity(node, ops.LOG(read), read.args[1:]))
        self.identities.append(Identity(left, value, _parts(operands)))
        if node.op is ops.LOG1P and read is not node.args[0] and form.factor is not ONE:  # keep the digits of a small p
            return self.either(partial(where_above, self.values[read.args[1]], _HALF), value, self.values[node])
        return value

    def handed_on(self, form: Scaled, as_written: Node) -> Node:
        """What a series' own delay carries must be right wherever its type can hold it. Plain readers take their
        gradient through it, and that overflows no sooner than it does as written."""
        return self.either(ops.SURROGATE, self.collapsed(form), as_written)

    def either(self, choose: Callable[[Node, Node], Node], first: Node, second: Node) -> Node:
        """A choice between two equal values."""
        self.identities.append(
            Identity(choose(second, second), second, _operands([second, *choose(second, second).args]))
        )
        return choose(first, second)

    def collapsed(self, form: Scaled) -> Node:
        self.identities.append(Identity(form.as_written(), form.value(), _parts([form])))
        return form.value()

    def noted(self, left: Node, form: Scaled, operands: Sequence[Scaled]) -> Scaled:
        self.identities.append(Identity(left, form.as_written(), _parts(operands)))
        return form


def _parts(forms: Sequence[Scaled]) -> tuple[Node, ...]:
    return _operands([part for form in forms for part in (form.factor, form.exponent, form.mask) if part])


def _operands(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Operands are real numbers, so a test is given by what it compares."""
    return tuple(part for node in nodes for part in (node.args if isinstance(node.op, ops.Compare) else [node]))


def _one_less(p: Node) -> Node:
    return ops.SUB(ONE, p)


def _is_softmax_complement(node: Node) -> bool:
    return node.op is ops.SUB and node.args[0] is ONE and isinstance(node.args[1].op, ops.Softmax)


def _is_a_look_up(product: Node, table: Node) -> bool:
    """Any other product with a one-hot vector multiplies by its zeros, which turns an exponent of -inf into NaN."""
    return table.level <= Level.CALL and 1 < product.size < table.size


def _is_one_function(node: Node) -> bool:
    """Of a plain value, so that as written it is right wherever its type can hold it."""
    return node.op is ops.EXP or is_probability(node) or has_a_tail(node)


def _in_simpler_operations(node: Node, weighs_a_plain_value: bool) -> Node | None:
    match node.op, node.args:
        case ops.POW, (base, power) if has_a_constant_base(node):
            return ops.EXP(ops.MUL(power, ops.LOG(base)))
        case ops.SQRT, (a,):
            return ops.POW(a, _HALF)
        case ops.MatrixProduct() | ops.Contract(), _:
            is_worth_it = products.has_few_terms(node) and not weighs_a_plain_value  # which is exact as a product
            return products.term_by_term(node) if is_worth_it or products.is_only_as_large_as_its_parts(node) else None
        case ops.Convolution() as op, (image, kernel):
            return products.convolution_as_product(op, image, kernel)
        case ops.Cumsum(axis, from_end), (terms,):
            return _running_sums(terms, axis, from_end)
        case ops.SumRuns(), _:
            return node.op.expand(node)
    return None


def _running_sums(sums: Node, axis: int, from_end: bool) -> Node:
    """In rounds that each double how far a sum reaches, so that every sum has a scale of its own."""
    length = sums.shape[axis]
    for reach in (2**doublings for doublings in range((length - 1).bit_length())):
        longer = ops.ADD(ops.take(sums, axis, reach, length), ops.take(sums, axis, 0, length - reach))
        if from_end:
            sums = ops.concat([longer, ops.take(sums, axis, length - reach, length)], axis)
        else:
            sums = ops.concat([ops.take(sums, axis, 0, reach), longer], axis)
    return sums
