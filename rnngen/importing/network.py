"""What a reader makes of a file."""

from typing import NamedTuple

import numpy as np

from rnngen.errors import RnngenError


class Network(NamedTuple):
    text: str  # of the model file
    params: dict[str, np.ndarray]
    notes: tuple[str, ...] = ()  # for the user: how the file was read


class NetworkError(RnngenError, ValueError):
    """A file that cannot be imported. The driver puts the file's name before the message."""
