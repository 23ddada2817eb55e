"""Physics of Gymnasium's classic-control simulators."""

import math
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


class Acrobot(Physics):
    def __init__(self, env: Any) -> None:
        self.knobs = {"force_scale": FORCE_SCALE, "length_scale": SCALE, "mass_scale": SCALE}
        lengths = ("LINK_LENGTH_1", "LINK_LENGTH_2", "LINK_COM_POS_1", "LINK_COM_POS_2")
        self.lengths = {name: getattr(env, name) for name in lengths}
        self.masses = {name: getattr(env, name) for name in ("LINK_MASS_1", "LINK_MASS_2")}
        self.inertia, self.torques = env.LINK_MOI, list(env.AVAIL_TORQUE)

    def before_reset(self, env: Any, values: Values) -> None:
        length, mass = values["length_scale"], values["mass_scale"]
        for nominal, scale in (self.lengths, length), (self.masses, mass):
            for name, value in nominal.items():
                setattr(env, name, value * scale)
        env.LINK_MOI = self.inertia * mass * length**2
        # A new list, because every instance shares the class's.
        env.AVAIL_TORQUE = [torque * values["force_scale"] for torque in self.torques]


class Pendulum(Physics):
    def __init__(self, env: Any) -> None:
        scales = ("length_scale", "mass_scale", "gravity_scale")
        self.knobs = {"force_scale": FORCE_SCALE, **dict.fromkeys(scales, SCALE)}
        self.mass, self.length, self.gravity = env.m, env.l, env.g

    def before_reset(self, env: Any, values: Values) -> None:
        # The simulator uses the mass only to divide the torque. Scaling the action instead would
        # change its cost, and run into the torque limit.
        force = values["force_scale"]
        env.m = self.mass * values["mass_scale"] / force if force else math.inf
        env.l, env.g = self.length * values["length_scale"], self.gravity * values["gravity_scale"]


class MountainCar(Physics):
    def __init__(self, env: Any) -> None:
        self.knobs = {"force_scale": FORCE_SCALE, "gravity_scale": SCALE}
        self.force, self.gravity = env.force, env.gravity

    def before_reset(self, env: Any, values: Values) -> None:
        env.force = self.force * values["force_scale"]
        env.gravity = self.gravity * values["gravity_scale"]


class ContinuousMountainCar(Physics):
    """Its gravity is a literal inside `step`, so only the engine can shift."""

    def __init__(self, env: Any) -> None:
        self.knobs, self.power = {"force_scale": FORCE_SCALE}, env.power

    def before_reset(self, env: Any, values: Values) -> None:
        env.power = self.power * values["force_scale"]
