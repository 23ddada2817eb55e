"""What a command tests: an env or a robot, and the policies that play in it."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from robust_agents._names import env_source, is_robot, robot_source
from robust_agents.cli.policies import Loader, is_network, name_and_source

if TYPE_CHECKING:
    from robust_gym.evaluation.simulator import EnvSource
    from robust_gym.robots import Robot

RobotName = Annotated[
    str, typer.Argument(help="A TOML file, a vendor's config, mjlab's ONNX file, or quadruped.")
]
_ARGUMENTS = {  # of `robots.load`, as its errors name them
    "as `model`": "with --model",
    "as `control_dt`": "with --control-dt",
    "as `policy`": "as the next argument",
}


class Subject(NamedTuple):
    """An env or a robot, and each policy's runs by its name."""

    env: "EnvSource"
    policies: dict[str, list[object]]
    is_robot: bool

    def n_jobs(self, jobs: int | None) -> int:
        """Unless told otherwise a robot gets every core, since its threads start at no cost."""
        return jobs if jobs is not None else -1 if self.is_robot else 1


class RobotFiles(NamedTuple):
    """The options that say what a robot's config leaves out."""

    model: Annotated[Path | None, typer.Option(help="A robot's MJCF or URDF file.")] = None
    control_dt: Annotated[
        float | None, typer.Option(help="Seconds between a robot's actions, if no file says.")
    ] = None

    def robot(self, name: str, policy: str | None = None) -> "Robot":
        """`policy` is the path of an ONNX or TorchScript file, in place of the robot's own."""
        from robust_gym import robots

        source = robot_source(name)
        try:
            return robots.load(source, model=self.model, policy=policy, control_dt=self.control_dt)
        except (ValueError, FileNotFoundError) as error:
            message = str(error)
            for in_python, here in _ARGUMENTS.items():
                message = message.replace(in_python, here)
            raise ValueError(message) from error

    def source(self, env: str, policy: str | None = None) -> "EnvSource":
        if is_robot(env):
            return self.robot(env, policy)
        self.check_unused(env)
        return env_source(env)

    def check_unused(self, env: str) -> None:
        if self != RobotFiles():
            raise ValueError(f"--model and --control-dt are for robots, and {env!r} is not one")

    def _wired(self, env: str, files: list[str]) -> str | None:
        """The file that a robot's config is for: the one that it names, or else the first."""
        if len(files) > 1 and is_robot(env):
            with suppress(ValueError):  # it may name none
                named = self.robot(env).description.policy
                return next((file for file in files if Path(file).resolve() == named), files[0])
        return next(iter(files), None)

    def open(self, env: str, policies: list[str] | str | None, loader: Loader) -> Subject:
        """With no policy given, a robot plays its own."""
        given = [policies] if isinstance(policies, str) else policies or []
        if given:
            files = [source for _, source in map(name_and_source, given) if is_network(source)]
            return Subject(
                self.source(env, self._wired(env, files)), loader.load(given), is_robot(env)
            )
        if not is_robot(env):
            raise ValueError(f"Name a policy after {env}. Only a robot can bring its own.")
        robot = self.robot(env)
        if (file := robot.description.policy) is None:
            raise ValueError(f"{env} names no policy. Give an ONNX or TorchScript file after it.")
        return Subject(robot, loader.load([]) | {file.name: [robot.policy]}, is_robot=True)
