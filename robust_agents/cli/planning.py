"""The command that plans exactly: for an env, a table of its model, or a log."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import gymnasium as gym
import typer

from robust_agents.cli import terminal
from robust_agents.cli.terminal import Overwrite, ParamTexts
from robust_gym.core.run_folder import run_beside
from robust_gym.perturbations.access import set_params
from robust_gym.perturbations.wrappers import with_params

if TYPE_CHECKING:
    from robust_gym.tabular import Plan, TabularMDP

Text = str | None


class BallOptions(NamedTuple):
    """The adversary of an env or a table."""

    divergence: Annotated[str, typer.Option(help="tv, kl or chi2.")] = "tv"
    radius: Annotated[float | None, typer.Option(help="0.1 if there is no penalty either.")] = None
    penalty: Annotated[float | None, typer.Option(help="In place of a radius.")] = None
    support: Annotated[str, typer.Option(help="nominal, or for tv also full.")] = "nominal"
    rectangular: Annotated[str, typer.Option(help="sa, or s for one tv radius a state.")] = "sa"


class LogOptions(NamedTuple):
    """What is known of the world behind a log."""

    reward_range: Annotated[Text, typer.Option(metavar="LOW,HIGH", help="Of any step.")] = None
    confidence: Annotated[float, typer.Option(help="In a log's guarantee.")] = 0.95
    rewards: Annotated[Text, typer.Option(help="What fixes one: pair, outcome or noisy.")] = None
    states: Annotated[Text, typer.Option(metavar="A,B,C", help="All of them.")] = None
    possible: Annotated[Path | None, typer.Option(help="A CSV of state, action, next_state.")] = (
        None
    )
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=YOURS", help="Its name in a log, or none.")
    ] = None
    autoreset: Annotated[Text, typer.Option(help="next_step, same_step or disabled.")] = None
    max_episode_steps: Annotated[
        float | None, typer.Option(help="The time limit, if a log marks none; or inf.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        from robust_gym.tabular.labels import key_of

        ends = terminal.numbers("--reward-range", self.reward_range) if self.reward_range else None
        columns = terminal.texts("--column", self.column)
        given = self._asdict()
        del given["column"]
        return given | {
            "reward_range": ends,
            "states": None if self.states is None else map(key_of, self.states.split(",")),
            "columns": {ours: None if name == "none" else name for ours, name in columns.items()},
        }


def solve(
    ball: BallOptions,
    declared: LogOptions,
    env: Annotated[Text, typer.Argument(help="A tabular id, or a toy-text one.")] = None,
    table: Annotated[Path | None, typer.Option(help="A CSV of a model's outcomes.")] = None,
    log: Annotated[Path | None, typer.Option(help="A CSV of what happened.")] = None,
    horizon: Annotated[
        float | None, typer.Option(help="An env's time limit by default; or inf.")
    ] = None,
    gamma: Annotated[float, typer.Option(help="The discount.")] = 1.0,
    start: Annotated[
        Text, typer.Option(help="By default a table's first state, or as a log's episodes start.")
    ] = None,
    param: ParamTexts = None,
    output: Annotated[
        Path | None,
        typer.Option(help="Write the plan here as CSV; for a file, plan.csv by default."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw a grid world's plan here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Plan exactly, and compare the nominal optimum with the robust one."""
    from robust_gym import tabular
    from robust_gym.evaluation.report.plots import save
    from robust_gym.evaluation.report.storage import write_table

    if sum(source is not None for source in (env, table, log)) != 1:
        raise ValueError("Give one of an env, --table and --log")
    _refuse(not log and declared != LogOptions(), "--log", *LogOptions._fields)
    _refuse(bool(log) and ball != BallOptions(), "an env or --table", *BallOptions._fields)
    _refuse(not env and bool(param or plot), "an env", "param", "plot")
    _refuse(bool(env) and start is not None, "--table or --log", "start")
    output = output or (None if env else Path("plan.csv"))
    files = [path for path in (output, plot) if path]
    inputs = [path for path in (table, log, declared.possible) if path]
    with ExitStack() as stack:
        if files:
            folder = stack.enter_context(run_beside(*files, overwrite=overwrite, inputs=inputs))
        if log:
            found = tabular.from_log(log, gamma, horizon, start=start, **declared.arguments())
            print(plan := tabular.solve(*found))
        elif table:
            plan = _compare(tabular.TabularMDP.from_table(table, horizon, gamma, start=start), ball)
        else:
            world = with_params(gym.make(str(env)))
            set_params(world, **terminal.values("--param", param))
            plan = _compare(tabular.TabularMDP.from_env(world, horizon, gamma), ball)
            if plot:
                save(tabular.plot_plan(plan, world).figure, folder.drafts / plot.name)  # type: ignore[arg-type]
        if output:
            write_table(plan.table(), folder.drafts / output.name)
    if output:
        print(f"Saved {output}")


def _refuse(misplaced: bool, home: str, *options: str) -> None:
    if misplaced:
        flags = ", ".join(f"--{option.replace('_', '-')}" for option in options)
        raise ValueError(f"These go only with {home}: {flags}")


def _compare(mdp: "TabularMDP", given: BallOptions) -> "Plan":
    from robust_gym import Uncertainty, tabular

    is_open = given.radius is None and given.penalty is None
    ball = Uncertainty(*given._replace(radius=0.1) if is_open else given)
    plans = {"nominal": tabular.solve(mdp), "robust": tabular.solve(mdp, ball)}
    print(f"{mdp}\n{ball}\n{'plan':<10}{'nominal return':>16}{'worst case':>16}")
    for name, plan in plans.items():
        plain, worst = (tabular.policy_value(mdp, plan, adversary) for adversary in (None, ball))
        print(f"{name:<10}{plain:>16.6g}{worst:>16.6g}")
    return plans["robust"]
