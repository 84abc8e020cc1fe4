"""RTNeural's JSON, in either of its layouts."""

from typing import Any

from rnngen.importing import rtneural_keras, rtneural_torch
from rnngen.importing.fields import Field
from rnngen.importing.network import Network, NetworkError


def read(contents: Any) -> Network:
    keys = contents if isinstance(contents, dict) else {}
    if "in_shape" in keys or "layers" in keys:
        return rtneural_keras.read(Field(contents))
    if "state_dict" in keys or any("weight" in key.rpartition(".")[2].split("_") for key in keys):
        return rtneural_torch.read(Field(contents))
    if "architecture" in keys:
        raise NetworkError("it looks like a file of Neural Amp Modeler; give it a name that ends in .nam")
    raise NetworkError("it is not a model of RTNeural, which has 'in_shape' and 'layers', or is a PyTorch state dict")
