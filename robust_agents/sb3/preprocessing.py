"""What a model's training env did to its signals, as far as the model can tell us."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space
from stable_baselines3.common import vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from robust_agents._saving import TRAINED_RAW
from robust_gym.policies.actor import PlayNominal

PREPROCESSING = "robust_gym_preprocessing"  # the entry of a zip in which `Policy.save` keeps it
COMPARED_EPISODES, FEWEST_EPISODES = 10, 3  # the last of training, and as many nominal ones
FAR = 0.25  # of the size of the median return in training
_KNOWN_WRAPPERS = (
    *(vec_env.VecNormalize, vec_env.VecFrameStack, vec_env.VecTransposeImage),
    *(vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder),
)


def was_normalized(model: BaseAlgorithm) -> bool:
    """Did it see its observations through `VecNormalize`? A zip does not say, but leaves signs."""
    if (normalizer := model.get_vec_normalize_env()) is not None:
        return normalizer.norm_obs
    if vars(model).get(PREPROCESSING, {}).get("vec_normalize"):
        return True
    seen, raw = model._last_obs, model._last_original_obs
    if isinstance(model, OnPolicyAlgorithm):
        return raw is not None  # which only `VecNormalize` sets
    if seen is None or raw is None or model.env is not None:
        return False
    if isinstance(seen, dict) and isinstance(raw, dict):
        space: Any = model.observation_space
        return any(_looks_normalized(seen[key], raw[key], space[key]) for key in seen)
    return _looks_normalized(np.asarray(seen), np.asarray(raw), model.observation_space)


def _looks_normalized(seen: np.ndarray, raw: np.ndarray, space: spaces.Space) -> bool:
    """An off-policy model keeps two observations: without `VecNormalize`, its last two raw ones."""
    if not isinstance(space, spaces.Box):
        return False
    if seen.dtype != raw.dtype:  # normalised ones are always float32
        return True
    margin = (space.high.astype(float) - space.low) / 100

    def is_inside(observations: np.ndarray) -> bool:
        return bool(
            np.all((space.low - margin <= observations) & (observations <= space.high + margin))
        )

    return is_inside(raw) and not is_inside(seen)


def find_shortfall(model: BaseAlgorithm, play: PlayNominal) -> tuple[float, float] | None:
    """Its median return now and in training, if it may lack its statistics and is far worse now.

    Only a loaded off-policy model can hide a `VecNormalize` from `was_normalized`.
    """
    is_loaded = model.env is None or model._last_obs is None
    is_raw = vars(model).get(TRAINED_RAW) == model.start_time
    episodes = list(model.ep_info_buffer or ())[-COMPARED_EPISODES:]
    is_in_doubt = isinstance(model, OffPolicyAlgorithm) and is_loaded and not is_raw
    if not is_in_doubt or len(episodes) < FEWEST_EPISODES:
        return None
    returns, longest = [each["r"] for each in episodes], max(each["l"] for each in episodes)
    now, then = float(np.median(play(COMPARED_EPISODES, int(longest)))), float(np.median(returns))
    return (now, then) if now < min(*returns, then - FAR * abs(then)) else None


def check_wrappers(env: vec_env.VecEnv | None) -> None:
    """Refuse a training env with a wrapper that changes signals in a way that we do not repeat."""
    while isinstance(env, vec_env.VecEnvWrapper):
        if not isinstance(env, _KNOWN_WRAPPERS) and not _passes_signals_on(env):
            raise ValueError(
                f"The model was trained behind {type(env).__name__}, which may change its "
                "observations or actions, and which Policy does not repeat. Do the same in the env "
                "that you sweep, and pass model.policy, or the model as loaded from its zip."
            )
        env = env.venv


class _Canned:
    """Stands in for the env inside a wrapper, for one step."""

    def __init__(self, inner: vec_env.VecEnv) -> None:
        self.num_envs = inner.num_envs
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.observations = _sample(inner.observation_space, inner.num_envs)
        self.actions: Any = None

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        nothing = np.zeros(self.num_envs)
        return copy.deepcopy(self.observations), nothing, nothing.astype(bool), infos


def _passes_signals_on(wrapper: vec_env.VecEnvWrapper) -> bool:
    canned, actions = _Canned(wrapper.venv), _sample(wrapper.action_space, wrapper.num_envs)
    try:
        twin = object.__new__(type(wrapper))
        vars(twin).update(copy.deepcopy(vars(wrapper), {id(wrapper.venv): canned}))
        observations = twin.step(actions.copy())[0]
    except Exception:  # it is the user's code, and has not shown that it is harmless
        return False
    sent, received = (actions, canned.observations), (canned.actions, observations)
    return data_equivalence(sent, received, exact=True)


def _sample(space: spaces.Space, count: int) -> Any:
    batch = batch_space(copy.deepcopy(space), count)
    batch.seed(0)
    return batch.sample()
