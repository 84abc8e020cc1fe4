"""The contenders. Each is called through its public Python interface, with arrays in the layout it likes best.

A contender is a function from a `Case` to a `Runner`, or to None where it does not apply.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from cells import CELLS, Cell, project

import rnngen


@dataclass(frozen=True)
class Case:
    name: str
    work: str  # forward, train or train+inputs
    threads: int
    model: Any
    params: dict[str, np.ndarray]
    x: np.ndarray  # [B, T, D]
    cotangent: np.ndarray  # [B, T, H]

    @classmethod
    def make(cls, name: str, shape: tuple[int, int, int, int], work: str, threads: int) -> "Case":
        batch, steps, inputs, hidden = shape
        model, rng = rnngen.compile(name, D=inputs, H=hidden), np.random.default_rng(0)
        x, cotangent = (rng.standard_normal((batch, steps, size), np.float32) for size in (inputs, hidden))
        return cls(name, work, threads, model, model.init(seed=0), x, cotangent)

    @property
    def cell(self) -> Cell:
        return CELLS[self.name]

    @property
    def hidden(self) -> int:
        return self.cotangent.shape[-1]

    def time_major(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(self.x.swapaxes(0, 1)), np.ascontiguousarray(self.cotangent.swapaxes(0, 1))

    def zero_state(self) -> list[np.ndarray]:
        return [np.zeros((len(self.x), *shape), np.float32) for shape in self.cell.state(self.hidden)]


@dataclass(frozen=True)
class Runner:
    call: Callable[[], Any]
    # From what `call` returned: "h" as [T, B, H], and for training the gradients by the cell's arrays and "x".
    results: Callable[[Any], dict[str, Any]]


def ours(case: Case) -> Runner:
    model, params, x, threads = case.model, case.params, case.x, case.threads
    if case.work == "forward":
        return Runner(lambda: model.forward(params, x=x, threads=threads), lambda r: {"h": r[0]["h"].swapaxes(0, 1)})
    cotangents, inputs = {"h": case.cotangent}, case.work == "train+inputs"

    def train():
        outputs, _, pullback = model.vjp(params, x=x, threads=threads)
        return outputs, pullback(cotangents, inputs=inputs)

    def results(returned):
        outputs, gradients = returned
        series = outputs | gradients.inputs
        return case.cell.arrange(gradients.params) | {name: value.swapaxes(0, 1) for name, value in series.items()}

    return Runner(train, results)


def _torch_runner(case: Case, run: Callable[[Any], Any], leaves: dict[str, Any], rename=lambda found: found) -> Runner:
    import torch

    torch.set_num_threads(case.threads)
    torch.set_flush_denormal(True)
    x, cotangent = map(torch.from_numpy, case.time_major())
    leaves = leaves | ({"x": x.requires_grad_()} if case.work == "train+inputs" else {})

    def forward():
        with torch.inference_mode():
            return {"h": run(x)}

    def train():
        h = run(x)
        return {"h": h, **dict(zip(leaves, torch.autograd.grad(h, list(leaves.values()), cotangent), strict=True))}

    call = forward if case.work == "forward" else train
    return Runner(call, lambda found: rename({name: value.detach().numpy() for name, value in found.items()}))


def pytorch(case: Case) -> Runner | None:
    """nn.RNN, nn.GRU and nn.LSTM."""
    import torch

    if case.name not in ("rnn", "gru", "lstm"):
        return None
    w = case.cell.arrange(case.params)
    layer = getattr(torch.nn, case.name.upper())(case.x.shape[-1], case.hidden)
    second_bias = np.zeros_like(w["b"])
    second_bias[-case.hidden :] = w.get("b_hn", 0)
    values = {"weight_ih_l0": w["U"].T, "weight_hh_l0": w["W"].T, "bias_ih_l0": w["b"], "bias_hh_l0": second_bias}
    layer.load_state_dict({name: torch.tensor(value) for name, value in values.items()})
    ours_for = {"weight_ih_l0": "U", "weight_hh_l0": "W", "bias_ih_l0": "b"}

    def rename(found):
        found.pop("bias_hh_l0", None)
        return {ours_for.get(name, name): value.T if name in ours_for else value for name, value in found.items()}

    return _torch_runner(case, lambda x: layer(x)[0], dict(layer.named_parameters()), rename)


def pytorch_loop(case: Case, compiled: bool = False) -> Runner:
    import torch

    xp = SimpleNamespace(
        **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "relu", "sqrt", "where")},
        split=lambda v, sizes: v.split(sizes, -1),
        mean=lambda v: v.mean(-1, keepdim=True),
        outer=lambda a, b: a[:, :, None] * b[:, None, :],
        read=lambda matrix, v: (v[:, None, :] @ matrix)[:, 0],
    )
    w = {name: torch.tensor(value, requires_grad=True) for name, value in case.cell.arrange(case.params).items()}
    start, cell_step, hidden = list(map(torch.from_numpy, case.zero_state())), case.cell.step, case.hidden

    def step(state, pre):
        return cell_step(xp, w, state, pre, hidden)

    if compiled:  # a step at a time: unrolling the whole loop takes minutes to compile
        torch.compiler.reset()
        step = torch.compile(step, dynamic=False)

    def run(x):
        state, outputs = start, []
        for pre in project(xp, w, x).unbind():
            state = step(state, pre)
            outputs.append(state[0])
        return torch.stack(outputs)

    return _torch_runner(case, run, w)


def jax_operations() -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    return SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("tanh", "sqrt", "where")},
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        split=lambda v, sizes: jnp.split(v, np.cumsum(sizes[:-1]), -1),
        mean=lambda v: v.mean(-1, keepdims=True),
        outer=lambda a, b: a[:, :, None] * b[:, None, :],
        read=lambda matrix, v: jnp.einsum("bi,bij->bj", v, matrix),
    )


def jax_scan(case: Case) -> Runner:
    import jax
    import jax.numpy as jnp

    xp = jax_operations()

    def run(w, x):
        def step(state, pre):
            state = case.cell.step(xp, w, state, pre, case.hidden)
            return state, state[0]

        return jax.lax.scan(step, [jnp.zeros(s.shape) for s in case.zero_state()], project(xp, w, x))[1]

    @jax.jit
    def work(w, x, cotangent):
        if case.work == "forward":
            return {"h": run(w, x)}
        h, pullback = jax.vjp(run, w, x)
        gradients, dx = pullback(cotangent)
        return {"h": h, **gradients, **({"x": dx} if case.work == "train+inputs" else {})}

    arguments = jax.device_put((case.cell.arrange(case.params), *case.time_major()))
    return Runner(lambda: jax.block_until_ready(work(*arguments)), lambda found: found)
