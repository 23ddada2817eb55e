"""Gymnasium envs as lanes, on their own reward, here or spread over worker processes."""

from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium import spaces
from joblib.externals.loky import ProcessPoolExecutor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from robust_agents.finetuning.tuner import RepairEnv, Tuning
from robust_gym.analysis.study import Setup
from robust_gym.evaluation.gym import episodes
from robust_gym.evaluation.gym.envs import EnvMaker, EnvPool, GymSource
from robust_gym.evaluation.gym.randomness import Randomness, find_randomness
from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.knobs import Values
from robust_gym.perturbations.boxes import WorkingRange
from robust_gym.policies.actor import Interface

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

    def start(self, starts: Mapping[int, tuple[Values, int]]) -> dict[int, LaneStep]:
        for lane, (params, seed) in starts.items():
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


class GymLanes(RepairEnv):
    """This process plays one share of the lanes, and each further job another.

    Its observations and actions are flat, as the network's are.
    """

    def __init__(self, env: GymSource, setup: Setup, jobs: int) -> None:
        options, self._criterion = setup.evaluator.options, setup.criterion
        make = EnvMaker(env, options.max_episode_steps)
        with make.probe() as probe:
            self._own_actions, size = probe.action_space, spaces.flatdim(probe.observation_space)
            arguments = make, find_randomness(make, probe), tuple(options.info_keys)
        noise = np.zeros(0)
        flat_actions: spaces.Space = spaces.Discrete(spaces.flatdim(self._own_actions))
        if isinstance(working := WorkingRange(self._own_actions).space, spaces.Box):
            noise = EXPLORATION * (working.high - working.low).ravel() / 2
            flat_actions = spaces.Box(-_LARGEST_INPUT, _LARGEST_INPUT, noise.shape)
        self.tuning = Tuning(
            noise, last_noise=1, discount=DISCOUNT, trace_decay=TRACE_DECAY, radius=0
        )
        self._group = _Group(*arguments)
        self._workers = [
            ProcessPoolExecutor(1, initializer=_open_group, initargs=arguments)
            for _ in range(min(jobs, LANES) - 1)
        ]
        self._observations = np.zeros((LANES, size), np.float32)
        interface = Interface(spaces.Box(-np.inf, np.inf, (size,)), flat_actions)
        super().__init__(LANES, interface, setup.space.spans)

    def reset(self) -> np.ndarray:
        return self._start(dict(enumerate(self._first_seeds())))

    def _start(self, seeds: Mapping[int, int | None]) -> np.ndarray:
        starts = {lane: self._next_episode(lane, seed) for lane, seed in seeds.items()}
        self._call("start", {lane: (p, seed % 2**31) for lane, (p, seed) in starts.items()})
        return self._observations.copy()

    def step_async(self, actions: np.ndarray) -> None:
        space = self._own_actions
        if isinstance(space, spaces.Box):
            shaped = actions.reshape(LANES, *space.shape).astype(space.dtype)
            self._actions = list(np.clip(shaped, space.low, space.high))
        else:
            assert isinstance(space, spaces.Discrete)
            self._actions = (actions + space.start).tolist()

    def step_wait(self) -> VecEnvStepReturn:
        rewards, dones = np.zeros(LANES), np.zeros(LANES, bool)
        infos: list[dict] = [{} for _ in range(LANES)]
        for lane, (_, reward, row) in self._call("step", dict(enumerate(self._actions))).items():
            rewards[lane], dones[lane] = reward, row is not None
            if row is not None and np.isnan(row["episode_return"]):
                rewards[lane], infos[lane] = 0, {"diverged": True}
            elif row is not None and not row["terminated"]:
                last = self._observations[lane].copy()
                infos[lane] = {"terminal_observation": last, "TimeLimit.truncated": True}
            elif row is not None and self._criterion.margins([row])[0] < 0:
                rewards[lane] -= self.failure_cost
        return self._start(dict.fromkeys(np.flatnonzero(dones).tolist())), rewards, dones, infos

    def _call(self, method: str, given: Mapping[int, object]) -> dict[int, LaneStep]:
        groups = 1 + len(self._workers)
        own, *shares = ({k: v for k, v in given.items() if k % groups == i} for i in range(groups))
        pairs = zip(self._workers, shares, strict=True)
        futures = [worker.submit(_in_worker, method, share) for worker, share in pairs if share]
        seen = getattr(self._group, method)(own)
        for future in futures:
            seen |= future.result()
        for lane, (observation, *_) in seen.items():  # None if its reset has diverged
            self._observations[lane] = 0 if observation is None else np.ravel(observation)
        return seen

    def close(self) -> None:
        self._group.close()
        for worker in self._workers:
            worker.shutdown(kill_workers=True)
