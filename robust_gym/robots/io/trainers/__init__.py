"""Trainers' own files, as they are. Each format is one module, and is known by its keys."""

from collections.abc import Callable
from typing import NamedTuple

from robust_gym.robots.io.description import Description
from robust_gym.robots.io.trainers import mjlab, rl_sar, unitree_rl_gym, unitree_rl_lab
from robust_gym.robots.io.trainers.source import Keys, Source, read_metadata, read_yaml
from robust_gym.robots.io.validation import validated


class Format(NamedTuple):
    """A file with any of `marks` among its keys, or its tables' keys, is in this format."""

    name: str
    marks: tuple[str, ...]
    translate: Callable[[Keys, Source], Keys]


FORMATS = (
    Format("unitree_rl_gym", ("kps", "control_decimation"), unitree_rl_gym.translate),
    Format("unitree_rl_lab or _mjlab", ("joint_ids_map", "step_dt"), unitree_rl_lab.translate),
    Format("mjlab", ("observation_names", "joint_stiffness"), mjlab.translate),
    Format("rl_sar", ("rl_kp", "model_name"), rl_sar.translate),
)
READERS = {".yaml": read_yaml, ".yml": read_yaml, ".onnx": read_metadata}


def read_config(source: Source) -> Description:
    keys = READERS[source.path.suffix.lower()](source.path)
    names = set(keys).union(*(table for table in keys.values() if isinstance(table, dict)))
    for known in FORMATS:
        if names.intersection(known.marks):
            return validated(Description, known.translate(keys, source) | source.given())
    listed = "; ".join(f"{known.name} has {known.marks[0]}" for known in FORMATS)
    raise ValueError(
        f"It does not say how a robot is wired, in a format that we know ({listed}). "
        "Describe the robot in a TOML file."
    )
