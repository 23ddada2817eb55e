"""Many copies of a robot as one `VecEnv`, stepped with no Python in the physics."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from robust_agents.sb3.lane_vec_env import LaneVecEnv
from robust_gym.core.checks import COUNT
from robust_gym.parameters.spans import Ranges, read_ranges

if TYPE_CHECKING:
    from robust_gym.robots import Robot
    from robust_gym.robots.sim.physics import Motion
    from robust_gym.robots.sim.simulation import Outcome, Simulation

Reward = Callable[["Simulation", "Outcome"], np.ndarray]


class RobotVecEnv(LaneVecEnv):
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
        spans = [] if ranges is None else read_ranges(robot.parameters, ranges)
        self.sim = robot.simulation(n_envs, spans, max_episode_steps, n_threads)
        self._returns = np.zeros(n_envs)
        super().__init__(n_envs, robot.wiring.interface, spans)

    def secrets(self) -> np.ndarray:
        return self.sim.task.secrets(self._motion(), self.sim.command)

    def _motion(self) -> "Motion":
        return self.sim.physics.motion(np.arange(self.num_envs))

    def _start(self, lane: int, seed: int | None = None) -> None:
        self._returns[lane] = 0
        self.sim.start(lane, *self._next_episode(lane, seed))

    def reset(self) -> np.ndarray:
        """After `seed(s)`, copy `i` starts the episode of `robot.env().reset(seed=s + i)`."""
        for lane, seed in enumerate(self._first_seeds()):
            self._start(lane, seed)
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
                "diverged": bool(sim.diverged[lane]),
                "params": self.params[lane],
            }
            self._start(lane)
        if outcome.is_over.any():
            observations = sim.observations()
        return observations, rewards.astype(np.float32), outcome.is_over, infos
