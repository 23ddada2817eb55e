import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import Perturb, get_params
from tests.helpers import Echo


def received(env, actions, seed=0):
    env.reset(seed=seed)
    return [env.step(action)[4]["action"] for action in actions]


def test_action_noise_is_the_chance_of_a_uniform_action():
    env = Perturb(Echo(action_space=spaces.Discrete(4, start=2)), action_noise=0.4)
    actions = received(env, [2] * 5000)
    assert np.bincount(actions)[2:] / 5000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.02)
    assert actions[:50] == received(env, [2] * 50) != received(env, [2] * 50, seed=1)


@given(st.integers(0, 6))
def test_delays_repeat_the_first_item_while_they_fill(delay):
    env = Perturb(Echo(), action_delay=delay, obs_delay=delay)
    for start in 10, 20:  # nothing carries over to the second episode
        env.reset()
        steps = [env.step(start + t) for t in range(5)]
        assert [step[4]["action"] for step in steps] == [
            start + max(t - delay, 0) for t in range(5)
        ]
        assert [step[0][0] for step in steps] == [max(t + 1 - delay, 0) for t in range(5)]


def test_a_delay_is_not_fooled_by_a_reused_array():
    env = Perturb(Echo(action_space=spaces.Box(0, 9, (1,))), action_delay=1)
    env.reset()
    action = np.zeros(1, np.float32)
    env.step(action)
    action += 1
    assert env.step(action)[4]["action"] == 0


@pytest.mark.parametrize(("std", "expected"), [(0.5, [0.5, 0.5]), ([0, 2], [0, 2])])
def test_obs_noise_is_a_standard_deviation(std, expected):
    env = Perturb(Echo(), obs_noise=std)
    env.reset(seed=0)
    errors = np.array([env.step(0)[0] - t for t in range(1, 3000)])
    assert errors.std(axis=0) == pytest.approx(expected, rel=0.05)


def test_obs_noise_per_key_stays_inside_the_space():
    def make(**values):
        box = {key: spaces.Box(-1, 1, (3,)) for key in "ab"}
        return Perturb(Echo(spaces.Dict({**box, "n": spaces.Discrete(9)})), **values)

    clean, noisy = make().reset(seed=0)[0], make(obs_noise={"a": 50}).reset(seed=0)[0]
    assert noisy in make().observation_space
    assert [np.array_equal(clean[key], noisy[key]) for key in "abn"] == [False, True, True]
    with pytest.raises(ValueError, match="obs_noise key 'n'"):
        make(obs_noise={"n": 1})


def test_only_float_observations_take_noise():
    assert "obs_noise" not in get_params(Perturb(Echo(spaces.Box(0, 255, (3,), np.uint8))))
