"""Handwriting: a bidirectional GRU learns to read digits from the path of the pen.

    python examples/handwriting.py FOLDER

FOLDER holds pendigits-train and pendigits-test: the raw UNIPEN traces of the UCI Machine Learning Repository's
Pen-Based Recognition of Handwritten Digits (Alpaydin and Alimoglu, CC BY 4.0). The test set has other writers.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import rnngen

MODEL = """
import gru

H = 64
K = 10

x[t]: input[2]  # where the pen is
digit: onehot[K]

V: param[K, 2 * H]
d: param[K] = 0

right = gru(x, H=H)
left = reverse(gru)(x, H=H)
logits = V @ concat(right[T], left[1]) + d
guess = argmax(logits)
loss = -dot(digit, log_softmax(logits))

return guess
"""
FILES = ("pendigits-train", "pendigits-test")
RECIPE = {"epochs": 10, "batch_size": 32, "lr": 3e-3, "clip": 1.0}


def read(path):
    """Each digit is a line `.SEGMENT DIGIT n ? "label"` and then lines `x y`, here centred and scaled to ±1."""
    traces, digits = [], []
    for segment in path.read_text("utf-8").split(".SEGMENT")[1:]:
        points = np.array(re.findall(r"^ *(-?\d+) +(-?\d+) *$", segment, re.MULTILINE), np.float32)
        points -= (points.min(0) + points.max(0)) / 2
        traces.append(points / max(points.max(), 1))
        digits.append(int(segment.partition('"')[2].partition('"')[0]))
    return {"x": traces, "digit": np.array(digits)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        training, test = (read(args.folder / name) for name in FILES)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the data in {args.folder}: {error}")

    model = rnngen.compile_text(MODEL)
    params, _ = rnngen.fit(model, training, seed=args.seed, **RECIPE)
    right = rnngen.predict(model, params, test)["guess"] == test["digit"]
    print(f"test accuracy: {right.mean():.1%} of {len(right)} digits")


if __name__ == "__main__":
    main()
