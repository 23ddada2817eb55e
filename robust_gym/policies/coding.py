"""From a simulator's observations to a network's inputs, and from its outputs to actions."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from robust_gym.policies.actor import Batch
from robust_gym.policies.network import Network, NetworkError, Port, Shape

Decoder = Callable[[np.ndarray], Batch]
_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_NO_REAL_BOUND = 100  # as in the Box of a robot that does not clip its actions


class MisfitError(Exception):
    """Says what of a network does not fit, in words that follow the policy's name."""


class Encoder(NamedTuple):
    """Makes one input, of this `shape`, from the observations or from one `key` of them."""

    key: str | None
    shape: Shape
    dtype: type
    form: Literal["as it is", "channels first", "one-hot"] = "as it is"

    def __call__(self, observations: Batch) -> np.ndarray:
        if self.key is not None:
            observations = [each[self.key] for each in observations]
        batch: np.ndarray = np.asarray(observations, self.dtype)
        if self.form == "one-hot":
            return (batch[:, None] == np.arange(self.shape[0])).astype(np.float32)
        if self.form == "channels first":
            batch = batch.transpose(0, 3, 1, 2)
        return batch.reshape(len(batch), *self.shape)


def find_encoders(network: Network, space: spaces.Space) -> list[Encoder]:
    """One for each port. The keys of a Dict go to the ports of the same names."""
    names = [port.name for port in network.ports]
    if isinstance(space, spaces.Dict) and set(names) <= set(space):
        return [_encoder(network, port, port.name, space[port.name]) for port in network.ports]
    if isinstance(space, spaces.Dict):
        raise MisfitError(
            f"has the inputs {names}, but the observation has the keys {list(space)}. Name the "
            "inputs after them, or give env the FlattenObservation that it was trained behind"
        )
    if len(names) != 1:
        raise MisfitError(
            f"has the inputs {names}, but there is one observation. An input is a memory only if "
            "an output is named after it, as h_out is after h_in"
        )
    return [_encoder(network, network.ports[0], None, space)]


def _encoder(network: Network, port: Port, key: str | None, space: spaces.Space) -> Encoder:
    if not isinstance(space, _ARRAYS):
        raise MisfitError(f"takes arrays, but observes {space}. Give env a FlattenObservation")
    shape, size = space.shape or (), math.prod(space.shape or ())
    is_index = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    plain = Encoder(key, shape, np.int64 if is_index else np.float32)
    options = [plain, plain._replace(shape=(size,))]
    if isinstance(space, spaces.Discrete) and space.start == 0:
        options.append(plain._replace(shape=(int(space.n),), form="one-hot"))
    if len(shape) == 3 and space.dtype == np.uint8:  # as SB3 keeps images
        options.append(plain._replace(shape=(shape[2], *shape[:2]), form="channels first"))
    if port.shape is None:
        return _first_that_runs(network, options, space) if len(network.ports) == 1 else plain
    if len(shape) == 1 and math.prod(port.shape) == size:
        return plain._replace(shape=port.shape)
    for option in options:
        if option.shape == port.shape:
            return option
    readings, rest = divmod(math.prod(port.shape), size)
    hint = f". That would fit a history of {readings}" if readings > 1 and not rest else ""
    raise MisfitError(
        f"takes {_numbers(port.shape)}, but "
        f"{'the observation' if key is None else repr(key)} has {_numbers(shape)}{hint}"
    )


def _first_that_runs(network: Network, options: list[Encoder], space: spaces.Space) -> Encoder:
    errors = []
    for option in options:
        try:
            network.run([option._replace(key=None)(draw_probes(space, 1))], network.blank)
        except NetworkError as error:
            errors.append(error)
        else:
            return option
    raise MisfitError(f"cannot run on an observation of {_numbers(options[0].shape)} ({errors[0]})")


def draw_probes(space: spaces.Space, count: int) -> Batch:
    """Observations to try a network on. Small ones are among them, so that it does not saturate."""
    if isinstance(space, spaces.Dict):
        parts = {key: draw_probes(part, count) for key, part in space.items()}
        return [{key: batch[lane] for key, batch in parts.items()} for lane in range(count)]
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        rng = np.random.default_rng(0)
        return [spread * rng.normal(size=space.shape) for spread in np.geomspace(0.01, 1, count)]
    own = copy.deepcopy(space)
    own.seed(0)
    return [own.sample() for _ in range(count)]


def find_decoder(network: Network, output: np.ndarray, space: spaces.Space) -> Decoder:
    """`output` is one that the network gave for one lane."""
    is_whole = output.dtype.kind in "iub"
    size = math.prod(space.shape or ())
    given = f"gives {_numbers((output.size,))} of the type {output.dtype}"
    if isinstance(space, spaces.Box):
        if output.size != size:
            raise MisfitError(f"gives {_numbers((output.size,))}, but an action has {size}")
        if is_whole and np.issubdtype(space.dtype, np.floating):
            raise MisfitError(f"{given}, but an action is in {space}")
        _check_scale(network, space)
        return partial(_clip, space)
    if isinstance(space, spaces.Discrete):
        if is_whole and output.size == 1:
            return _indices
        if not is_whole and output.size == space.n:
            return partial(_best, int(space.start))
        raise MisfitError(f"{given}, but {space} takes one integer, or {space.n} scores")
    if isinstance(space, spaces.MultiDiscrete) and is_whole and output.size == size:
        return partial(_shaped, space)
    is_binary = np.isin(output, (0, 1)).all()
    if isinstance(space, spaces.MultiBinary) and is_binary and output.size == size:
        return partial(_shaped, space)
    raise MisfitError(f"{given}, but an action is in {space}")


def _check_scale(network: Network, space: spaces.Box) -> None:
    is_unit = np.allclose(space.low, -1) and np.allclose(space.high, 1)
    has_no_real_bounds = (space.high >= _NO_REAL_BOUND).all()
    if network.squashed_as == "TD3" and has_no_real_bounds:
        return  # anyone may call a stack of layers `mu`
    if network.squashed_as is not None and not is_unit:
        raise MisfitError(
            f"is an SB3 actor that gives actions within ±1, without their rescaling to {space}. "
            "Write it with robust_agents.export"
        )


def _clip(space: spaces.Box, outputs: np.ndarray) -> np.ndarray:
    """As SB3's `predict` does, and its manual's export does not."""
    return np.minimum(np.maximum(_shaped(space, outputs), space.low), space.high)


def _shaped(space: spaces.Space, outputs: np.ndarray) -> np.ndarray:
    return outputs.astype(space.dtype, copy=False).reshape(len(outputs), *space.shape or ())


def _indices(outputs: np.ndarray) -> list[int]:
    return outputs.astype(int).ravel().tolist()


def _best(first: int, scores: np.ndarray) -> list[int]:
    return (first + scores.reshape(len(scores), -1).argmax(axis=1)).tolist()


def _numbers(shape: Shape) -> str:
    size = math.prod(shape)
    return f"the shape {shape}" if len(shape) > 1 else f"{size} number{'s' * (size != 1)}"
