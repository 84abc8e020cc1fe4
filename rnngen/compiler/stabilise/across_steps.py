"""Takes `Scaled` values from step to step, on delays of their own beside the series' delay.

The series' own delay stays, since the state enters there and the gradient by it leaves there. A read takes its value
from that delay wherever the type holds it well, so blocks with the state carried give the same bits as one long call.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Feed
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.ops import ONE, ZERO, number
from rnngen.compiler.model.graph import Carried, Identity, Model, State
from rnngen.compiler.stabilise import scaled
from rnngen.compiler.stabilise.paths import delay_read
from rnngen.compiler.stabilise.scaled import LOWEST, Scaled, where_above

# The logarithm of the size up to which a value is read from its own delay. Beyond the first, float32 has too little
# room left for the gradient. Beyond the second, 1 - p has lost three digits. The first is not
# `SafeExponent`: the forms are chosen and proved before there is a precision, and they need only a limit that no
# precision falls short of, since the scaled delays are as right beyond it in float64.
_IN_RANGE, _COMPLEMENT_IN_RANGE = number(70), number(7)


class _Pair(NamedTuple):
    """The delays that carry a value, with that value at its own step and outside the sequence."""

    factor: Delay
    exponent: Delay
    source: Node
    boundary: Node | None
    state_passed: Node  # whether the caller's state replaces the boundary


class ScaledDelays:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.states: dict[str, State] = {}
        self._delays: dict[Delay, Feed] = {}
        self._pairs: dict[_Pair, None] = {}
        self._exponents: dict[Delay, Node] = {}
        self._identities: list[Identity] = []
        self._largest: dict[Node, Node] = {}

    def largest_of_steps(self, value: Node) -> Node:
        if value.level == Level.STEP and value not in self._largest:
            delay = Delay(f"largest {len(self._largest) + 1}", -1, value.type)
            so_far = ops.MAX(value, ops.delayed(delay))
            self._delays[delay] = Feed(so_far, ops.broadcast(LOWEST, value.shape))
            self._largest[value] = ops.final(delay)
        return self._largest.get(value, value)

    def read(self, value: Node, read: Node, source: Node, boundary: Node | None) -> Scaled:
        """`value` is `read` or 1 less it. `source` and `boundary` are the same where that reads."""
        pair = self._pair(value, read, source, boundary)
        factor, exponent = (_read_like(read, delay) for delay in (pair.factor, pair.exponent))
        exponent, inside = ops.STOP_GRAD(exponent), self._is_inside(read)
        limit = _IN_RANGE if value is read else _COMPLEMENT_IN_RANGE
        is_far = where_above(ops.ABS(exponent), limit, ONE, ZERO)
        if isinstance(read.op, ops.Final):  # no later block reads it, so its own delay is only for an empty sequence
            is_far = where_above(inside, ZERO, ONE, is_far)
        scale = where_above(is_far, ZERO, exponent, scaled.scale_for(value))
        half = ops.EXP(ops.DIV(scale, number(-2)))  # the whole may be too small for the type
        probe = self._probe(read) if boundary and pair.state_passed is not ZERO else ZERO
        own, probed = (ops.MUL(ops.MUL(part, half), half) for part in (value, probe))
        carried = Scaled(factor, exponent, read.shape, unmasked=True).at(scale)
        # The gradient goes by the scaled delays, which cannot overflow, unless it is one by the state.
        from_the_boundary = carried if probe is ZERO else ops.ADD(carried, probed)
        outside = where_above(where_above(pair.state_passed, ZERO, ZERO, is_far), ZERO, from_the_boundary, own)
        like = where_above(inside, ZERO, carried, outside)
        form = Scaled(ops.SURROGATE(where_above(is_far, ZERO, factor, own), like), scale, read.shape)
        reads = Carried(factor, exponent, inside, pair.state_passed, probe)
        self._identities.append(Identity(value, form.as_written(), (), reads))
        return form

    def read_end(self, value: Node, read: Node, source: Node) -> Scaled:
        """As `read`, for a probability at the end of a sequence that has steps."""
        delay = Delay(_name(value, read, "exponent"), delay_read(read).offset, read.type)
        self._exponents[delay] = source
        return scaled.exponential(ops.final(delay))

    def feeds(self, form_of: Callable[[Node], Scaled], notes: Notes) -> tuple[dict[Delay, Feed], list[Identity]]:
        """The new delays, once the form of each source is known, and the identities that they rest on."""

        def parts(node: Node) -> list[Node]:
            form = form_of(node)
            sent = form.normalised()
            self._identities.append(Identity(form.as_written(), sent.as_written(), (form.factor, form.exponent)))
            for part in (sent.factor, sent.exponent):
                notes.attribute(part, notes.origins.get(node))
            return [ops.broadcast(part, form.shape) for part in (sent.factor, sent.exponent)]

        for delay, source in self._exponents.items():
            self._delays[delay] = Feed(form_of(source).exponent, ops.zeros(source.shape))
        for pair in self._pairs:
            starts = [ops.zeros(pair.source.shape)] * 2
            if pair.boundary:
                starts = [where_above(pair.state_passed, ZERO, ZERO, part) for part in parts(pair.boundary)]
            self._delays[pair.factor], self._delays[pair.exponent] = map(Feed, parts(pair.source), starts)
        return self._delays, self._identities

    def _pair(self, value: Node, read: Node, source: Node, boundary: Node | None) -> _Pair:
        own, state = delay_read(read), self.model.states.get(delay_read(read).series)
        delays = [Delay(_name(value, read, part), own.offset, own.type) for part in ("factor", "exponent")]
        has_state = state is not None and state.covers(own)
        for delay in delays if has_state and isinstance(read.op, ops.Delayed) else ():
            known = self.states.get(delay.series)
            if not known or abs(delay.offset) > abs(known.delay.offset):
                self.states[delay.series] = State(delay, extends=own.series)
        state_passed = ops.StatePassed(own.series)() if has_state else ZERO
        pair = _Pair(delays[0], delays[1], source, boundary, state_passed)
        self._pairs[pair] = None
        return pair

    def _probe(self, read: Node) -> Node:
        delay = replace(delay_read(read), probe=True)
        self._delays[delay] = Feed(ops.zeros(read.shape), ops.zeros(read.shape))
        return _read_like(read, delay)

    def _is_inside(self, read: Node) -> Node:
        """Positive if the step that is read lies in the sequence."""
        if isinstance(read.op, ops.Final):
            return ops.LENGTH
        delay = Delay("step exists", delay_read(read).offset, ONE.type)
        self._delays[delay] = Feed(ONE, ZERO)
        return ops.delayed(delay)


def _read_like(read: Node, delay: Delay) -> Node:
    return ops.final(delay) if isinstance(read.op, ops.Final) else ops.delayed(delay)


def _name(value: Node, read: Node, part: str) -> str:
    return f"{'' if value is read else 'not '}{delay_read(read).series} {part}"
