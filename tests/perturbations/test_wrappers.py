import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence

from robust_gym import DomainRandomization, Param, Perturb, get_params, set_params
from tests.helpers import CARTPOLE, Echo, set_drag, trajectory

DRAG = Param(apply=set_drag, nominal=0.1, low=0, high=2)


def test_perturb_equals_the_registered_id():
    values = {"length_scale": 2, "action_noise": 0.3, "obs_noise": 0.1, "obs_delay": 1}
    wrapped = Perturb(gym.make("CartPole-v1"), **values)
    assert data_equivalence(trajectory(wrapped), trajectory(gym.make(CARTPOLE, **values)))


def test_nesting_shifts_nothing_twice():
    env = Perturb(Perturb(gym.make(CARTPOLE, force_scale=0.5), {"drag": DRAG}), drag=1)
    assert get_params(env)["force_scale"] == 0.5
    set_params(env, force_scale=0.2)
    env.reset()
    assert (env.unwrapped.force_mag, env.unwrapped.drag) == (2, 1)
    with pytest.raises(ValueError, match="drag"):
        set_params(env, force_scale=0.9, drag=5)
    assert get_params(env)["force_scale"] == 0.2


def test_a_parameter_of_ones_own():
    env = Perturb(Echo(), params={"drag": DRAG}, drag=0.3)
    env.reset()
    assert env.unwrapped.drag == 0.3
    with pytest.raises(ValueError, match=r"drag must be a number in \[0, 2\]"):
        set_params(env, drag=-1)
    with pytest.raises(ValueError, match=r"Unknown parameter 'mass_scale'.*drag"):
        set_params(env, mass_scale=2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Param(set_drag, nominal=3, low=0, high=2), "nominal"),
        (lambda: Param(set_drag, nominal=1, low=2, high=0), "low must not exceed"),
        (lambda: Param(set_drag, nominal=0.5, integer=True), "whole number"),
        (lambda: Param("drag", nominal=1), "apply"),
        (lambda: Perturb(Echo(), {"drag": 0.1}), r"robust_gym\.Param"),
        (lambda: Perturb(Echo(), {"action_noise": DRAG}), "new names"),
        (lambda: DomainRandomization(Echo(), {}), "ranges"),
        (lambda: DomainRandomization(Echo(), {"action_noise": (0.5, 0.1)}), "low then high"),
        (lambda: DomainRandomization(Echo(), {"action_noise": 0.5}), "low then high"),
        (lambda: DomainRandomization(Echo(), {"action_noise": (0, 2)}), r"\[0, 1\]"),
    ],
)
def test_bad_descriptions(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_randomization_draws_at_each_reset_from_the_seed():
    gears = Param(set_drag, nominal=1, low=1, high=5, integer=True)
    env = Perturb(gym.make("CartPole-v1"), {"gears": gears})
    env = DomainRandomization(env, {"length_scale": (1, 2), "gears": (2, 4)})

    def draws(seed):
        start = env.reset(seed=seed)[0]
        assert np.array_equal(start, gym.make("CartPole-v1").reset(seed=seed)[0])
        return [(env.reset(), env.unwrapped.length, env.unwrapped.drag)[1:] for _ in range(50)]

    lengths, whole = zip(*draws(0), strict=True)
    assert 0.5 <= min(lengths) < 0.6 < 0.9 < max(lengths) <= 1
    assert set(whole) == {2, 3, 4}
    assert draws(0) == draws(0) != draws(1)


def test_the_spec_survives_json():
    env = Perturb(gym.make("CartPole-v1"), {"drag": DRAG}, drag=0.3, obs_noise=np.full(4, 0.1))
    env = DomainRandomization(env, {"length_scale": (0.5, 2)})
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(trajectory(rebuilt), trajectory(env))
    assert rebuilt.unwrapped.drag == 0.3


def test_the_spec_keeps_a_lambda_in_memory():
    env = Perturb(gym.make("CartPole-v1"), {"drag": Param(lambda e, v: set_drag(e, v), 0.7)})
    rebuilt = env.spec.make()
    rebuilt.reset()
    assert rebuilt.unwrapped.drag == 0.7


def test_setting_a_parameter_stops_its_draws():
    ranges = {"length_scale": (1, 2), "force_scale": (2, 3)}
    env = DomainRandomization(gym.make(CARTPOLE), ranges)
    set_params(env, length_scale=4)
    env.reset()
    assert (env.unwrapped.length, env.unwrapped.force_mag > 20) == (2, True)


@pytest.mark.parametrize(("after_reset", "felt"), [(False, 0.1), (True, 2)])
def test_a_parameter_that_reset_would_undo(after_reset, felt):
    class Rebuilt(Echo):
        def reset(self, **kwargs):
            self.drag = 0.1
            return super().reset(**kwargs)

    env = Perturb(Rebuilt(), {"drag": Param(set_drag, 0.1, after_reset=after_reset)}, drag=2)
    env.reset()
    assert env.step(0)[-1]["drag"] == felt
