"""From a file, in any format that we know, to a robot."""

from pathlib import Path

from robust_gym.core.checks import MissingArgumentError
from robust_gym.core.expressions import called
from robust_gym.core.files import PathLike
from robust_gym.envs import ROBOTS
from robust_gym.robots.io import trainers
from robust_gym.robots.io.description import CONTROL_DT, Description
from robust_gym.robots.io.toml_file import read_toml
from robust_gym.robots.io.trainers.agreement import check_agreement
from robust_gym.robots.io.trainers.source import Source
from robust_gym.robots.io.validation import naming
from robust_gym.robots.robot import Robot

BUILT_IN = {name: Path(__file__).parent / name / f"{name}.toml" for name in ROBOTS.values()}
_ANY_ROBOTS = "deploy", "policy", "env"  # file names that say nothing of the robot


def load(
    source: PathLike,
    *,
    model: PathLike | None = None,
    policy: PathLike | None = None,
    control_dt: float | None = None,
    motion: PathLike | None = None,
    fps: float | None = None,
) -> Robot:
    """Read a robot from our TOML file, a trainer's YAML config or run folder, or mjlab's ONNX file.

    Args:
        source: The file or folder; or `"quadruped"` or `"arm"`, for the library's own robots.
        model: An MJCF or URDF file, in the place of any that `source` names.
        policy: An ONNX or TorchScript file, likewise.
        control_dt: Seconds between the policy's actions, likewise.
        motion: The clip that the policy follows, likewise.
        fps: That clip's frames in a second, likewise.
    """
    is_built_in = isinstance(source, str) and source in BUILT_IN
    path = BUILT_IN[str(source)] if is_built_in else Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"There is no file {path}. Give a robot's file, or 'quadruped' or 'arm'."
        )
    origin = source if is_built_in else path
    if path.is_dir():
        path = trainers.config_in(path)
    if control_dt is not None:
        control_dt = CONTROL_DT.check("control_dt, in seconds,", control_dt)
    files = Source(path, _absolute(model), _absolute(policy), control_dt, _absolute(motion), fps)
    with naming(path):
        description = _describe(files)
        name = description.model.stem if path.stem in _ANY_ROBOTS else path.stem
        robot = Robot(description, name)
    robot.made_by = made_by = called("robust_gym.robots:load", origin, **files.arguments())
    is_untrained = is_built_in and policy is None and not (path.parent / "policy.onnx").exists()
    if description.policy is not None and not is_untrained:
        metadata = robot.policy.metadata
        with naming(path):
            check_agreement(robot.compiled, metadata)
        robot.policy.fit(description.policy.name, robot.wiring.interface)
        robot.policy.made_by = made_by and made_by._replace(code=f"{made_by.code}.policy")
    return robot


def _absolute(file: PathLike | None) -> Path | None:
    return None if file is None else Path(file).expanduser().resolve()


def _describe(source: Source) -> Description:
    suffix = source.path.suffix.lower()
    if suffix == ".toml":
        return read_toml(source.path, source.given())
    if suffix in trainers.READERS:
        return trainers.read_config(source)
    raise MissingArgumentError(
        f"A robot is described by a file that ends in .toml, {', '.join(trainers.READERS)}.",
        "Give its MJCF or URDF file {model}, and its network {policy}.",
    )
