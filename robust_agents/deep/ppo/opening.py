"""From what a user passes as `env` to a `VecEnv`, and from their `ranges` to spans."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import torch as th
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from robust_agents.sb3.batched_vec_env import BatchedVecEnv
from robust_agents.sb3.lane_vec_env import LaneVecEnv
from robust_agents.sb3.robot_vec_env import RobotVecEnv
from robust_gym import DomainRandomization
from robust_gym import envs as ids
from robust_gym.core.checks import COUNT
from robust_gym.parameters.spans import Ranges, Span, read_ranges
from robust_gym.perturbations.access import has_diverged
from robust_gym.perturbations.ranges import HasEnv, spans_in
from robust_gym.perturbations.wrappers import with_params

EnvLike = str | gym.Env | gym.vector.VectorEnv | VecEnv | HasEnv
BATCHED_LANES, PLAIN_LANES = 64, 16
LOWEST_DISCOUNT, HIGHEST_DISCOUNT, HORIZONS_IN_AN_EPISODE = 0.95, 0.995, 5


def open_env(env: EnvLike, ranges: Ranges, n_envs: int | None) -> VecEnv:
    """An id or a robot gets `n_envs` lanes. Anything else has its own number."""
    if n_envs is not None:
        n_envs = COUNT.check("n_envs", n_envs)
    if isinstance(env, str) and env not in ids.ROBOTS:
        return _open_id(env, n_envs)
    if isinstance(env, gym.Env):
        venv: VecEnv = _one_by_one([lambda: env])
    elif isinstance(env, gym.vector.VectorEnv):
        venv = BatchedVecEnv(env)
    elif isinstance(env, VecEnv):
        venv = env
    elif isinstance(env, str | HasEnv):
        return _open_robot(env, ranges, n_envs or BATCHED_LANES)
    else:
        raise ValueError(f"env must be an id, an env, a VecEnv or a robot, got {env!r}")
    if n_envs not in (None, venv.num_envs):
        raise ValueError(
            f"n_envs is {n_envs}, but env has {venv.num_envs}. Pass its id, or leave n_envs out."
        )
    return venv


def _open_id(name: str, n_envs: int | None) -> VecEnv:
    with gym.make(name) as env:
        entry_point = env.spec and env.spec.vector_entry_point
    if str(entry_point).startswith(ids.__name__):
        lanes = n_envs or BATCHED_LANES
        return BatchedVecEnv(gym.make_vec(name, lanes, n_threads=th.get_num_threads()))
    return _one_by_one([partial(gym.make, name)] * (n_envs or PLAIN_LANES))


def _one_by_one(makers: list[Callable[[], gym.Env]]) -> VecEnv:
    def prepared(make: Callable[[], gym.Env]) -> gym.Env:
        env = _EndIfDiverged(with_params(make()))
        return env if env.has_wrapper_attr("get_episode_rewards") else Monitor(env)

    return DummyVecEnv([partial(prepared, make) for make in makers])


class _EndIfDiverged(gym.Wrapper):
    """MuJoCo would start again from its first pose, and the jump would count as a reward."""

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if has_diverged(self.env):
            return observation, 0.0, True, False, {**info, "diverged": True}
        return observation, reward, terminated, truncated, info


def _open_robot(robot: Any, ranges: Ranges, n_envs: int) -> VecEnv:
    from robust_gym import robots

    if isinstance(robot, str):
        robot = robots.load(ids.ROBOTS[robot])
    spans = [] if ranges == {} else read_ranges(robot.parameters, ranges)
    ends = {span.name: span.ends for span in spans}
    return RobotVecEnv(robot, n_envs, ends or None, n_threads=th.get_num_threads())


def usual_discount(venv: VecEnv | None) -> float:
    """It looks ahead by a fifth of the time limit, or by a robot's task's own horizon."""
    core, time_limit = venv and venv.unwrapped, math.inf
    if isinstance(core, RobotVecEnv):
        return 1 - min(core.robot.compiled.control_dt / core.robot.task.horizon_s, 0.1)
    if isinstance(core, BatchedVecEnv):
        time_limit = core.batch.time_limit
    elif core and core.has_attr("_max_episode_steps"):
        time_limit = core.get_attr("_max_episode_steps", 0)[0]
    return min(max(1 - HORIZONS_IN_AN_EPISODE / time_limit, LOWEST_DISCOUNT), HIGHEST_DISCOUNT)


def count_secrets(venv: VecEnv) -> int:
    core = venv.unwrapped
    return core.secrets().shape[1] if isinstance(core, LaneVecEnv) else 0


def spans_of(venv: VecEnv, ranges: Ranges) -> list[Span]:
    """`{}` is the nominal world alone. None is a `RobotVecEnv`'s own ranges, or the usual ones."""
    if ranges == {}:
        return []
    core = venv.unwrapped
    if isinstance(core, LaneVecEnv) and ranges is None and core.spans:
        return core.spans
    if isinstance(core, RobotVecEnv):
        return read_ranges(core.robot.parameters, ranges)
    if any(venv.env_is_wrapped(DomainRandomization)):
        raise ValueError(
            "RobustPPO draws the worlds by itself, and env has a DomainRandomization that does "
            "too. Give its ranges to RobustPPO in its place, or else pass ranges={}."
        )
    return spans_in(venv, ranges)
