"""The bits depend neither on the number of threads nor on whether saved values are recomputed.

The shapes are large enough for templates/c/job.c to share the work in each of its ways.
"""

import pytest

from benchmarks.endurance import thread_count, wait_for_threads
from tests.module.support import (
    CAUSAL,
    LAYERED,
    assert_close,
    assert_same_bits,
    compiled,
    cotangents_for,
    draw,
    everything,
    ragged,
    reference_of,
)

LARGE_STEP = {"H": 250}  # a step is worth sharing, even for one sequence
LARGE_CHUNK = {"K": 3000}  # the read-out is worth sharing, but a step is not
JOBS = {
    "several groups": (CAUSAL, {}, 70, 150),
    "several groups, layered": (LAYERED, {}, 37, 90),
    "64 groups": (LAYERED, {}, 530, 9),
    "one sequence, shared steps": (CAUSAL, LARGE_STEP, 1, 140),
    "two groups, shared steps": (CAUSAL, LARGE_STEP, 33, 12),
    "shared chunks": (CAUSAL, LARGE_CHUNK, 3, 150),
    "more rows than are summed in float32": (CAUSAL, {}, 3, 2500),
}


def job(name):
    """The module, and a function that makes all calls of it or of its reference."""
    text, constants, batch, steps = JOBS[name]
    module = compiled(text, **constants)
    arguments = draw(module.spec.inputs, batch, steps) | {"lengths": ragged(batch, steps)}
    params, cotangents = module.init(), cotangents_for(module, batch, steps)
    return module, lambda model, threads: everything(model, params, cotangents, **arguments, threads=threads)


@pytest.mark.parametrize("name", JOBS)
def test_the_bits_are_the_same(name, monkeypatch):
    module, results = job(name)
    expected = results(module, 1)
    for threads in (2, 3, 8):
        assert_same_bits(results(module, threads), expected)
    monkeypatch.setenv("RNNGEN_SAVED_BYTES", "1")
    for threads in (1, 3):
        assert_same_bits(results(module, threads), expected)


@pytest.mark.skipif(thread_count() is None, reason="this system does not count a process's threads")
@pytest.mark.parametrize("name", ["64 groups", "one sequence, shared steps", "shared chunks"])
def test_large_jobs_do_use_workers(name):
    module, results = job(name)
    idle = wait_for_threads()
    results(module, 3)
    assert thread_count() > idle


@pytest.mark.parametrize("name", ["two groups, shared steps", "shared chunks"])
def test_large_sizes_agree_with_the_reference(name):
    module, results = job(name)
    assert_close(results(module, 2), results(reference_of(module), 1))
