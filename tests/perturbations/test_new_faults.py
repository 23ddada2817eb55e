"""A signal's fault needs one line in its list, and nothing else."""

import gymnasium as gym
import pytest

import robust_gym
from robust_gym.perturbations import faults, signals
from robust_gym.tabular import TabularMDP


def first_observation(**params):
    return gym.make("RobustCartPole-v0", **params).reset(seed=3)[0]


def test_it_draws_seeded_numbers_of_its_own(monkeypatch):
    sound, noisy = first_observation(), first_observation(obs_noise=0.01)
    monkeypatch.setitem(signals.OBSERVATION_FAULTS, "obs_hiss", faults.Noise)
    hissing = first_observation(obs_hiss=0.01)
    assert (hissing == first_observation(obs_hiss=0.01)).all()
    assert (hissing != noisy).all()
    both = first_observation(obs_noise=0.01, obs_hiss=0.01)
    assert both - sound == pytest.approx((noisy - sound) + (hissing - sound), abs=1e-7)


def test_it_is_off_while_the_observations_spread_is_measured(monkeypatch):
    monkeypatch.setitem(signals.OBSERVATION_FAULTS, "obs_zoom", faults.Gain)
    plain, zoomed = (gym.make("RobustCartPole-v0", obs_zoom=zoom) for zoom in (1.0, 0.1))
    assert robust_gym.usual_ranges(zoomed, "obs_bias") == robust_gym.usual_ranges(plain, "obs_bias")


def test_a_table_refuses_it(monkeypatch):
    monkeypatch.setitem(signals.ACTION_FAULTS, "action_stall", faults.Drop)
    with pytest.raises(ValueError, match="A table cannot hold action_stall"):
        TabularMDP.from_env(gym.make("RobustFrozenLake-v0", action_stall=0.1))
