"""Runs a graph with delays in NumPy, one value at a time, and differentiates one with a `Sweep`."""

from functools import cache

import numpy as np

from rnngen.compiler.derivation.differentiate import Sweep
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.notes import Notes

SEQUENCES, STEPS = 2, 4


def uniform(shape, site, step=None, second=False):
    """Stands in for the generator. All sequences get the same draws."""
    return np.random.default_rng([site, second, 0 if step is None else step + 1]).random(shape)


class Interpreter:
    """`given` has an array for each declared name, with leading axes for the sequence and the step if it has those.

    Where an operation has both NumPy code and an expansion, `expanding` takes the expansion.
    """

    def __init__(self, given, delays, expanding=False):
        self.given, self.delays, self.expanding = given, delays, expanding
        self._value = cache(self._compute)

    def value(self, node, sequence=None, step=None):
        return self._value(node, *(sequence, step)[: max(node.level - Level.CALL, 0)])

    def _compute(self, node, sequence=None, step=None):
        result = np.asarray(self._apply(node, sequence, step))
        assert result.shape == node.shape, node
        return result

    def _apply(self, node, sequence, step):
        match node.op:
            case ops.Parameter(name) | ops.Input(name) | ops.Cotangent(name):
                return self.given[name][tuple(each for each in (sequence, step) if each is not None)]
            case ops.Delayed(delay):
                return self._held(delay, sequence, step + delay.offset)
            case ops.Final(delay):
                steps = range(STEPS + delay.offset, STEPS) if delay.offset < 0 else range(delay.offset)
                return sum(self._held(delay, sequence, each) for each in steps)
            case ops.Total():
                return sum(self.value(node.args[0], sequence, each) for each in range(STEPS))
            case ops.BatchSum():
                return sum(self.value(node.args[0], each) for each in range(SEQUENCES))
            case ops.SequenceLength():
                return float(STEPS)
            case ops.Step(from_end):
                return float(STEPS - step if from_end else step + 1)
            case ops.Training():
                return 1.0
            case ops.Uniform(shape, site, _, second):
                return uniform(shape, site, step, second)
            case ops.StatePassed():
                return 0.0
            case ops.SafeExponent():
                return 600.0
        code = node.op.numpy(node, *(f"args[{position}]" for position in range(len(node.args))))
        if (self.expanding or code is None) and (expansion := node.op.expand(node)):
            assert expansion.type == node.type, node
            return self.value(expansion, sequence, step)
        assert code, f"{node} has neither NumPy code nor an expansion"
        return eval(code, {"np": np, "args": [self.value(arg, sequence, step) for arg in node.args]})

    def _held(self, delay, sequence, step):
        feed = self.delays[delay]
        return self.value(feed.source, sequence, step) if 0 <= step < STEPS else self.value(feed.boundary, sequence)


def gradients(scalar, parameters, delays):
    """The nodes of the gradients, summed over the sequences, and the delays with those that they add."""
    sweep = Sweep(delays, Notes())
    sweep.add(scalar, ops.ONE, scalar.level)
    added = sweep.run([scalar])
    assert not set(added) & set(delays)
    return {
        name: sweep.adjoints.get(node) or ops.zeros(node.shape) for name, node in parameters.items()
    }, delays | added


def along(vectors, name):
    """The product of some nodes with the parameters `{name}_{their names}`, summed to a scalar."""
    result = ops.ZERO
    for each, node in vectors.items():
        result = ops.ADD(result, ops.add_up(ops.MUL(node, ops.Parameter(f"{name}_{each}", node.shape)())))
    return result


def slope(function, given, direction, step=1e-6):
    """Of a function of `given`, along a change to some of its arrays, by central differences."""
    above, below = (
        function(given | {name: given[name] + sign * step * change for name, change in direction.items()})
        for sign in (1, -1)
    )
    return (above - below) / (2 * step)
