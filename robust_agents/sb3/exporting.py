"""Writing a trained policy as one ONNX file."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from robust_agents.sb3.graph import OBSERVATION, Graph, parts_of, statistics_of
from robust_agents.sb3.policy import Policy
from robust_agents.sb3.preprocessing import was_normalized
from robust_gym.core.files import PathLike, write_bytes
from robust_gym.core.imports import needs_extra
from robust_gym.core.run_folder import writing
from robust_gym.policies.predict import takes_masks

with needs_extra("robots", "robust_agents.export"):
    import onnx  # noqa: F401  (torch's exporter asks for it)
    import onnxruntime

OPSET = 17
PROBES = 256
TOLERANCE = 1e-3  # of an action, relative and absolute: the file normalises in float32
TIES = 0.01  # the share of discrete actions that rounding may tip the other way


def export(model: BaseAlgorithm | Policy, path: PathLike, *, overwrite: bool = False) -> Path:
    """Write a feed-forward policy as an ONNX file that does what its deterministic `predict` does.

    The file takes a batch of raw observations, `obs`, and gives the env's `actions`. Normalisation,
    squashing and clipping are inside it. A Dict observation has an input for each key. The file is
    compared with `predict` before it is written.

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
    _check_exportable(policy)
    probes = _probes(policy)
    data = _trace(policy, probes)
    _verify(policy, data, probes)
    return data


def find_obstacle(policy: Policy) -> str | None:
    """Why it is no function of one observation, in words that follow its name."""
    network = policy.model.policy
    is_plain = type(network).predict is BasePolicy.predict
    has_cells = any(isinstance(part, th.nn.RNNBase) for part in network.modules())
    obstacles = {
        "is recurrent": has_cells and not is_plain,
        f"stacks frames (n_stack={policy.n_stack})": policy.n_stack > 1,
        f"has a history (history={policy.history})": policy.history > 0,
        "takes action masks": takes_masks(policy.model.predict),
        "chooses its actions outside a network": not is_plain,
    }
    return next((obstacle for obstacle, is_there in obstacles.items() if is_there), None)


def _check_exportable(policy: Policy) -> None:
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


def _probes(policy: Policy) -> dict[str, np.ndarray]:
    """A batch for each input: most are like those of training, and some far enough to clip."""
    rng = np.random.default_rng(0)
    statistics = statistics_of(policy.vec_normalize)
    probes = {}
    for key, space in parts_of(policy.model.observation_space).items():
        if isinstance(space, spaces.Box) and space.dtype != np.uint8:
            mean, deviation = statistics.get(key, (0, 1))
            noise = rng.normal(size=(PROBES, *space.shape))
            spread = np.geomspace(0.05, 20, PROBES).reshape(-1, *[1] * len(space.shape))
            drawn = mean + deviation * spread * noise
        else:
            own = copy.deepcopy(space)
            own.seed(0)
            drawn = np.array([own.sample() for _ in range(PROBES)])
        is_index = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        probes[key] = drawn.astype(np.int64 if is_index else np.float32)
    return probes


def _trace(policy: Policy, probes: dict[str, np.ndarray]) -> bytes:
    """Uses torch's tracing exporter, which needs no package but `onnx`."""
    network: BasePolicy = policy.model.policy
    device, file = network.device, io.BytesIO()
    try:
        network.to("cpu").set_training_mode(False)
        with warnings.catch_warnings(action="ignore"), th.no_grad():  # `_verify` is the judge
            th.onnx.export(
                Graph(network, policy.vec_normalize).eval(),
                tuple(th.as_tensor(batch[:2]) for batch in probes.values()),
                file,  # type: ignore[arg-type]
                input_names=list(probes),
                output_names=["actions"],
                dynamic_axes={name: {0: "batch"} for name in (*probes, "actions")},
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
    """Does this ONNX file do what `predict` does?"""
    return _differing(policy, data, _probes(policy)) <= _allowed(policy)


def _allowed(policy: Policy) -> float:
    return 0 if isinstance(policy.action_space, spaces.Box) else TIES


def _differing(policy: Policy, data: bytes, probes: dict[str, np.ndarray]) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    is_dict = isinstance(policy.observation_space, spaces.Dict)
    expected, _ = policy.predict(probes if is_dict else probes[OBSERVATION], deterministic=True)
    (found,) = session.run(None, {port.name: probes[port.name] for port in session.get_inputs()})
    is_close = np.isclose(found.reshape(expected.shape), expected, TOLERANCE, TOLERANCE)
    return 1 - is_close.reshape(PROBES, -1).all(axis=1).mean()


def _verify(policy: Policy, data: bytes, probes: dict[str, np.ndarray]) -> None:
    if (differing := _differing(policy, data, probes)) > _allowed(policy):
        raise ValueError(
            f"The exported network differs from {type(policy.model).__name__}.predict on "
            f"{differing:.0%} of test observations, so nothing was written. A `predict` of your "
            "own, a branch on an observation's value, or weights that are NaN can cause that."
        )
