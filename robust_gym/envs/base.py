"""Turns a simulator class into one whose parameters can shift."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle

from robust_gym.perturbations.access import HasParams
from robust_gym.perturbations.param import Knob
from robust_gym.perturbations.physics import physics_of
from robust_gym.perturbations.physics.base import Physics
from robust_gym.perturbations.signals import Signals
from robust_gym.perturbations.world import Reset, World


class RobustEnv(HasParams, gym.Env):
    """List it before a simulator's class. Keywords that the simulator lacks are parameters."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        known = {
            name
            for cls in type(self).__mro__
            for name in inspect.signature(vars(cls).get("__init__", object)).parameters
        }
        super().__init__(*args, **{k: v for k, v in kwargs.items() if k in known})
        signals = Signals(self.observation_space, self.action_space)
        self._world = World(signals, self._make_physics(), custom={})
        self._world.set({k: v for k, v in kwargs.items() if k not in known})

    def _make_physics(self) -> Physics:
        return physics_of(self)

    def set_params(self, **params: Any) -> None:
        """Change parameters from the next reset on. Bad input raises and changes nothing."""
        self._world.set(params)

    def get_params(self) -> dict[str, Any]:
        """Every parameter and its value."""
        return self._world.get()

    def _param_knobs(self) -> dict[str, Knob]:
        return self._world.knobs

    def _check_params(self, params: dict[str, Any]) -> None:
        self._world.checked(params)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return self._world.reset(self, super().reset, seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self._world.step(super().step, action)

    def __getstate__(self) -> Any:
        state: Any = super().__getstate__()
        if isinstance(self, EzPickle):  # its copies are rebuilt from constructor arguments
            state["_ezpickle_kwargs"] = {**state["_ezpickle_kwargs"], **self.get_params()}
        return state
