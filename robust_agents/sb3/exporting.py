"""Writing a trained policy as one ONNX file."""

import io
import warnings
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common import distributions
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.sac.policies import SACPolicy

from robust_agents.sb3.policy import Policy
from robust_agents.sb3.preprocessing import was_normalized
from robust_gym.core.files import PathLike, write_bytes
from robust_gym.core.imports import needs_extra
from robust_gym.core.run_folder import writing
from robust_gym.policies.coding import draw_probes
from robust_gym.policies.predict import takes_masks

with needs_extra("robots", "robust_agents.export"):
    from robust_gym.policies.onnx_file import open_session

OPSET = 17
PROBES = 256
TOLERANCE = 1e-3  # of an action, relative and absolute: the file normalises in float32
TIES = 0.01  # the share of discrete actions that rounding may tip the other way
Observations = th.Tensor | dict[str, th.Tensor]
OBSERVATION = "obs"  # the name of the one input, unless the observation is a Dict
MEMORY_IN, MEMORY_OUT = "memory_in", "memory_out"


@runtime_checkable
class KeepsHistory(Protocol):
    """A network that keeps its own last steps, as `RobustPPO`'s does. It may keep none."""

    history: int
    seen_space: spaces.Space

    def inside(self, observations: Any) -> dict[str, Any]: ...


def steps_kept(network: BasePolicy) -> int:
    return network.history if isinstance(network, KeepsHistory) else 0


def export(model: BaseAlgorithm | Policy, path: PathLike, *, overwrite: bool = False) -> Path:
    """Write a policy as an ONNX file that does what its deterministic `predict` does.

    The file takes a batch of raw observations, `obs`, and gives the env's `actions`. Normalisation,
    squashing and clipping are inside it. A Dict observation has an input for each key. The file is
    compared with `predict` before it is written.

    `RobustPPO`'s history goes through one more input, `memory_in`. Give it zeros at an episode's
    first step, and afterwards the `memory_out` of the step before.

    Args:
        model: One of our deep agents or SB3's, or a `Policy`.
        path: A name that ends in `.onnx`.
        overwrite: Whether to replace a file that is there.
    """
    path = Path(path)
    if path.suffix.lower() != ".onnx":
        raise ValueError(f"path must end in .onnx, got {str(path)!r}")
    policy = model if isinstance(model, Policy) else Policy(model)
    data = as_onnx(policy)
    with writing(path, overwrite) as draft:
        write_bytes(draft, data)
    return path


def as_onnx(policy: Policy) -> bytes:
    """Each weight is named `network.` and then its key in the policy's `state_dict`."""
    if obstacle := find_obstacle(policy):
        raise ValueError(
            f"export writes networks that act on one observation alone, but this "
            f"{type(policy.model).__name__} {obstacle}. Keep it as a zip."
        )
    if not policy.knows_its_statistics and was_normalized(policy.model):
        raise ValueError(
            "model was trained behind VecNormalize, whose statistics the file needs. Pass "
            "robust_agents.Policy(model, vec_normalize), with False if it needs none."
        )
    data = _trace(policy)
    if not agrees(policy, data):
        raise ValueError(
            f"The exported network differs from {type(policy.model).__name__}.predict on test "
            "observations, so nothing was written. A `predict` of your own, a branch on an "
            "observation's value, or weights that are NaN can cause that."
        )
    return data


def find_obstacle(policy: Policy) -> str | None:
    """Why it is no function of one observation, in words that follow its name."""
    network = policy.model.policy
    is_plain = type(network).predict is BasePolicy.predict or isinstance(network, KeepsHistory)
    has_cells = any(isinstance(part, th.nn.RNNBase) for part in network.modules())
    obstacles = {
        "is recurrent": has_cells and not is_plain,
        f"stacks frames (n_stack={policy.n_stack})": policy.n_stack > 1,
        f"has a history (history={policy.history})": policy.history > 0,
        "takes action masks": takes_masks(policy.model.predict),
        "chooses its actions outside a network": not is_plain,
    }
    return next((obstacle for obstacle, is_there in obstacles.items() if is_there), None)


def _probes(policy: Policy) -> dict[str, np.ndarray]:
    """A batch for each input: most are like those of training, and some far enough to clip."""
    rng = np.random.default_rng(0)
    statistics = _statistics_of(policy.vec_normalize)
    probes = {}
    for key, space in _parts_of(policy.model.observation_space).items():
        if isinstance(space, spaces.Box) and space.dtype != np.uint8:
            mean, deviation = statistics.get(key, (0, 1))
            noise = rng.normal(size=(PROBES, *space.shape))
            spread = np.geomspace(0.05, 20, PROBES).reshape(-1, *[1] * len(space.shape))
            drawn = mean + deviation * spread * noise
        else:
            drawn = np.array(draw_probes(space, PROBES))
        is_index = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        probes[key] = drawn.astype(np.int64 if is_index else np.float32)
    return probes


def _trace(policy: Policy) -> bytes:
    """Uses torch's tracing exporter, which needs no package but `onnx`."""
    network: BasePolicy = policy.model.policy
    device, file, probes = network.device, io.BytesIO(), _probes(policy)
    graph, outputs = Graph(policy), ["actions"]
    if steps_kept(network):
        graph, outputs = RememberingGraph(policy), ["actions", MEMORY_OUT]
        probes[MEMORY_IN] = _blank_memory(network)
    try:
        network.to("cpu").set_training_mode(False)
        with warnings.catch_warnings(action="ignore"), th.no_grad():  # `agrees` is the judge
            th.onnx.export(
                graph.eval(),
                tuple(th.as_tensor(batch[:2]) for batch in probes.values()),
                file,  # type: ignore[arg-type]
                input_names=list(probes),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in (*probes, *outputs)},
                opset_version=OPSET,
                do_constant_folding=False,  # which would rename weights
                dynamo=False,
            )
    except th.onnx.errors.OnnxExporterError as error:
        raise ValueError(f"model has a layer that torch cannot write as ONNX: {error}") from error
    finally:
        network.to(device)
    return file.getvalue()


def agrees(policy: Policy, data: bytes) -> bool:
    """Does this ONNX file do what `predict` does, at each step until any history is full?"""
    session, probes = open_session("the exported network", data), _probes(policy)
    is_dict = isinstance(policy.observation_space, spaces.Dict)
    kept = steps_kept(policy.model.policy)
    state, memory = None, {MEMORY_IN: _blank_memory(policy.model.policy)} if kept else {}
    differs = np.zeros(PROBES, bool)
    for step in range(kept + 1):
        batch = {key: np.roll(each, step, axis=0) for key, each in probes.items()}
        seen, starts = batch if is_dict else batch[OBSERVATION], np.full(PROBES, step == 0)
        expected, state = policy.predict(seen, state, starts, deterministic=True)
        inputs = {port.name: (batch | memory)[port.name] for port in session.get_inputs()}
        found, *later = session.run(None, inputs)
        memory = dict(zip(memory, later, strict=True))
        is_close = np.isclose(found.reshape(expected.shape), expected, TOLERANCE, TOLERANCE)
        differs |= ~is_close.reshape(PROBES, -1).all(axis=1)
    return differs.mean() <= (0 if isinstance(policy.action_space, spaces.Box) else TIES)


def _parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """The space of each input, by its name."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}


def _statistics_of(normalizer: VecNormalize | None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The mean and the deviation of each input that is normalised."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    found = normalizer.obs_rms
    named = found if isinstance(found, dict) else {OBSERVATION: found}
    return {key: (rms.mean, np.sqrt(rms.var + normalizer.epsilon)) for key, rms in named.items()}


class Graph(th.nn.Module):
    """A deterministic `predict` in few operations, from a batch for each of `_parts_of`."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, normalizer = policy.model.policy, policy.vec_normalize
        self._space = policy.model.observation_space
        self._statistics = _statistics_of(normalizer)
        self._clip = float(normalizer.clip_obs) if normalizer else np.inf

    def forward(self, *inputs: th.Tensor) -> Any:
        return self._bounded(self._mode(self._normalized(inputs)))

    def _normalized(self, inputs: tuple[th.Tensor, ...]) -> Any:
        seen = dict(zip(_parts_of(self._space), inputs, strict=True))
        for key, (mean, deviation) in self._statistics.items():
            scaled = (seen[key] - _constant(mean)) / _constant(deviation)
            seen[key] = scaled.clamp(-self._clip, self._clip)
        return seen if isinstance(self._space, spaces.Dict) else seen[OBSERVATION]

    def _mode(self, seen: Observations) -> th.Tensor:
        """`_predict` builds a whole distribution, which would leave clutter in the graph."""
        network: Any = self.network
        if isinstance(self.network, KeepsHistory):
            seen = network.inside(seen)
        if type(network)._predict is ActorCriticPolicy._predict:
            kind = type(network.action_dist)
            if kind is distributions.DiagGaussianDistribution:
                return self._head(seen)
            if kind is distributions.CategoricalDistribution:
                return self._head(seen).argmax(dim=1)
        if type(network)._predict is SACPolicy._predict:
            return network.actor.get_action_dist_params(seen)[0].tanh()
        return network._predict(seen, deterministic=True)

    def _head(self, seen: Observations) -> th.Tensor:
        network: Any = self.network
        features = BasePolicy.extract_features(network, seen, network.pi_features_extractor)
        return network.action_net(network.mlp_extractor.forward_actor(features))

    def _bounded(self, actions: th.Tensor) -> th.Tensor:
        space = self.network.action_space
        if not isinstance(space, spaces.Box):
            return actions
        if len(space.shape) != 1:
            actions = actions.reshape(-1, *space.shape)
        low, high = space.low.astype(float), space.high.astype(float)
        if not self.network.squash_output:
            if np.ptp(low) == np.ptp(high) == 0:
                return actions.clamp(low.min(), high.max())
            return actions.maximum(_constant(low)).minimum(_constant(high))
        if (low == -1).all() and (high == 1).all():
            return actions
        return actions * _constant((high - low) / 2) + _constant((high + low) / 2)


class RememberingGraph(Graph):
    """Its memory is a flag that the episode has begun, the last input, and the last action."""

    def forward(self, *inputs: th.Tensor) -> Any:
        observation, memory = self._normalized(inputs[:1]), inputs[1]
        space, size = self.network.action_space, spaces.flatdim(self._space)
        width = spaces.flatdim(space)
        has_begun, last, action = memory[:, :1], memory[:, 1:-width], memory[:, -width:]
        steps = [action, observation - last[:, :size], last[:, size : -(width + size)]]
        seen = th.cat([observation, has_begun * th.cat(steps, dim=1)], dim=1)
        taken = actions = self._bounded(self._mode(seen))
        if isinstance(space, spaces.Discrete):
            taken = actions[:, None] == th.arange(width)
        return actions, th.cat([th.ones_like(has_begun), seen, taken.flatten(1).float()], dim=1)


def _blank_memory(network: Any) -> np.ndarray:
    size = 1 + spaces.flatdim(network.seen_space) + spaces.flatdim(network.action_space)
    return np.zeros((PROBES, size), np.float32)


def _constant(values: np.ndarray) -> th.Tensor:
    return th.tensor(values, dtype=th.float32)
