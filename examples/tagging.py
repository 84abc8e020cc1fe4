"""Tagging: two bidirectional LSTM layers and a conditional random field learn the parts of speech of English words.

    python examples/tagging.py FOLDER

FOLDER is a clone of https://github.com/UniversalDependencies/UD_English-EWT: the English Web Treebank, annotated by
Silveira and others (2014) and the Universal Dependencies project. The model is models/tagger.rnn.
"""

import argparse
from collections import Counter
from pathlib import Path

import rnngen

MODEL = Path(__file__).parent / "models" / "tagger.rnn"
FILES = ("en_ewt-ud-train.conllu", "en_ewt-ud-test.conllu")
SIZES = {"D": 100, "H": 128, "RATE": 0.3}
RECIPE = {"epochs": 2, "batch_size": 32, "lr": 3e-3, "clip": 1.0}


def read(path):
    """Sentences of (word, tag). A word's line holds its number, itself, its lemma and its tag, between tabs."""
    blocks = [[line.split("\t") for line in block.split("\n")] for block in path.read_text("utf-8").split("\n\n")]
    sentences = [[(line[1].lower(), line[3]) for line in block if line[0].isdigit()] for block in blocks]
    return [sentence for sentence in sentences if sentence]


def prepare(training, test):
    """The model's constants, and both sets as numbers. Words that training has less than twice share the number 0."""
    counts = Counter(word for sentence in training for word, _ in sentence)
    words = {word: number for number, word in enumerate((word for word in counts if counts[word] > 1), 1)}
    tags = sorted({tag for sentence in training + test for _, tag in sentence})

    def numbered(sentences):
        return {
            "word": [[words.get(word, 0) for word, _ in sentence] for sentence in sentences],
            "tag": [[tags.index(tag) for _, tag in sentence] for sentence in sentences],
        }

    return SIZES | {"WORDS": len(words) + 1, "TAGS": len(tags)}, numbered(training), numbered(test)


def accuracy(paths, tags):
    right = [found == tag for pair in zip(paths, tags, strict=True) for found, tag in zip(*pair, strict=True)]
    return sum(right) / len(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        sizes, training, test = prepare(*(read(args.folder / name) for name in FILES))
    except (OSError, ValueError, IndexError) as error:
        parser.error(f"cannot read the data in {args.folder}: {error}")

    model = rnngen.compile(MODEL, **sizes)
    params, _ = rnngen.fit(model, training, seed=args.seed, **RECIPE)
    paths = rnngen.predict(model, params, test)["path"]
    print(f"test accuracy: {accuracy(paths, test['tag']):.1%} of {sum(map(len, paths))} words")


if __name__ == "__main__":
    main()
