"""An actor at the controls of a simulation."""

import math
from typing import Any

import numpy as np

from robust_gym.policies.actor import Actor, seed_policy
from robust_gym.robots.sim.simulation import Simulation


class PolicyRunner:
    """The actor sees `width` lanes in each call, however many the sim has.

    The lanes are cut into groups of that width. Each group has a memory, and rests while none of
    its lanes is live.
    """

    def __init__(self, actor: Actor, sim: Simulation, width: int) -> None:
        self._actor, self._sim, self._width = actor, sim, width
        groups = math.ceil(len(sim.live) / width)
        self._starts = np.ones(groups * width, bool)
        self._is_alone = width == 1
        self._memories: list[Any] = [
            None if self._is_alone else actor.start(width, 0) for _ in range(groups)
        ]

    def start(self, lane: int, seed: int) -> None:
        self._starts[lane] = True
        if self._is_alone:
            seed_policy(self._actor, seed)
            self._memories[lane] = self._actor.start(1, seed)

    def finish(self, lane: int) -> None:
        if self._is_alone:
            self._actor.finish(self._memories[lane])

    def act(self) -> np.ndarray:
        """An action for each lane, and perhaps some rows to spare."""
        observations, outputs = self._sim.observations(), len(self._sim.compiled.driven)
        starts, self._starts = self._starts, np.zeros_like(self._starts)
        seen = np.zeros((len(starts), observations.shape[1]), np.float32)
        seen[: len(observations)] = observations
        actions = np.zeros((len(starts), outputs))
        for group, memory in enumerate(self._memories):
            lanes = slice(group * self._width, (group + 1) * self._width)
            if not self._sim.live[lanes].any():
                continue
            given, self._memories[group] = self._actor.act(seen[lanes], memory, starts[lanes])
            given = np.asarray(given).reshape(self._width, -1)
            if given.shape[1] != outputs:
                raise ValueError(
                    f"policy {self._actor.name!r} gives {given.shape[1]} actions, but the robot "
                    f"takes {outputs}"
                )
            actions[lanes] = given
        return actions
