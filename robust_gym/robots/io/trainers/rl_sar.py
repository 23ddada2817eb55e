"""The `config.yaml` beside each of rl_sar's policies, over its robot's `base.yaml`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveFloat

from robust_gym.core.checks import check_choice
from robust_gym.robots.io.description import SIM_DT, within
from robust_gym.robots.io.trainers.source import (
    Count,
    Keys,
    Record,
    Source,
    imu_site,
    joints_in,
    sim_dt_for,
    simplest,
)
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import naming, validated

TERMS = {
    "lin_vel": "constant:0,0,0",  # rl_sar never measures it, in a simulator or on a robot
    "ang_vel": "base_ang_vel",
    "gravity_vec": "projected_gravity",
    "commands": "command",
    "dof_pos": "joint_pos_rel",
    "dof_vel": "joint_vel",
    "actions": "last_action",
}


class Config(Record):
    """Lists are in the policy's order. `joint_mapping` gives each one's place in `joint_names`."""

    dt: Annotated[float, within(SIM_DT, "s")]
    decimation: Count
    joint_names: tuple[str, ...]
    joint_mapping: tuple[NonNegativeInt, ...]
    wheel_indices: tuple[int, ...] = ()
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
    if "motion_file" in own:
        raise ValueError("It tracks a motion. Only policies that follow a velocity can be audited.")
    base = _base_file(source.path)
    with naming(base):
        of_the_robot = _only_table(read_yaml(base))
    config = validated(Config, of_the_robot | own)
    if config.wheel_indices:
        raise ValueError("It has wheels, whose targets are speeds. Only position servos are known.")
    if max(config.joint_mapping, default=0) >= len(config.joint_names):
        raise ValueError(f"joint_mapping goes past the {len(config.joint_names)} joint_names")
    if len(config.clip_actions_lower) != len(config.clip_actions_upper):
        raise ValueError("clip_actions_lower and clip_actions_upper must be equally long")
    control_dt = source.control_dt or round(config.dt * config.decimation, 12)
    clip = tuple(zip(config.clip_actions_lower, config.clip_actions_upper, strict=True))
    model = source.compile_model()
    return {
        "policy": source.path.resolve().parent / config.model_name,
        "control_dt": control_dt,
        "sim_dt": sim_dt_for(control_dt),
        "imu": imu_site(model),
        "joints": joints_in(model, (config.joint_names[place] for place in config.joint_mapping)),
        "action": {
            "scale": simplest(config.action_scale),
            "default": config.default_dof_pos,
            "kp": simplest(config.rl_kp),
            "kd": simplest(config.rl_kd),
            "clip": simplest(clip) or None,
        },
        "observation": _observation(config) | _history(config),
    }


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
    terms = [TERMS[check_choice("observation", name, TERMS)] for name in config.observations]
    scales = {
        "base_ang_vel": config.ang_vel_scale,
        "command": config.commands_scale,
        "joint_pos_rel": config.dof_pos_scale,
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
