"""Policies in ONNX and TorchScript files."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from robust_gym.core.expressions import Expression, literal
from robust_gym.core.files import PathLike
from robust_gym.core.imports import needs_extra
from robust_gym.policies.actor import Actor, Batch, Interface
from robust_gym.policies.coding import MisfitError, draw_probes, find_decoder, find_encoders
from robust_gym.policies.lanes import PROBED_LANES, InTurn, choose_lanes
from robust_gym.policies.network import Network, NetworkError, State

_SUFFIXES = (".onnx", ".pt", ".pth", ".jit", ".torchscript")
_OF_SB3 = "_stable_baselines3_version"  # an entry of its zips
_LFS_POINTER, _ZIP, _PICKLE = b"version https://git-lfs", b"PK\x03\x04", b"\x80\x02"


class FilePolicy(Actor[State]):
    """A network from a file, feed-forward or recurrent. `load_policy` makes one.

    Attributes:
        path: The file that it was read from.
        input_size: The numbers in one observation, or None if the file does not tell.
        output_size: The numbers in one output, or None.
        is_recurrent: Whether it has a memory.
        metadata: The texts that an ONNX file carries, by key.
        onnx_bytes: The whole file, weights included, if it is ONNX.
    """

    takes_batches = restarts_lanes = is_pure = True
    largest_input = 1e18  # beyond it, float32 arithmetic gives NaN

    def __init__(self, path: Path, network: Network) -> None:
        self.path, self.name, self._network = path, path.stem, network
        sizes = [math.prod(port.shape) for port in network.ports if port.shape is not None]
        self.input_size = sum(sizes) if len(sizes) == len(network.ports) else None
        self.output_size, self.metadata = network.output_size, network.metadata
        self.onnx_bytes = network.onnx_bytes
        self.is_recurrent = bool(network.blank)
        self.made_by: Expression | None = literal(path)
        self._fitted: tuple[object, ...] = ()

    def __repr__(self) -> str:
        return f"FilePolicy({str(self.path)!r})"

    def fit(self, name: str, interface: Interface) -> None:
        self.name = name
        if self._fitted == interface[:2]:
            return
        network, seen = self._network, interface.observation_space
        try:
            encoders = find_encoders(network, seen)
            probes = [encode(draw_probes(seen, PROBED_LANES)) for encode in encoders]
            output, _ = network.run([batch[:1] for batch in probes], network.blank)
            decode = find_decoder(network, output, interface.action_space)
            lanes = choose_lanes(network, probes)
        except MisfitError as error:
            raise ValueError(f"policy {name!r} {error}. {interface.layout}".strip()) from None
        except NetworkError as error:
            raise ValueError(f"policy {name!r} fails on one observation: {error}") from error
        self._encoders, self._lanes, self._decode = encoders, lanes, decode
        self._fitted = interface[:2]

    def start(self, lanes: int, seed: int) -> State:
        return self._lanes.start(lanes)

    def act(
        self, observations: Batch, memory: State, starts: np.ndarray, masks: Batch | None = None
    ) -> tuple[Batch, State]:
        inputs = [encode(observations) for encode in self._encoders]
        outputs, memory = self._lanes.step(inputs, memory, starts)
        return self._decode(outputs), memory

    def predict(
        self,
        observation: ArrayLike | Mapping[str, ArrayLike],
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, State | None]:
        """SB3's `predict`, for one observation or a batch. Pass `state` back at the next step.

        It knows no env, so it gives the network's own output: nothing is clipped, and scores stay
        scores. A file is deterministic whatever `deterministic` says.
        """
        ports = self._network.ports
        parts = observation if isinstance(observation, Mapping) else {ports[0].name: observation}
        if missing := [port.name for port in ports if port.name not in parts]:
            raise ValueError(f"observation must be a dict with the keys {missing} too")
        inputs = [np.asarray(parts[port.name]) for port in ports]
        is_single = inputs[0].ndim <= (1 if ports[0].shape is None else len(ports[0].shape))
        if is_single:
            inputs = [part[None] for part in inputs]
        for port, batch in zip(ports, inputs, strict=True):
            if port.shape not in (None, batch.shape[1:]):
                raise ValueError(
                    f"observation must have the shape {port.shape}, got {batch.shape[1:]}"
                )
        lanes, count = InTurn(self._network), len(inputs[0])
        if state and len(state) != count:
            raise ValueError(f"state is for {len(state)} observations, got {count}")
        starts = np.broadcast_to(False if episode_start is None else episode_start, count)
        outputs, state = lanes.step(inputs, state or lanes.start(count), starts)
        return outputs[0] if is_single else outputs, state if self.is_recurrent else None


def load_policy(path: PathLike) -> FilePolicy:
    """Read an ONNX or TorchScript file. TorchScript is code, so load only a file that you trust.

    The result goes wherever a policy does, and has SB3's `predict`, which gives the network's own
    output. Its `input_size` and `output_size` count numbers, and are None if the file does not
    tell. It also has `path`, `is_recurrent`, and the `metadata` of an ONNX file.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no policy file {path}")
    return FilePolicy(path, _read(path))


def is_network_file(path: PathLike) -> bool:
    """By its name, whether or not it is there. SB3 saves its zips under any name."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        return False
    if not zipfile.is_zipfile(path):
        return True
    return _OF_SB3 not in _entries(path, path.read_bytes())


def _read(path: Path) -> Network:
    """By its contents, whatever its name."""
    data = path.read_bytes()
    if data.startswith(_LFS_POINTER):
        raise ValueError(f"{path} is a Git LFS pointer, not the policy. Run `git lfs pull`.")
    if not data.startswith((_ZIP, _PICKLE)):
        with needs_extra("robots", f"Reading {path}"):
            from robust_gym.policies.onnx_file import read_onnx

        return read_onnx(path)
    _check_is_torchscript(path, _entries(path, data))
    from robust_gym.policies.torchscript_file import TorchScriptNetwork

    return TorchScriptNetwork(str(path), data)


def _entries(path: Path, data: bytes) -> list[str]:
    try:
        return zipfile.ZipFile(io.BytesIO(data)).namelist() if data.startswith(_ZIP) else []
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is damaged, or was cut short: {error}") from error


def _check_is_torchscript(path: Path, entries: list[str]) -> None:
    if _OF_SB3 in entries:
        raise ValueError(f"{path} is an SB3 model. Open it with robust_agents.Policy.load.")
    if not any(entry.endswith("/constants.pkl") for entry in entries):
        raise ValueError(
            f"{path} is a checkpoint, such as torch.save writes, and not TorchScript. Export the "
            "network with torch.jit.save or as ONNX; legged_gym's and rsl_rl's play.py do that."
        )
