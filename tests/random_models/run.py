"""Builds random models and holds each to the NumPy reference, gradients included, on tame values and on harsh ones.

    python -m tests.random_models.run 2000 --seed 0 --jobs 2    # models 0 to 1999
    python -m tests.random_models.run 2000 --generate-only      # no C compiler: finds crashes only
    python -m tests.random_models.run 1 --seed 1234 --reduce    # model 1234 alone, shrunk if it fails
    python -m tests.random_models.run 200 --prove               # `rnngen check` in place of a build
    python -m tests.random_models.run 200 --forward-mode        # their tangents, and so their second derivatives

Each failure is printed with its text, and the run goes on. Nine builds in ten are unoptimised, which is quicker.
At the end it prints the ranks and the constructs that the models had.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from unittest import mock

import rnngen
from rnngen.compiler import pipeline
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.directions import with_all_directions
from rnngen.proof import prove
from tests.random_models import coverage, harsh
from tests.random_models.generator import random_model
from tests.random_models.reduce import reduce

UNOPTIMISED = "-O0 -Dalways_inline=unused"  # inlining is most of what such a build costs
BATCH = 50  # models for one process, which cannot unload the libraries that it has built


def failure(text, model, flags, options):
    """The exception that the model raises with this text, if any."""
    try:
        source = parse(text)
        if options.forward_mode:
            source = with_all_directions(source)
        if options.generate_only:
            pipeline.generate(source, "model", model.dtype)
            return None
        if options.prove:
            verdict = prove(parse(text), seconds=60).derivation
            assert verdict.status == "proved", verdict
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rnngen.ModelWarning)
            with mock.patch.dict(os.environ, CFLAGS=f"{flags} {os.environ.get('CFLAGS', '')}"):
                module = compile_source(source, "model", model.dtype)
        harsh.compare_initial_values(module)
        compared, skipped = harsh.compare(module, model, source)
        if options.count_results:
            print(f"compared {compared}, skipped {skipped}", file=sys.stderr)
    except Exception as error:
        return error
    return None


def kind(error):
    """What tells one fault from another while a model shrinks."""
    if error is None:
        return None
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return type(error), frame.filename, frame.lineno


def report(number, options):
    """What to print about one model: nothing if it passes."""
    model = random_model(random.Random(number))
    flags = UNOPTIMISED if number % 10 else "-O2"
    text, error = model.text, failure(model.text, model, flags, options)
    if error is None:
        return ""
    if options.reduce:
        text = reduce(text, lambda shorter: kind(failure(shorter, model, flags, options)) == kind(error))
        error = failure(text, model, flags, options)
    frames = 0 if isinstance(error, rnngen.RnngenError) else -3
    return f"--- model {number}, {model.dtype}\n{text}{''.join(traceback.format_exception(error, limit=frames))}\n"


def run_batch(numbers, options, current, failed):
    for number in numbers:
        current.value = number
        if message := report(number, options):
            failed.value += 1
            print(message, end="", flush=True)


def run_share(numbers, options):
    """The count of failures. Models run in a child process, so that one that crashes it is only a failure."""
    current, failed = multiprocessing.Value("q"), multiprocessing.Value("q")
    while numbers:
        child = multiprocessing.Process(target=run_batch, args=(numbers[:BATCH], options, current, failed))
        current.value = numbers[0]
        child.start()
        child.join()
        if child.exitcode:
            model = random_model(random.Random(current.value))
            print(f"--- model {current.value}, {model.dtype}\n{model.text}exit code {child.exitcode}\n", flush=True)
            failed.value += 1
        numbers = numbers[numbers.index(current.value) + 1 :]
        print(f"done up to model {current.value}", file=sys.stderr)
    return failed.value


def covered(numbers):
    counts = Counter()
    for number in numbers:
        with suppress(rnngen.ModelError):  # it has been printed as a failure
            counts.update(coverage.features(random_model(random.Random(number)).text))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--generate-only", action="store_true")
    parser.add_argument("--forward-mode", action="store_true")
    parser.add_argument("--prove", action="store_true")
    parser.add_argument("--count-results", action="store_true", help="say how many harsh results each model had")
    parser.add_argument("--reduce", action="store_true", help="shrink each model that fails")
    options = parser.parse_args()
    numbers = range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(options.jobs) as pool:
        os.environ["RNNGEN_CACHE"] = cache  # one for the run, so that the shared C is compiled once
        shares = [numbers[job :: options.jobs] for job in range(options.jobs)]
        failed = sum(pool.map(partial(run_share, options=options), shares))
        print(coverage.summary(sum(pool.map(covered, shares), Counter())))
    print(f"{options.count - failed} of {options.count} models passed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
