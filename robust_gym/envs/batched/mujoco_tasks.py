"""The observations, rewards and endings of Gymnasium's v5 MuJoCo envs, for many lanes at once.

A test compares each with the single env, under the arguments that change them.
"""

from typing import Any, ClassVar

import numpy as np

from robust_gym.envs import mujoco as singles
from robust_gym.envs.base import RobustEnv
from robust_gym.envs.batched.lanes import Outcome
from robust_gym.envs.batched.mujoco import Moved, MujocoBatch, gather

FASTEST_SEEN = 10  # Hopper and Walker2d clip the velocities that they observe
POLE_LIMIT = 0.2  # rad


def within(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return (ends[0] < values) & (values < ends[1])


def seen_positions(env: Any, qpos: np.ndarray, hidden: int) -> np.ndarray:
    return qpos[:, hidden:] if env._exclude_current_positions_from_observation else qpos


def running_info(env: Any, moved: Moved) -> dict[str, np.ndarray]:
    """What every runner reports: where it is, what its speed earns, and what its effort costs."""
    return {
        "x_position": moved.qpos[:, 0],
        "x_velocity": moved.velocity[:, 0],
        "reward_forward": env._forward_reward_weight * moved.velocity[:, 0],
        "reward_ctrl": -env._ctrl_cost_weight * np.square(moved.actions).sum(axis=1),
    }


class InvertedPendulum(MujocoBatch):
    single = singles.RobustInvertedPendulumEnv

    @classmethod
    def outcome(cls, env: Any, moved: Moved) -> Outcome:
        observations = np.hstack([moved.qpos, moved.qvel])
        is_up = np.isfinite(observations).all(axis=1) & (abs(moved.qpos[:, 1]) <= POLE_LIMIT)
        rewards = is_up.astype(int)
        return Outcome(observations, rewards, ~is_up, {"reward_survive": rewards})


class HalfCheetah(MujocoBatch):
    single = singles.RobustHalfCheetahEnv

    @classmethod
    def outcome(cls, env: Any, moved: Moved) -> Outcome:
        observations = np.hstack([seen_positions(env, moved.qpos, 1), moved.qvel])
        info = running_info(env, moved)
        rewards = info["reward_forward"] + info["reward_ctrl"]
        return Outcome(observations, rewards, np.zeros(len(rewards), bool), info)


class Walker2d(MujocoBatch):
    single: ClassVar[type[RobustEnv]] = singles.RobustWalker2dEnv

    @classmethod
    def is_healthy(cls, env: Any, moved: Moved) -> np.ndarray:
        height, angle = moved.qpos[:, 1], moved.qpos[:, 2]
        return within(height, env._healthy_z_range) & within(angle, env._healthy_angle_range)

    @classmethod
    def outcome(cls, env: Any, moved: Moved) -> Outcome:
        velocities = moved.qvel.clip(-FASTEST_SEEN, FASTEST_SEEN)
        observations = np.hstack([seen_positions(env, moved.qpos, 1), velocities])
        is_healthy = cls.is_healthy(env, moved)
        info = running_info(env, moved) | {
            "z_distance_from_origin": moved.qpos[:, 1] - env.init_qpos[1],
            "reward_survive": is_healthy * env._healthy_reward,
        }
        rewards = info["reward_forward"] + info["reward_survive"] + info["reward_ctrl"]
        return Outcome(observations, rewards, ~is_healthy & env._terminate_when_unhealthy, info)


class Hopper(Walker2d):
    single = singles.RobustHopperEnv

    @classmethod
    def is_healthy(cls, env: Any, moved: Moved) -> np.ndarray:
        state = np.hstack([moved.qpos[:, 2:], moved.qvel])
        return super().is_healthy(env, moved) & within(state, env._healthy_state_range).all(axis=1)


class Ant(MujocoBatch):
    single = singles.RobustAntEnv
    reads_contacts = True

    @classmethod
    def positions(cls, envs: list[Any]) -> np.ndarray:
        first = envs[0]
        return gather("xpos", envs)[:, first.model.body(first._main_body).id, :2]

    @classmethod
    def outcome(cls, env: Any, moved: Moved) -> Outcome:
        count, height = len(moved.envs), moved.qpos[:, 2]
        forces = gather("cfrc_ext", moved.envs).clip(*env._contact_force_range)
        seen = [seen_positions(env, moved.qpos, 2), moved.qvel]
        if env._include_cfrc_ext_in_observation:
            seen.append(forces[:, 1:].reshape(count, -1))
        lowest, highest = env._healthy_z_range
        is_finite = np.isfinite(np.hstack([moved.qpos, moved.qvel])).all(axis=1)
        is_healthy = is_finite & (lowest <= height) & (height <= highest)
        squared_forces = np.square(forces).reshape(count, -1).sum(axis=1)
        info = running_info(env, moved) | {
            "y_position": moved.qpos[:, 1],
            "y_velocity": moved.velocity[:, 1],
            "distance_from_origin": np.linalg.norm(moved.qpos[:, :2], axis=1),
            "reward_contact": -env._contact_cost_weight * squared_forces,
            "reward_survive": is_healthy * env._healthy_reward,
        }
        earned = info["reward_forward"] + info["reward_survive"]
        rewards = earned + (info["reward_ctrl"] + info["reward_contact"])
        return Outcome(np.hstack(seen), rewards, ~is_healthy & env._terminate_when_unhealthy, info)
