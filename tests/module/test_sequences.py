"""Padding, lengths, and the state that is carried from call to call."""

import itertools

import numpy as np
import pytest

from tests.module.support import (
    CAUSAL,
    LAYERED,
    assert_close,
    assert_same_bits,
    compiled,
    cotangents_for,
    draw,
    everything,
    flat,
    ragged,
    reference_of,
)

both_models = pytest.mark.parametrize("text", [CAUSAL, LAYERED], ids=["causal", "layered"])


def padded(arrays, described, lengths, real, label):
    """Copies of the arrays, with these values past each sequence's end."""
    copies = {name: array.copy() for name, array in arrays.items()}
    for name, array in copies.items():
        if described[name].per_step:
            array[np.arange(array.shape[1]) >= np.array(lengths)[:, None]] = label if described[name].classes else real
    return copies


@both_models
@pytest.mark.parametrize(("real", "label"), [(np.nan, -1), (np.inf, 2**40), (-3e38, -100)])
@pytest.mark.parametrize("lengths", [[5, 2, 6, 1], np.array([5, 2, 6, 1])], ids=["list", "array"])
def test_what_the_padding_holds_changes_nothing(text, real, label, lengths):
    module = compiled(text)
    by_outputs, by_state = cotangents_for(module, 4, 6)

    def results(*padding):
        inputs = padded(draw(module.spec.inputs, 4, 6), module.spec.inputs, lengths, *padding)
        cotangents = padded(by_outputs, module.spec.outputs, lengths, *padding), by_state
        return everything(module, module.init(), cotangents, **inputs, lengths=lengths)

    assert_same_bits(results(real, label), results(0, 0))


@both_models
@pytest.mark.parametrize("lengths", [[5, 2, 1], [1, 6, 3], [4, 4, 4]])
def test_each_row_equals_that_sequence_alone(text, lengths):
    module = compiled(text)
    params, inputs = module.init(), draw(module.spec.inputs, 3, 7)
    outputs, state = module.forward(params, **inputs, lengths=lengths)
    for row, length in enumerate(lengths):

        def cut(arrays, described, row=row, length=length):
            return {
                name: array[row : row + 1, :length] if described[name].per_step else array[row : row + 1]
                for name, array in arrays.items()
            }

        alone = module.forward(params, **cut(inputs, module.spec.inputs))
        assert_same_bits(alone.outputs, cut(outputs, module.spec.outputs))
        assert_same_bits(alone.state, cut(state, module.spec.state))
        assert not any(outputs[name][row, length:].any() for name in outputs if module.spec.outputs[name].per_step)


@both_models
@pytest.mark.parametrize(
    ("batch", "steps", "lengths"), [(2, 0, None), (0, 4, None), (0, 0, None), (0, 3, []), (2, 3, [0, 0])]
)
def test_without_steps_the_state_passes_through(text, batch, steps, lengths):
    module = compiled(text)
    state, cotangents = draw(module.spec.state, batch, steps), cotangents_for(module, batch, steps)
    arguments = draw(module.spec.inputs, batch, steps) | {"lengths": lengths, "state": state}
    outputs, final, pullback = module.vjp(module.init(), **arguments)
    assert_same_bits(final, state)
    g = pullback(*cotangents, inputs=True)
    assert_same_bits(g.state, cotangents[1])
    loss, grads, final = module.loss_and_grad(module.init(), **arguments)
    assert_same_bits(final, state)
    assert {name: value.shape for name, value in outputs.items()} == {n: v.shape for n, v in cotangents[0].items()}
    zeros = flat({"outputs": outputs, "params": g.params, "inputs": g.inputs, "loss": loss, "grads": grads})
    assert [path for path, value in zeros.items() if value.any()] == []


@both_models
def test_an_empty_sequence_adds_nothing(text):
    module = compiled(text)
    inputs = draw(module.spec.inputs, 2, 3)
    for name, array in module.spec.inputs.items():
        inputs[name][1] = -1 if array.classes else np.nan
    both = module.loss_and_grad(module.init(), **inputs, lengths=[3, 0])
    alone = module.loss_and_grad(module.init(), **{name: array[:1] for name, array in inputs.items()})
    assert_same_bits({"loss": both.loss, **both.grads}, {"loss": alone.loss, **alone.grads})


def test_an_empty_sequence_ends_in_the_boundary_values():
    module = compiled(CAUSAL)
    params = module.init()
    state = module.forward(params, **draw(module.spec.inputs, 2, 3), lengths=[3, 0]).state
    assert (state["h"][1] == params["h0"]).all() and not state["c"][1].any() and state["word"][1] == -1


@pytest.mark.parametrize("cuts", [(0, 4, 9), (0, 1, 2, 2, 3, 9)])
def test_blocks_with_the_state_carried_equal_one_call(cuts):
    module = compiled(CAUSAL)
    params, inputs, lengths = module.init(), draw(module.spec.inputs, 4, 9), np.array([9, 3, 0, 5])
    state, blocks = None, []
    for start, end in itertools.pairwise(cuts):
        block = {name: array[:, start:end] for name, array in inputs.items()}
        outputs, state = module.forward(params, **block, lengths=np.clip(lengths - start, 0, end - start), state=state)
        blocks.append(outputs["p"])
    whole = module.forward(params, **inputs, lengths=lengths)
    assert_same_bits({"p": np.concatenate(blocks, 1), **state}, {"p": whole.outputs["p"], **whole.state})


@both_models
def test_nan_stays_in_its_own_sequence(text):
    module = compiled(text)
    inputs = draw(module.spec.inputs, 19, 4)
    clean = flat(module.forward(module.init(), **inputs))
    for row in (0, 7, 18):
        x = inputs["x"].copy()
        x[row, 0, 2] = np.nan
        found = flat(module.forward(module.init(), **inputs | {"x": x}))
        assert all(np.isnan(value[row]).all() for path, value in found.items() if path.startswith("outputs"))
        assert_same_bits(*({path: np.delete(v, row, 0) for path, v in run.items()} for run in (found, clean)))


@both_models
@pytest.mark.parametrize(("batch", "steps", "with_state"), [(300, 14, True), (3, 300, False)])
def test_large_ragged_batches_agree_with_the_reference(text, batch, steps, with_state):
    module = compiled(text)
    arguments = draw(module.spec.inputs, batch, steps) | {"lengths": ragged(batch, steps)}
    arguments["state"] = draw(module.spec.state, batch, steps) if with_state else None
    actual, expected = (
        everything(model, module.init(), cotangents_for(module, batch, steps), **arguments, threads=2)
        for model in (module, reference_of(module))
    )
    assert_close(actual, expected)
