"""Choosing the compiler and its flags."""

import shutil
import sys

import pytest

from rnngen import BuildError
from rnngen.compiler.native import zig
from rnngen.compiler.native.toolchain import Toolchain, find_toolchain


def test_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(zig, "installed", lambda: None)
    with pytest.raises(BuildError, match=r'no C compiler.*pip install "\.\[compiler\]"'):
        find_toolchain()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CC", "no-such-cc", "CC names no-such-cc"),
        ("CC", "false", "does not work"),
        ("CC", "true", "does not work"),
        ("CFLAGS", "--no-such-flag", "no-such-flag"),
        ("CFLAGS", "'-O2", "cannot read CFLAGS"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(BuildError, match=message):
        find_toolchain()


@pytest.mark.skipif(sys.platform != "linux", reason="links to a GCC whose assembler is on the path")
@pytest.mark.parametrize("broken", [None, "false", "gcc"])
def test_zig_is_taken_when_no_other_compiler_works(tmp_path, monkeypatch, broken):
    pytest.importorskip("ziglang")
    monkeypatch.delenv("CC", raising=False)
    assert not find_toolchain().is_zig or not shutil.which("cc")
    if broken and shutil.which(broken):  # like that of macOS before its tools are installed, or without an assembler
        (tmp_path / "cc").symlink_to(shutil.which(broken))
    monkeypatch.setenv("PATH", str(tmp_path))
    found = find_toolchain()
    assert found.is_zig
    for spelling in ("zig cc", "python -m ziglang cc"):
        monkeypatch.setenv("CC", spelling)
        assert find_toolchain() == found


def test_unsafe_flags_reach_no_command(monkeypatch):
    monkeypatch.setenv("CC", "cc -ffast-math")
    monkeypatch.setenv("CFLAGS", "-Ofast -ffinite-math-only -ffp-contract=fast -DKEPT")
    toolchain = find_toolchain()
    assert "__FAST_MATH__" not in toolchain.defined()
    for command in (toolchain.compile_model(), toolchain.compile_entry(), toolchain.link()):
        assert "-DKEPT" in command
        assert {"-ffast-math", "-Ofast", "-ffinite-math-only", "-ffp-contract=fast"}.isdisjoint(command)


def test_the_users_cpu_wins_but_never_reaches_the_entry_points(monkeypatch):
    if "__x86_64__" not in find_toolchain().defined():
        pytest.skip("names an x86 CPU")
    monkeypatch.setenv("CFLAGS", "-march=nehalem -mbmi")
    toolchain = find_toolchain()
    assert {"__SSE4_2__", "__BMI__", "__AVX__"} & toolchain.defined() == {"__SSE4_2__", "__BMI__"}
    assert {flag for flag in toolchain.compile_entry() if flag.startswith("-m")} <= {"-march=x86-64", zig.OLDEST_CPU}


@pytest.mark.parametrize("flag", ["-march=nocona", "-march=core2"])
def test_condas_choice_of_cpu_is_ignored(monkeypatch, flag):
    monkeypatch.setenv("CFLAGS", "")
    native = find_toolchain()
    monkeypatch.setenv("CFLAGS", flag)
    assert find_toolchain() == native


@pytest.mark.parametrize("flag", ["-m32", "-mmacosx-version-min=12.0", "-mmacos-version-min=12.0"])
def test_a_flag_for_the_platform_reaches_every_command(flag):
    toolchain = Toolchain(("cc",), (), (flag,), ())
    for command in (toolchain.compile_model(), toolchain.compile_entry(), toolchain.link()):
        assert flag in command
