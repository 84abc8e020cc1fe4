"""Writes the model file for one layer of PyTorch's RNN, GRU or LSTM.

The weights are declared in PyTorch's packed layout and order, so they are passed without a copy. Both
directions are in one model: the reverse one is the same cell with `t+1` for `t-1`.
"""

from torch import nn

# {r} is the direction's suffix, {last} its previous step, and {bias_ih} and {bias_hh} may be empty.
_SUM = "weight_ih{r} @ x[t]{bias_ih} + weight_hh{r} @ h{r}[{last}]{bias_hh}"
_GRU = """\
xr{r}, xz{r}, xn{r} = split(weight_ih{r} @ x[t]{bias_ih}, 3)
hr{r}, hz{r}, hn{r} = split(weight_hh{r} @ h{r}[{last}]{bias_hh}, 3)
r{r} = sigmoid(xr{r} + hr{r})
z{r} = sigmoid(xz{r} + hz{r})
n{r} = tanh(xn{r} + r{r} * hn{r})
h{r}[t] = (1 - z{r}) * n{r} + z{r} * h{r}[{last}]"""
_LSTM = """\
i{r}, f{r}, g{r}, o{r} = split({sum}, 4)
c{r}[t] = sigmoid(f{r}) * c{r}[{last}] + sigmoid(i{r}) * tanh(g{r})
h{r}[t] = {project}(sigmoid(o{r}) * tanh(c{r}[t]))"""
_CELLS = {  # by PyTorch's `mode`: the number of gates, and the equations
    "RNN_TANH": (1, "h{r}[t] = tanh({sum})"),
    "RNN_RELU": (1, "h{r}[t] = relu({sum})"),
    "GRU": (3, _GRU),
    "LSTM": (4, _LSTM),
}


def directions(module: nn.RNNBase) -> tuple[str, ...]:
    """What follows the names of each direction's weights and state."""
    return ("", "_reverse") if module.bidirectional else ("",)


def layer_text(module: nn.RNNBase, layer: int) -> str:
    gates, cell = _CELLS[module.mode]
    rows, width = gates * module.hidden_size, module.proj_size or module.hidden_size
    features = width * len(directions(module)) if layer else module.input_size
    lines = [f"x[t]: input[{features}]"]
    for r in directions(module):
        lines += ["", f"weight_ih{r}: param[{rows}, {features}]", f"weight_hh{r}: param[{rows}, {width}]"]
        words = {"r": r, "last": "t+1" if r else "t-1", "bias_ih": "", "bias_hh": "", "project": ""}
        if module.bias:
            lines += [f"bias_ih{r}: param[{rows}]", f"bias_hh{r}: param[{rows}]"]
            words |= {"bias_ih": f" + bias_ih{r}", "bias_hh": f" + bias_hh{r}"}
        if module.proj_size:
            lines += [f"weight_hr{r}: param[{width}, {module.hidden_size}]"]
            words["project"] = f"weight_hr{r} @ "
        lines += ["", cell.format(sum=_SUM.format(**words), **words)]
    ending = "y[t] = concat(h[t], h_reverse[t])\nreturn y" if module.bidirectional else "return h"
    return "\n".join([*lines, "", ending, ""])
