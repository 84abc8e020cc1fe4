"""test_any_system.py, in a Windows Python under Wine."""

import re

import pytest

from tests.system import wine


@pytest.mark.thorough
@pytest.mark.parametrize(("compiler", "chosen"), [("zig", "test_"), ("gcc", "test_threads or test_ctrl_c")])
def test_on_windows(compiler, chosen, tmp_path_factory):
    if reason := wine.obstacle(compiler):
        pytest.skip(reason)
    folder = tmp_path_factory.getbasetemp() / "wine"
    options = ["-o", "addopts=--import-mode=importlib", "-p", "no:cacheprovider", "-q", "-k", chosen]
    arguments = ["-m", "pytest", *options, "tests/system/test_any_system.py"]
    result = wine.python(compiler, arguments, folder, cwd=wine.ROOT, timeout=900)
    printed = result.stdout.decode(errors="replace")
    assert result.returncode == 0 and re.search(r"^\d+ passed(, \d+ deselected)? in ", printed, re.M), printed
