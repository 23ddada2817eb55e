"""Physics of Gymnasium's LunarLander."""

from typing import Any

from robust_gym.core.checks import NON_NEGATIVE
from robust_gym.core.seeding import Stream
from robust_gym.parameters.knobs import Levels
from robust_gym.parameters.param import SCALE, Knob
from robust_gym.perturbations.physics.base import Physics
from robust_gym.perturbations.physics.ledger import Draft


class LunarLander(Physics):
    """`wind` is the simulator's `wind_power`. Turbulence keeps its proportion to it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        wind = float(env.wind_power) if env.enable_wind else 0.0
        self.knobs = {
            "mass_scale": SCALE,
            "gravity_scale": SCALE,
            "wind": Knob(wind, NON_NEGATIVE, usual=(0.0, 20.0)),
        }
        self._stream = Stream("wind")
        self._has_pattern = False
        self._density: float | None = None  # the factor on the bodies, once a reset has built them

    def draft(self, env: Any, constants: Draft) -> None:
        constants.scale("gravity", self.value("gravity_scale"))
        if "wind" in self.levels:
            wind, power = self.value("wind"), constants["wind_power"]
            constants["wind_power"] = wind
            constants["enable_wind"] = constants["enable_wind"] or wind > 0
            constants.scale("turbulence_power", wind / power if power else 1)

    def constants(self, env: Any) -> list[str]:
        return ["gravity", "wind_power", "enable_wind", "turbulence_power"]

    def before_reset(self, env: Any, levels: Levels) -> None:
        self._density = None
        super().before_reset(env, levels)

    def after_reset(self, env: Any, seed: int | None) -> None:
        self._stream.seed(seed)
        self._has_pattern = env.enable_wind
        built_unshifted = "gravity" in self._ledger.overwritten(env)
        self._density, self._gravity = 1.0, 1.0 if built_unshifted else self.value("gravity_scale")
        super().after_reset(env, seed)

    def _after_writing(self, env: Any) -> None:
        if self._density is None or env.lander is None:
            return
        if (gravity := self.value("gravity_scale")) != self._gravity:
            env.world.gravity = env.world.gravity * (gravity / self._gravity)
            self._gravity = gravity
        if (density := self.value("mass_scale")) != self._density:
            for body in env.lander, *env.legs:
                for fixture in body.fixtures:
                    fixture.density *= density / self._density
                body.ResetMassData()
            self._density = density
        if env.enable_wind and not self._has_pattern:  # the simulator draws one only at a reset
            env.wind_idx, env.torque_idx = self._stream.rng.integers(-9999, 9999, size=2)
            self._has_pattern = True
