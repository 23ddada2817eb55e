"""Collecting steps to learn from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch as th

from robust_agents.finetuning.lanes import Lanes, Start, Stepped
from robust_gym.analysis.criterion import Criterion

Act = Callable[[th.Tensor], tuple[th.Tensor, th.Tensor]]  # the outputs, and the actions taken


class Rollout(NamedTuple):
    """Each tensor has the shape `(steps, lanes, ...)`.

    Attributes:
        known: What the critic sees before each step.
        known_after: And after it, before any reset.
        is_over: The episode ended there.
        is_terminal: It ended for good, and not at a time limit.
        has_failed: It ended for good, and broke a requirement.
    """

    observations: th.Tensor
    known: th.Tensor
    outputs: th.Tensor
    actions: th.Tensor
    is_calm: th.Tensor
    rewards: th.Tensor
    known_after: th.Tensor
    is_over: th.Tensor
    is_terminal: th.Tensor
    has_failed: th.Tensor


class Collector:
    """Keeps every lane in an episode."""

    def __init__(self, lanes: Lanes, draw: Callable[[], Start], criterion: Criterion) -> None:
        self._lanes, self._draw, self._criterion = lanes, draw, criterion
        starts = {lane: draw() for lane in range(lanes.count)}
        self._positions = np.array([start.position for start in starts.values()])
        self._is_calm = np.array([start.is_calm for start in starts.values()])
        self._now = lanes.start(starts)

    def collect(self, act: Act, steps: int) -> Rollout:
        taken = [self._step(act) for _ in range(steps)]
        return Rollout(*map(th.stack, zip(*taken, strict=True)))

    def _known(self, now: Stepped) -> th.Tensor:
        known = np.concatenate([now.observations, now.secrets, self._positions], axis=1)
        return th.from_numpy(known.astype(np.float32))

    def _step(self, act: Act) -> tuple[th.Tensor, ...]:
        observations = th.tensor(self._now.observations, dtype=th.float32)
        known, is_calm = self._known(self._now), th.tensor(self._is_calm)
        with th.no_grad():
            outputs, actions = act(observations)
        after = self._now = self._lanes.step(actions.numpy())
        known_after = self._known(after)
        is_over, is_terminal, has_failed = th.zeros((3, self._lanes.count), dtype=th.bool)
        starts = {lane: self._draw() for lane in after.rows}
        for lane, row in after.rows.items():
            failed = bool(self._criterion.margins([row])[0] < 0)
            terminal = bool(row["terminated"] or np.isnan(row["episode_return"]))
            is_over[lane], is_terminal[lane], has_failed[lane] = True, terminal, terminal and failed
            self._positions[lane], self._is_calm[lane] = starts[lane].position, starts[lane].is_calm
        if starts:
            self._now = self._lanes.start(starts)
        rewards = th.tensor(after.rewards, dtype=th.float32)
        before = observations, known, outputs, actions, is_calm
        return *before, rewards, known_after, is_over, is_terminal, has_failed
