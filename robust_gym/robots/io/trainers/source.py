"""A trainer's file as plain data, and what the user gives beside it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import mujoco
import onnx
import yaml
from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict

from robust_gym.robots.io.model_files import read_model

Keys = dict[str, object]
Item = TypeVar("Item")
_LONGEST_SIM_DT = 0.002  # s, as in the trainers' own MuJoCo loops
_PYTHON = "tag:yaml.org,2002:python/"


class Record(BaseModel):
    """A part of a trainer's file. A key that it does not list is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class Source:
    """A file, and the arguments of `load` that take the place of its keys."""

    path: Path
    model: Path | None = None
    policy: Path | None = None
    control_dt: float | None = None

    def given(self) -> Keys:
        keys = {"model": self.model, "policy": self.policy, "control_dt": self.control_dt}
        return {key: value for key, value in keys.items() if value is not None}

    def needed_model(self) -> Path:
        """For a format that names no model."""
        if self.model is None:
            raise ValueError("It names no model. Give the robot's MJCF or URDF file as `model`.")
        return self.model

    def compile_model(self) -> mujoco.MjModel:
        return read_model(self.needed_model()).compile()


def simplest(values: tuple[Item, ...]) -> Item | tuple[Item, ...]:
    """One value for all, where they are equal."""
    return values[0] if len(set(values)) == 1 else values


def sim_dt_for(control_dt: float) -> float:
    return round(control_dt / math.ceil(round(control_dt / _LONGEST_SIM_DT, 6)), 12)


@dataclass(frozen=True)
class Tagged:
    """Stands for an object that a YAML tag would have built. No key takes one as its value."""

    tag: str

    def __repr__(self) -> str:
        return self.tag.replace(_PYTHON, "!!python/")


class _Loader(yaml.SafeLoader):
    def construct_tagged(self, tag: str, node: yaml.Node) -> object:
        if isinstance(node, yaml.SequenceNode):
            if tag == f"{_PYTHON}tuple":
                return self.construct_sequence(node, deep=True)
            if tag == f"{_PYTHON}object/apply:builtins.slice" and len(node.value) == 3:
                return slice(*self.construct_sequence(node, deep=True))
        return Tagged(tag)

    def construct_table(self, node: yaml.MappingNode) -> object:
        """Trainers' parsers disagree on which of two equal keys counts."""
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise ValueError(f"The key {key.value!r} is given twice")
        return self.construct_mapping(node, deep=True)


_Loader.add_multi_constructor("", _Loader.construct_tagged)
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_table)


def read_yaml(path: Path) -> Keys:
    """Nothing that a tag names is imported or run."""
    try:
        data = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise ValueError(f"It is not valid YAML: {cause}") from error
    return data if isinstance(data, dict) else {}


def read_metadata(path: Path) -> Keys:
    try:
        network = onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"It is not an ONNX file: {error}") from error
    return {entry.key: entry.value for entry in network.metadata_props}
