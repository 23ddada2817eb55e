"""Physics of Gymnasium's classic-control simulators."""

from typing import Any

from robust_gym.perturbations.param import FORCE_SCALE, SCALE
from robust_gym.perturbations.physics.base import Physics, Values


class CartPole(Physics):
    def __init__(self, env: Any) -> None:
        scales = ("length_scale", "pole_mass_scale", "cart_mass_scale", "gravity_scale")
        self.knobs = {"force_scale": FORCE_SCALE, **dict.fromkeys(scales, SCALE)}
        self.force, self.length, self.gravity = env.force_mag, env.length, env.gravity
        self.pole_mass, self.cart_mass = env.masspole, env.masscart

    def before_reset(self, env: Any, values: Values) -> None:
        env.force_mag = self.force * values["force_scale"]
        env.length = self.length * values["length_scale"]
        env.masspole = self.pole_mass * values["pole_mass_scale"]
        env.masscart = self.cart_mass * values["cart_mass_scale"]
        env.gravity = self.gravity * values["gravity_scale"]
        # The simulator steps with these two, and derives them only in its constructor.
        env.total_mass = env.masspole + env.masscart
        env.polemass_length = env.masspole * env.length
