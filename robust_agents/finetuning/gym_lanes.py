"""Gymnasium envs as lanes, on their own reward, here or spread over worker processes."""

from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium import spaces
from joblib.externals.loky import ProcessPoolExecutor

from robust_agents.finetuning.lanes import Start, Stepped, Tuning
from robust_gym.evaluation.gym import episodes
from robust_gym.evaluation.gym.envs import EnvMaker, EnvPool, GymSource
from robust_gym.evaluation.gym.randomness import Randomness, find_randomness
from robust_gym.evaluation.simulator import Options, Row
from robust_gym.perturbations.boxes import WorkingRange

LANES = 64
EXPLORATION = 0.15  # of half an action's range
DISCOUNT, TRACE_DECAY = 0.99, 0.95
_LARGEST_INPUT = 1e9  # an observation beyond it has diverged
LaneStep = tuple[np.ndarray, float, Row | None]  # an observation, a reward, and a last row


class _Group:
    """Some lanes in one process. Episodes are played as a sweep plays them."""

    def __init__(self, make: EnvMaker, randomness: Randomness, info_keys: Sequence[str]) -> None:
        self._pool, self._info_keys = EnvPool(make, randomness), info_keys
        self._playing: dict[int, episodes.Episode] = {}

    def start(self, starts: Mapping[int, Start]) -> dict[int, LaneStep]:
        for lane, (params, seed, *_) in starts.items():
            if lane in self._playing:
                self._pool.give_back(self._playing[lane].loan)
            start = episodes.Start(0, 0, params, seed)
            self._playing[lane] = episodes.Episode(
                self._pool.take(params, seed), start, _LARGEST_INPUT
            )
        return {lane: (self._playing[lane].observation, 0.0, None) for lane in starts}

    def step(self, actions: Mapping[int, object]) -> dict[int, LaneStep]:
        seen = {}
        for lane, action in actions.items():
            episode = self._playing[lane]
            before = episode.total
            if not episode.is_over:
                episode.step(action)
            row = episode.row(self._info_keys) if episode.is_over else None
            seen[lane] = episode.observation, episode.total - before, row
        return seen

    def close(self) -> None:
        for episode in self._playing.values():
            episode.env.close()
        self._pool.close()


_workers_group: list[_Group] = []


def _open_group(make: EnvMaker, randomness: Randomness, info_keys: Sequence[str]) -> None:
    _workers_group.append(_Group(make, randomness, info_keys))


def _in_worker(method: str, given: Mapping[int, object]) -> dict[int, LaneStep]:
    return getattr(_workers_group[0], method)(given)


class GymLanes:
    """This process plays one share of the lanes, and each further job another."""

    count = LANES

    def __init__(self, env: GymSource, options: Options, jobs: int) -> None:
        make = EnvMaker(env, options.max_episode_steps)
        with make.probe() as probe:
            self._actions, size = probe.action_space, spaces.flatdim(probe.observation_space)
            arguments = make, find_randomness(make, probe), tuple(options.info_keys)
        noise = np.zeros(0)
        if isinstance(working := WorkingRange(self._actions).space, spaces.Box):
            noise = EXPLORATION * (working.high - working.low).ravel() / 2
        self.tuning = Tuning(noise, last_noise=1, discount=DISCOUNT, trace_decay=TRACE_DECAY)
        self._group = _Group(*arguments)
        self._workers = [
            ProcessPoolExecutor(1, initializer=_open_group, initargs=arguments)
            for _ in range(min(jobs, LANES) - 1)
        ]
        self._observations = np.zeros((LANES, size), np.float32)

    def start(self, starts: Mapping[int, Start]) -> Stepped:
        return self._call("start", starts)

    def step(self, actions: np.ndarray) -> Stepped:
        space = self._actions
        if isinstance(space, spaces.Box):
            shaped = actions.reshape(LANES, *space.shape).astype(space.dtype)
            return self._call("step", dict(enumerate(np.clip(shaped, space.low, space.high))))
        assert isinstance(space, spaces.Discrete)
        return self._call("step", dict(enumerate((actions + space.start).tolist())))

    def _call(self, method: str, given: Mapping[int, object]) -> Stepped:
        groups = 1 + len(self._workers)
        own, *shares = ({k: v for k, v in given.items() if k % groups == i} for i in range(groups))
        pairs = zip(self._workers, shares, strict=True)
        futures = [worker.submit(_in_worker, method, share) for worker, share in pairs if share]
        seen = getattr(self._group, method)(own)
        for future in futures:
            seen |= future.result()
        rewards, rows = np.zeros(LANES), {}
        for lane, (observation, rewards[lane], row) in sorted(seen.items()):
            self._observations[lane] = np.ravel(observation)
            if row is not None:
                rows[lane] = row
        observations = np.nan_to_num(self._observations).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
        return Stepped(
            observations, np.zeros((LANES, 0)), np.nan_to_num(rewards, posinf=0, neginf=0), rows
        )

    def close(self) -> None:
        self._group.close()
        for worker in self._workers:
            worker.shutdown(kill_workers=True)
