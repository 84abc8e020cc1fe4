"""`rnngen import`: a network that was trained elsewhere, as a model file and its weights.

network         what every reader gives
nam, rtneural   the readers of two JSON formats
onnx/           the reader of ONNX, which needs the extra `onnx`
driver          picks the reader, checks what it gives, and writes the files
"""

from rnngen.importing.driver import Imported, import_network
from rnngen.importing.network import NetworkError

__all__ = ["Imported", "NetworkError", "import_network"]
