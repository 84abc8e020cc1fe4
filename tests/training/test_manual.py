"""Runs the code in docs/training.md, from top to bottom."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "training.md"


def test_the_manuals_code_runs_and_learns(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("MPLBACKEND", "agg")
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join([*blocks, "print(min(history.validation_loss))"]), "utf-8")
    result = subprocess.run([sys.executable, "manual.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) < 0.02
    assert {"echo.safetensors", "loss.png", "gradient.png"} <= {file.name for file in tmp_path.iterdir()}
