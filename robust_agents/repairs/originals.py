"""The user's policy, in the format that they have and will get back."""

import copy
import io
import os
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from robust_agents._saving import save_atomically
from robust_agents.repairs.network import Network, UnreadableError
from robust_agents.sb3.exporting import as_onnx
from robust_agents.sb3.loading import load_model
from robust_agents.sb3.policy import Policy, portable
from robust_gym._files import write_bytes
from robust_gym.policies.actor import Interface
from robust_gym.policies.coding import draw_probes
from robust_gym.policies.files import FilePolicy, is_network_file, load_policy
from robust_gym.policies.onnx_file import OnnxNetwork

TOLERANCE, PROBES = 1e-5, 64
_TARGETS = {"q_net.": "q_net_target.", "actor.": "actor_target."}


class Original(ABC):
    """It is only ever read.

    Attributes:
        policy: What the user handed in, ready to play.
        file: Where it came from, if that is known.
    """

    suffix: str
    policy: object
    file: Path | None = None

    @abstractmethod
    def graph(self) -> onnx.ModelProto: ...

    @abstractmethod
    def write(self, network: Network, path: Path) -> None: ...

    @abstractmethod
    def load(self, path: Path) -> object:
        """A file that `write` wrote, as the same kind of object as `policy`."""

    def read(self, interface: Interface) -> Network:
        """Its network, shown to give what the original gives."""
        name = str(self.file or "The policy")
        seen, acts = interface.observation_space, interface.action_space
        if not isinstance(seen, spaces.Box) or not isinstance(acts, spaces.Box | spaces.Discrete):
            raise UnreadableError(
                f"{name} maps {seen} to {acts}. Only observations in a Box, and actions in a Box "
                "or a Discrete, can be trained"
            )
        graph, is_discrete = self.graph(), isinstance(acts, spaces.Discrete)
        network = Network(graph, name, is_discrete)
        probes = np.array(draw_probes(seen, PROBES), np.float32)
        expected = _outputs(graph, network.output, probes.reshape(PROBES, *network.input_shape))
        try:
            with th.no_grad():
                found = network(th.from_numpy(probes)).numpy()
        except (RuntimeError, TypeError) as error:
            raise UnreadableError(
                f"{name} uses an operator in a way that is not known: {error}"
            ) from error
        if not np.allclose(found, expected, TOLERANCE, TOLERANCE):
            gap = np.abs(found - expected).max()
            raise UnreadableError(f"{name} was read wrongly: its outputs are off by {gap:.2g}")
        return network


def _outputs(graph: onnx.ModelProto, name: str, probes: np.ndarray) -> np.ndarray:
    """One of the graph's values for each probe, as onnxruntime works it out."""
    cut, options = copy.deepcopy(graph), onnxruntime.SessionOptions()
    if name not in [port.name for port in cut.graph.output]:
        cut.graph.output.append(onnx.ValueInfoProto(name=name))
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        cut.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    (port,) = session.get_inputs()
    return np.array([session.run([name], {port.name: probe})[0].ravel() for probe in probes])


def playable(network: Network) -> FilePolicy:
    """As it stands now."""
    return FilePolicy(Path("candidate.onnx"), OnnxNetwork("the candidate", network.as_onnx()))


class OnnxOriginal(Original):
    suffix = ".onnx"

    def __init__(self, policy: FilePolicy) -> None:
        self.policy, self.file = policy, policy.path
        self._data = policy.onnx_bytes

    def graph(self) -> onnx.ModelProto:
        if self._data is None:
            raise UnreadableError(
                f"{self.file} is TorchScript, which cannot be read back. If it is feed-forward, "
                "export it as ONNX"
            )
        return onnx.load_from_string(self._data)

    def write(self, network: Network, path: Path) -> None:
        write_bytes(path, network.as_onnx())

    def load(self, path: Path) -> FilePolicy:
        return load_policy(path)


class SB3Original(Original):
    """Its actor is trained as an ONNX graph, whose weights keep their names in the model."""

    suffix = ".zip"

    def __init__(self, policy: Policy | BaseAlgorithm, file: Path | None = None) -> None:
        self.policy, self.file = policy, file
        self._wrapped = policy if isinstance(policy, Policy) else Policy(policy)

    def graph(self) -> onnx.ModelProto:
        try:
            return onnx.load_from_string(as_onnx(self._wrapped))
        except ValueError as error:
            raise UnreadableError(str(error).rstrip(".")) from error

    def write(self, network: Network, path: Path) -> None:
        twin = copy.copy(self._wrapped)
        twin.model = self._copy_of_the_model()
        state = twin.model.policy.state_dict()
        for name, weights in network.trained().items():
            key = name.removeprefix("network.")
            state[key].copy_(th.from_numpy(weights))
            for online, target in _TARGETS.items():
                if key.startswith(online) and (follower := key.replace(online, target, 1)) in state:
                    state[follower].copy_(state[key])
        if twin.vec_normalize is None and not twin.knows_its_statistics:
            save_atomically(twin.model, path)
        else:
            twin.save(path)

    def _copy_of_the_model(self) -> BaseAlgorithm:
        model, buffer = self._wrapped.model, io.BytesIO()
        portable(model).save(buffer)
        buffer.seek(0)
        return type(model).load(buffer, device="cpu")

    def load(self, path: Path) -> Policy | BaseAlgorithm:
        kind = type(self._wrapped.model)
        model = kind.load(path, device="cpu")
        return (
            Policy(model)
            if isinstance(self.policy, Policy) or self._wrapped.vec_normalize
            else model
        )


def recognize(policy: object) -> Original:
    if isinstance(policy, str | os.PathLike):
        path = Path(policy)
        return (
            OnnxOriginal(load_policy(path))
            if is_network_file(path)
            else SB3Original(Policy(load_model(path, None)), path)
        )
    if isinstance(policy, FilePolicy):
        return OnnxOriginal(policy)
    if isinstance(policy, Policy | BaseAlgorithm):
        return SB3Original(policy)
    raise ValueError(
        f"policy must be an ONNX file, an SB3 zip or an SB3 model, got {policy!r}. Nothing else "
        "has weights that repair can train."
    )
