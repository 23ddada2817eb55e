"""What a policy sees of its clip, as the deploy code of unitree_rl_lab and rl_sar works it out."""

import mujoco
import numpy as np

from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import UP, about, as_matrix
from robust_gym.robots.sim.sensors import Readings, Term
from robust_gym.robots.tasks.tracking.clip import Clip

POSITION_NOISE_M = 0.05  # of a state estimator


class Chain:
    """From the encoders' angles to a site's axes in the root's frame."""

    def __init__(self, compiled: CompiledRobot, site: int) -> None:
        model, servos = compiled.model, compiled.servos
        # From the site inward: a hinge's place, its angle at rest, its axis, and the turn after it.
        self._hinges: list[tuple[int, float, np.ndarray, np.ndarray]] = []
        turn, body = as_matrix(model.site_quat[site]), model.body(model.site_bodyid[site])
        while body.id != compiled.base.root:
            for joint in map(model.joint, (body.jntadr[0] + np.arange(body.jntnum[0]))[::-1]):
                if joint.name not in servos.names:
                    raise ValueError(
                        f"The joint {joint.name!r} has no encoder, and lies between the trunk and "
                        "the IMU or the anchor"
                    )
                if joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE:
                    crossing = np.cross(np.eye(3), joint.axis)
                    place = servos.names.index(joint.name)
                    self._hinges.append((place, joint.qpos0[0], crossing, turn))
                    turn = np.eye(3)
            turn, body = as_matrix(body.quat) @ turn, model.body(body.parentid[0])
        self._first = turn

    def axes(self, angles: np.ndarray) -> np.ndarray:
        """`(lanes, 3, 3)`, or `(3, 3)` if the site is on the trunk."""
        axes = self._first
        for place, at_rest, crossing, after in reversed(self._hinges):
            angle = angles[:, place, None, None] - at_rest
            turn = (
                np.eye(3) + np.sin(angle) * crossing + (1 - np.cos(angle)) * (crossing @ crossing)
            )
            axes = axes @ turn @ after
        return axes


def rows_at(clip: Clip, seconds: np.ndarray, control_dt: float) -> np.ndarray:
    """An episode that outlasts its clip holds the last row."""
    return np.minimum(np.rint(seconds / control_dt).astype(int), len(clip.seconds) - 1)


def clip_terms(compiled: CompiledRobot, clip: Clip) -> dict[str, Term]:
    to_imu = Chain(compiled, compiled.imu)
    to_anchor = Chain(compiled, compiled.model.site(compiled.anchor).id)
    facing, joints = as_matrix(about(UP, compiled.base.heading)), list(compiled.joints)

    def of_the_clip(table: np.ndarray, labels: list[str]) -> Term:
        return Term(lambda now: table[rows_at(clip, now.seconds, compiled.control_dt)], labels)

    def into_anchor(now: Readings) -> np.ndarray:
        """From the world's frame, by the IMU and the encoders between it and the anchor."""
        root = facing @ now.orientation @ to_imu.axes(now.angles).swapaxes(-1, -2)
        return (root @ to_anchor.axes(now.angles)).swapaxes(-1, -2)

    def anchor_turn(now: Readings) -> np.ndarray:
        wanted = clip.anchor_axes[rows_at(clip, now.seconds, compiled.control_dt)]
        return (into_anchor(now) @ wanted[..., :2]).reshape(-1, 6)

    def anchor_offset(now: Readings) -> np.ndarray:
        """The clip's floor is the ground under the robot."""
        assert now.truth
        (physics, lanes), place = now.truth, now.truth.site(compiled.anchor)
        assert physics.ground
        assert compiled.terrain
        place[:, 2] = (
            compiled.terrain.origin[2] + physics.ground.depths(lanes, place[:, None])[:, 0]
        )
        offset = clip.anchor[rows_at(clip, now.seconds, compiled.control_dt)] - place
        return (into_anchor(now) @ offset[..., None])[..., 0]

    both = [f"clip's {name}{what}" for what in ("", " rate") for name in joints]
    return {
        "command": of_the_clip(np.hstack([clip.angles, clip.rates]), both),
        "motion_joint_pos": of_the_clip(clip.angles, joints),
        "motion_joint_vel": of_the_clip(clip.rates, joints),
        "motion_phase": of_the_clip(clip.seconds[:, None] / clip.length_s, ["share of the clip"]),
        "motion_anchor_ori": Term(anchor_turn, [row + column for row in "xyz" for column in "xy"]),
        "motion_anchor_pos": Term(anchor_offset, list("xyz"), POSITION_NOISE_M),
    }
