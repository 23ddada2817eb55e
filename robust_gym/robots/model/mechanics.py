"""A machine's bodies, joints and servos as one episode has them."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch

from robust_gym.robots.model.drives import Servos

FULL_TORQUE_SHARE = 0.9  # of a speed limit, up to which a motor with no stall torque keeps it all


@dataclass
class Mechanics:
    """It starts as the model's, faults change it, and `install` gives it to one lane.

    Attributes:
        mass: kg, `(bodies,)`.
        inertia: kg m², `(bodies, 3)`.
        centre: Each body's centre of mass in its frame, m, `(bodies, 3)`.
        armature: kg m². This and the other arrays have a row for each servo.
        dry_friction: N m.
        damping: N m s/rad.
        kp: N m/rad.
        kd: N m s/rad.
        torque_range: N m.
        speed_limit: rad/s.
        stall_torque: N m.
        encoder_error: What a joint's encoder reads, less its true position, rad.
        latency: Seconds.
    """

    mass: np.ndarray
    inertia: np.ndarray
    centre: np.ndarray
    armature: np.ndarray
    dry_friction: np.ndarray
    damping: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_range: np.ndarray
    speed_limit: np.ndarray
    stall_torque: np.ndarray
    encoder_error: np.ndarray
    latency: np.ndarray

    @classmethod
    def of(cls, model: mujoco.MjModel, servos: Servos) -> "Mechanics":
        return cls(
            mass=model.body_mass.copy(),
            inertia=model.body_inertia.copy(),
            centre=model.body_ipos.copy(),
            armature=model.dof_armature[servos.dofs],
            dry_friction=model.dof_frictionloss[servos.dofs],
            damping=model.dof_damping[servos.dofs],
            kp=servos.kp.copy(),
            kd=servos.kd.copy(),
            torque_range=servos.torque_range.copy(),
            speed_limit=servos.speed_limit.copy(),
            stall_torque=servos.stall_torque.copy(),
            encoder_error=np.zeros(len(servos)),
            latency=model.actuator_delay[servos.actuators],
        )

    def install(self, batch: Batch, lane: int, servos: Servos) -> None:
        """`batch.set_const` must follow."""
        dofs, actuators, gear = servos.dofs, servos.actuators, servos.gear
        bodies = slice(len(self.mass))  # stairs come after them
        batch.expand("body_mass")[lane, bodies] = self.mass
        batch.expand("body_inertia")[lane, bodies] = self.inertia
        batch.expand("body_ipos")[lane, bodies] = self.centre
        batch.expand("dof_armature")[lane, dofs] = self.armature
        batch.expand("dof_frictionloss")[lane, dofs] = self.dry_friction
        batch.expand("dof_damping")[lane, dofs] = self.damping

        # An actuator's force is the torque over its gear, and its length is the angle times that.
        is_ours, bias = servos.drives != "actuator", batch.expand("actuator_biasprm")[lane]
        gain = np.where(servos.drives == "velocity", self.kd, self.kp)
        gain[servos.drives == "torque"] = 1
        batch.expand("actuator_gainprm")[lane, actuators[is_ours], 0] = (gain / gear)[is_ours]
        pull = self.kp * (servos.default - self.encoder_error) / gear
        terms = np.column_stack([pull, -self.kp / gear**2, -self.kd / gear**2])
        bias[actuators[is_ours], :3] = terms[is_ours]
        force_range = np.sort(self.torque_range / gear[:, None])
        batch.expand("actuator_forcerange")[lane, actuators] = force_range
        if len(servos.stops):
            self._install_stops(bias, servos)
        if len(servos.brakes):
            self._install_brakes(batch, lane, servos)

        # A little short, so that no rounding of a time stamp picks the sample before.
        sim_dt = batch.model.opt.timestep
        steps = np.array([delay_steps(latency, sim_dt) for latency in self.latency])
        batch.expand("actuator_delay")[lane, actuators] = np.maximum(steps - 1e-3, 0) * sim_dt

    def _install_stops(self, bias: np.ndarray, servos: Servos) -> None:
        """With no torque limit, the servo's torque at an error of a radian stands for one."""
        strongest = np.abs(self.torque_range).max(axis=1)
        torque = np.where(np.isfinite(strongest), strongest, self.kp)[servos.has_stops]
        speed_limit = self.speed_limit[servos.has_stops]
        damping = torque / ((1 - FULL_TORQUE_SHARE) * speed_limit)  # N m s/rad
        bias[servos.stops, 0] = np.outer(damping * FULL_TORQUE_SHARE * speed_limit, [1, -1])
        bias[servos.stops, 2] = -damping[:, None]

    def _install_brakes(self, batch: Batch, lane: int, servos: Servos) -> None:
        limited = np.isfinite(servos.stall_torque)
        actuators, gear = servos.actuators[limited], servos.gear[limited]
        stall_torque = self.stall_torque[limited]
        fall = stall_torque / self.speed_limit[limited]  # N m s/rad
        bias = batch.expand("actuator_biasprm")[lane]
        bias[actuators, 2] += fall / gear**2
        bias[servos.brakes, 2] = -fall
        force_range = np.outer(stall_torque / np.abs(gear), [-1, 1])
        batch.expand("actuator_forcerange")[lane, actuators] = force_range
        joints = batch.model.dof_jntid[servos.dofs[limited]]
        batch.expand("jnt_actfrcrange")[lane, joints] = self.torque_range[limited]


def delay_steps(latency: float, sim_dt: float) -> int:
    """Rounded up, so that no episode is easier than it says."""
    return math.ceil(round(latency / sim_dt, 6))
