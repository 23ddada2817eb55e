"""The user's policy, in the format that they have and will get back."""

import copy
import io
import os
import zipfile
from abc import ABC, abstractmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from robust_agents._saving import save_atomically
from robust_agents.finetuning.network import TorchNetwork, UnreadableError
from robust_agents.sb3.exporting import agrees, as_onnx, find_obstacle, steps_kept
from robust_agents.sb3.loading import AGENTS, load_lightly
from robust_agents.sb3.policy import Policy, portable
from robust_gym.core.expressions import called, literal
from robust_gym.core.files import write_bytes
from robust_gym.policies.actor import Interface
from robust_gym.policies.coding import draw_probes
from robust_gym.policies.files import FilePolicy, is_network_file, load_policy
from robust_gym.policies.onnx_file import OnnxNetwork, keep_only, open_session

TOLERANCE, PROBES = 1e-5, 64
NUDGE = 0.3  # of a tensor's usual size, to see whether new weights can be written
_TARGETS = {"q_net.": "q_net_target.", "actor.": "actor_target."}


class Original(ABC):
    """The policy that a user has handed in, which is only ever read.

    Attributes:
        result: The name of the repaired policy's file.
        policy: What the user handed in, ready to play.
        file: Where it came from, if that is known.
    """

    result: str
    policy: object
    file: Path | None = None

    @abstractmethod
    def graph(self) -> onnx.ModelProto: ...

    @abstractmethod
    def write(self, network: TorchNetwork, path: Path) -> None: ...

    @abstractmethod
    def load(self, path: Path, known_as: Path) -> object:
        """A file that `write` wrote, as the same kind of object as `policy`.

        A page's code will open it at `known_as`.
        """

    @abstractmethod
    def is_in(self, path: Path) -> bool:
        """Does this file hold it? A loaded model does not know where it came from."""

    @abstractmethod
    def _can_write(self, network: TorchNetwork, probes: np.ndarray) -> bool:
        """Would what `write` writes do what this network does?"""

    def read(self, interface: Interface) -> TorchNetwork:
        """Its network, shown to give what the original gives, and to be one that can be written."""
        name = str(self.file or "The policy")
        seen, acts = interface.observation_space, interface.action_space
        if not isinstance(seen, spaces.Box) or not isinstance(acts, spaces.Box | spaces.Discrete):
            raise UnreadableError(
                f"{name} maps {seen} to {acts}. Only observations in a Box, and actions in a Box "
                "or a Discrete, can be trained"
            )
        graph, is_discrete = self.graph(), isinstance(acts, spaces.Discrete)
        network = TorchNetwork(graph, name, is_discrete)
        probes = np.array(draw_probes(seen, PROBES), np.float32)
        expected = _outputs(graph, network, probes)
        try:
            found = network(th.from_numpy(probes))
        except (RuntimeError, TypeError, ValueError) as error:
            raise UnreadableError(
                f"{name} uses an operator in a way that is not known: {error}"
            ) from error
        if not np.allclose(found.detach().numpy(), expected, TOLERANCE, TOLERANCE):
            gap = np.abs(found.detach().numpy() - expected).max()
            raise UnreadableError(f"{name} was read wrongly: its outputs are off by {gap:.2g}")
        if not found.requires_grad or found.shape[1] != spaces.flatdim(acts):
            raise UnreadableError(f"{name} makes its actions in a way that has no gradient")
        if not self._can_write(_nudged(network), probes):
            raise UnreadableError(f"{name} has weights that cannot be written back")
        return network


def _nudged(network: TorchNetwork) -> TorchNetwork:
    twin, generator = copy.deepcopy(network).requires_grad_(False), th.Generator().manual_seed(0)
    for weight in twin.parameters():
        size = max(float(weight.abs().mean()), 0.01)
        weight.add_(NUDGE * size * th.randn(weight.shape, generator=generator))
    return twin


def _outputs(graph: onnx.ModelProto, network: TorchNetwork, probes: np.ndarray) -> np.ndarray:
    """What `network` should give for each probe, as onnxruntime works it out from the graph."""
    cut, name = copy.deepcopy(graph), network.output
    del cut.graph.value_info[:], cut.graph.output[:]
    cut.graph.output.append(onnx.ValueInfoProto(name=name))
    keep_only(cut.graph, [name])
    for given in cut.graph.input:  # its batch may be fixed at more than 1
        given.type.tensor_type.ClearField("shape")
    session = open_session("the policy", cut.SerializeToString())
    (port,) = session.get_inputs()
    inputs = probes.reshape(len(probes), *network.input_shape).astype(network.input_type)
    return np.array([session.run([name], {port.name: each})[0].ravel() for each in inputs])


def playable(network: TorchNetwork) -> FilePolicy:
    """As it stands now."""
    return FilePolicy(Path("candidate.onnx"), OnnxNetwork("the candidate", network.as_onnx()))


class OnnxOriginal(Original):
    result = "policy.onnx"

    def __init__(self, policy: FilePolicy) -> None:
        self.policy, self.file = policy, policy.path
        self._data = policy.onnx_bytes

    def graph(self) -> onnx.ModelProto:
        if self._data is None:
            raise UnreadableError(
                f"{self.file} is TorchScript, which cannot be read back. If it is feed-forward, "
                "export it as ONNX and repair that"
            )
        return onnx.load_from_string(self._data)

    def write(self, network: TorchNetwork, path: Path) -> None:
        write_bytes(path, network.as_onnx())

    def load(self, path: Path, known_as: Path) -> FilePolicy:
        policy = load_policy(path)
        policy.made_by = literal(known_as)
        return policy

    def is_in(self, path: Path) -> bool:
        return path.read_bytes() == self._data

    def _can_write(self, network: TorchNetwork, probes: np.ndarray) -> bool:
        written = _outputs(onnx.load_from_string(network.as_onnx()), network, probes)
        return np.allclose(network(th.from_numpy(probes)), written, 1e-3, 1e-3)


class SB3Original(Original):
    """Its actor is trained as an ONNX graph, whose weights keep their names in the model."""

    result = "policy.zip"

    def __init__(self, policy: Policy | BaseAlgorithm, file: Path | None = None) -> None:
        self.policy, self.file = policy, file
        self._wrapped = policy if isinstance(policy, Policy) else Policy(policy)

    def graph(self) -> onnx.ModelProto:
        steps = steps_kept(self._wrapped.model.policy)
        obstacle = f"has a history (history={steps})" if steps else find_obstacle(self._wrapped)
        if obstacle:
            raise UnreadableError(f"This {type(self._wrapped.model).__name__} {obstacle}")
        try:
            return onnx.load_from_string(as_onnx(self._wrapped))
        except ValueError as error:
            raise UnreadableError(str(error).rstrip(".")) from error

    def write(self, network: TorchNetwork, path: Path) -> None:
        twin = copy.copy(self._wrapped)
        twin.model = self._copy_of_the_model()
        state = twin.model.policy.state_dict()
        trained = network.trained()
        trained |= {alias: trained[name] for alias, name in network.aliases().items()}
        for name, weights in trained.items():
            key = name.removeprefix("network.")
            if key not in state:
                raise UnreadableError(f"The policy has weights that cannot be written back: {key}")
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
        return load_lightly(type(model), buffer)

    def load(self, path: Path, known_as: Path) -> Policy | BaseAlgorithm:
        kind = type(self._wrapped.model)
        model = load_lightly(kind, path)
        is_wrapped = isinstance(self.policy, Policy) or self._wrapped.vec_normalize
        is_known = AGENTS.get(kind.__name__) == kind.__module__.partition(".")[0]
        agent = None if is_known else f"{kind.__module__}:{kind.__name__}"
        policy = Policy(model)
        policy.made_by = called("robust_agents:Policy.load", known_as, agent=agent)
        return policy if is_wrapped else model

    def is_in(self, path: Path) -> bool:
        if not zipfile.is_zipfile(path):
            return False
        stored: Any = load_from_zip_file(path, load_data=False, device="cpu")[1].get("policy", {})
        own = self._wrapped.model.policy.state_dict()
        return own.keys() == stored.keys() and all(th.equal(own[k].cpu(), stored[k]) for k in own)

    def _can_write(self, network: TorchNetwork, probes: np.ndarray) -> bool:
        with TemporaryDirectory() as folder:
            self.write(network, path := Path(folder, "policy.zip"))
            model = load_lightly(type(self._wrapped.model), path)
        return agrees(Policy(model), network.as_onnx())


def recognize(policy: object) -> Original:
    if isinstance(policy, str | os.PathLike):
        path = Path(policy)
        if is_network_file(path):
            return OnnxOriginal(load_policy(path))
        return SB3Original(Policy.load(path), path)
    if isinstance(policy, FilePolicy):
        return OnnxOriginal(policy)
    if isinstance(policy, Policy | BaseAlgorithm):
        return SB3Original(policy)
    raise ValueError(
        f"policy must be an ONNX file, an SB3 zip or an SB3 model, got {policy!r}. Nothing else "
        "has weights that repair can train."
    )
