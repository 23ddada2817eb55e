"""Ending `learn` with the best policy that it met, and not merely the last.

Now and then, between episodes, the policy plays a few episodes without exploration. They run in the
training env itself, so they see no other world, and work with an env that cannot be copied.
"""

import hashlib
import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch as th
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

CHECKS = 20  # in one call of `learn`, at most
SHORTEST_GAP = 2_500  # training steps between two
EPISODES = 3
FINALISTS, FINAL_EPISODES = 4, 15
LONGEST_EPISODE = 10_000  # where one that might never end is cut

Weights = dict[str, np.ndarray]


class Trainee(Protocol):
    """What the checks need of an agent."""

    env: VecEnv | None
    replay_buffer: ReplayBuffer | None
    optimize_memory_usage: bool
    learning_starts: int
    num_timesteps: int
    check_steps: int

    @property
    def policy(self) -> th.nn.Module: ...

    @property
    def logger(self) -> Logger: ...

    def get_vec_normalize_env(self) -> VecNormalize | None: ...

    def _best_actions(self, observations: Any) -> np.ndarray: ...

    def _restart_episodes(self) -> None: ...


class ScoredWeights(NamedTuple):
    """They sort by score, and the later of two equals is the better."""

    score: float
    step: int
    weights: Weights


class SetAside(NamedTuple):
    """The weights that training had reached, while the policy holds earlier and better ones."""

    live: Weights
    kept: str  # a hash of those earlier weights

    def resume(self, policy: th.nn.Module) -> None:
        if _digest(policy) == self.kept:  # or the user has put in weights of their own
            _write(policy, self.live)


class Keeper:
    """Checks the policy through one call of `learn`, which adds `steps` steps to `start`."""

    def __init__(self, start: int, steps: int) -> None:
        self._gap = max(SHORTEST_GAP, steps // CHECKS)
        self._due, self._end = start + self._gap, start + steps
        self._best: list[ScoredWeights] = []
        self._rng: np.random.Generator | None = None

    def is_due(self, model: Trainee) -> bool:
        return max(self._due, model.learning_starts) <= model.num_timesteps < self._end

    def check(self, model: Trainee) -> None:
        if self._rng is None:
            self._rng = np.random.default_rng([np.random.randint(2**31), model.num_timesteps])
            self._seed = self._fresh_seed()  # the same for every snapshot, so that they are paired
        before = model.check_steps
        score = _play(model, EPISODES, self._seed)
        self._best.append(ScoredWeights(score, model.num_timesteps, _read(model.policy)))
        self._best = sorted(self._best, key=lambda snapshot: snapshot[:2])[-FINALISTS:]
        # Long episodes space the checks out, so that they take no more steps than training.
        self._due = model.num_timesteps + max(self._gap, model.check_steps - before)
        self._hand_back(model)
        model.logger.record("check/return", score)
        model.logger.record("check/steps", model.check_steps)

    def finish(self, model: Trainee) -> SetAside | None:
        """Leave the best weights in the policy.

        A check's score is partly luck, so the best snapshots play again on fresh seeds, in order of
        promise, until one has done as well as the next could hope to.
        """
        if not self._best:
            return None
        last = ScoredWeights(np.inf, model.num_timesteps, _read(model.policy))
        seed, winner = self._fresh_seed(), last._replace(score=-np.inf)
        try:
            for snapshot in last, *reversed(self._best):
                if winner.score >= snapshot.score:
                    break
                _write(model.policy, snapshot.weights)
                if (score := _play(model, FINAL_EPISODES, seed)) > winner.score:
                    winner = snapshot._replace(score=score)
        finally:
            _write(model.policy, last.weights)
        _end_stored_episodes(model.replay_buffer)
        self._hand_back(model)
        if winner.step == last.step:
            return None
        _write(model.policy, winner.weights)
        return SetAside(last.weights, kept=_digest(model.policy))

    def _fresh_seed(self) -> int:
        assert self._rng is not None
        return int(self._rng.integers(2**30, 2**31))  # far from the seeds of a sweep

    def _hand_back(self, model: Trainee) -> None:
        assert model.env is not None
        model.env.seed(self._fresh_seed())  # or training would repeat its episodes after each check
        model._restart_episodes()


def can_interrupt(model: Trainee, dones: np.ndarray) -> bool:
    """Can the envs be reset now, after a step that ended the episodes of `dones`?"""
    env, buffer = model.env, model.replay_buffer
    assert env is not None
    if env.has_attr("allow_early_resets") and not all(env.get_attr("allow_early_resets")):
        return False
    # Any other buffer reads an episode as a sequence, and would join two.
    separate = type(buffer) in (ReplayBuffer, DictReplayBuffer) and not model.optimize_memory_usage
    return separate or bool(dones.all())


def _end_stored_episodes(buffer: ReplayBuffer | None) -> None:
    """Tell a buffer that reads episodes as sequences that the running ones were cut short."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):  # it speaks of loading a buffer
            buffer.truncate_last_trajectory()
    elif isinstance(buffer, NStepReplayBuffer):
        last = buffer.pos - 1
        buffer.timeouts[last] += 1 - buffer.dones[last]
        buffer.dones[last] = 1


def _play(model: Trainee, episodes: int, seed: int) -> float:
    """The mean return of the policy's best actions, in the env's own rewards."""
    assert model.env is not None
    normalizer = model.get_vec_normalize_env()
    if normalizer is None:
        return _mean_return(model, model.env, episodes, seed)
    before = normalizer.training, normalizer.norm_reward
    normalizer.training = normalizer.norm_reward = False
    try:
        return _mean_return(model, model.env, episodes, seed)
    finally:
        normalizer.training, normalizer.norm_reward = before


def _mean_return(model: Trainee, env: VecEnv, episodes: int, seed: int) -> float:
    totals = []
    for first in range(0, episodes, env.num_envs):
        env.seed(seed + first)
        observations = env.reset()
        returns, playing = np.zeros(env.num_envs), np.ones(env.num_envs, bool)
        for _ in range(LONGEST_EPISODE):
            observations, rewards, dones, _infos = env.step(model._best_actions(observations))
            model.check_steps += env.num_envs
            returns += rewards * playing
            if True in dones.tolist() and not (playing := playing & ~dones).any():
                break
        totals.append(returns)
    return float(np.nan_to_num(np.mean(totals), nan=-np.inf))


def _read(policy: th.nn.Module) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in policy.state_dict().items()}


def _digest(policy: th.nn.Module) -> str:
    """Of the numbers alone: it is saved, and must not change with a library's version."""
    return hashlib.sha256(b"".join(map(np.ndarray.tobytes, _read(policy).values()))).hexdigest()


def _write(policy: th.nn.Module, weights: Weights) -> None:
    policy.load_state_dict({name: th.from_numpy(array) for name, array in weights.items()})
