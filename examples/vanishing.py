"""Why the LSTM exists: the gradient vanishes in a plain recurrent network, and survives behind an open forget gate.

    python examples/vanishing.py [PICTURE]

This needs matplotlib.
"""

import argparse

import rnngen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", nargs="?", default="vanishing.png")
    args = parser.parse_args()

    rnn, lstm = rnngen.compile("rnn"), rnngen.compile("lstm")
    remembering = lstm.init()
    remembering["b_f"][:] = 4  # each step keeps about sigmoid(4) = 98% of the cell
    curves = {
        "rnn": (rnn, rnn.init()),
        "lstm, forget bias 1 (its default)": (lstm, lstm.init()),
        "lstm, forget bias 4": (lstm, remembering),
    }

    ax = None
    for label, (model, params) in curves.items():
        ax = rnngen.plot.gradient_flow(model, params=params, steps=51, label=label, ax=ax)
        sizes = rnngen.plot.gradient_sizes(model, params, steps=51)
        print(f"{sizes[50] / sizes[0]:.1e} of the gradient is left after 50 steps in {label}")
    ax.figure.savefig(args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
