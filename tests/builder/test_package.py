"""Building into a folder: what is there already, failures, other builds, and the package's own loader."""

import json
import os
import platform
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

import rnngen
from rnngen import BuildError, VerificationError
from rnngen.compiler import pipeline
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.layout import write_files
from rnngen.compiler.native import workers
from rnngen.compiler.syntax import parse
from rnngen.system import cache_folder

MODEL = "G = 2\nx[t]: input\nh[t] = h[t-1] + G * x[t]\nreturn h\n"
USE = "import m; print(m.forward({}, x=[[1, 1]]).outputs['h'][0, 1])"


def build(folder, **settings):
    return build_package(parse(MODEL, settings=settings), "m", "float32", folder / "m")


def run(folder, script=USE, under=()):
    """What a fresh Python prints, errors included."""
    command = [*under, sys.executable, "-c", script]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_build(folder):
    (folder / "m.rnn").write_text(MODEL)
    command = [sys.executable, "-m", "rnngen", "build", folder / "m.rnn", "-o", folder]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "mes modèles"
    build(folder)
    return folder


@pytest.fixture
def built(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_a_package_needs_only_numpy_and_cffi(original):
    assert run(original, f"import sys; sys.modules.update(rnngen=None, sympy=None, jinja2=None); {USE}") == "4.0\n"


def test_a_package_is_pickled_by_its_name(original):
    alone = "import sys, copy, pickle; sys.modules.update(rnngen=None)"
    saved = run(original, f"{alone}; import m; print(pickle.dumps((m, m.forward, m.spec, m.forward({{}}, x=[[1]]))))")
    script = f"""{alone}; m, forward, spec, result = pickle.loads({saved.strip()})
print(copy.deepcopy(m) is m, forward is m.forward, spec == m.spec, result.outputs["h"])"""
    assert run(original, script) == "True True True [[2.]]\n"


def test_a_rebuild_replaces_only_what_rnngen_wrote(built, monkeypatch):
    generate = pipeline.generate
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "generate", lambda *args: generate(*args) | {"dropped.h": "", "runtime/dropped.h": ""})
        build(built)
    mine = ("notes.txt", "helper.c", "_mine.py", "engine.c", "runtime/notes.txt")
    for name in mine:
        (built / "m" / name).write_text("mine")
    assert run(built) == "4.0\n"
    build(built, G=3)
    assert run(built) == "6.0\n"
    assert [(built / "m" / name).read_text() for name in mine] == ["mine"] * len(mine)
    assert not list(built.rglob("dropped.h"))
    assert len(list(built.glob("m/_binary_*"))) == 1
    assert os.listdir(built) == ["m"]


@pytest.mark.parametrize("theirs", ["m/__init__.py", "m/runtime/_native.py", "m/runtime", "m"])
def test_the_users_own_files_are_never_replaced(tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(BuildError, match="choose another folder"):
        build(tmp_path)
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def write_flat_package(folder, binary):
    """As version 0.1.0 laid one out."""
    folder.mkdir()
    names = ["__init__.py", "config.h", "m_outputs.c", "_model.py", "_native.py", "engine.c", "rows.h"]
    for name in names:
        (folder / name).write_text("# Written by rnngen")
    if binary:
        record = json.dumps(dict.fromkeys(names, "0"))
        (folder / f"_binary_{'0' * 20}.abi3.so").write_text(f"rnngen sources: {record}\0")


@pytest.mark.parametrize("binary", [True, False])
def test_a_flat_package_is_cleared_away(original, tmp_path, binary):
    write_flat_package(tmp_path / "m", binary)
    (tmp_path / "m" / "pool.c").write_text("mine")  # the runtime has a file of this name, but that version had none
    build(tmp_path)
    assert (tmp_path / "m" / "pool.c").read_text() == "mine"
    assert set(os.listdir(tmp_path / "m")) - {"__pycache__"} == {*os.listdir(original / "m"), "pool.c"} - {
        "__pycache__"
    }
    assert run(tmp_path) == "4.0\n"


def test_the_users_runtime_folder_in_a_flat_package_is_not_replaced(tmp_path):
    write_flat_package(tmp_path / "m", binary=True)
    write_files({"runtime/__init__.py": "mine"}, tmp_path / "m")
    before = contents(tmp_path)
    with pytest.raises(BuildError, match=r"runtime/__init__\.py was not written by rnngen"):
        build(tmp_path)
    assert contents(tmp_path) == before


def test_only_the_models_own_files_are_at_the_top(original):
    names = {path.name for path in (original / "m").iterdir() if not path.match("_binary_*")} - {"__pycache__"}
    assert {name for name in names if not name.startswith("m_")} == {"__init__.py", "config.h", "runtime"}


@pytest.fixture
def compiled(monkeypatch):
    """The files that the C compiler's compile step is run on."""
    names, run = [], workers._Children.run

    def recorded(self, command, output):
        names.extend([command[-1].name] if "-c" in command else [])
        run(self, command, output)

    monkeypatch.setattr(workers._Children, "run", recorded)
    return names


def test_another_model_compiles_only_its_own_files(original, tmp_path, monkeypatch, compiled):
    generate = pipeline.generate
    monkeypatch.setattr(pipeline, "generate", lambda *args: generate(*args) | {"m_more.h": "int its_own;"})
    build(tmp_path, G=random.randrange(10, 2**20))
    assert compiled and all(name.startswith("m_") for name in compiled)


def test_an_edited_comment_or_claim_compiles_nothing(tmp_path, compiled):
    lines = ["x[t]: input[3]", "W: param[3, 3]", "h[t] = tanh(W @ h[t-1] + x[t])", "loss[t] = sum(h[t])", "return h"]
    claims = "assert grad(h[t]) == 1 + W.T @ ((1 - h[t+1]**2) * grad(h[t+1]))\nassert 1 - h[t]**2 == h[t-3]"
    edited = '"""Its new docstring."""\n' + '  # a remark */ with "a quote\n\n'.join(lines) + f"\n{claims}\n"
    build_package(parse("\n".join(lines)), "m", "float32", tmp_path / "m")
    rnngen.compile_text("\n".join(lines))
    compiled.clear()
    build_package(parse(edited), "m", "float32", tmp_path / "m")
    assert rnngen.compile_text(edited).spec.text == edited
    assert compiled == []
    assert run(tmp_path, "import m; print(m.__doc__[:18])") == "Its new docstring.\n"
    code = tmp_path / "m" / "m_loss.c"
    assert "a remark" in code.read_text()
    code.write_text(code.read_text().replace("a remark", "another"))
    assert "stale, since m_loss.c changed" in run(tmp_path, "import m")


def test_failed_rebuilds_keep_the_last_good_build(built, monkeypatch):
    before, generate = contents(built), pipeline.generate
    monkeypatch.setattr(pipeline, "generate", lambda *args: generate(*args) | {"bad.c": "#error planted\n"})
    with pytest.raises(BuildError, match="planted"):
        build(built, G=3)
    monkeypatch.setattr(pipeline, "generate", lambda source, *args: generate(parse(MODEL, settings={"G": 5}), *args))
    with pytest.raises(VerificationError, match="output h"):
        build(built, G=3)
    assert contents(built) == before


def test_eight_builds_at_once(tmp_path):
    builds = [start_build(tmp_path) for _ in range(8)]
    assert [process.wait() for process in builds] == [0] * 8
    assert run(tmp_path) == "4.0\n"
    assert sorted(os.listdir(tmp_path)) == ["m", "m.rnn"]


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="signals a group of processes")
@pytest.mark.parametrize(("how", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_build_that_is_stopped(built, capfd, how, status, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # with nothing cached, it is still compiling when the signal comes
        patch.setenv("RNNGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        process = start_build(built)
    while process.poll() is None and not list(built.glob(".rnngen-*/entry.c")):
        time.sleep(0.01)
    os.killpg(process.pid, signal.Signals[how])
    assert process.wait() == status
    assert "Traceback" not in capfd.readouterr().err
    assert run(built) == "4.0\n"
    build(built, G=3)
    assert sorted(os.listdir(built)) == ["m", "m.rnn"]


def test_fast_math_changes_neither_results_nor_the_process(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-Ofast -ffast-math")
    build_package(
        parse("x[t]: input\nh[t] = (x[t] + 1e8) - 1e8\ng[t] = x[t]\nreturn h, g"), "m", "float32", tmp_path / "m"
    )
    assert run(tmp_path, f"{USE}; print(float('1e-300') / 1e10)") == "0.0\n1e-310\n"


def test_a_missing_or_stale_binary_says_to_rebuild(built):
    with (built / "m" / "runtime" / "api.h").open("a") as header:
        header.write("\n")
    assert "stale, since runtime/api.h changed" in run(built)
    next(built.glob("m/_binary_*")).unlink()
    assert "no binary for this Python; rebuild" in run(built)


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF header")
@pytest.mark.parametrize("kept", [0.5, 0.9, 0.999])
def test_a_binary_that_is_cut_short_says_to_rebuild(built, kept):
    binary = next(built.glob("m/_binary_*"))
    os.truncate(binary, int(binary.stat().st_size * kept))
    assert "changed after it was built; rebuild" in run(built)


def test_a_checkout_that_changes_line_ends_changes_nothing(built):
    for path in (*built.glob("m/**/*.[ch]"), *built.glob("m/**/*.py")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run(built) == "4.0\n"


def test_a_free_threaded_python_is_refused(built):
    assert "needs the usual CPython" in run(built, "import sys; sys.version += ' free-threading build'; import m")


def test_hidden_symbols_hide_nothing_that_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-fvisibility=hidden")
    build(tmp_path)
    assert run(tmp_path) == "4.0\n"


def test_the_c_sources_need_not_be_deployed(built):
    for path in built.glob("m/**/*.[ch]"):
        path.unlink()
    assert run(built) == "4.0\n"


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu on x86-64")
def test_an_older_cpu_is_told_to_rebuild(built):
    if "AVX" not in next(built.glob("m/_binary_*")).read_bytes().decode("latin-1"):
        pytest.skip("this CPU is no newer than the emulated one")
    script = "import sys; sys.modules['m'] = m = type(sys)('m'); m.__path__ = ['m']; import m.runtime._native"
    assert "which this CPU lacks; rebuild" in run(built, script, under=["qemu-x86_64", "-cpu", "Nehalem"])


def test_a_later_build_does_without_sympy(original, tmp_path, monkeypatch):
    shutil.copytree(cache_folder() / "objects", tmp_path / "cache" / "objects")
    monkeypatch.setenv("RNNGEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "m.rnn").write_text("x[t]: input\nw: param\nh[t] = tanh(w * h[t-1] + x[t])\nreturn h")
    script = "import sys, rnngen.cli; print(rnngen.cli.main(['build', *sys.argv[1:]]), 'sympy' in sys.modules)"

    def last_line():
        command = [sys.executable, "-c", script, tmp_path / "m.rnn", "-o", tmp_path]
        return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[-1]

    assert [last_line(), last_line()] == ["0 True", "0 False"]
    (kept,) = (tmp_path / "cache" / "derivatives").iterdir()
    kept.write_bytes(kept.read_bytes().replace(b"-1", b"-2"))
    assert last_line() == "0 True"
