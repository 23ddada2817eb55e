"""A model together with the preprocessing that it was trained with."""

import copy
import io
import pickle
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import (
    VecFrameStack,
    VecNormalize,
    unwrap_vec_wrapper,
)

from robust_agents._saving import note_raw_training, save_atomically
from robust_agents.sb3 import stacking
from robust_agents.sb3.loading import load_model
from robust_agents.sb3.preprocessing import PREPROCESSING, check_wrappers
from robust_agents.sb3.stacking import ChannelsOrder
from robust_gym import history as past
from robust_gym.core.checks import COUNT, INDEX
from robust_gym.core.expressions import Expression, called
from robust_gym.core.files import PathLike
from robust_gym.core.predicting import Stacked

# Large or unpicklable parts of an SB3 model that `predict` does not need.
_TRAINING_STATE = ("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger")


Sent = TypeVar("Sent")


class State(NamedTuple):
    """What travels in `predict`'s `state`, when there is more than the model's own."""

    frames: Stacked | None = None
    model: Any = None
    extended: np.ndarray | None = None  # the last observation, with its history
    actions: Any = None


class Policy:
    """Takes the env's raw observations, and gives its model what it saw in training.

    `vec_normalize`, `n_stack` and `channels_order` default to those of the model's training env, if
    it still has one. All four default to what `save` put in the model's zip.

    Args:
        model: Any SB3 model.
        vec_normalize: A `VecNormalize`, or the file that it saved. Its statistics are only read.
            False says that the model takes raw observations, whatever its zip suggests.
        n_stack: The frames of a `VecFrameStack`. They travel in `predict`'s `state`.
        channels_order: That `VecFrameStack`'s, if it was given one.
        history: The steps of a `robust_gym.History`. They travel in `state` too.
    """

    made_by: Expression | None = None

    def __init__(
        self,
        model: Any,
        vec_normalize: VecNormalize | PathLike | Literal[False] | None = None,
        n_stack: int | None = None,
        *,
        channels_order: ChannelsOrder = None,
        history: int | None = None,
    ) -> None:
        if not hasattr(model, "get_vec_normalize_env"):
            raise ValueError(f"model must be an SB3 model, got {model!r}. Policy.load opens a zip.")
        check_wrappers(model.env)
        saved = vars(model).get(PREPROCESSING, {}) if model.env is None else {}
        self.model, self.action_space = model, model.action_space
        self.vec_normalize = _find_statistics(model, vec_normalize, saved.get("vec_normalize"))
        is_current = saved.get("start_time") == model.start_time
        if vec_normalize is None and saved.get("vec_normalize") and not is_current:
            raise ValueError(
                "The model has been trained since its VecNormalize statistics were put in its zip. "
                "Pass the current ones as vec_normalize, or save it with Policy(model).save."
            )
        declined = vec_normalize is False or (is_current and saved.get("raw", False))
        self.knows_its_statistics = declined or self.vec_normalize is not None
        self.history = INDEX.check(
            "history", saved.get("history", 0) if history is None else history
        )

        stacker: Any = unwrap_vec_wrapper(model.env, VecFrameStack)
        trained_with = stacker.stacked_obs.n_stack if stacker else saved.get("n_stack", 1)
        self.n_stack = COUNT.check("n_stack", trained_with if n_stack is None else n_stack)
        self._frames: stacking.Frames | None = None
        if self.n_stack > 1 and self.n_stack == trained_with and channels_order is None:
            self._frames = stacking.frames_of(stacker) if stacker else _read_frames(saved["frames"])
        elif self.n_stack > 1:
            self._frames = stacking.infer_frames(
                model.observation_space, self.n_stack, channels_order, self.vec_normalize
            )
        self._frame_space = (
            stacking.space_of(self._frames) if self._frames else model.observation_space
        )
        self._normalize_last = self._normalizes_stacks()
        self.observation_space = self._without_history(self._frame_space)

    def _normalizes_stacks(self) -> bool:
        if self.vec_normalize is None:
            return False
        sizes = _sizes(self.vec_normalize.observation_space)
        stacked = _sizes(self.model.observation_space)
        if sizes not in (stacked, _sizes(self._frame_space)):
            raise ValueError(
                f"vec_normalize is for {self.vec_normalize.observation_space}, but the model takes "
                f"{self.model.observation_space} with n_stack={self.n_stack}"
            )
        return sizes == stacked

    def _without_history(self, space: Any) -> spaces.Space:
        if not self.history:
            return space
        size = past.bare_size(space, self.action_space, self.history)
        if size is None:
            raise ValueError(
                f"history={self.history} does not fit the model's observations, {space}"
            )
        return spaces.Box(space.low[:size], space.high[:size], dtype=space.dtype.type)

    @classmethod
    def load(
        cls,
        path: PathLike,
        vec_normalize: PathLike | Literal[False] | None = None,
        n_stack: int | None = None,
        *,
        agent: str | None = None,
        channels_order: ChannelsOrder = None,
        history: int | None = None,
    ) -> Self:
        """Load a zip of one of our agents or SB3's; any other needs `agent="package:Class"`.

        Both files hold pickles, so load only those that you trust.
        """
        model = load_model(path, agent)
        given: dict[str, Any] = {"channels_order": channels_order, "history": history}
        given |= {"vec_normalize": vec_normalize, "n_stack": n_stack}
        policy = cls(model, **given)
        policy.made_by = called("robust_agents:Policy.load", path, agent=agent, **given)
        return policy

    def save(self, path: str | Path | io.BufferedIOBase) -> None:
        """Write the model's own zip, with the preprocessing inside it for `load` to find."""
        model = portable(self.model)
        preprocessing = {
            "vec_normalize": self.vec_normalize and pickle.dumps(self.vec_normalize),
            "raw": self.knows_its_statistics and self.vec_normalize is None,
            "n_stack": self.n_stack,
            "frames": _plain_frames(self._frames),
            "history": self.history,
            "start_time": model.start_time,  # each `learn` sets it anew
        }
        setattr(model, PREPROCESSING, preprocessing)
        save_atomically(model, path)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        **kwargs: Any,
    ) -> tuple[np.ndarray, Any]:
        """SB3's `predict`. Further keywords, such as `action_masks`, go to the model."""
        carries_more = bool(self._frames or self.history)
        before = State(*(state or ())) if carries_more else State(model=state)
        extended = frames = None
        if self.history:
            observation = extended = self._extend(observation, before, episode_start)
        if not self._normalize_last:
            observation = self._normalize(observation)
        if self._frames:
            frames = stacking.push(
                observation, before.frames, episode_start, self._frames, self.n_stack
            )
            observation = frames
        if self._normalize_last:
            observation = self._normalize(observation)
        actions, state = self.model.predict(
            observation, before.model, episode_start, deterministic, **kwargs
        )
        if carries_more:
            state = State(frames, state, extended, np.array(actions) if self.history else None)
        return actions, state

    def _extend(
        self, observation: np.ndarray, before: State, starts: np.ndarray | None
    ) -> np.ndarray:
        fresh = past.begin(observation, self._frame_space)
        if before.extended is None:
            return fresh
        batch, space = fresh.shape[:-1], self.action_space
        taken = np.reshape(before.actions, (-1, *space.shape))
        flat = np.reshape([spaces.flatten(space, action) for action in taken], (*batch, -1))
        extended = past.advance(before.extended, flat, observation)
        if starts is None:
            return extended
        return np.where(np.reshape(starts, (*batch, 1)), fresh, extended)

    def _normalize(self, observation: Any) -> Any:
        if self.vec_normalize is None or not self.vec_normalize.norm_obs:
            return observation
        observation = stacking.laid_out(observation, self.vec_normalize.observation_space)
        return self.vec_normalize.normalize_obs(observation)

    def get_parameters(self) -> dict[str, Any]:
        """The model's parameters, and the normalisation's."""
        statistics = getattr(self.vec_normalize, "obs_rms", None)
        return {**self.model.get_parameters(), "obs_rms": statistics}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "model": portable(self.model)}


def _find_statistics(
    model: BaseAlgorithm,
    given: VecNormalize | PathLike | Literal[False] | None,
    saved: bytes | None,
) -> VecNormalize | None:
    if given is False:
        return None
    if isinstance(given, VecNormalize):
        return given
    if given is not None:
        return _read_statistics(Path(given).read_bytes(), str(given))
    return _read_statistics(saved, "The zip") if saved else model.get_vec_normalize_env()


def _read_statistics(data: bytes, source: str) -> VecNormalize:
    try:
        loaded = pickle.loads(data)
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(
            f"{source} is corrupt, or VecNormalize did not save it: {error}"
        ) from error
    if not isinstance(loaded, VecNormalize):
        raise ValueError(f"{source} holds a {type(loaded).__name__}, not a VecNormalize")
    vars(loaded).update(class_attributes={}, returns=None)  # pickling it again deletes these
    vars(loaded).setdefault("venv", None)
    return loaded


def _plain_frames(frames: stacking.Frames | None) -> object:
    """With no class of ours, so that SB3 alone can load the zip."""
    if isinstance(frames, dict):
        return {key: tuple(frame) for key, frame in frames.items()}
    return frames and tuple(frames)


def _read_frames(plain: Any) -> stacking.Frames:
    if isinstance(plain, dict):
        return {key: stacking.Frame(*frame) for key, frame in plain.items()}
    return stacking.Frame(*plain)


def portable(policy: Sent) -> Sent:
    """A model without its training state, which is cheap to send to a worker."""
    if not isinstance(policy, BaseAlgorithm):
        return policy
    light = copy.copy(policy)
    note_raw_training(light)
    vars(light).update({name: None for name in _TRAINING_STATE if name in vars(light)})
    return light


def _sizes(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _sizes(part) for key, part in space.items()}
    return sorted(space.shape)  # an image may be transposed
