"""The `deploy.yaml` of unitree_rl_lab and of unitree_rl_mjlab, which share their deploy code."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field, InstanceOf, NonNegativeInt

from robust_gym.robots.io.description import CLOCK_PERIOD, CONTROL_DT, MOST_HISTORY, within
from robust_gym.robots.io.trainers.mjlab import read_metadata
from robust_gym.robots.io.trainers.source import (
    Keys,
    Record,
    Source,
    body_of,
    imu_site,
    known_term,
    sim_dt_for,
    simplest,
)
from robust_gym.robots.io.trainers.unitree_motors import motor_joints, places
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import naming, validated

Item = TypeVar("Item")
Ends = tuple[float, float]
JointIds = tuple[NonNegativeInt, ...] | InstanceOf[slice] | None

TERMS = {
    "base_lin_vel": "base_lin_vel",
    "base_ang_vel": "base_ang_vel",
    "projected_gravity": "projected_gravity",
    "velocity_commands": "command",
    "keyboard_velocity_commands": "command",
    "joint_pos": "joint_pos",
    "joint_pos_rel": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "joint_vel_rel": "joint_vel",
    "last_action": "last_action",
    "gait_phase": "clock",
    "gait_phase_my": "clock",
    "motion_command": "command",
    "motion_joint_pos": "motion_joint_pos",
    "motion_joint_vel": "motion_joint_vel",
    "motion_anchor_ori_b": "motion_anchor_ori",
}
SWITCHES = "scale_first", "use_gym_history"
REST_BELOW = 0.1
WAIST = 14  # the motor whose link its deploy code takes for the anchor
_FIRST_TICK = 2  # its clock moves on whenever it is read: at the reset, and before the first action


class Ranges(Record):
    lin_vel_x: Ends
    lin_vel_y: Ends
    ang_vel_z: Ends
    heading: object = None  # only training uses it


class Velocity(Record):
    ranges: Ranges


class Commands(Record):
    base_velocity: Velocity | None = None


class Action(Record):
    scale: float | tuple[float, ...] | None = None
    offset: float | tuple[float, ...] | None = None
    clip: tuple[Ends, ...] | None = None
    joint_ids: JointIds = None
    joint_names: object = None  # the patterns that gave `joint_ids`


class Actions(Record):
    JointPositionAction: Action


class Asset(Record, extra="ignore"):
    joint_ids: JointIds = None


class Params(Record):
    command_name: str | None = None
    period: Annotated[float, within(CLOCK_PERIOD, "s")] | None = None
    asset_cfg: Asset = Asset()


class Term(Record):
    params: Params | None = None
    scale: float | tuple[float, ...] | None = None
    clip: Ends | None = None
    history_length: Annotated[int, Field(ge=0, le=MOST_HISTORY)] | None = None


class Switches(Record, extra="ignore"):
    scale_first: bool = False
    use_gym_history: bool = False


class Mimic(Record, extra="ignore"):
    """One state in the robot's `config/config.yaml`. Its paths start from the folder above that."""

    policy_dir: str
    motion_file: str
    fps: float | None = None
    time_start: float = 0.0
    time_end: float | None = None


class Config(Record):
    joint_ids_map: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
    step_dt: Annotated[float, within(CONTROL_DT, "s")]
    stiffness: tuple[float, ...]
    damping: tuple[float, ...]
    default_joint_pos: tuple[float, ...]
    commands: Commands | None = None
    actions: Actions
    observations: dict[str, object]


def translate(keys: Keys, source: Source) -> Keys:
    config = validated(Config, keys)
    if len(set(config.joint_ids_map)) < len(config.joint_ids_map):
        raise ValueError("joint_ids_map names a motor twice")
    model = source.compile_model()
    joints = motor_joints(model, config.joint_ids_map)
    policy = source.policy or _exported_policy(source.path)
    control_dt = source.control_dt or config.step_dt
    described: Keys = {
        "policy": policy,
        "control_dt": control_dt,
        "sim_dt": sim_dt_for(control_dt),
        "imu": imu_site(model),
        "joints": joints,
        "action": _action(config, joints),
        "observation": _observation(_only_group(config.observations), joints, control_dt, policy),
    }
    if config.commands and config.commands.base_velocity:
        ranges = config.commands.base_velocity.ranges
        command = {"x": ranges.lin_vel_x, "y": ranges.lin_vel_y, "yaw": ranges.ang_vel_z}
        described["task"] = {"command": command}
    if any(name.startswith("motion_") for name in _only_group(config.observations)):
        motors = dict(sorted(zip(config.joint_ids_map, joints, strict=True)))
        anchor = body_of(model, motors[max(number for number in motors if number <= WAIST)])
        tracking = {"kind": "tracking", "anchor": anchor, "joints": [*motors.values()]}
        described["task"] = tracking | _clip(source.path.resolve())
    return described


def _clip(config: Path) -> Keys:
    """What the state that plays this policy says of its clip, if there is one."""
    for folder in config.parents:
        if not (machine := folder / "config" / "config.yaml").is_file():
            continue
        with naming(machine):
            states = read_yaml(machine).get("FSM")
            for name, keys in states.items() if isinstance(states, dict) else ():
                if isinstance(keys, dict) and "motion_file" in keys:
                    state = validated(Mimic, keys, f"FSM.{name}")
                    if (folder / state.policy_dir).resolve() in config.parents:
                        times = {"fps": state.fps, "start": state.time_start, "end": state.time_end}
                        return {"motion": (folder / state.motion_file).resolve(), **times}
    return {}


def configs_of(policy: Path) -> list[Path]:
    """A run exports its policy twice, as `policy.onnx` and as `policy.pt`."""
    config = policy.parent.parent / "params" / "deploy.yaml"
    is_exported = policy.parent.name == "exported" and policy.stem == "policy"
    return [config] if is_exported and config.is_file() else []


def _exported_policy(config: Path) -> Path | None:
    policy = config.resolve().parent.parent / "exported" / "policy.onnx"
    return policy if policy.is_file() else None


def _by_motor(key: str, values: Sequence[Item], config: Config) -> list[Item]:
    """From the motors' order to the policy's."""
    return [values[place] for place in places(key, config.joint_ids_map, len(values))]


def _chosen(key: str, ids: JointIds, joints: list[str]) -> list[str]:
    if isinstance(ids, slice):
        if not all(isinstance(end, int | None) for end in (ids.start, ids.stop, ids.step)):
            raise ValueError(f"{key} must be a slice of whole numbers")
        if ids.step == 0 or not joints[ids]:
            raise ValueError(f"{key} is a slice that holds none of the {len(joints)} joints")
        return joints[ids]
    if ids and max(ids) >= len(joints):
        raise ValueError(f"{key} has {max(ids)}, and there are only {len(joints)} joints")
    return [joints[index] for index in ids] if ids else joints


def _action(config: Config, joints: list[str]) -> Keys:
    given, key = config.actions.JointPositionAction, "actions.JointPositionAction"
    driven = _chosen(f"{key}.joint_ids", given.joint_ids, joints)
    default = config.default_joint_pos
    _check_count("default_joint_pos", default, joints)

    def for_all(name: str, values: Sequence[Item], others: Sequence[Item]) -> tuple[Item, ...]:
        """Its lists cover the driven joints, and ours cover all."""
        _check_count(f"{key}.{name}", values, driven)
        by_joint = dict(zip(joints, others, strict=True)) | dict(zip(driven, values, strict=True))
        return tuple(by_joint.values())

    def each(value: float | tuple[float, ...]) -> tuple[float, ...]:
        return value if isinstance(value, tuple) else (value,) * len(driven)

    scale = for_all("scale", each(1.0 if given.scale is None else given.scale), [0.0] * len(joints))
    offset = for_all("offset", each(given.offset or 0.0), default)
    unlimited = [(-math.inf, math.inf)] * len(joints)
    return {
        "scale": simplest(scale),
        "default": default,
        "offset": None if offset == default else offset,
        "kp": _by_motor("stiffness", config.stiffness, config),
        "kd": _by_motor("damping", config.damping, config),
        "target_clip": simplest(for_all("clip", given.clip, unlimited)) if given.clip else None,
        "joints": None if driven == joints else driven,
    }


def _check_count(key: str, values: Sequence[object], joints: list[str]) -> None:
    if len(values) != len(joints):
        raise ValueError(f"{key} has {len(values)} items, for {len(joints)} joints")


def _only_group(observations: Keys) -> Keys:
    """Its terms stand alone, or in a group for each input of the network."""
    groups = {
        name: group
        for name, group in observations.items()
        if isinstance(group, dict) and name not in TERMS and group.keys() & {*TERMS, *SWITCHES}
    }
    if not groups:
        return observations
    if len(observations) > 1:
        raise ValueError(
            f"observations has the groups {', '.join(observations)}, and only a policy with one "
            "input is supported"
        )
    return next(iter(groups.values()))


def _observation(group: Keys, joints: list[str], control_dt: float, policy: Path | None) -> Keys:
    switches = validated(Switches, group, "observations")
    terms: dict[str, Term] = {}
    subsets, clock = {}, None
    for name in (name for name in group if name not in SWITCHES):
        ours = known_term("term in observations", name, TERMS)
        if ours in terms:
            raise ValueError(f"observations has {name} and another term that reads the same")
        terms[ours] = validated(Term, group[name], f"observations.{name}")
        params = terms[ours].params or Params()
        read = _chosen(f"joint_ids of {name}", params.asset_cfg.joint_ids, joints)
        if read != joints and ours.startswith("joint_"):
            subsets[ours] = read
        if ours == "clock":
            clock = _clock(name, params.period, control_dt, policy)
    if not terms:
        raise ValueError("observations has no term")
    history = {name: term.history_length or 1 for name, term in terms.items()}
    is_even = len(set(history.values())) == 1
    if switches.use_gym_history and not is_even:
        raise ValueError("use_gym_history needs the same history_length for every term")
    scales = {name: term.scale for name, term in terms.items() if term.scale not in (None, ())}
    scales = {name: simplest(s) if isinstance(s, tuple) else s for name, s in scales.items()}
    return {
        "terms": list(terms),
        "scale": {name: scale for name, scale in scales.items() if scale != 1},
        "clip": {name: term.clip for name, term in terms.items() if term.clip},
        "scale_first": switches.scale_first and _scales_first(group, terms),
        "joints": subsets,
        "history": max(history.values()) if is_even else history,
        "layout": "step" if switches.use_gym_history else "term",
        "clock": clock,
    }


def _scales_first(group: Keys, terms: dict[str, Term]) -> bool:
    """The switch only reaches the terms below it, and only matters to those with a clip."""
    names = list(group)
    clipped = [name for name in names if name in TERMS and terms[TERMS[name]].clip]
    below = {names.index(name) > names.index("scale_first") for name in clipped}
    if len(below) > 1:
        raise ValueError("scale_first stands between terms with a clip. Put it above them all.")
    return True in below


def _clock(name: str, period: float | None, control_dt: float, policy: Path | None) -> Keys:
    """unitree_rl_mjlab's clock rests while the robot stands. Its networks list their terms."""
    if period is None:
        raise ValueError(f"The key observations.{name}.params.period is missing")
    is_onnx = policy is not None and policy.suffix.lower() == ".onnx" and policy.is_file()
    is_mjlab = policy is not None and is_onnx and "observation_names" in read_metadata(policy)
    return {
        "period": period,
        "offsets": [round(_FIRST_TICK * control_dt / period, 12)],
        "rest_below": REST_BELOW if name == "gait_phase_my" or is_mjlab else 0.0,
    }
