"""From a file, in any format that we know, to a robot."""

from pathlib import Path

from robust_gym._files import PathLike
from robust_gym.robots.robot import Robot
from robust_gym.robots.toml_file import read_toml

BUILT_IN = {"quadruped": Path(__file__).parent / "quadruped" / "quadruped.toml"}


def load(
    source: PathLike, *, model: PathLike | None = None, policy: PathLike | None = None
) -> Robot:
    """Read a robot from its TOML file.

    Args:
        source: The file, or `"quadruped"` for the library's own robot.
        model: An MJCF or URDF file, in the place of any that `source` names.
        policy: An ONNX or TorchScript file, likewise.
    """
    is_built_in = isinstance(source, str) and source in BUILT_IN
    path = BUILT_IN[str(source)] if is_built_in else Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give a robot's file, or 'quadruped'.")
    files = {"model": model, "policy": policy}
    given: dict[str, object] = {
        key: Path(file).expanduser().resolve() for key, file in files.items() if file is not None
    }
    try:
        robot = Robot(read_toml(path, given), path.stem)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if robot.description.policy is not None and (policy is not None or not is_built_in):
        robot.policy.fit(robot.description.policy.name, robot.wiring.interface)
    return robot
