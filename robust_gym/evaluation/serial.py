"""A base for a new Simulator, which then has only to play one episode."""

import copy
import zlib
from abc import abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, Self

from robust_gym.evaluation.simulator import (
    TRACE,
    Finished,
    Options,
    Recording,
    Request,
    Row,
    Simulator,
    Trial,
)
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Ends
from robust_gym.policies.actor import Actor, repeatable, seed_policy


class SerialSimulator(Simulator):
    """A `Simulator` that plays one episode after another, in this process, and draws nothing.

    It goes wherever an env does. It takes every parameter to act from the first step on.
    """

    knobs = Knobs()
    options = Options()

    @abstractmethod
    def episode(self, actor: Actor, world: Values, seed: int, most_steps: int | None) -> Recording:
        """Play one. `world` holds every whole parameter, and any part that is set."""

    def simulator(self, options: Options) -> Self:
        opened = copy.copy(self)
        opened.options = options
        return opened

    def nominal(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.knobs.describe(name).nominal for name in names}

    def usual_ranges(self, *patterns: str) -> dict[str, Ends]:
        names = [name for pattern in patterns for name in self.knobs.matching(pattern)]
        usual = {name: self.knobs.describe(name).usual for name in names or self.knobs}
        if lacking := [name for name in patterns if name in usual and not usual[name]]:
            raise ValueError(f"{lacking[0]} has no usual range. Give its two ends.")
        return {name: ends for name, ends in usual.items() if ends}

    def check(self, params: Values) -> None:
        self.knobs.check(params)

    def play(self, requests: Sequence[Request]) -> Iterator[Finished]:
        for place, (actor, trials, wanted, traced) in enumerate(requests):
            with repeatable(actor):
                for index, count in wanted.items():
                    rows = [self._row(actor, trials[index], n, traced) for n in range(count)]
                    yield Finished(place, index, rows)

    def _row(self, actor: Actor, trial: Trial, number: int, traced: bool) -> Row:
        recording = self._seeded(actor, trial.params, trial.seed + number)
        row = recording.row | {"episode": number}
        if traced and number == 0:
            row[TRACE] = zlib.crc32(recording.trace.to_csv().encode())
        return row

    def watch(
        self,
        actor: Actor,
        params: Values,
        seed: int,
        frames: Container[int] | None = None,
        most_steps: int | None = None,
    ) -> Recording:
        if frames is not None:
            raise OSError(f"{self.name} draws no pictures")
        with repeatable(actor):
            return self._seeded(actor, params, seed, most_steps)

    def _seeded(
        self, actor: Actor, params: Values, seed: int, most_steps: int | None = None
    ) -> Recording:
        world = self.nominal(self.knobs) | self.knobs.check(params)
        limits = [steps for steps in (most_steps, self.options.max_episode_steps) if steps]
        seed_policy(actor, seed)
        recording = self.episode(actor, world, seed, min(limits, default=None))
        return recording._replace(row={"episode": 0, **recording.row})
