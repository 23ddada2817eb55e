"""The steps of Gymnasium's classic-control envs, on numpy arrays with an entry for each lane.

A test compares each with the single env.
"""

from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv
from gymnasium.envs.classic_control.pendulum import angle_normalize

from robust_gym.envs import classic as singles
from robust_gym.envs.batched.lanes import BatchedEnv, Outcome
from robust_gym.perturbations.physics.classic import RUNAWAY_SPEED


class ClassicBatch(BatchedEnv):
    """Each step reads the lanes' states and constants, and writes their new states back."""

    constants: ClassVar[tuple[str, ...]]  # the attributes that may differ between lanes

    def advance(self, envs: list[Any], commands: np.ndarray) -> tuple[np.ndarray, Outcome]:
        """The next states, `(dimensions, lanes)`, and what the single env's `step` returns."""
        raise NotImplementedError

    def read(self, envs: list[Any]) -> tuple[np.ndarray, Any]:
        """The states, `(dimensions, lanes)`, and the constants by name, each `(lanes,)`."""
        values = np.array([*map(attrgetter(*self.constants), envs)], float)
        named = SimpleNamespace(**dict(zip(self.constants, values.T, strict=True)))
        return np.array([env.state for env in envs], float).T, named

    def simulate(self, envs: list[Any], commands: list[Any]) -> Outcome:
        states, outcome = self.advance(envs, np.array(commands))
        for env, state in zip(envs, states.T, strict=True):
            env.state = state
        return outcome._replace(observations=outcome.observations.astype(np.float32))


class CartPole(ClassicBatch):
    single = singles.RobustCartPoleEnv
    constants = (
        *("force_mag", "gravity", "length", "masspole", "polemass_length", "total_mass", "tau"),
        *("x_threshold", "theta_threshold_radians"),
    )

    def advance(self, envs: list[Any], commands: np.ndarray) -> tuple[np.ndarray, Outcome]:
        states, each = self.read(envs)
        _, speed, angle, spin = states
        cos, sin = np.cos(angle), np.sin(angle)
        force = np.where(commands == 1, each.force_mag, -each.force_mag)
        push = (force + each.polemass_length * spin**2 * sin) / each.total_mass
        inertia = each.length * (4 / 3 - each.masspole * cos**2 / each.total_mass)
        spin_rate = (each.gravity * sin - cos * push) / inertia
        speed_rate = push - each.polemass_length * spin_rate * cos / each.total_mass
        if envs[0].kinematics_integrator != "euler":
            speed, spin = speed + each.tau * speed_rate, spin + each.tau * spin_rate
        states = states + each.tau * np.array([speed, speed_rate, spin, spin_rate])
        is_out = abs(states[0]) > each.x_threshold
        terminated = is_out | (abs(states[2]) > each.theta_threshold_radians)
        rewards = 0.0 - terminated if envs[0]._sutton_barto_reward else np.ones(len(envs))
        return states, Outcome(states.T, rewards, terminated, {})


class Pendulum(ClassicBatch):
    single = singles.RobustPendulumEnv
    constants = "g", "m", "l", "dt", "max_torque", "max_speed"

    def advance(self, envs: list[Any], commands: np.ndarray) -> tuple[np.ndarray, Outcome]:
        (angle, spin), each = self.read(envs)
        torque = commands[:, 0].clip(-each.max_torque, each.max_torque)
        costs = angle_normalize(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        by_gravity = 3 * each.g / (2 * each.l) * np.sin(angle)
        # The single env works out this term in the action's precision.
        precision = np.result_type(commands, np.float32)
        by_motor = (3 / (each.m * each.l**2)).astype(precision) * torque.astype(precision)
        spin = (spin + (by_gravity + by_motor) * each.dt).clip(-each.max_speed, each.max_speed)
        angle = angle + spin * each.dt
        for env, drawn in zip(envs, torque, strict=True):
            env.last_u = drawn
        observations = np.column_stack([np.cos(angle), np.sin(angle), spin])
        return np.array([angle, spin]), Outcome(observations, -costs, np.zeros(len(envs), bool), {})


class MountainCar(ClassicBatch):
    single = singles.RobustMountainCarEnv
    constants = (
        *("force", "gravity", "max_speed", "min_position", "max_position"),
        *("goal_position", "goal_velocity"),
    )

    def advance(self, envs: list[Any], commands: np.ndarray) -> tuple[np.ndarray, Outcome]:
        (position, speed), each = self.read(envs)
        gain = (commands - 1) * each.force - np.cos(3 * position) * each.gravity
        speed = (speed + gain).clip(-each.max_speed, each.max_speed)
        position = (position + speed).clip(each.min_position, each.max_position)
        speed[(position == each.min_position) & (speed < 0)] = 0
        terminated = (position >= each.goal_position) & (speed >= each.goal_velocity)
        states = np.array([position, speed])
        return states, Outcome(states.T, np.full(len(envs), -1.0), terminated, {})


class Acrobot(ClassicBatch):
    single = singles.RobustAcrobotEnv
    constants = (
        *("LINK_MASS_1", "LINK_MASS_2", "LINK_LENGTH_1", "LINK_COM_POS_1", "LINK_COM_POS_2"),
        *("LINK_MOI", "MAX_VEL_1", "MAX_VEL_2", "dt", "torque_noise_max"),
    )

    def diverged(self) -> np.ndarray:
        return np.array([env._shifter.physics.diverged(env) for env in self.envs])

    def advance(self, envs: list[Any], commands: np.ndarray) -> tuple[np.ndarray, Outcome]:
        states, each = self.read(envs)
        each.book_or_nips = envs[0].book_or_nips
        torques = [env.AVAIL_TORQUE[command] for env, command in zip(envs, commands, strict=True)]
        is_special = each.torque_noise_max > 0
        slopes = [np.zeros_like(states)]
        for share in 0, 0.5, 0.5, 1:  # the stages of Runge and Kutta's method
            at = states + share * each.dt * slopes[-1]
            is_special |= abs(at[2:]).sum(axis=0) >= RUNAWAY_SPEED
            slopes.append(np.array(AcrobotEnv._dsdt(each, np.vstack([at, torques]))[:4]))
        states = states + each.dt / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
        states[:2] -= 2 * np.pi * np.round(states[:2] / (2 * np.pi))
        fastest = np.array([each.MAX_VEL_1, each.MAX_VEL_2])
        states[2:] = states[2:].clip(-fastest, fastest)
        for index in np.flatnonzero(is_special):  # the single env has the noise, and the guard
            AcrobotEnv.step(envs[index], commands[index])
            states[:, index] = envs[index].state
        upper, lower, *spins = states
        terminated = -np.cos(upper) - np.cos(lower + upper) > 1
        seen = [np.cos(upper), np.sin(upper), np.cos(lower), np.sin(lower), *spins]
        return states, Outcome(np.column_stack(seen), terminated - 1.0, terminated, {})
