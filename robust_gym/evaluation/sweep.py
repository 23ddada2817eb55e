"""Evaluating policies over a grid of shifted worlds."""

import dataclasses
import math
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from robust_gym._checks import COUNT, INDEX, check_jobs
from robust_gym._files import PathLike
from robust_gym.evaluation.checkpoint import Checkpoint
from robust_gym.evaluation.grid import EnvMaker, EnvSource, Grid, Point
from robust_gym.evaluation.policies import Run, check_fit, fingerprint, list_runs, portable
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.rollouts import Protocol, Row

MAX_EPISODES = 20_000_000
_COLUMNS = (
    "policy",
    "run",
    "parameter",
    "value",
    "episode",
    "episode_return",
    "length",
    "terminated",
)


def sweep(
    policies: Any,
    env: EnvSource,
    grid: Mapping[str, Iterable[float]],
    *,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    n_jobs: int = 1,
    cross: bool = False,
    info_keys: Iterable[str] = (),
    max_episode_steps: int | None = None,
    batch_size: int = 50,
    output: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Report:
    """Run every policy in every world of a grid.

    Args:
        policies: One policy, a list of its training runs, or a dict of either by name. A policy
            has SB3's `predict`, or is a function from one observation to one action.
        env: An id, or a function that makes an env. One without parameters gains a `Perturb`.
        grid: The levels of each parameter. The others stay as the env was made.
        episodes: Episodes for each run in each world. 20 million in all is the limit.
        seed: Episode `i` is reset with `seed + i` everywhere, so comparisons are paired.
        deterministic: Passed to `predict`.
        n_jobs: Processes to use; -1 for one per core. It does not change the rows.
        cross: Visit every combination of levels, instead of moving one parameter at a time.
        info_keys: Entries of each episode's last `info` to keep as columns.
        max_episode_steps: Replaces an id's time limit, or adds one around a function's env.
        batch_size: Episodes that run side by side, each in an env of its own.
        output: A folder to save the report in. An interrupted sweep resumes from it.
        overwrite: Start afresh even if `output` holds results.
        progress: Show a progress bar.
    """
    runs, n_jobs = list_runs(policies), check_jobs(n_jobs)
    protocol = Protocol(
        COUNT.check("episodes", episodes),
        INDEX.check("seed", seed),
        bool(deterministic),
        (info_keys,) if isinstance(info_keys, str) else tuple(info_keys),
        COUNT.check("batch_size", batch_size),
    )
    if max_episode_steps is not None:
        max_episode_steps = COUNT.check("max_episode_steps", max_episode_steps)
    make_env = EnvMaker(env, max_episode_steps)
    with make_env.probe() as probe:
        worlds = Grid(grid, probe, cross)
        for run in runs:
            check_fit(run.name, run.policy, probe)
    check_table(len(runs), worlds, protocol.episodes, protocol.info_keys)

    settings = {
        "env": make_env.name,
        "grid": worlds.levels,
        "nominal": worlds.nominal,
        "cross": worlds.cross,
        "max_episode_steps": max_episode_steps,
        **dataclasses.asdict(protocol),
    }
    if output is not None:
        settings["policies"] = [[run.name, fingerprint(run.policy)] for run in runs]
    checkpoint = Checkpoint(output, settings, overwrite)
    if n_jobs != 1:
        runs = [run._replace(policy=portable(run.policy)) for run in runs]
    cells = [(run, point) for run in runs for point in worlds.points]
    jobs = [
        delayed(_run_cell)(index, protocol, run.policy, make_env, point.params)
        for index, (run, point) in enumerate(cells)
        if index not in checkpoint.rows
    ]
    # Named, since inside a Dask worker the default backend is the cluster, whatever n_jobs says.
    workers = Parallel(n_jobs, "loky", return_as="generator_unordered", max_nbytes=None)
    done = len(cells) - len(jobs)
    for index, rows in tqdm(
        workers(jobs), "Sweeping", len(cells), initial=done, unit="world", disable=not progress
    ):
        checkpoint.add(index, rows)

    report = Report(_table(cells, checkpoint.rows), settings)
    if missing := [key for key in protocol.info_keys if key not in report.episodes]:
        warnings.warn(f"No episode ended with the info_keys {missing}", stacklevel=2)
    checkpoint.finish(report)
    return report


def check_table(runs: int, worlds: Grid, episodes: int, info_keys: Iterable[str]) -> None:
    """Refuse a table of episodes that would be too long, or have two columns of one name."""
    if (total := runs * len(worlds.points) * episodes) > MAX_EPISODES:
        raise ValueError(f"This sweep has {total:,} episodes, and the limit is {MAX_EPISODES:,}")
    columns = [*_COLUMNS, *worlds.levels, *info_keys]
    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise ValueError(f"{sorted(repeated)} would name two columns: rename the parameter or key")


def _run_cell(index: int, protocol: Protocol, *args: Any) -> tuple[int, list[Row]]:
    return index, protocol.run(*args)


def _table(cells: list[tuple[Run, Point]], rows: dict[int, list[Row]]) -> pd.DataFrame:
    def labels(run: Run, point: Point) -> Row:
        levels = {k: v if isinstance(v, Real) else math.nan for k, v in point.params.items()}
        where = {"parameter": point.parameter, "value": point.value, **levels}
        return {"policy": run.name, "run": run.number, **where}

    heads = [labels(*cell) for cell in cells]
    return pd.DataFrame([head | row for index, head in enumerate(heads) for row in rows[index]])
