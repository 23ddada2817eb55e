"""Each parameter acts in the direction, and where it is simple the amount, that physics says."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from robust_gym import Param, Perturb, get_params, set_params

WALKERS = ["Hopper", "Walker2d", "HalfCheetah", "Ant"]


def started(name, **params):
    env = gym.make(f"Robust{name}-v0", **params).unwrapped
    env.reset(seed=0)
    return env


def speed_after(name, state, action, **params):
    env = started(name, **params)
    env.state = np.array(state, float)
    env.step(action)
    return env.state[-1]


PUSH, REST = np.ones(1, np.float32), np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("name", "state", "action", "parameter", "factor"),
    [
        ("Pendulum", [0, 0], PUSH, "force_scale", 2),
        ("Pendulum", [0, 0], PUSH, "mass_scale", 1 / 2),
        ("Pendulum", [0, 0], PUSH, "length_scale", 1 / 4),
        ("Pendulum", [0.1, 0], REST, "length_scale", 1 / 2),
        ("Pendulum", [0.1, 0], REST, "gravity_scale", 2),
        ("Acrobot", [0] * 4, 2, "force_scale", 2),
        ("Acrobot", [0] * 4, 2, "mass_scale", 1 / 2),
        ("Acrobot", [0] * 4, 2, "length_scale", 1 / 4),
        ("Acrobot", [0.1, 0, 0, 0], 1, "mass_scale", 1),
        ("MountainCar", [-np.pi / 6, 0], 2, "force_scale", 2),
        ("MountainCar", [0, 0], 1, "gravity_scale", 2),
    ],
)
def test_doubling_a_classic_parameter(name, state, action, parameter, factor):
    doubled = speed_after(name, state, action, **{parameter: 2})
    assert doubled / speed_after(name, state, action) == pytest.approx(factor, rel=0.04)


def test_acrobots_do_not_share_their_torques():
    started("Acrobot", force_scale=3)
    assert gym.make("Acrobot-v1").unwrapped.AVAIL_TORQUE == [-1, 0, 1]


def test_the_continuous_car():
    def gain(scale):
        env = Perturb(gym.make("MountainCarContinuous-v0"), force_scale=scale)
        env.reset(seed=0)
        return env.step(PUSH)[0][1]

    assert gain(2) - gain(0) == pytest.approx(2 * 0.0015, rel=1e-3)


def test_the_lander():
    def change(action, **params):
        env = started("LunarLander", **params)
        before = np.array(env.lander.linearVelocity)
        for _ in range(10):
            env.step(action)
        return np.array(env.lander.linearVelocity) - before

    assert change(0, gravity_scale=2)[1] / change(0)[1] == pytest.approx(2, rel=0.05)
    thrusts = [change(2, mass_scale=mass)[1] - change(0, mass_scale=mass)[1] for mass in (1, 2)]
    assert thrusts[1] / thrusts[0] == pytest.approx(0.5, rel=0.05)
    drifts = [change(0, wind=wind)[0] - change(0)[0] for wind in (5, 10)]
    assert drifts[1] / drifts[0] == pytest.approx(2, rel=0.1)


def forces(name, **params):
    env = started(name, **params)
    env.data.ctrl[:], env.data.qvel[:], env.data.qpos[:] = 0.5, 0, env.init_qpos + 0.1
    mujoco.mj_forward(env.model, env.data)
    weight, motors = env.data.qfrc_bias.copy(), env.data.qfrc_actuator.copy()
    env.data.qvel[:] = 1
    springs = env.data.qfrc_passive.copy()
    mujoco.mj_forward(env.model, env.data)
    momentum = np.zeros(env.model.nv)
    mujoco.mj_mulM(env.model, env.data, momentum, env.data.qvel)
    return {
        "force_scale": motors,
        "mass_scale": momentum - env.model.dof_armature,
        "damping_scale": env.data.qfrc_passive - springs,
        "gravity_scale": weight,
    }


@pytest.mark.parametrize("name", ["InvertedPendulum", *WALKERS])
def test_doubling_a_mujoco_parameter_doubles_its_force(name):
    for parameter, nominal in forces(name).items():
        assert abs(nominal).max() > 0
        assert forces(name, **{parameter: 2})[parameter] == pytest.approx(2 * nominal, abs=1e-9)
    masses = [started(name, mass_scale=scale).model.body_subtreemass[0] for scale in (1, 2)]
    assert masses[1] == pytest.approx(2 * masses[0])


@pytest.mark.parametrize("name", WALKERS)
def test_less_friction_slides_further(name):
    def slide(scale):
        env = started(name, friction_scale=scale)
        for time in range(60):
            if time == 30:
                env.data.qvel[0], start = 3, env.data.subtree_com[0, 0]
            env.step(np.zeros(env.action_space.shape))
        return env.data.subtree_com[0, 0] - start

    assert slide(0.05) > slide(0.3) > slide(1)


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("Swimmer-v5", {"damping_scale", "gravity_scale", "friction_scale", "friction"}),
        ("Reacher-v5", {"gravity_scale", "friction_scale", "friction", "push"}),
        ("Humanoid-v5", set()),
    ],
)
def test_other_models_offer_only_what_matters(name, absent):
    everything = get_params(gym.make("RobustAnt-v0"))
    assert everything.keys() - get_params(Perturb(gym.make(name))).keys() == absent


def test_a_classic_scale_is_a_factor_on_the_users_own_edit():
    env = gym.make("RobustCartPole-v0", length_scale=2)
    cart = env.unwrapped
    env.reset()
    cart.gravity, cart.length = 3.7, 0.8
    env.reset()
    assert (cart.gravity, cart.length, cart.polemass_length) == pytest.approx((3.7, 1.6, 0.16))
    set_params(env, length_scale=1, gravity_scale=2)
    env.reset()
    assert (cart.gravity, cart.length) == (7.4, 0.8)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "RobustCartPole-v0"])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_param_that_sets_the_poles_mass_takes_full_effect(env_id, scale):
    pole = Param(lambda env, value: setattr(env, "masspole", value), 0.1)
    env = Perturb(gym.make(env_id), {"pole": pole}, pole=0.5, pole_mass_scale=scale)
    for _ in range(2):
        env.reset()
        found = env.unwrapped.total_mass, env.unwrapped.polemass_length
        assert found == pytest.approx((1 + 0.5 * scale, 0.25 * scale))
