"""Parameters in `reset(options=)` hold for that episode alone."""

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import DomainRandomization, Param, Perturb, get_params
from tests.helpers import CARTPOLE, echo, set_drag


def played(env, **options):
    env.action_space.seed(0)
    observations = [env.reset(seed=0, options=options or None)[0]]
    for _ in range(6):
        observations.append(env.step(env.action_space.sample())[0])
    return np.array(observations).tolist()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        (CARTPOLE, {"length_scale": 3}),
        (CARTPOLE, {"force_scale": 0.2, "onset": 3}),
        (CARTPOLE, {"obs_bias:2": 0.1}),
        ("RobustHopper-v0", {"mass_scale:torso": 3}),
        ("RobustFrozenLake-v0", {"slip": 0.9}),
        ("RobustQuadruped-v0", {"payload_kg": 5}),
    ],
)
def test_one_episode_is_shifted_and_the_next_is_not(name, params):
    env = gym.make(name)
    nominal, before = played(env), get_params(env)
    assert played(env, **params) == played(gym.make(name, **params)) != nominal
    assert get_params(env) == before
    assert played(env) == nominal


def test_they_reach_every_layer_with_their_timing():
    params = {"drag": Param(set_drag, nominal=0.1, live=True)}
    env = Perturb(Perturb(echo()), params)
    env.reset(options={"drag": 0.5, "onset": 1, "obs_bias": 0.25})
    steps = [env.step(0) for _ in range(2)]
    assert [step[4]["drag"] for step in steps] == [0.1, 0.5]
    assert [step[0][0] for step in steps] == [1, 2.25]
    env.reset()
    assert [env.step(0)[4]["drag"] for _ in range(2)] == [0.1, 0.1]


def test_other_keys_reach_the_simulator():
    env = Perturb(gym.make(CARTPOLE))
    start = {"low": 0.125, "high": 0.125}
    assert played(env, length_scale=3, **start)[0] == [0.125] * 4
    assert played(env, length_scale=3, **start) != played(env, **start)


def test_they_take_the_place_of_a_draw():
    env = DomainRandomization(gym.make(CARTPOLE), {"length_scale": (0.5, 1)})
    assert played(env, length_scale=3) == played(gym.make(CARTPOLE, length_scale=3))
    assert env.reset(options={"length_scale": 3})[1]["params"] == {"length_scale": 3}


def test_they_act_inside_a_wrapper_of_the_users():
    class Mine(gym.Wrapper):
        def reset(self, **kwargs):
            return self.env.reset(**kwargs)

    shifted = played(gym.make(CARTPOLE, length_scale=3))
    env = Mine(gym.make(CARTPOLE))
    nominal = played(env)
    assert [played(env, length_scale=3), played(env)] == [shifted, nominal]


@pytest.mark.parametrize("options", [{"mass_scale": -1}, {"mass_scale:tors": 2}])
def test_a_bad_value_is_refused(options):
    with pytest.raises(ValueError, match="mass_scale"):
        gym.make("RobustHopper-v0").reset(options=options)
