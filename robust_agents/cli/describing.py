"""Commands that show what an environment can shift, and how a robot is wired."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gymnasium as gym
import typer

from robust_agents._names import env_source, is_robot
from robust_agents.cli import terminal
from robust_agents.cli.subjects import RobotFiles
from robust_gym.core.imports import MissingExtraError
from robust_gym.core.run_folder import writing
from robust_gym.envs import IDS
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.access import get_params, knobs_of
from robust_gym.perturbations.wrappers import with_params

if TYPE_CHECKING:
    from robust_gym.robots import Robot


def envs(
    files: RobotFiles,
    ids: Annotated[
        list[str] | None, typer.Argument(help="Ids, module:function or robots; our ids by default.")
    ] = None,
    parts: Annotated[
        bool, typer.Option("--parts", help="List the bodies, motors, joints and sensors too.")
    ] = False,
) -> None:
    """List environments with their parameters, nominal values and ranges."""
    for name in ids or IDS:
        print(name)
        try:
            if is_robot(name):
                _show_robot(files.robot(name), parts)
            else:
                files.check_unused(name)
                _show_env(name, parts)
        except MissingExtraError as error:
            print(f"  {error}")


def _show_env(name: str, parts: bool) -> None:
    source = env_source(name)
    with with_params(gym.make(source) if isinstance(source, str) else source()) as env:
        values = get_params(env)
        for parameter, knob in knobs_of(env).items():
            print(f"  {parameter:<16} {values[parameter]!s:<8} {knob.domain}")
            if parts and knob.parts:
                _show_parts(parameter, knob.parts)


def _show_robot(robot: "Robot", parts: bool) -> None:
    table = robot.parameters
    usual = table.usual_ranges()
    print(f"  {'parameter':<19} {'unit':<10} {'nominal':<10} usual range")
    for parameter, knob in table.knobs.items():
        is_drawn = table.faults[parameter].always
        nominal = "drawn" if is_drawn else f"{knob.nominal:g}"
        ends = knob.usual if is_drawn else usual.get(parameter)
        span = f"{ends[0]:g} to {ends[1]:g}" if ends else "-"
        print(f"  {parameter:<19} {knob.unit or '-':<10} {nominal:<10} {span}")
        if parts and knob.parts:
            _show_parts(parameter, knob.parts)


def _show_parts(parameter: str, parts: Parts) -> None:
    if parts.names or parts.count == 1:
        for label in parts.labels():
            print(f"    {parameter}:{label}")
    else:
        print(f"    {parameter}:0 to {parameter}:{parts.count - 1}")


def check(
    robot: Annotated[
        str, typer.Argument(help="A TOML file, a trainer's config or run, quadruped or arm.")
    ],
    files: RobotFiles,
    policy: Annotated[
        str | None, typer.Argument(help="An ONNX or TorchScript file; by default the robot's own.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A TOML file for the robot that walks, repaired if need be.")
    ] = None,
    overwrite: terminal.Overwrite = False,
    as_json: terminal.AsJson = False,
) -> None:
    """Show a robot's wiring, play it, and name any mistake. Exits with 0 if OK, and 3 if not."""
    from robust_gym import robots

    given = files.robot(robot, policy)
    if output:
        if output.suffix.lower() != ".toml":
            raise ValueError(f"--output must end in .toml, got {str(output)!r}")
        with writing(output.expanduser(), overwrite):  # before the search, which takes seconds
            pass
    found = robots.check(given)
    walking = given if found.ok else found.fixed
    terminal.show_result(found, as_json)
    if output and walking:
        walking.save(output, overwrite)
    if not as_json and output:
        print(f"\nSaved {output}" if walking else f"\nNo wiring walks, so {output} is not written.")
    elif not as_json and found.fixed:
        print("\nTo save the repaired robot, add --output fixed.toml")
    if not found.ok:
        raise typer.Exit(terminal.NO)
