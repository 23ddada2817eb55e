"""Playing parts of a stored run again, to see whether it would still come out the same."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import robust_gym
from robust_agents.experiments import presets, scoring
from robust_agents.experiments.runs import Run
from robust_agents.experiments.traces import are_close, same_trace
from robust_agents.experiments.training import FirstUpdates
from robust_gym.evaluation.report.report import Report
from robust_gym.perturbations.ranges import EnvParameters

MOST_WORLDS = 64
OUTCOMES = ("episode_return", "length", "terminated", "is_success")


class Stored(NamedTuple):
    """What there is to check of a run."""

    report: Report | None
    first_updates: list[float] | None  # of an agent or a backup of the user's


def what_differs(run: Run, load: Callable[[], Any], stored: Stored) -> str | None:
    if stored.report is not None and not _scores_repeat(run, load, stored.report):
        return "Its stored episodes end differently when they are played again."
    if stored.first_updates and not _training_repeats(run, stored.first_updates):
        return "The first updates of its training give other weights when they are made again."
    return None


def _training_repeats(run: Run, stored: list[float]) -> bool:
    """An agent that never trains twice alike is given the benefit of the doubt."""
    now = _first_updates(run)
    return same_trace([now], [stored]) or not same_trace([now], [_first_updates(run)])


def _first_updates(run: Run) -> list[float]:
    watcher = FirstUpdates(then_stop=True)
    with closing(run.make_envs()) as env:
        model = run.build(env)
        model.tensorboard_log, model.verbose = None, 0
        presets.learn(model, run.training.total_timesteps, run.training.preset, [watcher])
    return watcher.found


def _scores_repeat(run: Run, load: Callable[[], Any], stored: Report) -> bool:
    """Does the policy that `load` gives still earn the rows of `stored`?

    One episode from each world usually shows that it does. But a network rounds differently in a
    batch of another size, so only the whole sweep, played as it was before, shows that it does not.
    """
    table, rows = run.sweep, stored.episodes
    with run.make_swept_env() as env:
        worlds = [point.params for point in scoring.worlds_of(EnvParameters(env), table).points]
    firsts = rows[rows["episode"] == 0]
    if len(firsts) != len(worlds):
        return False
    columns = [*stored.settings["nominal"], *OUTCOMES, *table.info_keys]
    places = np.linspace(0, len(worlds) - 1, min(len(worlds), MOST_WORLDS)).astype(int)
    policy = load()
    for group in places[:, None] if table.stagger else [places]:
        again = robust_gym.sweep(
            policy,
            run.make_swept_env,
            worlds=[worlds[place] for place in group],
            episodes=1,
            seed=table.seed + table.stagger * int(group[0]) * table.episodes,
            batch_size=table.batch_size,
            progress=False,
            **table.playing(),
        )
        if not _agree(firsts.iloc[group], again.episodes, columns):
            break
    else:
        return True
    whole = scoring.swept(load(), run.make_swept_env, table, table.episodes).episodes
    order = ["parameter", "value", *stored.settings["nominal"], "episode"]
    return _agree(rows.sort_values(order), whole.sort_values(order), columns)


def _agree(stored: pd.DataFrame, again: pd.DataFrame, columns: list[str]) -> bool:
    """In each of the columns that holds numbers or flags in both."""
    before, now = (rows.select_dtypes(["number", "bool"]) for rows in (stored, again))
    shared = [name for name in columns if name in before and name in now]
    return len(before) == len(now) and are_close(
        before[shared].astype(float).to_numpy(), now[shared].astype(float).to_numpy()
    )
