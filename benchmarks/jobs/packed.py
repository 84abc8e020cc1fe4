"""PyTorch's LSTM before and after `convert`, on a packed batch of one long sequence and many short ones."""

import copy

import torch
from contenders import Runner
from torch import nn

import rnngen.torch

LENGTHS = [2000] + [5] * 255
D, H = 64, 128


def contenders() -> dict[str, Runner]:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    original = nn.LSTM(D, H)
    x = nn.utils.rnn.pack_sequence([torch.randn(length, D) for length in LENGTHS])

    def inference(layer):
        return Runner(
            torch.inference_mode()(lambda: layer(x)),
            lambda found: {"output": found[0].data, "h": found[1][0], "c": found[1][1]},
        )

    return {"rnngen": inference(rnngen.torch.convert(copy.deepcopy(original))), "PyTorch": inference(original)}
