"""Finding an algorithm by its name, or from a zip that it saved."""

import json
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from robust_agents._names import resolve
from robust_gym.core.checks import check_choice, is_out_of_memory
from robust_gym.core.files import PathLike

AGENTS = {
    **dict.fromkeys(("RFLTV", "OptimisticRFLTV", "RobustPPO", "RobustSAC"), "robust_agents"),
    **dict.fromkeys(("ORBIT", "LinearRFLTV", "OPROVI"), "robust_agents"),
    **dict.fromkeys(("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"), "stable_baselines3"),
}
# SB3 does not store the algorithm's name. Each of these has a setting that those after it lack.
_TELLTALES = {
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "exploration_fraction": "DQN",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
}


def agent_class(name: str) -> type[BaseAlgorithm]:
    """One of ours or SB3's, in any letter case, or `package.module:Class`."""
    if ":" not in name:
        name = {known.lower(): known for known in AGENTS}.get(name.lower(), name)
        name = f"{AGENTS[check_choice('agent', name, AGENTS)]}:{name}"
    found = resolve(name)
    if not (isinstance(found, type) and issubclass(found, BaseAlgorithm)):
        raise ValueError(f"agent {name!r} must be a subclass of SB3's BaseAlgorithm, got {found!r}")
    return found


def load_model(path: PathLike, agent: str | None = None) -> BaseAlgorithm:
    """Load a zip on the CPU. It holds pickles, so it must come from someone you trust."""
    path = Path(path) if Path(path).is_file() else Path(f"{path}".removesuffix(".zip") + ".zip")
    if not path.is_file():
        raise FileNotFoundError(f"There is no model at {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        return load_lightly(agent_class(agent or _guess(data, path)), path)
    except (zipfile.BadZipFile, zlib.error, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is corrupt, or is not a zip that SB3 saved: {error}") from error
    except (pickle.UnpicklingError, EOFError, RuntimeError, TypeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        raise ValueError(f"{path} is corrupt, or is another algorithm's: {error}") from error


def load_lightly(cls: type[BaseAlgorithm], source: Any) -> BaseAlgorithm:
    """Load on the CPU, with no env, and with no replay buffer until something uses it."""
    if not issubclass(cls, OffPolicyAlgorithm):
        return cls.load(source, device="cpu")
    buffer = _DeferredBuffer()
    buffer.model = cls.load(source, device="cpu", replay_buffer=buffer)
    return buffer.model


class _DeferredBuffer:
    """Builds a model's replay buffer on first use. It can be huge, and HER's needs an env."""

    model: Any = None

    def __getattr__(self, name: str) -> Any:
        model = self.model
        if name.startswith("__") or model is None:
            raise AttributeError(name)
        if model.replay_buffer is self:
            options = dict(model.replay_buffer_kwargs)
            if issubclass(model.replay_buffer_class, HerReplayBuffer):
                if model.env is None:
                    raise ValueError("HER's replay buffer needs an env: call set_env first")
                options["env"] = model.env
            model.replay_buffer = model.replay_buffer_class(
                model.buffer_size,
                model.observation_space,
                model.action_space,
                device=model.device,
                n_envs=model.n_envs,
                optimize_memory_usage=model.optimize_memory_usage,
                **options,
            )
        return getattr(model.replay_buffer, name)


def _guess(data: dict[str, Any], path: Path) -> str:
    guess = data.get("agent_name") or next((v for k, v in _TELLTALES.items() if k in data), None)
    if guess not in AGENTS or data["policy_class"].get("__module__", "").startswith("sb3_contrib"):
        raise ValueError(
            f"Cannot tell which algorithm saved {path}. Name it with agent, such as "
            "'sb3_contrib:RecurrentPPO'."
        )
    return guess
