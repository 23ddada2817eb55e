"""The `Simulator` for robots."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from robust_gym.core.checks import check_choice
from robust_gym.evaluation.simulator import (
    COLUMNS,
    NO_EFFECT,
    OUTCOME,
    Clock,
    Finished,
    Options,
    Recording,
    Request,
    Retraining,
    Row,
    open_cluster,
)
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Span
from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
from robust_gym.policies.actor import Actor, Interface, repeatable
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.io import retraining
from robust_gym.robots.sim import effort
from robust_gym.robots.sim.playing import Episode, EpisodePlayer
from robust_gym.robots.sim.shoves import steps_to_be_shoved
from robust_gym.robots.sim.simulation import episode_steps
from robust_gym.robots.sim.watching import view, watch
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.task import Task

BYPASSED = "a term of the observation reads the true state, which this fault does not reach"
NO_STEP = "the task never takes the robot as far as the first step"
FIRST_PROBE_STEPS = 10
MOST_SENT = 96  # episodes, to a worker at once
Numbered = list[tuple[int, Episode]]
EFFORTS = ("shake", "power_w", "torque_peak")
# Those by which a policy's shaking is judged. Their seeds are far from any that a sweep gives.
CALM_EPISODES = [Episode({}, 2**40 + number) for number in range(6)]


class RobotParameters(RobotFaults):
    """What can be said of a robot's parameters without a policy."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(wiring.task)
        self._bypassed = {name: BYPASSED for term in wiring.terms for name in term.bypasses}
        terrain = wiring.task.compiled.terrain
        if terrain and wiring.task.roams_m < terrain.first_stair_m:
            self._bypassed |= dict.fromkeys(("stairs_m", "tread_m"), NO_STEP)

    def steps_to_shift(self, name: str, params: Values) -> int:
        return steps_to_be_shoved(self._task.compiled.control_dt) if name == "push_mps" else 1

    def may_be_idle(self, name: str) -> bool:
        whole, _ = self.knobs.reach(name)
        return not self.faults[whole].is_a_limit

    def bypassed(self, spans: Sequence[Span]) -> dict[str, str]:
        return {
            span.name: self._bypassed[whole]
            for span in spans
            if (whole := self.knobs.reach(span.name)[0]) in self._bypassed
        }


class RobotSimulator(RobotParameters):
    """A trial's rows are the same alone, among others and on any number of threads.

    `wiring_for` gives the wiring of an actor, whose own files may differ from the robot's.
    `diagnose` says why an actor may fail at a task in the nominal world.
    """

    def __init__(
        self,
        name: str,
        wiring: Wiring,
        options: Options,
        wiring_for: Callable[[Actor], Wiring],
        diagnose: Callable[[Task, Actor], list[str]],
    ) -> None:
        super().__init__(wiring)
        task = wiring.task
        self.name, self.interface = name, wiring.interface
        self.columns = (*COLUMNS, "fell", *task.columns, *effort.COLUMNS)
        self.compared = ("episode_return", *task.compared, *EFFORTS)
        self.costs = (*task.costs, *EFFORTS)
        self.requirements = ("fell == 0", *task.requirements, *effort.REQUIREMENTS)
        self.steps_per_second = 1 / task.compiled.control_dt
        for key in options.info_keys:
            check_choice("column", key, self.columns)
        self._steps = episode_steps(task, options.max_episode_steps)
        self.clock: Clock | None = Clock(self._steps, self._steps * task.compiled.control_dt)
        self._options, self._wiring_for, self._diagnose = options, wiring_for, diagnose
        self._players: dict[Actor, EpisodePlayer] = {}
        self._calm: dict[Actor, effort.Calm] = {}
        self._cluster = open_cluster(options)

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def _player(self, actor: Actor) -> EpisodePlayer:
        if actor not in self._players:
            self._players[actor] = EpisodePlayer(self._wiring_for(actor), actor, self._options)
        return self._players[actor]

    def interface_for(self, actor: Actor) -> Interface:
        return self._player(actor).wiring.interface

    def may_be_idle(self, name: str) -> bool:
        """`unreached` tries each one, at far less cost."""
        return False

    def unreached(self, actor: Actor, spans: Sequence[Span]) -> dict[str, str]:
        player = self._player(actor)
        own = RobotParameters(player.wiring)
        spans = [span for span in spans if span.name not in own.unseen]
        bypassed = own.bypassed(spans)
        doubtful = [
            span for span in spans if own.may_be_idle(span.name) and span.name not in bypassed
        ]
        lengths = FIRST_PROBE_STEPS, self.steps_to_shift("push_mps", {}), self._steps
        with repeatable(actor), no_mujoco_log():
            return bypassed | _find_idle(player, spans, doubtful, lengths)

    def scope(self, ranges: Mapping[str, Ends]) -> list[str]:
        task = self._task
        commands = {
            name: ranges.get(f"command_{name}", part[:2]) for name, part in task.commands.items()
        }
        seconds, model = self._steps * task.compiled.control_dt, task.compiled.description.model
        return [
            f"Each episode lasts {seconds:g} s in {model.name}, with {task.describe(commands)}."
        ]

    def diagnose(self, actor: Actor) -> list[str]:
        return self._diagnose(self._player(actor).wiring.task, actor)

    def retraining(self, spans: Sequence[Span]) -> Retraining:
        compiled = self._task.compiled
        return retraining.retraining(
            spans, compiled.control_dt / compiled.substeps, compiled.description.task
        )

    def play(self, requests: Sequence[Request]) -> Iterator[Finished]:
        for place, (actor, trials, wanted, _) in enumerate(requests):
            places = [(index, number) for index, count in wanted.items() for number in range(count)]
            episodes = [Episode(trials[i].params, trials[i].seed + number) for i, number in places]
            rows: dict[int, dict[int, Row]] = {}
            with repeatable(actor), no_mujoco_log():
                for played, row in self._rows(actor, episodes) if episodes else ():
                    index, number = places[played]
                    found = rows.setdefault(index, {})
                    found[number] = {"episode": number, **row}
                    if len(found) == wanted[index]:
                        del rows[index]
                        yield Finished(place, index, [found[n] for n in range(len(found))])

    def _rows(self, actor: Actor, episodes: list[Episode]) -> Iterator[tuple[int, Row]]:
        """An actor's first episodes share their batch with the calm ones, and wait for those."""
        calm = [] if actor in self._calm else CALM_EPISODES
        calm_rows, waiting = [], []
        for index, row in self._play(actor, calm + episodes):
            if index < len(calm):
                calm_rows.append(row)
            else:
                waiting.append((index - len(calm), row))
            if len(calm_rows) == len(calm):
                if actor not in self._calm:
                    self._calm[actor] = effort.Calm.of(calm_rows)
                yield from ((index, self._calm[actor].complete(row)) for index, row in waiting)
                waiting = []

    def _play(self, actor: Actor, episodes: list[Episode]) -> Iterator[tuple[int, Row]]:
        if self._cluster is None:
            yield from self._player(actor).play(episodes)
            return
        numbered = list(enumerate(episodes))
        size = min(math.ceil(len(numbered) / self._cluster.count_workers()), MOST_SENT)
        groups = [numbered[first : first + size] for first in range(0, len(numbered), size)]
        for rows in self._cluster.map(actor, lambda: self._remote_player(actor), groups):
            yield from rows

    def _remote_player(self, actor: Actor) -> Callable[[Numbered], list[tuple[int, Row]]]:
        wiring, actor = self._player(actor).wiring, actor.portable()
        return partial(
            _play_group, EpisodePlayer(wiring, actor, replace(self._options, n_jobs=1)), actor
        )

    def watch(
        self,
        actor: Actor,
        params: Values,
        seed: int,
        frames: Container[int] | None = None,
        most_steps: int | None = None,
    ) -> Recording:
        self.check(params)
        with repeatable(actor), no_mujoco_log():
            if actor not in self._calm:
                list(self._rows(actor, []))
            seen = watch(self._player(actor), Episode(params, seed), frames, most_steps)
        return seen._replace(row={"episode": 0, **self._calm[actor].complete(seen.row)})

    def view(self, actor: Actor, params: Values, seed: int) -> None:
        with repeatable(actor), no_mujoco_log():
            view(self._player(actor), Episode(params, seed))


def _play_group(player: EpisodePlayer, actor: Actor, group: Numbered) -> list[tuple[int, Row]]:
    indices, episodes = zip(*group, strict=True)
    with repeatable(actor), no_mujoco_log():
        return [(indices[place], row) for place, row in player.play(episodes)]


def _find_idle(
    player: EpisodePlayer, spans: Sequence[Span], doubtful: Sequence[Span], lengths: Sequence[int]
) -> dict[str, str]:
    """Those of `doubtful` whose ends change nothing, with the others nominal or halfway out.

    Most show within a few steps, so the episodes grow through `lengths` only for the rest.
    """
    nominal = {span.name: span.nominal for span in spans}
    halfway = {span.name: (span.low + span.high) / 2 for span in spans}
    tries = [(nominal, steps) for steps in lengths] + [(halfway, lengths[-1])]
    for world, steps in tries:
        if not doubtful:
            break
        moves = [(span, end) for span in doubtful for end in span.ends_other_than(world[span.name])]
        worlds = [world, *({**world, span.name: end} for span, end in moves)]
        rows = dict(player.play([Episode(each, 0) for each in worlds], steps))
        plain, *moved = (rows[index][OUTCOME] for index in range(len(worlds)))
        acting = {
            span.name for (span, _), outcome in zip(moves, moved, strict=True) if outcome != plain
        }
        doubtful = [span for span in doubtful if span.name not in acting]
    return {span.name: NO_EFFECT for span in doubtful}
