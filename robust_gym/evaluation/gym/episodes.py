"""One episode, from its reset to its row; and many of them side by side."""

import math
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robust_gym.core.layers import monitor_of, time_limit
from robust_gym.evaluation.gym.envs import EnvPool, Loan
from robust_gym.evaluation.gym.together import Together
from robust_gym.evaluation.simulator import OFFERED, OUTCOME, TRACE, Row
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.access import has_diverged
from robust_gym.policies.actor import Actor, seed_policy

ENDLESS = 10_000  # steps that an env with no time limit may take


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

    def __init__(self, loan: Loan, start: Start, largest_input: float) -> None:
        env = loan.env
        self.env, self.core, self.loan, self.start = env, env.unwrapped, loan, start
        self._monitor, self._limit = monitor_of(env), time_limit(env)
        self._largest_square = largest_input**2
        self.total, self.length = 0.0, 0
        self.is_over = self._terminated = False
        self.is_fresh = True
        self._trace = 0 if start.traced else None
        self._outcome = 0
        self.info: dict[str, Any] = {}
        self.observation: Any = None
        self._see(env.reset(seed=start.seed)[0])

    def step(self, action: Any) -> None:
        try:
            observation, reward, terminated, truncated, self.info = self.env.step(action)
        except (FloatingPointError, OverflowError):
            self.length += 1
            self._diverge()
            return
        self.note(action, observation, reward, terminated, truncated)

    def note(
        self, action: Any, observation: Any, reward: Any, terminated: bool, truncated: bool = False
    ) -> None:
        """Count a step that its env has taken."""
        self.length += 1
        self.is_fresh = False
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
        if isinstance(observation, np.ndarray) and observation.dtype.kind == "f":  # the usual case
            square, content = float(np.vdot(observation, observation)), observation.tobytes()
        else:
            leaves = list(_leaves(observation))
            square, content = sum(map(_square, leaves)), b"".join(map(_content, leaves))
        self._outcome = zlib.crc32(content, self._outcome)
        if square <= self._largest_square:  # which NaN is not
            self.observation = observation
        else:
            self._diverge()

    def _diverge(self) -> None:
        self.total, self.is_over = math.nan, True

    def _end(self, may_go_on: bool) -> None:
        self.is_over = True
        monitor = self._monitor
        if has_diverged(self.env):
            self._diverge()
        elif monitor is not None:
            real = math.fsum(monitor.rewards)
            self.total = self.total if math.isclose(self.total, real, rel_tol=1e-9) else real
            if may_go_on and not monitor.needs_reset and monitor.allow_early_resets:
                observation = self.env.reset()[0]
                if len(monitor.rewards) >= self.length:  # only a life had ended
                    self.is_over, self.is_fresh = False, True
                    self._see(observation)
        if not math.isfinite(self.total):
            self._diverge()

    def row(self, info_keys: Iterable[str]) -> Row:
        row: Row = {
            "episode": self.start.number,
            "episode_return": self.total,
            "length": self.length,
            "terminated": self._terminated,
        }
        if "is_success" in self.info:
            row["is_success"] = _is_true(self.info["is_success"]) and not math.isnan(self.total)
        for key in info_keys:
            if self.info.get(key) is None:
                row[OFFERED] = [str(key) for key, value in self.info.items() if is_number(value)]
            elif key not in row:
                row[key] = _cell(key, self.info[key])
        row[OUTCOME] = zlib.crc32(repr(self.total).encode(), self._outcome)
        if self._trace is not None:
            row[TRACE] = self._trace
        return row


def _leaves(observation: Any) -> Iterator[Any]:
    if isinstance(observation, dict | tuple | list):
        for part in observation.values() if isinstance(observation, dict) else observation:
            yield from _leaves(part)
    else:
        yield observation


def _square(leaf: Any) -> float:
    """The sum of the squares of its floats."""
    has_floats = isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    return float(np.vdot(leaf, leaf)) if has_floats or isinstance(leaf, float) else 0.0


def _content(leaf: Any) -> bytes:
    is_array = isinstance(leaf, np.ndarray) and leaf.dtype != object
    return leaf.tobytes() if is_array else repr(leaf).encode()


def is_number(value: object) -> bool:
    is_array = isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"
    return is_array or isinstance(value, int | float | np.number | np.bool_)


def _is_true(flag: object) -> bool:
    """None and NaN are not."""
    if flag is not None and not is_number(flag):
        raise ValueError(f"info['is_success'] must be a flag or a number, got {flag!r}")
    return flag is not None and np.asarray(flag).item() > 0


def _cell(key: str, given: object) -> object:
    value = np.asarray(given)
    if value.size != 1 or value.dtype.kind not in "biufU":
        raise ValueError(
            f"info_keys must name numbers, flags or text, but info[{key!r}] is {given!r}"
        )
    return value.item()


def _masks(actor: Actor, episodes: Sequence[Episode]) -> list[Any] | None:
    if not actor.takes_masks:
        return None
    return [episode.env.get_wrapper_attr("action_masks")() for episode in episodes]


def _step_all(episodes: list[Episode], actions: list[Any], together: Together | None) -> None:
    if not (together and together.takes(actions)):
        for episode, action in zip(episodes, actions, strict=True):
            episode.step(action)
        return
    outcome = together.step([episode.core for episode in episodes], actions)
    rewards, terminated = outcome.rewards.astype(float).tolist(), outcome.terminated.tolist()
    for row, episode in enumerate(episodes):
        episode.note(actions[row], outcome.observations[row], rewards[row], terminated[row])
        if episode.is_over:
            episode.info = {key: values[row] for key, values in outcome.info.items()}


def play_alone(
    actor: Actor,
    pool: EnvPool,
    start: Start,
    reseed: bool = True,
    watch: Callable[[Episode, Any], None] | None = None,
) -> Episode:
    """`watch` sees the episode after its reset, and after every step with that step's action."""
    loan = pool.take(start.params, start.seed)
    try:
        if reseed or pool.randomness.uses_globals:  # after a constructor that may seed them too
            seed_policy(actor, start.seed)
        episode = Episode(loan, start, actor.largest_input)
        if watch:
            watch(episode, None)
        memory = actor.start(1, start.seed)
        fresh, going = np.ones(1, bool), np.zeros(1, bool)
        while not episode.is_over:
            starts = fresh if episode.is_fresh else going
            masks = _masks(actor, [episode])
            (action,), memory = actor.act([episode.observation], memory, starts, masks)
            episode.step(action)
            if watch:
                watch(episode, action)
        actor.finish(memory)
    finally:
        pool.give_back(loan)
    return episode


def play_in_lanes(
    actor: Actor, pool: EnvPool, lanes: Sequence[Sequence[Start]], seed: int
) -> Iterator[Episode]:
    """Play each lane's episodes in turn, with one call of the actor for each step of them all.

    A network's last bits can depend on the shape of its batch, so an idle lane repeats another.
    """
    queues = [iter(lane) for lane in lanes]
    live: dict[int, Episode] = {}
    waiting = list(range(len(lanes)))
    memory = actor.start(len(lanes), seed)
    try:
        while True:
            for lane in waiting:
                for start in queues[lane]:
                    episode = Episode(
                        pool.take(start.params, start.seed), start, actor.largest_input
                    )
                    if not episode.is_over:
                        live[lane] = episode
                        break
                    pool.give_back(episode.loan)
                    yield episode
            if not live:
                actor.finish(memory)
                return
            spare = next(iter(live.values()))
            batch = [live.get(lane, spare) for lane in range(len(lanes))]
            starts = np.array([episode.is_fresh for episode in batch])
            observations = [episode.observation for episode in batch]
            actions, memory = actor.act(observations, memory, starts, _masks(actor, batch))
            _step_all([*live.values()], [actions[lane] for lane in live], pool.together)
            waiting = [lane for lane, episode in live.items() if episode.is_over]
            for lane in waiting:
                episode = live.pop(lane)
                pool.give_back(episode.loan)
                yield episode
    finally:
        for episode in live.values():
            episode.env.close()
