"""Physics of Gymnasium's LunarLander."""

from typing import Any

from robust_gym._checks import NON_NEGATIVE
from robust_gym.perturbations.param import SCALE, Knob
from robust_gym.perturbations.physics.base import Physics, Values


class LunarLander(Physics):
    """`wind` is the simulator's `wind_power`. Turbulence keeps its proportion to it."""

    def __init__(self, env: Any) -> None:
        wind = Knob(float(env.wind_power) if env.enable_wind else 0.0, NON_NEGATIVE)
        self.knobs = {"mass_scale": SCALE, "gravity_scale": SCALE, "wind": wind}
        self.gravity, self.power, self.turbulence = (
            env.gravity,
            env.wind_power,
            env.turbulence_power,
        )
        self.enabled = env.enable_wind

    def before_reset(self, env: Any, values: Values) -> None:
        env.gravity = self.gravity * values["gravity_scale"]
        env.wind_power, env.enable_wind = values["wind"], self.enabled or values["wind"] > 0
        env.turbulence_power = self.turbulence * (values["wind"] / self.power if self.power else 1)

    def after_reset(self, env: Any, values: Values) -> None:
        if values["mass_scale"] == 1:
            return
        for body in env.lander, *env.legs:
            for fixture in body.fixtures:
                fixture.density *= values["mass_scale"]  # each reset builds nominal bodies
            body.ResetMassData()
