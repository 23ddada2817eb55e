"""Many episodes side by side, on several threads, with one call of the policy for many lanes."""

import math
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import joblib

from robust_gym.evaluation.simulator import Options, Row
from robust_gym.parameters.knobs import Values
from robust_gym.policies.actor import Actor
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.sim.runner import PolicyRunner
from robust_gym.robots.sim.simulation import Simulation
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import Task

# A network's last bits can depend on the size of its batch, so it always gets this many lanes.
WIDTH = 32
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


class EpisodePlayer:
    """An episode's row is the same alone, among others and on any number of threads."""

    def __init__(self, task: Task, wiring: Wiring, options: Options) -> None:
        self.task, self.wiring, self.options = task, wiring, options
        self.parameters = RobotFaults(task)
        self._threads = options.n_jobs
        if options.n_jobs < 0:
            self._threads = max(1, joblib.cpu_count() + 1 + options.n_jobs)

    def runner(self, actor: Actor, sim: Simulation) -> PolicyRunner:
        return PolicyRunner(actor, sim, batch_width(actor, self.options.deterministic))

    def simulation(self, count: int, episodes: Sequence[Episode], threads: int = 1) -> Simulation:
        latency_ms = max(episode.params.get("latency_ms", 0) for episode in episodes)
        steps = self.options.max_episode_steps
        return Simulation(self.task, self.wiring, count, steps, latency_ms, threads)

    def play(
        self, actor: Actor, episodes: Sequence[Episode], most_steps: float = math.inf
    ) -> Iterator[tuple[int, Row]]:
        """Each episode's index and row, as it ends or is cut at `most_steps`.

        A pure actor serves several simulations at once. Any other gets one, with threads inside.
        """
        compiled, waiting = self.task.compiled, deque(enumerate(episodes))
        is_heavy = compiled.needs_sensors or compiled.model.nv * compiled.substeps > HEAVY
        most = LANES_IF_HEAVY if is_heavy else LANES
        if batch_width(actor, self.options.deterministic) == 1:
            most = 1
        stop = threading.Event()
        if self._threads == 1 or not actor.is_pure:
            lanes = _lanes_for(len(episodes), most)
            sim = self.simulation(lanes, episodes, min(self._threads, most))
            yield from self._play_in(sim, actor, waiting, most_steps, stop)
            return

        threads = min(self._threads, len(episodes))
        lanes = _lanes_for(math.ceil(len(episodes) / threads), most)
        results: queue.SimpleQueue[tuple[int, Row] | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                sim = self.simulation(lanes, episodes)
                for result in self._play_in(sim, actor, waiting, most_steps, stop):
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
        self,
        sim: Simulation,
        actor: Actor,
        waiting: deque[tuple[int, Episode]],
        most_steps: float,
        stop: threading.Event,
    ) -> Iterator[tuple[int, Row]]:
        """Give each free lane the next episode that is waiting, until none is left."""
        runner = self.runner(actor, sim)
        playing: dict[int, int] = {}
        free = list(range(len(sim.live)))
        while not stop.is_set():
            for lane in free:
                try:
                    playing[lane], (params, seed) = waiting.popleft()  # other threads take from it
                except IndexError:
                    break
                sim.start(lane, self.parameters.world(params), seed)
                runner.start(lane, seed)
            if not playing:
                return
            lanes, _, is_over, step = sim.step(runner.act())
            free = lanes[is_over | (step.number >= most_steps)].tolist()
            for lane in free:
                sim.live[lane] = False
                runner.finish(lane)
                yield playing.pop(lane), sim.row(lane)


def _lanes_for(episodes: int, most: int) -> int:
    """So that the last wave of episodes is full too."""
    return math.ceil(episodes / math.ceil(episodes / most))
