"""Runs a graph on one sequence of numbers.

Numbers never prove anything here. They find counterexamples, and they guide the search for a proof.
"""

import decimal
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from rnngen.compiler.budget import check_time
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays, dependencies
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Element
from rnngen.compiler.ordering import components, postorder
from rnngen.proof.samples.arithmetic import Decimals, Doubles, Intervals
from rnngen.proof.samples.indices import ends_of, first_largest, whole
from rnngen.proof.samples.instance import Instance
from rnngen.proof.samples.operations import compute

_WIDE = 16  # a matrix with more columns draws smaller weights, so that its products stay moderate


@dataclass(frozen=True)
class Sample:
    """How to draw one sequence: its length, and the values that parameters and inputs are picked from."""

    length: int
    parameters: tuple[Fraction, ...]
    inputs: tuple[Fraction, ...]
    seed: int = 0
    labels: tuple[int, ...] = ()  # the classes that one-hot inputs are picked from, if not all


def passes(roots: Iterable[Node], delays: Delays) -> list[tuple[int, list[Node]]]:
    """Groups of nodes, each after those it needs, with the direction in time in which each group runs."""
    groups = []
    for members in components(roots, lambda node: dependencies(node, delays)):
        inside = set(members)
        backward = any(isinstance(node.op, ops.Delayed) and node.op.delay.offset > 0 for node in members)
        groups.append((-1 if backward else 1, postorder(members, lambda n: (a for a in n.args if a in inside))))  # noqa: B023
    return groups


def offsets_read(nodes: Iterable[Node]) -> list[int]:
    """The k of each step t + k that the nodes read."""
    return [node.op.delay.offset for node in nodes if isinstance(node.op, ops.Delayed)]


class Run:
    """The values of one sample. With no `digits` they are doubles. No state is passed in."""

    def __init__(
        self, delays: Delays, sizes: Instance, sample: Sample, digits: int | None = None, bounded: bool = False
    ) -> None:
        """A `bounded` run gives an `Interval` for each value."""
        self.delays, self.sizes, self.sample, self.digits = delays, sizes, sample, digits
        self.scalars = Intervals() if bounded else Decimals() if digits else Doubles()
        self.context = decimal.Context(prec=digits or 17, traps=[])
        self._values: dict[Node, dict[int, np.ndarray]] = {}  # by step, counted from 0

    def steps(self, node: Node) -> list[np.ndarray]:
        """The node's value at each step."""
        if node not in self._values:
            self._evaluate(node)
        return [self._at(self._values, node, step) for step in range(self.sample.length)]

    @staticmethod
    def _at(values: Mapping[Node, dict[int, np.ndarray]], node: Node, step: int) -> np.ndarray:
        return values[node][step if node.level == Level.STEP else 0]

    def _evaluate(self, root: Node) -> None:
        with decimal.localcontext(self.context), np.errstate(all="ignore"):
            for direction, group in passes([root], self.delays):
                if group[0] in self._values:
                    continue
                self._values |= {node: {} for node in group}
                try:
                    for step in range(self.sample.length if group[0].level == Level.STEP else 1)[::direction]:
                        for node in group:
                            check_time()
                            self._values[node][step] = self._value(node, step)
                except BaseException:
                    for node in group:
                        del self._values[node]
                    raise

    def _value(self, node: Node, step: int) -> np.ndarray:
        length, scalars = self.sample.length, self.scalars

        def at(source: Node, when: int) -> np.ndarray:
            return self._at(self._values, source, when)

        is_index = node.type.element is Element.INDEX
        match node.op:
            case ops.Number(value) if is_index:
                return np.asarray(int(value))
            case ops.Where() | ops.Define() if is_index:  # the first chooses the boundary value, as no state is passed
                return np.broadcast_to(at(node.args[-1], step), self.sizes.shape(node))
            case ops.Final(delay) if is_index:
                return at(self.delays[delay].source, length - 1 if delay.offset < 0 else 0)
            case ops.Argmax(axis):
                return first_largest(ends_of(at(node.args[0], step), node.args[0].rank), axis)
            case ops.Convert():
                given = at(node.args[0], step)
                return whole(ends_of(given, node.rank)) if is_index else scalars.whole(given)
            case ops.Parameter(name) | ops.Input(name):
                return self._draw(node, name, step)
            case ops.Draw() | ops.Training() | ops.Observed():
                return self._chance(node, step)
            case ops.StatePassed() | ops.SequenceLength():
                return scalars.array(scalars.number(Fraction(length if node is ops.LENGTH else 0)))
            case ops.Step(from_end):
                return scalars.array(scalars.number(Fraction(length - step if from_end else step + 1)))
            case ops.OneHot(axis=axis):
                labels, classes = at(node.args[0], step), self.sizes.shape(node)[axis]
                hot = scalars.whole(np.moveaxis(labels[..., None] == np.arange(classes), -1, axis))
                # At other sizes an index may be out of range. The model would be refused there, so it has no value.
                return hot if labels.max() < classes else scalars.elementwise("div", hot - hot, hot - hot)
            case ops.Delayed(delay):
                feed, when = self.delays[delay], step + delay.offset
                return at(feed.source, when) if 0 <= when < length else at(feed.boundary, 0)
            case ops.Final(delay):
                held = range(length)[delay.offset :] if delay.offset < 0 else range(length)[: delay.offset]
                return self._add_up([at(self.delays[delay].source, when) for when in held])
            case ops.Total():
                return self._add_up([at(node.args[0], when) for when in range(length)])
            case ops.BatchSum():
                return at(node.args[0], 0)
        return self._compute(node, [at(arg, step) for arg in node.args])

    def _compute(self, node: Node, args: list[np.ndarray]) -> np.ndarray:
        return compute(node, args, self.scalars, self.sizes)

    def _chance(self, node: Node, step: int) -> np.ndarray:
        """Sixteenths, which every arithmetic holds exactly."""
        site = repr(node.op.attributes) + "".join(str(arg.op.attributes["declared"]) for arg in node.args)
        generator = np.random.default_rng([self.sample.seed, zlib.crc32(site.encode()), step])
        sixteenths = {"noise": range(-24, 24), "uniform": range(1, 16)}.get(node.op.name, (0, 16, 16))
        table = self.scalars.array([self.scalars.number(Fraction(n, 16)) for n in sixteenths])
        return self.scalars.array(table[generator.integers(len(table), size=self.sizes.shape(node))])

    def _add_up(self, terms: list[np.ndarray]) -> np.ndarray:
        return self.scalars.array(sum(terms))

    def _draw(self, node: Node, name: str, step: int) -> np.ndarray:
        generator = np.random.default_rng([self.sample.seed, zlib.crc32(name.encode()), step])
        if isinstance(node.op, ops.Input) and node.op.classes:
            label = generator.choice(self.sample.labels) if self.sample.labels else generator.integers(2**30)
            is_missing = node.op.has_gaps and generator.random() < 0.3
            return np.asarray(-1 if is_missing else label % self.sizes.length(node.op.classes))
        shape = self.sizes.shape(node)
        choices = self.sample.inputs if isinstance(node.op, ops.Input) else self.sample.parameters
        scale = Fraction(1, 10) if math.prod(shape[1:]) > _WIDE else 1
        table = self.scalars.array([self.scalars.number(choice * scale) for choice in choices])
        return self.scalars.array(table[generator.integers(len(table), size=shape)])
