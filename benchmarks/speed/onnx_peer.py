"""ONNX Runtime's forward pass: its own RNN, GRU and LSTM operators, and a `Scan` for other cells."""

import itertools
from typing import Any

import numpy as np
import onnxruntime
from cells import project
from onnx import TensorProto, helper, numpy_helper
from peers import Case, Runner

_GATE_ORDER = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # ONNX's, in terms of ours
_names = (f"v{number}" for number in itertools.count())


class Graph:
    """Records operations on `Value`s as ONNX nodes. It is also the `xp` of a cell."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def constant(self, array: Any, dtype: type = np.float32) -> "Value":
        return self.apply("Constant", value=numpy_helper.from_array(np.asarray(array, dtype)))

    def apply(self, op: str, *args: Any, results: int = 0, **attributes: Any) -> Any:
        inputs = [(arg if isinstance(arg, Value) else self.constant(arg)).name for arg in args]
        outputs = [Value(self) for _ in range(results or 1)]
        self.nodes.append(helper.make_node(op, inputs, [value.name for value in outputs], **attributes))
        return outputs if results else outputs[0]

    def __getattr__(self, name: str) -> Any:  # tanh, sigmoid, relu, sqrt, where
        return lambda *args: self.apply(name.title(), *args)

    def axis(self, op: str, value: "Value", axis: int) -> "Value":
        return self.apply(op, value, self.constant([axis], np.int64))

    def split(self, value, sizes):
        return self.apply("Split", value, self.constant(sizes, np.int64), axis=-1, results=len(sizes))

    def mean(self, value):
        return self.apply("ReduceMean", value, axes=[-1])

    def outer(self, a, b):
        return self.axis("Unsqueeze", a, 2) * self.axis("Unsqueeze", b, 1)

    def read(self, matrix, v):
        return self.axis("Squeeze", self.axis("Unsqueeze", v, 1) @ matrix, 1)

    def finish(self, inputs: dict["Value", Any], outputs: list["Value"]) -> Any:
        def typed(value, shape=None):
            return helper.make_tensor_value_info(value.name, TensorProto.FLOAT, shape)

        results = [typed(self.apply("Identity", value)) for value in outputs]
        return helper.make_graph(self.nodes, "graph", [typed(*item) for item in inputs.items()], results)


class Value:
    def __init__(self, graph: Graph, name: str = "") -> None:
        self.graph, self.name = graph, name or next(_names)

    def __rsub__(self, other):
        return self.graph.apply("Sub", other, self)


_OPERATORS = {"add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "matmul": "MatMul", "ge": "GreaterOrEqual"}
for _method, _op in _OPERATORS.items():
    setattr(Value, f"__{_method}__", lambda self, other, op=_op: self.graph.apply(op, self, other))


def _built_in(case: Case, graph: Graph, x: Value) -> Value:
    w = case.cell.arrange(case.params)
    second_bias = np.zeros_like(w["b"])
    second_bias[-case.hidden :] = w.get("b_hn", 0)

    def reordered(array):
        gates = np.split(array.T, len(_GATE_ORDER[case.name]))
        return np.concatenate([gates[index] for index in _GATE_ORDER[case.name]])[None]

    bias = np.concatenate([reordered(w["b"]), reordered(second_bias)], 1)
    options = {"linear_before_reset": 1} if case.name == "gru" else {}
    weights = reordered(w["U"]), reordered(w["W"]), bias
    return graph.apply(case.name.upper(), x, *weights, hidden_size=case.hidden, **options)


def _scanned(case: Case, graph: Graph, x: Value) -> Value:
    w = {name: graph.constant(array) for name, array in case.cell.arrange(case.params).items()}
    body, start = Graph(), case.zero_state()
    state, pre = [Value(body) for _ in start], Value(body)
    inside = {name: Value(body, value.name) for name, value in w.items()}
    after = case.cell.step(body, inside, state, pre, case.hidden)
    inputs = {value: array.shape for value, array in zip(state, start, strict=True)} | {pre: None}
    step = body.finish(inputs, [*after, after[0]])
    return graph.apply("Scan", *start, project(graph, w, x), body=step, num_scan_inputs=1, results=len(start) + 1)[-1]


def onnx_runtime(case: Case, scan: bool = False) -> Runner | None:
    if case.work != "forward" or not (scan or case.name in _GATE_ORDER):
        return None
    graph, (data, like) = Graph(), case.time_major()
    x = Value(graph)
    h = (_scanned if scan else _built_in)(case, graph, x)
    model = helper.make_model(
        graph.finish({x: data.shape}, [h]), opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads spin into the next turn
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session, feed = onnxruntime.InferenceSession(model.SerializeToString(), options), {x.name: data}
    return Runner(lambda: session.run(None, feed), lambda found: {"h": found[0].reshape(like.shape)})
