"""A script that has cffi write the C of an extension module (its API mode), from a JSON request.

It runs as a child process, beside the C compiler and the NumPy reference, and imports nothing of rnngen.
"""

import json
import sys
from pathlib import Path

import cffi

if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    builder = cffi.FFI()
    builder.cdef(request["declarations"])
    builder.set_source(request["module"], request["source"])
    builder.emit_c_code(request["output"])
