"""Commands that make or use saved models."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

from robust_agents.cli import terminal
from robust_agents.cli.terminal import Env, Jobs, Overwrite, Params, Seed

Agent = Annotated[str | None, typer.Option(help="package:Class, if neither we nor SB3 saved it.")]
Stack = Annotated[int, typer.Option(min=1, help="The frames of the model's VecFrameStack.")]


def train(
    agent: Annotated[str, typer.Argument(help="One of ours, one of SB3's, or package:Class.")],
    env: Env,
    steps: Annotated[int, typer.Option(min=1, help="Env steps to train for.")] = 50_000,
    output: Annotated[Path, typer.Option(help="Where to save the model.")] = Path("model.zip"),
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An argument of the agent."),
    ] = None,
    param: Params = None,
    randomize: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW,HIGH", help="Draw a parameter at each reset."),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent and save it. Ctrl-C saves what it has learned so far."""
    from robust_agents._saving import save_atomically
    from robust_agents.experiments.building import env_factory, make_model
    from robust_agents.sb3.loading import agent_class

    output = output if output.suffix else output.with_name(f"{output.name}.zip")
    terminal.check_free(output, overwrite)
    world = env_factory(env, terminal.values("--param", param))()
    ranges = terminal.number_lists("--randomize", randomize)
    model = make_model(agent_class(agent), world, terminal.values("--set", settings), seed, ranges)
    try:
        model.learn(steps, progress_bar=True)
    except KeyboardInterrupt:
        output = output.with_stem(f"{output.stem}-interrupted-{model.num_timesteps}")
        save_atomically(model, output)
        print(f"Interrupted. Saved {output}")
        raise
    save_atomically(model, output)
    print(f"Saved {output}")


def sweep(
    env: Env,
    models: Annotated[
        list[str],
        typer.Argument(help="Zips that you trust. NAME=ZIP, repeated, gives a policy's runs."),
    ],
    grid: Annotated[list[str], typer.Option(metavar="NAME=A,B,C", help="A parameter's levels.")],
    episodes: Annotated[int, typer.Option(help="Episodes for each model in each world.")] = 100,
    threshold: Annotated[
        float | None,
        typer.Option(
            help="The return that passes: the env's own, or else 10% below the best mean."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A folder for the report and plot; resumable.")
    ] = None,
    cross: Annotated[bool, typer.Option("--cross", help="Every combination of levels.")] = False,
    deterministic: Annotated[bool, typer.Option("--deterministic/--stochastic")] = True,
    vec_normalize: Annotated[
        list[Path] | None, typer.Option(help="Saved statistics: one file, or one for each zip.")
    ] = None,
    n_stack: Stack = 1,
    agent: Agent = None,
    max_episode_steps: Annotated[int | None, typer.Option(help="A time limit.")] = None,
    seed: Seed = 0,
    jobs: Jobs = 1,
    overwrite: Overwrite = False,
) -> None:
    """Stress-test saved models, and print their returns and breaking points."""
    import robust_gym
    from robust_agents.experiments.building import env_source

    levels, source = terminal.number_lists("--grid", grid), env_source(env)
    if output:
        terminal.check_free(output / "robustness.png", overwrite)
    report = robust_gym.sweep(
        _load_policies(models, vec_normalize or [], n_stack, agent),
        source,
        levels,
        episodes=episodes,
        seed=seed,
        deterministic=deterministic,
        n_jobs=jobs,
        cross=cross,
        max_episode_steps=max_episode_steps,
        output=output,
        overwrite=overwrite,
    )
    summary = report.summary()
    terminal.show(summary.dropna(axis=1, how="all"))
    print(report.intervals)
    if output:
        report.plot(output / "robustness.png")
        print(f"Saved the report and robustness.png in {output}")
    if threshold is None and isinstance(source, str) and max_episode_steps is None:
        threshold = gym.spec(source.rpartition(":")[2]).reward_threshold
    if threshold is None:
        threshold = summary["mean"].max() - abs(summary["mean"].max()) / 10
    print(f"\nBreaking points, where the mean return falls below {threshold:.5g}:")
    try:
        terminal.show(report.breaking_point(threshold))
    except ValueError as error:  # the sweep itself has succeeded
        print(f"None: {error}")


def _load_policies(
    models: list[str], statistics: list[Any], n_stack: int, agent: str | None
) -> dict[str, list[Any]]:
    from robust_agents.sb3.policy import Policy

    if len(statistics) not in (0, 1, len(models)):
        raise ValueError(f"Give --vec-normalize once, or once for each of the {len(models)} zips")
    statistics = statistics if len(statistics) > 1 else (statistics or [None]) * len(models)
    policies: dict[str, list[Any]] = {}
    for model, normalizer in zip(models, statistics, strict=True):
        name, path = _name_and_path(model)
        policies.setdefault(name, []).append(Policy.load(path, normalizer, n_stack, agent=agent))
    return policies


def _name_and_path(text: str) -> tuple[str, str]:
    """Either side may hold `=`, so the path is the longest ending that is a file."""
    cuts = [index for index, letter in enumerate(text) if letter == "=" and index]
    if not cuts or Path(text).is_file():
        return text.removesuffix(".zip"), text
    cut = next((index for index in cuts if Path(text[index + 1 :]).is_file()), cuts[-1])
    return text[:cut], text[cut + 1 :]


def record(
    env: Env,
    model: Annotated[Path, typer.Argument(help="A zip that you trust.")],
    shift: Annotated[list[str], typer.Option(metavar="NAME=VALUE", help="The shifted world.")],
    output: Annotated[Path, typer.Option(help="Where to save the GIF.")] = Path("policy.gif"),
    steps: Annotated[int, typer.Option(min=1, max=2000, help="The most steps to show.")] = 500,
    vec_normalize: Annotated[Path | None, typer.Option(help="Saved statistics.")] = None,
    n_stack: Stack = 1,
    agent: Agent = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of a policy in the nominal and a shifted world, side by side."""
    from robust_agents.experiments.building import env_source
    from robust_agents.sb3.policy import Policy
    from robust_gym.evaluation import recording

    terminal.check_free(output, overwrite)
    source, values = env_source(env), terminal.values("--shift", shift)
    make = source if callable(source) else partial(gym.make, source, render_mode="rgb_array")
    recording.record(
        Policy.load(model, vec_normalize, n_stack, agent=agent), make, values, output, seed, steps
    )
    print(f"Saved {output}")
