"""The command that lists what an environment can shift."""

from typing import Annotated

import gymnasium as gym
import typer

from robust_agents._names import env_source
from robust_gym._extras import MissingExtraError
from robust_gym.envs import IDS
from robust_gym.parameters.parts import Parts
from robust_gym.perturbations.access import get_params, knobs_of
from robust_gym.perturbations.wrappers import with_params


def envs(
    ids: Annotated[
        list[str] | None, typer.Argument(help="Any ids, or module:function; ours by default.")
    ] = None,
    parts: Annotated[
        bool, typer.Option("--parts", help="List the bodies, motors, joints and sensors too.")
    ] = False,
) -> None:
    """List environments with their parameters, nominal values and ranges."""
    for name in ids or IDS:
        print(name)
        try:
            source = env_source(name)
            with with_params(gym.make(source) if isinstance(source, str) else source()) as env:
                values = get_params(env)
                for parameter, knob in knobs_of(env).items():
                    print(f"  {parameter:<16} {values[parameter]!s:<8} {knob.domain}")
                    if parts and knob.parts:
                        _show_parts(parameter, knob.parts)
        except MissingExtraError as error:
            print(f"  {error}")


def _show_parts(parameter: str, parts: Parts) -> None:
    if parts.names or parts.count == 1:
        for label in parts.labels():
            print(f"    {parameter}:{label}")
    else:
        print(f"    {parameter}:0 to {parameter}:{parts.count - 1}")
