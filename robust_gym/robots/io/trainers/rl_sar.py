"""The `config.yaml` beside each of rl_sar's policies, over its robot's `base.yaml`."""

from pathlib import Path
from typing import Annotated, Literal

import mujoco
from pydantic import NonNegativeInt, PositiveFloat

from robust_gym.robots.io.description import SIM_DT, within
from robust_gym.robots.io.trainers.source import (
    Count,
    Keys,
    Record,
    Source,
    body_of,
    imu_site,
    joints_in,
    known_term,
    sim_dt_for,
    simplest,
)
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import naming, validated
from robust_gym.robots.model.motors import actuated_joints, movable_joints

TERMS = {
    "lin_vel": "constant:0,0,0",  # rl_sar never measures it, in a simulator or on a robot
    "ang_vel": "base_ang_vel",
    "gravity_vec": "projected_gravity",
    "commands": "command",
    "dof_pos": "joint_pos_rel",
    "dof_vel": "joint_vel",
    "actions": "last_action",
    "whole_body_tracking/motion_command": "command",
    "whole_body_tracking/motion_anchor_ori_b": "motion_anchor_ori",
    "RoboMimic_Deploy/phase": "motion_phase",
}


class Config(Record):
    """Lists are in the policy's order. `joint_mapping` gives each one's place in `joint_names`."""

    dt: Annotated[float, within(SIM_DT, "s")]
    decimation: Count
    joint_names: tuple[str, ...]
    joint_mapping: tuple[NonNegativeInt, ...]
    wheel_indices: tuple[NonNegativeInt, ...] = ()
    motion_file: str | None = None
    waist_joint_indices: tuple[NonNegativeInt, ...] = ()  # places in `joint_names`
    model_name: str
    observations: tuple[str, ...]
    observations_history: tuple[NonNegativeInt, ...] = ()  # ages, in steps
    observations_history_priority: Literal["time", "term"] = "time"
    clip_obs: PositiveFloat
    lin_vel_scale: float
    ang_vel_scale: float
    dof_pos_scale: float
    dof_vel_scale: float
    commands_scale: tuple[float, ...]
    clip_actions_lower: tuple[float, ...] = ()
    clip_actions_upper: tuple[float, ...] = ()
    action_scale: tuple[float, ...]
    default_dof_pos: tuple[float, ...]
    rl_kp: tuple[float, ...]
    rl_kd: tuple[float, ...]
    # None of these reaches a motor while the policy runs.
    fixed_kp: object = None
    fixed_kd: object = None
    torque_limits: object = None
    joint_controller_names: object = None
    num_of_dofs: object = None
    num_observations: object = None


def translate(keys: Keys, source: Source) -> Keys:
    own = _only_table(keys)
    base = _base_file(source.path)
    with naming(base):
        of_the_robot = _only_table(read_yaml(base))
    config = validated(Config, of_the_robot | own)
    for key in "joint_mapping", "waist_joint_indices", "wheel_indices":
        if max(getattr(config, key), default=0) >= len(config.joint_names):
            raise ValueError(f"{key} goes past the {len(config.joint_names)} joint_names")
    if len(config.clip_actions_lower) != len(config.clip_actions_upper):
        raise ValueError("clip_actions_lower and clip_actions_upper must be equally long")
    control_dt = source.control_dt or round(config.dt * config.decimation, 12)
    clip = tuple(zip(config.clip_actions_lower, config.clip_actions_upper, strict=True))
    model = source.compile_model()
    motors = _motors(model, config.joint_names)
    joints = [motors[place] for place in config.joint_mapping]
    return {
        "policy": source.path.resolve().parent / config.model_name,
        "control_dt": control_dt,
        "sim_dt": sim_dt_for(control_dt),
        "imu": imu_site(model),
        "joints": joints,
        "action": {
            "scale": simplest(config.action_scale),
            "drive": _drives(config, joints),
            "default": config.default_dof_pos,
            "kp": simplest(config.rl_kp),
            "kd": simplest(config.rl_kd),
            "clip": simplest(clip) or None,
        },
        "observation": _observation(config) | _history(config),
        "task": _task(config, source, model, motors),
    }


def _motors(model: mujoco.MjModel, names: tuple[str, ...]) -> list[str]:
    """Its MuJoCo loop uses the actuators' places, so a model may name some joints otherwise."""
    joints, known = joints_in(model, names), movable_joints(model)
    if set(joints) <= set(known) or model.nu != len(joints):
        return joints
    actuated = actuated_joints(model)
    agreeing = [
        name == other for name, other in zip(joints, actuated, strict=True) if name in known
    ]
    return actuated if agreeing and all(agreeing) else joints


def _drives(config: Config, joints: list[str]) -> object:
    wheels = {name: place for place, name in enumerate(joints) if place in config.wheel_indices}
    for name, place in wheels.items():
        if any(config.rl_kp[place : place + 1]):
            raise ValueError(f"rl_kp must be 0 for the wheel {name}, or it would be pulled back")
    return dict.fromkeys(wheels, "velocity") or "position"


def _task(config: Config, source: Source, model: mujoco.MjModel, motors: list[str]) -> Keys:
    """rl_sar plays a frame of its clip for each action, at whatever rate that was recorded."""
    if not any("/" in name for name in config.observations) and not config.motion_file:
        return {}
    task: Keys = {"kind": "tracking"}
    if config.waist_joint_indices:
        task["anchor"] = body_of(model, motors[config.waist_joint_indices[-1]])
    if config.motion_file:
        task["motion"] = source.path.resolve().parent / config.motion_file
        task |= {"fps": round(1 / (config.dt * config.decimation), 9), "joints": motors}
    return task


def configs_of(policy: Path) -> list[Path]:
    """Other tools write a `config.yaml` too, and rl_sar's lies below a `base.yaml`."""
    config = policy.with_name("config.yaml")
    has_base = any((folder / "base.yaml").is_file() for folder in policy.parents)
    if not (has_base and config.is_file()):
        return []
    with naming(config):
        tables = [table for table in read_yaml(config).values() if isinstance(table, dict)]
    return [config] if any(table.get("model_name") == policy.name for table in tables) else []


def _only_table(keys: Keys) -> Keys:
    """Each file keeps its keys under the name of its folder."""
    tables = list(keys.values())
    if len(tables) != 1 or not isinstance(tables[0], dict):
        raise ValueError("Each of rl_sar's files must hold one table, such as 'go2/himloco:'")
    return tables[0]


def _base_file(config: Path) -> Path:
    for folder in config.resolve().parents:
        if (base := folder / "base.yaml").is_file():
            return base
    raise FileNotFoundError(f"{config}: Its robot's base.yaml must be in a folder above it.")


def _observation(config: Config) -> Keys:
    terms = [known_term("observation", name, TERMS) for name in config.observations]
    turns = [place in config.wheel_indices for place in range(len(config.joint_mapping))]
    scales = {
        "base_ang_vel": config.ang_vel_scale,
        "command": config.commands_scale if "commands" in config.observations else 1.0,
        "joint_pos_rel": simplest(tuple(0.0 if wheel else config.dof_pos_scale for wheel in turns)),
        "joint_vel": config.dof_vel_scale,
    }
    return {
        "terms": terms,
        "scale": {term: scales[term] for term in terms if term in scales},
        "clip": dict.fromkeys(terms, (-config.clip_obs, config.clip_obs)),
        "scale_first": True,
    }


def _history(config: Config) -> Keys:
    ages = list(config.observations_history)
    if not ages:
        return {}
    newest_first = list(range(len(ages)))
    if ages not in (newest_first, newest_first[::-1]):
        raise ValueError(f"observations_history must count up from 0, or down to it, got {ages}")
    return {
        "history": len(ages),
        "layout": "step" if config.observations_history_priority == "time" else "term",
        "newest_first": ages == newest_first,
        "fill": "zeros",
    }
