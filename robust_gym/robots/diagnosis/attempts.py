"""The nominal episodes by which a wiring is judged: a walker's walks, or a few plain ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robust_gym.evaluation.simulator import Options, Row
from robust_gym.policies.actor import Actor
from robust_gym.robots.sim.effort import broken_in
from robust_gym.robots.sim.playing import Episode, EpisodePlayer
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import Task, steps_in
from robust_gym.robots.tasks.velocity.check import Walk, mixed_direction, walk, walk_everywhere
from robust_gym.robots.tasks.velocity.task import Velocity

EPISODES, SHORT_S = 4, 3.0


class Run(NamedTuple):
    """One episode, with the fields of a `Walk`. Its `figures` are its task's columns."""

    name: str
    figures: dict[str, float]
    error: float
    fell_at: float | None
    broken: tuple[str, ...]

    @property
    def unit(self) -> str:
        return "episode"

    @property
    def verdict(self) -> str:
        if self.fell_at is not None:
            return "falls"
        if "chatter" in self.broken:
            return "shakes"
        return "misses" if self.broken else "follows"

    @property
    def cells(self) -> dict[str, str]:
        return {name: f"{value:.3g}" for name, value in self.figures.items()}


Attempts = Sequence[Walk | Run]


def follows(attempts: Attempts) -> bool:
    return all(each.verdict == "follows" for each in attempts)


def stays_up(attempts: Attempts) -> bool:
    return all(each.fell_at is None for each in attempts)


def mean_error(attempts: Attempts) -> float:
    return sum(each.error for each in attempts) / len(attempts)


def full_run(task: Task, actor: Actor) -> Attempts:
    if isinstance(task, Velocity):
        return walk_everywhere(task, actor)
    return _play(Wiring(task), actor, range(1, EPISODES + 1), task.seconds)


def short_errors(wiring: Wiring, actor: Actor, lanes: int) -> list[float]:
    """Of the same short episode in each lane. That of one which falls is infinite."""
    task = wiring.task
    attempts: Attempts
    if isinstance(task, Velocity):
        way = mixed_direction(task.compiled.description.task.command)
        attempts = walk(wiring, actor, [way] * lanes, SHORT_S, seed=0)
    else:
        attempts = _play(wiring, actor, [0] * lanes, min(SHORT_S, task.seconds))
    return [each.error if each.fell_at is None else math.inf for each in attempts]


def _play(wiring: Wiring, actor: Actor, seeds: Sequence[int], seconds: float) -> list[Run]:
    options = Options(max_episode_steps=steps_in(seconds, wiring.task.compiled.control_dt))
    rows = dict(EpisodePlayer(wiring, actor, options).play([Episode({}, seed) for seed in seeds]))
    return [_judged(wiring.task, str(index + 1), rows[index]) for index in range(len(seeds))]


def _judged(task: Task, name: str, row: Row) -> Run:
    """Its error is its task's first cost, or else its first column."""
    return Run(
        name,
        {column: row[column] for column in task.columns},
        error=sum(abs(row[column]) for column in (*task.costs, *task.columns)[:1]),
        fell_at=row["length"] * task.compiled.control_dt if row["fell"] else None,
        broken=broken_in(row, task),
    )
