"""Weights files: what comes back, what is refused, and what a failed save leaves."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import rnngen
from rnngen.training import DataError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "wé ights.safetensors"


def test_any_layout_comes_back_equal_and_writable(path):
    matrix = np.arange(6.0).reshape(2, 3)
    arrays = {"σ": np.float32(2), "T": matrix.T, "reversed": matrix[::-1], "big": matrix.astype(">f4")}
    arrays |= {"broadcast": np.broadcast_to(1.5, (4, 4)), "list": [1, 2], "empty": np.zeros((0, 2))}
    rnngen.save(path, arrays)
    loaded = rnngen.load(str(path))
    assert loaded.keys() == arrays.keys()
    for name, value in loaded.items():
        assert np.array_equal(value, arrays[name])
        assert value.dtype.name == np.asarray(arrays[name]).dtype.name
        assert value.flags.writeable


def test_files_pass_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    state = dict(torch.nn.GRU(2, 3).state_dict())
    state |= {str(kind): torch.tensor([[1.5, -3e-3]], dtype=kind) for kind in (torch.bfloat16, torch.float16)}
    save_file(state, path, metadata={"format": "pt"})
    rnngen.save(path, rnngen.load(path))
    returned = load_file(path)
    assert all(torch.equal(returned[name].float(), value.float()) for name, value in state.items())
    torch.save(state, path)
    with pytest.raises(DataError, match=r"safetensors\.torch\.save_file"):
        rnngen.load(path)


@pytest.mark.parametrize("kept", [0, 5, 30, -1])
def test_a_file_cut_short_is_refused(path, kept):
    rnngen.save(path, {"W": np.ones((3, 3))})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match="cut short"):
        rnngen.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": None}, "lacks 'W'"),
        ({"w": np.ones(1)}, "has the unknown 'w'"),
        ({"V": np.ones((8, 2))}, "V must have shape (2, 8), not (8, 2)"),
        ({"u": np.array([0] * 7 + [np.nan])}, "u[7] is nan"),
        ({"u": np.full(8, 1e50)}, "u[0] is 1e+50, but must be finite in float32"),
    ],
)
def test_weights_that_do_not_suit_the_model_are_refused(path, classifier, change, message):
    rnngen.save(path, {name: value for name, value in (classifier.init() | change).items() if value is not None})
    with pytest.raises(DataError, match=re.escape(message)):
        rnngen.load(path, classifier)


def test_weights_for_a_model_come_in_its_dtype(path, classifier):
    rnngen.save(path, {name: value.astype(np.float64) for name, value in classifier.init().items()})
    for name, value in rnngen.load(path, classifier).items():
        assert value.dtype == np.float32
        assert np.array_equal(value, classifier.init()[name])


def test_a_kill_during_save_leaves_the_old_file(path):
    rnngen.save(path, {"a": np.array(1)})
    script = "import os, sys, rnngen; os.fsync = lambda _: os._exit(9); rnngen.save(sys.argv[1], {'a': 2})"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert rnngen.load(path) == {"a": 1}


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    rnngen.save(path, {"a": np.array(1)})
    for bad in ({"a": "text"}, {"a": 1j}, {3: 1.0}, {"__metadata__": 1.0}, [1.0]):
        with pytest.raises(DataError):
            rnngen.save(path, bad)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        rnngen.save(path, {"a": np.array(2)})
    assert rnngen.load(path) == {"a": 1}
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    rnngen.save(path, {"a": np.array(1)})
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    rnngen.save(link, {"a": np.array(2)})
    assert rnngen.load(path) == {"a": 2}
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_saving_replaces_only_a_regular_file(path):
    os.mkfifo(path)
    with pytest.raises(DataError, match="not a regular file"):
        rnngen.save(path, {"a": np.array(1)})
    assert path.is_fifo()
