"""The chunks that trials are played in.

Which episodes share a chunk, and so a batch, follows from their indices alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

from robust_gym.evaluation.gym.envs import EnvMaker, EnvPool
from robust_gym.evaluation.gym.episodes import Episode, Start, play_alone, play_in_lanes
from robust_gym.evaluation.gym.randomness import Randomness
from robust_gym.evaluation.simulator import Finished, Options, Request, Row, Trial
from robust_gym.policies.actor import Actor, SharedMemoryError, repeatable, seed_policy

SMALL_CHUNKS = 8  # so many come first, so that a short sweep can still be shared among workers
BATCHES_IN_A_CHUNK = 8


class Chunk(NamedTuple):
    """Part of a request. Episodes that are not `wanted` only hold their places in the batch."""

    request: int
    actor: Actor
    options: Options
    trials: dict[int, Trial]
    wanted: dict[int, int]
    traced: bool

    def run(self, pool: EnvPool) -> Iterator[Finished]:
        rows: dict[int, list[Row]] = {index: [] for index in self.wanted}
        uses_globals, runs_on = pool.randomness
        alone = uses_globals or runs_on or not self.actor.takes_batches
        play = self._one_by_one if alone else self._side_by_side
        with repeatable(self.actor):
            for episode in play(pool):
                if self._is_wanted(episode.start):
                    index = episode.start.trial
                    rows[index].append(episode.row(self.options.info_keys))
                    if len(rows[index]) == self.wanted[index]:
                        ordered = sorted(rows.pop(index), key=lambda row: row["episode"])
                        yield Finished(self.request, index, ordered)

    def without_actor(self) -> "Chunk":
        return self._replace(actor=None)  # type: ignore[arg-type]

    def _starts(self) -> Iterator[Start]:
        for index, (params, seed, episodes) in self.trials.items():
            for number in range(episodes):
                yield Start(index, number, params, seed + number, self.traced and number == 0)

    def _is_wanted(self, start: Start) -> bool:
        return start.number < self.wanted.get(start.trial, 0)

    def _one_by_one(self, pool: EnvPool) -> Iterator[Episode]:
        for start in filter(self._is_wanted, self._starts()):
            yield play_alone(self.actor, pool, start, reseed=start.number == 0)

    def _side_by_side(self, pool: EnvPool) -> Iterator[Episode]:
        starts = list(self._starts())
        seed_policy(self.actor, starts[0].seed)
        width = min(self.options.batch_size, len(starts))
        length = len(starts) if self.actor.restarts_lanes else width
        # Random actions come from one stream, so they repeat only if every episode is played.
        is_played = self._is_wanted if self.options.deterministic else bool
        for first in range(0, len(starts), length):
            wave = starts[first : first + length]
            lanes = [wave[lane::width] for lane in range(min(width, len(wave)))]
            lanes = [list(filter(is_played, lane)) for lane in lanes]
            episodes = play_in_lanes(self.actor, pool, lanes, wave[0].seed)
            if self.actor.restarts_lanes:
                yield from episodes
                continue
            try:
                played = list(episodes)  # none counts until the actor has vouched for them all
            except SharedMemoryError:
                wanted = filter(self._is_wanted, wave)
                played = [play_alone(self.actor, pool, start) for start in wanted]
            yield from played


def split(place: int, request: Request, options: Options) -> Iterator[Chunk]:
    """The chunks that hold a wanted trial."""
    actor = request.actor if options.n_jobs == 1 else request.actor.portable()
    groups: list[dict[int, Trial]] = []
    room = 0
    for index, trial in enumerate(request.trials):
        if trial.episodes > room:
            groups.append({})
            batches = 1 if len(groups) <= SMALL_CHUNKS else BATCHES_IN_A_CHUNK
            room = options.batch_size * batches if actor.takes_batches else len(groups)
        groups[-1][index] = trial
        room -= trial.episodes
    for group in groups:
        if wanted := {index: request.wanted[index] for index in group if index in request.wanted}:
            yield Chunk(place, actor, options, group, wanted, request.traced)


_workers_pool: dict[str, EnvPool] = {}


def run_in_worker(
    chunk: Chunk, make_env: EnvMaker, randomness: Randomness, simulator: str
) -> list[Finished]:
    """A worker keeps the envs of the simulator that it last served."""
    if simulator not in _workers_pool:
        while _workers_pool:
            _workers_pool.popitem()[1].close()
        _workers_pool[simulator] = EnvPool(make_env, randomness)
    return list(chunk.run(_workers_pool[simulator]))


def run_with(
    actor: Actor, make_env: EnvMaker, randomness: Randomness, simulator: str, chunk: Chunk
) -> list[Finished]:
    return run_in_worker(chunk._replace(actor=actor), make_env, randomness, simulator)
