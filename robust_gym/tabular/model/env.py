"""Stepping through a finite MDP."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_gym.tabular.model.mdp import TabularMDP


class TabularEnv(gym.Env):
    """A `TabularMDP` as an environment. It observes the state's index, and ends at the horizon.

    If the MDP has illegal actions, `info["action_mask"]` marks the legal ones.
    """

    _ends_at_its_horizon = True

    def __init__(self, mdp: TabularMDP) -> None:
        self.observation_space = spaces.Discrete(mdp.n_states)
        self.action_space = spaces.Discrete(mdp.n_actions)
        self._load(mdp)
        self._state: int | None = None
        self._time = 0

    def _load(self, mdp: TabularMDP) -> None:
        self.mdp = mdp
        self._max_episode_steps = None if mdp.horizon == math.inf else mdp.horizon
        self._starts, self._masked = mdp.initial.cumsum(), not mdp.allowed.all()

    def _next_mdp(self) -> TabularMDP:
        """The MDP of the next episode."""
        return self.mdp

    def _info(self) -> dict[str, Any]:
        if not self._masked:
            return {}
        return {"action_mask": self.mdp.allowed[self._state].astype(np.int8)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        draw = self.np_random.random() * self._starts[-1]
        self._state, self._time = int(self._starts.searchsorted(draw, side="right")), 0
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None or (self.mdp._timed and self._time >= self.mdp.horizon):
            raise gym.error.ResetNeeded("Call reset before step, and after an episode ends")
        if not 0 <= action < self.mdp.n_actions or action != int(action):
            raise ValueError(f"action must lie in {self.action_space}, got {action!r}")
        outcomes = self.mdp._at(self._time)
        pair = self._state * self.mdp.n_actions + int(action)
        first, stop = outcomes.start[pair : pair + 2].tolist()
        if first == stop:
            raise ValueError(f"action {action} is illegal in state {self._state}")

        draw, index = self.np_random.random(), first
        for probability in outcomes.probability[first : stop - 1].tolist():
            if (draw := draw - probability) < 0:
                break
            index += 1
        self._state, self._time = int(outcomes.next_state[index]), self._time + 1
        reward, terminated = float(outcomes.reward[index]), bool(outcomes.terminated[index])
        return self._state, reward, terminated, self._time == self._max_episode_steps, self._info()
