"""The user's envs as the learner meets them, with a world chosen for every episode."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from robust_agents.deep.ppo.policies import (
    WORLD,
    RobustPPOPolicy,
    as_dict,
    flat_actions,
)
from robust_agents.sb3.lane_vec_env import LaneVecEnv
from robust_gym import history
from robust_gym.parameters.spans import Span

LARGEST = 1e9  # an observation or a reward beyond it has diverged
MOST_REWARD = 10.0  # once scaled. An episode that diverges ends with its negative


class Episode(NamedTuple):
    """One that has ended. Its return is in the env's own rewards, and NaN if it diverged."""

    lane: int
    world: np.ndarray
    episode_return: float


def params_at(spans: Sequence[Span], world: np.ndarray) -> dict[str, float]:
    """The parameters at a point of the unit cube."""
    return {span.name: span.quantile(at).item() for span, at in zip(spans, world, strict=True)}


def for_the_critic(world: np.ndarray) -> np.ndarray:
    """A point of the unit cube, scaled so that even draws have a mean of 0 and a variance of 1."""
    return np.sqrt(12) * (world - 0.5)


class WorldEnv(VecEnvWrapper):
    """Plays each episode in a world that `draw` gives, and shows it as the policy needs it.

    A `VecEnv` resets by itself, so each lane is told its next world as an episode begins.

    Attributes:
        draw: From a lane to a point of the unit cube.
        ended: The episodes that the last step ended.
    """

    def __init__(
        self,
        venv: VecEnv,
        policy: RobustPPOPolicy,
        spans: Sequence[Span],
        draw: Callable[[int], np.ndarray],
    ) -> None:
        super().__init__(venv, policy.observation_space)
        self._policy, self._spans, self.draw = policy, spans, draw
        self._core = venv.unwrapped
        self._normalizer = unwrap_vec_normalize(venv)
        self._worlds, self._next_worlds = np.zeros((2, self.num_envs, len(spans)))
        self._shown_worlds = np.zeros(
            (self.num_envs, policy.world_size + policy.secrets), np.float32
        )
        self.returns = np.zeros(self.num_envs)
        self.ended: list[Episode] = []

    def reset(self) -> Any:
        for lane in range(self.num_envs):
            self._queue_world(lane)
        observations: Any = self.venv.reset()
        for lane in range(self.num_envs):
            self._begin(lane)
        if self._policy.history:
            self._seen = observations = history.begin(observations, self._policy.seen_space)
        return as_dict(observations) | {WORLD: self._known()}

    def _known(self) -> np.ndarray:
        """Each lane's world, and then its secrets if the critic has room for them."""
        room = self._shown_worlds[:, self._policy.world_size :]
        if room.size and isinstance(self._core, LaneVecEnv):
            room[:] = self._core.secrets()
        return self._shown_worlds.copy()

    def _queue_world(self, lane: int) -> None:
        if self._spans:
            self._next_worlds[lane] = self.draw(lane)
            params = params_at(self._spans, self._next_worlds[lane])
            if isinstance(self._core, LaneVecEnv):
                self._core.next_params[lane] = params
            else:
                self.venv.env_method("set_params", params, indices=[lane])

    def _begin(self, lane: int) -> None:
        self._worlds[lane], self.returns[lane] = self._next_worlds[lane], 0
        self._shown_worlds[lane, : len(self._spans)] = for_the_critic(self._worlds[lane])
        self._queue_world(lane)

    def restore(self) -> None:
        """Give every lane its nominal world back, from its next reset."""
        if isinstance(self._core, LaneVecEnv):
            self._core.next_params.clear()
        elif self._spans:
            self.venv.env_method("set_params", {span.name: span.nominal for span in self._spans})

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for lane in _broken_lanes(observations, rewards):
            self._end_as_diverged(lane, observations, dones, infos)
            rewards[lane] = 0
        rewards = rewards.astype(np.float32)  # as only some kinds of `VecEnv` give them
        self.returns += self._normalizer.get_original_reward() if self._normalizer else rewards
        lanes = np.flatnonzero(dones).tolist()
        shown = as_dict(self._with_history(observations, lanes, infos))
        self.ended = []
        for lane in lanes:
            info = infos[lane]
            if "terminal_observation" in info:  # its secrets are one step old
                last = as_dict(info["terminal_observation"])
                info["terminal_observation"] = last | {WORLD: self._shown_worlds[lane].copy()}
            total = np.nan if info.get("diverged") else float(self.returns[lane])
            self.ended.append(Episode(lane, self._worlds[lane].copy(), total))
            self._begin(lane)
        return shown | {WORLD: self._known()}, rewards, dones, infos

    def _with_history(self, observations: Any, ended: list[int], infos: list[dict]) -> Any:
        if not self._policy.history:
            return observations
        before, actions = self._seen, flat_actions(self.action_space, self._actions)
        self._seen = history.advance(before, actions, observations)
        for lane in ended:
            self._seen[lane] = history.begin(observations[lane], self._policy.seen_space)
            last = infos[lane].get("terminal_observation")
            if last is not None:
                infos[lane]["terminal_observation"] = history.advance(
                    before[lane], actions[lane], last
                )
        return self._seen

    def _end_as_diverged(
        self, lane: int, observations: Any, dones: np.ndarray, infos: list[dict]
    ) -> None:
        """For envs that go on after their physics has blown up."""
        if isinstance(self.venv, VecEnvWrapper):
            raise FloatingPointError(
                f"An env gave an observation or a reward that is NaN or beyond {LARGEST:g}, which "
                f"has already reached its {type(self.venv).__name__}. Narrow the ranges, or leave "
                "that wrapper out: RobustPPO scales observations and rewards by itself."
            )
        if not dones[lane]:
            ((first, _),) = self.venv.env_method("reset", indices=[lane])
            for key, batch in as_dict(observations).items():
                batch[lane] = as_dict(first)[key]
        dones[lane], infos[lane] = True, {"diverged": True}


def _broken_lanes(observations: Any, rewards: np.ndarray) -> list[int]:
    is_sound = np.abs(rewards) < LARGEST
    for batch in as_dict(observations).values():
        if batch.dtype.kind == "f":
            is_sound &= (np.abs(batch) < LARGEST).reshape(len(batch), -1).all(axis=1)
    return np.flatnonzero(~is_sound).tolist()


class TrainingEnv(VecEnvWrapper):
    """Scales the rewards as `VecNormalize` does, and tells `note` of every episode that ends."""

    venv: WorldEnv

    def __init__(
        self, venv: WorldEnv, gamma: float, spread: RunningMeanStd, note: Callable[[Episode], None]
    ) -> None:
        super().__init__(venv)
        self._gamma, self._spread, self._note = gamma, spread, note
        self._discounted = np.zeros(self.num_envs)

    def reset(self) -> Any:
        self._discounted[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._discounted = self._gamma * self._discounted + rewards
        self._spread.update(self._discounted)
        self._discounted[dones] = 0
        scaled = (rewards / np.sqrt(self._spread.var + 1e-12)).clip(-MOST_REWARD, MOST_REWARD)
        for episode in self.venv.ended:
            if np.isnan(episode.episode_return):
                scaled[episode.lane] = -MOST_REWARD
            self._note(episode)
        return observations, scaled.astype(np.float32), dones, infos
