"""The user's file: loads it, and runs it as it is."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from rnngen.importing.network import NetworkError
from rnngen.importing.onnx.topology import all_nodes, subgraphs
from rnngen.importing.onnx.translation import KNOWN, STANDARD
from rnngen.importing.onnx.writer import quoted

_OLDEST_OPSET = 9
_ONLY_FATAL = 4  # of ONNX Runtime's log


class Refused(NetworkError):
    """The original does not run on these inputs."""


class Original:
    def __init__(self, file: Path) -> None:
        self._model = _loaded(file)
        self.opset = max((each.version for each in self._model.opset_import if each.domain in STANDARD), default=0)
        if not (self.opset and self._model.graph.node and self._model.graph.output):
            raise NetworkError("it is cut short, or is not an ONNX model")
        if not _OLDEST_OPSET <= self.opset <= (newest := onnx.defs.onnx_opset_version()):
            raise NetworkError(f"it has opset {self.opset}, and the installed onnx reads {_OLDEST_OPSET} to {newest}")
        _check_undamaged(self._model.graph)
        self.graph = _without_functions(self._model).graph

    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = [output.name for output in self.graph.output]
        try:
            with np.errstate(all="ignore"):
                return dict(zip(names, self._session.run(names, inputs), strict=True))
        except Exception as error:  # neither library has a base class for its errors
            shapes = ", ".join(f"{quoted(name)} {list(array.shape)}" for name, array in inputs.items())
            raise Refused(f"the original does not run on {shapes}: {str(error).strip()!a:.300}") from None

    @cached_property
    def _session(self) -> Any:
        """ONNX Runtime, or for what it lacks, such as a cell with `layout=1`, ONNX's own evaluator."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = _ONLY_FATAL, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with suppress(Exception):
            return onnxruntime.InferenceSession(
                self._model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        return ReferenceEvaluator(self._model)


def _loaded(file: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except DecodeError:
        raise NetworkError("it is cut short, or is not an ONNX model") from None
    try:
        onnx.load_external_data_for_model(model, str(file.parent))  # which refuses any place outside that folder
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise NetworkError(
            f"its external data must be whole, and in the file's own folder: {str(error)!a:.300}"
        ) from None
    return model


def _check_undamaged(graph: onnx.GraphProto) -> None:
    """ONNX's own checker would also refuse graphs that run well, such as those with outputs of no stated shape."""
    names = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    names += [name for node in graph.node for name in (node.name, node.op_type, node.domain, *node.input, *node.output)]
    if not all(isinstance(name, str) for name in names):
        raise NetworkError("it is damaged: a name in it is not text")
    for weights in graph.initializer:
        try:
            numpy_helper.to_array(weights)
        except (TypeError, ValueError, KeyError):
            raise NetworkError(
                f"it is damaged: {quoted(weights.name)} does not hold its stated type and shape"
            ) from None
    for node in graph.node:
        for inner in subgraphs(node):
            _check_undamaged(inner)


def _without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Spells out its own functions, and the operators that ONNX defines by others. What stays is named later."""
    with suppress(RuntimeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        model = onnx.shape_inference.infer_shapes(model)
        if others := {("", node.op_type) for node in all_nodes(model.graph) if node.op_type not in KNOWN}:
            model = onnx.inliner.inline_selected_functions(model, sorted(others), inline_schema_functions=True)
    return model
