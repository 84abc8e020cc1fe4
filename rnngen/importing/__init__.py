"""`rnngen import`: a network that was trained elsewhere, as a model file and its weights.

network         what every reader gives
fields          reads the entries of a JSON file, and names those that are amiss
blocks, outline the layers that such files are made of, and the model file that calls them
nam*, rtneural* the readers of the two JSON formats
onnx/           the reader of ONNX, which needs the extra `onnx`
driver          picks the reader, checks what it gives, and writes the files
"""

from rnngen.importing.driver import Imported, import_network
from rnngen.importing.network import NetworkError

__all__ = ["Imported", "NetworkError", "import_network"]
