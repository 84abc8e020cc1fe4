"""Speech: a bidirectional LSTM learns which of nine speakers said a pair of vowels.

    python examples/speech.py FOLDER

FOLDER holds JapaneseVowels_TRAIN.ts and JapaneseVowels_TEST.ts: the UCI Machine Learning Repository's Japanese
Vowels (Kudo, Toyama and Shimbo), as packaged in the aeon toolkit.
"""

import argparse
from pathlib import Path

import numpy as np

import rnngen

MODEL = """
D = 12
H = 100
K = 9

x[t]: input[D]      # cepstral coefficients
speaker: onehot[K]  # one for the whole utterance

U_right: param[4 * H, D]
W_right: param[4 * H, H]
b_right: param[4 * H] = 0
U_left: param[4 * H, D]
W_left: param[4 * H, H]
b_left: param[4 * H] = 0
V: param[K, 2 * H]
d: param[K] = 0

i, f, g, o = split(U_right @ x[t] + W_right @ right[t-1] + b_right, 4)
c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)
right[t] = sigmoid(o) * tanh(c[t])

# The same cell reads t+1, and so runs from the end of each utterance.
i2, f2, g2, o2 = split(U_left @ x[t] + W_left @ left[t+1] + b_left, 4)
c2[t] = sigmoid(f2) * c2[t+1] + sigmoid(i2) * tanh(g2)
left[t] = sigmoid(o2) * tanh(c2[t])

p = softmax(V @ concat(right[T], left[1]) + d)
loss = -sum(speaker * log(p))

return p
"""
FILES = ("JapaneseVowels_TRAIN.ts", "JapaneseVowels_TEST.ts")
RECIPE = {"epochs": 50, "batch_size": 27, "lr": 1e-3, "clip": 1.0}


def read(path):
    """After @data, each line is an utterance: 12 series and then the speaker, 1 to 9, joined by colons."""
    lines = [line.split(":") for line in path.read_text("utf-8").partition("@data")[2].split()]
    return {
        "x": [np.array([series.split(",") for series in line[:-1]], np.float32).T for line in lines],
        "speaker": np.array([int(line[-1]) - 1 for line in lines]),
    }


def predict(model, params, utterances):
    return np.array([model.forward(params, x=x[None]).outputs["p"].argmax() for x in utterances])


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
    right = predict(model, params, test["x"]) == test["speaker"]
    print(f"test accuracy: {right.mean():.1%} of {len(right)} utterances")


if __name__ == "__main__":
    main()
