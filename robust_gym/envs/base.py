"""Turns a simulator class into one whose parameters can shift."""

import inspect
from functools import cache
from typing import Any

from gymnasium.utils import EzPickle

from robust_gym.parameters.knobs import Knobs
from robust_gym.perturbations.access import HasParams
from robust_gym.perturbations.physics import physics_of
from robust_gym.perturbations.physics.base import Physics, ResetResult
from robust_gym.perturbations.shifter import Shifter


@cache
def _arguments_of(cls: type) -> set[str]:
    constructors = (vars(parent).get("__init__", object) for parent in cls.__mro__)
    return {name for each in constructors for name in inspect.signature(each).parameters}


class RobustEnv(HasParams):
    """List it before a simulator's class. Keywords that the simulator lacks are parameters."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        known = _arguments_of(type(self))  # type: ignore[arg-type]
        super().__init__(*args, **{k: v for k, v in kwargs.items() if k in known})
        self._shifter = Shifter(self, self._make_physics(), custom={}, inner=Knobs())
        self._knobs = self._shifter.knobs
        self.set_params({k: v for k, v in kwargs.items() if k not in known})

    def _make_physics(self) -> Physics:
        return physics_of(self)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        return self._reset_with(super().reset, seed, options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self._shifter.step(self, super().step, action)

    def __getstate__(self) -> Any:
        state: Any = super().__getstate__()
        if isinstance(self, EzPickle):  # its copies are rebuilt from constructor arguments
            state["_ezpickle_kwargs"] = {**state["_ezpickle_kwargs"], **self.get_params()}
        return state
