"""One episode, from its reset to its row; and many of them side by side."""

import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym._layers import time_limit
from robust_gym.evaluation.actors import Actor
from robust_gym.evaluation.envs import EnvPool, monitor_of
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.world import worlds_of

Row = dict[str, Any]
ENDLESS = 10_000  # steps that an env with no time limit may take
TRACE = " trace"  # a row's checksum of all its actions and observations, if one was asked for


class Start(NamedTuple):
    """An episode to play. `trial` and `number` say whose it is."""

    trial: int
    number: int
    params: Values
    seed: int
    traced: bool = False


class Episode:
    """Keeps the score. One that has diverged has the return NaN.

    Behind SB3's `Monitor`, an episode is the game that the monitor sees, through every life.
    Each life `is_fresh` to the policy, as it was in training.
    """

    def __init__(self, env: gym.Env, start: Start, largest_input: float) -> None:
        self.env, self.start = env, start
        self._monitor, self._limit = monitor_of(env), time_limit(env)
        self._largest_square = largest_input**2
        self.total, self.length = 0.0, 0
        self.is_over = self._terminated = False
        self.is_fresh = True
        self._trace = 0 if start.traced else None
        self._info: dict[str, Any] = {}
        self.observation: Any = None
        self._see(env.reset(seed=start.seed)[0])

    def step(self, action: Any) -> None:
        self.length += 1
        self.is_fresh = False
        try:
            observation, reward, terminated, truncated, self._info = self.env.step(action)
        except (FloatingPointError, OverflowError):
            self._diverge()
            return
        self.total += float(reward)
        if self._trace is not None:
            self._trace = zlib.crc32(pickle.dumps((action, observation, reward)), self._trace)
        self._see(observation)
        if self.is_over:
            return
        if terminated or truncated or self.length == self._limit:
            self._terminated = bool(terminated)
            self._end(may_go_on=not truncated and self.length != self._limit)
        elif self._limit is None and self.length >= ENDLESS:
            raise ValueError(
                f"An episode had not ended after {ENDLESS:,} steps, and env has no time limit. "
                "Pass max_episode_steps."
            )

    def _see(self, observation: Any) -> None:
        if _square(observation) <= self._largest_square:  # which NaN is not
            self.observation = observation
        else:
            self._diverge()

    def _diverge(self) -> None:
        self.total, self.is_over = math.nan, True

    def _end(self, may_go_on: bool) -> None:
        self.is_over = True
        if worlds_of(self.env)[-1].physics.diverged(self.env.unwrapped):
            self._diverge()
        elif self._monitor is not None:
            real = math.fsum(self._monitor.rewards)
            self.total = self.total if math.isclose(self.total, real, rel_tol=1e-9) else real
            if may_go_on and not self._monitor.needs_reset and self._monitor.allow_early_resets:
                observation = self.env.reset()[0]
                if len(self._monitor.rewards) >= self.length:  # only a life had ended
                    self.is_over, self.is_fresh = False, True
                    self._see(observation)
        if not math.isfinite(self.total):
            self._diverge()

    def row(self, info_keys: Sequence[str]) -> Row:
        row = {
            "episode": self.start.number,
            "episode_return": self.total,
            "length": self.length,
            "terminated": self._terminated,
        }
        if "is_success" in self._info:
            row["is_success"] = bool(self._info["is_success"])
        for key in info_keys:
            if key in self._info and key not in row:
                row[key] = _cell(key, self._info[key])
        if self._trace is not None:
            row[TRACE] = self._trace
        return row


def _square(observation: Any) -> float:
    """The sum of the squares of an observation's floats."""
    if isinstance(observation, np.ndarray):
        return float(np.vdot(observation, observation)) if observation.dtype.kind == "f" else 0.0
    if isinstance(observation, dict):
        return sum(map(_square, observation.values()))
    if isinstance(observation, tuple | list):
        return sum(map(_square, observation))
    return float(observation) * float(observation) if isinstance(observation, float) else 0.0


def _cell(key: str, given: Any) -> Any:
    value = np.asarray(given)
    if value.size != 1 or value.dtype.kind not in "biufU":
        raise ValueError(
            f"info_keys must name numbers, flags or text, but info[{key!r}] is {given!r}"
        )
    return value.item()


def play_alone(
    actor: Actor, episode: Episode, watch: Callable[[Episode], bool] | None = None
) -> None:
    """Play to the end, or until `watch`, which sees every step, returns False."""
    actor.start()
    fresh, going, envs = np.ones(1, bool), np.zeros(1, bool), [episode.env]
    while (watch is None or watch(episode)) and not episode.is_over:
        starts = fresh if episode.is_fresh else going
        episode.step(actor.act([episode.observation], starts, envs)[0])


def play_in_lanes(
    actor: Actor, pool: EnvPool, lanes: Sequence[Sequence[Start]]
) -> Iterator[Episode]:
    """Play each lane's episodes in turn, with one call of the actor for each step of them all.

    A network's last bits can depend on the shape of its batch, so an idle lane repeats another.
    """
    queues = [iter(lane) for lane in lanes]
    live: dict[int, Episode] = {}
    waiting = list(range(len(lanes)))
    actor.start()
    try:
        while True:
            for lane in waiting:
                for start in queues[lane]:
                    episode = Episode(pool.take(start.params), start, actor.largest_input)
                    if not episode.is_over:
                        live[lane] = episode
                        break
                    pool.give_back(episode.env, start.params)
                    yield episode
            if not live:
                return
            spare = next(iter(live.values()))
            batch = [live.get(lane, spare) for lane in range(len(lanes))]
            starts = np.array([episode.is_fresh for episode in batch])
            observations = [episode.observation for episode in batch]
            actions = actor.act(observations, starts, [episode.env for episode in batch])
            waiting = []
            for lane, episode in live.items():
                episode.step(actions[lane])
                if episode.is_over:
                    waiting.append(lane)
            for lane in waiting:
                episode = live.pop(lane)
                pool.give_back(episode.env, episode.start.params)
                yield episode
    finally:
        for episode in live.values():
            episode.env.close()
