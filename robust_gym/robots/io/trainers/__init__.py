"""Trainers' own files, as they are. Each format is one module, and is known by its keys."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from robust_gym.policies.files import FilePolicy
from robust_gym.robots.io.description import Description
from robust_gym.robots.io.trainers import isaac_lab, mjlab, rl_sar, unitree_rl_gym, unitree_rl_lab
from robust_gym.robots.io.trainers.agreement import check_agreement, differences
from robust_gym.robots.io.trainers.source import Keys, Source
from robust_gym.robots.io.trainers.yaml_file import read_yaml
from robust_gym.robots.io.validation import merged, naming, validated
from robust_gym.robots.model.compiled import CompiledRobot


class Format(NamedTuple):
    """A file with any of `marks` among its keys, or its tables' keys, is in this format.

    Attributes:
        configs_of: Finds the configs that belong to a policy's file, by the trainer's folders.
    """

    name: str
    marks: tuple[str, ...]
    translate: Callable[[Keys, Source], Keys]
    configs_of: Callable[[Path], list[Path]] = lambda policy: []


FORMATS = (
    Format(
        "unitree_rl_gym",
        ("kps", "control_decimation"),
        unitree_rl_gym.translate,
        unitree_rl_gym.configs_of,
    ),
    Format(
        "unitree_rl_lab or _mjlab",
        ("joint_ids_map", "step_dt"),
        unitree_rl_lab.translate,
        unitree_rl_lab.configs_of,
    ),
    Format(
        "Isaac Lab", ("env_spacing", "articulations"), isaac_lab.translate, isaac_lab.configs_of
    ),
    Format("mjlab", mjlab.MARKS, mjlab.translate),
    Format("rl_sar", ("rl_kp", "model_name"), rl_sar.translate, rl_sar.configs_of),
)
READERS = {".yaml": read_yaml, ".yml": read_yaml, ".onnx": mjlab.read_metadata}
# Keys of `action` that describe the machine, and not the policy.
_OF_THE_MOTORS = ("torque_limit", "speed_limit", "stall_torque", "torque_table", "armature")
_IN_A_RUN = ("params/deploy.yaml", isaac_lab.ENV, "config.yaml")  # the first is what ships


def config_in(run: Path) -> Path:
    for name in _IN_A_RUN:
        if (run / name).is_file():
            return run / name
    raise FileNotFoundError(
        f"The folder {run} is no trainer's run: it has no {' or '.join(_IN_A_RUN)}"
    )


def read_config(source: Source) -> Description:
    keys = READERS[source.path.suffix.lower()](source.path)
    names = set(keys).union(*(table for table in keys.values() if isinstance(table, dict)))
    for known in FORMATS:
        if names.intersection(known.marks):
            return validated(Description, merged(known.translate(keys, source), source.given()))
    listed = "; ".join(f"{known.name} has {known.marks[0]}" for known in FORMATS)
    raise ValueError(
        f"It does not say how a robot is wired, in a format that we know ({listed}). "
        "Describe the robot in a TOML file."
    )


def own_description(network: FilePolicy, given: CompiledRobot) -> Description | None:
    """How a policy's own files wire it, on the machine of `given` and with its task.

    Those files are the config that belongs to it in a trainer's folder, or else its metadata.
    Returns None if it has neither, or only metadata that agrees with `given`, which may say more.
    """
    policy, metadata, like = network.path.expanduser(), network.metadata, given.description
    config = _config_of(policy) if policy.is_file() else None  # a network in training has no file
    with naming(config or policy):
        if config is not None:
            own = read_config(Source(config, like.model, policy.resolve()))
        elif differences(given, metadata):
            source = Source(policy, like.model, policy.resolve(), like.control_dt)
            own = validated(Description, mjlab.translate(dict(metadata), source) | source.given())
            own = own.model_copy(update={"imu": like.imu or own.imu})  # metadata names none
        else:
            return None
        if own.task.kind != like.task.kind and ":" not in like.task.kind:
            raise ValueError(f"Its task is {own.task.kind!r}, and the robot's {like.task.kind!r}")
        own = _on_the_machine(own, given)
        check_agreement(CompiledRobot(own, given.is_floating), metadata)
    return own


def _config_of(policy: Path) -> Path | None:
    """A link is followed only if no config belongs to the place where it lies."""
    for place in policy.parent.resolve() / policy.name, policy.resolve():
        found = [config for known in FORMATS for config in known.configs_of(place)]
        if len(found) > 1:
            raise ValueError(f"{found[0]} and {found[1]} both wire {policy}. Keep only one.")
        if found:
            return found[0]
    return None


def _on_the_machine(own: Description, given: CompiledRobot) -> Description:
    """Two policies must meet the same motors, start, physics and task."""
    like, limits = given.description, {}
    for key in _OF_THE_MOTORS:
        limit = getattr(like.action, key)
        if isinstance(limit, tuple) and len(limit) > 1:
            by_joint = dict(zip(given.joints, limit, strict=True))
            lacking = [name for name in own.joints or () if name not in by_joint]
            if lacking:
                raise ValueError(f"It drives {lacking[0]!r}, for which the robot has no {key}")
            limit = tuple(by_joint[name] for name in own.joints or ())
        limits[key] = limit
    kept = {key: getattr(like, key) for key in ("task", "keyframe", "obstacles", "modules")}
    if own.task.anchor != like.task.anchor and own.task.kind == like.task.kind:
        kept["task"] = like.task.model_copy(update={"anchor": own.task.anchor})  # it wires inputs
    if own.control_dt == like.control_dt:
        kept["sim_dt"] = like.sim_dt
    return own.model_copy(update=kept | {"action": own.action.model_copy(update=limits)})
