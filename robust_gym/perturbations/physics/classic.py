"""Physics of Gymnasium's classic-control simulators."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from robust_gym.parameters.knobs import Levels
from robust_gym.parameters.param import FORCE_SCALE, SCALE, Knob
from robust_gym.perturbations.physics.base import Physics
from robust_gym.perturbations.physics.ledger import Draft

if TYPE_CHECKING:
    from gymnasium.envs.classic_control import (
        AcrobotEnv,
        CartPoleEnv,
        Continuous_MountainCarEnv,
        MountainCarEnv,
        PendulumEnv,
    )
RUNAWAY_SPEED = 1e4  # rad/s inside one of Acrobot's steps; unshifted, it stays under 2,000


def _force_and(*scales: str) -> dict[str, Knob]:
    return {"force_scale": FORCE_SCALE, **dict.fromkeys(scales, SCALE)}


class CartPole(Physics["CartPoleEnv"]):
    """The simulator steps with `total_mass` and `polemass_length`, which it derives only once."""

    knobs = _force_and("length_scale", "pole_mass_scale", "cart_mass_scale", "gravity_scale")

    def __init__(self, env: "CartPoleEnv") -> None:
        super().__init__(env)
        self._as_built = {name: getattr(env, name) for name in self._derive_from(env)}

    @staticmethod
    def _derive(pole: float, cart: float, length: float) -> dict[str, float]:
        return {"total_mass": pole + cart, "polemass_length": pole * length}

    def _derive_from(self, env: "CartPoleEnv") -> dict[str, float]:
        return self._derive(env.masspole, env.masscart, env.length)

    def draft(self, env: "CartPoleEnv", constants: Draft) -> None:
        constants.scale("force_mag", self.value("force_scale"))
        constants.scale("gravity", self.value("gravity_scale"))
        nominal = self._derive(constants["masspole"], constants["masscart"], constants["length"])
        shifted = self._derive(
            pole=constants.scale("masspole", self.value("pole_mass_scale")),
            cart=constants.scale("masscart", self.value("cart_mass_scale")),
            length=constants.scale("length", self.value("length_scale")),
        )
        for name, value in shifted.items():
            if value != nominal[name]:
                edited = constants[name] != self._as_built[name]
                constants[name] = value * (constants[name] / nominal[name]) if edited else value

    @contextmanager
    def _rederiving(self, env: "CartPoleEnv") -> Iterator[None]:
        expected = self._derive_from(env)
        found = {name: getattr(env, name) for name in expected}
        yield
        for name, value in self._derive_from(env).items():
            if value != expected[name] and getattr(env, name) == found[name]:
                setattr(env, name, value)


class Acrobot(Physics["AcrobotEnv"]):
    knobs = _force_and("length_scale", "mass_scale")

    def draft(self, env: "AcrobotEnv", constants: Draft) -> None:
        length, mass = self.value("length_scale"), self.value("mass_scale")
        for name in "LINK_LENGTH_1", "LINK_LENGTH_2", "LINK_COM_POS_1", "LINK_COM_POS_2":
            constants.scale(name, length)
        for name in "LINK_MASS_1", "LINK_MASS_2":
            constants.scale(name, mass)
        constants["LINK_MOI"] = constants["LINK_MOI"] * mass * length**2
        # A new list, because every instance shares the class's.
        force = self.value("force_scale")
        constants["AVAIL_TORQUE"] = [torque * force for torque in constants["AVAIL_TORQUE"]]

    def before_reset(self, env: "AcrobotEnv", levels: Levels) -> None:
        guard = env._dsdt if isinstance(env._dsdt, _Guarded) else _Guarded(env._dsdt)
        guard.tripped = False
        vars(env)["_dsdt"] = guard
        super().before_reset(env, levels)

    def diverged(self, env: "AcrobotEnv") -> bool:
        return isinstance(env._dsdt, _Guarded) and env._dsdt.tripped


class _Guarded:
    """Acrobot's equations of motion, halted where its integrator runs away.

    The simulator wraps an angle one turn at a time, which for a runaway one never ends.
    """

    def __init__(self, derivatives: Callable[[np.ndarray], tuple[float, ...]]) -> None:
        self._derivatives, self.tripped = derivatives, False

    def __call__(self, state: np.ndarray) -> tuple[float, ...]:
        if abs(state[2]) + abs(state[3]) < RUNAWAY_SPEED:
            return self._derivatives(state)
        if not self.tripped:
            warnings.warn("Acrobot has diverged: its step is too long for this world", stacklevel=2)
        self.tripped = True
        return (0.0,) * len(state)


class Pendulum(Physics["PendulumEnv"]):
    knobs = _force_and("length_scale", "mass_scale", "gravity_scale")

    def draft(self, env: "PendulumEnv", constants: Draft) -> None:
        # The simulator uses the mass only to divide the torque. Scaling the action instead would
        # change its cost, and run into the torque limit.
        force = self.value("force_scale")
        constants["m"] = constants["m"] * self.value("mass_scale") / force if force else math.inf
        constants.scale("l", self.value("length_scale"))
        constants.scale("g", self.value("gravity_scale"))


class MountainCar(Physics["MountainCarEnv"]):
    knobs = _force_and("gravity_scale")

    def draft(self, env: "MountainCarEnv", constants: Draft) -> None:
        constants.scale("force", self.value("force_scale"))
        constants.scale("gravity", self.value("gravity_scale"))


class ContinuousMountainCar(Physics["Continuous_MountainCarEnv"]):
    """Its gravity is a literal inside `step`, so only the engine can shift."""

    knobs = _force_and()

    def draft(self, env: "Continuous_MountainCarEnv", constants: Draft) -> None:
        constants.scale("power", self.value("force_scale"))
