"""A new critic, which sees more than the policy may: the world's parameters and the true state."""

import torch as th
from torch import nn

WIDTHS = 256, 128


class Critic(nn.Module):
    """Its values are in units of a usual episode's discounted return, so they lie near 1."""

    mean: th.Tensor
    deviation: th.Tensor

    def __init__(self, sample: th.Tensor) -> None:
        """`sample`, `(batch, inputs)`, sets how its inputs are scaled."""
        super().__init__()
        spread = sample.std(dim=0)
        self.register_buffer("mean", sample.mean(dim=0))
        self.register_buffer("deviation", th.where(spread > 1e-6, spread, 1.0))
        first, second = WIDTHS
        self.layers = nn.Sequential(
            nn.Linear(sample.shape[1], first),
            nn.ELU(),
            nn.Linear(first, second),
            nn.ELU(),
            nn.Linear(second, 1),
        )

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        return self.layers(((inputs - self.mean) / self.deviation).clamp(-10, 10))[:, 0]
