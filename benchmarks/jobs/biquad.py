"""A biquad over a second of audio, against SciPy's `lfilter`. A channel is a sequence, or a vector's element."""

import numpy as np
from contenders import Runner, build, noise, transposed
from scipy.signal import lfilter

SAMPLES = 48_000


def contenders(channels: int, vector: bool = False) -> dict[str, Runner]:
    model, params = build("biquad_vector", C=channels) if vector else build("biquad")
    planar = noise(channels, SAMPLES)
    x = transposed(planar)[None] if vector else planar
    b, a = np.float32([[params["b0"], params["b1"], params["b2"]], [1, params["a1"], params["a2"]]])
    return {
        "rnngen": Runner(
            lambda: model.forward(params, x=x), lambda found: {"y": found[0]["y"][0].T} if vector else found[0]
        ),
        "SciPy": Runner(lambda: lfilter(b, a, planar), lambda found: {"y": found}),
    }
