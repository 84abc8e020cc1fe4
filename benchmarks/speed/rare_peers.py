"""Peers that are tried only on request, with --peers: PyTensor's scan and CasADi."""

from types import SimpleNamespace

import numpy as np
from cells import project
from peers import Case, Runner


def pytensor_scan(case: Case) -> Runner:
    import pytensor
    import pytensor.tensor as pt

    pytensor.config.floatX = "float32"
    xp = SimpleNamespace(
        **{name: getattr(pt, name) for name in ("tanh", "sigmoid", "sqrt", "where")},
        relu=lambda v: pt.where(v > 0, v, 0),
        split=lambda v, sizes: [v[:, end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)],
        mean=lambda v: v.mean(-1, keepdims=True),
        outer=lambda a, b: a[:, :, None] * b[:, None, :],
        read=lambda matrix, v: (v[:, :, None] * matrix).sum(1),
    )
    w = {name: pytensor.shared(value, shape=value.shape) for name, value in case.cell.arrange(case.params).items()}
    data = case.time_major()
    x, cotangent = (pt.tensor(shape=array.shape, dtype="float32") for array in data)
    series, _ = pytensor.scan(
        lambda pre, *state: case.cell.step(xp, w, state, pre, case.hidden),
        sequences=project(xp, w, x),
        outputs_info=[pt.zeros(array.shape, "float32") for array in case.zero_state()],
    )
    wanted = {"h": series[0] if isinstance(series, list) else series}
    if case.work != "forward":
        leaves = w | ({"x": x} if case.work == "train+inputs" else {})
        gradients = pytensor.grad(None, list(leaves.values()), known_grads={wanted["h"]: cotangent})
        wanted |= dict(zip(leaves, gradients, strict=True))
    function = pytensor.function([x, cotangent], list(wanted.values()), on_unused_input="ignore", trust_input=True)
    return Runner(lambda: function(*data), lambda found: dict(zip(wanted, found, strict=True)))


def casadi_map(case: Case) -> Runner | None:
    """CasADi has matrices only, in float64: a sequence is a `mapaccum` over row vectors, and the batch a `map`."""
    import casadi as ca

    if case.work == "train+inputs":
        return None
    xp = SimpleNamespace(
        tanh=ca.tanh,
        sqrt=ca.sqrt,
        where=ca.if_else,
        sigmoid=lambda v: 1 / (1 + ca.exp(-v)),
        relu=lambda v: ca.fmax(v, 0),
        split=lambda v, sizes: ca.horzsplit(v, [0, *map(int, np.cumsum(sizes))]),
        mean=lambda v: ca.sum2(v) / v.shape[1],
        outer=lambda a, b: a.T @ b,
        read=lambda matrix, v: v @ matrix,
    )
    arrays = case.cell.arrange(case.params)
    batch, steps, inputs = case.x.shape
    w = {name: ca.MX.sym(name, *np.atleast_2d(value).shape) for name, value in arrays.items()}
    state = [ca.MX.sym("state", *(1, *shape)[-2:]) for shape in case.cell.state(case.hidden)]
    x = ca.MX.sym("x", 1, inputs)
    after = case.cell.step(xp, w, state, project(xp, w, x), case.hidden)
    step = ca.Function("step", [*state, x, *w.values()], after)
    xs, cotangent = ca.MX.sym("xs", 1, steps * inputs), ca.MX.sym("cotangent", 1, steps * case.hidden)
    h = step.mapaccum("run", steps, len(state)).call([*(ca.MX.zeros(*s.shape) for s in state), xs, *w.values()])[0]
    gradients = [] if case.work == "forward" else [ca.gradient(ca.dot(h, cotangent), value) for value in w.values()]
    one = ca.Function("one", [xs, cotangent, *w.values()], [h, *gradients])
    whole = one.map("whole", "serial", batch, list(range(2, 2 + len(w))), list(range(1, 1 + len(gradients))))
    given = [case.x.reshape(1, -1), case.cotangent.reshape(1, -1), *map(np.atleast_2d, arrays.values())]
    arguments = [ca.DM(array.astype(np.float64)) for array in given]

    def results(found):
        h, *gradients = (value.full() for value in found)
        named = {name: value.reshape(arrays[name].shape) for name, value in zip(arrays, gradients, strict=False)}
        return {"h": h.reshape(case.cotangent.shape).swapaxes(0, 1), **named}

    return Runner(lambda: whole.call(arguments), results)
