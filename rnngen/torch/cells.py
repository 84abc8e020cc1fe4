"""Writes the model file for one layer of PyTorch's RNN, GRU or LSTM.

The weights are declared in PyTorch's packed layout and order, so they are passed without a copy. Both directions are
in one model.
"""

from torch import nn

# {bias_ih}, {bias_hh} and {project} may be empty.
_SUM = "weight_ih @ x[t]{bias_ih} + weight_hh @ h[t-1]{bias_hh}"
_GRU = """\
xr, xz, xn = split(weight_ih @ x[t]{bias_ih}, 3)
hr, hz, hn = split(weight_hh @ h[t-1]{bias_hh}, 3)
r = sigmoid(xr + hr)
z = sigmoid(xz + hz)
n = tanh(xn + r * hn)
h[t] = (1 - z) * n + z * h[t-1]"""
_LSTM = """\
i, f, g, o = split({sum}, 4)
c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)
h[t] = {project}(sigmoid(o) * tanh(c[t]))"""
_CELLS = {  # by PyTorch's `mode`: the number of gates, and the equations
    "RNN_TANH": (1, "h[t] = tanh({sum})"),
    "RNN_RELU": (1, "h[t] = relu({sum})"),
    "GRU": (3, _GRU),
    "LSTM": (4, _LSTM),
}
_BOTH_WAYS = ["right = cell(x)", "left = reverse(cell)(x)", "y[t] = concat(right, left)"]


def layer_text(module: nn.RNNBase, layer: int) -> str:
    gates, cell = _CELLS[module.mode]
    rows, width = gates * module.hidden_size, module.proj_size or module.hidden_size
    features = width * (1 + module.bidirectional) if layer else module.input_size
    body = [f"weight_ih: param[{rows}, {features}]", f"weight_hh: param[{rows}, {width}]"]
    words = {"bias_ih": "", "bias_hh": "", "project": ""}
    if module.bias:
        body += [f"bias_ih: param[{rows}]", f"bias_hh: param[{rows}]"]
        words |= {"bias_ih": " + bias_ih", "bias_hh": " + bias_hh"}
    if module.proj_size:
        body += [f"weight_hr: param[{width}, {module.hidden_size}]"]
        words["project"] = "weight_hr @ "
    body += [*cell.format(sum=_SUM.format(**words), **words).splitlines(), "return h"]
    lines = [f"x[t]: input[{features}]", "", "@layer", "def cell(x):", *(f"    {line}" for line in body), ""]
    return "\n".join([*lines, *(_BOTH_WAYS if module.bidirectional else ["y = cell(x)"]), "return y", ""])
