"""A robot's ranges, by the names and in the units that the usual trainers give them.

The names are those of Isaac Lab's `mdp` events, of mjlab 1.6 and of legged_gym's `LeggedRobotCfg`.
"""

import math
from collections.abc import Sequence

from robust_gym.evaluation.simulator import Retraining
from robust_gym.parameters.spans import Span
from robust_gym.robots.sim.shoves import PUSH_PERIOD_S

TRAINERS = ("Isaac Lab", "mjlab", "legged_gym")
NONE = "none built in"
ForEachTrainer = tuple[str, str, str]  # one for each of the trainers


def retraining(spans: Sequence[Span], sim_dt: float) -> Retraining:
    """`sim_dt`, in s, is the step in which a delay is counted."""
    settings: dict[str, list[str]] = {trainer: [] for trainer in TRAINERS}
    for span in spans:
        whole, _, part = span.name.partition(":")
        found = _settings(whole, span.low, span.high, sim_dt)
        for trainer, setting in zip(TRAINERS, found, strict=True):
            settings[trainer].append(
                f"{setting}, on {part}" if part and setting != NONE else setting
            )
    return Retraining(settings)


def _pair(low: float, high: float) -> str:
    return f"({low + 0:.4g}, {high + 0:.4g})"


def _settings(name: str, low: float, high: float, sim_dt: float) -> ForEachTrainer:
    ends, both_ways = _pair(low, high), _pair(-high, high)
    listed = f"[{ends[1:-1]}]"
    match name:
        case "payload_kg":
            return (
                f'randomize_rigid_body_mass: mass_distribution_params={ends}, operation="add", '
                "on the base",
                f'dr.body_mass: ranges={ends}, operation="add", on the base',
                f"domain_rand: randomize_base_mass=True, added_mass_range={listed}",
            )
        case "mass_scale":
            alphas = _pair(math.log(low) / 2, math.log(high) / 2)  # mass goes as exp(2 alpha)
            return (
                f'randomize_rigid_body_mass: mass_distribution_params={ends}, operation="scale"',
                f"dr.pseudo_inertia: alpha_range={alphas}",
                NONE,
            )
        case "com_x_m" | "com_y_m" | "com_z_m":
            axis = name.split("_")[1]
            return (
                f'randomize_rigid_body_com: com_range={{"{axis}": {ends}}}, on the base',
                f"dr.body_com_offset: ranges={{{'xyz'.index(axis)}: {ends}}}, on the base",
                NONE,
            )
        case "armature_scale" | "armature_kgm2":
            how = 'operation="scale"' if name == "armature_scale" else 'operation="abs"'
            return (
                f"randomize_joint_parameters: armature_distribution_params={ends}, {how}",
                f"dr.joint_armature: ranges={ends}, {how}",
                NONE,
            )
        case "joint_friction_nm":
            return (
                f"randomize_joint_parameters: friction_distribution_params={ends}, "
                'operation="abs", which is a torque from Isaac Sim 5.0 on',
                f'dr.joint_friction: ranges={ends}, operation="abs"',
                NONE,
            )
        case "joint_damping":
            return NONE, f'dr.joint_damping: ranges={ends}, operation="abs"', NONE
        case "kp_scale" | "kd_scale":
            gain = "stiffness" if name == "kp_scale" else "damping"
            return (
                f'randomize_actuator_gains: {gain}_distribution_params={ends}, operation="scale"',
                f'dr.pd_gains: {name.removesuffix("_scale")}_range={ends}, operation="scale"',
                NONE,
            )
        case "torque_scale":
            return NONE, f'dr.effort_limits: effort_limit_range={ends}, operation="scale"', NONE
        case "latency_ms":
            step_ms = 1000 * sim_dt
            least, most = math.floor(round(low / step_ms, 6)), math.ceil(round(high / step_ms, 6))
            unit = f"in physics steps of {step_ms:g} ms"
            return (
                f"DelayedPDActuatorCfg: min_delay={least}, max_delay={most}, {unit}",
                f"ActuatorCfg: delay_min_lag={least}, delay_max_lag={most}, {unit}",
                NONE,
            )
        case "friction":
            return (
                f"randomize_rigid_body_material: static_friction_range={ends}, "
                f"dynamic_friction_range={ends}",
                f'dr.geom_friction: ranges={ends}, operation="abs", on the feet',
                f"domain_rand: randomize_friction=True, friction_range={listed}",
            )
        case "slope_deg":
            rise = math.tan(math.radians(max(abs(low), abs(high))))
            terrain = f"HfPyramidSlopedTerrainCfg: slope_range={_pair(0, rise)}, as rise over run"
            return terrain, terrain, NONE
        case "bumps_m":
            terrain = f"HfRandomUniformTerrainCfg: noise_range={_pair(0, high)}"
            return terrain, terrain, NONE
        case "push_mps":
            event = (
                f'push_by_setting_velocity: velocity_range={{"x": {both_ways}, "y": {both_ways}}}, '
                f"interval_range_s={_pair(PUSH_PERIOD_S, PUSH_PERIOD_S)}"
            )
            return (
                event,
                event,
                f"domain_rand: push_robots=True, max_push_vel_xy={high:.4g}, "
                f"push_interval_s={PUSH_PERIOD_S:g}",
            )
        case "encoder_offset_rad":
            return NONE, f"dr.encoder_bias: bias_range={both_ways}", NONE
        case "noise_scale":
            noise = f"each observation's noise: n_min and n_max at {high:.4g} times the usual"
            return noise, noise, f"noise: add_noise=True, noise_level={high:.4g}"
        case "command_x" | "command_y" | "command_yaw":
            axis = name.removeprefix("command_")
            key = "ang_vel_z" if axis == "yaw" else f"lin_vel_{axis}"
            command = f"UniformVelocityCommandCfg.Ranges: {key}={ends}"
            return command, command, f"commands.ranges: {key.replace('_z', '_yaw')}={listed}"
    return NONE, NONE, NONE
