"""Text: an LSTM learns to predict the next character of a file, and then writes a sample.

    python examples/text.py [FILE]

FILE is any UTF-8 text, such as data/tinyshakespeare/input.txt of https://github.com/karpathy/char-rnn.
Without one, this learns from Python's own help pages.
"""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import rnngen

MODEL = """
import lstm

K = 65
H = 128

x[t]: onehot[K]  # a character
y[t]: onehot[K]  # the next one

V: param[K, H]
d: param[K] = 0

h = lstm(x, H=H)
logits[t] = V @ h[t] + d
loss[t] = -dot(y[t], log_softmax(logits[t]))

return logits
"""
WINDOW = 64
RECIPE = {"epochs": 1, "batch_size": 32, "lr": 5e-3, "clip": None}


def prepare(text, batches, seed=0):
    """The alphabet, random windows of the first 90% of the text, and all of the rest in windows."""
    alphabet, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    seen, unseen = np.split(codes, [len(codes) * 9 // 10])
    starts = np.random.default_rng(seed).integers(len(seen) - 1, size=batches * RECIPE["batch_size"])
    training = [seen[start : start + WINDOW + 1] for start in starts]
    validation = [unseen[start : start + WINDOW + 1] for start in range(0, len(unseen) - 1, WINDOW)]
    pairs = ({"x": [w[:-1] for w in windows], "y": [w[1:] for w in windows]} for windows in (training, validation))
    return [chr(point) for point in alphabet], *pairs


def sample(model, params, code, length, temperature=0.8, seed=0):
    """Yields the codes that follow `code`, each drawn from the model and fed back to it."""
    stream, rng = model.stream(params), np.random.default_rng(seed)
    for _ in range(length):
        logits = stream.step(x=code)["logits"]
        code = np.argmax(logits / temperature + rng.gumbel(size=len(logits)))  # a draw from their softmax
        yield code


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--batches", type=int, default=1000)
    args = parser.parse_args()
    try:
        text = args.file.read_text("utf-8-sig") if args.file else "\n".join(topics.values())
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {args.file} as UTF-8 text: {error}")
    if len(text) < 20:
        parser.error(f"{args.file} has {len(text)} characters, and at least 20 are needed")

    alphabet, training, validation = prepare(text, args.batches)
    model = rnngen.compile_text(MODEL, K=len(alphabet))
    params, history = rnngen.fit(model, training, validation=validation, **RECIPE)
    if history.validation_loss:  # there is none after Ctrl-C
        print(f"validation loss: {history.validation_loss[-1]:.3f} nats a character\n")
    sys.stdout.reconfigure(errors="replace")  # its encoding may lack some of the alphabet, as in a pipe on Windows
    print(text[0] + "".join(alphabet[code] for code in sample(model, params, alphabet.index(text[0]), 600)))


if __name__ == "__main__":
    main()
