"""A model together with the preprocessing that it was trained with."""

import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, unwrap_vec_wrapper

from robust_agents.sb3.loading import load_model
from robust_gym._checks import COUNT
from robust_gym._files import PathLike
from robust_gym.evaluation.policies import portable


class Policy:
    """Takes the env's raw observations, and gives its model what it saw in training.

    Both settings default to those of the model's training env, if it still has one.

    Args:
        model: Any SB3 model.
        vec_normalize: A `VecNormalize`, or the file that it saved. Its statistics are only read.
        n_stack: The frames of a `VecFrameStack`. They travel in `predict`'s `state`.
    """

    def __init__(
        self,
        model: Any,
        vec_normalize: VecNormalize | PathLike | None = None,
        n_stack: int | None = None,
    ) -> None:
        if not hasattr(model, "get_vec_normalize_env"):
            raise ValueError(f"model must be an SB3 model, got {model!r}. Policy.load opens a zip.")
        if vec_normalize is None:
            vec_normalize = model.get_vec_normalize_env()
        elif not isinstance(vec_normalize, VecNormalize):
            vec_normalize = _load_statistics(Path(vec_normalize))
        self.model, self.vec_normalize, self.action_space = model, vec_normalize, model.action_space
        self.n_stack = COUNT.check("n_stack", _frames_in(model.env) if n_stack is None else n_stack)
        self.observation_space = _each(self._one_frame, model.observation_space)

        self._normalize_last = False
        if vec_normalize is not None:
            sizes, stacked = (
                _sizes(vec_normalize.observation_space),
                _sizes(model.observation_space),
            )
            self._normalize_last = sizes == stacked
            if sizes not in (stacked, _sizes(self.observation_space)):
                raise ValueError(
                    f"vec_normalize is for {vec_normalize.observation_space}, but the model takes "
                    f"{model.observation_space} with n_stack={self.n_stack}"
                )

    @classmethod
    def load(
        cls,
        path: PathLike,
        vec_normalize: PathLike | None = None,
        n_stack: int | None = None,
        *,
        agent: str | None = None,
    ) -> Self:
        """Load a zip of one of our agents or SB3's; any other needs `agent="package:Class"`.

        Both files hold pickles, so load only those that you trust.
        """
        return cls(load_model(path, agent), vec_normalize, n_stack)

    def _one_frame(self, space: spaces.Space) -> spaces.Space:
        if self.n_stack == 1:
            return space
        axis = 0 if is_image_space(space) else -1  # a model keeps images channels first
        if not isinstance(space, spaces.Box) or space.shape[axis] % self.n_stack:
            raise ValueError(
                f"n_stack={self.n_stack} does not fit the model's observations, {space}"
            )
        low, high = (np.split(bound, self.n_stack, axis)[-1] for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=space.dtype.type)  # type: ignore[union-attr]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """SB3's `predict`."""
        if not self._normalize_last:
            observation = self._normalize(observation)
        if self.n_stack > 1:
            frames, state = state or (None, None)
            observation = frames = _stack(
                observation, frames, episode_start, self.observation_space, self.n_stack
            )
        if self._normalize_last:
            observation = self._normalize(observation)
        actions, state = self.model.predict(observation, state, episode_start, deterministic)
        return actions, (frames, state) if self.n_stack > 1 else state

    def _normalize(self, observation: Any) -> Any:
        return self.vec_normalize.normalize_obs(observation) if self.vec_normalize else observation

    def get_parameters(self) -> dict[str, Any]:
        """The model's parameters, and the normalisation's."""
        statistics = getattr(self.vec_normalize, "obs_rms", None)
        return {**self.model.get_parameters(), "obs_rms": statistics}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "model": portable(self.model)}


def _load_statistics(path: Path) -> VecNormalize:
    try:
        loaded = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is corrupt, or VecNormalize did not save it: {error}") from error
    if not isinstance(loaded, VecNormalize):
        raise ValueError(f"{path} holds a {type(loaded).__name__}, not a VecNormalize")
    vars(loaded).update(class_attributes={}, returns=None)  # pickling it again deletes these
    return loaded


def _frames_in(env: Any) -> int:
    stacker: Any = unwrap_vec_wrapper(env, VecFrameStack)
    return 1 if stacker is None else stacker.stacked_obs.n_stack


def _each(change: Any, space: Any) -> Any:
    return (
        spaces.Dict({k: change(s) for k, s in space.items()})
        if isinstance(space, spaces.Dict)
        else change(space)
    )


def _sizes(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _sizes(part) for key, part in space.items()}
    return sorted(space.shape)  # an image may be transposed


def _stack(observation: Any, frames: Any, starts: Any, space: Any, n_stack: int) -> Any:
    """Push an observation onto its frames. As in `VecFrameStack`, an episode starts with zeros."""
    if isinstance(space, spaces.Dict):
        return {
            k: _stack(observation[k], frames and frames[k], starts, space[k], n_stack)
            for k in space
        }
    observation = np.asarray(observation)
    axis = -3 if is_image_space(space) and observation.shape[-3:] == space.shape else -1
    if frames is None:
        older = np.zeros_like(observation).repeat(n_stack - 1, axis)
    else:
        older = np.split(frames, [observation.shape[axis]], axis)[1]
    if starts is not None:
        batch = observation.shape[: observation.ndim - len(space.shape)]
        older = np.where(np.reshape(starts, batch + (1,) * len(space.shape)), 0, older)
    return np.concatenate([older, observation], axis)
