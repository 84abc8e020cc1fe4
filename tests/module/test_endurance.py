"""A small version of benchmarks/endurance.py, and the memory that a long call takes."""

import tracemalloc

import pytest

from benchmarks import endurance
from tests.module.support import CAUSAL, compiled, draw


@pytest.mark.thorough
@pytest.mark.skipif(endurance.thread_count() is None, reason="this system has no /proc")
def test_small_calls_leak_neither_memory_nor_threads():
    assert [figure for figure in endurance.calls(20_000) if figure.value > figure.bound] == []


def test_past_the_budget_a_pullback_holds_checkpoints_only(monkeypatch):
    module = compiled(CAUSAL)
    inputs = draw(module.spec.inputs, 8, 8000)

    def bytes_held(budget):
        monkeypatch.setenv("RNNGEN_SAVED_BYTES", str(budget))
        tracemalloc.start()
        pullback = module.vjp(module.init(), **inputs, threads=1).pullback
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held, pullback

    (small, _), (large, _) = bytes_held(2**20), bytes_held(2**30)
    assert small < large / 4
