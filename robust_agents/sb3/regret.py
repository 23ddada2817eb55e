"""The exact robust regret of an agent's episodes."""

from typing import Protocol, runtime_checkable

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy

from robust_agents._exploring import epsilon_greedy
from robust_gym.tabular import Intervals, TabularMDP, policy_value, solve
from robust_gym.tabular.planner.bellman import AnySet
from robust_gym.uncertainty.sets import Uncertainty

REMEMBERED_POLICIES = 64


@runtime_checkable
class RobustAgent(Protocol):
    """One of ours, with discrete actions."""

    def _ball(self) -> Uncertainty:
        """The set that its paper measures its regret in. The same object until that changes."""

    def _behaviour(self, lane: int, states: np.ndarray) -> np.ndarray:
        """`(H, S, A)` or `(S, A)`: the chance of each action in one env's running episode."""


class RegretCallback(BaseCallback):
    """Logs how far each training episode's policy falls short of the best robust value, exactly.

    That policy is the one that the agent explores with, as it stands at the episode's first step:
    with its bonuses, its random ties and its epsilon. The keys are `regret/episode` and
    `regret/cumulative`.

    Args:
        mdp: The training env's true model, such as `TabularMDP.from_env(env)`.
        uncertainty: The adversary. By default it is `ORBIT`'s own, and for our other agents the
            TV ball of their radius with full support. SB3's agents need one.
        deterministic: Score `predict(deterministic=True)` in place of the exploring policy.

    Attributes:
        regrets: Each finished episode's regret, in order.
    """

    def __init__(
        self,
        mdp: TabularMDP,
        uncertainty: Uncertainty | Intervals | None = None,
        deterministic: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(mdp, TabularMDP):
            raise ValueError(f"mdp must be a TabularMDP, such as TabularMDP.from_env(env): {mdp!r}")
        self.mdp, self.uncertainty, self.deterministic = mdp, uncertainty, deterministic
        self.regrets: list[float] = []
        self._total = 0.0
        self._running: dict[int, float] = {}  # the regret of each env's episode
        self._solved: AnySet | None = None
        self._optimum = 0.0
        self._values: dict[bytes, float] = {}

    @property
    def curve(self) -> np.ndarray:
        """The cumulative regret after each episode."""
        return np.cumsum(self.regrets)

    def _on_training_start(self) -> None:
        model, mdp = self.model, self.mdp
        given = model.observation_space, model.action_space
        sizes = [int(space.n) for space in given if isinstance(space, spaces.Discrete)]
        if sizes != [mdp.n_states, mdp.n_actions]:
            raise ValueError(f"mdp is {mdp}, but the agent's spaces are {given[0]} and {given[1]}")
        if (horizon := getattr(model, "horizon", mdp.horizon)) != mdp.horizon:
            raise ValueError(f"mdp has the horizon {mdp.horizon}, but the agent has {horizon}")
        if self.uncertainty is None and not isinstance(model, RobustAgent):
            raise ValueError(
                f"{type(model).__name__} has no radius, so RegretCallback needs an uncertainty. "
                "Uncertainty(radius=0) gives the ordinary regret."
            )
        if self.locals["reset_num_timesteps"]:
            self._running.clear()

    def _on_step(self) -> bool:
        for lane, done in enumerate(self.locals["dones"]):
            if lane not in self._running:
                self._running[lane] = self._regret(self._policy(lane))
            if done:
                self.regrets.append(self._running.pop(lane))
                self._total += self.regrets[-1]
                self.logger.record("regret/episode", self.regrets[-1])
                self.logger.record("regret/cumulative", self._total)
        return True

    def _regret(self, policy: np.ndarray) -> float:
        ball = self.uncertainty or self.model._ball()  # type: ignore[attr-defined]
        if ball is not self._solved:
            self._solved, self._optimum, self._values = ball, solve(self.mdp, ball).value, {}
        key = policy.tobytes()
        if key not in self._values:
            if len(self._values) == REMEMBERED_POLICIES:
                self._values.clear()
            self._values[key] = policy_value(self.mdp, policy, ball)
        return max(self._optimum - self._values[key], 0.0)  # which rounding could pass

    def _policy(self, lane: int) -> np.ndarray:
        model, space = self.model, self.model.observation_space
        assert isinstance(space, spaces.Discrete)
        states = np.arange(space.n) + space.start
        if self.deterministic:
            return self._predictions(states)
        if isinstance(model, RobustAgent):
            return model._behaviour(lane, states)
        if isinstance(model, DQN):
            return epsilon_greedy(model, model.predict(states, deterministic=True)[0])
        if isinstance(model.policy, ActorCriticPolicy):
            with th.no_grad():
                chances = model.policy.get_distribution(model.policy.obs_to_tensor(states)[0])
            return chances.distribution.probs.double().cpu().numpy()  # type: ignore[union-attr]
        raise ValueError(f"We cannot read how {type(model).__name__} explores: pass deterministic")

    def _predictions(self, states: np.ndarray) -> np.ndarray:
        table, memory = [], None
        for step in range(self.mdp._rows):
            starts = np.full(len(states), step == 0)
            actions, memory = self.model.predict(states, memory, starts, deterministic=True)
            table.append(actions)
        return np.array(table) - self.model.action_space.start  # type: ignore[attr-defined]
