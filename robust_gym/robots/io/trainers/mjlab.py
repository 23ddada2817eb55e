"""The metadata that mjlab writes into an ONNX file. It has no control period."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import mujoco
import onnx
from google.protobuf.message import DecodeError
from pydantic import BeforeValidator, Field, FiniteFloat

from robust_gym.core.checks import MissingArgumentError
from robust_gym.robots.io.description import MOST_HISTORY
from robust_gym.robots.io.trainers.source import (
    Keys,
    Record,
    Source,
    body_in,
    imu_site,
    joints_in,
    known_term,
    sim_dt_for,
)
from robust_gym.robots.io.validation import MOST_BYTES, validated
from robust_gym.robots.model.motors import actuated_joints, check_joints, motor_at, movable_joints

MARKS = "observation_names", "joint_stiffness"
TERMS = {
    "base_lin_vel": "base_lin_vel",
    "base_ang_vel": "base_ang_vel",
    "projected_gravity": "projected_gravity",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "actions": "last_action",
    "command": "command",
    "motion_anchor_pos_b": "motion_anchor_pos",
    "motion_anchor_ori_b": "motion_anchor_ori",
}


def _split(separator: str) -> BeforeValidator:
    def split(text: object) -> list[str]:
        if not isinstance(text, str):
            raise ValueError(f"must be text with {separator!r} between its items")
        if len(text) > MOST_BYTES:
            raise ValueError(f"is past the limit of {MOST_BYTES:,} letters")
        return [item.strip() for item in text.split(separator)]

    return BeforeValidator(split)


Names = Annotated[tuple[str, ...], _split(",")]
Numbers = Annotated[tuple[FiniteFloat, ...], _split(",")]
Scales = Annotated[tuple[Annotated[tuple[FiniteFloat, ...], _split(";")], ...], _split(",")]
Clips = Annotated[tuple[Annotated[tuple[float, float], _split(";")], ...], _split(",")]
Lengths = Annotated[tuple[Annotated[int, Field(ge=0, le=MOST_HISTORY)], ...], _split(",")]


class Metadata(Record, extra="ignore"):
    """What a policy states of its wiring. A key that it leaves out is empty.

    The names and the default pose cover all the joints. The gains and the action's scale cover
    those that have a motor, or are one number for all.
    """

    joint_names: Names = ()
    joint_stiffness: Numbers = ()
    joint_damping: Numbers = ()
    default_joint_pos: Numbers = ()
    action_scale: Numbers = ()
    observation_names: Names = ()
    observation_terms_scale: Scales = ()
    observation_terms_clip: Clips = ()
    observation_terms_history_length: Lengths = ()
    observation_terms_flatten_history_dim: Numbers = ()
    observation_history_lengths: Lengths = ()  # as BeyondMimic has them
    anchor_body_name: str = ""
    body_names: str = ""
    command_names: str = ""
    run_path: str = ""


class _WholeMetadata(Metadata, extra="forbid"):
    """Enough to wire a policy by, with nothing that we do not know."""

    joint_names: Names
    joint_stiffness: Numbers
    joint_damping: Numbers
    default_joint_pos: Numbers
    action_scale: Numbers
    observation_names: Names


def read_metadata(path: Path) -> Keys:
    try:
        network = onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"It is not an ONNX file: {error}") from error
    return {entry.key: entry.value for entry in network.metadata_props}


def parse(keys: Mapping[str, object], kind: type[Metadata] = Metadata) -> Metadata:
    own = {key: value for key, value in keys.items() if not str(key).startswith("pkg.")}  # torch's
    metadata = validated(kind, own)
    lengths = metadata.observation_terms_history_length or metadata.observation_history_lengths
    metadata = metadata.model_copy(update={"observation_terms_history_length": lengths})
    count = len(metadata.observation_names)
    for key, values in metadata:
        if key.startswith("observation_terms_") and values and len(values) != count:
            raise ValueError(f"{key} has {len(values)} items, for {count} terms")
    return metadata


def are_gains(kp: float, kd: float, has_a_servo: bool) -> bool:
    """mjlab copies two numbers from a joint's last actuator, whether or not that is a servo.

    A torque motor gives 1 and -0, a DC motor its resistance and -0, and a velocity actuator its
    own gain twice. A servo gives -0 only if it is the model's own, and is damped by its joint.
    """
    is_minus_zero = kd == 0 and math.copysign(1, kd) < 0
    is_a_motor = (kp == 1 and kd == 0) or (is_minus_zero and not has_a_servo)
    return not is_a_motor and kp != kd


def translate(keys: Keys, source: Source) -> Keys:
    metadata = parse(keys, _WholeMetadata)
    observation = _observation(metadata)
    model = source.compile_model()
    if source.control_dt is None:
        raise MissingArgumentError(
            "mjlab does not record the control period.",
            "Give it {control_dt}, in seconds: your task's timestep times its decimation, which is "
            "0.02 in mjlab's own.",
        )
    joints = joints_in(model, metadata.joint_names)
    check_joints("joint_names", joints, movable_joints(model))
    return {
        "policy": source.path.resolve(),
        "sim_dt": sim_dt_for(source.control_dt),
        "imu": imu_site(model),
        "joints": joints,
        "action": _action(metadata, joints, model),
        "observation": observation,
        "task": _task(metadata, source, model),
    }


def _task(metadata: Metadata, source: Source, model: mujoco.MjModel) -> Keys:
    """A tracking policy holds its clip."""
    if not metadata.anchor_body_name:
        return {}
    anchor = body_in(model, metadata.anchor_body_name)
    return {"kind": "tracking", "motion": source.path.resolve(), "anchor": anchor}


def _action(metadata: Metadata, joints: list[str], model: mujoco.MjModel) -> Keys:
    """The policy observes a passive joint, and no gain acts on it."""
    driven = _driven(joints, len(metadata.joint_stiffness), model)
    scale = by_joint("action_scale", metadata.action_scale, driven)
    kp = by_joint("joint_stiffness", metadata.joint_stiffness, driven)
    written_kd = by_joint("joint_damping", metadata.joint_damping, driven)
    kd = {name: _damping(name, kp[name], written_kd[name], model) for name in driven}
    return {
        "scale": [scale.get(name, 0.0) for name in joints],
        "default": metadata.default_joint_pos,
        "kp": [kp.get(name, 0.0) for name in joints],
        "kd": [kd.get(name, 0.0) for name in joints],
        "joints": None if driven == joints else driven,
    }


def _driven(joints: list[str], gains: int, model: mujoco.MjModel) -> list[str]:
    """Where there are fewer `gains` than joints, only the model tells which have a motor."""
    if gains == len(joints):
        return joints
    actuated = actuated_joints(model)
    driven = [name for name in joints if name in actuated]
    if gains not in (1, len(driven)):
        raise ValueError(
            f"joint_stiffness has {gains} numbers for {len(joints)} joint_names, and the model "
            "does not tell which joints are passive. Give a model with the actuators that the "
            "policy was trained with, such as mjlab's export-scene writes."
        )
    return driven


def by_joint(key: str, values: Sequence[float], joints: Sequence[str]) -> dict[str, float]:
    if len(values) == 1:
        return dict.fromkeys(joints, values[0])
    if len(values) != len(joints):
        raise ValueError(f"{key} has {len(values)} numbers, for {len(joints)} joints")
    return dict(zip(joints, values, strict=True))


def _damping(joint: str, kp: float, kd: float, model: mujoco.MjModel) -> float:
    """N m s/rad. The metadata leaves out a servo's damping if that is in its joint."""
    motor = motor_at(model, joint)
    if not are_gains(kp, kd, has_a_servo=motor.kp > 0):
        raise ValueError(
            f"The metadata gives {joint!r} a joint_stiffness of {kp:g} and a joint_damping of "
            f"{kd:g}, which are not its gains: mjlab records those only for position actuators. "
            "Describe the robot in a TOML file, with the kp and kd of your actuators' config."
        )
    if kd == 0 and motor.kp > 0 and motor.kd == 0:
        return float(model.dof_damping[model.joint(joint).dofadr[0]])
    return kd


def _observation(metadata: Metadata) -> Keys:
    names = metadata.observation_names
    terms = [known_term("term in observation_names", name, TERMS) for name in names]
    if len(set(terms)) < len(terms):
        raise ValueError("observation_names has a term twice")
    scales = zip(terms, metadata.observation_terms_scale, strict=False)  # each may be empty
    clips = zip(terms, metadata.observation_terms_clip, strict=False)
    lengths = zip(terms, metadata.observation_terms_history_length, strict=False)
    history = {term: length for term, length in lengths if length > 1}
    for term, is_flat in zip(terms, metadata.observation_terms_flatten_history_dim, strict=False):
        if term in history and not is_flat:
            raise ValueError(
                f"observation_terms_flatten_history_dim is off for {term}. Describe the robot in "
                "a TOML file, whose observation.layout says how a history is grouped."
            )
    return {
        "terms": terms,
        "scale": {term: scale for term, scale in scales if set(scale) != {1}},
        "clip": {term: ends for term, ends in clips if ends != (-math.inf, math.inf)},
        "history": history or 1,
    }
