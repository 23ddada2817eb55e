"""What a command tests: an env or a robot, and the policies that play in it."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from robust_agents._names import env_source, is_robot, robot_source
from robust_agents.cli.policies import Loader, PolicyName, is_network, name_and_source
from robust_agents.cli.terminal import Env
from robust_gym.core.run_folder import check_is_no_input

if TYPE_CHECKING:
    from robust_gym.evaluation.simulator import EnvSource
    from robust_gym.robots import Robot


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
        return robots.load(source, model=self.model, policy=policy, control_dt=self.control_dt)

    def check_unused(self, env: str) -> None:
        if self != RobotFiles():
            raise ValueError(f"--model and --control-dt are for robots, and {env!r} is not one")

    def _wired(self, env: str, files: list[str]) -> str | None:
        """The file that a robot's config is for: the one that it names, or else the first."""
        if len(files) > 1:
            with suppress(ValueError):  # it may name none
                named = self.robot(env).description.policy
                return next((file for file in files if Path(file).resolve() == named), files[0])
        return next(iter(files), None)

    def open(self, env: str, policies: list[str], loader: Loader, *outputs: Path | None) -> Subject:
        """With no policy given, a robot plays its own. No output may be one of its files."""
        if not is_robot(env):
            if not policies:
                raise ValueError(f"Name a policy after {env}. Only a robot can bring its own.")
            self.check_unused(env)
            return Subject(env_source(env), loader.load(policies), is_robot=False)
        files = [source for _, source in map(name_and_source, policies) if is_network(source)]
        robot = self.robot(env, self._wired(env, files))
        loaded, own = loader.load(policies), robot.description.policy
        for output in filter(None, outputs):
            check_is_no_input(output, filter(None, [robot.description.model, own]))
        if not loaded:
            if own is None:
                raise ValueError(
                    f"{env} names no policy. Give an ONNX or TorchScript file after it."
                )
            loaded = {own.name: [robot.policy]}
        return Subject(robot, loaded, is_robot=True)


class OnePolicy(NamedTuple):
    """The arguments and options of a command that plays one policy."""

    env: Env
    loader: Loader
    files: RobotFiles
    policy: PolicyName = None

    def open(self, *outputs: Path | None) -> Subject:
        return self.files.open(
            self.env, [self.policy] if self.policy else [], self.loader, *outputs
        )
