"""One training run: what decides it, the presets, and how it is carried out."""

import hashlib
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from robust_agents.experiments.building import constructor_defaults, own_backup
from robust_agents.experiments.spec import USUAL
from robust_agents.sb3.loading import load_lightly
from robust_agents.sb3.policy import Policy
from robust_gym import DomainRandomization, History
from robust_gym.core.checks import check_choice

# The names of saved folders are digests of these fields, so the set must never change. Any later
# field needs a default that acts as before, and joins a digest only where it differs.
FIRST_TRAINING_FIELDS = frozenset(
    {"env", "params", "agent", "preset", "settings", "randomize", "total_timesteps", "seed"}
)
FIRST_UPDATES = 20
SNAPSHOTS = "snapshots/"  # inside a model's zip, where SB3 does not look


class Preset(NamedTuple):
    """Settings for DQN and its relatives, with exploration and the end counted in episodes."""

    settings: dict[str, Any]
    episodes: int
    exploration_episodes: int
    where_taken: dict[str, Any]  # further settings, for the agents that have them


PRESETS = {
    # Tables 2 and 3 of the RFL-TV paper. Its Algorithm 2 does not clip gradients.
    "paper": Preset(
        {
            "gamma": 0.99,
            "tau": 0.005,
            "target_update_interval": 1,
            "buffer_size": 200_000,
            "batch_size": 256,
            "learning_starts": 256,
            "learning_rate": 3e-4,
            "train_freq": 1,
            "gradient_steps": 1,
            "exploration_initial_eps": 1.0,
            "exploration_final_eps": 0.05,
            "max_grad_norm": math.inf,
            "policy_kwargs": {"net_arch": [128, 128]},
        },
        episodes=500,
        exploration_episodes=200,
        # The paper scores the last policy, and its radius stays fixed.
        where_taken={"keep_best": False, "radius": 0.15, "prior_scale": 1.0},
    )
}
ENDLESS = 2**62


def preset_settings(name: str, agent: type[BaseAlgorithm]) -> dict[str, Any]:
    preset = PRESETS[check_choice("preset", name, PRESETS)]
    if not issubclass(agent, DQN):
        raise ValueError(f"preset {name!r} is for DQN, RFLTV and their relatives, not {agent}")
    taken = constructor_defaults(agent)
    return preset.settings | {k: v for k, v in preset.where_taken.items() if k in taken}


class Training(NamedTuple):
    """All that decides a model's zip. Names in the report are no part of it."""

    env: str
    params: dict[str, Any]
    agent: str
    preset: str | None
    settings: dict[str, Any]
    randomize: dict[str, Any] | list[str] | str
    total_timesteps: int | None
    seed: int
    randomize_chance: float = 1.0
    randomize_after: float = 0.0
    randomize_log: bool = False
    history: int = 0
    n_envs: int = 1
    normalize: bool = False
    every: int | None = None

    @property
    def key(self) -> str:
        """The name of the run's folder. Saved experiments depend on it, so it must not change."""
        name = re.sub(r"\W", "", self.agent.rpartition(":")[2], flags=re.ASCII)
        fields = {
            field: value
            for field, value in self._asdict().items()
            if field in FIRST_TRAINING_FIELDS or value != self._field_defaults[field]
        }
        return f"{name}-seed{self.seed}-{digest(fields, ordered=self.randomize)}"

    @property
    def has_users_agent(self) -> bool:
        return ":" in self.agent or own_backup(self.settings) is not None

    @property
    def is_bare(self) -> bool:
        """Whether it asks for the env just as its name makes it."""
        is_changed = self.params or self.randomize or self.history or self.normalize
        return self.n_envs == 1 and not is_changed

    def make_envs(self, make_env: Callable[[], gym.Env]) -> gym.Env | VecEnv:
        """What the agent trains on."""
        if self.n_envs == 1 and not self.normalize:
            return self.wrapped(make_env())
        envs = DummyVecEnv([lambda: Monitor(self.wrapped(make_env()))] * self.n_envs)
        if not self.normalize:
            return envs
        space = envs.observation_space
        if isinstance(space, gym.spaces.Dict):
            boxes = [key for key, part in space.items() if isinstance(part, gym.spaces.Box)]
            return VecNormalize(envs, norm_obs_keys=boxes)
        return VecNormalize(envs, norm_obs=isinstance(space, gym.spaces.Box))

    def wrapped(self, env: gym.Env) -> gym.Env:
        if self.randomize_after and not self.total_timesteps:
            raise ValueError("randomize_after is a share of total_timesteps, which is missing")
        if self.randomize:
            env = DomainRandomization(
                env,
                ranges=None if self.randomize == USUAL else self.randomize,
                chance=self.randomize_chance,
                log=self.randomize_log,
                after=round(self.randomize_after * (self.total_timesteps or 0) / self.n_envs),
            )
        return History(env, self.history) if self.history else env

    def zipped(self, model: BaseAlgorithm, snapshots: Mapping[int, bytes]) -> bytes:
        """With whatever preprocessing the model needs, for `Policy.load` to find."""
        content = io.BytesIO()
        if self.history or self.normalize:
            Policy(model, history=self.history).save(content)
        else:
            model.save(content)
        with zipfile.ZipFile(content, "a") as archive:
            for steps, snapshot in snapshots.items():
                archive.writestr(f"{SNAPSHOTS}{steps}", snapshot)
        return content.getvalue()

    def unzipped(self, agent: type[BaseAlgorithm], content: bytes) -> Policy:
        model = load_lightly(agent, io.BytesIO(content))
        return Policy(model, vec_normalize=None if self.normalize else False)


class CountEpisodes(BaseCallback):
    """Lowers epsilon after each episode, and stops after the preset's last."""

    model: DQN

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset, self.episodes = preset, 0

    def _on_step(self) -> bool:
        self.episodes += int(self.locals["dones"].sum())
        start, end = self.model.exploration_initial_eps, self.model.exploration_final_eps
        share = min(self.episodes / self.preset.exploration_episodes, 1.0)
        self.model.exploration_schedule = ConstantSchedule(start + share * (end - start))
        return self.episodes < self.preset.episodes


def learn(
    model: BaseAlgorithm,
    steps: int | None,
    preset: str | None,
    callbacks: Sequence[BaseCallback] = (),
) -> BaseAlgorithm:
    """Train until `steps` or the preset's last episode, whichever comes first."""
    counting = [CountEpisodes(PRESETS[preset])] if preset else []
    return model.learn(steps or ENDLESS, [*counting, *callbacks] or None)


class TakeSnapshots(BaseCallback):
    """Zips the model every `training.every` steps, short of the last."""

    def __init__(self, training: Training) -> None:
        super().__init__()
        self._training = training
        self.taken: dict[int, bytes] = {}

    def _on_step(self) -> bool:
        every, last = self._training.every, self._training.total_timesteps
        steps = self.num_timesteps
        if every and steps // every > max(self.taken, default=0) // every and steps != last:
            self.taken[steps] = self._training.zipped(self.model, {})
        return True


class FirstUpdates(BaseCallback):
    """Notes where a model's first updates have taken it, which shows how its agent learns.

    Attributes:
        found: The steps by then, and a number for each tensor of the policy.
    """

    def __init__(self, then_stop: bool = False) -> None:
        super().__init__()
        self._then_stop = then_stop
        self.found: list[float] = []

    def _on_step(self) -> bool:
        if not self.found and self.model._n_updates >= FIRST_UPDATES:
            self._on_training_end()
        return not (self.found and self._then_stop)

    def _on_training_end(self) -> None:
        if not self.found:
            tensors = self.model.policy.state_dict().values()
            sizes = [float(tensor.double().nan_to_num(0, 0, 0).norm()) for tensor in tensors]
            self.found = [self.model.num_timesteps, *sizes]


def snapshots_in(content: bytes) -> Iterator[tuple[int, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            if name.startswith(SNAPSHOTS):
                yield int(name.removeprefix(SNAPSHOTS)), archive.read(name)


def digest(data: dict[str, Any], ordered: Iterable[str]) -> str:
    """A short name for `data`. The order of keys counts only in `ordered`."""
    text = json.dumps([data, list(ordered)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
