"""The task of following a clip from its start to its end."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from robust_gym.core.checks import MissingArgumentError
from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.spans import Ends
from robust_gym.robots.io.validation import naming
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import angle_between, turned, yaw_between
from robust_gym.robots.sim.physics import Motion
from robust_gym.robots.sim.sensors import Term
from robust_gym.robots.tasks.task import (
    SETTLING_S,
    MeanScores,
    Scores,
    Shown,
    Step,
    Task,
    closeness,
    jerk,
    steps_in,
    time_to_fall,
)
from robust_gym.robots.tasks.tracking import following
from robust_gym.robots.tasks.tracking.clip import heights_over_standing, read_clip
from robust_gym.robots.tasks.tracking.terms import clip_terms, rows_at

ERRORS = ("joint_error", "body_error", "turn_error")
MOST_TILT_DEG, MOST_SINKING = 60, 0.4  # from the clip; the second is a share of the starting height
MOST_TURN_RAD = 0.8
ALIVE, ERROR_WEIGHT, MOST_JERK_COST = 0.5, 0.5, 0.4
JOINT_WIDTH_RAD, BODY_WIDTH, TURN_WIDTH_RAD = 0.3, 0.15, 0.4  # the second, of the starting height


class Tracking(Task):
    """Following a clip. Where the robot drifts to does not count, since few policies can know."""

    is_floating = True
    settings = ("motion", "fps", "start", "end", "joints", "quaternion", "anchor", "start_from")
    columns = (*ERRORS, *following.COLUMNS)
    requirements = ("progress >= 1", "motion_miss <= 1", f"turn_error <= {MOST_TURN_RAD}")
    compared = costs = ("body_error", "joint_error")
    headline = (*ERRORS, "height_m", "torque_peak", "power_w")

    def __init__(self, compiled: CompiledRobot) -> None:
        super().__init__(compiled)
        assert compiled.terrain
        self._settings = compiled.description.task
        if self._settings.motion is None:
            raise MissingArgumentError(
                "The policy follows a clip, and nothing can judge it without that.",
                "Give the clip's file {motion}, or as task.motion.",
            )
        with naming(self._settings.motion):
            clip = self.clip = read_clip(compiled)
        self.seconds = (len(clip.seconds) - 1) * compiled.control_dt
        self.start_height = compiled.terrain.start_height
        self.horizon_s = time_to_fall(self.start_height)
        self._bodies, self._limbs = compiled.bodies, clip.bodies - clip.bodies[:, :1]
        self._posed = np.flatnonzero(compiled.servos.drives[: len(compiled.joints)] != "velocity")
        self._angles = clip.angles[:, self._posed]
        centres = clip.bodies[:, 0] + clip.root_axes @ compiled.base.centre
        self._heights = centres[:, 2] - compiled.terrain.origin[2]
        self._downs = -clip.root_axes[:, 2] @ compiled.base.axes
        self.roams_m = np.linalg.norm(
            (clip.bodies - compiled.terrain.origin)[..., :2], axis=2
        ).max()

    def settings_for(self, seconds: float) -> dict[str, object]:
        """A clip that is cut short is judged on the part that is played."""
        if round(seconds - self.seconds, 6) > 0:
            steps = len(self.clip.seconds) - 1
            raise ValueError(f"max_episode_steps is past the clip's end, after {steps} steps")
        end = self._settings.start + seconds
        return {"end": end, "joints": self.clip.joints, "fps": self.clip.fps}

    def _rows(self, motion: Motion) -> np.ndarray:
        return rows_at(self.clip, motion.seconds, self.compiled.control_dt)

    def terms(self) -> Mapping[str, Term]:
        return clip_terms(self.compiled, self.clip)

    def start(self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator) -> None:
        compiled, poses = self.compiled, self.clip.qpos
        if self._settings.start_from == "clip":
            qpos[:] = poses[0]
            sunk_m = min(heights_over_standing(compiled, poses[:1]).item(), 0)
            qpos[(compiled.base.qpos or 0) + 2] -= sunk_m
            mujoco.mj_differentiatePos(compiled.model, qvel, compiled.control_dt, *poses[:2])
        super().start(qpos, qvel, rng)

    def measures(self, step: Step) -> Mapping[str, np.ndarray]:
        """The bodies are compared around the root, with the robot turned to the clip's heading."""
        (physics, lanes), rows, clip = step.truth, self._rows(step.motion), self.clip
        axes, bodies = physics.axes(lanes, self._bodies[0]), physics.bodies(lanes, self._bodies)
        limbs = turned(bodies - bodies[:, :1], yaw_between(clip.root_axes[rows], axes))
        squares = np.square(limbs - self._limbs[rows]).reshape(len(lanes), -1)
        joints = step.motion.angles[:, self._posed] - self._angles[rows]
        return {
            "joint_error": np.sqrt(np.square(joints).mean(axis=1)),
            "body_error": np.sqrt(3 * squares.mean(axis=1)),
            "turn_error": angle_between(axes, clip.root_axes[rows]),
            "clip_s": clip.seconds[rows],
        }

    def reward(self, step: Step) -> np.ndarray:
        errors = step.measures
        widths = JOINT_WIDTH_RAD, BODY_WIDTH * self.start_height, TURN_WIDTH_RAD
        near = sum(
            closeness(errors[name], width) for name, width in zip(ERRORS, widths, strict=True)
        )
        return ALIVE + ERROR_WEIGHT * near - jerk(step, MOST_JERK_COST)

    def nearness_to_failure(self, motion: Motion) -> np.ndarray:
        rows = self._rows(motion)
        tilt = np.arccos((motion.down * self._downs[rows]).sum(axis=1).clip(-1, 1))
        sunk = abs(motion.height - self._heights[rows]) / (MOST_SINKING * self.start_height)
        nearness = np.maximum(tilt / math.radians(MOST_TILT_DEG), sunk)
        return np.nan_to_num(nearness, nan=1).clip(max=1)

    def scores(self, count: int) -> list[Scores]:
        clip, settling = self.clip, steps_in(SETTLING_S, self.compiled.control_dt)
        own_view = turned(self._limbs, yaw_between(clip.root_axes[:1], clip.root_axes))
        passages = following.Following(clip.seconds, own_view, self._angles, settling, count)
        return [MeanScores(self, ERRORS, count), passages]

    def reach_m(self) -> float:
        travel = self.clip.anchor[:, :2] - self.clip.anchor[0, :2]
        return float(np.linalg.norm(travel, axis=1).max()) + 2 * self.start_height

    def secrets(self, motion: Motion, command: np.ndarray) -> np.ndarray:
        rows = self._rows(motion)
        errors = motion.height - self._heights[rows], motion.down - self._downs[rows]
        return np.column_stack([motion.speed, *errors, motion.seconds / self.seconds])

    def describe(self, ranges: Mapping[str, Ends]) -> str:
        assert self._settings.motion
        first, last = self.clip.seconds[[0, -1]]
        name = self._settings.motion.name
        return f"the clip {name}, from {first:.4g} to {last:.4g} s of its {self.clip.length_s:.4g}"

    def shown(self, motion: Motion, command: np.ndarray) -> Shown:
        return Shown(ghost=self.clip.qpos[self._rows(motion)[0]])

    def remark(self, row: Row) -> str:
        if math.isnan(row["worst_at_s"]):
            return ""
        what = "falls at" if row["fell"] else "is cut off at"
        if row["progress"] == 1:
            what = "follows worst around"
        return f"It {what} {row['worst_at_s']:.1f} s of the clip."
