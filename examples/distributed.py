"""Trains one model on several processes or machines, with PyTorch's DistributedDataParallel.

The task is to add the two marked numbers in a long sequence. Every process makes the same batches and
takes its own share of each, and DistributedDataParallel averages their gradients.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py

On two machines, run this on each, with RANK 0 on the one named HOST and 1 on the other:

    torchrun --nnodes 2 --node-rank RANK --master-addr HOST --nproc-per-node 1 examples/distributed.py
"""

import argparse

import torch
import torch.distributed as dist
from torch import nn

import rnngen.torch

HIDDEN = 32
STEPS = 50


class Adder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = rnngen.torch.Layer("gru", D=2, H=HIDDEN)
        self.read_out = nn.Linear(HIDDEN, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        _, state = self.cell(x=x)
        return self.read_out(state["h"])[:, 0]


def make_batch(size: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    numbers = torch.rand(size, STEPS, generator=generator)
    places = torch.rand(size, STEPS, generator=generator).topk(2).indices
    marks = torch.zeros(size, STEPS).scatter(1, places, 1.0)
    return torch.stack([numbers, marks], dim=2), (numbers * marks).sum(dim=1)


def train(model: nn.Module, updates: int, share: int) -> None:
    rank, processes = dist.get_rank(), dist.get_world_size()
    parallel = nn.parallel.DistributedDataParallel(model)  # which gives every process rank 0's weights
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    for update in range(1, updates + 1):
        x, y = make_batch(share * processes, seed=update)
        optimiser.zero_grad()
        nn.functional.mse_loss(parallel(x[rank::processes]), y[rank::processes]).backward()
        optimiser.step()
        if rank == 0 and (update % 100 == 0 or update == updates):
            x, y = make_batch(1000, seed=0)
            with torch.no_grad():
                print(f"update {update}: mean squared error {nn.functional.mse_loss(model(x), y):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("--share", type=int, default=32, help="sequences for each process in a batch")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    try:
        torch.manual_seed(0)
        train(Adder(), options.updates, options.share)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
