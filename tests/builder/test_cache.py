"""`rnngen.compile`, `rnngen.compile_text` and their cache."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rnngen
from rnngen.compiler.builder import package
from rnngen.compiler.builder.entry import is_sound

MODEL = """
    text = 2
    model = 1
    x[t]: input
    h[t] = h[t-1] + text * model * x[t]
    return h
"""


def gain(module):
    return module.forward({}, x=[[1]]).outputs["h"][0, 0]


def in_fresh_process(script):
    command = [sys.executable, "-c", f"import sys, rnngen; MODEL = {MODEL!r}; {script}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_equal_requests_share_a_module():
    module = rnngen.compile_text(MODEL, text=3, model=0.5)
    assert gain(module) == 1.5
    assert rnngen.compile_text(MODEL, np.float32, model="1/2", text=np.int64(3)) is module


def test_a_hit_imports_no_compiler():
    rnngen.compile_text(MODEL)
    assert in_fresh_process("rnngen.compile_text(MODEL); print({'sympy', 'jinja2'} & set(sys.modules))") == "set()\n"


def test_importing_rnngen_is_light():
    assert in_fresh_process("print({'numpy', 'sympy', 'torch'} & set(sys.modules))") == "set()\n"
    assert not hasattr(rnngen, "no_such_name")


def test_all_that_decides_the_binary_is_in_the_key(monkeypatch):
    rnngen.compile_text(MODEL)

    def miss(*args, **options):
        raise rnngen.BuildError("a miss")

    monkeypatch.setattr(package, "build_package", miss)
    for arguments in ({"dtype": np.dtype("float64")}, {"text": 7}):
        with pytest.raises(rnngen.BuildError, match="a miss"):
            rnngen.compile_text(MODEL, **arguments)
    with monkeypatch.context() as patch, pytest.raises(rnngen.BuildError, match="a miss"):
        patch.setattr("rnngen.compiler.builder.cache._own_hash", lambda: "another version")
        rnngen.compile_text(MODEL)
    monkeypatch.setenv("CFLAGS", "-O1")
    with pytest.raises(rnngen.BuildError, match="a miss"):
        rnngen.compile_text(MODEL)


@pytest.mark.parametrize("folders", [("a", "a"), ("a", "b")], ids=["edited", "elsewhere"])
def test_other_text_under_the_same_file_name_runs_its_own_code(tmp_path, folders):
    modules = []
    for factor, folder in zip((2, 3), folders, strict=True):
        file = tmp_path / folder / "class.rnn"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"x[t]: input\nh[t] = {factor} * x[t]\nreturn h")
        modules.append(rnngen.compile(file))
    assert list(map(gain, modules)) == [2, 3]


def test_threads_that_miss_together():
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: rnngen.compile_text(MODEL, text=11), range(2))
    assert first is second
    assert gain(first) == 11


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 8])


def garble(path):
    content = path.read_bytes()
    middle = len(content) // 3
    path.write_bytes(content[:middle] + bytes(middle) + content[2 * middle :])


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """In a cache of its own, which this process has not loaded."""
    original = Path(rnngen.compile_text(MODEL).__file__).parent
    monkeypatch.setenv("RNNGEN_CACHE", str(tmp_path))
    shutil.copytree(original.parent / "objects", tmp_path / "objects")
    return shutil.copytree(original, tmp_path / original.name)


def use():
    """The result, and whether it was built."""
    return in_fresh_process("print(rnngen.compile_text(MODEL).forward({}, x=[[1]])[0]['h'], 'jinja2' in sys.modules)")


@pytest.mark.parametrize(
    ("files", "damage"),
    [("_binary_*", cut_short), ("_binary_*", garble), ("runtime/_native.py", Path.unlink), ("*/_stream.py", cut_short)],
)
def test_a_damaged_entry_is_rebuilt(entry, files, damage):
    damage(next(entry.glob(files)))
    assert [use(), use()] == ["[[2.]] True\n", "[[2.]] False\n"]


def test_damage_to_any_file_is_noticed(entry):
    for path in [path for path in entry.rglob("*.*") if path.suffix != ".pyc" and path.stat().st_size]:
        content = path.read_bytes()
        for damage in (cut_short, garble, Path.unlink):
            damage(path)
            assert not is_sound(entry), path
            path.write_bytes(content)
    (entry / ".DS_Store").touch()
    assert is_sound(entry)


def test_processes_mend_a_cache_together_in_which_all_is_damaged(entry):
    for path in [path for path in entry.parent.rglob("*") if path.is_file()]:
        cut_short(path)
    with ThreadPoolExecutor(2) as pool:
        assert [printed.split()[0] for printed in pool.map(lambda _: use(), range(2))] == ["[[2.]]"] * 2


@pytest.mark.parametrize("damage", [cut_short, garble, Path.unlink])
def test_damaged_bytecode_is_done_without(entry, damage):
    for path in list(entry.glob("**/__pycache__/*.pyc")):
        damage(path)
    assert use() == "[[2.]] False\n"


def test_a_build_prints_nothing_and_a_hit_warns_as_it_did(capfd, monkeypatch):
    text = "x[t]: input\nunused: input\nh[t] = (x[t] + 1e6) - 1e6\ng[t] = 3 * x[t]\nreturn h, g"
    for _ in range(2):
        with pytest.warns(rnngen.ModelWarning) as caught:
            rnngen.compile_text(text)
        unused, unverified = caught
        assert "reads unused" in str(unused.message)
        assert "could not verify output h" in str(unverified.message)
        assert unused.filename == unverified.filename == __file__
        monkeypatch.setattr("rnngen.compiler.builder.cache._loaded", {})  # as in a new process
        monkeypatch.setattr(package, "build_package", None)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", ["float16", int, None, "real"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(ValueError, match="float32"):
        rnngen.compile("rnn", dtype)
