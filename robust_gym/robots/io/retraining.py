"""A robot's ranges, by the names and in the units that the usual trainers give them.

The names are those of Isaac Lab's `mdp` events, of mjlab 1.6 and of legged_gym's `LeggedRobotCfg`.
"""

import math
from collections.abc import Mapping, Sequence

from robust_gym.evaluation.simulator import Retraining
from robust_gym.parameters.spans import Span
from robust_gym.robots.io.description import Task as Settings
from robust_gym.robots.sim.shoves import PUSH_PERIOD_S

TRAINERS = ("Isaac Lab", "mjlab", "legged_gym")
NONE = "none built in"
ForEachTrainer = tuple[str, str, str]  # one for each of the trainers
Ranges = Mapping[str, tuple[float, float]]  # by parameter
_COM_AXES = {"com_x_m": "x", "com_y_m": "y", "com_z_m": "z"}
_MJLAB_EPISODE_S = 20
WALKING = Settings()


def retraining(spans: Sequence[Span], sim_dt: float, task: Settings = WALKING) -> Retraining:
    """`sim_dt`, in s, is the step in which a delay is counted."""
    settings: dict[str, list[str]] = {trainer: [] for trainer in TRAINERS}
    ranges = {span.name: (span.low, span.high) for span in spans}
    for span in spans:
        part = span.name.partition(":")[2]
        found = _of_the_task(span.name, ranges, task) or _settings(span.name, ranges, sim_dt)
        for trainer, setting in zip(TRAINERS, found, strict=True):
            settings[trainer].append(
                f"{setting}, on {part}" if part and setting != NONE else setting
            )
    return Retraining(settings)


def _pair(low: float, high: float) -> str:
    return f"({low + 0:.4g}, {high + 0:.4g})"


def _of_the_task(name: str, ranges: Ranges, task: Settings) -> ForEachTrainer | None:
    """Those parameters that mean something else where the robot does not walk."""
    if name == "payload_kg" and task.site:
        isaac_lab, mjlab, _ = _payload(ranges, f"on the body of {task.site}")
        return isaac_lab, mjlab, NONE
    axis = name.removeprefix("command_")
    if axis == name or task.kind == "velocity":
        return None
    key = f"pos_{axis}" if axis in ("x", "y", "z") else axis
    goal = f"UniformPoseCommandCfg.Ranges: {key}={_pair(*ranges[name])}"
    return goal if task.kind == "reach" else NONE, NONE, NONE


def _payload(ranges: Ranges, where: str = "on the base") -> ForEachTrainer:
    """An event starts from the default mass, so one event must cover all that shifts the base's."""
    low, high = ranges["payload_kg"]
    ends = _pair(low, high)
    legged_gym = f"domain_rand: randomize_base_mass=True, added_mass_range=[{ends[1:-1]}]"
    if "mass_scale" in ranges:
        least, most = (factor - 1 for factor in ranges["mass_scale"])
        ends = f"({low + 0:.4g} {least:+.4g} * m, {high + 0:.4g} {most:+.4g} * m)"
        where += ", whose own mass is m, so that it covers mass_scale there too"
    return (
        f'randomize_rigid_body_mass: mass_distribution_params={ends}, operation="add", {where}',
        f'dr.body_mass: ranges={ends}, operation="add", {where}',
        legged_gym,
    )


def _mass_scale(name: str, ranges: Ranges) -> ForEachTrainer:
    low, high = ranges[name]
    alphas = _pair(math.log(low) / 2, math.log(high) / 2)  # mass goes as exp(2 alpha)
    ends = _pair(low, high)
    isaac_lab = f'randomize_rigid_body_mass: mass_distribution_params={ends}, operation="scale"'
    mjlab = f"dr.pseudo_inertia: alpha_range={alphas}"
    if "payload_kg" in ranges:
        apart = ", but never on the base, where it and the payload's event would erase each other"
        return isaac_lab + apart, mjlab + apart, NONE
    if _COM_AXES.keys() & ranges.keys():
        mjlab += ", listed before dr.body_com_offset, which it would erase"
    return isaac_lab, mjlab, NONE


def _centre_of_mass(ranges: Ranges) -> ForEachTrainer:
    """One event for all the axes, as each of Isaac Lab's would erase the one before."""
    pairs = {axis: _pair(*ranges[name]) for name, axis in _COM_AXES.items() if name in ranges}
    by_name = ", ".join(f'"{axis}": {pair}' for axis, pair in pairs.items())
    by_place = ", ".join(f"{'xyz'.index(axis)}: {pair}" for axis, pair in pairs.items())
    return (
        f"randomize_rigid_body_com: com_range={{{by_name}}}, on the base",
        f"dr.body_com_offset: ranges={{{by_place}}}, on the base",
        NONE,
    )


def _pd_gains(part: str, ranges: Ranges) -> str:
    """mjlab's one call sets both gains, so it needs both ranges."""
    kp, kd = (
        _pair(*ranges.get(f"{gain}:{part}", ranges.get(gain, (1, 1))))
        for gain in ("kp_scale", "kd_scale")
    )
    return f'dr.pd_gains: kp_range={kp}, kd_range={kd}, operation="scale"'


def _settings(full_name: str, ranges: Ranges, sim_dt: float) -> ForEachTrainer:
    name, _, part = full_name.partition(":")
    low, high = ranges[full_name]
    ends, both_ways = _pair(low, high), _pair(-high, high)
    listed = f"[{ends[1:-1]}]"
    match name:
        case "payload_kg":
            return _payload(ranges)
        case "mass_scale":
            return _mass_scale(full_name, ranges)
        case "com_x_m" | "com_y_m" | "com_z_m":
            return _centre_of_mass(ranges)
        case "armature_scale" | "armature_kgm2":
            how = 'operation="scale"' if name == "armature_scale" else 'operation="abs"'
            return (
                f"randomize_joint_parameters: armature_distribution_params={ends}, {how}",
                f"dr.joint_armature: ranges={ends}, {how}",
                NONE,
            )
        case "joint_friction_nm":
            shares = _pair(low / high if high else 1, 1)
            return (
                f"the actuators' friction={high:.4g}, dynamic_friction={high:.4g}, which are "
                "torques from Isaac Sim 5.0 on, with randomize_joint_parameters: "
                f'friction_distribution_params={shares}, operation="scale", as it acts on viscous '
                "friction too",
                f'dr.joint_friction: ranges={ends}, operation="abs"',
                NONE,
            )
        case "joint_damping":
            return NONE, f'dr.joint_damping: ranges={ends}, operation="abs"', NONE
        case "kp_scale" | "kd_scale":
            gain = "stiffness" if name == "kp_scale" else "damping"
            return (
                f'randomize_actuator_gains: {gain}_distribution_params={ends}, operation="scale"',
                _pd_gains(part, ranges),
                NONE,
            )
        case "torque_scale":
            return NONE, f'dr.effort_limits: effort_limit_range={ends}, operation="scale"', NONE
        case "speed_limit_scale":
            slowest = f"at {low:.4g} times its own, as no event draws it"
            return (
                f"DCMotorCfg: actuator_velocity_limit {slowest}",
                f"DcMotorActuatorCfg: velocity_limit {slowest}",
                f"the URDF's <limit velocity> {slowest}",
            )
        case "latency_ms":
            step_ms = 1000 * sim_dt
            least, most = math.floor(round(low / step_ms, 6)), math.ceil(round(high / step_ms, 6))
            unit = f"in physics steps of {step_ms:g} ms"
            # Or it draws a new delay at every step, and has none until its first draw.
            period = round(_MJLAB_EPISODE_S / sim_dt)
            once = f"delay_update_period={period}, delay_per_env_phase=False"
            return (
                f"DelayedPDActuatorCfg: min_delay={least}, max_delay={most}, {unit}",
                f"ActuatorCfg: delay_min_lag={least}, delay_max_lag={most}, {once}, {unit}",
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
        case "stairs_m":
            rises = _pair(0, max(abs(low), abs(high)))
            return (
                f"MeshPyramidStairsTerrainCfg and its inverted twin: step_height_range={rises}",
                f"BoxPyramidStairsTerrainCfg and its inverted twin: step_height_range={rises}",
                "terrain: mesh_type='trimesh', with stairs among terrain_proportions",
            )
        case "tread_m":
            stairs = f"a stairs terrain for each step_width in {ends}, as none is drawn"
            return stairs, stairs, NONE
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
            legged_gym = f"commands.ranges: {key.replace('_z', '_yaw')}={listed}"
            if axis == "yaw":
                legged_gym += ", with commands: heading_command=False"
            return command, command, legged_gym
    return NONE, NONE, NONE
