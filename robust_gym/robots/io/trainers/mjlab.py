"""The metadata that mjlab writes into an ONNX file. It has no control period."""

import math
from typing import Annotated

import mujoco
from pydantic import BeforeValidator

from robust_gym._checks import check_choice
from robust_gym.robots.io.trainers.source import Keys, Record, Source, sim_dt_for
from robust_gym.robots.io.validation import validated

TERMS = {
    "base_lin_vel": "base_lin_vel",
    "base_ang_vel": "base_ang_vel",
    "projected_gravity": "projected_gravity",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "actions": "last_action",
    "command": "command",
}
IMU_SENSORS = "imu_lin_vel", "imu_ang_vel"  # its terms read these


def _split(separator: str) -> BeforeValidator:
    return BeforeValidator(lambda text: [item.strip() for item in str(text).split(separator)])


Names = Annotated[tuple[str, ...], _split(",")]
Numbers = Annotated[tuple[float, ...], _split(",")]
Lists = Annotated[tuple[Annotated[tuple[float, ...], _split(";")], ...], _split(",")]


class Metadata(Record):
    joint_names: Names
    joint_stiffness: Numbers
    joint_damping: Numbers
    default_joint_pos: Numbers
    action_scale: Numbers
    observation_names: Names
    observation_terms_scale: Lists | None = None
    observation_terms_clip: Lists | None = None
    observation_terms_history_length: Numbers | None = None
    observation_terms_flatten_history_dim: str = ""  # a network that is not flat will not fit
    command_names: str = ""
    run_path: str = ""


def translate(keys: Keys, source: Source) -> Keys:
    for name in str(keys.get("observation_names", "command")).split(","):
        check_choice("term in observation_names", name.strip(), TERMS)
    own = {key: value for key, value in keys.items() if not key.startswith("pkg.")}  # torch's
    metadata = validated(Metadata, own)
    model = source.compile_model()
    if source.control_dt is None:
        raise ValueError(
            "mjlab does not record the control period. Give it as `control_dt`, in seconds: "
            "your task's timestep times its decimation, which is 0.02 in mjlab's own."
        )
    return {
        "policy": source.path.resolve(),
        "sim_dt": sim_dt_for(source.control_dt),
        "imu": _imu_site(model),
        "joints": metadata.joint_names,
        "action": {
            "scale": metadata.action_scale,
            "default": metadata.default_joint_pos,
            "kp": metadata.joint_stiffness,
            "kd": metadata.joint_damping,
        },
        "observation": _observation(metadata),
    }


def _imu_site(model: mujoco.MjModel) -> str | None:
    sensors = (model.sensor(index) for index in range(model.nsensor))
    for sensor in sensors:
        if sensor.name in IMU_SENSORS and sensor.objtype[0] == mujoco.mjtObj.mjOBJ_SITE:
            return str(model.site(sensor.objid[0]).name)
    return None


def _observation(metadata: Metadata) -> Keys:
    terms = [TERMS[name] for name in metadata.observation_names]
    scales = metadata.observation_terms_scale or ((1.0,),) * len(terms)
    clips = metadata.observation_terms_clip or ((-math.inf, math.inf),) * len(terms)
    lengths = metadata.observation_terms_history_length or (1.0,) * len(terms)
    for key, values in ("scale", scales), ("clip", clips), ("history_length", lengths):
        if len(values) != len(terms):
            raise ValueError(
                f"observation_terms_{key} has {len(values)} items, for {len(terms)} terms"
            )
    return {
        "terms": terms,
        "scale": {term: s for term, s in zip(terms, scales, strict=True) if set(s) != {1}},
        "clip": {t: c for t, c in zip(terms, clips, strict=True) if not all(map(math.isinf, c))},
        "history": {term: int(n) for term, n in zip(terms, lengths, strict=True) if n > 1} or 1,
    }
