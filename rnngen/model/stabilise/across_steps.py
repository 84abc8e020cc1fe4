"""Takes `Scaled` values from step to step, on delay lines of their own beside the series' line.

The series' own line stays, since the state and the boundary value enter there and the gradient by them leaves there.
A read takes it wherever the type can hold the value well, and the scaled lines only beyond that.
"""

from collections.abc import Callable

from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Identity, Level, Line, Model, Node, Notes, State, make
from rnngen.model.operations import elementwise, negated, number
from rnngen.model.stabilise import scaled
from rnngen.model.stabilise.scaled import LOWEST, ONE, ZERO, Scaled, where_above

# The logarithm of the size up to which a value is read from its own line. Beyond the first, float32 has too little
# room left for the gradient. Beyond the second, 1 - p has lost three digits.
_IN_RANGE, _COMPLEMENT_IN_RANGE = number(60), number(7)


class ScaledLines:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.states: dict[str, State] = {}
        self._lines: dict[Line, Feed] = {}
        self._carried: list[tuple[Node, Line, Line | None]] = []  # a source, and the lines of its exponent and factor
        self._identities: list[Identity] = []
        self._largest: dict[Node, Node] = {}

    def largest_of_steps(self, value: Node) -> Node:
        if value.level == Level.STEP and value not in self._largest:
            line = Line(f"largest {len(self._largest) + 1}", -1)
            so_far = elementwise("max", value, ops.delayed(line, value.shape))
            self._lines[line] = Feed(so_far, ops.broadcast(LOWEST, value.shape))
            self._largest[value] = ops.leftover(line, value.shape)
        return self._largest.get(value, value)

    def read(self, value: Node, read: Node, source: Node, for_reading: bool) -> Scaled:
        """`value` is `read` or 1 less it, and `source` is the same at the step that is read."""
        own, is_complement = read.attr, value is not read
        name = f"{'not ' * is_complement}{own.series}"
        lines = [Line(f"{name} {part}", own.offset) for part in ("exponent", "factor")]
        exponent, factor = (make(read.op, (), read.shape, line, read.level) for line in lines)
        self._carried.append((source, lines[0], None if for_reading else lines[1]))
        if for_reading:
            return scaled.exponential(exponent)
        exponent, inside = elementwise("stop_grad", exponent), self._is_inside(read)
        size, limit = inside, ZERO
        if read.op == "delayed":
            size, limit = elementwise("abs", exponent), _COMPLEMENT_IN_RANGE if is_complement else _IN_RANGE
            self._keep_between_calls(own, lines, read)
        scale = where_above(size, limit, exponent, scaled.scale_for(value))
        from_own_line = elementwise("mul", value, elementwise("exp", negated(scale)))
        # What an earlier call handed on has no gradient of its own: that goes to the series' entry in the state.
        carried = where_above(inside, ZERO, factor, elementwise("surrogate", factor, from_own_line))
        form = Scaled(where_above(size, limit, factor if size is inside else carried, from_own_line), scale, read.shape)
        self._identities.append(Identity(value, form.as_written(), (), (factor, exponent, inside)))
        return form

    def feeds(self, form_of: Callable[[Node], Scaled], notes: Notes) -> tuple[dict[Line, Feed], list[Identity]]:
        """The new lines, once the form of each source is known, and the identities that they rest on."""
        for source, exponent_line, factor_line in self._carried:
            form = sent = form_of(source)
            if factor_line:
                sent = form.normalised()
                self._lines[factor_line] = Feed(ops.broadcast(sent.factor, form.shape), ops.zeros(form.shape))
            self._lines[exponent_line] = Feed(ops.broadcast(sent.exponent, form.shape), ops.zeros(form.shape))
            self._identities.append(Identity(form.as_written(), sent.as_written(), (form.factor, form.exponent)))
            for part in (sent.factor, sent.exponent):
                notes.attribute(part, notes.origins.get(source))
        return self._lines, self._identities

    def _is_inside(self, read: Node) -> Node:
        """Positive if the step that is read lies in the sequence."""
        if read.op == "leftover":
            return ops.LENGTH
        line = Line("step exists", read.attr.offset)
        self._lines[line] = Feed(ONE, ZERO)
        return ops.delayed(line, ())

    def _keep_between_calls(self, own: Line, lines: list[Line], read: Node) -> None:
        state = self.model.states.get(own.series)
        for line in lines if state and state.covers(own) else ():
            known = self.states.get(line.series)
            if not known or abs(line.offset) > abs(known.line.offset):
                self.states[line.series] = State(line, read.shape, None, extends=own.series)
