"""Any array of real numbers gives the result of a clean copy, and a wrong one gets an error that names it."""

import re

import numpy as np
import pytest

from tests.module.support import CAUSAL, assert_same_bits, compiled, cotangents_for, draw, everything

B, T = 3, 4


@pytest.fixture
def module():
    return compiled(CAUSAL)


@pytest.fixture
def inputs(module):
    return draw(module.spec.inputs, B, T)


def misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "transposed": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "misaligned": misaligned,
    "read-only": read_only,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "little-endian": lambda a: a.astype(a.dtype.newbyteorder("<")),  # spelled out, as readers of files do
    "float64": lambda a: a.astype(np.float64),
    "float16": lambda a: a.astype(np.float16),
    "int32": lambda a: a.astype(np.int32),  # as wide as float32
    "uint8": lambda a: np.abs(a).astype(np.uint8),
    "bool": lambda a: a > 0,
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
    "ctypes": lambda a: np.ctypeslib.as_array(np.ctypeslib.as_ctypes(a)),
}


@pytest.mark.parametrize("which", ["params", "inputs", "state", "lengths", "cotangents"])
@pytest.mark.parametrize("form", FORMS)
def test_the_result_is_that_of_a_clean_copy(module, inputs, form, which):
    by_outputs, by_state = cotangents_for(module, B, T)
    given = {"params": module.init(), "inputs": inputs, "state": draw(module.spec.state, B, T)}
    given |= {"lengths": {"lengths": np.array([4, 1, 3])}, "cotangents": by_outputs}
    odd = {name: FORMS[form](array * 2 if array.dtype.kind == "f" else array) for name, array in given[which].items()}
    clean = {name: np.array(np.asarray(odd[name]).tolist(), array.dtype) for name, array in given[which].items()}

    def results(params, inputs, state, lengths, cotangents):
        return everything(module, params, (cotangents, by_state), **inputs, **lengths, state=state)

    assert_same_bits(results(**given | {which: odd}), results(**given | {which: clean}))


def test_an_empty_array_may_lie_at_any_address(module):
    inputs = {name: misaligned(array) for name, array in draw(module.spec.inputs, B, 0).items()}
    assert module.loss(module.init(), **inputs).loss == 0


def test_arguments_are_left_as_they_were(module, inputs):
    def arguments():
        by_outputs, by_state = cotangents_for(module, B, T)
        state, lengths = draw(module.spec.state, B, T), np.array([1, 4, 2])
        return {"params": module.init(), "dy": by_outputs, "ds": by_state, "state": state, "lengths": lengths}

    used = arguments()
    everything(module, used["params"], (used["dy"], used["ds"]), **inputs, state=used["state"], lengths=used["lengths"])
    assert_same_bits(used | inputs, arguments() | draw(module.spec.inputs, B, T))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, object, str, "datetime64[s]"])
@pytest.mark.parametrize("name", ["x", "y", "lengths"])
def test_other_kinds_of_array_are_refused(module, inputs, name, dtype):
    arguments = inputs | {"lengths": np.array([4, 1, 3])}
    arguments[name] = arguments[name].astype(int).astype(dtype)
    with pytest.raises(TypeError, match=f"{name} must hold real numbers"):
        module.loss(module.init(), **arguments)


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("length", [T + 1, -1, 2.5, 2**32 + 1, 2**63 - 1, np.nan, np.inf])
def test_a_bad_length_is_shown_with_its_position(module, inputs, length, form):
    with pytest.raises(ValueError, match=re.escape(f"lengths[1] is {length}, ")):
        module.forward(module.init(), **inputs, lengths=form([2, length, 3]))


@pytest.mark.parametrize("call", ["loss", "loss_and_grad", "vjp"])
@pytest.mark.parametrize("label", [7, -1, 1.5, 2**32 + 1, np.nan, np.uint64(2**64 - 1)])
def test_a_bad_label_is_shown_with_its_position(module, inputs, label, call):
    word = inputs["word"].astype(np.asarray(label).dtype)
    word[2, 1] = label
    with pytest.raises(ValueError, match=re.escape(f"word[2, 1] is {label}, ")):
        getattr(module, call)(module.init(), **inputs | {"word": word}, lengths=np.array([4, 0, 2]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"state": {"h": np.zeros((32, 19), np.float32)}}, ["state h", "(3, 19)", "(32, 19)"]),
        ({"state": {"c": np.zeros((3, 19), np.float32)}}, ["state c", "(3, 2, 19)", "(3, 19)"]),
        ({"state": {"word": [0, 7, 0]}}, ["state word[1] is 7"]),
        ({"state": {"g": np.zeros((3, 19), np.float32)}}, ["state", "'g'"]),
        ({"state": np.zeros((3, 19), np.float32)}, ["state must be a dict"]),
        ({"x": np.zeros((3, 4, 6), np.float32)}, ["input x", "(3, 4, 5)", "(3, 4, 6)"]),
        ({"x": np.zeros((4, 5), np.float32)}, ["input x", "(B, T, 5)", "(4, 5)"]),
        ({"x": [[[0] * 5], [[0] * 5] * 2]}, ["input x", "lengths="]),
        ({"x": None}, ["input x is missing"]),
        ({"y": np.zeros((3, 5), int)}, ["input y", "(3, 4)", "(3, 5)"]),
        ({"y": np.zeros((3, 4, 7), np.float32)}, ["input y", "(3, 4)", "(3, 4, 7)"]),
        ({"lengths": np.array([1, 2])}, ["lengths", "(3,)", "(2,)"]),
        ({"threads": 0}, ["threads", "0"]),
        ({"threads": 1.5}, ["threads", "1.5"]),
        ({"X": 1}, ["'X'"]),
    ],
)
def test_a_wrong_argument_is_named(module, inputs, change, words):
    with pytest.raises((TypeError, ValueError)) as caught:
        module.loss_and_grad(module.init(), **inputs | change)
    assert all(word in str(caught.value) for word in words), caught.value


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"W": None}, ["'W'", "(38, 19)"]),
        ({"Q": np.zeros(3)}, ["'Q'"]),
        ({"W": None, "w": np.zeros((38, 19), np.float32)}, ["'W'", "'w'"]),
        ({"W": np.zeros((19, 38), np.float32)}, ["parameter W", "(38, 19)", "(19, 38)"]),
    ],
)
def test_a_wrong_parameter_is_named(module, inputs, change, words):
    params = {name: value for name, value in (module.init() | change).items() if value is not None}
    with pytest.raises(ValueError) as caught:
        module.forward(params, **inputs)
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_wrong_cotangent_is_named(module, inputs):
    pullback = module.vjp(module.init(), **inputs).pullback
    with pytest.raises(ValueError, match=r"cotangent h .*\(3, 4, 19\).*\(3, 5, 19\)"):
        pullback({"h": np.zeros((3, 5, 19), np.float32)})
    with pytest.raises(ValueError, match=r"state h .*\(3, 19\).*\(7, 19\)"):
        pullback(state={"h": np.zeros((7, 19), np.float32)})
    with pytest.raises(ValueError, match="'c'"):
        pullback({"c": np.zeros((3, 4, 19), np.float32)})


def test_only_the_needed_inputs_are_required(module, inputs):
    needed = {name: inputs[name] for name in ("x", "word")}
    assert_same_bits(module.forward(module.init(), **needed), module.forward(module.init(), **inputs))
    with pytest.raises(TypeError, match="target"):
        module.loss(module.init(), **needed)


@pytest.mark.parametrize("call", ["forward", "vjp", "loss_and_grad"])
def test_a_request_beyond_memory_is_a_memory_error(module, inputs, call):
    huge = {name: np.broadcast_to(array[0, 0], (2**24, 2**24, *array.shape[2:])) for name, array in inputs.items()}
    before = module.loss(module.init(), **inputs)
    with pytest.raises(MemoryError):
        getattr(module, call)(module.init(), **huge)
    assert_same_bits(module.loss(module.init(), **inputs), before)
