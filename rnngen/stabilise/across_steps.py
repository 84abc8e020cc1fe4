"""Takes `Scaled` values from step to step, on delay lines of their own beside the series' line.

The series' own line stays, since the state enters there and the gradient by it leaves there. A read takes its value
from that line wherever the type holds it well, so blocks with the state carried give the same bits as one long call.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rnngen.model import operations as ops
from rnngen.model.graph import Carried, Feed, Identity, Level, Line, Model, Node, Notes, State, make
from rnngen.model.operations import elementwise, number
from rnngen.stabilise import scaled
from rnngen.stabilise.scaled import LOWEST, ONE, ZERO, Scaled, where_above

# The logarithm of the size up to which a value is read from its own line. Beyond the first, float32 has too little
# room left for the gradient. Beyond the second, 1 - p has lost three digits.
_IN_RANGE, _COMPLEMENT_IN_RANGE = number(70), number(7)


class _Pair(NamedTuple):
    """The lines that carry a value, with that value at its own step and outside the sequence."""

    factor: Line
    exponent: Line
    source: Node
    boundary: Node | None
    given: Node  # whether the caller's state replaces the boundary


class ScaledLines:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.states: dict[str, State] = {}
        self._lines: dict[Line, Feed] = {}
        self._pairs: dict[_Pair, None] = {}
        self._exponents: dict[Line, Node] = {}
        self._identities: list[Identity] = []
        self._largest: dict[Node, Node] = {}

    def largest_of_steps(self, value: Node) -> Node:
        if value.level == Level.STEP and value not in self._largest:
            line = Line(f"largest {len(self._largest) + 1}", -1)
            so_far = elementwise("max", value, ops.delayed(line, value.shape))
            self._lines[line] = Feed(so_far, ops.broadcast(LOWEST, value.shape))
            self._largest[value] = ops.leftover(line, value.shape)
        return self._largest.get(value, value)

    def read(self, value: Node, read: Node, source: Node, boundary: Node | None) -> Scaled:
        """`value` is `read` or 1 less it. `source` and `boundary` are the same where that reads."""
        pair = self._pair(value, read, source, boundary)
        factor, exponent = (make(read.op, (), read.shape, line, read.level) for line in (pair.factor, pair.exponent))
        exponent, inside = elementwise("stop_grad", exponent), self._is_inside(read)
        limit = _IN_RANGE if value is read else _COMPLEMENT_IN_RANGE
        is_far = where_above(elementwise("abs", exponent), limit, ONE, ZERO)
        if read.op == "leftover":  # no later block reads it, so its own line is only for an empty sequence
            is_far = where_above(inside, ZERO, ONE, is_far)
        scale = where_above(is_far, ZERO, exponent, scaled.scale_for(value))
        half = elementwise("exp", elementwise("div", scale, number(-2)))  # the whole may be too small for the type
        probe = self._probe(read) if boundary and pair.given is not ZERO else ZERO
        own, probed = (elementwise("mul", elementwise("mul", part, half), half) for part in (value, probe))
        carried = Scaled(factor, exponent, read.shape, unmasked=True).at(scale)
        # The gradient goes by the scaled lines, which cannot overflow, unless it is one by the state.
        from_the_boundary = carried if probe is ZERO else elementwise("add", carried, probed)
        outside = where_above(where_above(pair.given, ZERO, ZERO, is_far), ZERO, from_the_boundary, own)
        like = where_above(inside, ZERO, carried, outside)
        form = Scaled(elementwise("surrogate", where_above(is_far, ZERO, factor, own), like), scale, read.shape)
        reads = Carried(factor, exponent, inside, pair.given, probe)
        self._identities.append(Identity(value, form.as_written(), (), reads))
        return form

    def read_end(self, value: Node, read: Node, source: Node) -> Scaled:
        """As `read`, for a probability at the end of a sequence that has steps."""
        line = Line(_name(value, read, "exponent"), read.attr.offset)
        self._exponents[line] = source
        return scaled.exponential(ops.leftover(line, read.shape))

    def feeds(self, form_of: Callable[[Node], Scaled], notes: Notes) -> tuple[dict[Line, Feed], list[Identity]]:
        """The new lines, once the form of each source is known, and the identities that they rest on."""

        def parts(node: Node) -> list[Node]:
            form = form_of(node)
            sent = form.normalised()
            self._identities.append(Identity(form.as_written(), sent.as_written(), (form.factor, form.exponent)))
            for part in (sent.factor, sent.exponent):
                notes.attribute(part, notes.origins.get(node))
            return [ops.broadcast(part, form.shape) for part in (sent.factor, sent.exponent)]

        for line, source in self._exponents.items():
            self._lines[line] = Feed(form_of(source).exponent, ops.zeros(source.shape))
        for pair in self._pairs:
            starts = [ops.zeros(pair.source.shape)] * 2
            if pair.boundary:
                starts = [where_above(pair.given, ZERO, ZERO, part) for part in parts(pair.boundary)]
            self._lines[pair.factor], self._lines[pair.exponent] = map(Feed, parts(pair.source), starts)
        return self._lines, self._identities

    def _pair(self, value: Node, read: Node, source: Node, boundary: Node | None) -> _Pair:
        own, state = read.attr, self.model.states.get(read.attr.series)
        lines = [Line(_name(value, read, part), own.offset) for part in ("factor", "exponent")]
        has_state = state is not None and state.covers(own)
        for line in lines if has_state and read.op == "delayed" else ():
            known = self.states.get(line.series)
            if not known or abs(line.offset) > abs(known.line.offset):
                self.states[line.series] = State(line, read.shape, None, extends=own.series)
        given = make("given", (), (), own.series, Level.CALL) if has_state else ZERO
        pair = _Pair(lines[0], lines[1], source, boundary, given)
        self._pairs[pair] = None
        return pair

    def _probe(self, read: Node) -> Node:
        line = replace(read.attr, probe=True)
        self._lines[line] = Feed(ops.zeros(read.shape), ops.zeros(read.shape))
        return make(read.op, (), read.shape, line, read.level)

    def _is_inside(self, read: Node) -> Node:
        """Positive if the step that is read lies in the sequence."""
        if read.op == "leftover":
            return ops.LENGTH
        line = Line("step exists", read.attr.offset)
        self._lines[line] = Feed(ONE, ZERO)
        return ops.delayed(line, ())


def _name(value: Node, read: Node, part: str) -> str:
    return f"{'' if value is read else 'not '}{read.attr.series} {part}"
