"""The task of an arm on a fixed base: bring a site to one drawn goal, and then to another."""

from collections.abc import Mapping

import numpy as np

from robust_gym.parameters.spans import Ends
from robust_gym.robots.faults.world import World
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import (
    angle_between,
    as_matrices,
    as_matrix,
    from_euler,
    in_order,
)
from robust_gym.robots.sim.physics import Motion
from robust_gym.robots.sim.sensors import Readings, Term
from robust_gym.robots.tasks.task import Command, Scores, Shown, Step, Task, closeness, jerk

PLACE, TURN = ("x", "y", "z"), ("roll", "pitch", "yaw")
TOLERANCE_SHARE, LEAST_TOLERANCE_M, MOST_TOLERANCE_M = 0.1, 0.01, 0.05  # of the goals' diagonal
MOST_TURN_RAD = 0.3
HOLDING = 0.25  # the share of a goal's time, at its end, for which the site must stay there
WIDTHS = (10.0, 3.0, 1.0)  # of the rewards for coming near, in tolerances
TURN_WIDTH_RAD, MOST_JERK_COST, HORIZON_S = 0.6, 0.4, 0.5


class Reach(Task):
    """Goals are in the frame of the base. They have an orientation only if the file gives one."""

    settings = ("seconds", "site", "goal", "tolerance")
    horizon_s = HORIZON_S

    def __init__(self, compiled: CompiledRobot) -> None:
        super().__init__(compiled)
        settings, root = compiled.description.task, compiled.model.body(compiled.base.root)
        if settings.site is None or settings.goal is None:
            raise ValueError(
                "A reach needs task.site, and task.goal = { x = [low, high], y = ..., z = ... }"
            )
        ranges: dict[str, Ends] = settings.goal.model_dump(exclude_none=True)
        self.has_turn = len(ranges) > len(PLACE)
        self.commands = {axis: Command(*ranges[axis], "m") for axis in PLACE}
        if self.has_turn:
            self.commands |= {axis: Command(*ranges.get(axis, (0, 0)), "rad") for axis in TURN}
        diagonal_m = np.linalg.norm([np.ptp(ranges[axis]) for axis in PLACE])
        usual_m = np.clip(TOLERANCE_SHARE * diagonal_m, LEAST_TOLERANCE_M, MOST_TOLERANCE_M)
        self.tolerance_m = settings.tolerance or round(float(usual_m), 3)
        base = compiled.model.body(0) if root.jntnum[0] else root  # a link may hang from the world
        self._site, self._origin, self._axes = settings.site, base.pos, as_matrix(base.quat)

        errors = ("position_error", "turn_error") if self.has_turn else ("position_error",)
        self.columns = self.compared = self.costs = (*errors, "settle_s")
        self.headline = (*errors, "torque_peak", "power_w")
        self.requirements = (
            f"position_error <= {self.tolerance_m:g}",
            f"settle_s <= {(1 - HOLDING) * self.seconds / 2:.4g}",
            *([f"turn_error <= {MOST_TURN_RAD}"] if self.has_turn else []),
        )

    def settings_for(self, seconds: float) -> dict[str, object]:
        return {"seconds": seconds}

    def schedule(
        self, fixed: np.ndarray, steps: int, rng: np.random.Generator
    ) -> dict[int, np.ndarray]:
        return {before: self.draw_command(fixed, rng) for before in (0, steps // 2)}

    def terms(self) -> Mapping[str, Term]:
        order = self.compiled.description.observation.quaternion

        def pose(now: Readings) -> np.ndarray:
            return np.hstack([now.command[:, :3], in_order(from_euler(now.command[:, 3:]), order)])

        return {"goal_pose": Term(pose, [*PLACE, *order])} if self.has_turn else {}

    def _goals(self, command: np.ndarray) -> np.ndarray:
        """In the world's frame, `(lanes, 3)`."""
        return self._origin + (self._axes @ command[:, :3, None])[..., 0]

    def measures(self, step: Step) -> Mapping[str, np.ndarray]:
        offsets = step.truth.site(self._site) - self._goals(step.command)
        found = {"position_error": np.linalg.norm(offsets, axis=1)}
        if self.has_turn:
            wanted = self._axes @ as_matrices(from_euler(step.command[:, 3:]))
            found["turn_error"] = angle_between(step.truth.axes(self._site), wanted)
        return found

    def reward(self, step: Step) -> np.ndarray:
        errors = step.measures
        near = sum(closeness(errors["position_error"], w * self.tolerance_m) for w in WIDTHS)
        if self.has_turn:
            near += closeness(errors["turn_error"], TURN_WIDTH_RAD)
        return near - jerk(step, MOST_JERK_COST)

    def scores(self, count: int) -> list[Scores]:
        return [Arrivals(self, count)]

    def shown(self, motion: Motion, command: np.ndarray) -> Shown:
        return Shown(goal=self._goals(command)[0])


class Arrivals:
    """Each column is that of the worse goal. An error is its mean over the end of a goal's time."""

    def __init__(self, task: Reach, count: int) -> None:
        self._task, self._names = task, task.columns[:-1]
        self._errors = np.zeros((count, 64, len(self._names)), np.float32)  # at each step
        self._commands = np.zeros((count, len(task.commands)))
        self._steps, self._first_goal_steps = np.zeros((2, count), int)

    def start(self, lane: int, world: World) -> None:
        self._first_goal_steps[lane] = 0

    def add(self, step: Step) -> None:
        lanes, measures = step.truth.lanes, step.measures
        if step.number.max() > self._errors.shape[1]:
            self._errors = np.concatenate([self._errors, self._errors], axis=1)
        self._errors[lanes, step.number - 1] = np.column_stack([measures[n] for n in self._names])
        is_new = (step.command != self._commands[lanes]).any(axis=1)
        self._first_goal_steps[lanes[is_new]] = step.number[is_new] - 1
        self._commands[lanes], self._steps[lanes] = step.command, step.number

    def figures(self, lane: int) -> dict[str, float]:
        goals = np.split(self._errors[lane, : self._steps[lane]], [self._first_goal_steps[lane]])
        found = []
        for errors in filter(len, goals):
            held = errors[int((1 - HOLDING) * len(errors)) :].mean(axis=0)
            away = np.flatnonzero(errors[:, 0] > self._task.tolerance_m)
            found.append([*held, (away.max(initial=-1) + 1) * self._task.compiled.control_dt])
        return dict(zip(self._task.columns, np.max(found, axis=0).tolist(), strict=True))
