"""Commands that need only an environment."""

from pathlib import Path
from typing import Annotated

import gymnasium as gym
import typer

from robust_agents._names import env_source
from robust_agents.cli import terminal
from robust_agents.cli.terminal import Overwrite, Params
from robust_gym._extras import MissingExtraError
from robust_gym._files import claimed
from robust_gym.envs import IDS
from robust_gym.perturbations.access import get_params, knobs_of, set_params
from robust_gym.perturbations.parts import Parts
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


def solve(
    env: Annotated[str, typer.Argument(help="A tabular id, or a toy-text one.")],
    divergence: Annotated[str, typer.Option(help="tv, kl or chi2.")] = "tv",
    radius: Annotated[float | None, typer.Option(help="0.1 if there is no penalty either.")] = None,
    penalty: Annotated[float | None, typer.Option(help="In place of a radius.")] = None,
    support: Annotated[str, typer.Option(help="nominal, or for tv also full.")] = "nominal",
    horizon: Annotated[
        float | None, typer.Option(help="The time limit by default; or inf.")
    ] = None,
    gamma: Annotated[float, typer.Option(help="The discount.")] = 1.0,
    param: Params = None,
    plot: Annotated[Path | None, typer.Option(help="Draw a grid world's plan here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Plan exactly, and compare the nominal optimum with the robust one."""
    from robust_gym import Uncertainty, tabular
    from robust_gym.evaluation.plots import save

    ball = Uncertainty(
        divergence, 0.1 if radius is None and penalty is None else radius, penalty, support
    )
    world = with_params(gym.make(env))
    set_params(world, **terminal.values("--param", param))
    mdp = tabular.TabularMDP.from_env(world, horizon, gamma)
    plans = {"nominal": tabular.solve(mdp), "robust": tabular.solve(mdp, ball)}
    print(f"{mdp}\n{ball}\n{'plan':<10}{'nominal return':>16}{'worst case':>16}")
    for name, plan in plans.items():
        plain, worst = (tabular.policy_value(mdp, plan, adversary) for adversary in (None, ball))
        print(f"{name:<10}{plain:>16.6g}{worst:>16.6g}")
    if plot:
        with claimed(plot, overwrite):
            save(tabular.plot_plan(plans["robust"], world).figure, plot)  # type: ignore[arg-type]
