"""Trials, and the jobs that they are played in.

Which episodes share a job, and so a batch, follows from their indices alone.
"""

import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from robust_gym._seeding import seed_globals, seeded_globals
from robust_gym.evaluation.actors import Actor
from robust_gym.evaluation.envs import EnvMaker, EnvPool
from robust_gym.evaluation.episodes import Episode, Row, Start, play_alone, play_in_lanes
from robust_gym.parameters.knobs import Values

SMALL_JOBS = 8  # so many come first, so that a short sweep can still be shared among workers
BATCHES_IN_A_JOB = 8

Finished = tuple[int, list[Row]]


class Trial(NamedTuple):
    """Some episodes in one world. Episode `i` is reset with the seed `seed + i`."""

    params: Values
    seed: int
    episodes: int


class Rules(NamedTuple):
    """How every episode is played."""

    deterministic: bool
    info_keys: tuple[str, ...]
    batch_size: int


class Job(NamedTuple):
    """Trials by their index. Those that are not `wanted` only hold their places in the batch."""

    actor: Actor
    rules: Rules
    trials: dict[int, Trial]
    wanted: list[int]
    traced: bool

    def run(self, pool: EnvPool) -> Iterator[Finished]:
        rows: dict[int, list[Row]] = {index: [] for index in self.wanted}
        play = self._side_by_side if self.actor.takes_batches else self._one_by_one
        with repeatable(self.actor):
            for episode in play(pool):
                if (index := episode.start.trial) in rows:
                    rows[index].append(episode.row(self.rules.info_keys))
                    if len(rows[index]) == self.trials[index].episodes:
                        yield index, sorted(rows.pop(index), key=lambda row: row["episode"])

    def _starts(self, index: int) -> Iterator[Start]:
        params, seed, episodes = self.trials[index]
        for number in range(episodes):
            yield Start(index, number, params, seed + number, self.traced and number == 0)

    def _one_by_one(self, pool: EnvPool) -> Iterator[Episode]:
        for index in self.wanted:
            seed_policy(self.actor, self.trials[index].seed)
            for start in self._starts(index):
                env = pool.take(start.params)
                try:
                    episode = Episode(env, start, self.actor.largest_input)
                    play_alone(self.actor, episode)
                finally:
                    pool.give_back(env, start.params)
                yield episode

    def _side_by_side(self, pool: EnvPool) -> Iterator[Episode]:
        seed_policy(self.actor, next(iter(self.trials.values())).seed)
        starts = [start for index in self.trials for start in self._starts(index)]
        # Random actions come from one stream, so they repeat only if every episode is played.
        played = set(self.wanted if self.rules.deterministic else self.trials)
        width = min(self.rules.batch_size, len(starts))
        length = len(starts) if self.actor.restarts_lanes else width
        for first in range(0, len(starts), length):
            wave = starts[first : first + length]
            lanes = [wave[lane::width] for lane in range(min(width, len(wave)))]
            lanes = [[start for start in lane if start.trial in played] for lane in lanes]
            yield from play_in_lanes(self.actor, pool, lanes)


def split(
    actor: Actor, rules: Rules, trials: dict[int, Trial], done: Container[int], traced: bool
) -> Iterator[Job]:
    """The jobs that hold a trial that is not `done`."""
    groups: list[dict[int, Trial]] = []
    room = 0
    for index, trial in trials.items():
        if trial.episodes > room:
            groups.append({})
            batches = 1 if len(groups) <= SMALL_JOBS else BATCHES_IN_A_JOB
            room = rules.batch_size * batches if actor.takes_batches else len(groups)
        groups[-1][index] = trial
        room -= trial.episodes
    for group in groups:
        if wanted := [index for index in group if index not in done]:
            yield Job(actor, rules, group, wanted, traced)


_workers_pool: dict[str, EnvPool] = {}


def run_in_worker(job: Job, make_env: EnvMaker, evaluator: str) -> Sequence[Finished]:
    """A worker keeps the envs of the evaluator that it last served."""
    if evaluator not in _workers_pool:
        while _workers_pool:
            _workers_pool.popitem()[1].close()
        _workers_pool[evaluator] = EnvPool(make_env)
    return list(job.run(_workers_pool[evaluator]))


def seed_policy(actor: Actor, seed: int) -> None:
    """Seed all that a policy may draw from."""
    # Mixed, or a policy's generator would repeat the draws of the first episode's env.
    mixed = int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])
    seed_globals(mixed)
    actor.seed(mixed)


@contextmanager
def repeatable(actor: Actor) -> Iterator[None]:
    """Use one torch thread, and afterwards put that and every generator back."""
    with seeded_globals(0), actor.borrowed(), ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # sums, and so actions, can depend on the thread count
        yield
