"""Names and prose that mean something to C, Python, SymPy, Jinja2 or LaTeX mean nothing special in a model."""

import numpy as np
import pytest

import rnngen

NAMES = (
    *("E", "I", "N", "S", "gamma", "beta", "y0", "j1", "int", "int_", "linux", "α", "ŷ", "h", "dh", "h0", "h_prev"),
    *("double", "NULL", "errno", "B", "i", "np", "self", "_", "__x", "dx", "入力", "u03b1"),
)
PROSE = "closes */ opens /* {{ 1 }} {% if %} {# ''' ??/ $x$ % & \\end{document} \\"


@pytest.mark.parametrize("role", ["param", "input", "series"])
def test_any_name_works(role):
    """Each name gets its own weight in the loss, so two names that met in C would change a number."""
    weights = dict(zip(NAMES, range(1, len(NAMES) + 1), strict=True))
    line = {"param": "{0}: param = 0", "input": "{0}[t]: input", "series": "{0}[t] = {0}[t-1] + {1} * x[t]"}[role]
    terms = " + ".join(f"{weight} * {name}" for name, weight in weights.items())
    lines = [line.format(*item) for item in weights.items()]
    text = "\n".join(["x[t]: input", "w: param = 1", *lines, f"loss[t] = w * x[t] * ({terms})"])
    model = rnngen.compile_text(text, dtype="float64")
    params, inputs = model.init(seed=0), {"x": np.ones((1, 2))}
    if role == "param":
        params |= {name: np.array(float(weight)) for name, weight in weights.items()}
    elif role == "input":
        inputs |= {name: np.full((1, 2), weight) for name, weight in weights.items()}
    loss, grads, _ = model.loss_and_grad(params, **inputs)
    assert loss == grads["w"] == (3 if role == "series" else 2) * sum(weight**2 for weight in weights.values())
    if role == "param":
        assert {name: grads[name] for name in NAMES} == {name: 2 * weight for name, weight in weights.items()}


@pytest.mark.parametrize(
    ("file", "docstring"),
    [("2-layer.rnn", f'r"""{PROSE} """'), ("random.rnn", '\'three """ quotes, then a backslash \\\\\'')],
)
def test_prose_and_paths_change_nothing(tmp_path, file, docstring):
    path = tmp_path / "mes modèles" / file
    path.parent.mkdir()
    lines = [docstring, f'x[t]: input  # """ {PROSE}', f"h[t] = (h[t-1]  # {PROSE}", "\t+ \\", "x[t])", "return h"]
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    model = rnngen.compile(path)
    assert model.forward({}, x=[[1, 2, 3]]).outputs["h"].tolist() == [[1, 3, 6]]


def test_a_parameter_that_nothing_reads_is_a_warning_and_has_no_gradient():
    with pytest.warns(rnngen.ModelWarning, match="no output and no loss reads spare"):
        model = rnngen.compile_text("x[t]: input\nw: param\nspare: param[3]\nloss[t] = w * x[t]")
    grads = model.loss_and_grad(model.init(seed=0), x=[[1, 2]]).grads
    assert (grads["w"], grads["spare"].tolist()) == (3, [0, 0, 0])
