"""What a command tests: an env or a robot, and the zips, networks or controllers that play."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from robust_agents._names import env_source, instance, is_robot, resolve, robot_source
from robust_agents.cli.terminal import Env
from robust_gym.core.expressions import Imported, called, imported
from robust_gym.core.run_folder import check_is_no_input

if TYPE_CHECKING:
    from robust_gym.evaluation.simulator import EnvSource
    from robust_gym.robots import Robot

_ANY = (
    "An ONNX file, a zip or TorchScript file that you trust, module:function or module:Class. "
    "A robot has its own by default."
)
Policies = Annotated[
    list[str] | None, typer.Argument(help=f"{_ANY} NAME=POLICY, repeated, gives a policy's runs.")
]
AgentClass = Annotated[
    str | None, typer.Option(help="package:Class, if neither we nor SB3 saved it.")
]
Statistics = Annotated[
    list[Path] | None, typer.Option(help="Saved statistics: one file, one for each zip, or none.")
]
Stack = Annotated[int | None, typer.Option(min=1, help="The frames of the model's VecFrameStack.")]
ChannelsOrder = Annotated[str | None, typer.Option(help="That VecFrameStack's: first or last.")]
HistorySteps = Annotated[int | None, typer.Option(min=0, help="The steps of the model's History.")]

_IMPORTABLE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


class Loader(NamedTuple):
    """The options that say how to open a zip."""

    vec_normalize: Statistics = None
    n_stack: Stack = None
    channels_order: ChannelsOrder = None
    history: HistorySteps = None
    agent: AgentClass = None

    def load(self, models: list[str]) -> dict[str, list[object]]:
        """Each policy's runs, by its name."""
        from robust_gym.policies.files import load_policy

        named = [name_and_source(text) for text in models]
        zips = sum(not (is_controller(source) or is_network(source)) for _, source in named)
        given: Sequence[Path | None] = self.vec_normalize or [None]
        if len(given) not in (1, zips):
            raise ValueError(f"Give --vec-normalize once, or once for each of the {zips} zips")
        if not zips and any(self):
            raise ValueError("--vec-normalize, --n-stack, --history and --agent are for zips alone")
        statistics = iter([*given] * zips if len(given) == 1 else given)
        policies: dict[str, list[object]] = {}
        found: object
        for name, source in named:
            if is_controller(source):
                is_class = isinstance(resolve(source), type)
                found = Imported(instance(source), called(source) if is_class else imported(source))
            elif is_network(source):
                found = load_policy(source)
            else:
                found = self._zip(source, next(statistics))
            policies.setdefault(name, []).append(found)
        return policies

    def _zip(self, path: str, statistics: Path | None) -> object:
        import robust_agents

        is_declined = statistics is not None and str(statistics).lower() == "none"
        return robust_agents.Policy.load(
            path,
            False if is_declined else statistics,
            self.n_stack,
            agent=self.agent,
            channels_order=self.channels_order,
            history=self.history,
        )


def is_controller(source: str) -> bool:
    is_a_file = source.endswith(".zip") or Path(source).is_file() or Path(f"{source}.zip").is_file()
    return bool(_IMPORTABLE.fullmatch(source)) and not is_a_file


def is_network(source: str) -> bool:
    """Is it an ONNX or a TorchScript file?"""
    from robust_gym.policies.files import is_network_file

    return is_network_file(source) and not is_controller(source)


def name_and_source(text: str) -> tuple[str, str]:
    """Either side may hold `=`, so the source is the longest ending that is a file."""
    cuts = [index for index, letter in enumerate(text) if letter == "=" and index]
    if not cuts or Path(text).is_file():
        return text.removesuffix(".zip"), text
    cut = next((index for index in cuts if Path(text[index + 1 :]).is_file()), cuts[-1])
    return text[:cut], text[cut + 1 :]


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
    motion: Annotated[Path | None, typer.Option(help="The clip that a robot follows.")] = None
    fps: Annotated[float | None, typer.Option(help="That clip's frames in a second.")] = None

    def robot(self, name: str, policy: str | None = None) -> "Robot":
        """`policy` is the path of an ONNX or TorchScript file, in place of the robot's own."""
        from robust_gym import robots

        return robots.load(robot_source(name), policy=policy, **self._asdict())

    def check_unused(self, env: str) -> None:
        if self != RobotFiles():
            raise ValueError(
                f"--motion, --fps, --model and --control-dt are for robots, and {env!r} is not one"
            )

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
            check_is_no_input(output, robot.description.files)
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
    policy: Annotated[str | None, typer.Argument(help=_ANY)] = None

    def open(self, *outputs: Path | None) -> Subject:
        policies = [self.policy] if self.policy else []
        return self.files.open(self.env, policies, self.loader, *outputs)
