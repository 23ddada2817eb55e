"""A scale multiplies what an env's own randomiser draws, once, wherever that randomiser sits."""

import copy
from operator import attrgetter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from robust_gym import Perturb, set_params

CONSTANTS = [
    ("Hopper-v5", "mass_scale", "model.body_mass"),
    ("Hopper-v5", "friction_scale", "model.geom_friction"),
    ("Hopper-v5", "damping_scale", "model.dof_damping"),
    ("Hopper-v5", "gravity_scale", "model.opt.gravity"),
    ("Hopper-v5", "force_scale", "model.actuator_gear"),
    ("CartPole-v1", "force_scale", "force_mag"),
    ("CartPole-v1", "length_scale", "length"),
    ("Pendulum-v1", "gravity_scale", "g"),
]


def read(env, path):
    return np.array(attrgetter(path)(env.unwrapped))


def write(env, path, value):
    if "." in path:
        attrgetter(path)(env.unwrapped)[:] = value
    else:
        setattr(env.unwrapped, path, float(value))


class Randomizer(gym.Wrapper):
    """Multiplies one constant's default by 1 + seed / 10."""

    def __init__(self, env, path, stores, late):
        super().__init__(env)
        self.path, self.late = path, late
        self.default = read(env, path) if stores == "in the constructor" else None

    def draw(self, seed):
        if self.default is None:
            self.default = read(self, self.path)
        write(self, self.path, self.default * (1 + seed / 10))

    def reset(self, *, seed=None, options=None):
        if not self.late:
            self.draw(seed)
        result = super().reset(seed=seed, options=options)
        if self.late:
            self.draw(seed)
        return result


def check_scales(env, name, path, nominal):
    for seed, scale in (1, 2), (2, 2), (3, 0.5), (0, 0.5), (4, 1), (5, 3):
        set_params(env, {name: scale})
        env.reset(seed=seed)
        env.step(env.action_space.sample())
        assert read(env, path) == pytest.approx(nominal * (1 + seed / 10) * scale)


@pytest.mark.parametrize(("env_id", "name", "path"), CONSTANTS)
@pytest.mark.parametrize("stores", ["in the constructor", "on first use"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_in_a_wrapper(env_id, name, path, stores, late, inside):
    env = gym.make(env_id)
    nominal = read(env, path)
    if inside:
        env = Perturb(Randomizer(env, path, stores, late))
    else:
        env = Randomizer(Perturb(env), path, stores, late)
    check_scales(env, name, path, nominal)


class RandomHopper(HopperEnv):
    default = None

    def reset(self, *, seed=None, options=None):
        if self.default is None:
            self.default = self.model.body_mass.copy()
        self.model.body_mass[:] = self.default * (1 + seed / 10)
        return super().reset(seed=seed)


def test_in_the_env_and_in_a_copy_that_rebuilds_it():
    env = Perturb(RandomHopper())
    nominal = read(env, "model.body_mass")
    check_scales(env, "mass_scale", "model.body_mass", nominal)
    check_scales(copy.deepcopy(env), "mass_scale", "model.body_mass", nominal)


def test_a_reset_that_multiplies_what_it_finds_does_not_compound_the_scale():
    class Wears(gym.Wrapper):
        wear = 1

        def reset(self, **kwargs):
            self.unwrapped.force_mag *= 0.9
            self.wear *= 0.9
            return super().reset(**kwargs)

    env = Perturb(Wears(gym.make("CartPole-v1")), force_scale=2)
    for _ in range(3):
        env.reset()
        assert env.unwrapped.force_mag == pytest.approx(20 * env.env.wear)


@pytest.mark.parametrize("gravity", [-10.0, -8.0])
def test_a_lander_whose_reset_sets_its_gravity(gravity):
    class Planet(gym.Wrapper):
        def reset(self, **kwargs):
            self.unwrapped.gravity = gravity
            return super().reset(**kwargs)

    env = Perturb(Planet(gym.make("LunarLander-v3")), gravity_scale=0.5)
    for _ in range(3):
        env.reset(seed=0)
        assert env.unwrapped.world.gravity[1] == pytest.approx(gravity / 2)


@pytest.mark.parametrize("inside", [False, True])
def test_a_wrapper_that_sets_nothing_leaves_the_episode_as_it_was(inside):
    class Plain(gym.Wrapper):
        pass

    def start(env):
        return env.reset(seed=0)[0]  # which shows the masses

    robot = gym.make("Humanoid-v5")
    env = Perturb(Plain(robot), mass_scale=2) if inside else Plain(Perturb(robot, mass_scale=2))
    assert np.array_equal(start(env), start(Perturb(gym.make("Humanoid-v5"), mass_scale=2)))


class Restores(gym.Wrapper):
    def step(self, action):
        self.unwrapped.force_mag = 10.0
        return super().step(action)


def test_a_constant_that_each_step_sets_is_scaled_from_outside_and_refused_inside():
    env = Restores(Perturb(gym.make("CartPole-v1"), force_scale=2))
    env.reset()
    env.step(0)
    assert env.unwrapped.force_mag == 20
    env = Perturb(Restores(gym.make("CartPole-v1")), gravity_scale=2)
    env.reset()
    env.step(0)  # which is fine, since it sets nothing that is shifted
    set_params(env, force_scale=2)
    env.reset()
    with pytest.raises(ValueError, match=r"force_scale.*cannot act.*step sets force_mag"):
        env.step(0)
