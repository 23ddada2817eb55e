"""Many copies of a robot as one `VecEnv`, stepped with no Python in the physics."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from robust_gym.core.checks import COUNT
from robust_gym.parameters.spans import Ranges, read_ranges

if TYPE_CHECKING:
    from robust_gym.robots import Robot
    from robust_gym.robots.sim.simulation import Outcome, Simulation

Reward = Callable[["Simulation", "Outcome"], np.ndarray]


class RobotVecEnv(VecEnv):
    """The fast form of `robot.env()`. An episode's last `info` holds the columns of its row.

    Args:
        robot: From `robust_gym.robots.load`.
        n_envs: How many copies.
        ranges: `(low, high)` for each parameter or pattern. Every episode draws its own world from
            them. By default, all play in the nominal world.
        reward: `reward(sim, outcome)` gives each copy's reward, in place of the task's, which is
            `outcome.rewards`.
        n_threads: For the physics. The results do not depend on it.
        max_episode_steps: In place of the task's length.

    Attributes:
        params: Each copy's present world.
        next_params: By copy, a world for its next episode, in place of a draw.
    """

    def __init__(
        self,
        robot: "Robot",
        n_envs: int,
        ranges: Ranges = None,
        reward: Reward | None = None,
        n_threads: int = 1,
        max_episode_steps: int | None = None,
    ) -> None:
        n_envs, n_threads = COUNT.check("n_envs", n_envs), COUNT.check("n_threads", n_threads)
        if max_episode_steps is not None:
            max_episode_steps = COUNT.check("max_episode_steps", max_episode_steps)
        self.robot, self._reward = robot, reward
        self.spans = [] if ranges is None else read_ranges(robot.parameters, ranges)
        self.sim = robot.simulation(n_envs, self.spans, max_episode_steps, n_threads)
        self.params: list[dict[str, float]] = [{} for _ in range(n_envs)]
        self.next_params: dict[int, dict[str, float]] = {}
        self._rng = np.random.default_rng()
        self._returns = np.zeros(n_envs)
        self.render_mode = None
        interface = robot.wiring.interface
        super().__init__(n_envs, interface.observation_space, interface.action_space)

    def draw_world(self, rng: np.random.Generator) -> dict[str, float]:
        """Evenly from the ranges, and for scales evenly in logs. A subclass may draw otherwise."""
        return {span.name: float(span.quantile(np.array(rng.random()))) for span in self.spans}

    def _start(self, lane: int, seed: int | None = None) -> None:
        self.params[lane] = self.next_params.pop(lane, {}) or self.draw_world(self._rng)
        self._returns[lane] = 0
        seed = int(self._rng.integers(2**63)) if seed is None else seed
        self.sim.start(lane, self.params[lane], seed)

    def reset(self) -> np.ndarray:
        """After `seed(s)`, copy `i` starts the episode of `robot.env().reset(seed=s + i)`."""
        if self._seeds[0] is not None:
            # Spawned, since the seed's own stream is the one that sets the first copy's pose.
            (self._rng,) = np.random.default_rng(self._seeds[0]).spawn(1)
        for lane, seed in enumerate(self._seeds):
            self._start(lane, seed)
        self._reset_seeds()
        return self.sim.observations()

    def step_async(self, actions: np.ndarray) -> None:
        shape = self.num_envs, len(self.robot.compiled.driven)
        if np.shape(actions) != shape:
            raise ValueError(f"actions must have the shape {shape}, got {np.shape(actions)}")
        if not self.sim.live.all():
            raise gym.error.ResetNeeded("The robots are not in an episode. Call reset first.")
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        sim = self.sim
        outcome = sim.step(self._actions)
        rewards = outcome.rewards
        if self._reward is not None:  # one wild number from a diverged copy would spoil an update
            rewards = np.where(sim.diverged, 0.0, self._reward(sim, outcome))
        self._returns += rewards
        observations = sim.observations()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for lane in outcome.ended:
            infos[lane] = {
                **sim.figures(lane),
                "episode": {"r": float(self._returns[lane]), "l": int(sim.steps[lane])},
                "terminal_observation": observations[lane],
                "TimeLimit.truncated": not sim.fell[lane],
                "params": self.params[lane],
            }
            self._start(lane)
        if outcome.is_over.any():
            observations = sim.observations()
        return observations, rewards.astype(np.float32), outcome.is_over, infos

    def close(self) -> None:
        """It holds nothing that must be freed."""

    def _count(self, indices: VecEnvIndices) -> int:
        return len(list(self._get_indices(indices)))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("RobotVecEnv holds no separate envs, on which to set attributes")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("RobotVecEnv holds no separate envs, on which to call methods")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False] * self._count(indices)
