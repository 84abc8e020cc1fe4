"""Every shipped cell and example builds, and learns a small task from its default initial values."""

from pathlib import Path

import numpy as np
import pytest

import rnngen
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse

ROOT = Path(__file__).parents[2]
CELLS = {path.stem: path for path in sorted(ROOT.glob("rnngen/models/*.rnn")) if path.stem != "elman"}
EXAMPLES = {path.stem: path for path in sorted(ROOT.glob("examples/models/*.rnn"))}
READ_OUT = """
target[t]: input
read_out: param[H]
offset: param = 0
loss[t] = (dot(read_out, reshape(h[t], H, -1)[:, 0]) + offset - target[t])**2  # of an image, the first pixel
"""
IMAGES = {"convlstm": {"ROWS": 2, "COLUMNS": 3}}
SCALAR_INPUTS = {"cfc": ["gap"]}
SMALLER = {"language_model": {"D": 16, "HEADS": 2, "LAYERS": 2}}
B, T = 32, 12


def train(model, inputs, steps=150, rate=0.02):
    """The loss before and after Adam."""
    params = model.init(seed=0)
    first = model.loss(params, **inputs).loss
    mean, square = dict.fromkeys(params, 0), dict.fromkeys(params, 0)
    for step in range(1, steps + 1):
        chance = {"seed": step} if model.spec.draws else {}
        for name, gradient in model.loss_and_grad(params, **inputs, **chance).grads.items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradient
            square[name] = 0.99 * square[name] + 0.01 * gradient**2
            scale = np.sqrt(square[name] / (1 - 0.99**step)) + 1e-8
            params[name] = params[name] - rate * mean[name] / (1 - 0.9**step) / scale
            params[name] = np.clip(params[name], *model.spec.bounds.get(name, (-np.inf, np.inf)))
    return first, model.loss(params, **inputs).loss


def echo(drive, *poles):
    """`drive` through the filter y[t] = drive[t] + poles[0] * y[t-1] + ..."""
    y = drive.copy()
    for t in range(y.shape[1]):
        y[:, t] += sum(pole * y[:, t - k] for k, pole in enumerate(poles, 1) if k <= t)
    return y


def test_the_catalogue_has_33_cells():
    assert len(CELLS) == 33


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_maps_x_to_h_at_any_size(name):
    image = IMAGES.get(name, {})
    for inputs, units in [(1, 1), (1, 7), (17, 33), (33, 17), (512, 512)]:
        source = parse(CELLS[name].read_text(encoding="utf-8"), settings={"D": inputs, "H": units, **image})
        shapes = {"x": (inputs, *image.values())} | dict.fromkeys(SCALAR_INPUTS.get(name, []), ())
        assert {n: d.shape for n, d in source.declarations.items() if d.kind == "input"} == shapes
        assert {n: value.shape for n, value in analyse(source).outputs.items()} == {"h": (units, *image.values())}
        assert source.doc
        assert not source.warnings


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_learns_to_remember(name):
    rng, image = np.random.default_rng(0), IMAGES.get(name, {})
    x = rng.standard_normal((B, T, 3, *image.values()))
    others = {other: rng.uniform(0.5, 1.5, (B, T)) for other in SCALAR_INPUTS.get(name, [])}
    drive = 0.6 * x.reshape(B, T, -1)[..., 0]
    target = echo(drive, 0.7)
    without_memory = np.sum((target - drive) ** 2)  # the best that the current input alone can do
    model = rnngen.compile_text(CELLS[name].read_text(encoding="utf-8") + READ_OUT, D=3, H=17, **image)
    first, last = train(model, {"x": x, "target": target, **others})
    assert last < 0.5 * min(first, without_memory)


def test_elman_learns_to_name_its_previous_input():
    labels = np.random.default_rng(0).integers(4, size=(B, T + 1))
    first, last = train(rnngen.compile("elman", D=4, H=17, K=4), {"x": np.eye(4)[labels[:, 1:]], "y": labels[:, :-1]})
    assert last < 0.2 * first


def task(name, rng):
    noise = rng.standard_normal((B, T))
    match name:
        case "iir_filter":
            return {"x": noise, "y": echo(noise, 1.2, -0.6)}
        case "holt_winters":
            return {"y": 0.1 * noise + np.tile(rng.standard_normal((B, 4)), T // 4)}
        case "kalman_scalar" | "kalman_tracker":
            return {"y": 0.2 * echo(noise, 0.9) + 0.05 * rng.standard_normal((B, T))}
        case "kalman_sensors":
            y = 0.2 * echo(noise, 0.9)[..., None] * [1, -1, 0.5] + 0.05 * rng.standard_normal((B, T, 3))
            return {"y": np.where(rng.random(y.shape) < 0.2, np.nan, y)}
        case "garch_t":
            return {"y": 2 + 0.5 * rng.standard_t(5, (B, T))}
        case "language_model":
            return {"x": (rng.integers(7, size=(B, 1)) + np.arange(T)) % 7}
        case "pendulum":
            release = rng.uniform(-0.3, 0.3, B)
            swing = release[:, None] * np.cos(0.05 * 2.2 * (np.arange(T) + 1.5))  # that of a longer pendulum
            return {"release": release, "torque": np.zeros((B, T)), "measured": swing}
        case "tagger":
            word = rng.integers(5, size=(B, T + 2))
            tag = np.where(noise > 1, -1, np.maximum(word[:, :-2], word[:, 2:]))
            return {"word": word[:, 1:-1], "tag": tag}
        case "autoencoder":
            return {"x": np.sin(0.4 * np.arange(T)[:, None] + rng.uniform(0, 6, (B, 1, 3)))}
        case "multi_head":
            x = rng.standard_normal((B, T, 4))
            return {"x": x, "y": np.tanh(echo(x, 0.5))}
        case "conv_gru":
            first = rng.standard_normal((B, 1, 5, 6))
            video = np.stack([np.roll(first, step, axis=-1) for step in range(T + 1)], axis=1)  # it drifts sideways
            return {"frame": video[:, :-1], "target": video[:, 1:]}
        case "attention_pooling":
            label, x = rng.integers(3, size=B), 0.3 * rng.standard_normal((B, T, 4))
            x[np.arange(B), rng.integers(T, size=B), label] += 3  # one step gives the class away
            return {"x": x, "label": label}
    raise AssertionError(f"add a task for {name}")


@pytest.mark.thorough
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_lowers_its_loss(name):
    model = rnngen.compile(EXAMPLES[name], **SMALLER.get(name, {}))
    first, last = train(model, task(name, np.random.default_rng(0)))
    assert last < 0.7 * first
