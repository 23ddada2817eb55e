"""Trying several ways to train, and keeping the policy that lasts best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from robust_agents._names import name_of
from robust_agents.deep.ppo.agent import RobustPPO
from robust_agents.experiments.building import constructor_defaults, env_factory
from robust_agents.experiments.folder import Folder
from robust_agents.experiments.running import run_experiment
from robust_agents.experiments.runs import list_runs, merged
from robust_agents.experiments.spec import read_experiment
from robust_agents.sb3.loading import agent_class
from robust_agents.sb3.policy import Policy
from robust_gym.analysis import phrases
from robust_gym.analysis.space import Space
from robust_gym.core.checks import NON_NEGATIVE, Range
from robust_gym.core.files import PathLike
from robust_gym.core.run_folder import run_folder
from robust_gym.evaluation.play.sweep import sweep
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.statistics import student_half_width
from robust_gym.parameters.spans import Ranges, read_ranges
from robust_gym.perturbations.ranges import EnvParameters
from robust_gym.policies.recognize import RandomPolicy

WORLDS = Range(1, 85_000, integer=True)  # with the nominal ones, all that a sweep takes
MOST_MIXED = 3  # parameters that move in one world
CHOOSING_SEED, SCORING_SEED = 800_000_000, 900_000_000  # far from a sweep's or an audit's
PLAIN = "plain"
RADII, SHAKEN_RADII, WORLD_RADII = (0.05, 0.15), (0.15, 0.3), (0.25, 0.5)
MOVED_IN_AN_EPISODE = 1.5  # parameters, on average; moving all of them ruins the nominal return
HISTORY = 3

Recipes = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class Hardened:
    """What `harden` found.

    Attributes:
        policy: The chosen run's, ready for `audit`.
        recipe: Its name.
        table: For each recipe's best run, on fresh worlds and seeds: `recipe`, `seed`, the mean
            returns `nominal` and `shifted`, each with a 95% interval over episodes, and
            `eligible`, which says whether it kept within the tolerance when the choice was made.
            `diverged` counts the episodes with no finite return, and a mean over one is NaN.
        report: Those episodes.
        failed: The runs that crashed.
    """

    policy: Policy
    recipe: str
    table: pd.DataFrame
    report: Report
    failed: list[str]

    def __repr__(self) -> str:
        scores = self.table.set_index("recipe")["shifted"]
        verdict = ["Plain training wins: no recipe lasted better within the tolerance."]
        if self.recipe != PLAIN:
            verdict = [
                f"Chose {self.recipe}. On fresh worlds its shifted mean is "
                f"{phrases.number(scores[self.recipe])}, and plain training's "
                f"{phrases.number(scores[PLAIN])}."
            ]
            if scores[[self.recipe, PLAIN]].isna().any():
                verdict.append("Some episodes diverged, so compare the table's counts of those.")
            elif scores[self.recipe] <= scores[PLAIN]:
                verdict.append("So its lead did not hold, and plain training is as good.")
        verdict.append("These are single runs, and were chosen on these kinds of shift.")
        table = self.table.to_string(index=False, float_format=phrases.number)
        return "\n".join(
            [table, phrases.paragraph(verdict), *(f"Failed: {x}" for x in self.failed)]
        )


def harden(
    agent: str | type,
    env: str | Callable[[], gym.Env],
    ranges: Ranges = None,
    total_timesteps: int = 200_000,
    output: PathLike = "hardened",
    *,
    recipes: Recipes | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int | Sequence[int] = 2,
    tolerance: float = 0.05,
    worlds: int = 120,
    n_jobs: int = 1,
    overwrite: bool = False,
    progress: bool = True,
) -> Hardened:
    """Train with several recipes, and return the policy that lasts best within `ranges`.

    Args:
        agent: As in an experiment: one of ours, one of SB3's, or a class that can be imported.
        env: An id, or a function that can be imported and makes an env.
        ranges: `(low, high)` for each parameter or pattern; `usual_ranges` by default.
        total_timesteps: For each run.
        output: An experiment's folder, from which it resumes.
        recipes: Agent tables by name, to try beside `"plain"`. By default: randomisation from the
            start, after a nominal first half, and with history; and two radii, if it takes one.
            `RobustPPO` trains over `ranges` at three radii.
        settings: The agent's arguments in every recipe.
        seeds: A count of runs for each recipe, or their seeds.
        tolerance: How far a run's nominal mean may fall below plain training's, as a share of the
            gap between that and a random policy's.
        worlds: Shifted worlds to choose on, of one episode each. Half shift one parameter, and half
            two or three. The table is scored on as many fresh ones. The limit is 85,000.
        n_jobs: Processes; -1 for one per core.
        overwrite: Train finished runs again.
        progress: Show progress bars.
    """
    tolerance, worlds = NON_NEGATIVE.check("tolerance", tolerance), WORLDS.check("worlds", worlds)
    agent, env = name_of("agent", agent), name_of("env", env)
    with env_factory(env)() as probe:
        space = Space(read_ranges(EnvParameters(probe), ranges))
        space.check_holds_nominal()
        tables = _agent_tables(agent, settings or {}, recipes, probe, space)
        random = RandomPolicy(probe.action_space)
    shared = {"env": env, "total_timesteps": total_timesteps, "seeds": seeds}
    options: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress}

    with run_folder(output, "harden", overwrite) as folder:
        every_run = shared | {"agents": tables, "sweep": _sweep(space, worlds, CHOOSING_SEED)}
        trial = run_experiment(every_run, folder, overwrite=overwrite, **options)
        if PLAIN not in set(trial.episodes["policy"]):
            raise ValueError(
                f"Plain training failed, so nothing compares: {trial.settings['failed']}"
            )
        chance = sweep(random, env_factory(env), worlds=[{}], episodes=20, progress=False)
        best = best_runs(_ranked_scores(trial), chance.episodes["episode_return"].mean(), tolerance)
        winner = _best_first(best).iloc[0]

        finalists = {
            row.recipe: tables[row.recipe] | {"seeds": [row.seed]} for row in best.itertuples()
        }
        final = shared | {"agents": finalists, "sweep": _sweep(space, worlds, SCORING_SEED)}
        report = run_experiment(final, folder, **options)
        (run,) = list_runs(
            read_experiment(final | {"agents": {"best": finalists[winner["recipe"]]}})
        )
        policy = run.training.unzipped(run.agent, Folder(folder.path).model(run) or b"")
    return Hardened(
        policy=policy,
        recipe=winner["recipe"],
        table=best[["recipe", "seed", "eligible"]].merge(_scores(report.episodes), how="left"),
        report=report,
        failed=trial.settings["failed"] + report.settings["failed"],
    )


def _agent_tables(
    agent: str, settings: Mapping[str, Any], recipes: Recipes | None, env: gym.Env, space: Space
) -> dict[str, dict[str, Any]]:
    """Each recipe as an experiment's agent table, with plain training first.

    A recipe's own settings win over the shared ones.
    """
    takes = constructor_defaults(agent_class(agent))
    plain: dict[str, Any] = {"settings": {key: 0.0 for key in ("radius", "shake") if key in takes}}
    chooses_worlds = issubclass(agent_class(agent), RobustPPO)
    if chooses_worlds:
        plain["settings"] |= {"ranges": {}, "history": 0}
    if recipes is None and chooses_worlds:
        recipes = _in_chosen_worlds(space)
    elif recipes is None:
        recipes = _randomized(plain, env, space)
        if "radius" in takes:
            radii = SHAKEN_RADII if "shake" in takes else RADII
            recipes |= {f"radius {radius}": {"settings": {"radius": radius}} for radius in radii}
    if not isinstance(recipes, Mapping):
        raise ValueError(f"recipes must map names to agent tables, got {recipes!r}")
    tables = {}
    for name, recipe in {PLAIN: plain, **recipes}.items():
        if not isinstance(recipe, Mapping) or not isinstance(recipe.get("settings", {}), Mapping):
            raise ValueError(f"recipes[{name!r}] must be an agent table, got {recipe!r}")
        if recipe.get("grid"):
            raise ValueError(f"recipes[{name!r}] has a grid. Make each of its levels a recipe.")
        shared = settings if recipe.get("agent", agent) == agent else {}
        own = merged(shared, recipe.get("settings", {}))
        tables[name] = {"agent": agent, **recipe, "settings": own}
    return tables


def _in_chosen_worlds(space: Space) -> dict[str, dict[str, Any]]:
    """For `RobustPPO`, which draws the worlds by itself."""
    radii = {"randomized": 0.0} | {f"radius {radius}": radius for radius in WORLD_RADII}
    return {
        name: {"settings": {"ranges": space.ranges, "radius": radius}}
        for name, radius in radii.items()
    }


def _randomized(plain: dict[str, Any], env: gym.Env, space: Space) -> dict[str, dict[str, Any]]:
    randomized = plain | {
        "randomize": space.ranges,
        "randomize_chance": min(MOVED_IN_AN_EPISODE / len(space), 0.5),
        "randomize_log": True,
    }
    recipes = {"randomized": randomized, "randomized late": randomized | {"randomize_after": 0.5}}
    observations = env.observation_space
    if isinstance(observations, gym.spaces.Box) and len(observations.shape) == 1:
        recipes["randomized with history"] = randomized | {"history": HISTORY}
    return recipes


def _sweep(space: Space, count: int, seed: int) -> dict[str, Any]:
    """The nominal world many times over, then single and mixed shifts, each on its own seed."""
    rng, names = np.random.default_rng(seed), list(space.nominal)
    worlds = {f"nominal {index}": dict(space.fitted) for index in range(max(count // 6, 2))}
    for index in range(count):
        moved = [names[index // 2 % len(names)]]
        if index % 2:
            moved = rng.permutation(names)[: rng.integers(2, MOST_MIXED + 1)].tolist()
        (drawn,) = space.draw(rng.random((1, len(names))))
        worlds[f"shifted {index}"] = space.fitted | {name: drawn[name] for name in moved}
    return {"worlds": worlds, "episodes": 1, "seed": seed, "stagger": True}


def _scores(episodes: pd.DataFrame) -> pd.DataFrame:
    """Each run's means, and how many of its episodes diverged."""
    rows = episodes.rename(columns={"policy": "recipe", "train_seed": "seed"})
    rows = rows.assign(diverged=~np.isfinite(rows["episode_return"]))
    columns: dict[str, pd.Series] = {}
    for kind in "nominal", "shifted":
        runs = rows[rows["world"].str.startswith(kind)].groupby(["recipe", "seed"], sort=False)
        returns = runs["episode_return"]
        mean = returns.mean().mask(runs["diverged"].any())
        half = student_half_width(returns.std(), runs.size())
        columns |= {kind: mean, f"{kind}_low": mean - half, f"{kind}_high": mean + half}
    columns["diverged"] = rows.groupby(["recipe", "seed"], sort=False)["diverged"].sum()
    return pd.DataFrame(columns).reset_index()


def _ranked_scores(report: Report) -> pd.DataFrame:
    """To choose by, and never to show: an episode that diverged has the worst return of all."""
    returns = report.episodes["episode_return"]
    finite = returns.where(np.isfinite(returns))
    filled = report.episodes.assign(episode_return=finite.fillna(finite.min()).fillna(0))
    return _scores(filled).assign(diverged=_scores(report.episodes)["diverged"])


def _best_first(scores: pd.DataFrame) -> pd.DataFrame:
    order = ["eligible", "diverged", "shifted"]
    return scores.sort_values(order, ascending=[False, True, False], kind="stable")


def best_runs(scores: pd.DataFrame, random: float, tolerance: float) -> pd.DataFrame:
    """Each recipe's best run: eligible if any is, then diverging least, then by shifted mean."""
    plain = scores.loc[scores["recipe"] == PLAIN, "nominal"]
    gap = np.nan_to_num(abs(plain.mean() - random))
    floor = min(plain.mean() - tolerance * gap, plain.max())
    scores = scores.assign(eligible=scores["nominal"] >= floor)
    return _best_first(scores).drop_duplicates("recipe").sort_index()
