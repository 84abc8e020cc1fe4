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
H = 64
K = 10

x[t]: input[2]  # where the pen is
digit: onehot[K]

U_right: param[3 * H, 2]
W_right: param[3 * H, H]
b_right: param[4 * H] = 0
U_left: param[3 * H, 2]
W_left: param[3 * H, H]
b_left: param[4 * H] = 0
V: param[K, 2 * H]
d: param[K] = 0

def gru(U, W, b, v, h):
    v_r, v_z, v_n = split(U @ v + b[:3 * H], 3)
    h_r, h_z, h_n = split(W @ h, 3)
    z = sigmoid(v_z + h_z)
    n = tanh(v_n + sigmoid(v_r + h_r) * (h_n + b[3 * H:]))
    return (1 - z) * n + z * h

right[t] = gru(U_right, W_right, b_right, x[t], right[t-1])
left[t] = gru(U_left, W_left, b_left, x[t], left[t+1])

p = softmax(V @ concat(right[T], left[1]) + d)
loss = -sum(digit * log(p))

return p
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


def predict(model, params, traces):
    return np.array([model.forward(params, x=x[None]).outputs["p"].argmax() for x in traces])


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
    right = predict(model, params, test["x"]) == test["digit"]
    print(f"test accuracy: {right.mean():.1%} of {len(right)} digits")


if __name__ == "__main__":
    main()
