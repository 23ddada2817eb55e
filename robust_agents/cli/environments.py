"""The command that lists what an environment can shift."""

from typing import TYPE_CHECKING, Annotated

import gymnasium as gym
import typer

from robust_agents._names import env_source, is_robot
from robust_agents.cli.subjects import RobotFiles
from robust_gym.core.imports import MissingExtraError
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
