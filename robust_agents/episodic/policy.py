"""An episodic agent's knowledge, as an SB3 policy."""

from abc import ABC, abstractmethod
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy

from robust_agents.episodic.features import EnvObservation
from robust_gym.core.predicting import Stacked
from robust_gym.tabular.plan import Clock
from robust_gym.uncertainty.rows import TIE


class View(Enum):
    """Each has a plan of its own, so that calling `predict` cannot disturb learning."""

    LEARNING = "optimistic, and fixed for the length of an episode"
    SCOUTING = "toward what has been tried least, and fixed likewise"
    OPTIMISTIC = "with bonuses"
    BEST_GUESS = "without bonuses"


class Transition(NamedTuple):
    """One step of one env. Steps and actions are numbered from 0."""

    step: int
    observation: EnvObservation
    action: int
    reward: float
    following: EnvObservation
    terminated: bool


class Learner(ABC):
    """What an episodic agent has seen, and the plans that it draws from that."""

    horizon: int

    @abstractmethod
    def record(self, transition: Transition) -> None:
        """Take in one transition."""

    @abstractmethod
    def restrict(self, observation: EnvObservation, mask: ArrayLike) -> None:
        """Note which actions are legal for an observation."""

    @abstractmethod
    def plan(self, view: View) -> None:
        """Bring a view's plan up to date."""

    @abstractmethod
    def values(self, view: View, step: int, observation: EnvObservation) -> np.ndarray:
        """Each action's value under a view's last plan; minus infinity if it is illegal."""

    def value_table(self, view: View, observations: np.ndarray) -> np.ndarray:
        """`values` at every step, `(H, observations, A)`."""
        steps = range(self.horizon)
        return np.array(
            [[self.values(view, step, each) for each in observations] for step in steps]
        )

    def begin_episode(self, number: int) -> View:
        """The view that this episode follows."""
        return View.LEARNING

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Everything seen, for saving."""

    @abstractmethod
    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Replace everything seen with what `arrays` returned."""


def check_unit_reward(reward: float) -> None:
    if not 0 <= reward <= 1:
        raise ValueError(
            f"This agent needs rewards in [0, 1], and env gave {reward:g}. Rescale them with "
            "gymnasium.wrappers.TransformReward(env, lambda r: (r - low) / (high - low)), bearing "
            "in mind that a shift changes what ending early is worth. ORBIT takes any rewards."
        )


def best_actions(values: np.ndarray) -> list[int]:
    plain = values.tolist()
    top = max(plain)
    return [action for action, value in enumerate(plain) if value >= top - TIE * abs(top)]


class TabularPolicy(BasePolicy):
    """Acts on a learner's plans, and keeps its data in the `state_dict`."""

    preference: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        learner: Learner,
        horizon: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.learner, self.clock = learner, Clock(horizon)
        self.first_action = int(action_space.start)
        # Drawn once, so that `predict` breaks a tie the same way every time.
        self.register_buffer("preference", th.from_numpy(rng.random(int(action_space.n))))

    def predict(
        self,
        observation: Stacked,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Act on the plan without bonuses if `deterministic`, and else on the optimistic one."""
        shape = self.observation_space.shape or ()
        batch = np.asarray(observation)
        if shape not in (batch.shape, batch.shape[1:]):
            raise ValueError(
                f"observation must have the shape {shape}, or be a batch: {batch.shape}"
            )
        observations = batch.reshape(-1, *shape)
        view = View.BEST_GUESS if deterministic else View.OPTIMISTIC
        self.learner.plan(view)
        step_matters = partial(self._step_matters, view, observations)
        steps, state = self.clock.read(len(observations), state, episode_start, step_matters)
        actions = [
            self._choose(view, step, each)
            for step, each in zip(steps.tolist(), observations, strict=True)
        ]
        batch_shape = batch.shape[: batch.ndim - len(shape)]
        return np.add(actions, self.first_action).reshape(batch_shape), state

    def _choose(self, view: View, step: int, observation: EnvObservation) -> int:
        best = best_actions(self.learner.values(view, step, observation))
        return max(best, key=self.preference.tolist().__getitem__)

    def _step_matters(self, view: View, observations: np.ndarray) -> bool:
        firsts = [self._choose(view, 0, each) for each in observations]
        return any(
            first not in best_actions(self.learner.values(view, step, each))
            for first, each in zip(firsts, observations, strict=True)
            for step in range(1, self.clock.horizon)
        )

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return th.as_tensor(self.predict(observation.cpu().numpy(), None, None, deterministic)[0])

    def get_extra_state(self) -> dict[str, th.Tensor]:
        return {name: th.tensor(array) for name, array in self.learner.arrays().items()}

    def set_extra_state(self, state: dict[str, th.Tensor]) -> None:
        self.learner.restore({name: tensor.cpu().numpy().copy() for name, tensor in state.items()})
