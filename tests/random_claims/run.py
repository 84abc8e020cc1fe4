"""Holds the verdicts on random claims to exact evaluation: no false claim is proved, and no true one refuted.

    python -m tests.random_claims.run 5000 --seed 0 --jobs 2

A claim that is proved for all sizes is also evaluated at other sizes, and a proof is sought for each false one. Each
wrong verdict is printed with its model, and with `--verbose` each claim that is left undecided.
"""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

from rnngen.compiler.budget import OutOfTime, TooLarge, within
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError
from rnngen.proof.claims import Judge
from rnngen.proof.kernel.domain import Domain
from rnngen.proof.kernel.sizes import Sizes
from tests.random_claims import exact
from tests.random_claims.generate import Drawer, family

IN_A_FILE = 10


def fits(text, claim, **sizes):
    try:
        return bool(analyse(parse(f"{text}assert {claim}", settings=sizes)))
    except ModelError:  # a slip that leaves a range, or changes a shape
        return False


def is_provable(judge, place):
    """Without the samples, which refute most false claims before the kernel sees them."""
    domain = Domain(judge.gradients, judge.sides[place], reads_gradients=False)
    for sizes in (judge.sizes(place), Sizes()):
        with suppress(OutOfTime, TooLarge), within(0.5):
            if judge.strategy(sizes).prove(domain):
                return True
    return False


def judged(seed, seconds):
    """For each claim of one file: whether it is false, what became of it, and its text."""
    rng = random.Random(seed)
    model = family(rng)
    drawer, text, claims = Drawer(rng, model), model.text(), []
    while len(claims) < IN_A_FILE:
        claims += filter(partial(fits, text), [drawer.claim()])
    judge, results = Judge(analyse(parse(text + "".join(f"assert {claim}\n" for claim in claims)))), []
    for place, claim in enumerate(claims):
        verdict, is_false = judge.verdict(place, seconds), exact.is_false(claim, model.H, model.K)
        if verdict.status == "refuted" and not is_false:  # by a sample that is rare here too
            is_false = exact.is_false(claim, model.H, model.K, effort=100)
        outcome = f"proved {verdict.details[0].partition(' with')[0]}" if verdict.status == "proved" else verdict.status
        others = [
            (model.H + 1, model.K + 2),
            (2 * model.H, model.K),
            (model.H - 1, model.K + 1),
            (model.H, 3),
            (3, model.K),
            (2, 2),
        ]
        is_general = model.named and verdict.details[0] == "for all sizes"
        if is_general and any(exact.is_false(claim, H, K) for H, K in others if H > 1 and fits(text, claim, H=H, K=K)):
            outcome = "WRONG at other sizes"
        if verdict.status == ("proved" if is_false else "refuted"):
            outcome = f"WRONG: {verdict.status}"
        if is_false and is_provable(judge, place):
            outcome = "WRONG: provable"
        results.append((is_false, outcome, f"seed {seed}, {model}: {claim}"))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help=f"of the first file, of {IN_A_FILE} claims")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=20, help="for each claim")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    seeds, counts = range(options.seed, options.seed + options.count // IN_A_FILE), Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for results in pool.map(partial(judged, seconds=options.seconds), seeds):
            for is_false, outcome, text in results:
                counts["false" if is_false else "true", outcome] += 1
                if "WRONG" in outcome or (options.verbose and outcome == "undecided"):
                    print(f"{outcome}, {'false' if is_false else 'true'}, {text}", flush=True)
    for (truth, outcome), count in sorted(counts.items()):
        print(f"{count:6} {truth:6}{outcome}")
    sys.exit(any("WRONG" in outcome for _, outcome in counts))


if __name__ == "__main__":
    main()
