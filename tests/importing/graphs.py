"""Small ONNX graphs in the format's own text, and an import that is held to ONNX Runtime on fresh inputs."""

import numpy as np
import onnx
import onnxruntime

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse


def saved(folder, text, opset=17, **weights):
    """A weight is an array, or the shape of a random one."""
    model, rng = (
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]>\n{text}'),
        np.random.default_rng(0),
    )
    for name, given in weights.items():
        array = rng.uniform(-0.7, 0.7, given).astype("float32") if isinstance(given, tuple) else np.array(given)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


class Result:
    def __init__(self, file, **options):
        self.imported = rnngen.import_network(file, file.parent / "out", **options)
        self.file, self.text, self.notes = file, self.imported.model.read_text("utf-8"), "\n".join(self.imported.notes)
        self.params = rnngen.load(self.imported.weights)

    def ours(self, **inputs):
        """Of one sequence, in the order of the outputs."""
        batch = {name: np.asarray(value)[None] for name, value in inputs.items()}
        return [each[0] for each in Reference(parse(self.text)).forward(self.params, **batch).outputs.values()]

    def theirs(self, **inputs):
        return onnxruntime.InferenceSession(self.file).run(None, inputs)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype("float32")


def assert_same(ours, theirs):
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.ravel(found), np.ravel(wanted), rtol=1e-4, atol=1e-5)
