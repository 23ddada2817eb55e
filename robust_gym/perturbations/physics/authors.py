"""The user's own code in and around a simulator, which may write the constants that we shift."""

import inspect

import gymnasium as gym

# Their envs and wrappers leave a simulator's constants alone.
KNOWN_PACKAGES = {"gymnasium", "robust_gym", "stable_baselines3"}


def is_users(layer: object) -> bool:
    return type(layer).__module__.partition(".")[0] not in KNOWN_PACKAGES


def resetting_layers(env: gym.Env) -> list[gym.Env]:
    """`env` and the wrappers whose `reset` is calling its own, from the inside out.

    An env has no link to the wrappers around it, so only the call stack shows them.
    """
    found, frame = [env], inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
        if isinstance(caller, gym.Wrapper) and caller.env is found[-1]:
            found.append(caller)
    return found
