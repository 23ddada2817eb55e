"""What the readers of trainers' files share, and what the user gives beside such a file."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import mujoco
from pydantic import BaseModel, ConfigDict, Field

from robust_gym.core.checks import MissingArgumentError, check_choice
from robust_gym.robots.io.description import CONTROL_DT
from robust_gym.robots.io.model_files import Mount, read_model
from robust_gym.robots.io.validation import refuse_a_camera
from robust_gym.robots.model.motors import check_joints, movable_joints

Keys = dict[str, object]
Item = TypeVar("Item")
Count = Annotated[int, Field(ge=1, le=1_000_000)]
_LONGEST_SIM_DT = 0.002  # s, as in the trainers' own MuJoCo loops
_GYROS = "imu_gyro", "imu_ang_vel"  # as Unitree's simulator and mjlab name the one that they read


class Record(BaseModel):
    """A part of a trainer's file. A key that it does not list is refused."""

    # Before 2.10, pydantic would warn of a key such as rl_sar's `model_name`.
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())


@dataclass(frozen=True)
class Source:
    """A file, and the arguments of `load` that take the place of its keys."""

    path: Path
    model: Path | None = None
    policy: Path | None = None
    control_dt: float | None = None
    motion: Path | None = None
    fps: float | None = None

    def arguments(self) -> Keys:
        return {
            key: value for key, value in vars(self).items() if key != "path" and value is not None
        }

    def given(self) -> Keys:
        """As the keys of a description."""
        keys = self.arguments()
        clip = {key: keys.pop(key) for key in ("motion", "fps") if key in keys}
        return keys | {"task": clip} if clip else keys

    def compile_model(self, is_floating: bool = True) -> mujoco.MjModel:
        """For a format that names no model."""
        if self.model is None:
            raise MissingArgumentError(
                "It names no model.", "Give the robot's MJCF or URDF file {model}."
            )
        return read_model(self.model, mount=Mount(is_floating)).compile()


def simplest(values: tuple[Item, ...]) -> Item | tuple[Item, ...]:
    """One value for all, where they are equal."""
    return values[0] if len(set(values)) == 1 else values


def sim_dt_for(control_dt: float) -> float:
    CONTROL_DT.check("control_dt, in seconds,", control_dt)
    return round(control_dt / math.ceil(round(control_dt / _LONGEST_SIM_DT, 6)), 12)


def unprefixed(name: str) -> str:
    """A scene puts a prefix on the names of a robot that is attached to it, such as `robot/`."""
    return name.rpartition("/")[2]


def plain_name(joint: str) -> str:
    """Without the parts in which models of one robot differ."""
    return unprefixed(joint).removesuffix("_joint")


def joints_in(model: mujoco.MjModel, names: Iterable[str]) -> list[str]:
    """The model's names for a trainer's joints. One that it lacks, or has twice, stays as it is."""
    joints = movable_joints(model)
    found = []
    for name in names:
        matches = [joint for joint in joints if name in (joint, unprefixed(joint))]
        found.append(matches[0] if len(matches) == 1 else name)
    return found


def known_term(what: str, name: str, terms: Mapping[str, str]) -> str:
    """Our name for one of a trainer's `terms`."""
    if name not in terms:
        refuse_a_camera(name)
    return terms[check_choice(what, name, terms)]


def body_of(model: mujoco.MjModel, joint: str) -> str:
    check_joints("the config", [joint], movable_joints(model))
    return str(model.body(model.joint(joint).bodyid[0]).name)


def body_in(model: mujoco.MjModel, name: str) -> str:
    """The model's name for a trainer's body, which may have a scene's prefix there."""
    bodies = (str(model.body(index).name) for index in range(model.nbody))
    return next((body for body in bodies if unprefixed(body) == name), name)


def imu_site(model: mujoco.MjModel) -> str | None:
    """That of the gyro with a trainer's name, or of the only gyro, or else the site `imu`."""
    sensors = (model.sensor(index) for index in range(model.nsensor))
    gyros = {
        unprefixed(sensor.name): str(model.site(sensor.objid[0]).name)
        for sensor in sensors
        if sensor.type[0] == mujoco.mjtSensor.mjSENS_GYRO
    }
    for name in _GYROS:
        if name in gyros:
            return gyros[name]
    if len(gyros) == 1:
        return next(iter(gyros.values()))
    sites = (str(model.site(index).name) for index in range(model.nsite))
    return next((site for site in sites if unprefixed(site) == "imu"), None)
