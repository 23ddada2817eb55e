"""A machine with its base held still, and nothing for it to touch."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np

from robust_gym.core.checks import NON_NEGATIVE
from robust_gym.core.files import PathLike
from robust_gym.robots.faults.joints import machine_faults
from robust_gym.robots.faults.table import FaultTable
from robust_gym.robots.faults.world import World
from robust_gym.robots.io import decoration, urdf
from robust_gym.robots.io.model_files import read_spec, unusable
from robust_gym.robots.model.base import free_slides_and_a_ball, hold_still, root_of
from robust_gym.robots.model.compiled import one_for_each
from robust_gym.robots.model.drives import Gains, Servos, fit_servos
from robust_gym.robots.model.mechanics import Mechanics
from robust_gym.robots.model.motors import (
    actuated_joints,
    gather_in_joints,
    motor_at,
    movable_joints,
)
from robust_gym.robots.robot import Robot

Gain = float | Sequence[float] | None  # one for all the driven joints, or one for each
_Off = mujoco.mjtDisableBit


class FixedBaseModel:
    """The user's model, with a servo on each joint. It never changes once built.

    Attributes:
        path: The model's file.
        name: What pages call it.
        is_robot: It came from a robot, which frees a URDF's base.
        driven: The joints that have a motor.
        joints: Those, and then the passive ones. Every array here follows this order.
        limits: rad, `(joints, 2)`; infinite where there is none.
        is_hinge: `(joints,)`. The others slide, and their unit is the metre.
        pose: The robot's default pose, or the first keyframe's, or else the model's; rad.
        servos: Their `kp` is 0 where neither the model nor the user gave one.
        gains: Each joint's `kp` and `kd`, wherever the model keeps them.
        model: Compiled. Its gains are in `servos`, until a lane gets them.
        parameters: Those of a robot's that need no floor.
    """

    def __init__(self, subject: PathLike | Robot, kp: Gain = None, kd: Gain = None) -> None:
        if not isinstance(subject, Robot | str | os.PathLike):
            raise TypeError(f"model must be an MJCF or URDF file, or a robot, got {subject!r}")
        robot = subject if isinstance(subject, Robot) else None
        given = subject.description.model if isinstance(subject, Robot) else subject
        self.path = Path(given).expanduser().resolve()
        self.name, self.is_robot = robot.name if robot else self.path.stem, robot is not None
        spec = read_bare(self.path)
        whole = self.prepare(spec)
        if robot:
            self.driven, self.joints = robot.compiled.joints, robot.compiled.servos.names
            self.pose = robot.compiled.servos.default
        else:
            self.driven = tuple(actuated_joints(whole))
            self.joints = tuple(dict.fromkeys([*self.driven, *movable_joints(whole)]))
            qpos = whole.key_qpos[0] if whole.nkey else whole.qpos0
            self.pose = qpos[[whole.joint(name).qposadr[0] for name in self.joints]]
        if not self.driven:
            raise ValueError(f"{self.path} has no named hinge or slide to drive")

        keyframe = robot and robot.description.keyframe
        _isolate(spec, whole.key(keyframe).qpos if keyframe else None)
        if robot:
            spec.option.timestep = robot.compiled.model.opt.timestep
        plain = spec.compile()
        gains = self._gains(plain, robot, kp, kd)
        self.servos = fit_servos(spec, plain, self.joints, np.zeros(plain.nq), gains)
        self.model = model = spec.compile()
        self.gains = self.servos.kp, _whole_kd(model, self.servos)
        joints = [model.joint(name) for name in self.joints]
        self.limits = np.array([j.range if j.limited[0] else [-np.inf, np.inf] for j in joints])
        self.is_hinge = np.array([j.type[0] == mujoco.mjtJoint.mjJNT_HINGE for j in joints])
        roots = model.body_rootid[[joint.bodyid[0] for joint in joints]]
        bodies = np.flatnonzero(np.isin(model.body_rootid, roots))
        self.parameters = FaultTable(machine_faults(model, self.servos, bodies))

    def prepare(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        """Give a fresh reading of the file the bodies and joints that parameters reach."""
        try:
            if self.is_robot and urdf.is_urdf(self.path):
                urdf.set_free(spec)
            if self.is_robot:
                free_slides_and_a_ball(spec, root_of(spec, None))
            if spec.compiler.fusestatic:
                spec.fuse_static()  # now, or a base that is held still would join the world
                spec.compiler.fusestatic = False
            gather_in_joints(spec)
            return spec.compile()
        except ValueError as error:
            raise unusable(self.path, error) from error

    def mechanics(self, params: Mapping[str, float]) -> Mechanics:
        nominal = Mechanics.of(self.model, self.servos)
        world = World(nominal, encoder_bound=np.zeros(len(self.servos)), command=np.zeros(0))
        self.parameters.apply(world, params)
        return world.mechanics

    def _gains(self, plain: mujoco.MjModel, robot: Robot | None, kp: Gain, kd: Gain) -> Gains:
        """The user's come first, then the robot's, then the model's."""
        motors = [motor_at(plain, name) for name in self.joints]
        damping = np.array([plain.joint(name).damping[0] for name in self.joints])
        own_kp, own_kd = np.array([[motor.kp, motor.kd] for motor in motors]).T
        has_servo = own_kp > 0
        own_kd = np.where(has_servo & (own_kd == 0), damping, own_kd)
        torque_limit = None
        if robot:
            servos, action = robot.compiled.servos, robot.description.action
            if not servos.is_positional.all() or action.torque_table:
                raise ValueError("Only position drives with no torque_table can be calibrated")
            own_kp, torque_limit = servos.kp.copy(), servos.torque_range[:, 1]
            own_kd = _whole_kd(robot.compiled.model, servos)
            torque_limit = None if action.torque_limit is None else torque_limit
        elif (kp is None) != (kd is None) and not has_servo[: len(self.driven)].all():
            raise ValueError("Give both kp and kd, since the model has no position servos")
        for name, given, gains in ("kp", kp, own_kp), ("kd", kd, own_kd):
            if given is not None:
                numbers = [NON_NEGATIVE.check(name, gain) for gain in np.ravel(given).tolist()]
                gains[: len(self.driven)] = one_for_each(name, numbers, len(self.driven), "joints")
        keeps_servos = has_servo.all() and kp is None and not (robot and action.kp is not None)
        found = Gains(None if keeps_servos else own_kp, own_kd, torque_limit)
        if robot is None:
            return found
        return found._replace(
            speed_limit=servos.speed_limit,
            stall_torque=servos.stall_torque,
            armature=robot.compiled.model.dof_armature[servos.dofs],
        )


def _whole_kd(model: mujoco.MjModel, servos: Servos) -> np.ndarray:
    """Each servo's, also where the model keeps it in the joint."""
    return np.where(servos.kd_in_joint, model.dof_damping[servos.dofs], servos.kd)


def read_bare(path: Path) -> mujoco.MjSpec:
    """Nothing collides on a stand, so only a mesh that gives a link its mass needs its file."""
    spec = read_spec(path, meshes=True)
    for pair in list(spec.pairs):
        spec.delete(pair)
    for geom in spec.geoms:
        if geom.meshname:
            geom.contype = geom.conaffinity = 0
    decoration.drop_meshes(spec)
    return spec


def _isolate(spec: mujoco.MjSpec, pose: np.ndarray | None) -> None:
    """Free bodies are fixed, turned as in the `qpos` `pose`, and nothing collides."""
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    hold_still(spec, spec.worldbody.bodies, pose)
    for key in list(spec.keys):
        spec.delete(key)
    spec.option.disableflags |= int(_Off.mjDSBL_CONTACT)
    spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
