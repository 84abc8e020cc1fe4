"""The operators under PyTorch's own checks and compiler, and what they ask of the compiled module."""

import os
import shutil
import weakref
from types import SimpleNamespace

import pytest

import rnngen

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
assert_close = torch.testing.assert_close


@pytest.fixture
def calls(model, monkeypatch):
    """What reaches the compiled module."""
    seen = SimpleNamespace(kinds=[], keywords=[], params=[], outputs=[], pullbacks=[], input_gradients=[])

    def watch(kind, function):
        def watched(params, **keywords):
            result = function(params, **keywords)
            seen.kinds.append(kind)
            seen.keywords.append(keywords)
            seen.params.append(params)
            seen.outputs.append(result.outputs)
            if kind == "forward":
                return result

            def pullback(*args, inputs, **options):
                seen.input_gradients.append(inputs)
                return result.pullback(*args, inputs=inputs, **options)

            seen.pullbacks.append(weakref.ref(pullback))
            return result._replace(pullback=pullback)

        monkeypatch.setattr(model, kind, watched)

    watch("forward", model.forward)
    watch("vjp", model.vjp)
    return seen


def objective(layer, keywords):
    outputs, state = layer(**keywords)
    return outputs["g"].square().sum() + outputs["s"].sum() + state["h"].sin().sum()


def gradients(layer, keywords, total):
    return torch.autograd.grad(total, [*layer.parameters(), keywords["x"], keywords["state"]["h"]], allow_unused=True)


def test_opcheck(layer, draw):
    keywords = draw()
    tensors = [*layer._values(), *map(keywords.get, ("x", "w", "m", "y", "lengths")), *keywords["state"].values()]
    call = (layer._kernel.key, torch.float64, "x w m y lengths state.w state.h state.g")
    for record in (True, False):
        torch.library.opcheck(torch.ops.rnngen.forward, (*call, tensors, record))
    tensors = [tensor.detach() for tensor in tensors]
    g, *_, ticket = torch.ops.rnngen.forward(*call, tensors, True)
    torch.library.opcheck(torch.ops.rnngen.backward, (*call, tensors, ticket, [g], [0], [0, 4, 7, 10, 13]))


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", False), ("aot_eager", True), ("inductor", True)])
def test_compiles_as_one_graph(layer, draw, calls, backend, dynamic):
    if backend == "inductor" and not shutil.which(os.environ.get("CXX", "g++")):
        pytest.skip("Inductor needs a C++ compiler")
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic, backend=backend)
    for turn, (batch, steps) in enumerate([(5, 6), (7, 9)]):
        keywords = draw(batch, steps)
        expected = objective(layer, keywords)
        calls.kinds.clear()
        with torch.compiler.set_stance("fail_on_recompile" if dynamic and turn else "default"):
            total = objective(compiled, keywords)
        assert_close(total, expected)
        assert_close(gradients(layer, keywords, total), gradients(layer, keywords, expected))
        assert calls.kinds == ["vjp"]
        assert not any(pullback() for pullback in calls.pullbacks)
    with torch.no_grad():
        assert_close(objective(compiled, keywords), expected)
    assert calls.kinds == ["vjp", "forward"]


def test_the_loss_compiles_too(layer, draw):
    keywords = draw()
    compiled = torch.compile(lambda: layer.loss(**keywords).loss, fullgraph=True, backend="aot_eager")
    assert_close(gradients(layer, keywords, compiled()), gradients(layer, keywords, layer.loss(**keywords).loss))


def test_a_tape_is_recorded_only_for_a_gradient(layer, draw, calls):
    keywords = draw()
    objective(layer, keywords).backward()
    with torch.no_grad():
        layer(**keywords)
    with torch.inference_mode():
        layer(**keywords)
    layer.requires_grad_(False)(keywords["x"].detach(), keywords["w"], keywords["m"].detach())
    assert calls.kinds == ["vjp", "forward", "forward", "forward"]


def test_input_gradients_are_computed_only_when_needed(layer, draw, calls):
    keywords = draw()
    objective(layer, keywords).backward()
    objective(layer, keywords | {"x": keywords["x"].detach(), "m": keywords["m"].detach()}).backward()
    assert calls.input_gradients == [True, False]


def test_a_tape_goes_with_its_graph(layer, draw, calls):
    abandoned, used = objective(layer, draw()), objective(layer, draw())
    assert all(pullback() for pullback in calls.pullbacks)
    del abandoned
    used.backward()
    assert not any(pullback() for pullback in calls.pullbacks)


def test_contiguous_tensors_are_not_copied_and_stay_resizable(layer, draw, calls):
    keywords = draw()
    outputs, _ = layer(**keywords)
    assert calls.keywords[0]["x"].ctypes.data == keywords["x"].data_ptr()
    assert calls.params[0]["W"].ctypes.data == layer.W.data_ptr()
    assert calls.outputs[0]["g"].ctypes.data == outputs["g"].data_ptr()
    assert keywords["x"].untyped_storage().resizable()


def test_follows_the_number_of_threads(layer, draw, calls):
    for threads in (3, 1):
        torch.set_num_threads(threads)
        layer(**draw())
    assert [keywords["threads"] for keywords in calls.keywords] == [3, 1]


def test_hooks_that_copy_saved_tensors_and_checkpoints(layer, draw):
    keywords = draw()
    expected = gradients(layer, keywords, objective(layer, keywords))
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        copied = objective(layer, keywords)
    checkpointed = checkpoint(objective, layer, keywords, use_reentrant=False)
    assert_close(gradients(layer, keywords, copied), expected, rtol=0, atol=0)
    assert_close(gradients(layer, keywords, checkpointed), expected, rtol=0, atol=0)


class Guesses(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = rnngen.torch.Layer("elman", D=3, H=2, K=2, dtype="float64")

    def forward(self, x):
        return next(iter(self.layer(x).outputs.values()))


@pytest.mark.filterwarnings("ignore")  # that tracing is deprecated
def test_a_trace_trains_on_other_sizes():
    module, x = Guesses(), torch.randn(2, 7, 3, dtype=torch.float64, requires_grad=True)
    ours, theirs = torch.jit.trace(module, torch.randn(5, 4, 3).double())(x), module(x)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.square().sum(), [x, *module.parameters()]) for y in (ours, theirs)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [torch.jit.trace, lambda *given: torch.export.export(*given).module()])
def test_a_recorded_graph_has_the_same_derivatives(record):
    module, x = Guesses(), torch.randn(2, 4, 3).double()
    graph = record(module, (x,))
    assert_close(*(torch.func.jvp(each, (x,), (x.cos(),)) for each in (graph, module)))
    assert_close(*(torch.autograd.functional.vhp(lambda x, f=f: f(x).sin().sum(), x, x.cos()) for f in (graph, module)))


def test_transforms_compile(layer, draw):
    keywords = draw()
    x = keywords.pop("x").detach()

    def transformed(x):
        slope = torch.func.grad(lambda x: objective(layer, {**keywords, "x": x}))
        return torch.func.vmap(slope)(torch.stack([x, x.cos()])), torch.func.jvp(slope, (x,), (x.sin(),))

    assert_close(torch.compile(transformed, fullgraph=True, backend="aot_eager")(x), transformed(x))


def test_a_second_derivative_frees_its_tapes(layer, draw, calls):
    keywords = draw()
    (slope,) = torch.autograd.grad(objective(layer, keywords), keywords["x"], create_graph=True)
    slope.square().sum().backward()
    assert calls.kinds == ["vjp"]
    assert not rnngen.torch.operators._tickets
