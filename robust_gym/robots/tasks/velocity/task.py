"""The task of walking: follow one commanded velocity, then another, and then stand."""

import math
from collections.abc import Mapping

import numpy as np

from robust_gym.parameters.spans import Ends
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.sim.physics import Motion
from robust_gym.robots.tasks.task import (
    Command,
    MeanScores,
    Scores,
    Step,
    Task,
    closeness,
    jerk,
    steps_in,
    time_to_fall,
)
from robust_gym.robots.tasks.velocity.feet import OffFeet
from robust_gym.robots.tasks.velocity.following import CREEP, MISSES, Following, Tolerance

AXES = {"x": "m/s", "y": "m/s", "yaw": "rad/s"}
TRACKED = ("tracking_error", "yaw_error", "speed_x", "speed_y", "speed_yaw")
MOST_TILT_DEG, LEAST_HEIGHT = 60, 0.4  # the second is a share of the starting height
START_SPEED_MPS = 0.1
STOP_S = 2.0  # at the end of an episode; also the least that any command lasts
STOPPED_SHARE = 0.25  # of the episodes that are too short to hold a stop after their command
ALIVE, VELOCITY_WEIGHT, YAW_WEIGHT, MOST_JERK_COST = 0.5, 1.0, 0.5, 0.4
REWARD_WIDTH = 0.5  # m/s and rad/s


def errors(step: Step) -> tuple[np.ndarray, np.ndarray]:
    """Of the level velocity, m/s, and of the yaw rate, rad/s."""
    miss = step.motion.speed - step.command
    return np.hypot(miss[:, 0], miss[:, 1]), np.abs(miss[:, 2])


class Velocity(Task):
    """Walking at a commanded speed ahead, speed to the left and rate of turn."""

    is_floating = True
    settings = ("seconds", "command")
    columns = (*TRACKED, *MISSES, CREEP, "off_feet")
    requirements = (*(f"{miss} <= 1" for miss in MISSES), f"{CREEP} <= 1", "off_feet <= 0.1")
    compared = costs = ("tracking_error", "yaw_error")
    headline = ("tilt_deg", "height_m", "tracking_error", "speed_x", "torque_peak", "power_w")

    def __init__(self, compiled: CompiledRobot) -> None:
        super().__init__(compiled)
        assert compiled.terrain
        ranges: dict[str, Ends] = compiled.description.task.command.model_dump()
        self.commands = {axis: Command(*ranges[axis], unit) for axis, unit in AXES.items()}
        self.start_height = compiled.terrain.start_height
        self.horizon_s = time_to_fall(self.start_height)
        self.can_stand = all(low <= 0 <= high for low, high in ranges.values())
        self.largest = np.abs([*ranges.values()]).max(axis=1)
        self._tolerance = Tolerance.of(self.largest, fixed=np.full(len(AXES), np.nan))

    def start(self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator) -> None:
        super().start(qpos, qvel, rng)
        dof = self.compiled.base.dof
        assert dof is not None
        qvel[dof : dof + 2] = rng.uniform(-START_SPEED_MPS, START_SPEED_MPS, 2)

    def schedule(
        self, fixed: np.ndarray, steps: int, rng: np.random.Generator
    ) -> dict[int, np.ndarray]:
        """A robot is never told to stop if its ranges leave out 0, or a part is fixed above 0."""
        first, second = self.draw_command(fixed, rng), self.draw_command(fixed, rng)
        stop = steps_in(STOP_S, self.compiled.control_dt)
        may_stop = self.can_stand and not np.nan_to_num(fixed).any()
        if may_stop and steps < 2 * stop:
            return {0: np.zeros(3) if rng.random() < STOPPED_SHARE else first}
        walking = steps - stop if may_stop else steps
        commands = {0: first}
        if walking >= 2 * stop and np.isnan(fixed).any():
            commands[walking // 2] = second
        if may_stop and np.isnan(fixed).any():
            commands[walking] = np.zeros(3)
        return commands

    def reward(self, step: Step) -> np.ndarray:
        level, yaw = step.measures["tracking_error"], step.measures["yaw_error"]
        return (
            ALIVE
            + VELOCITY_WEIGHT * closeness(level, REWARD_WIDTH)
            + YAW_WEIGHT * closeness(yaw, REWARD_WIDTH)
            - jerk(step, MOST_JERK_COST)
        )

    def measures(self, step: Step) -> Mapping[str, np.ndarray]:
        return dict(zip(TRACKED, (*errors(step), *step.motion.speed.T), strict=True))

    def has_failed(self, motion: Motion) -> np.ndarray:
        is_tipped = motion.upright < math.cos(math.radians(MOST_TILT_DEG))
        return is_tipped | (motion.height < LEAST_HEIGHT * self.start_height)

    def nearness_to_failure(self, motion: Motion) -> np.ndarray:
        tipped = np.arccos(motion.upright.clip(-1, 1)) / math.radians(MOST_TILT_DEG)
        sunk = (1 - motion.height / self.start_height) / (1 - LEAST_HEIGHT)
        return np.nan_to_num(np.maximum(tipped, sunk), nan=1).clip(max=1)

    def misses(self, motion: Motion, command: np.ndarray) -> np.ndarray:
        return (motion.speed - command) / self._tolerance.allowed_error(command)

    def scores(self, count: int) -> list[Scores]:
        following = Following(self.largest, self.compiled.control_dt, count)
        return [MeanScores(self, TRACKED, count), following, OffFeet(self.compiled, count)]

    def reach_m(self) -> float:
        return math.hypot(*self.largest[:2]) * self.seconds

    def secrets(self, motion: Motion, command: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [motion.speed, motion.speed - command, motion.upright, motion.height]
        )

    def describe(self, ranges: Mapping[str, Ends]) -> str:
        x, y, yaw = ("{:g} to {:g}".format(*ends) for ends in ranges.values())
        return f"commands of {x} m/s ahead, {y} m/s to the left and {yaw} rad/s"
