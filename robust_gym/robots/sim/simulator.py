"""The `Simulator` for robots: many episodes side by side, with one call of the policy for all."""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import joblib
import pandas as pd

from robust_gym._checks import check_choice
from robust_gym.evaluation.simulator import (
    COLUMNS,
    Finished,
    Options,
    Recording,
    Request,
    Retraining,
    Row,
)
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Span
from robust_gym.policies.actor import Actor
from robust_gym.policies.seeding import repeatable
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.io import retraining
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.render.camera import Still
from robust_gym.robots.render.offscreen import develop
from robust_gym.robots.sim import terms
from robust_gym.robots.sim.physics import no_mujoco_log
from robust_gym.robots.sim.runner import PolicyRunner
from robust_gym.robots.sim.simulation import Simulation, steps_in
from robust_gym.robots.sim.trace import HEADLINE, signals
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.velocity import task

# A network's last bits can depend on the size of its batch, so it always gets this many lanes.
WIDTH = 32
# More lanes in a simulation spread Python's cost further, but hold back the first rows.
LANES, LANES_IF_HEAVY = 256, 64
HEAVY = 150  # degrees of freedom times substeps; a quadruped has about 90


class Start(NamedTuple):
    """One episode to play: its trial's index, and its number in that trial."""

    trial: int
    number: int
    params: Values
    seed: int


class RobotSimulator(RobotFaults):
    """A trial's rows are the same alone, among others and on any number of threads."""

    columns: tuple[str, ...] = (*COLUMNS, *task.COLUMNS)
    compared: tuple[str, ...] = task.COMPARED
    requirements: tuple[str, ...] = task.REQUIREMENTS

    def __init__(
        self,
        name: str,
        compiled: CompiledRobot,
        wiring: Wiring,
        options: Options,
        diagnose: Callable[[CompiledRobot, Actor], list[str]],
    ) -> None:
        """`diagnose` is handed in so that a fleet need not know the check."""
        super().__init__(compiled)
        for key in options.info_keys:
            check_choice("column", key, self.columns)
        self.name, self.interface = name, wiring.interface
        self.steps_per_second = 1 / compiled.control_dt
        self._wiring, self._options = wiring, options
        self._threads = options.n_jobs
        if options.n_jobs < 0:
            self._threads = max(1, joblib.cpu_count() + 1 + options.n_jobs)
        self._diagnose = diagnose

    def close(self) -> None:
        """It holds nothing between calls."""

    def steps_to_shift(self, name: str, params: Values) -> int:
        is_pushed = name == "push_mps"
        return 1 + is_pushed * steps_in(task.PUSH_PERIOD_S, self._compiled.control_dt)

    def may_be_idle(self, name: str) -> bool:
        """A policy need not read the IMU, or anything that has noise."""
        if name.startswith("imu_"):
            observed = self._compiled.description.observation.terms
            return not any(make.__name__ in observed for make in terms.OF_THE_IMU)
        return name == "noise_scale" and not self._wiring.noise.any()

    def scope(self, ranges: Mapping[str, Ends]) -> list[str]:
        description, steps = self._compiled.description, self._options.max_episode_steps
        seconds = description.task.seconds if steps is None else steps * self._compiled.control_dt
        drawn: dict[str, Ends] = description.task.command.model_dump()
        x, y, yaw = (
            "{:g} to {:g}".format(*ranges.get(f"command_{part}", ends))
            for part, ends in drawn.items()
        )
        return [
            f"Each episode lasts {seconds:g} s in {description.model.name}, with commands of "
            f"{x} m/s ahead, {y} m/s to the left and {yaw} rad/s."
        ]

    def diagnose(self, actor: Actor) -> list[str]:
        return self._diagnose(self._compiled, actor)

    def retraining(self, spans: Sequence[Span]) -> Retraining:
        return retraining.retraining(spans, self._compiled.control_dt / self._compiled.substeps)

    def play(self, requests: Sequence[Request]) -> Iterator[Finished]:
        for place, (actor, trials, wanted, _) in enumerate(requests):
            starts = deque(
                Start(index, number, trials[index].params, trials[index].seed + number)
                for index, count in wanted.items()
                for number in range(count)
            )
            rows: dict[int, dict[int, Row]] = {}
            with repeatable(actor), no_mujoco_log():
                for start, row in self._play_all(actor, starts) if starts else ():
                    found = rows.setdefault(start.trial, {})
                    found[start.number] = {"episode": start.number, **row}
                    if len(found) == wanted[start.trial]:
                        del rows[start.trial]
                        yield Finished(place, start.trial, [found[n] for n in range(len(found))])

    def _width(self, actor: Actor) -> int:
        """An actor that has a memory of its own, or draws random numbers, plays one at a time."""
        is_batched = actor.takes_batches and actor.restarts_lanes
        return WIDTH if is_batched and (actor.is_pure or self._options.deterministic) else 1

    def _sim(self, count: int, worlds: Sequence[Values], threads: int = 1) -> Simulation:
        latency_ms = max(params.get("latency_ms", 0) for params in worlds)
        steps = self._options.max_episode_steps
        return Simulation(self._compiled, self._wiring, count, steps, latency_ms, threads)

    def _play_all(self, actor: Actor, starts: deque[Start]) -> Iterator[tuple[Start, Row]]:
        """A pure actor serves several sims at once. Any other gets one, with threads inside."""
        worlds = [start.params for start in starts]
        is_heavy = (
            self._compiled.needs_sensors
            or self._compiled.model.nv * self._compiled.substeps > HEAVY
        )
        most = 1 if self._width(actor) == 1 else LANES_IF_HEAVY if is_heavy else LANES
        if self._threads == 1 or not actor.is_pure:
            sim = self._sim(_lanes_for(len(starts), most), worlds, min(self._threads, most))
            yield from self._play_in(sim, actor, starts, threading.Event())
            return

        threads = min(self._threads, len(starts))
        count = _lanes_for(math.ceil(len(starts) / threads), most)
        results: queue.SimpleQueue[tuple[Start, Row] | None] = queue.SimpleQueue()
        stop = threading.Event()

        def work() -> None:
            try:
                for result in self._play_in(self._sim(count, worlds), actor, starts, stop):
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
        self, sim: Simulation, actor: Actor, starts: deque[Start], stop: threading.Event
    ) -> Iterator[tuple[Start, Row]]:
        """Give each free lane the next of `starts`, until none is left."""
        driver = PolicyRunner(actor, sim, self._width(actor))
        playing: dict[int, Start] = {}
        free = list(range(len(sim.live)))
        while not stop.is_set():
            for lane in free:
                if start := _next_of(starts):
                    playing[lane] = start
                    sim.start(lane, self.world(start.params), start.seed)
                    driver.start(lane, start.seed)
            if not playing:
                return
            lanes, _, is_over, _ = sim.step(driver.act())
            free = lanes[is_over].tolist()
            for lane in free:
                driver.finish(lane)
                yield playing.pop(lane), sim.row(lane)

    def watch(
        self,
        actor: Actor,
        params: Values,
        seed: int,
        frames: Container[int] | None = None,
        most_steps: int | None = None,
    ) -> Recording:
        self.check(params)
        sim, world = self._sim(1, [params]), self.world(params)
        stills: dict[int, Still] = {}
        trace: list[dict[str, float]] = []

        def draw(is_last: bool) -> None:
            if frames is not None and (is_last or len(trace) in frames):
                stills[len(trace)] = Still.of(sim.physics, world)

        with repeatable(actor), no_mujoco_log():
            driver = PolicyRunner(actor, sim, self._width(actor))
            sim.start(0, world, seed)
            driver.start(0, seed)
            draw(is_last=False)
            while sim.live[0] and len(trace) != most_steps:
                actions = driver.act()
                outcome = sim.step(actions)
                trace.append(signals(sim, outcome, actions, trace[-1]["return"] if trace else 0))
                draw(is_last=not sim.live[0] or len(trace) == most_steps)
        pictures = develop(self._compiled.description, list(stills.values())) if stills else []
        row = {"episode": 0, **sim.row(0)}
        drawn = dict(zip(stills, pictures, strict=True))
        return Recording(row, pd.DataFrame(trace), drawn, HEADLINE)


def _lanes_for(episodes: int, most: int) -> int:
    """So that the last wave of episodes is full too."""
    return math.ceil(episodes / math.ceil(episodes / most))


def _next_of(starts: deque[Start]) -> Start | None:
    try:
        return starts.popleft()  # in one step, since other threads take from it too
    except IndexError:
        return None
