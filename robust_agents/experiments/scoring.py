"""What an experiment measures of one trained policy."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from robust_agents.experiments.spec import SweepTable
from robust_gym.analysis.methods import failure
from robust_gym.analysis.space import Space
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.grid import Worlds
from robust_gym.evaluation.play.sweep import Sweep
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.rows import check_table
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.spans import Tunable, read_ranges
from robust_gym.perturbations.ranges import EnvParameters

SNAPSHOT_SHARE = 0.2  # of the sweep's episodes


def check_sweep(env: gym.Env, sweep: SweepTable, runs: int, columns: list[str]) -> None:
    worlds = worlds_of(EnvParameters(env), sweep)
    columns = [*sweep.info_keys, *columns, *["distance"] * bool(sweep.find_failure)]
    check_table(runs * len(worlds.points) * sweep.episodes, worlds.nominal, columns)
    if search := sweep.find_failure:
        space = Space(read_ranges(EnvParameters(env), search.ranges))
        failure.check_search(space, search.worlds, search.episodes)


def worlds_of(subject: Tunable, sweep: SweepTable) -> Worlds:
    if not (sweep.grid or sweep.worlds):
        raise ValueError("grid is missing, and there are no worlds in its place")
    return Worlds(subject, sweep.grid or None, sweep.worlds or None, sweep.cross)


def score(
    policy: Any,
    snapshots: Iterable[tuple[int, object]],
    make_env: Callable[[], gym.Env],
    sweep: SweepTable,
) -> Report:
    """The sweep's report, with the nearest failure and the learning curve if they are wanted."""

    def swept(policy: object, episodes: int) -> Report:
        with planned(policy, make_env, sweep, episodes) as plan:
            return plan.run()

    report = swept(policy, sweep.episodes)
    if search := sweep.find_failure:
        options = search.model_dump() | sweep.playing()
        found = failure.find_failure(policy, make_env, seed=sweep.seed, progress=False, **options)
        report.episodes["distance"] = found.distance
        report.settings["failure"] = found.to_dict()
    if sweep.every:
        episodes = math.ceil(SNAPSHOT_SHARE * sweep.episodes)
        curve = [(steps, swept(each, episodes)) for steps, each in snapshots]
        curve.append((getattr(policy, "model", policy).num_timesteps, report))
        report.settings["learning"] = [
            {"timesteps": steps, "mean": each.episodes["episode_return"].mean(skipna=False)}
            for steps, each in curve
        ]
    return report


@contextmanager
def planned(
    policy: object, make_env: Callable[[], gym.Env], sweep: SweepTable, episodes: int
) -> Iterator[Sweep]:
    options = Options(batch_size=sweep.batch_size, **sweep.playing())
    with Evaluator(policy, make_env, options) as evaluator:
        worlds = worlds_of(evaluator.simulator, sweep)
        yield Sweep(evaluator, worlds, episodes, sweep.seed, sweep.stagger)
