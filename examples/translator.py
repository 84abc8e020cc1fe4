"""Translation: an encoder and a decoder of different lengths learn to turn "3 May 1987" into "1987-05-03".

    python examples/translator.py

They are two models. The encoder's final state is the decoder's `state=`, and the gradient comes back the same way.
`fit` trains one model, so this has its own loop.
"""

import argparse
import calendar
import datetime
import string

import numpy as np
from tqdm import trange

import rnngen
from rnngen.training import Adam

SOURCE, TARGET = string.ascii_letters + string.digits + " ,", string.digits + "-"
ENCODER = f"""
import gru

x[t]: onehot[{len(SOURCE)}]
E: param[len(x), 32] = normal(1)

memory = gru(E[x[t]], H=96)
last = memory[T]

return last
"""
DECODER = f"""
import gru

y[t]: onehot[{len(TARGET)}] | None
E: param[len(y), 32] = normal(1)
V: param[len(y), 96]

memory = gru(E[written[t-1]], H=96)
written[t] = where(observed(y[t]), argmax(y[t]), argmax(V @ memory[t]))
written[0] = -1
loss[t] = -dot(y[t], log_softmax(V @ memory[t]))

return written, loss
"""
STYLES = ("{day} {month} {year}", "{month} {day}, {year}", "{day} {month:.3} {year}", "the {day} of {month}, {year}")
BATCH = 32


def pairs(dates, rng):
    """Each date in words, in a random style, and in ISO form."""
    styles = rng.choice(STYLES, len(dates))
    fields = ({"day": date.day, "month": calendar.month_name[date.month], "year": date.year} for date in dates)
    return [style.format(**f) for style, f in zip(styles, fields, strict=True)], [str(date) for date in dates]


def encode(texts, alphabet):
    """Padded labels, and the lengths."""
    lengths = np.array([len(text) for text in texts])
    labels = np.zeros((len(texts), lengths.max()), np.int64)
    for row, text in zip(labels, texts, strict=True):
        row[: len(text)] = [alphabet.index(character) for character in text]
    return labels, lengths


def train(encoder, decoder, dates, batches, rng):
    reading, writing = Adam(encoder.init(1), lr=0), Adam(decoder.init(2), lr=0)
    for each in (reading, writing):
        each.params["memory.b_z"] += 1  # start by remembering
    for batch in (bar := trange(batches, mininterval=0.5)):
        words, iso = pairs(rng.choice(dates, BATCH), rng)
        (x, lengths), (y, _) = encode(words, SOURCE), encode(iso, TARGET)

        _, state, encoder_pullback = encoder.vjp(reading.params, x=x, lengths=lengths)
        outputs, _, decoder_pullback = decoder.vjp(writing.params, y=y, state=state)
        decoder_grads = decoder_pullback({"loss": np.ones_like(outputs["loss"])})
        encoder_grads = encoder_pullback({}, state=decoder_grads.state)

        reading.lr = writing.lr = 1e-2 * (1 - batch / batches)
        reading.step(encoder_grads.params, scale=1 / y.size)
        writing.step(decoder_grads.params, scale=1 / y.size)
        bar.set_postfix_str(f"loss {outputs['loss'].mean():.3f}", refresh=False)
    return reading.params, writing.params


def translate(encoder, decoder, reading, writing, words):
    x, lengths = encode(words, SOURCE)
    state = encoder.forward(reading, x=x, lengths=lengths).state
    written = decoder.forward(writing, lengths=[len("YYYY-MM-DD")] * len(words), state=state).outputs["written"]
    return ["".join(TARGET[label] for label in row) for row in written]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, default=1000)
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    dates = rng.permutation([datetime.date(1950, 1, 1) + datetime.timedelta(days) for days in range(36525)])
    unseen, seen = dates[:500], dates[500:]
    encoder, decoder = rnngen.compile_text(ENCODER), rnngen.compile_text(DECODER)
    reading, writing = train(encoder, decoder, seen, args.batches, rng)

    words, iso = pairs(unseen, rng)
    translations = translate(encoder, decoder, reading, writing, words)
    for source, translation in zip(words[:5], translations, strict=False):
        print(f"{source:>28}  ->  {translation}")
    print(f"test accuracy: {np.mean(np.array(translations) == iso):.1%} of {len(iso)} unseen dates")


if __name__ == "__main__":
    main()
