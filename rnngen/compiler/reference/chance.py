"""The draws of a call, from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the operations that use them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rnngen.compiler.reference.primitive import Accuracy, Array, Primitive, Result, Shape, covering, from_start, require
from rnngen.compiler.reference.tape import mul_no_nan, with_rank

_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_ROW_STEP = 0x9E3779B97F4A7C15  # from one row's key to the next
_WORD = 2**32


def philox(counter: list[Any], key: list[Any]) -> list[Array]:
    """Four random words from four and two. All are 32 bits, held in arrays of uint64 that broadcast."""
    (a, b, c, d), (k0, k1) = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter)), key
    word = np.uint64(_WORD)
    for _ in range(10):
        p, q = a * np.uint64(_MULTIPLIERS[0]), c * np.uint64(_MULTIPLIERS[1])
        a, b, c, d = q // word ^ b ^ np.uint64(k0), q % word, p // word ^ d ^ np.uint64(k1), p % word
        k0, k1 = (k0 + np.uint64(_KEY_STEPS[0])) % word, (k1 + np.uint64(_KEY_STEPS[1])) % word
    return [a, b, c, d]


class Clock:
    """For each sequence of a call, its steps so far and its key. A call with no seed takes 0."""

    def __init__(self, rows: int, arguments: Mapping[str, Any], training: bool) -> None:
        self.start = np.broadcast_to((arguments.get("state") or {}).get("t", 0), rows).astype(np.int64)
        self.keys = keys_of(arguments.get("seed"), rows)
        self.training = training if arguments.get("training") is None else bool(arguments["training"])

    def uniform(self, shape: Shape, stream: int, t: int | None) -> Array:
        """At the step t of this call, counted from 0, or else for the whole sequence."""
        size, word = math.prod(shape), np.uint64(_WORD)
        steps = (self.start + t + 1 if t is not None else 0 * self.start).astype(np.uint64)[:, None]
        blocks = np.arange(-(-size // 4))
        counter = [blocks, stream, steps % word, steps // word]
        words = np.stack(philox(counter, [self.keys[:, None] % word, self.keys[:, None] // word]), -1)
        return ((words.reshape(len(steps), 4 * len(blocks))[:, :size] // 512 + 0.5) / 2**23).reshape(len(steps), *shape)


def keys_of(seed: Any, rows: int) -> Array:
    """One seed gives each row a key of its own. Several are the keys."""
    if np.ndim(seed):
        return np.asarray(seed).astype(np.uint64)
    return np.array([(int(seed or 0) + row * _ROW_STEP) % 2**64 for row in range(rows)], np.uint64)


def _drawing(apply: Any, shape: Callable[..., Shape], accuracy: Accuracy) -> Primitive:
    """Its `apply` is given the `clock` and the step `t`, beside its options."""

    def with_draws(*args: Array, clock: Clock, t: int, site: int, per_step: bool, **options: Any) -> Result:
        def uniform(shape: Shape, which: int = 0) -> Array:
            return clock.uniform(shape, 2 * site + which, t if per_step else None)

        return apply(uniform, clock.training, *args, **options)

    return Primitive(with_draws, lambda *args, site, per_step, **options: shape(*args, **options), accuracy)


def _noise(uniform: Callable[..., Array], training: bool, shape: Shape) -> Result:
    return np.sqrt(-2 * np.log(uniform(shape))) * np.cos(2 * np.pi * uniform(shape, 1)), []


def _sample(uniform: Callable[..., Array], training: bool, logits: Array, axis: int | None) -> Result:
    scores = logits - np.log(-np.log(uniform(logits.shape[1:])))
    return scores.argmax(1 + from_start(axis or 0, logits.ndim - 1)).astype(float), [None]


def _sample_shape(logits: Shape, axis: int | None) -> Shape:
    require(axis is not None or len(logits) == 1)
    along = from_start(axis or 0, len(logits))
    return logits[:along] + logits[along + 1 :]


def _dropout(uniform: Callable[..., Array], training: bool, v: Array, rate: Array) -> Result:
    v, rate = (with_rank(each, max(v.ndim, rate.ndim)) for each in (v, rate * training))
    kept, gain = uniform(covering(v.shape[1:], rate.shape[1:])) >= rate, 1 / (1 - rate)
    by_rate = lambda g, y: mul_no_nan(np.where(kept, g, 0) * training, v * gain**2)  # noqa: E731
    return np.where(kept, v * gain, 0), [lambda g, y: np.where(kept, g * gain, 0), by_rate]


CHANCE = {
    "noise": _drawing(_noise, lambda shape: shape, Accuracy.APPROXIMATED),
    "sample": _drawing(_sample, _sample_shape, Accuracy.EXACT),
    "dropout": _drawing(_dropout, covering, Accuracy.ROUNDED),
}
