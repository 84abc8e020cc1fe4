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
import lstm

H = 100
K = 9

x[t]: input[12]     # cepstral coefficients
speaker: onehot[K]  # one for the whole utterance

V: param[K, 2 * H]
d: param[K] = 0

right = lstm(x, H=H)
left = reverse(lstm)(x, H=H)  # from the end of each utterance
logits = V @ concat(right[T], left[1]) + d
guess = argmax(logits)
loss = -dot(speaker, log_softmax(logits))

return guess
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
    right = rnngen.predict(model, params, test)["guess"] == test["speaker"]
    print(f"test accuracy: {right.mean():.1%} of {len(right)} utterances")


if __name__ == "__main__":
    main()
