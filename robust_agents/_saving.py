"""What every agent adds to SB3's zip files: a format version, and writes that are atomic."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from robust_gym.core.files import replacing

MODEL_FORMAT = 4
TRAINED_RAW = "robust_gym_trained_raw"  # the `start_time` of a training with no VecNormalize


def note_raw_training(model: BaseAlgorithm) -> None:
    """While it has its training env, which a zip does not keep."""
    is_in_training = model.env is not None and model._last_obs is not None
    if is_in_training and model.get_vec_normalize_env() is None:
        setattr(model, TRAINED_RAW, model.start_time)


def save_atomically(
    model: BaseAlgorithm, path: str | Path | io.BufferedIOBase, **kwargs: Any
) -> None:
    """Save any SB3 model. As in SB3, a path with no suffix gains `.zip`."""
    note_raw_training(model)
    if not isinstance(path, str | os.PathLike):
        BaseAlgorithm.save(model, path, **kwargs)
        return
    path = Path(path)
    with replacing(path if path.suffix else path.with_name(f"{path.name}.zip")) as scratch:
        BaseAlgorithm.save(model, scratch, **kwargs)


class Versioned(BaseAlgorithm):
    """Stamps a model with its class and format; `load` restores the stamp that was saved."""

    _defaults_since = 1  # the first format whose agent trains as this one on the same arguments

    def _stamp(self) -> None:
        self.format_version = MODEL_FORMAT
        self.agent_name = type(self).__name__

    @property
    def stats_window_size(self) -> int:
        """The one constructor argument that SB3 keeps under another name."""
        return self._stats_window_size

    def _check_format(self) -> None:
        if self.format_version > MODEL_FORMAT:
            raise ValueError(
                f"This model was saved in format {self.format_version}, and this robust-gym reads "
                f"up to format {MODEL_FORMAT}. Upgrade robust-gym to load it."
            )
        self.format_version = MODEL_FORMAT  # in which it will be saved again

    def save(
        self,
        path: str | Path | io.BufferedIOBase,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Save as SB3 does. An interrupted save leaves an earlier file at `path` whole."""
        save_atomically(self, path, exclude=exclude, include=include)
