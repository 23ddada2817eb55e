"""What the reader of any format of policy file provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

Shape = tuple[int, ...]
State = tuple[Any, ...]  # the parts of a network's memory
Squashed = Literal["SAC", "TD3"]  # SB3's agents whose actors give actions within ±1

CLIP_INPUT = "time_step"  # by which a tracking policy that holds its clip looks up a frame
_ACTION_NAMES = (
    *("deterministic_continuous_actions", "deterministic_discrete_actions"),
    *("actions", "action", "continuous_actions"),
)


class NetworkError(ValueError):
    """A network cannot run on what it was given. The message is one line."""


class Port(NamedTuple):
    """An input that takes an observation, or one key of it.

    Attributes:
        shape: Without the batch's axis. None if the file does not say.
    """

    name: str
    shape: Shape | None


class Network(ABC):
    """A function from observations and a memory to outputs and a new memory. Threads can share it.

    Attributes:
        source: What messages call its file.
        blank: One lane's memory at the start of an episode. Empty for a feed-forward network.
        lane_axes: The axis of each part of `blank` on which lanes would lie side by side.
            None if they cannot.
        output_size: The numbers in one output, if the file tells.
        squashed_as: It ends in a tanh, and its layers are laid out as this agent's actor's are.
        onnx_bytes: The whole file, weights included, if it is ONNX.
    """

    source: str
    ports: tuple[Port, ...]
    blank: State
    lane_axes: tuple[int, ...] | None
    output_size: int | None
    squashed_as: Squashed | None
    metadata: Mapping[str, str]
    onnx_bytes: bytes | None = None

    @abstractmethod
    def run(self, inputs: Sequence[np.ndarray], state: State) -> tuple[np.ndarray, State]:
        """Takes a batch for each port, and changes no argument. May raise `NetworkError`."""


def action_output(source: str, outputs: Mapping[str, Sequence[object]]) -> str:
    """Which of some outputs, given by name and shape, holds the actions."""
    names, shapes = list(outputs), list(outputs.values())
    for wanted in _ACTION_NAMES:
        if found := [name for name in names if name.lower() == wanted]:
            return found[0]
    # SB3's manual exports `actions, values, log_prob` with no names.
    is_from_sb3 = len(names) == 3 and list(shapes[1][1:]) == [1] and len(shapes[2]) == 1
    if len(names) == 1 or is_from_sb3:
        return names[0]
    raise ValueError(
        f"{source} has the outputs {names}, and does not say which holds the actions. Export it "
        "with one output, or in ONNX name that one 'actions'."
    )


def sb3_layout(weight_names: Iterable[str]) -> Squashed | None:
    """SAC's actor has `latent_pi` before its `mu`. All of TD3's layers are numbered inside `mu`."""
    paths = [name.split(".") for name in weight_names if name.endswith(".weight")]
    for path in (path for path in paths if "mu" in path):
        depth = path.index("mu")
        parts = {other[depth] for other in paths if other[:depth] == path[:depth]}
        if "latent_pi" in parts:
            return "SAC"
        if parts <= {"mu", "features_extractor"} and path[depth + 1].isdigit():
            return "TD3"
    return None


def refuse_random(source: str) -> ValueError:
    return ValueError(
        f"{source} draws random numbers, so its episodes could not be repeated. Export its "
        "deterministic actions, as robust_agents.export does."
    )


def lane_axes(shapes: Iterable[Sequence[int | None]]) -> tuple[int, ...] | None:
    """For parts of a memory of these shapes, in which None is a free size. See `Network`."""
    axes = []
    for shape in shapes:
        usual = (1, 0) if len(shape) == 3 else (0,)  # torch has `(layers, batch, units)`
        free = [axis for axis, size in enumerate(shape) if size is None]
        found = free or [axis for axis in usual if shape[axis : axis + 1] == (1,)]
        if not found:
            return None
        axes.append(found[0])
    return tuple(axes)
