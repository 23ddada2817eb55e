"""The one place where policies meet worlds. Sweeps, experiments and analyses all ask it."""

import json
import pkgutil
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Self

from tqdm.auto import tqdm

from robust_gym.core.run_folder import RunFolder
from robust_gym.envs import ROBOTS
from robust_gym.evaluation.gym.simulator import GymSimulator
from robust_gym.evaluation.play.players import Player, list_players
from robust_gym.evaluation.simulator import (
    EnvSource,
    Options,
    Request,
    Row,
    Simulated,
    Simulator,
    Trial,
)
from robust_gym.policies.actor import Actor

_CHECKS_SEED = 2**41  # far from any that a sweep or an analysis gives
MOST_REPLAYED = 64  # episodes of each policy


def open_simulator(env: EnvSource, options: Options) -> Simulator:
    """The one place where we find out what kind of env a user has handed in."""
    if isinstance(env, str) and (robot := ROBOTS.get(env.removeprefix("robust_gym:"))):
        env = pkgutil.resolve_name("robust_gym.robots:load")(robot)  # a layer above this one
    return env.simulator(options) if isinstance(env, Simulated) else GymSimulator(env, options)


def _play_nominal(actor: Actor, env: EnvSource, episodes: int, most_steps: int) -> list[float]:
    """In a simulator of its own, so that these episodes change no later one."""
    request = Request(actor, [Trial({}, _CHECKS_SEED, episodes)], wanted={0: episodes})
    with closing(open_simulator(env, Options(max_episode_steps=most_steps))) as simulator:
        return [row["episode_return"] for *_, rows in simulator.play([request]) for row in rows]


def spread(indices: Sequence[int]) -> list[int]:
    """All of them, or as many as are replayed, evenly from the first to the last."""
    if len(indices) <= MOST_REPLAYED:
        return list(indices)
    return [indices[i * (len(indices) - 1) // (MOST_REPLAYED - 1)] for i in range(MOST_REPLAYED)]


class Evaluator:
    """Some policies, the simulator that they fit, and the progress bar."""

    def __init__(self, policies: object, env: EnvSource, options: Options | None = None) -> None:
        self.options = options or Options()
        self.players = list_players(policies, self.options.deterministic)
        self.simulator = open_simulator(env, self.options)
        self._bar = tqdm(total=0, disable=True)
        for player in self.players:
            player.actor.fit(player.name, self.simulator.interface_for(player.actor))
            player.actor.check_nominal(partial(_play_nominal, player.actor, env))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._bar.close()
        self.simulator.close()

    def settings(self) -> dict[str, Any]:
        """What a report records of it."""
        return {
            "env": self.simulator.name,
            "max_episode_steps": self.options.max_episode_steps,
            "deterministic": self.options.deterministic,
            "info_keys": self.options.info_keys,
            "batch_size": self.options.batch_size,
        }

    def show_progress(self, label: str, episodes: int | None = None, done: int = 0) -> None:
        """Show a bar, with the time left, over the episodes to come; or else count them."""
        self._bar = tqdm(desc=label, total=episodes, initial=done, unit="episode", smoothing=0.05)

    def note_progress(self, label: str) -> None:
        """Name what is running."""
        self._bar.set_description_str(label)

    def announce(self, text: str) -> None:
        """Print it above the bar, if one is shown."""
        if not self._bar.disable:
            self._bar.write(text, file=sys.stderr)

    def finish_progress(self) -> None:
        """Take every episode that was not needed off the total."""
        self._bar.total = self._bar.n
        self.note_progress("Done")

    def stream(
        self,
        players: Sequence[Player],
        trials: Sequence[Trial],
        done: Container[int] = (),
        traced: bool = False,
    ) -> Iterator[tuple[int, list[Row]]]:
        """Yield each trial's rows as they come, with its index among players x trials."""
        requests = []
        for place, player in enumerate(players):
            left = (i for i in range(len(trials)) if place * len(trials) + i not in done)
            wanted = {index: trials[index].episodes for index in left}
            requests.append(Request(player.actor, trials, wanted, traced))
        with closing(self.simulator.play(requests)) as finished:  # type: ignore[type-var]
            for place, index, rows in finished:
                self._bar.update(len(rows))
                yield place * len(trials) + index, rows

    def rows(self, player: Player, trials: Sequence[Trial]) -> list[list[Row]]:
        """Those of each trial, in order."""
        found = dict(self.stream([player], trials))
        return [found[index] for index in range(len(found))]

    def first_rows(
        self, player: Player, trials: Sequence[Trial], indices: Sequence[int]
    ) -> Mapping[int, Row]:
        """Play the first episode of some of the trials, as it is played among them all."""
        request = Request(player.actor, trials, dict.fromkeys(indices, 1), traced=True)
        return {index: rows[0] for _, index, rows in self.simulator.play([request])}

    def check_replay(
        self, folder: RunFolder, player: Player, trials: Sequence[Trial], stored: Mapping[int, Row]
    ) -> None:
        """Play the first episode of these trials again, and refuse if one differs from its row."""
        for index, row in self.first_rows(player, trials, list(stored)).items():
            again = {key: row.get(key) for key in stored[index]}  # older formats kept less
            if json.dumps(again) != json.dumps(stored[index]):
                raise folder.refusal(
                    f"other policies or another env: a stored episode of {player.name!r} now plays "
                    "otherwise"
                )
