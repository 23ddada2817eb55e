"""A run of one of Isaac Lab's manager-based envs: `params/env.yaml`, or its IO descriptors."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.policies.files import load_policy
from robust_gym.robots.io.trainers import isaac_records as records
from robust_gym.robots.io.trainers.mjlab import read_metadata
from robust_gym.robots.io.trainers.source import (
    Keys,
    Source,
    body_in,
    joints_in,
    known_term,
    sim_dt_for,
    simplest,
    unprefixed,
)
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import Validated, naming, validated
from robust_gym.robots.model.motors import actuated_joints, breadth_first, motor_at

ENV, DESCRIPTORS = "params/env.yaml", "io_descriptors/IO_descriptors.yaml"
TERMS = {
    **{name: name for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "last_action")},
    **{name: name for name in ("joint_pos", "joint_pos_rel", "joint_vel", "height_scan")},
    "joint_vel_rel": "joint_vel",
    "joint_pos_rel_without_wheel": "joint_pos_rel",  # robot_lab's
    "root_quat_w": "base_quat",
    "generated_commands": "command",
    "gait_phase": "clock",  # unitree_rl_lab's
    "motion_anchor_pos_b": "motion_anchor_pos",  # BeyondMimic's
    "motion_anchor_ori_b": "motion_anchor_ori",
}
DRIVES = {
    "JointPositionAction": "position",
    "JointVelocityAction": "velocity",
    "JointEffortAction": "torque",
}
ACTUATORS = (
    *("ImplicitActuator", "IdealPDActuator", "DelayedPDActuator", "RemotizedPDActuator"),
    *("DCMotor", "DelayedImplicitActuator", "UnitreeActuator"),
)
TASKS = {"Velocity": "velocity", "Pose": "reach", "Motion": "tracking"}  # in a command's class
_UPRIGHT = {(1.0, 0.0, 0.0, 0.0): "wxyz", (0.0, 0.0, 0.0, 1.0): "xyzw"}  # Isaac Lab 2, and 3
_UNLIMITED = -math.inf, math.inf


def translate(keys: Keys, source: Source) -> Keys:
    run = source.path.resolve().parent.parent
    env, order = _read(keys, run)
    spawn, command = env.scene.robot.spawn, _only_command(env)
    if spawn.rigid_props and spawn.rigid_props.disable_gravity:
        raise ValueError("The robot was trained with disable_gravity, which we do not simulate")
    kind = _kind(command)
    model = source.compile_model(is_floating=kind != "reach")
    motors = {name: _actuator(name, keys) for name, keys in env.scene.robot.actuators.items()}
    order = joints_in(model, order) or breadth_first(model, actuated_joints(model))
    driven = [_matching("actuators", each.joint_names_expr, order) for each in motors.values()]
    joints = [name for name in order if any(name in names for names in driven)]
    pose = _by_joint("init_state.joint_pos", env.scene.robot.init_state.joint_pos, order)
    default = {name: pose.get(name, 0.0) for name in joints}

    agent = _beside(records.Agent, run / "params" / "agent.yaml") or records.Agent()
    policy = source.policy or next(filter(Path.is_file, _exported(run)), None)
    control_dt = source.control_dt or round(env.sim.dt * env.decimation, 12)
    action = _action(env, default, policy) | _motors(model, [*motors.values()], joints)
    _check_stiffness(action, joints)
    if agent.clip_actions:
        action["clip"] = -agent.clip_actions, agent.clip_actions
    return {
        "policy": policy,
        "control_dt": control_dt,
        "sim_dt": sim_dt_for(control_dt),
        "joints": joints,
        "action": action,
        "observation": _observation(env, agent, model, joints, kind),
        "task": _task(kind, command, model, run, policy) if command else {},
    }


def configs_of(policy: Path) -> list[Path]:
    """unitree_rl_lab's runs have a `deploy.yaml` too, which is what ships."""
    run = policy.parent.parent
    is_its_own = policy in _exported(run) and not (run / "params" / "deploy.yaml").is_file()
    return [run / ENV] if is_its_own and (run / ENV).is_file() else []


def _exported(run: Path) -> list[Path]:
    return [run / "exported" / name for name in ("policy.onnx", "policy.pt")]


def _beside(kind: type[Validated], path: Path) -> Validated | None:
    with naming(path):
        return validated(kind, read_yaml(path)) if path.is_file() else None


def _read(keys: Keys, run: Path) -> tuple[records.Env, Sequence[str]]:
    """The env, and its joints' order if there are descriptors to give that."""
    if "articulations" in keys:
        described = validated(records.Descriptors, keys)
        env = _beside(records.Env, run / ENV) or described.as_env()
        return env, described.articulations.robot.joint_names
    if "observations" not in keys:
        raise ValueError(
            "It is a direct env of Isaac Lab, which is wired in code. Describe it in a TOML file."
        )
    found = _beside(records.Descriptors, run / DESCRIPTORS)
    return validated(records.Env, keys), found.articulations.robot.joint_names if found else ()


def _matching(
    key: str, patterns: Sequence[str], joints: Sequence[str], in_their_order: bool = False
) -> list[str]:
    """The joints that regular expressions match. As in Isaac Lab, each must match some."""
    found: list[str] = []
    for pattern in patterns:
        try:
            fitting = [name for name in joints if re.fullmatch(pattern, unprefixed(name))]
        except re.error as error:
            raise ValueError(f"{key} has {pattern!r}, which is no pattern: {error}") from error
        if not fitting:
            raise ValueError(
                f"{key} has {pattern!r}, which matches no joint among {', '.join(joints)}. The "
                "model's joints must have the names that they had in training."
            )
        found += fitting
    return list(dict.fromkeys(found)) if in_their_order else [n for n in joints if n in found]


def _by_joint(key: str, given: object, joints: Sequence[str]) -> dict[str, Any]:
    """`given` is one value for all, or a table by pattern, or None."""
    table = given if isinstance(given, Mapping) else {".*": given}
    pairs = ((pattern, value) for pattern, value in table.items() if value is not None)
    return {name: value for pattern, value in pairs for name in _matching(key, [pattern], joints)}


def _actuator(name: str, keys: Keys) -> records.Actuator:
    kind = str(keys.get("class_type")).rpartition(":")[2]
    if "network_file" in keys or "ActuatorNet" in kind:
        raise ValueError(f"The actuator {name!r} is a learned {kind}, which we do not simulate")
    if kind not in ACTUATORS:
        raise ValueError(
            f"The actuator {name!r} is a {kind}, and we simulate only {', '.join(ACTUATORS)}"
        )
    return validated(records.Actuator, keys, f"scene.robot.actuators.{name}")


def _motors(
    model: mujoco.MjModel, actuators: Sequence[records.Actuator], joints: list[str]
) -> Keys:
    """The keys of `action` that describe the machine. What they leave out is the model's."""
    found: dict[str, dict[str, Any]] = {
        "kp": {name: motor_at(model, name).kp for name in joints},
        "kd": {name: motor_at(model, name).kd for name in joints},
    }
    for each in actuators:
        efforts = each.effort_limit, each.actuator_effort_limit, each.Y1
        speeds = [each.velocity_limit_sim, each.joint_velocity_limit]
        stall = each.saturation_effort
        if each.X1 and each.X2 and each.Y1 and each.X2 > each.X1:
            speeds, stall = [each.X2], each.Y1 * each.X2 / (each.X2 - each.X1)
        elif stall:  # in any other actuator, these two limit nothing
            speeds = [each.velocity_limit, each.actuator_velocity_limit]
        table = [(angle, torque) for angle, _, torque in each.joint_parameter_lookup]
        given: dict[str, Sequence[Any]] = {
            "kp": [each.stiffness],
            "kd": [each.damping],
            "armature": [each.armature],
            "torque_limit": [*efforts, each.effort_limit_sim, each.joint_effort_limit],
            "speed_limit": speeds,
            "stall_torque": [stall],
            "torque_table": [table or None],
        }
        own = _matching("actuators", each.joint_names_expr, joints)
        for key, values in given.items():
            tables = [_by_joint(f"an actuator's {key}", value, own) for value in values]
            for name in own:
                stated = [table[name] for table in tables if table.get(name, math.inf) != math.inf]
                if stated:
                    found.setdefault(key, {})[name] = min(stated)
    return found | {gain: simplest(tuple(found[gain].values())) for gain in ("kp", "kd")}


def _action(env: records.Env, default: dict[str, float], policy: Path | None) -> Keys:
    """A term of a class of the user's own is let pass only if the policy has no output for it."""
    joints, unknown = list(default), []
    scale, offset, clip, drives = (dict[str, Any]() for _ in range(4))
    for name, keys in env.actions.items():
        if keys is None:
            continue
        kind = records.bare_name(keys.get("class_type"))
        if kind not in DRIVES:
            unknown.append(f"{name!r} is a {kind}")
            continue
        term, key = validated(records.Action, keys, f"actions.{name}"), f"actions.{name}"
        own = _matching(key, term.joint_names, joints, term.preserve_order)
        drives |= dict.fromkeys(own, DRIVES[kind])
        scale |= dict.fromkeys(own, 1.0) | _by_joint(key, term.scale, own)
        clip |= _by_joint(key, term.clip, own)
        offset |= dict.fromkeys(own, 0.0)
        if kind == "JointEffortAction" or not term.use_default_offset:
            offset |= _by_joint(key, term.offset, own)
        elif kind == "JointPositionAction":
            offset |= {joint: default[joint] for joint in own}
    if unknown and (policy is None or load_policy(policy).output_size != len(drives)):
        raise ValueError(f"The action {unknown[0]}, and we simulate only {', '.join(DRIVES)}")
    offsets = default | offset
    others = {joint: drive for joint, drive in drives.items() if drive != "position"}
    return {
        "joints": None if list(drives) == joints else list(drives),
        "drive": others or "position",
        "scale": simplest(tuple(scale.get(joint, 0.0) for joint in joints)),
        "default": list(default.values()),
        "offset": None if offsets == default and not others else list(offsets.values()),
        "target_clip": simplest(tuple(clip.get(j, _UNLIMITED) for j in joints)) if clip else None,
    }


def _check_stiffness(action: dict[str, Any], joints: list[str]) -> None:
    """Isaac Lab applies it under every drive, and we do so only under a position's."""
    drives = action["drive"] if isinstance(action["drive"], dict) else {}
    for joint, kp in zip(joints, np.broadcast_to(action["kp"], len(joints)), strict=True):
        if kp and joint in drives:
            raise ValueError(
                f"{joint} has a {drives[joint]} drive and a stiffness, which must be 0"
            )


def _read_joints(key: str, entity: records.Entity, joints: list[str]) -> list[str]:
    if entity.joint_names:
        return _matching(key, entity.joint_names, joints, entity.preserve_order)
    if not isinstance(entity.joint_ids, tuple):
        return joints
    if max(entity.joint_ids, default=0) >= len(joints):
        raise ValueError(f"{key} has joint_ids past the {len(joints)} joints")
    return [joints[place] for place in entity.joint_ids]


def _policys_group(env: records.Env, agent: records.Agent) -> records.Group:
    groups = agent.obs_groups or {}
    names = groups.get("actor") or groups.get("policy") or ["policy"]
    if len(names) > 1:
        raise ValueError(
            f"The policy sees the groups {', '.join(names)}, and only one is supported"
        )
    check_choice("group of observations", names[0], env.observations)
    return validated(records.Group, env.observations[names[0]], f"observations.{names[0]}")


def _observation(
    env: records.Env, agent: records.Agent, model: mujoco.MjModel, joints: list[str], kind: str
) -> Keys:
    group = _policys_group(env, agent)
    found: dict[str, Any] = {"terms": [], "scale": {}, "clip": {}, "joints": {}, "history": {}}
    for name, keys in (group.model_extra or {}).items():
        if keys is None:
            continue
        key, function = f"observations.{name}", keys.get("func") if isinstance(keys, dict) else keys
        ours = known_term(f"function of {key}", records.bare_name(function), TERMS)
        ours = "goal_pose" if ours == "command" and kind == "reach" else ours
        term = validated(records.Term, keys, key)
        if ours in found["terms"]:
            raise ValueError(f"{key} and another term are both {ours}. Write a TOML file.")
        found["terms"].append(ours)
        steps = term if group.history_length is None else group
        if not (steps.flatten_history_dim and group.concatenate_terms):
            raise ValueError(f"{key} is not part of one flat array. Write a TOML file.")
        scale, read = term.scale, _read_joints(key, term.params.asset_cfg, joints)
        if term.params.wheel_asset_cfg and not isinstance(scale, tuple):
            wheels = _read_joints(key, term.params.wheel_asset_cfg, joints)
            scale = tuple(0.0 if joint in wheels else scale or 1.0 for joint in read)
        stated: Keys = {"scale": scale, "clip": term.clip, "history": steps.history_length or None}
        stated["joints"] = read if read != joints and ours.startswith("joint_") else None
        for table, value in stated.items():
            if value is not None:
                found[table][ours] = value
        if ours == "clock":
            found["clock"] = {"period": term.params.period}
        if ours == "height_scan":
            found["scan"] = _scan(env, term.params, model)
        if ours in ("goal_pose", "base_quat"):
            found["quaternion"] = _quaternion_order(env)
    return found | {"history": found["history"] or 1}


def _quaternion_order(env: records.Env) -> str:
    """A half turn in one order is upright in the other, so the rest of the scene must agree."""
    rot, others = env.scene.robot.init_state.rot, (env.scene.model_extra or {}).values()
    starts = [each.get("init_state") or {} for each in others if isinstance(each, dict)]
    rots = {
        rot,
        *(validated(records.Start, start, "init_state").rot for start in starts if "rot" in start),
    }
    if rot not in _UPRIGHT or len(rots & _UPRIGHT.keys()) > 1:
        raise ValueError(
            f"The robot's init_state.rot of {rot} and the scene's others do not show a "
            "quaternion's order. Write a TOML file."
        )
    return _UPRIGHT[rot]


def _scan(env: records.Env, params: records.Params, model: mujoco.MjModel) -> Keys:
    name = params.sensor_cfg.name
    scanner = validated(records.Scanner, (env.scene.model_extra or {}).get(name), f"scene.{name}")
    grid, is_level = scanner.pattern_cfg, scanner.attach_yaw_only or scanner.ray_alignment == "yaw"
    if grid.func != "grid_pattern" or not is_level:
        raise ValueError(f"scene.{name} must be a grid_pattern that turns with the yaw alone")
    return {
        "size": grid.size,
        "resolution": grid.resolution,
        "centre": scanner.offset.pos[:2],
        "fastest": "x" if grid.ordering == "xy" else "y",
        "body": body_in(model, scanner.prim_path.rpartition("/")[2]),
        "offset": params.offset,
    }


def _only_command(env: records.Env) -> records.Command | None:
    commands = {name: each for name, each in (env.commands or {}).items() if each}
    if len(commands) > 1:
        raise ValueError(f"It has the commands {', '.join(commands)}, and only one is supported")
    return next(iter(commands.values()), None)


def _kind(command: records.Command | None) -> str:
    if command is None:
        return "velocity"
    for word, kind in TASKS.items():
        if command.class_type.endswith(f"{word}Command"):
            return kind
    raise ValueError(f"Its command is a {command.class_type}. Write a task of your own for that.")


def _task(
    kind: str, command: records.Command, model: mujoco.MjModel, run: Path, policy: Path | None
) -> Keys:
    ranges = command.limit_ranges or command.ranges
    if kind == "velocity":
        axes = {"x": "lin_vel_x", "y": "lin_vel_y", "yaw": "ang_vel_z"}
        return {"command": {ours: ranges.get(theirs) for ours, theirs in axes.items()}}
    if kind == "reach":
        if command.make_quat_unique:
            raise ValueError("The command has make_quat_unique, which we do not simulate")
        goal = {axis.removeprefix("pos_"): ends for axis, ends in ranges.items()}
        return {"kind": kind, "site": body_in(model, command.body_name or ""), "goal": goal}
    trained_on = Path(command.motion_file or "")
    clips = [run / trained_on, run / "params" / trained_on.name, run / trained_on.name]
    if policy and policy.suffix == ".onnx" and "anchor_body_name" in read_metadata(policy):
        clips.append(policy)
    anchor = body_in(model, command.anchor_body_name or "")
    return {"kind": kind, "motion": next(filter(Path.is_file, clips), None), "anchor": anchor}
