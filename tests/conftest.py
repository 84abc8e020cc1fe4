"""Every test builds into a cache folder of this run alone, and with the C compiler's warnings as errors."""

import gc
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def build_environment(tmp_path_factory):
    run = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run = run.parent  # which the workers share
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNNGEN_CACHE", str(run / "cache"))
        patch.setenv("ZIG_GLOBAL_CACHE_DIR", str(run / "zig"))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each new process would compile rnngen's Python
        patch.setenv("CFLAGS", f"-Wall -Wextra -Werror {os.environ.get('CFLAGS', '')}")
        gc.freeze()  # the modules and the collected tests, which each collection would go over
        gc.set_threshold(50_000)
        yield
