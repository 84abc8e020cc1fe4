"""An embedding, an LSTM and a softmax against PyTorch: a tagger with its Adam step, or a language model without."""

import numpy as np
import torch
from contenders import Runner, build, check_agreement, our_training, transposed
from torch import nn

from rnngen.training import Adam

RATE = 1e-3


def contenders(words: int, labels: int, batch: int, steps: int, update: bool) -> dict[str, Runner]:
    model, params = build("tagger", WORDS=words, LABELS=labels)
    rng = np.random.default_rng(0)
    inputs = {"word": rng.integers(words, size=(batch, steps)), "label": rng.integers(labels, size=(batch, steps))}
    word, label = (torch.from_numpy(transposed(array)) for array in inputs.values())

    width, hidden = len(params["table"]), params["W"].shape[1]
    table, lstm, out = nn.Embedding(words, width), nn.LSTM(width, hidden), nn.Linear(hidden, labels)
    lstm.bias_hh_l0.requires_grad_(False).zero_()
    leaves = {"table": table.weight, "U": lstm.weight_ih_l0, "W": lstm.weight_hh_l0, "b": lstm.bias_ih_l0}
    leaves |= {"V": out.weight, "b_out": out.bias}
    for name, leaf in leaves.items():
        leaf.detach().copy_(torch.from_numpy(params[name].T if name == "table" else params[name]))
    torch.set_flush_denormal(True)

    def as_ours(tensors):
        return {name: tensor.detach().t() if name == "table" else tensor.detach() for name, tensor in tensors.items()}

    def backward():
        for leaf in leaves.values():
            leaf.grad = None
        loss = nn.functional.cross_entropy(out(lstm(table(word))[0]).flatten(0, 1), label.flatten(), reduction="sum")
        loss.backward()
        return {"loss": loss} | {name: leaf.grad for name, leaf in leaves.items()}

    gradients = {"rnngen": our_training(model, params, **inputs), "PyTorch": Runner(backward, as_ours)}
    if not update:
        return gradients
    check_agreement(gradients)
    ours, theirs = Adam(params, lr=RATE, clip=None), torch.optim.Adam(leaves.values(), lr=RATE, fused=True)

    def our_step():
        loss, grads, _ = model.loss_and_grad(ours.params, **inputs)
        ours.step(grads)
        return {"loss": loss}

    def their_step():
        loss = backward()["loss"]
        theirs.step()
        return {"loss": loss}

    our_step()  # so that the losses which are compared follow an update
    their_step()
    return {"rnngen": Runner(our_step, dict), "PyTorch, fused Adam": Runner(their_step, as_ours)}
