"""Looking through an environment's wrappers."""

from collections.abc import Iterator

import gymnasium as gym


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outside in, then the bare environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: gym.Env) -> int | None:
    # By attribute: RL Zoo replaces the TimeLimit class, and an env with no spec may have one.
    limits = (vars(layer).get("_max_episode_steps") for layer in layers(env))
    return min(filter(None, limits), default=None)
