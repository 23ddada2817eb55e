"""Faults of a machine's links, joints and motors. They need no floor and no free base."""

from dataclasses import replace

import mujoco
import numpy as np

from robust_gym.core.checks import NON_NEGATIVE, POSITIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.parameters.parts import Parts
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.model.compiled import MOST_LATENCY_MS
from robust_gym.robots.model.drives import Servos
from robust_gym.robots.model.mechanics import Mechanics

# Usual ranges reach these at least, since many models have no friction or damping at all.
FRICTION_OF_THE_LIMIT, LEAST_FRICTION_NM, LEAST_DAMPING = 0.01, 0.05, 0.05


def joint_parts(servos: Servos, idle: np.ndarray | None = None) -> Parts:
    indices = [] if idle is None else np.flatnonzero(idle).tolist()
    return Parts("joint", len(servos), servos.names, frozenset(indices))


def machine_faults(model: mujoco.MjModel, servos: Servos, bodies: np.ndarray) -> dict[str, Fault]:
    """`bodies` are the machine's own, as against the scene's."""
    own = Mechanics.of(model, servos)
    has_no_limit = np.isinf(servos.torque_range).all(axis=1)
    has_no_kd = (servos.kd == 0) & ~(servos.kd_in_joint & (own.damping > 0))

    def scale_mass(world: World, factors: np.ndarray) -> None:
        world.mechanics.mass[bodies] *= factors
        world.mechanics.inertia[bodies] *= factors[:, None]

    def set_armature(world: World, inertias: np.ndarray) -> None:
        world.mechanics.armature[:] = inertias

    def scale_armature(world: World, factors: np.ndarray) -> None:
        world.mechanics.armature *= factors

    def set_friction(world: World, torques: np.ndarray) -> None:
        world.mechanics.dry_friction[:] = torques

    def set_damping(world: World, damping: np.ndarray) -> None:
        world.mechanics.damping[:] = damping

    def scale_kp(world: World, factors: np.ndarray) -> None:
        world.mechanics.kp *= factors

    def scale_kd(world: World, factors: np.ndarray) -> None:
        world.mechanics.kd *= factors
        world.mechanics.damping *= np.where(servos.kd_in_joint, factors, 1)

    def scale_torque(world: World, factors: np.ndarray) -> None:
        world.mechanics.torque_range[factors == 0] = 0  # a dead motor, with a limit or without
        world.mechanics.torque_range *= factors[:, None]
        has_one = np.isfinite(world.mechanics.stall_torque)
        world.mechanics.stall_torque[has_one] *= factors[has_one]

    def scale_speed_limit(world: World, factors: np.ndarray) -> None:
        world.mechanics.speed_limit *= factors

    def set_latency(world: World, latency_ms: np.ndarray) -> None:
        world.mechanics.latency[:] = latency_ms / 1000

    def factor(usual: tuple[float, float], idle: np.ndarray | None = None) -> Knob:
        return Knob(1.0, NON_NEGATIVE, usual, is_factor=True, parts=joint_parts(servos, idle))

    def outright(values: np.ndarray, usual: tuple[float, float] | None, unit: str) -> Knob:
        return Knob(typical(values), NON_NEGATIVE, usual, parts=joint_parts(servos), unit=unit)

    names = tuple(model.body(body).name for body in bodies)
    massless = frozenset(np.flatnonzero(own.mass[bodies] == 0).tolist())
    links = Parts("body", len(bodies), names, massless)
    weakest = np.nan_to_num(servos.torque_range[:, 1].min(), posinf=0)
    least_friction = max(FRICTION_OF_THE_LIMIT * weakest, LEAST_FRICTION_NM)
    # Where the damping is the servos' kd, one value for all joints would be another controller.
    usual_damping = None if servos.kd_in_joint.any() else _around(own.damping, LEAST_DAMPING)
    latency_ms = typical(1000 * own.latency)
    return {
        "mass_scale": Fault(
            Knob(1.0, POSITIVE, (0.9, 1.1), is_factor=True, parts=links), scale_mass, needs="mass"
        ),
        "armature_kgm2": Fault(outright(own.armature, None, "kg m²"), set_armature, own.armature),
        "armature_scale": Fault(
            factor((0.5, 2.0), own.armature == 0), scale_armature, needs="armature"
        ),
        "joint_friction_nm": Fault(
            outright(own.dry_friction, _around(own.dry_friction, least_friction), "N m"),
            set_friction,
            own.dry_friction,
        ),
        "joint_damping": Fault(
            outright(own.damping, usual_damping, "N m s/rad"), set_damping, own.damping
        ),
        "kp_scale": Fault(factor((0.8, 1.2), servos.kp == 0), scale_kp, needs="kp"),
        "kd_scale": Fault(factor((0.8, 1.2), has_no_kd), scale_kd, needs="kd"),
        "torque_scale": Fault(
            factor((0.7, 1.0), has_no_limit), scale_torque, needs="torque limit", is_a_limit=True
        ),
        "speed_limit_scale": Fault(
            replace(factor((0.8, 1.0), np.isinf(servos.speed_limit)), domain=POSITIVE),
            scale_speed_limit,
            needs="speed limit",
            is_a_limit=True,
        ),
        "latency_ms": Fault(
            Knob(
                latency_ms,
                Range(0, MOST_LATENCY_MS),
                (0.0, max(30.0, latency_ms)),
                unit="ms",
                phrase="takes {} of latency",
            ),
            set_latency,
        ),
    }


def typical(values: np.ndarray) -> float:
    """What stands for several parts' own values: their mean, in few digits."""
    return float(f"{values.mean():.6g}")


def _around(values: np.ndarray, at_least: float) -> tuple[float, float]:
    return float(f"{values.min() / 2:.3g}"), float(f"{max(2 * values.max(), at_least):.3g}")
