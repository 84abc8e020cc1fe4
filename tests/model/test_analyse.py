"""How often each value changes, and which series make up the state."""

import pytest

import rnngen
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse

HEAD = "x[t]: input[3]\ny[t]: onehot[5]\nm: input[3]\nW: param[3, 3]\n"


@pytest.mark.parametrize(
    ("equation", "level"),
    [
        ("a = pi * eye(2)", Level.CONSTANT),
        ("a = W - W.T", Level.CALL),
        ("a = W @ m", Level.SEQUENCE),
        ("a = W @ x[T] + x[1]", Level.SEQUENCE),
        ("a = total(x[t])", Level.SEQUENCE),
        ("a = W / T", Level.SEQUENCE),
        ("a = m * x[t]", Level.STEP),
        ("a[t] = W", Level.STEP),
    ],
)
def test_a_value_changes_as_often_as_what_it_reads(equation, level):
    assert analyse(parse(f"{HEAD}{equation}\nreturn a")).values["a"].level == level


@pytest.mark.parametrize(
    ("equations", "depths"),
    [
        ("a[t] = x[t] + x[T]", {}),
        ("a[t] = a[t-1] + a[t-3] + x[t-2]", {"a": -3, "x": -2}),
        ("a[t] = x[t+1]", {}),
        ("a[t] = a[t+2] + x[t]", {"a": 2}),
        ("a[t] = x[t-1] + x[t+4]", {"x": -1}),
        ("g[t] = g[t+1] + x[t]\na[t] = g[t-2]", {"g": -2}),
        ("a[t] = y[t-1]", {"y": -1}),
    ],
)
def test_the_state_holds_look_backs_and_backward_recurrences(equations, depths):
    states = analyse(parse(f"{HEAD}{equations}\nreturn a")).states
    assert {name: state.delay.offset for name, state in states.items()} == depths


@pytest.mark.parametrize(
    ("boundaries", "before", "after"),
    [
        ("x[0] = x[1]\nx[T+1] = x[T]", [1, 1, 2], [2, 3, 3]),
        ("x[0] = x[T]\nlast = x[1]\nx[T+1] = last", [3, 1, 2], [2, 3, 1]),
    ],
)
def test_a_boundary_may_be_an_end_of_its_own_series(boundaries, before, after):
    model = rnngen.compile_text(f"x[t]: input\n{boundaries}\na[t] = concat(x[t-1], x[t+1])\nreturn a")
    assert model.forward({}, x=[[1.0, 2.0, 3.0]]).outputs["a"][0].T.tolist() == [before, after]


@pytest.mark.parametrize("boundary", ["h[0] = h[T]", "h[0] = h[1]"])
def test_but_not_if_the_series_recurs(boundary):
    with pytest.raises(rnngen.ModelError, match="h depends on a value that is known only once all of h is"):
        analyse(parse(f"{HEAD}h[t] = h[t-1] + x[t]\n{boundary}\nreturn h"))
