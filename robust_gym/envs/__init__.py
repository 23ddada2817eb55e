"""The registered ids. Entry points are strings, so no simulator loads until it is made."""

import gymnasium as gym

# name: (module, time limit, upstream's reward threshold)
_ENVS: dict[str, tuple[str, int, float | None]] = {
    "CartPole": ("classic", 500, 475.0),
    "FrozenLake": ("tabular", 25, None),
    "Chain": ("tabular", 3, None),
    "RareState": ("tabular", 3, None),
    "CliffWalking": ("tabular", 100, None),
}

IDS = tuple(f"Robust{name}-v0" for name in _ENVS)


def register() -> None:
    for env_id, (name, (module, steps, threshold)) in zip(IDS, _ENVS.items(), strict=True):
        entry_point = f"{__name__}.{module}:Robust{name}Env"
        gym.register(env_id, entry_point, reward_threshold=threshold, max_episode_steps=steps)
