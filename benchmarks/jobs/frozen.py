"""One sequence through an LSTM whose weights are packed once, against ONNX Runtime's own operator."""

from contenders import Runner
from onnx_peer import onnx_runtime
from peers import Case


def contenders(size: int, steps: int = 100) -> dict[str, Runner]:
    case = Case.make("lstm", (1, steps, size, size), "forward", threads=1)
    frozen = case.model.freeze(case.params)
    return {
        "rnngen": Runner(lambda: frozen.forward(x=case.x), lambda found: {"h": found[0]["h"].swapaxes(0, 1)}),
        "ONNX Runtime": onnx_runtime(case),
    }
