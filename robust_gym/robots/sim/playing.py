"""Many episodes side by side, on several threads, with one call of the policy for many lanes."""

import math
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import joblib
import numpy as np

from robust_gym.evaluation.simulator import Options, Row
from robust_gym.parameters.knobs import Values
from robust_gym.policies.actor import Actor, seed_policy
from robust_gym.robots.sim.encoder import WIDTH
from robust_gym.robots.sim.simulation import Simulation
from robust_gym.robots.sim.wiring import Wiring

# More lanes in a simulation spread Python's cost further, but hold back the first rows.
LANES, LANES_IF_HEAVY = 288, 96
HEAVY = 150  # degrees of freedom times substeps; a quadruped has about 90


class Episode(NamedTuple):
    params: Values
    seed: int


def batch_width(actor: Actor, deterministic: bool = True) -> int:
    """An actor that has a memory of its own, or draws random numbers, plays one at a time."""
    is_batched = actor.takes_batches and actor.restarts_lanes
    return WIDTH if is_batched and (actor.is_pure or deterministic) else 1


class PolicyRunner:
    """An actor at the controls of a simulation. It sees `width` lanes in each call.

    The lanes are cut into groups of that width. Each group has a memory, and rests while none of
    its lanes is live.
    """

    def __init__(self, actor: Actor, sim: Simulation, width: int) -> None:
        self._actor, self.sim, self._width = actor, sim, width
        groups = math.ceil(len(sim.live) / width)
        self._starts = np.ones(groups * width, bool)
        self._is_alone = width == 1
        self._memories: list[Any] = [
            None if self._is_alone else actor.start(width, 0) for _ in range(groups)
        ]

    def start(self, lane: int, episode: Episode) -> None:
        self.sim.start(lane, episode.params, episode.seed)
        self._starts[lane] = True
        if self._is_alone:
            seed_policy(self._actor, episode.seed)
            self._memories[lane] = self._actor.start(1, episode.seed)

    def finish(self, lane: int) -> None:
        self.sim.live[lane] = False
        if self._is_alone:
            self._actor.finish(self._memories[lane])

    def act(self) -> np.ndarray:
        """An action for each lane, and perhaps some rows to spare."""
        observations, outputs = self.sim.observations(), len(self.sim.compiled.driven)
        starts, self._starts = self._starts, np.zeros_like(self._starts)
        seen = np.zeros((len(starts), observations.shape[1]), np.float32)
        seen[: len(observations)] = observations
        actions = np.zeros((len(starts), outputs))
        for group, memory in enumerate(self._memories):
            lanes = slice(group * self._width, (group + 1) * self._width)
            if not self.sim.live[lanes].any():
                continue
            given, self._memories[group] = self._actor.act(seen[lanes], memory, starts[lanes])
            given = np.asarray(given).reshape(self._width, -1)
            if given.shape[1] != outputs:
                raise ValueError(
                    f"policy {self._actor.name!r} gives {given.shape[1]} actions, but the robot "
                    f"takes {outputs}"
                )
            actions[lanes] = given
        return actions


class EpisodePlayer:
    """An episode's row is the same alone, among others and on any number of threads."""

    def __init__(self, wiring: Wiring, actor: Actor, options: Options) -> None:
        self.wiring, self._actor, self._steps = wiring, actor, options.max_episode_steps
        self._width = batch_width(actor, options.deterministic)
        self._threads = options.n_jobs
        if options.n_jobs < 0:
            self._threads = max(1, joblib.cpu_count() + 1 + options.n_jobs)

    def runner(self, lanes: int, episodes: Sequence[Episode], threads: int = 1) -> PolicyRunner:
        """On a new simulation, which can play any of `episodes`."""
        latency_ms = max(episode.params.get("latency_ms", 0) for episode in episodes)
        has_stairs = any(episode.params.get("stairs_m") for episode in episodes)
        sim = Simulation(self.wiring, lanes, self._steps, latency_ms, threads, has_stairs)
        return PolicyRunner(self._actor, sim, self._width)

    def play(
        self, episodes: Sequence[Episode], most_steps: float = math.inf
    ) -> Iterator[tuple[int, Row]]:
        """Each episode's index and row, as it ends or is cut at `most_steps`.

        A pure actor serves several simulations at once. Any other gets one, with threads inside.
        """
        compiled, waiting = self.wiring.task.compiled, deque(enumerate(episodes))
        is_heavy = compiled.needs_sensors or compiled.model.nv * compiled.substeps > HEAVY
        most = LANES_IF_HEAVY if is_heavy else LANES
        if self._width == 1:
            most = 1
        stop = threading.Event()
        if self._threads == 1 or not self._actor.is_pure:
            lanes = _lanes_for(len(episodes), most)
            runner = self.runner(lanes, episodes, min(self._threads, most))
            yield from _play_in(runner, waiting, most_steps, stop)
            return

        threads = min(self._threads, len(episodes))
        lanes = _lanes_for(math.ceil(len(episodes) / threads), most)
        results: queue.SimpleQueue[tuple[int, Row] | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                runner = self.runner(lanes, episodes)
                for result in _play_in(runner, waiting, most_steps, stop):
                    results.put(result)
            except BaseException:
                stop.set()
                raise
            finally:
                results.put(None)

        with ThreadPoolExecutor(threads) as pool:
            workers = [pool.submit(work) for _ in range(threads)]
            try:
                for _ in workers:
                    yield from iter(results.get, None)
            finally:
                stop.set()
        for worker in workers:
            worker.result()


def _play_in(
    runner: PolicyRunner,
    waiting: deque[tuple[int, Episode]],
    most_steps: float,
    stop: threading.Event,
) -> Iterator[tuple[int, Row]]:
    """Give each free lane the next episode that is waiting, until none is left."""
    playing: dict[int, int] = {}
    free = list(range(len(runner.sim.live)))
    while not stop.is_set():
        for lane in free:
            try:
                playing[lane], episode = waiting.popleft()  # other threads take from it
            except IndexError:
                break
            runner.start(lane, episode)
        if not playing:
            return
        lanes, _, is_over, step = runner.sim.step(runner.act())
        free = lanes[is_over | (step.number >= most_steps)].tolist()
        for lane in free:
            runner.finish(lane)
            yield playing.pop(lane), runner.sim.row(lane)


def _lanes_for(episodes: int, most: int) -> int:
    """So that the last wave of episodes is full too."""
    return math.ceil(episodes / math.ceil(episodes / most))
