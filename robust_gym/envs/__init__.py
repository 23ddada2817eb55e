"""The registered ids. Entry points are strings, so no simulator loads until it is made."""

import gymnasium as gym

# name: (module, time limit, upstream's reward threshold)
_ENVS: dict[str, tuple[str, int, float | None]] = {
    "CartPole": ("classic", 500, 475.0),
    "Acrobot": ("classic", 500, -100.0),
    "Pendulum": ("classic", 200, None),
    "MountainCar": ("classic", 200, -110.0),
    "LunarLander": ("box2d", 1000, 200.0),
    "InvertedPendulum": ("mujoco", 1000, 950.0),
    "Hopper": ("mujoco", 1000, 3800.0),
    "Walker2d": ("mujoco", 1000, None),
    "HalfCheetah": ("mujoco", 1000, 4800.0),
    "Ant": ("mujoco", 1000, 6000.0),
    "FrozenLake": ("tabular", 25, None),
    "Chain": ("tabular", 3, None),
    "RareState": ("tabular", 3, None),
    "CliffWalking": ("tabular", 100, None),
}
MUJOCO_BATCHES = f"{__name__}.batched.mujoco_tasks"
_BATCHED = {"classic": f"{__name__}.batched.classic", "mujoco": MUJOCO_BATCHES}

_ROBOTS = {"Quadruped": 500, "Arm": 200}  # and their time limits
ROBOTS = {f"Robust{name}-v0": name.lower() for name in _ROBOTS}  # as `robots.load` knows each
IDS = (*(f"Robust{name}-v0" for name in _ENVS), *ROBOTS)


def register() -> None:
    for name, (module, steps, threshold) in _ENVS.items():
        env_id = f"Robust{name}-v0"
        entry_point = f"{__name__}.{module}:Robust{name}Env"
        gym.register(
            env_id,
            entry_point,
            reward_threshold=threshold,
            max_episode_steps=steps,
            vector_entry_point=f"{_BATCHED[module]}:{name}" if module in _BATCHED else None,
        )
    for name, steps in _ROBOTS.items():
        entry_point = f"robust_gym.robots.{name.lower()}_env:Robust{name}Env"
        gym.register(f"Robust{name}-v0", entry_point, max_episode_steps=steps)
