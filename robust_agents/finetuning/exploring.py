"""The noise that turns a deterministic network into one that explores. A file holds none."""

from typing import Protocol

import numpy as np
import torch as th
from scipy import optimize

GREEDY = 0.85  # how often a discrete policy takes its own first choice


class Exploration(Protocol):
    """`outputs` are the network's, `(batch, outputs)`. Results have a row for each."""

    def fade(self, left: float) -> None:
        """`left` is the share of the training that is still to come."""

    def sample(self, outputs: th.Tensor, generator: th.Generator) -> th.Tensor: ...

    def log_chance(self, outputs: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """Up to a constant."""

    def divergence(self, before: th.Tensor, after: th.Tensor) -> th.Tensor:
        """Kullback and Leibler's."""


class Gaussian:
    """Wide noise shows more clearly which actions help. Less of it then restores precision."""

    def __init__(self, deviation: np.ndarray, last_share: float = 1.0) -> None:
        self._deviation = self._first = th.tensor(deviation, dtype=th.float32)
        self._last_share = last_share

    def fade(self, left: float) -> None:
        """It falls over the second half."""
        self._deviation = self._first * float(np.interp(left, [0, 0.5], [self._last_share, 1]))

    def sample(self, outputs: th.Tensor, generator: th.Generator) -> th.Tensor:
        return outputs + self._deviation * th.randn(outputs.shape, generator=generator)

    def log_chance(self, outputs: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return -self.divergence(outputs, actions)

    def divergence(self, before: th.Tensor, after: th.Tensor) -> th.Tensor:
        return ((after - before) / self._deviation).square().sum(dim=1) / 2


class Boltzmann:
    """Over logits or Q-values alike, at the temperature that suits the `scores` given."""

    def __init__(self, scores: th.Tensor) -> None:
        def excess(log_temperature: float) -> float:
            chances = (scores.double() / np.exp(log_temperature)).softmax(dim=1)
            return float(chances.amax(dim=1).mean()) - GREEDY

        is_between = excess(-20) > 0 > excess(20)
        self._temperature = float(np.exp(optimize.brentq(excess, -20, 20))) if is_between else 1.0

    def fade(self, left: float) -> None:
        """Its temperature stays."""

    def _logs(self, outputs: th.Tensor) -> th.Tensor:
        return (outputs / self._temperature).log_softmax(dim=1)

    def sample(self, outputs: th.Tensor, generator: th.Generator) -> th.Tensor:
        return th.multinomial(self._logs(outputs).exp(), 1, generator=generator)[:, 0]

    def log_chance(self, outputs: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return self._logs(outputs).gather(1, actions[:, None])[:, 0]

    def divergence(self, before: th.Tensor, after: th.Tensor) -> th.Tensor:
        logs = self._logs(before)
        return (logs.exp() * (logs - self._logs(after))).sum(dim=1)
