"""Running episodes side by side, with one `predict` call per step for all of them."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_gym._layers import time_limit
from robust_gym.evaluation.grid import EnvMaker

Row = dict[str, Any]
ENDLESS = 10_000  # steps that an env with no time limit may take


@dataclass(frozen=True)
class Protocol:
    """How each policy is run in each world. Episode `i` is reset with the seed `seed + i`."""

    episodes: int
    seed: int
    deterministic: bool
    info_keys: tuple[str, ...]
    batch_size: int

    def run(self, policy: Any, make_env: EnvMaker, params: dict[str, Any]) -> list[Row]:
        with ExitStack() as stack:
            count = min(self.batch_size, self.episodes) if hasattr(policy, "predict") else 1
            envs = [stack.enter_context(make_env(params)) for _ in range(count)]
            stack.enter_context(_repeatable(policy, self.seed))
            rows: list[Row] = []
            for first in range(0, self.episodes, count):
                rows += self._run_batch(policy, envs[: self.episodes - first], first)
            return rows

    def _run_batch(self, policy: Any, envs: list[gym.Env], first: int) -> list[Row]:
        # A finished episode keeps its last observation, so the batch and `state` keep their shape.
        observations = [env.reset(seed=self.seed + first + i)[0] for i, env in enumerate(envs)]
        act = Actor(policy, envs[0], self.deterministic)
        returns, rows = [0.0] * len(envs), {}
        live, limit = list(range(len(envs))), time_limit(envs[0]) or ENDLESS
        for length in range(1, limit + 1):
            actions = act(observations)
            for i in live:
                observations[i], reward, terminated, truncated, info = envs[i].step(actions[i])
                returns[i] += float(reward)
                if terminated or truncated:
                    ending = {"length": length, "terminated": bool(terminated), **self._keep(info)}
                    rows[i] = {"episode": first + i, "episode_return": returns[i], **ending}
            if not (live := [i for i in live if i not in rows]):
                return [rows[i] for i in sorted(rows)]
        raise ValueError(
            f"An episode had not ended after {limit:,} steps, and env has no time limit. "
            "Pass max_episode_steps."
        )

    def _keep(self, info: dict[str, Any]) -> Row:
        row: Row = {"is_success": bool(info["is_success"])} if "is_success" in info else {}
        for key in self.info_keys:
            if key in info and key not in row:
                value = np.asarray(info[key])
                if value.size != 1 or value.dtype.kind not in "biufU":
                    raise ValueError(
                        f"info_keys must name numbers, flags or text, but info[{key!r}] is "
                        f"{info[key]!r}"
                    )
                row[key] = value.item()
        return row


class Actor:
    """Turns one observation per env into one action per env, for episodes that start together."""

    def __init__(self, policy: Any, env: gym.Env, deterministic: bool) -> None:
        self._policy, self._deterministic = policy, deterministic
        self._observation_space, self._action_space = env.observation_space, env.action_space
        self._state: Any = None
        self._starting = True

    def __call__(self, observations: Sequence[Any]) -> Sequence[Any]:
        if not hasattr(self._policy, "predict"):
            chosen = [self._policy(observation) for observation in observations]
            if isinstance(chosen[0], tuple) and not self._action_space.contains(chosen[0]):
                raise ValueError(
                    f"A function policy must return one action, got {chosen[0]!r}. If it calls "
                    "`predict`, pass the model itself."
                )
            return chosen
        actions, self._state = self._policy.predict(
            _stack(observations, self._observation_space),
            state=self._state,
            episode_start=np.full(len(observations), self._starting),
            deterministic=self._deterministic,
        )
        self._starting = False
        if np.shape(actions)[:1] != (len(observations),):
            raise ValueError(
                f"predict must return one action for each of {len(observations)} observations, "
                f"got the shape {np.shape(actions)}. Pass a plain function to act one at a time."
            )
        if isinstance(self._action_space, spaces.Discrete):  # envs check plain ints faster
            return np.ravel(actions).tolist()
        return actions


def _stack(observations: Sequence[Any], space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stack([each[key] for each in observations], space[key]) for key in space}
    return np.array(observations)


@contextmanager
def _repeatable(policy: Any, seed: int) -> Iterator[None]:
    """Seed all that a policy may draw from and use one torch thread, then put everything back."""
    # Mixed, or a policy's generator would repeat the draws of the first episode's env.
    seed = int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if isinstance(space := getattr(policy, "action_space", None), spaces.Space):
            stack.callback(setattr, space, "_np_random", space._np_random)
            space.seed(seed)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.manual_seed(seed)
            torch.set_num_threads(1)  # sums, and so actions, can depend on the thread count
        yield
