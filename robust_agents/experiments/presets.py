"""Named ways to train."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import ConstantSchedule

from robust_agents.experiments.building import constructor_defaults
from robust_gym.core.checks import check_choice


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
