"""The runtime compiles while Python plans the model, and the build takes that work over."""

import gc
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pytest

from rnngen.compiler import pipeline
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.garbage import uncollected
from rnngen.compiler.native import workers
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError

MODEL = "x[t]: input[3]\nh[t] = tanh(x[t] + h[t-1])\nreturn h"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder of temporary files, in a build that finds nothing in the cache."""
    monkeypatch.setenv("RNNGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CFLAGS", "-O0")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    return tmp_path / "temporary"


def test_each_file_is_compiled_once_and_the_first_before_there_is_a_plan(tmp_path, temporary, monkeypatch):
    compiled, started, run, generate = Counter(), threading.Event(), workers._Children.run, pipeline.generate

    def counting(self, command, output):
        compiled.update(Path(word).name for word in command if str(word).endswith(".c"))
        started.set()
        run(self, command, output)

    def waiting(*args):
        assert started.wait(60)
        return generate(*args)

    monkeypatch.setattr(workers._Children, "run", counting)
    monkeypatch.setattr(pipeline, "generate", waiting)
    build_package(parse(MODEL), "m", "float32", tmp_path / "m")
    assert compiled == Counter(["entry.c", *(path.name for path in (tmp_path / "m").rglob("*.c"))])
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("has_compiler", [True, False])
def test_a_mistake_in_the_model_comes_first_and_leaves_nothing(tmp_path, temporary, monkeypatch, has_compiler):
    if not has_compiler:
        monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ModelError):
        build_package(parse(MODEL.replace("h[t-1]", "x[t][:2]")), "m", "float32", tmp_path / "out" / "m")
    assert not list(temporary.iterdir())
    assert not (tmp_path / "out").exists()
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    with uncollected():
        with uncollected():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()
