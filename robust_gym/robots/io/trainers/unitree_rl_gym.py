"""The configs in unitree_rl_gym's `deploy/deploy_mujoco/configs`. Its terms are fixed in code."""

from pathlib import Path
from typing import Annotated

from robust_gym.core.checks import MissingArgumentError
from robust_gym.robots.io.description import SIM_DT, within
from robust_gym.robots.io.model_files import read_model
from robust_gym.robots.io.trainers.source import Count, Keys, Record, Source
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import naming, validated
from robust_gym.robots.model.motors import movable_joints

ROOT = "{LEGGED_GYM_ROOT_DIR}"
CONFIGS = "deploy/deploy_mujoco/configs"
CLOCK_PERIOD_S = 0.8
_TERMS = "base_ang_vel", "projected_gravity", "command", "joint_pos_rel", "joint_vel", "last_action"


class Config(Record):
    policy_path: str | None = None
    xml_path: str | None = None
    simulation_dt: Annotated[float, within(SIM_DT, "s")]
    control_decimation: Count
    kps: tuple[float, ...]
    kds: tuple[float, ...]
    default_angles: tuple[float, ...]
    lin_vel_scale: float | None = None
    ang_vel_scale: float
    dof_pos_scale: float
    dof_vel_scale: float
    action_scale: float | tuple[float, ...]
    cmd_scale: float | tuple[float, ...]
    num_actions: Count
    num_obs: Count
    simulation_duration: object = None  # the task takes the place of these two
    cmd_init: object = None


def translate(keys: Keys, source: Source) -> Keys:
    if "lowcmd_topic" in keys and "simulation_dt" not in keys:
        raise ValueError("It is for the real robot. Give the config in deploy_mujoco/configs.")
    config = validated(Config, keys)
    model = source.model or _locate("xml_path", config.xml_path, source.path, "model")
    policy = source.policy
    if policy is None and config.policy_path is not None:
        policy = _locate("policy_path", config.policy_path, source.path, "policy")
    joints = movable_joints(read_model(model).compile())  # its loop reads `qpos` as it lies
    if len(joints) != config.num_actions:
        raise ValueError(
            f"num_actions is {config.num_actions}, and the model {model} has {len(joints)} joints. "
            "This format needs an action for each joint."
        )
    control_dt = source.control_dt or round(config.simulation_dt * config.control_decimation, 12)
    return {
        "model": model,
        "policy": policy,
        "control_dt": control_dt,
        "sim_dt": config.simulation_dt,
        "joints": joints,
        "action": {
            "scale": config.action_scale,
            "default": config.default_angles,
            "kp": config.kps,
            "kd": config.kds,
        },
        "observation": _observation(config, control_dt),
    }


def configs_of(policy: Path) -> list[Path]:
    """Those whose `policy_path` leads to it, in a checkout that holds it."""
    found = []
    for root in policy.parents:
        for config in sorted((root / CONFIGS).glob("*.yaml")):
            with naming(config):
                text = read_yaml(config).get("policy_path")
            if isinstance(text, str):
                named = config.parent / text.replace(ROOT, str(root))
                if named.resolve() == policy.resolve():
                    found.append(config)
    return found


def _observation(config: Config, control_dt: float) -> Keys:
    """Its humanoids see a clock. Its base env has none, and may see the base's velocity."""
    scale = {
        "base_ang_vel": config.ang_vel_scale,
        "command": config.cmd_scale,
        "joint_pos_rel": config.dof_pos_scale,
        "joint_vel": config.dof_vel_scale,
    }
    plain = 9 + 3 * config.num_actions
    if config.num_obs == plain:
        return {"terms": _TERMS, "scale": scale}
    if config.num_obs == plain + 2:
        first = round(control_dt / CLOCK_PERIOD_S, 12)  # it first acts after one period
        clock = {"period": CLOCK_PERIOD_S, "offsets": [first]}
        return {"terms": [*_TERMS, "clock"], "scale": scale, "clock": clock}
    if config.num_obs == plain + 3 and config.lin_vel_scale is not None:
        scale["base_lin_vel"] = config.lin_vel_scale
        return {"terms": ["base_lin_vel", *_TERMS], "scale": scale}
    raise ValueError(
        f"num_obs is {config.num_obs}, but {config.num_actions} joints give {plain + 2} inputs, or "
        f"{plain} with no clock, or {plain + 3} with a lin_vel_scale instead. For other terms, "
        "describe the robot in a TOML file."
    )


def _locate(key: str, text: str | None, config: Path, argument: str) -> Path:
    """The root is the nearest folder above the config that holds the file."""
    advice = f"Give the file {{{argument}}}."
    if text is None:
        raise MissingArgumentError(f"It has no {key}.", advice)
    folders = config.resolve().parents
    places = [folders[0] / text.replace(ROOT, str(folder)) for folder in folders]
    for place in filter(Path.is_file, places):
        return place.resolve()
    raise MissingArgumentError(f"Cannot find its {key}, {text}.", advice)
