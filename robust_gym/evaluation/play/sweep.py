"""Evaluating policies over a grid or a list of shifted worlds."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import pandas as pd

from robust_gym.core.checks import COUNT, INDEX
from robust_gym.core.files import PathLike, read_json, write_json
from robust_gym.core.run_folder import RunFolder, run_folder
from robust_gym.evaluation.play.evaluator import Evaluator, spread
from robust_gym.evaluation.play.grid import Grid, Listed, Worlds
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.rows import check_table, table
from robust_gym.evaluation.report.storage import HEADER, TABLE
from robust_gym.evaluation.simulator import EnvSource, Options, Row, Trial


def sweep(
    policies: object,
    env: EnvSource,
    grid: Grid | None = None,
    *,
    worlds: Listed | None = None,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    n_jobs: int = 1,
    scheduler: str | None = None,
    cross: bool = False,
    info_keys: Iterable[str] = (),
    max_episode_steps: int | None = None,
    batch_size: int = 50,
    output: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Report:
    """Run every policy in every world of a grid, or of a list.

    Args:
        policies: One policy, a list of its training runs, or a dict of either by name. A policy
            has SB3's `predict`, or is a function from one observation to one action. Each
            episode plays a copy of it, after calling any `reset()`.
        env: An id, or a function that makes an env. One without parameters gains a `Perturb`.
        grid: The levels of each parameter. The others stay as the env was made.
        worlds: In place of a grid: a list of dicts of parameters, or a dict of those by name.
        episodes: Episodes for each run in each world. 20 million in all is the limit.
        seed: Episode `i` is reset with `seed + i` everywhere, so comparisons are paired.
        deterministic: Passed to `predict`.
        n_jobs: Processes to use; -1 for one per core. It does not change the rows.
        scheduler: The address of a Dask scheduler, whose workers then play. Nor does that.
        cross: Visit every combination of levels, instead of moving one parameter at a time.
        info_keys: Entries of each episode's last `info` to keep as columns.
        max_episode_steps: Replaces an id's time limit, or adds one around a function's env.
        batch_size: Episodes that run side by side, each in an env of its own.
        output: A folder to save the report in. An interrupted sweep resumes from it.
        overwrite: Start afresh even if `output` holds results.
        progress: Show a progress bar.
    """
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        scheduler=scheduler,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
        batch_size=batch_size,
    )
    with planned(
        policies,
        env,
        grid,
        worlds=worlds,
        cross=cross,
        episodes=episodes,
        seed=seed,
        options=options,
    ) as plan:
        if output is None:
            return plan.run(progress)
        with run_folder(output, "sweep", overwrite) as folder:
            return plan.run_in(folder, progress)


@contextmanager
def planned(
    policies: object,
    env: EnvSource,
    grid: Grid | None = None,
    *,
    worlds: Listed | None = None,
    cross: bool = False,
    episodes: int = 1,
    seed: int = 0,
    options: Options | None = None,
) -> Iterator["Sweep"]:
    """A sweep whose arguments have all been checked, and which has played no episode."""
    if grid is not None and worlds is not None:
        raise ValueError("Give one of grid and worlds, not both")
    if cross and worlds is not None:
        raise ValueError("cross combines the levels of a grid, so it does not go with worlds")
    with Evaluator(policies, env, options) as evaluator:
        yield Sweep(evaluator, Worlds(evaluator.simulator, grid, worlds, cross), episodes, seed)


class Sweep:
    """The same episodes for every run, and unless it is to `stagger` them, in every world."""

    def __init__(
        self, evaluator: Evaluator, worlds: Worlds, episodes: int, seed: int, stagger: bool = False
    ) -> None:
        episodes, seed = COUNT.check("episodes", episodes), INDEX.check("seed", seed)
        self.evaluator, self.worlds = evaluator, worlds
        self._cells = [(player, point) for player in evaluator.players for point in worlds.points]
        self._trials = [
            Trial(point.params, seed + stagger * place * episodes, episodes)
            for place, point in enumerate(worlds.points)
        ]
        self._settings = (
            evaluator.settings() | worlds.settings() | {"episodes": episodes, "seed": seed}
        )
        check_table(len(self._cells) * episodes, worlds.nominal, evaluator.options.info_keys)

    def run(self, progress: bool = False) -> Report:
        if progress:
            self._show_progress(done=0)
        done = dict(self.evaluator.stream(self.evaluator.players, self._trials))
        return self._report(done, self._settings)

    def run_in(self, folder: RunFolder, progress: bool) -> Report:
        """Keep the rows of each finished cell, and begin from those that `folder` holds."""
        players = self.evaluator.players
        settings = self._settings | {"policies": [player.name for player in players]}
        worlds = joblib.hash(json.dumps([trial.params for trial in self._trials]))
        folder.claim(TABLE, HEADER)
        folder.resume(settings | {"worlds": worlds})
        done = {int(part.stem): read_json(part) for part in folder.work.glob("[0-9]*.json")}
        count = len(self._trials)
        for place, player in enumerate(players if done else ()):
            finished = [index for index in range(count) if place * count + index in done]
            stored = {index: done[place * count + index][0] for index in spread(finished)}
            self.evaluator.check_replay(folder, player, self._trials, stored)

        if progress:
            self._show_progress(len(done))
        for index, rows in self.evaluator.stream(players, self._trials, done, traced=True):
            done[index] = rows
            write_json(folder.work / f"{index}.json", rows)
        report = self._report(done, settings)
        report.save(folder)
        return report

    def first_episodes(self, indices: list[int]) -> pd.DataFrame:
        """The first policy's first episode in these worlds, as the whole sweep would play it."""
        rows = self.evaluator.first_rows(self.evaluator.players[0], self._trials, indices)
        cells, keys = [self._cells[index] for index in indices], self.evaluator.options.info_keys
        return table(cells, [[rows[index]] for index in indices], keys)

    def _show_progress(self, done: int) -> None:
        each = self._settings["episodes"]
        self.evaluator.show_progress("Sweeping", len(self._cells) * each, done * each)

    def _report(self, done: dict[int, list[Row]], settings: dict[str, Any]) -> Report:
        simulator, keys = self.evaluator.simulator, self.evaluator.options.info_keys
        episodes = table(self._cells, [done[index] for index in range(len(self._cells))], keys)
        if missing := [key for key in keys if key not in episodes]:
            warnings.warn(f"No episode ended with the info_keys {missing}", stacklevel=4)
        defaults = {"require": simulator.requirements} if simulator.requirements else {}
        return Report(episodes, settings | defaults)
