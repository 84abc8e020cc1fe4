"""Choosing the compiler and its flags."""

import sysconfig

import pytest

from rnngen import BuildError
from rnngen.compiler.native.toolchain import Toolchain, find_toolchain, require_python_headers


def test_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(BuildError, match=r"no C compiler.*install"):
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


def test_no_python_headers(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(BuildError, match=r"Python\.h.*install"):
        require_python_headers()


def test_a_free_threaded_python_is_refused(monkeypatch):
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(BuildError, match="free-threaded"):
        require_python_headers()


def test_unsafe_flags_reach_no_command(monkeypatch):
    monkeypatch.setenv("CC", "cc -ffast-math")
    monkeypatch.setenv("CFLAGS", "-Ofast -ffinite-math-only -ffp-contract=fast -DKEPT")
    toolchain = find_toolchain()
    assert "__FAST_MATH__" not in toolchain.defined()
    for command in (toolchain.compile_model(), toolchain.compile_wrapper(), toolchain.link()):
        assert "-DKEPT" in command
        assert {"-ffast-math", "-Ofast", "-ffinite-math-only", "-ffp-contract=fast"}.isdisjoint(command)


def test_the_users_cpu_wins_but_never_reaches_the_wrapper(monkeypatch):
    if "__x86_64__" not in find_toolchain().defined():
        pytest.skip("names an x86 CPU")
    monkeypatch.setenv("CFLAGS", "-march=nehalem -mbmi")
    toolchain = find_toolchain()
    assert {"__SSE4_2__", "__BMI__", "__AVX__"} & toolchain.defined() == {"__SSE4_2__", "__BMI__"}
    assert not [flag for flag in toolchain.compile_wrapper() if flag.startswith("-m")]


@pytest.mark.parametrize("flag", ["-march=nocona", "-march=core2"])
def test_condas_choice_of_cpu_is_ignored(monkeypatch, flag):
    monkeypatch.setenv("CFLAGS", "")
    native = find_toolchain()
    monkeypatch.setenv("CFLAGS", flag)
    assert find_toolchain() == native


@pytest.mark.parametrize("flag", ["-m32", "-mmacosx-version-min=12.0", "-mmacos-version-min=12.0"])
def test_a_flag_for_the_platform_reaches_every_command(flag):
    toolchain = Toolchain(("cc",), (), (flag,), ())
    for command in (toolchain.compile_model(), toolchain.compile_wrapper(), toolchain.link()):
        assert flag in command
