"""PyTorch's tools give the same for a converted layer as for the original."""

import copy
import io
import pickle

import pytest

import rnngen

torch = pytest.importorskip("torch")
nn = torch.nn
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch's, about tracing and about tools that it deprecates


class Subclass(nn.GRU):
    pass


LAYERS = {
    "rnn": lambda: nn.RNN(3, 3, batch_first=True),
    "gru, stacked": lambda: nn.GRU(3, 3, num_layers=2),
    "lstm, stacked": lambda: nn.LSTM(3, 3, num_layers=2),
    "lstm, both ways": lambda: nn.LSTM(3, 2, bidirectional=True),
    "lstm, projected": lambda: nn.LSTM(3, 4, proj_size=3),
    "subclass": lambda: Subclass(3, 3),
}


def tensors(result):
    output, final = result
    return output, *(final if isinstance(final, tuple) else [final])


class Network(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.inner = nn.ModuleList([layer])

    def forward(self, x):
        output, final = self.inner[0](x)
        return output.relu(), final


class Packing(Network):
    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        output, final = self.inner[0](packed)
        return nn.utils.rnn.pad_packed_sequence(output)[0], final


def pair(name, around=Network):
    """The converted module and the original, which share nothing."""
    original = (around(LAYERS[name]()) if around else LAYERS[name]()).eval()
    return rnngen.torch.convert(copy.deepcopy(original)), original


def ragged(*lengths):
    return torch.randn(max(lengths), len(lengths), 3), torch.tensor(lengths)


def onnx_results(module, example, arguments, **options):
    runtime = pytest.importorskip("onnxruntime")
    if options["dynamo"]:
        pytest.importorskip("onnxscript")
        graph = torch.onnx.export(module, example, **options).model_proto.SerializeToString()
    else:
        pytest.importorskip("onnx")
        torch.onnx.export(module, example, file := io.BytesIO(), **options)
        graph = file.getvalue()
    session = runtime.InferenceSession(graph)
    feed = {port.name: value.numpy() for port, value in zip(session.get_inputs(), arguments, strict=True)}
    return tuple(map(torch.from_numpy, session.run(None, feed)))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("name", "around"), [("lstm, stacked", Network), ("lstm, both ways", None), ("rnn", Network), ("subclass", None)]
)
def test_onnx(name, around, dynamo, runs_on_kernels):
    (converted, original), x = pair(name, around), torch.randn(4, 2, 3)
    assert_close(onnx_results(converted, (torch.zeros_like(x),), (x,), dynamo=dynamo), tensors(original(x)))
    assert runs_on_kernels(converted, x)


@pytest.mark.parametrize("name", ["gru, stacked", "lstm, both ways"])
def test_onnx_with_packed_input_of_other_sizes(name):
    (converted, original), given = pair(name, Packing), ragged(2, 5)
    axes = {"input_names": ["x", "lengths"], "dynamic_axes": {"x": [0, 1], "lengths": [0]}}
    assert_close(onnx_results(converted, ragged(3, 4, 1), given, dynamo=False, **axes), tensors(original(*given)))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", ["gru, stacked", "lstm, projected"])
def test_an_exported_program_holds_only_pytorchs_operators(name, strict):
    if strict and not hasattr(torch.compiler, "is_exporting"):
        pytest.skip("this PyTorch does not say when Dynamo traces for an export")
    (converted, original), x = pair(name), torch.randn(4, 2, 3)
    program = torch.export.export(converted, (x,), strict=strict)
    assert "ops.rnngen" not in program.graph_module.code
    assert_close(program.module()(x), original(x))


@pytest.mark.parametrize("options", [{}, {"qconfig_spec": {nn.LSTM, nn.GRU}, "dtype": torch.float16, "inplace": True}])
@pytest.mark.parametrize("name", ["gru, stacked", "lstm, stacked", "lstm, both ways"])
def test_quantize_dynamic(name, options):
    x = torch.randn(4, 2, 3)
    ours, theirs = (torch.ao.quantization.quantize_dynamic(module, **options) for module in pair(name))
    assert type(ours.inner[0]) is type(theirs.inner[0]) and not list(ours.parameters())
    assert_close(ours(x), theirs(x), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["rnn", "gru, stacked", "lstm, projected"])
def test_symbolic_trace(name, runs_on_kernels):
    (converted, original), x = pair(name), torch.randn(4, 2, 3)
    traced = torch.fx.symbolic_trace(converted)
    assert traced.code == torch.fx.symbolic_trace(original).code
    assert_close(traced(x), original(x))
    assert runs_on_kernels(traced, x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", LAYERS)
def test_autocast(name, dtype):
    def results(module, *arguments):
        with torch.autocast("cpu", dtype):
            result = module(*arguments)
        return result, torch.autograd.grad(result[0].sum(), list(module.parameters()))

    # oneDNN, which takes an LSTM's dense float32 input, has half precision on few processors.
    for around, arguments in ((Packing, ragged(2, 4)), (None, [torch.randn(4, 2, 3).to(dtype)])):
        assert_close(*(results(module, *arguments) for module in pair(name, around)), rtol=0, atol=0)


@pytest.mark.parametrize("name", LAYERS)
def test_a_trace_of_packed_input_takes_other_batches(name):
    converted, original = pair(name, Packing)
    traced = torch.jit.trace(converted, ragged(3, 4, 1))
    for given in (ragged(6), ragged(2, 5, 5, 1, 3)):
        assert_close(traced(*given), original(*given))


@pytest.mark.parametrize("record", [lambda module: torch.jit.trace(module, torch.randn(5, 1, 3)), torch.jit.script])
@pytest.mark.parametrize("name", ["rnn", "gru, stacked", "lstm, both ways"])
def test_torchscript_holds_only_pytorchs_operators(name, record, runs_on_kernels):
    (converted, original), x = pair(name), torch.randn(4, 2, 3)
    script = record(converted)
    assert "rnngen::" not in str(script.inlined_graph)
    assert_close(script(x), original(x))
    assert runs_on_kernels(converted, x)


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded])
@pytest.mark.parametrize(("name", "around"), [("lstm, stacked", Network), ("rnn", None), ("subclass", None)])
def test_a_copy_stays_converted_and_reads_its_own_parameters(name, around, duplicate, runs_on_kernels):
    (converted, original), x = pair(name, around), torch.randn(4, 2, 3)
    twin = duplicate(duplicate(converted))
    for parameter in converted.parameters():
        parameter.data.zero_()
    assert list(map(type, twin.modules())) == list(map(type, original.modules()))
    assert_close(twin(x), original(x))
    assert runs_on_kernels(twin, x)


def test_a_shallow_copy_has_its_own_mode(runs_on_kernels):
    original, x = nn.GRU(3, 3, num_layers=2, dropout=0.5), torch.randn(4, 2, 3)
    twin = copy.copy(rnngen.torch.convert(original)).eval()
    assert_close(twin(x), original.eval()(x))
    assert runs_on_kernels(twin, x)


def test_a_copy_keeps_a_forward_that_was_set_later():
    converted = pair("rnn", None)[0]
    converted.forward = torch.neg
    assert copy.deepcopy(converted)(torch.ones(())) == -1


def test_a_copy_of_a_parametrized_layer_reads_its_own_parameters(runs_on_kernels):
    (converted, original), x = pair("gru, stacked", None), torch.randn(4, 2, 3)
    twin = copy.deepcopy(nn.utils.parametrizations.weight_norm(converted, "weight_hh_l0"))
    for parameter in converted.parameters():
        parameter.data.zero_()
    assert_close(twin(x), original(x))
    assert runs_on_kernels(twin, x)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("around", [Network, None])
def test_torch_compile_tells_a_converted_layer_from_the_original(around, whole, runs_on_kernels):
    (converted, original), x = pair("gru, stacked", around), torch.randn(4, 2, 3)
    other = pair("gru, stacked", around)[0]
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=whole):
        for module in (original, converted, other, original):
            compiled = torch.compile(module, fullgraph=whole, backend="eager")
            assert_close(compiled(x), module(x))
            assert runs_on_kernels(compiled, x) == (module is not original)
