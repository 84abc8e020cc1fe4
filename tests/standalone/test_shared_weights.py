"""Products of one matrix with several vectors of a step, at sizes that leave part of a tile, a strip and a panel."""

import numpy as np
import pytest

import rnngen
from tests.standalone.test_targets import NATIVE

MODEL = "x[t]: input[M, 70]\nW: param[70, N]\nh[t] = tanh(x[t] @ W + h[t-1])\nreturn h"


@pytest.mark.parametrize(("rows", "columns", "loadable"), [(2, 64, False), (5, 150, True), (7, 101, False)])
def test_they_are_right_at_each_width_of_vector(tool, tmp_path, rows, columns, loadable):
    (model := tmp_path / "m.rnn").write_text(f"M = {rows}\nN = {columns}\n{MODEL}", "utf-8")
    weights = {"W": np.random.default_rng(0).uniform(-0.2, 0.2, (70, columns))}
    export = rnngen.export(model, weights, tmp_path, loadable=loadable)
    assert export.source.read_text("utf-8").count("multiply_several(") > 1  # its definition, and a call
    for flag in (NATIVE, "-O2", "-DRNNGEN_SCALAR"):
        tool("cc", "-O1", "-Wall", "-Wextra", "-Werror", flag, export.source, export.selftest, "-o", "selftest", "-lm")
        tool(tmp_path / "selftest")
